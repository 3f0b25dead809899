"""Says in words which values a leakage term weighs or compares in a given cycle."""

from fantomlab._emulator.leakage.model import Term
from fantomlab._emulator.leakage.sample_map import SampleMap
from fantomlab._isa import COMPARISONS, REGISTER_NAMES, Instruction, Kind

_TITLES = {
    Term.RESULT: "weight of a result",
    Term.LOAD: "weight of a loaded value",
    Term.STORE: "weight of a stored value",
    Term.REGISTER: "register overwritten",
    Term.OPERAND_A: "operand latch A",
    Term.OPERAND_B: "operand latch B",
    Term.ALU: "ALU result",
    Term.ADDRESS: "address bus",
    Term.READ_BUS: "read bus",
    Term.WRITE_BUS: "write bus",
    Term.MEMORY: "memory cell overwritten",
}
_NO_EARLIER_INSTRUCTION = (Term.RESULT, Term.LOAD, Term.STORE, Term.MEMORY)


def describe_cause(samples: SampleMap, cycle: int, term: Term) -> str:
    """For example "operand latch B: r4, after r7 of the previous instruction `ands r1, r7`"."""
    path, instruction = samples.path, samples.path[cycle].instruction
    first = cycle
    while first and path[first - 1].instruction is instruction:
        first -= 1
    before, now = _split(instruction, term, cycle - first)
    text = f"{_TITLES[term]}: {', then '.join(now)}" if now else _TITLES[term]
    if term in _NO_EARLIER_INSTRUCTION or not now:
        return text
    if before and term is not Term.REGISTER:
        return f"{text}, after {before[-1]}"
    for earlier in range(first - 1, -1, -1):
        other, executed = path[earlier]
        values = _values(other, term) if executed else []
        if term is Term.REGISTER:
            values = ["the value"] if set(values) & set(now) else []
        if values:
            if other is path[first - 1].instruction:
                return f"{text}, after {values[-1]} of the previous instruction `{other.text}`"
            there, here = map(samples.image.locate, (other.address, instruction.address))
            place = f" (line {there.line})" if there.file == here.file else f" ({there.place})"
            return f"{text}, after {values[-1]} of `{other.text}`" + place * bool(there.line)
    return text


def _split(instruction: Instruction, term: Term, offset: int) -> tuple[list[str], list[str]]:
    """What passed in the instruction's earlier cycles, and what passes in this one."""
    values, transfer = _values(instruction, term), instruction.transfer
    if transfer and transfer.multiple and len(values) >= len(transfer.registers) >= offset > 0:
        # One cycle to set up, then a word a cycle. Write-back comes with the last.
        stop = len(values) if offset == len(transfer.registers) else offset
        return values[: offset - 1], values[offset - 1 : stop]
    return [], values


def _values(instruction: Instruction, term: Term) -> list[str]:
    """What the instruction passes through the term, in order."""

    def names(numbers: tuple[int, ...]) -> list[str]:
        return [REGISTER_NAMES[number] for number in numbers]

    transfer = instruction.transfer
    moved = names(transfer.registers) if transfer else []
    loaded = moved if instruction.kind is Kind.LOAD else []
    stored = moved if instruction.kind is Kind.STORE else []
    written_back = transfer is not None and transfer.writeback is not None
    results = names(instruction.latch_a if written_back else instruction.outputs)
    if term in (Term.RESULT, Term.ALU):
        return ["the comparison"] if instruction.op in COMPARISONS else results
    return {
        Term.LOAD: loaded,
        Term.STORE: stored,
        Term.REGISTER: loaded + results,
        Term.OPERAND_A: names(instruction.latch_a),
        Term.OPERAND_B: names(instruction.latch_b) + stored,
        Term.ADDRESS: [f"the address for {name}" for name in moved],
        Term.READ_BUS: [f"the word for {name}" for name in loaded],
        Term.WRITE_BUS: stored,
        Term.MEMORY: [f"by {name}" for name in stored],
    }[term]
