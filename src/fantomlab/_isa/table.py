"""The instruction table: for each mnemonic its cores, operands, cycles and effects.

Cycles are from the instruction summaries in ARM's Cortex-M0, M3 and M4 reference manuals.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from fantomlab._isa.effects import COMPARES, COMPUTES, LOADS, READS, STORES, Effects
from fantomlab._isa.registers import ALWAYS, CONDITIONS, LR, SP
from fantomlab._target import CORES

_FROM_M3, _FROM_M4 = ("m3", "m4"), ("m4",)
# The manuals give 1 to 3 cycles for a refill. Two reproduce the loops measured on an STM32F303.
_REFILL = 2


class Kind(Enum):
    DATA = auto()
    LOAD = auto()
    STORE = auto()
    BRANCH = auto()
    HINT = auto()
    """Takes time and moves no data: NOP, IT, barriers."""
    OTHER = auto()
    """Valid, but only the reference engine runs it."""
    UNDEFINED = auto()


class Form(Enum):
    """The registers that an instruction names, in order. An immediate may stand for rm."""

    NONE = auto()
    UNARY = auto()  # rd, rm
    BINARY = auto()  # rd, rn, rm and any accumulator; or rd, which is also rn, and rm
    SHIFT = auto()  # as BINARY by a register, and as UNARY by a constant
    INSERT = auto()  # rd, which is also rn, and rm
    COMPARE = auto()  # rn, rm
    LONG = auto()  # low and high rd, rn, rm
    LONG_ACCUMULATE = auto()  # the same, and both rd are accumulators
    JUMP = auto()  # rm
    CALL = auto()  # rm; it writes lr
    SINGLE = auto()  # rt, [rn, rm]
    PAIR = auto()  # rt, rt2, [rn]
    TABLE = auto()  # [rn, rm]
    LIST = auto()  # rn, {rt, ...}
    STACK = auto()  # {rt, ...}


class Operands(NamedTuple):
    outputs: Sequence[int] = ()
    rn: int | None = None
    rm: int | None = None
    accumulators: Sequence[int] = ()
    transferred: Sequence[int] = ()


@dataclass(frozen=True)
class Opcode:
    kind: Kind
    form: Form
    effects: Effects
    narrow_on: tuple[str, ...] = CORES
    """The cores that have its 16-bit encodings, if there are any."""
    wide_on: tuple[str, ...] = _FROM_M3
    cycles: Mapping[str, int] = field(default_factory=dict)
    """By core, where it is not 1. `Timing` has the rules for loads and stores."""
    variable_on: tuple[str, ...] = ()
    """The cores on which large operands add cycles."""
    idle: tuple[int, int] = (_REFILL, _REFILL)
    """The empty cycles after it, as a taken branch or a barrier: on the M0, and on the others."""
    width: int = 4
    """Of what it loads or stores, in bytes."""
    signed: bool = False
    """Said only of a narrow load, and of operands whose size adds cycles."""
    descending: bool = False

    def operands(self, registers: Sequence[int], *, immediate: bool) -> Operands:
        """The role of each of the registers that an instruction names."""
        named = tuple(registers)
        match self.form:
            case Form.NONE:
                return Operands()
            case Form.JUMP | Form.CALL:
                return Operands((LR,) if self.form is Form.CALL else (), rm=_at(named, 0))
            case Form.SHIFT if not immediate:
                return _binary(named, immediate=False)
            case Form.UNARY | Form.SHIFT:
                return Operands(named[:1], rm=_at(named, 1))
            case Form.BINARY:
                return _binary(named, immediate=immediate)
            case Form.INSERT:
                return _with_sources(named[:1], named)
            case Form.COMPARE | Form.TABLE:
                return _with_sources((), named)
            case Form.LONG:
                return _with_sources(named[:2], named[2:])
            case Form.LONG_ACCUMULATE:
                return _with_sources(named[:2], named[2:] + named[:2])
            case Form.SINGLE:
                return _with_sources((), named[1:])._replace(transferred=named[:1])
            case Form.PAIR:
                return Operands(rn=named[2], transferred=named[:2])
            case Form.LIST:
                return Operands(rn=named[0], transferred=named[1:])
            case Form.STACK:
                return Operands(rn=SP, transferred=named)


def _binary(named: tuple[int, ...], *, immediate: bool) -> Operands:
    is_short = len(named) == (1 if immediate else 2)
    return _with_sources(named[:1], named if is_short else named[1:])


def _with_sources(outputs: tuple[int, ...], sources: tuple[int, ...]) -> Operands:
    return Operands(outputs, sources[0], _at(sources, 1), sources[2:])


def _at(registers: tuple[int, ...], index: int) -> int | None:
    return registers[index] if index < len(registers) else None


_data = partial(Opcode, Kind.DATA, effects=COMPUTES)
_dsp = partial(_data, wide_on=_FROM_M4)
_long = partial(_data, variable_on=("m3",))
_divide = partial(_data, Form.BINARY, cycles={"m3": 2, "m4": 2}, variable_on=_FROM_M3)
_load = partial(Opcode, Kind.LOAD, effects=LOADS)
_store = partial(Opcode, Kind.STORE, effects=STORES)
_branch = partial(Opcode, Kind.BRANCH, effects=READS)
_hint = partial(Opcode, Kind.HINT, Form.NONE, {})

UNLISTED = Opcode(Kind.OTHER, Form.NONE, COMPUTES)
"""Stands for every instruction that the table lacks."""

_ROWS = {
    "and orr eor bic orn add adc sub sbc rsb mul": _data(Form.BINARY),
    "cmp cmn tst teq": _data(Form.COMPARE, effects=COMPARES),
    "lsl lsr asr ror": _data(Form.SHIFT),
    "mov mvn adr rrx uxtb uxth sxtb sxth rev rev16 revsh rbit clz": _data(Form.UNARY),
    "ubfx sbfx ssat usat": _data(Form.UNARY),
    "movt bfi bfc": _data(Form.INSERT),
    "mla mls": _data(Form.BINARY, cycles={"m3": 2}),
    "umull": _long(Form.LONG, cycles={"m3": 3}),
    "smull": _long(Form.LONG, cycles={"m3": 3}, signed=True),
    "umlal": _long(Form.LONG_ACCUMULATE, cycles={"m3": 4}),
    "smlal": _long(Form.LONG_ACCUMULATE, cycles={"m3": 4}, signed=True),
    "udiv": _divide(),
    "sdiv": _divide(signed=True),
    "parity": _data(Form.BINARY),
    "uxtb16 sxtb16": _dsp(Form.UNARY),
    "uxtab uxtah sxtab sxtah uxtab16 sxtab16 pkhbt pkhtb": _dsp(Form.BINARY),
    "qadd qsub qdadd qdsub qadd8 qsub8 qadd16 qsub16": _dsp(Form.BINARY),
    "uqadd8 uqsub8 uqadd16 uqsub16": _dsp(Form.BINARY),
    "smulbb smulbt smultb smultt smlabb smlabt smlatb smlatt": _dsp(Form.BINARY),
    "smulwb smulwt smlawb smlawt smuad smuadx smlad smladx": _dsp(Form.BINARY),
    "smmul smmulr smmla smmlar smmls smmlsr": _dsp(Form.BINARY),
    "umaal smlalbb smlalbt smlaltb smlaltt smlald smlaldx": _dsp(Form.LONG_ACCUMULATE),
    "ldr": _load(Form.SINGLE, idle=(3, 3)),
    "ldrh": _load(Form.SINGLE, width=2),
    "ldrb": _load(Form.SINGLE, width=1),
    "ldrsh": _load(Form.SINGLE, width=2, signed=True),
    "ldrsb": _load(Form.SINGLE, width=1, signed=True),
    "ldrd": _load(Form.PAIR),
    "ldm": _load(Form.LIST),
    "ldmdb": _load(Form.LIST, descending=True),
    "pop": _load(Form.STACK, idle=(3, _REFILL)),
    "tbb": _load(Form.TABLE, width=1, idle=(4, 4)),
    "tbh": _load(Form.TABLE, width=2, idle=(4, 4)),
    "str": _store(Form.SINGLE),
    "strh": _store(Form.SINGLE, width=2),
    "strb": _store(Form.SINGLE, width=1),
    "strd": _store(Form.PAIR),
    "stm": _store(Form.LIST),
    "stmdb": _store(Form.LIST, descending=True),
    "push": _store(Form.STACK, descending=True),
    "b bx": _branch(Form.JUMP),
    "bl": _branch(Form.CALL, effects=COMPUTES, wide_on=CORES, idle=(3, _REFILL)),
    "blx": _branch(Form.CALL, effects=COMPUTES),
    "cbz cbnz": _branch(Form.COMPARE, narrow_on=_FROM_M3),
    "nop yield sev cpsid cpsie pld pli": _hint(idle=(0, 0)),
    "it": _hint(narrow_on=_FROM_M3, idle=(0, 0)),
    "dmb dsb": _hint(wide_on=CORES, idle=(3, 0)),
    "isb": _hint(wide_on=CORES, idle=(3, _REFILL)),
    "mrs msr": Opcode(Kind.OTHER, Form.NONE, COMPUTES, wide_on=CORES),
    "udf trap bkpt svc wfi wfe": Opcode(Kind.UNDEFINED, Form.NONE, {}),
}
OPCODES = {op: opcode for names, opcode in _ROWS.items() for op in names.split()}


class Mnemonic(NamedTuple):
    op: str
    sets_flags: bool = False
    condition: int = ALWAYS


MNEMONICS = {
    **{f"{op}s": Mnemonic(op, True) for op, row in OPCODES.items() if row.kind is Kind.DATA},
    **{f"b{name}": Mnemonic("b", condition=number) for number, name in enumerate(CONDITIONS)},
    **{f"{op}w": Mnemonic(op) for op in ("add", "sub", "mov")},
    **{op: Mnemonic(op, row.effects is COMPARES) for op, row in OPCODES.items()},
}
"""Every spelling of the table's instructions outside an IT block, without ".w"."""
