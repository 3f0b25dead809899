"""Says which values a leakage term weighs or compares in a given cycle, and whose they are."""

from functools import cache
from typing import NamedTuple

from fantomlab._emulator.engine import Cycle
from fantomlab._emulator.leakage.decode_reads import DECODE_TERMS, compared
from fantomlab._emulator.leakage.sample_map import SampleMap
from fantomlab._isa import LATCH_TERMS, OPCODES, REGISTER_NAMES, UNLISTED, Datum, Instruction, Term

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
    Term.RAM_BUS: "RAM bus",
    Term.MOVE_DESTINATION: "destination of a move, read into latch A",
    Term.LOAD_DESTINATION: "destination of a load, read into latch B",
    Term.DECODE_PORT: "decode port",
    Term.BRANCH_SHADOW: "operand of the instruction behind a taken branch",
    Term.LOGIC_RESULT: "logic result, which the adder does not clear",
    Term.BYTE_PAIRS: "bytes of one word on the bus",
    Term.BIT_PAIRS: "neighbouring bits of one word in the shifter",
    Term.OPERAND_VALUE: "weight of an operand",
    Term.WORD_VALUE: "weight of the whole word read",
    Term.EARLY_STORE: "weight of a value about to be stored",
}
_TRANSITIONS = (*LATCH_TERMS, Term.RAM_BUS, Term.LOGIC_RESULT, Term.REGISTER)
_WORDING = {Datum.ADDRESS: "the address for {}", Datum.WORD_READ: "the word for {}"}


class _Partner(NamedTuple):
    """Where the old word of a transition came from."""

    instruction: Instruction
    value: str
    distance: int
    """0 for the same execution, 1 for the previous instruction, and more for any other."""
    cycle: int


_Found = tuple[list[str], _Partner | None]


def describe_cause(samples: SampleMap, cycle: int, term: Term, part: int | None = None) -> str:
    """For example "operand latch B: r4, after r7 of the previous instruction `ands r1, r7`".

    With `part`, it is of that one of the instruction's uses of the term, whichever its cycle.
    """
    found = [_in_words(samples, cycle, *each) for each in _search(samples, cycle, term, part)]
    return f"{_TITLES[term]}: {'; or '.join(found)}" if any(found) else _TITLES[term]


def _in_words(samples: SampleMap, cycle: int, values: list[str], partner: _Partner | None) -> str:
    text = ", then ".join(values)
    if partner is None:
        return text
    text, other = f"{text}, after {partner.value}", partner.instruction
    if partner.distance == 0:
        return text
    if partner.distance == 1:
        return f"{text} of the previous instruction `{other.text}`"
    locate = samples.image.locate
    there, here = locate(other.address), locate(samples.path[cycle].instruction.address)
    if not there.line:
        return f"{text} of `{other.text}`"
    place = f"line {there.line}" if there.file == here.file else there.place
    return f"{text} of `{other.text}` ({place})"


def find_partner(samples: SampleMap, cycle: int, term: Term, part: int | None = None) -> int | None:
    """A cycle of the instruction that left a transition's old word, as `describe_cause` says.

    Between two words of one PUSH or the like, that is the instruction itself. None for a term
    that weighs a value, for a memory cell, for a word that is older than the trigger, and unless
    one use of the term is meant.
    """
    cycles = {
        None if partner is None or len(values) > 1 else partner.cycle
        for values, partner in _search(samples, cycle, term, part)
    }
    return cycles.pop() if len(cycles) == 1 else None


def find_makers(samples: SampleMap, cycle: int, term: Term, part: int) -> list[int]:
    """A cycle of each instruction that computed or loaded a word which a strict term compares."""
    first, instruction = samples.path.first_cycle(cycle), samples.path[cycle].instruction
    if term in DECODE_TERMS:
        pairs = compared(samples, cycle, term, part)
        reads = [(each.register, each.as_before) for pair in pairs for each in pair if each]
    elif term is Term.BIT_PAIRS:
        data = _data_through(instruction.op, term)
        reads = [([n for datum in data for n in instruction.registers(datum)][part], first)]
    else:
        partner = find_partner(samples, cycle, term, part)
        return [first] if partner is None else [first, partner]
    writers = (_last_writer(samples, *read) for read in reads)
    return [writer for writer in writers if writer is not None]


def _last_writer(samples: SampleMap, register: int, before: int) -> int | None:
    for cycle in range(before - 1, -1, -1):
        instruction, executed = samples.path[cycle]
        if executed and register in instruction.written:
            return cycle
    return None


def uses_term(cycle: Cycle, term: Term) -> bool:
    return cycle.executed and (term in DECODE_TERMS or bool(_values(cycle.instruction, term)))


def _search(samples: SampleMap, cycle: int, term: Term, part: int | None) -> list[_Found]:
    """What passes the term in this cycle, and what it follows: for each latch that it has."""
    if term not in DECODE_TERMS:
        return [_search_effects(samples, cycle, term, part)]
    found: list[_Found] = []
    for new, old in compared(samples, cycle, term, part):
        partner = None
        if old:
            previous = old.cycle == samples.path.first_cycle(max(new.cycle - 1, 0))
            distance = 0 if old.cycle == new.cycle else 1 if previous else new.cycle - old.cycle
            partner = _Partner(
                samples.path[old.cycle].instruction, old.wording, distance, old.cycle
            )
        found.append(([new.wording], partner))
    return found


def _search_effects(samples: SampleMap, cycle: int, term: Term, part: int | None) -> _Found:
    path, instruction = samples.path, samples.path[cycle].instruction
    first = path.first_cycle(cycle)
    if term is Term.BYTE_PAIRS and part:
        part //= 2  # a word's six pairs take two parts
    if part is None:
        before, now = _split(instruction, term, cycle - first)
    else:
        values = _values(instruction, term)
        # An unaligned transfer is one value in two words.
        before, now = values[:part], values[part : part + 1] or values[-1:]
    if not now or term not in _TRANSITIONS:
        return now, None
    if before and term is not Term.REGISTER:
        return now, _Partner(instruction, before[-1], 0, cycle)
    for earlier in range(first - 1, -1, -1):
        other, executed = path[earlier]
        if term is Term.RAM_BUS and not path.on_ram_bus[earlier]:
            continue
        values = _values(other, term) if executed else []
        if term is Term.REGISTER:
            values = ["the value"] if set(values) & set(now) else []
        if values:
            distance = 1 if other is path[first - 1].instruction else first - earlier
            return now, _Partner(other, values[-1], distance, earlier)
    return now, None


def _split(instruction: Instruction, term: Term, offset: int) -> tuple[list[str], list[str]]:
    """What passed in the instruction's earlier cycles, and what passes in this one."""
    values, transfer = _values(instruction, term), instruction.transfer
    if transfer and transfer.multiple and len(values) >= len(transfer.registers) >= offset > 0:
        # One cycle to set up, then a word a cycle. Write-back comes with the last.
        stop = len(values) if offset == len(transfer.registers) else offset
        return values[: offset - 1], values[offset - 1 : stop]
    return [], values


@cache
def _data_through(op: str, term: Term) -> tuple[Datum, ...]:
    effects = OPCODES.get(op, UNLISTED).effects
    return tuple(datum for datum in Datum if term in effects.get(datum, ()))


def _values(instruction: Instruction, term: Term) -> list[str]:
    """What the instruction passes through the term, in order."""
    values = []
    for datum in _data_through(instruction.op, term):
        if datum is Datum.RESULT and instruction.compares:
            values.append("the comparison")
        wording = "by {}" if term is Term.MEMORY else _WORDING.get(datum, "{}")
        values += [wording.format(REGISTER_NAMES[n]) for n in instruction.registers(datum)]
    return values
