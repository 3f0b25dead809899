"""Decides when a program is profiled and compiled. No decision here changes a result."""

import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fantomlab._core import Array
from fantomlab._emulator.lowering.program import Program
from fantomlab._emulator.native.compiler import Compiler, Segments
from fantomlab._emulator.native.processor import this_processor

_CYCLES_BEFORE_A_PROFILE = 1 << 21
"""Of all lanes together: a few milliseconds."""
_FEWEST_PROFILED = 16
"""Fewer jobs would not show what varies."""
_RUNS_THAT_PAY = 8192
"""Interpreting a micro-operation so often takes about as long as compiling it."""
_WITH_COOLER_CODE = 2
"""Up to so many times that code is compiled with it, since the rest would soon take longest."""
_MOST_COMPILED = 100_000
"""Micro-operations. More take too long, and no longer fit a processor's caches."""


class TileProfile(NamedTuple):
    """By position, of the times when all lanes were in step. If empty, none is taken."""

    seen: Array = np.empty(0, np.int64)
    runs: Array = np.empty(0, np.int64)

    @classmethod
    def blank(cls, positions: int) -> "TileProfile":
        return cls(*np.zeros((2, positions), np.int64))

    def merged(self, other: "TileProfile") -> "TileProfile":
        size = max(len(self.seen), len(other.seen))
        ours, theirs = (
            np.pad(each, ((0, 0), (0, size - len(each.seen)))) for each in (self, other)
        )
        return TileProfile(ours[0] | theirs[0], np.maximum(ours[1], theirs[1]))

    def seen_if_run(self, times: int) -> Array:
        return np.where(self.runs >= times, self.seen, 0)


INTERPRETED = Segments(), TileProfile()
_HOT_CODE: WeakKeyDictionary[Program, dict[tuple[bytes, bytes], "HotCode"]] = WeakKeyDictionary()


class HotCode:
    """One program's segments, for one choice of terms. Several threads may use it at once."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._lock = compiler, threading.Lock()
        self._segments, self._profile = INTERPRETED
        self._replacing = threading.Lock()
        """Guards `_segments`. The other lock is held while compiling."""
        self._holders: list[object] = []
        """Of all code so far, which other threads may still be running."""
        self._cycles = self._tiles = self._next_review = 0
        self._wants_profile = True
        self._compiled = np.empty(0, np.int64)
        """The profile that the segments were made from."""

    @staticmethod
    def of(program: Program, weights: Array, watched: Array) -> "HotCode | None":
        """It lives as long as the program. None on a processor that is not compiled for."""
        if not (processor := this_processor()).is_usual:
            return None
        known, terms = _HOT_CODE.setdefault(program, {}), (weights.tobytes(), watched.tobytes())
        if terms not in known:
            chosen = tuple(weights.tolist()), tuple(watched.tolist())
            known.setdefault(terms, HotCode(Compiler(processor, program.board, *chosen)))
        return known[terms]

    def begin_tile(self, code: Array, jobs: int) -> tuple[Segments, TileProfile]:
        """The segments to call, or else a profile to fill."""
        due = self._wants_profile and self._cycles >= _CYCLES_BEFORE_A_PROFILE
        if due and jobs >= _FEWEST_PROFILED:
            return Segments(), TileProfile.blank(len(code))
        return self._segments, TileProfile()

    def refuse(self, segments: Segments, position: int) -> None:
        """A segment has met what its profile lacked. The tile must start again."""
        with self._replacing:
            if segments.uses is self._segments.uses:  # or else newer code has replaced it
                # A copy, since a kernel in another thread may be about to call that segment.
                functions = self._segments.functions.copy()
                functions[position] = 0
                self._segments = self._segments._replace(functions=functions)
        self._wants_profile = True

    def end_tile(self, code: Array, profile: TileProfile, cycles: int) -> None:
        """`cycles` are those of all its jobs. This may compile, while other threads go on."""
        self._cycles += cycles
        self._tiles += 1
        if not self._lock.acquire(blocking=False):
            return
        try:
            if len(profile.seen):
                self._profile, self._wants_profile = self._profile.merged(profile), False
            elif not len(self._profile.seen) or self._tiles < self._next_review:
                return
            if len(code) >= len(self._profile.seen):  # or else another thread has seen more of it
                self._review(code[: len(self._profile.seen)])
                self._next_review = self._tiles * 3 // 2
        finally:
            self._lock.release()

    def _review(self, code: Array) -> None:
        """Take the most code that the cache has, or else that has paid for its compiling."""
        profile, tried = self._profile, None
        paid = np.count_nonzero(profile.runs * self._tiles >= _RUNS_THAT_PAY)
        for power in range(int(profile.runs.max()).bit_length()):
            seen = profile.seen_if_run(1 << power)
            size = np.count_nonzero(seen)
            if size < np.count_nonzero(self._compiled) or np.array_equal(seen, self._compiled):
                return
            if size == tried or size > _MOST_COMPILED:
                continue
            found, tried = self._compiler.cached(code, seen), size
            if not found and size <= _WITH_COOLER_CODE * paid:
                found, self._tiles = self._compiler.compile(code, seen), 0
            if found:
                holder, segments = found
                self._holders.append(holder)
                with self._replacing:
                    self._segments, self._compiled = segments, seen
                return
