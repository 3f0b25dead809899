from .decoder import Decoder as Decoder
from .disassembly import Disassembler as Disassembler, Disassembly as Disassembly
from .effects import (
    LATCH_TERMS as LATCH_TERMS,
    VALUE_TERMS as VALUE_TERMS,
    Datum as Datum,
    Term as Term,
)
from .instruction import Instruction as Instruction, Transfer as Transfer
from .parity import chunk_parities as chunk_parities, decode_parity as decode_parity
from .registers import (
    ALWAYS as ALWAYS,
    CONDITIONS as CONDITIONS,
    LR as LR,
    PC as PC,
    REGISTER_COUNT as REGISTER_COUNT,
    REGISTER_NAMES as REGISTER_NAMES,
    REGISTER_NUMBERS as REGISTER_NUMBERS,
    SP as SP,
    WORD as WORD,
)
from .table import MNEMONICS as MNEMONICS, OPCODES as OPCODES, Form as Form, Kind as Kind
from .timing import (
    CACHE_LINE_BITS as CACHE_LINE_BITS,
    CACHE_LINES as CACHE_LINES,
    Timing as Timing,
    default_rng_period as default_rng_period,
)
