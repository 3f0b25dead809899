"""That the repaired code does what the original did, and in no less constant a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fantomlab._assessment.constant_time.secrets import SecretTracking
from fantomlab._capture import EmulatedBench, Schedule, differing_in_secrets
from fantomlab._core import FantomlabError
from fantomlab._emulator import LANES, EmulationError
from fantomlab._target import Calls, Role

_MOST_CALLS, _FEWEST_CALLS, _CYCLES = 16_384, 64, 4 * 10**8
_IN_A_ROW = 4
_RUN = 1999  # numbered apart from the audit's inputs


def check_outputs(
    original: EmulatedBench, repaired: EmulatedBench, schedule: Schedule, tracking: SecretTracking
) -> int:
    """Every share of every output must be equal. Returns the number of calls."""
    count = int(np.clip(_CYCLES // original.machine.typical_cycles, _FEWEST_CALLS, _MOST_CALLS))
    checked = 0
    for calls in _inputs(schedule, tracking, count):
        for first in range(0, len(calls), LANES):
            some = calls.take(slice(first, first + LANES))
            series = [some.take(np.roll(range(len(some)), x).tolist()) for x in range(_IN_A_ROW)]
            series = series if original.image.statics else series[:1]
            try:
                expected = original.machine.outputs_in_a_row(series)
            except EmulationError:
                continue  # the audit has a doubt about such inputs
            if not np.array_equal(expected, repaired.machine.outputs_in_a_row(series)):
                raise broken("gives other outputs than the original")
            checked += len(some) * len(series)
    return checked


def _inputs(schedule: Schedule, tracking: SecretTracking, count: int) -> Iterator[Calls]:
    """Random values of all the arguments; then of the secrets, on each path that tracking found."""
    names = [x.name for x in schedule.signature.with_role(Role.SECRET, Role.PUBLIC) if x.size]
    varied = tuple(name for name in names if schedule.signature[name].fixed is None)
    yield replace(schedule, varied=varied, run=_RUN).draw(range(count))
    for number, public in enumerate(tracking.public_values):
        yield differing_in_secrets(
            replace(schedule, given={**schedule.given, **public}), 64, number
        )


def check_tracking(before: SecretTracking, after: SecretTracking) -> None:
    def steered(tracking: SecretTracking) -> dict[tuple[object, ...], str]:
        uses = (*tracking.addresses, *tracking.branches, *tracking.latencies)
        return {(x.kind, x.file, x.line): f"a secret {x.kind} in {x.location}" for x in uses}

    known, now = steered(before), steered(after)
    # Without debug information, the original's places are not known.
    unplaced = {kind for kind, file, _ in known if file is None}
    if new := [now[use] for use in now if use not in known and use[0] not in unplaced]:
        raise broken(f"has {new[0]}, which the original lacks")


def broken(what: str) -> FantomlabError:
    return FantomlabError(
        f"the rewritten code {what}, so nothing was written; this happens if code computes "
        "addresses within itself, keeps data below the stack pointer, or reads the clock"
    )
