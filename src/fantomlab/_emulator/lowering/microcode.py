"""The contract between the lowering, in Python, and the kernel, in Numba.

The kernel's state is one array of rows, each with one 32-bit lane per job. A micro-operation is
(opcode, target row, row a, row b or IMMEDIATE, immediate, extra). Rows are named by their offset.
"""

from enum import IntEnum
from itertools import count, islice

from fantomlab._isa import CACHE_LINES, COPIED_LATCHES, PIPELINE_TERMS, PORTS, REGISTER_COUNT

LANES = 256
# The padding keeps rows from competing for the same cache sets.
STRIDE = LANES + 16
IMMEDIATE = -1


class Op(IntEnum):
    # target = a (op) b in every lane. Shifts by 32 or more behave as on ARM.
    AND = 0
    OR = 1
    XOR = 2
    ADD = 3
    SUB = 4
    SHIFT_LEFT = 5
    SHIFT_RIGHT = 6
    SHIFT_SIGNED = 7
    ROTATE = 8
    EQUAL = 9
    BELOW = 10
    MULTIPLY = 11
    MULTIPLY_HIGH = 12
    DIVIDE = 13
    LEADING_ZEROS = 14
    REVERSE_BITS = 15
    # The rest act on the active lanes only.
    COPY = 16  # target = b
    ADD_FLAGS = 17  # the flags of target = a + b (+ carry)
    # These two are their instruction's use number `a` of term `extra`.
    WEIGH = 18  # the sample gains the weight of b; target is ZERO
    LATCH = 19  # target = b, and the sample gains the distance; see also `Where`
    CYCLE = 20  # emit the sample; `extra` marks a skipped instruction
    BEGIN = 21  # instruction number `extra`, at address `immediate`, starts
    LOAD = 22  # target = the word that holds address a, `extra` cycles into its instruction
    STORE = 23  # merge b into that word under the mask in row `extra`; target = the old word
    NARROW = 24  # save the active lanes in target and keep those with a != 0; none: skip ahead
    WIDEN = 25  # restore the active lanes from a
    JUMP = 26  # continue at each lane's NEXT_PC
    CHECK = 27  # stop with status `extra` and detail b if a != 0


class Status(IntEnum):
    """Why the kernel returned. A positive status is a `Fault`."""

    DONE = 0
    NOT_LOWERED = -1
    UNSUPPORTED = -2
    TABLE_FULL = -3
    REFUSED = -4  # by the compiled segment at position DETAIL


class Where(IntEnum):
    """Where a load or store went in the active lanes."""

    ELSEWHERE = 0
    RAM = 1
    MIXED = 2


class Seen(IntEnum):
    """The bits of a micro-operation's profile. They count only while all lanes are in step."""

    # Where the access went; for the latch of the RAM bus, where the last one did.
    FLASH = 1 << Where.ELSEWHERE
    RAM = 1 << Where.RAM
    LANE_BY_LANE = 1 << Where.MIXED
    RAN = 1 << 3
    ENTERED = 1 << 4  # by a jump, or as lanes came back into step
    A_VARIES = 1 << 5
    B_VARIES = 1 << 6
    A_ZERO = 1 << 7  # in some lane
    A_SET = 1 << 8


ON_RAM_BUS = -1 << 31
"""Marks the entry in a path of a cycle in which a word passes the RAM bus."""

_rows = count()


def _allocate(rows: int = 1) -> int:
    return min(islice(_rows, rows)) * STRIDE


REGISTERS = _allocate(REGISTER_COUNT)
# N, C and V are their row's top bit. Z is set where its row is zero.
FLAG_N, FLAG_Z, FLAG_C, FLAG_V = (_allocate() for _ in range(4))
EXCLUSIVE = _allocate()  # 1 from an LDREX until a STREX or CLREX
ACCESS_CONTROL = _allocate()  # the CPACR
FPU_OFF = _allocate()  # not zero while that denies the FPU
NEXT_PC = _allocate()
CALL_DEPTH = _allocate()
ACTIVE = _allocate()
ALIVE = _allocate()
CONSTANT = _allocate()
# Everything from here to TEMPORARIES starts at zero.
ZERO = _allocate()
SAMPLE = _allocate()
RECORDING = _allocate()
FINISHED = _allocate()
ELAPSED = _allocate()
LENGTH = _allocate()
RECEIVED, TRANSMITTED, POLLS = (_allocate() for _ in range(3))
RNG_LOW, RNG_HIGH = (_allocate() for _ in range(2))
RNG_READY = _allocate()  # the cycle from which the RNG has its next word
CLOCK, OCCURRENCE = (_allocate() for _ in range(2))  # kept only while observing
IN_RAM = _allocate()  # the lanes whose last access went to RAM, if `Slot.WHERE` is MIXED
UNCOUNTED, FLIPS = (_allocate() for _ in range(2))  # scratch of a tally
# Latches and cache tags are cleared when the trigger rises.
LATCHES = _allocate(len(PIPELINE_TERMS))
COPIES = _allocate(len(COPIED_LATCHES))
DEPARTED = _allocate(len(COPIED_LATCHES))  # not zero while a copy differs from its latch
DECODE_PORTS = _allocate(PORTS)
STALE_BITS = _allocate(PORTS)  # what the last instruction changed in each port's next register
CACHE_TAGS = _allocate(CACHE_LINES)
TEMPORARIES = _allocate(160)
BUFFERED_CYCLES = 256
CYCLE_STRIDE = LANES + 32
BUFFER = _allocate(-(-BUFFERED_CYCLES * CYCLE_STRIDE // (2 * STRIDE)))
"""Samples that await `flush`: cycle c of lane l is int16 `2 * BUFFER + c * CYCLE_STRIDE + l`."""
SEGMENT_CYCLES, SEGMENT_FLIPS = 64, 96
"""The most cycles in a compiled segment, and the most uses of terms that it keeps for a tally."""
SEGMENT_FLIP_ROWS = _allocate(SEGMENT_FLIPS)
RAM = _allocate()
"""One row per word of RAM."""


class Slot(IntEnum):
    """The kernel's scalars."""

    # Set by the caller.
    JOBS = 0
    WIDTH = 1  # the jobs, rounded up to whole vectors
    MAX_CYCLES = 2
    STOP_AT_FALL = 3
    TRIGGER_BIT = 4
    GPIO_OUTPUT = 5  # as in the board's `RegisterMap`
    GPIO_SET = 6
    GPIO_CLEAR = 7
    GPIO_CLEAR_SHIFT = 8  # from the half of GPIO_SET that clears pins; 0 if it has none
    GPIO_PORTS = 9
    GPIO_PORT_SIZE = 10
    UART_STATUS = 11
    UART_RECEIVE = 12
    UART_TRANSMIT = 13
    UART_CLEAR = 14
    UART_READY = 15
    UART_PENDING = 16
    CLOCK_TREE = 17
    CLOCK_TREE_SIZE = 18
    LACKS_FPU = 19
    RNG_RUNNING = 20
    RNG_PERIOD = 21
    OBSERVING = 22
    FIRST_JOB = 23  # the tile's first column in an observation
    PART = 24  # of the rows, which a tally keeps
    PARTS = 25  # 0 if words are kept, and nothing is counted
    # Kept by the kernel.
    BUFFERED = 26
    RAGGED = 27  # some buffered cycle is missing from some lane
    PATH_LENGTH = 28
    EVENT = 29  # the trigger moved or a lane finished
    INSTRUCTION = 30
    DETAIL = 31
    WHERE = 32  # of the last load or store
    PATH_MARK = 33  # what this cycle's entry in the path gains
