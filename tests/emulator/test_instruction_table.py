"""The instruction table, and the decoder's use of Capstone's operands."""

import pytest

from fantomlab._isa import PC, SP, Kind, Transfer
from support.thumb import ENTRY, decode, halfwords


@pytest.mark.parametrize(
    ("code", "text", "fields"),
    [
        # Capstone says that these two set the flags.
        ([0xEB41, 0x0002], "adc.w r0, r1, r2", {"op": "adc", "sets_flags": False}),
        ([0xF161, 0x0001], "sbc r0, r1, #1", {"sets_flags": False, "rn": 1, "rm": None}),
        ([0x4088], "lsls r0, r1", {"op": "lsl", "rn": 0, "rm": 1}),
        ([0x1008], "asrs r0, r1, #0x20", {"op": "mov", "rn": None, "shift": ("asr", 32)}),
        ([0xEA01, 0x0032], "and.w r0, r1, r2, rrx", {"rm": 2, "shift": ("rrx", 1)}),
        ([0xA001], "adr r0, #4", {"op": "mov", "immediates": (ENTRY + 8,)}),
        ([0xFBE2, 0x0103], "umlal r0, r1, r2, r3", {"outputs": (0, 1), "accumulators": (0, 1)}),
        ([0x468F], "mov pc, r1", {"kind": Kind.BRANCH, "rm": 1}),
        ([0xD9FE], f"bls #{ENTRY:#x}", {"op": "b", "condition": 9, "immediates": (ENTRY,)}),
        ([0xF851, 0x0022], "ldr.w r0, [r1, r2, lsl #2]", {"rn": 1, "rm": 2, "shift": ("lsl", 2)}),
        (
            [0xF911, 0x0903],
            "ldrsb r0, [r1], #-3",
            {"transfer": Transfer(registers=(0,), width=1, signed=True, writeback=-3)},
        ),
        (
            [0xB503],
            "push {r0, r1, lr}",
            {
                "rn": SP,
                "transfer": Transfer(
                    registers=(0, 1, 14), multiple=True, offset=-12, writeback=-12
                ),
            },
        ),
        (
            [0xE8DF, 0xF011],
            "tbh [pc, r1, lsl #1]",
            {"rn": None, "transfer": Transfer(registers=(PC,), width=2, offset=ENTRY + 4)},
        ),
    ],
)
def test_operands(code, text, fields):
    instruction = decode(halfwords(*code))
    assert instruction.text == text
    assert {name: getattr(instruction, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("code", "cores"),
    [
        ([0x4048], "m0 m3 m4"),  # eors
        ([0xEA80, 0x0001], "m3 m4"),  # eor.w
        ([0xB100], "m3 m4"),  # cbz
        ([0xF000, 0xF800], "m0 m3 m4"),  # bl
        ([0xF3EF, 0x8000], "m0 m3 m4"),  # mrs
        ([0xFB11, 0xF002], "m4"),  # smulbb
        ([0xEA81, 0x000F], ""),  # eor.w r0, r1, pc
    ],
)
def test_each_core_has_its_own_instructions(code, cores):
    kinds = {core: decode(halfwords(*code), core).kind for core in ("m0", "m3", "m4")}
    assert [core for core, kind in kinds.items() if kind is not Kind.UNDEFINED] == cores.split()
