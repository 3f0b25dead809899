"""The lanes in which one thread runs jobs: how jobs get in, and outputs out."""

import threading
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fantomlab._core import Array, Bytes, cached_kernel
from fantomlab._emulator.batch.kernel_memory import Memory
from fantomlab._emulator.batch.kernel_trace import SCRATCH_SHAPE
from fantomlab._emulator.engine import Buffers, Launch, Snapshot
from fantomlab._emulator.lowering import microcode as rows
from fantomlab._emulator.lowering.microcode import LANES, STRIDE
from fantomlab._emulator.memory_map import offset_in, region_table, whole_flash
from fantomlab._emulator.peripherals import CPACR, fpu_is_off, rng_states
from fantomlab._isa import WORD

_MAX_REPLY = 1024
# Far from zero, so that returning from calls made before the snapshot does not wrap it.
_INITIAL_DEPTH = 1 << 30


def start_rows(snapshot: Snapshot) -> Array:
    """The rows up to the temporaries, with the core's state in every lane."""
    start = np.zeros(rows.TEMPORARIES, np.uint32).reshape(-1, STRIDE)
    start[: len(snapshot.registers)] = np.array(snapshot.registers)[:, None]
    for row, value in {
        rows.FLAG_N: snapshot.flags,
        rows.FLAG_Z: ~snapshot.flags & 1 << 30,
        rows.FLAG_C: snapshot.flags << 2,
        rows.FLAG_V: snapshot.flags << 3,
        rows.ACCESS_CONTROL: snapshot.peripherals.get(CPACR, 0),
        rows.FPU_OFF: fpu_is_off(snapshot.peripherals),
        rows.NEXT_PC: snapshot.pc | 1,
        rows.CALL_DEPTH: _INITIAL_DEPTH,
        rows.ALIVE: WORD,
    }.items():
        start[row // STRIDE] = value & WORD
    return start


class Statics(NamedTuple):
    """The target's variables that earlier calls have touched."""

    words: Array
    """Their numbers in RAM."""
    values: Array
    """(words, lanes)"""

    def of(self, lane: int | np.integer[Any]) -> "Statics":
        return Statics(self.words, self.values[:, lane, None])


class Tile(threading.local):
    """Each thread has its own. Pages of RAM rows that are never touched cost no memory."""

    def __init__(self, launch: Launch) -> None:
        image, snapshot = launch.image, launch.snapshot
        self._image, self._route, self._has_rng = image, launch.route, image.board.has_rng
        ram = np.frombuffer(snapshot.ram, "<u4")
        size = rows.RAM + len(ram) * STRIDE
        spare = np.empty(size + 16, np.uint32)
        self.work = spare[-spare.ctypes.data // 4 % 16 :][:size]  # aligned to cache lines
        self._rows = self.work.reshape(-1, STRIDE)
        self._ram_rows = self._rows[rows.RAM // STRIDE :]
        self._start = start_rows(snapshot)[:, 0].copy()
        self._memory = Memory(
            flash=np.frombuffer(whole_flash(image), "<u4"),
            flash_base=image.board.flash.start,
            code_regions=region_table(image.code),
            ram_regions=region_table(image.board.ram),
            initial_ram=ram,
            filled=np.empty(len(ram), np.uint8),
            registers=np.array(list(snapshot.peripherals.items()), np.int64).reshape(-1, 2),
            requests=np.empty((LANES, 0), np.uint8),
            replies=np.empty((LANES, _MAX_REPLY), np.uint8),
        )
        if isinstance(route := launch.route, Buffers):
            self._job, self._output = self._word(route.job), self._word(route.output)
        self.samples = np.empty(SCRATCH_SHAPE, np.int16)
        """For a `Sink` of sums."""
        self.reached: Array = np.empty((0, 0), np.uint32)

    def row(self, row: int, lanes: int) -> Array:
        return self.work[row : row + lanes]

    def load(self, jobs: Bytes, statics: Statics | None) -> Memory:
        """Put each job in a lane, at the snapshot."""
        memory = self._memory
        _reset(self._rows, self._start, memory.filled)
        if isinstance(self._route, Buffers):
            words = np.ascontiguousarray(jobs).view("<u4")
            _write_words(self._ram_rows, self._job, memory.filled, words)
            if self._has_rng:
                states = rng_states(jobs)
                self.row(rows.RNG_LOW, len(jobs))[:] = states
                self.row(rows.RNG_HIGH, len(jobs))[:] = states >> 32
        else:
            memory = memory._replace(requests=jobs.copy())
        if statics:
            self._ram_rows[statics.words] = statics.values
            memory.filled[statics.words] = 1
        return memory

    def outputs(self, count: int) -> Bytes:
        memory, route = self._memory, self._route
        if isinstance(route, Buffers):
            words = np.empty((count, -(-route.output_size // 4)), np.uint32)
            _read_words(self._ram_rows, self._output, memory.filled, memory.initial_ram, words)
            return words.view(np.uint8)[:, : route.output_size]
        sizes = self.row(rows.TRANSMITTED, count)
        replies = (each[:size].tobytes() for each, size in zip(memory.replies, sizes, strict=False))
        return np.array([np.frombuffer(route.parse_reply(reply), np.uint8) for reply in replies])

    def statics(self) -> Statics:
        statics = self._image.statics
        first, last = (self._word(statics[0]), self._word(statics[-1])) if statics else (0, -1)
        words = first + np.flatnonzero(self._memory.filled[first : last + 1])
        return Statics(words, self._ram_rows[words])

    def _word(self, address: int) -> int:
        return offset_in(self._image.board.ram, address) // 4


# These keep the GIL: they take microseconds, and getting it back would take longer.
# They check their bounds, since an image's symbols say where its jobs and outputs lie.


@cached_kernel
def _reset(lanes: Array, start: Array, filled: Array) -> None:
    for row in range(len(start)):
        value = start[row]
        for lane in range(lanes.shape[1]):
            lanes[row, lane] = value
    for word in range(len(filled)):
        filled[word] = 0


@partial(cached_kernel, boundscheck=True)
def _write_words(ram: Array, first: int, filled: Array, words: Array) -> None:
    for word in range(words.shape[1]):
        row, filled[first + word] = ram[first + word], 1
        for lane in range(len(words)):
            row[lane] = words[lane, word]


@partial(cached_kernel, boundscheck=True)
def _read_words(ram: Array, first: int, filled: Array, initial: Array, words: Array) -> None:
    for word in range(words.shape[1]):
        row, written, untouched = ram[first + word], filled[first + word], initial[first + word]
        for lane in range(len(words)):
            words[lane, word] = row[lane] if written else untouched
