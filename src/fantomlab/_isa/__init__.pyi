from .decode_stage import (
    COPIED_LATCHES as COPIED_LATCHES,
    PORTS as PORTS,
    Read as Read,
    copy_part as copy_part,
    decode_ports as decode_ports,
    destination_read as destination_read,
    shadow_reads as shadow_reads,
)
from .decoder import Decoder as Decoder
from .disassembly import Disassembler as Disassembler, Disassembly as Disassembly
from .effects import (
    LATCH_TERMS as LATCH_TERMS,
    OPTIONAL_TERMS as OPTIONAL_TERMS,
    PIPELINE_TERMS as PIPELINE_TERMS,
    PREDICTING_TERMS as PREDICTING_TERMS,
    STRICT_TERMS as STRICT_TERMS,
    VALUE_TERMS as VALUE_TERMS,
    Datum as Datum,
    Term as Term,
)
from .instruction import Instruction as Instruction, Transfer as Transfer
from .parity import chunk_parities as chunk_parities, decode_parity as decode_parity
from .registers import (
    ALWAYS as ALWAYS,
    APSR as APSR,
    BASEPRI as BASEPRI,
    CONDITIONS as CONDITIONS,
    FAULTMASK as FAULTMASK,
    FPSCR as FPSCR,
    GE_BITS as GE_BITS,
    GE_SHIFT as GE_SHIFT,
    LR as LR,
    PC as PC,
    PRIMASK as PRIMASK,
    Q_BIT as Q_BIT,
    REGISTER_COUNT as REGISTER_COUNT,
    REGISTER_NAMES as REGISTER_NAMES,
    REGISTER_NUMBERS as REGISTER_NUMBERS,
    S0 as S0,
    SP as SP,
    WORD as WORD,
    register_index as register_index,
)
from .special import may_read_q as may_read_q
from .table import (
    MNEMONICS as MNEMONICS,
    OPCODES as OPCODES,
    UNLISTED as UNLISTED,
    Form as Form,
    Kind as Kind,
)
from .timing import (
    CACHE_LINE_BITS as CACHE_LINE_BITS,
    CACHE_LINES as CACHE_LINES,
    Timing as Timing,
)
