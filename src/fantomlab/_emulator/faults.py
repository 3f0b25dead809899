"""The ways in which emulated firmware fails."""

from enum import IntEnum

from fantomlab._core import FantomlabError
from fantomlab._emulator.memory_map import PERIPHERALS
from fantomlab._target import (
    COMPILE_FOR_CORTEX_M,
    GENERIC,
    NOT_PASSED,
    NOT_PASSED_STEP,
    Argument,
    Constant,
    Image,
    Signature,
)


class Fault(IntEnum):
    READ = 1
    WRITE = 2
    FETCH = 3
    UNALIGNED = 4
    STACK = 5
    UNDEFINED = 6
    ENDLESS = 7
    NO_TRIGGER = 8
    STUCK_TRIGGER = 9
    EARLY_RANDOM = 10
    FPU_OFF = 11


_MESSAGES = {
    Fault.READ: "read of {detail:#010x}, outside the memory of the {board}",
    Fault.WRITE: "write to {detail:#010x}, outside the RAM of the {board}",
    Fault.FETCH: "jump to {detail:#010x}, where the {board} has no Thumb code",
    Fault.UNALIGNED: "unaligned address {detail:#010x}, which faults on the Cortex-{core}",
    Fault.STACK: "stack overflow: sp is {detail:#010x} and the stack ends at {limit:#010x}",
    Fault.UNDEFINED: "undefined or trapping instruction on the Cortex-{core}",
    Fault.FPU_OFF: "use of the FPU while the CPACR has it off, which faults on the chip; "
    "with hard_float (--hard-float) the start-up code turns it on",
    Fault.ENDLESS: "endless loop? Still running at the limit of {detail:,} (max_cycles); "
    "raise that if the target is only long",
    Fault.NO_TRIGGER: "the trigger (PA{pin}) never rose; the firmware is idle again",
    Fault.STUCK_TRIGGER: "the trigger (PA{pin}) never fell; the firmware is idle again",
    Fault.EARLY_RANDOM: "read of the RNG's data before it is ready, which takes {detail:,} cycles "
    "(rng_period); poll its status first, as generator rng-polled does",
}
_BAD_ADDRESSES = (Fault.READ, Fault.WRITE, Fault.FETCH, Fault.UNALIGNED)
_END_OF_PERIPHERALS = 0x6000_0000
_REACH = 0x1000
"""How far from a pointer its use is taken to lie."""


class EmulationError(FantomlabError):
    """The firmware did something that would crash or hang the board."""

    def __init__(self, message: str, fault: Fault, address: int, caller: int | None = None) -> None:
        super().__init__(message, fault, address, caller)
        self.fault = fault
        self.address = address
        self.caller = caller

    def __str__(self) -> str:
        return str(self.args[0])


class UnsupportedError(Exception):
    """The batch engine cannot run this; the reference engine can."""


class NotSummableError(Exception):
    """These calls cannot be summed as they run. Their traces can still be made."""


def fault_error(
    image: Image, fault: Fault, address: int, detail: int = 0, caller: int | None = None
) -> EmulationError:
    """The error for `fault` in the instruction at `address`, which `caller` may have led to."""
    message = _MESSAGES[fault]
    if fault is Fault.ENDLESS and not detail:
        message = "endless loop: it repeats with the same registers and memory"
    if fault is Fault.FPU_OFF and image.board.lacks_fpu:
        message = "use of the FPU, which the {board} lacks"
    what = message.format(
        detail=detail,
        board=image.board.name if image.entry is None else "ELF file",
        core=image.core.upper(),
        limit=image.stack_limit,
        pin=image.board.trigger_pin,
    )
    where = ", ".join(dict.fromkeys([f"{address:#010x}", str(image.locate(address))]))
    if caller is not None:
        where += f", called from {image.locate(caller)}"
    advice = _advice(image, fault, detail)
    text = f"{image.name}: {what}, at {where}" + (f"; {advice}" if advice else "")
    return EmulationError(text, fault, address, caller)


def _advice(image: Image, fault: Fault, detail: int) -> str | None:
    architecture = image.provenance.get("architecture", "")
    if fault is Fault.UNDEFINED and architecture.startswith("ARMv8"):
        return f"it may be one of {architecture}, which the emulator lacks: {COMPILE_FOR_CORTEX_M}"
    if fault is Fault.FETCH and not detail & 1 and any(detail in code for code in image.code):
        return (
            f"that is a call of A32 code, as in a library for another core: {COMPILE_FOR_CORTEX_M}"
        )
    if fault is Fault.STACK and image.entry is None and image.board.is_real:
        return f"board {GENERIC} has megabytes of stack (--board {GENERIC})"
    if fault in (Fault.READ, Fault.WRITE) and PERIPHERALS <= detail < _END_OF_PERIPHERALS:
        return "if that is a peripheral, the emulator lacks it"
    if fault in _BAD_ADDRESSES and not image.signature.is_block_cipher:
        return _argument_advice(image.signature, detail)
    return None


def _argument_advice(signature: Signature, address: int) -> str:
    """Which mistake in the list of arguments would lead to this address."""
    number = (address - NOT_PASSED + _REACH) // NOT_PASSED_STEP
    if 0 < number < 256:
        return f"it uses argument {number}, which was not given: add an --arg"
    called = [each for each in (signature.setup, signature) if each]
    passed = [parameter for each in called for parameter in each.parameters]
    constants = [each for each in passed if isinstance(each, Constant)]
    near = [each for each in constants if 0 <= address - each.value < _REACH]
    words = [each.name for each in passed if isinstance(each, Argument) and each.by_value]
    lists = " and ".join(
        f"{each.entry}({', '.join(parameter.name for parameter in each.parameters)})"
        for each in called
    )
    if near:
        name = max(near, key=lambda constant: constant.value).name
        return f"{name} is passed as a word in {lists}: if it is a pointer, give {name}:ROLE:BYTES"
    if address < _REACH:
        return f"a null pointer: is an argument of {lists} missing, or a context not set up?"
    if words:
        return (
            f"check the arguments of {lists}: by_value passes {' and '.join(words)} as no pointer"
        )
    return f"check the order and the sizes of the arguments of {lists}"
