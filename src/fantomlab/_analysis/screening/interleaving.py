"""Finds groups that were captured in blocks, so that any drift tells them apart."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fantomlab._core import Array, plural

_CHANCE = 1e-7
_DEVIATIONS = 5.5
_FEWEST_TRACES = 16


class Streak(NamedTuple):
    """Consecutive traces of one group."""

    group: int
    size: int
    first: int
    last: int


@dataclass(frozen=True)
class GroupOrder:
    """What the tests of runs need to know of a sequence of groups."""

    sizes: tuple[int, int]
    changes: int
    head: Streak
    tail: Streak
    longest: tuple[Streak, ...]
    """Of each group that occurs."""

    @classmethod
    def of(cls, groups: Array, rows: Array) -> "GroupOrder":
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        sizes, owners = np.diff(starts, append=len(groups)), groups[starts]

        def streak(index: int) -> Streak:
            start, size = int(starts[index]), int(sizes[index])
            return Streak(int(owners[index]), size, int(rows[start]), int(rows[start + size - 1]))

        longest = [streak(int((sizes * (owners == group)).argmax())) for group in owners[:2]]
        ones = int(groups.sum())
        return cls((len(groups) - ones, ones), len(starts) - 1, streak(0), streak(-1), (*longest,))

    def then(self, other: "GroupOrder") -> "GroupOrder":
        head, tail, streaks = self.head, other.tail, [*self.longest, *other.longest]
        joined = self.tail.group == other.head.group
        if joined:
            both = self.tail._replace(size=self.tail.size + other.head.size, last=other.head.last)
            streaks.append(both)
            head, tail = head if self.changes else both, tail if other.changes else both
        longest = {b.group: b for b in sorted(streaks, key=lambda b: (b.size, -b.first))}
        sizes = self.sizes[0] + other.sizes[0], self.sizes[1] + other.sizes[1]
        changes = self.changes + other.changes + (not joined)
        return GroupOrder(sizes, changes, head, tail, tuple(longest.values()))

    def warning(self) -> str | None:
        """If the group changes too rarely (Wald and Wolfowitz), or once stays for too long."""
        total = sum(self.sizes)
        if min(self.sizes) < _FEWEST_TRACES:
            return None
        expected = 2 * self.sizes[0] * self.sizes[1] / total
        shortfall = max(_DEVIATIONS * expected / math.sqrt(total - 1), _FEWEST_TRACES - 1)

        def log_chance(streak: Streak) -> float:
            return math.log(total) + streak.size * math.log(self.sizes[streak.group] / total)

        streak = min(sorted(self.longest), key=log_chance)
        if expected - self.changes <= shortfall and log_chance(streak) > math.log(_CHANCE):
            return None
        return (
            f"the classes were not interleaved: traces {streak.first}-{streak.last} are all of "
            f"group {streak.group}, and the group changes {plural(self.changes, 'time')} where a "
            f"coin gives about {expected:,.0f}; drift then looks like a leak, so capture again "
            "with a coin toss for each trace"
        )
