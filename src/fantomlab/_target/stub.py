"""The code that calls a function of a foreign ELF file, as our harness calls a target.

It has ARMv6-M instructions only, but for the FPU's, and needs no compiler. Its memory, upwards:
the code and its constants, the job, the output, the function's stack, and the set-up function's.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fantomlab._target.argument import Argument, Constant
from fantomlab._target.boards import Board
from fantomlab._target.layout import PAGE
from fantomlab._target.signature import Parameter, Signature

STACK_SIZE = 1 << 20
NOT_PASSED, NOT_PASSED_STEP = 0xAAA0_0000, 0x1_0000
"""In place of argument n, which the signature lacks, a function finds an address n steps on."""
_CODE_SIZE = 0x8000
_SPARE_PARAMETERS = 4
_PORT, _SPARE, _LOW, _CONSTANTS, _CALLEE = 4, 5, 6, 7, 12
_SIGN_EXTENSIONS = {1: 0xB240, 2: 0xB200}  # sxtb, sxth
_STR, _LDR, _STR_ON_STACK, _LDMIA, _STMIA = 0x6000, 0x6800, 0x9000, 0xC800, 0xC000
_MOVS, _MOV, _CMP, _BLX, _SP = 0x2000, 0x4600, 0x4280, 0x4780, 13


class Stub(NamedTuple):
    memory: range
    code: range
    contents: bytes
    """From the start of both."""
    symbols: dict[str, int]
    stack_limit: int


class _Assembler:
    """Constants lie behind the code, in the order of their use, and r7 points at the next."""

    def __init__(self) -> None:
        self.code: list[int] = []
        self.constants: list[int] = []

    def emit(self, *halfwords: int) -> None:
        self.code += halfwords

    def constant(self, register: int, value: int) -> None:
        self.constants.append(value)
        self.emit(_LDMIA | _CONSTANTS << 8 | 1 << register)

    def move(self, target: int, source: int) -> None:
        self.emit(_MOV | target >> 3 << 7 | source << 3 | target & 7)

    def access(self, opcode: int, register: int, base: int, offset: int = 0) -> None:
        self.emit(opcode | offset // 4 << 6 | base << 3 | register)

    def copy(self, source: int, target: int, size: int) -> None:
        for register, value in enumerate((source, target, source + size)):
            self.constant(register, value)
        # ldmia r0!, {r3}; stmia r1!, {r3}; cmp r0, r2; blo to the first
        self.emit(_LDMIA | 1 << 3, _STMIA | 1 << 8 | 1 << 3, _CMP | 2 << 3, 0xD3FB)

    def forget(self) -> None:
        """An input must not meet the next, or the function's first word, on a bus or in a latch."""
        self.constant(_SPARE, 0)
        self.emit(0x4040 | _SPARE << 3 | _SPARE)  # eors, which also clears the last logic result
        self.access(_STR, _SPARE, _PORT)  # zero sets and clears no pin

    def pass_word(self, number: int, value: int, loaded: Argument | None = None) -> None:
        """The value itself, or the argument that is `loaded` from that address."""
        register = number if number < 4 else _SPARE
        self.constant(register, value)
        if loaded:
            self.access(_LDR, register, register)
            if loaded.signed and loaded.size in _SIGN_EXTENSIONS:
                self.access(_SIGN_EXTENSIONS[loaded.size], register, register)
        if number >= 4:
            self.emit(_STR_ON_STACK | register << 8 | number - 4, _MOVS | register << 8)


def make_stub(
    signature: Signature, addresses: Mapping[str, int], base: int, board: Board, *, fpu: bool
) -> Stub:
    """`addresses` are those of the signature's functions."""
    job = base + _CODE_SIZE
    output = job + signature.job_size
    limit = -(-(output + signature.output_size) // PAGE) * PAGE + PAGE
    places, out = signature.places, _Assembler()

    def address_of(argument: Argument) -> int:
        in_answer, offset = signature.buffer_of(argument)
        return (output if in_answer else job) + offset

    def prepare(entry: str, parameters: Sequence[Parameter], stack_top: int) -> None:
        """All that is the same in every job."""
        out.constant(0, stack_top)
        out.move(_SP, 0)
        for number, each in enumerate(parameters):
            if isinstance(each, Constant):
                out.pass_word(number, each.value)
            elif not each.by_value:
                out.pass_word(number, address_of(each))
        for number in range(len(parameters), len(parameters) + _SPARE_PARAMETERS):
            out.pass_word(number, NOT_PASSED + (number + 1) * NOT_PASSED_STEP)
        out.constant(_SPARE, addresses[entry] | 1)
        out.move(_CALLEE, _SPARE)

    def call(parameters: Sequence[Parameter], *, in_window: bool = False) -> None:
        for number, each in enumerate(parameters):
            if isinstance(each, Argument) and each.by_value:
                out.pass_word(number, address_of(each), loaded=each)
                if in_window:
                    out.forget()
        out.emit(_BLX | _CALLEE << 3)

    # A page above each stack holds the arguments after the fourth.
    stack_top, end = limit + STACK_SIZE, limit + STACK_SIZE + PAGE
    out.emit(0x4800 | _CONSTANTS << 8, 0xE001, 0, 0)  # ldr r7, [pc]; b over the word
    for each in signature.inputs:
        if each.in_place:
            out.copy(job + places[each.name].start, address_of(each), each.buffer_size)
    if setup := signature.setup:
        prepare(setup.entry, setup.parameters, end + STACK_SIZE)
        call(setup.parameters)
        end += STACK_SIZE + PAGE
    # At the rising edge, nothing in the core depends on the job.
    if setup and fpu:
        out.constant(0, limit)
        out.emit(0xEC90, 0x0A10)  # vldmia r0, {s0-s15}
    out.emit(*(_MOVS | register << 8 for register in range(_CONSTANTS)), _CMP)
    for register in (*range(8, _SP), _SP + 1):
        out.move(register, 0)
    if setup and fpu:
        out.emit(0xF380, 0x8C00)  # msr APSR_nzcvqg, r0
    prepare(signature.entry, signature.parameters, stack_top)
    rise, fall = board.trigger_rise, board.trigger_fall
    for register, value in {_PORT: rise.address, _LOW: fall.value, _SPARE: rise.value}.items():
        out.constant(register, value)
    out.access(_STR, _SPARE, _PORT)
    call(signature.parameters, in_window=True)
    if returned := signature.returned:
        out.constant(_SPARE, address_of(returned))
        # The word must not meet the function's last store on the bus.
        out.access(_STR, _SPARE, _SPARE)
        out.access(_STR, 0, _SPARE)
    out.access(_STR, _LOW, _PORT, fall.address - rise.address)
    out.emit(*[0xE7FE] * (2 - len(out.code) % 2))  # b .

    code = range(base, base + 2 * len(out.code))
    out.code[2:4] = code.stop & 0xFFFF, code.stop >> 16
    contents = struct.pack(f"<{len(out.code)}H{len(out.constants)}I", *out.code, *out.constants)
    assert len(contents) <= _CODE_SIZE
    symbols = {"harness_start": base, "harness_job": job, "harness_output": output}
    return Stub(
        range(base, end), code, contents, symbols | {"__target_stack_top": stack_top}, limit
    )
