"""Controls for every target: that it computes something, and masks every call afresh."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fantomlab._assessment.constant_time.outputs import TargetChecks, check_outputs
from fantomlab._assessment.constant_time.reuse import reused_randomness
from fantomlab._capture import (
    Bench,
    Campaign,
    EmulatedBench,
    Schedule,
    Stimuli,
    emulated_twin,
)
from fantomlab._core import Bytes, FantomlabError, ranges
from fantomlab._options import ControlOptions
from fantomlab._target import Role, recombine

_FEWEST_PAIRS, _MOST_PAIRS = 8, 1024
_CYCLES = 4_000_000


def check_target(
    bench: Bench,
    schedule: Schedule,
    options: ControlOptions,
    paths: Sequence[Mapping[str, bytes]] = (),
) -> TargetChecks:
    """A board's image is checked on the emulator, or on the board if it runs only there.

    `paths` are public values that open other paths. The masks are checked under these too.
    """
    try:
        twin = emulated_twin(bench)
    except FantomlabError:
        outputs = partial(_on_board, Campaign(bench, schedule))
        return check_outputs(outputs, schedule, options, _FEWEST_PAIRS)
    machine, pairs = twin.machine, _FEWEST_PAIRS
    if machine.is_batch:
        pairs = int(np.clip(_CYCLES // machine.typical_cycles, _FEWEST_PAIRS, _MOST_PAIRS))
    checks = _on_one_path(twin, schedule, options, pairs)
    # A mode may well ignore a secret, as an error does.
    secrets = [argument.name for argument in schedule.signature.with_role(Role.SECRET)]
    for public in paths:
        if checks.doubts:
            break
        other = replace(schedule, given={**schedule.given, **public})
        found = _on_one_path(twin, other, options | {"unused": secrets}, _FEWEST_PAIRS)
        named = " and ".join(f"{name} {value.hex()}" for name, value in public.items())
        checks = replace(checks, doubts=tuple(f"with {named}, {doubt}" for doubt in found.doubts))
    return checks


def _on_one_path(
    bench: EmulatedBench, schedule: Schedule, options: ControlOptions, pairs: int
) -> TargetChecks:
    checks = check_outputs(partial(_on_emulator, bench), schedule, options, pairs)
    call = replace(schedule, masks=True).share(range(1), {})
    if doubt := reused_randomness(bench.machine, call):
        return replace(checks, doubts=(*checks.doubts, doubt))
    return checks


def _on_emulator(bench: EmulatedBench, stimuli: Stimuli) -> Bytes:
    return np.hstack(list(recombine(bench.outputs(stimuli)).values()))


def _on_board(campaign: Campaign, stimuli: Stimuli) -> Bytes:
    names = [f"{output.name}s" for output in campaign.schedule.signature.outputs]
    outputs = []
    for rows in ranges(range(len(stimuli)), campaign.batch_size):
        some = replace(stimuli, buffers=stimuli.take(list(rows)).buffers)
        fields = campaign.acquire(some).fields
        outputs.append(np.hstack([fields[name] for name in names]))
    return np.vstack(outputs)
