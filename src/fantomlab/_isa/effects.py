"""The leakage terms, and which of an instruction's data each of them sees."""

from collections.abc import Mapping
from enum import IntEnum, auto


class Term(IntEnum):
    RESULT = 0
    LOAD = 1
    STORE = 2
    REGISTER = 3
    OPERAND_A = 4
    OPERAND_B = 5
    ALU = 6
    ADDRESS = 7
    READ_BUS = 8
    WRITE_BUS = 9
    MEMORY = 10

    @property
    def label(self) -> str:
        return self.name.lower()


VALUE_TERMS = (Term.RESULT, Term.LOAD, Term.STORE)
"""They weigh a word by itself."""
OVERWRITE_TERMS = (Term.REGISTER, Term.MEMORY)
"""They compare a word with the one that it replaces at its destination."""
LATCH_TERMS = tuple(term for term in Term if term not in VALUE_TERMS + OVERWRITE_TERMS)
"""The latches and buses. They compare a word with the last one that passed them."""


class Datum(IntEnum):
    """A word that an instruction handles. Where one term sees several, they pass in this order."""

    FIRST = auto()
    """The first source or the base register, and then any accumulators."""
    SECOND = auto()
    """The second or only source before its shift, or the index register."""
    ADDRESS = auto()
    WORD_READ = auto()
    """All of it, even for a byte."""
    LOADED = auto()
    STORED_REGISTER = auto()
    STORED = auto()
    """As wide as the store."""
    WORD_WRITTEN = auto()
    """As it stands afterwards."""
    RESULT = auto()
    """Also a return address, and an address that is written back."""


Effects = Mapping[Datum, tuple[Term, ...]]
"""The terms that see each datum, if the instruction has it."""

READS: Effects = {Datum.FIRST: (Term.OPERAND_A,), Datum.SECOND: (Term.OPERAND_B,)}
COMPARES: Effects = {**READS, Datum.RESULT: (Term.RESULT, Term.ALU)}
COMPUTES: Effects = {**READS, Datum.RESULT: (Term.RESULT, Term.ALU, Term.REGISTER)}
LOADS: Effects = {
    **COMPUTES,
    Datum.ADDRESS: (Term.ADDRESS,),
    Datum.WORD_READ: (Term.READ_BUS,),
    Datum.LOADED: (Term.LOAD, Term.REGISTER),
}
STORES: Effects = {
    **COMPUTES,
    Datum.ADDRESS: (Term.ADDRESS,),
    Datum.STORED_REGISTER: (Term.OPERAND_B,),
    Datum.STORED: (Term.STORE,),
    Datum.WORD_WRITTEN: (Term.WRITE_BUS, Term.MEMORY),
}
