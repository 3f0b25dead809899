"""Guards calls of the mask generator, which saves the caller's registers and cannot be changed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from fantomlab._assessment.auditing.replay import Finding, Replays
from fantomlab._capture import EmulatedBench
from fantomlab._firmware import (
    LOW_REGISTERS,
    BasicBlock,
    Remark,
    Statement,
    accessing,
    calling,
    computing,
    is_call,
    listing_registers,
)
from fantomlab._isa import ALWAYS, LR, PC, REGISTER_NAMES, SP, Instruction, Term

_CALLEE_SAVED = range(4, 12)
_CALLER_SAVED = (0, 1, 2, 3, 12)
_GENERATOR, _ROUTINES = "random_word", "__"
"""The latter begins the names of the compiler's own. None takes arguments on the stack."""
_SCRATCH = 3


def saved_shares(
    bench: EmulatedBench, findings: Iterable[Finding], placed: Mapping[int, Statement]
) -> dict[Statement, set[int]]:
    """By call, the registers whose words leak as the callee saves, restores or reuses them."""
    replays, found = Replays(bench), dict[Statement, set[int]]()
    saved = [x for x in _CALLEE_SAVED if x in LOW_REGISTERS or bench.image.core != "m0"]
    for finding in findings:
        run, cycle = replays.find(finding)
        path = run.samples.path
        registers = _passed(path[cycle].instruction, finding)
        if not registers:
            continue
        while cycle and path[cycle].instruction.address not in placed:
            cycle -= 1
        call = placed.get(path[cycle].instruction.address)
        if call and call.target and call.instruction.condition == ALWAYS:
            name = call.target.label.name or ""
            if name == _GENERATOR or name.startswith(_ROUTINES):
                free = _CALLER_SAVED if name == _GENERATOR else ()
                found.setdefault(call, set()).update(registers & {*saved, *free})
    return found


def _passed(instruction: Instruction, finding: Finding) -> set[int]:
    """The registers that may hold the caller's word, in a finding within the callee."""
    read, transfer = instruction.destination_read, instruction.transfer
    if read and read.term == finding.term:
        return {read.register}
    if finding.term == Term.DECODE_PORT:
        return {x for x in instruction.ports[finding.part :][:1] if x is not None}
    return {*transfer.registers[finding.part :][:1]} if transfer and instruction.rn == SP else set()


def shelter(block: BasicBlock, registers: list[int]) -> None:
    """Keep these registers from the function that the block calls, or jumps to."""
    *lines, call = block.lines
    kept = [x for x in registers if x in _CALLEE_SAVED and block.live >> x & 1]
    before, after = (
        [accessing(op, register, SP, 4 * number) for number, register in enumerate(kept)]
        for op in ("str", "ldr")
    )
    if size := -(-len(kept) // 2) * 8:
        before.insert(0, computing("sub", SP, immediate=size))
        after.append(computing("add", SP, immediate=size))
    before += [computing("mov", register, SP) for register in registers]
    if not is_call(call.instruction):
        # The second register keeps the stack aligned.
        before.insert(0, listing_registers("push", [_SCRATCH, LR]))
        after.append(listing_registers("pop", [_SCRATCH, PC]))
        call = calling(call)
    names = ", ".join(REGISTER_NAMES[register] for register in registers)
    notes = (Remark("clear", f"keeps {names} from the callee: shares met as it used them"),)
    # Unlike a clear, a transfer here carries a share, and may need mending itself.
    before, after = (
        [
            replace(x, source=call.source, notes=notes, added=not x.instruction.transfer)
            for x in each
        ]
        for each in (before, after)
    )
    block.replace([*lines, *before, call], after)
