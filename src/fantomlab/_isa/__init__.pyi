from .decoder import Decoder as Decoder
from .instruction import (
    ALWAYS as ALWAYS,
    COMPARISONS as COMPARISONS,
    LR as LR,
    PC as PC,
    REGISTER_NAMES as REGISTER_NAMES,
    SP as SP,
    WORD as WORD,
    Instruction as Instruction,
    Kind as Kind,
    Transfer as Transfer,
)
from .parity import chunk_parities as chunk_parities, decode_parity as decode_parity
from .timing import (
    CACHE_LINE_BITS as CACHE_LINE_BITS,
    CACHE_LINES as CACHE_LINES,
    EARLY_TERMINATING as EARLY_TERMINATING,
    Timing as Timing,
    default_rng_period as default_rng_period,
)
