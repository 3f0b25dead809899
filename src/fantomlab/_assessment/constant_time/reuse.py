"""Finds randomness that is drawn once and masks a secret in several calls.

A pool and a generator keep randomness in static variables too. What tells them apart is the value
that meets the secret: theirs is new in each call.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import count

from fantomlab._assessment.constant_time import candidates
from fantomlab._emulator import Machine, Place, Tracker, Trail
from fantomlab._target import Calls, Role

_FEWEST_CALLS, _MOST_CALLS = 3, 300
_INSTRUCTIONS = 40_000
_FEWEST_SERIES, _MOST_SERIES = 6, 48
_MOST_TWINS = 4
_CERTAIN_BITS = 32

_Suspect = tuple[tuple[Place, int], int, int]
"""A use of a mask, and two calls of a series in which it had one value."""


def reused_randomness(machine: Machine, call: Calls) -> str | None:
    """The doubt, if there is one."""
    if not machine.image.statics:
        return None
    tracker = Tracker(machine)
    suspects = _suspects(_series(tracker, machine, call, 0))
    # Equal values may be chance, or no random ones at all. Other seeds tell.
    for seed in range(1, _MOST_SERIES):
        if not suspects:
            break
        series = _series(tracker, machine, call, seed)
        masks: list[dict[tuple[Place, int], int]] = []
        for suspect, values in list(suspects.items()):
            use, first, last = suspect
            while len(masks) <= last:
                masks.append(next(series).masks)
            value = masks[first].get(use)
            if value is None or value != masks[last].get(use):
                del suspects[suspect]
                continue
            values.append(value)
            if _surprise(values) >= _CERTAIN_BITS:
                return _doubt(machine, suspect)
            if len(values) >= _FEWEST_SERIES and len(set(values)) == 1:
                del suspects[suspect]
            elif len(set(values)) == len(values) >= _FEWEST_SERIES // 2:
                break  # the later ones take longer, and can wait for this one's outcome
    return None


def _series(tracker: Tracker, machine: Machine, call: Calls, seed: int) -> Iterator[Trail]:
    """Calls in a row that differ in their fresh randomness alone."""
    trail = None
    for number in count(seed * _MOST_CALLS):
        fresh = candidates.with_random(call, machine.image.signature, number, Role.RANDOM)
        trail = tracker.follow_masks(machine.jobs(fresh)[0], after=trail)
        yield trail


def _suspects(series: Iterator[Trail]) -> dict[_Suspect, list[int]]:
    """Each mask that an earlier call had too, with its value."""
    calls: dict[tuple[tuple[Place, int], int], list[int]] = {}
    suspects: dict[_Suspect, list[int]] = {}
    spent = 0
    for number, trail in zip(range(_MOST_CALLS), series, strict=False):
        if not trail.inherits or not any(taint for _, taint in trail.statics.values()):
            break
        for use, value in trail.masks.items():
            earlier = calls.setdefault((use, value), [])
            # A narrow mask repeats by chance too, so the real twin may be any of them.
            suspects |= {(use, first, number): [value] for first in earlier[:_MOST_TWINS]}
            earlier.append(number)
        spent += trail.instructions
        if spent > _INSTRUCTIONS and number + 1 >= _FEWEST_CALLS:
            break
    return suspects


def _surprise(values: list[int]) -> float:
    """In bits: how unlikely it is that as many draws from these values would match them."""
    return sum(times * math.log2(len(values) / times) for times in Counter(values).values())


def _doubt(machine: Machine, suspect: _Suspect) -> str:
    (place, _), first, last = suspect
    site = machine.image.locate(place.address, calls=place.calls)
    return (
        f"randomness is drawn once and reused: calls {first + 1} and {last + 1} combine a secret "
        f"with the same random value, in {site.describe()}; draw it afresh in every call"
    )
