"""Controls on the output: it depends on each secret, and not on the masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fantomlab._assessment.constant_time import candidates
from fantomlab._capture import Schedule, Stimuli
from fantomlab._core import Bytes, FantomlabError, InputError
from fantomlab._options import ControlOptions
from fantomlab._target import Role, Signature

Outputs = Callable[[Stimuli], Bytes]
"""Runs some calls, and gives (calls, in a row, bytes) with the shares recombined."""


@dataclass(frozen=True)
class TargetChecks:
    doubts: tuple[str, ...] = ()
    """Reasons why finding nothing would prove nothing."""
    notes: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """The secrets on which the output does not depend."""


def _check_unused(signature: Signature, options: ControlOptions) -> None:
    secrets = [argument.name for argument in signature.with_role(Role.SECRET)]
    for name in options["unused"]:
        if name not in secrets:
            raise InputError(f"unused must be one of {', '.join(secrets)}, not {name!r}")


def check_outputs(
    outputs: Outputs, schedule: Schedule, options: ControlOptions, count: int
) -> TargetChecks:
    """Each control compares `count` pairs of calls, with the public values of `schedule`."""
    _check_unused(schedule.signature, options)
    schedule = replace(schedule, masks=True)
    try:
        return _compare(outputs, schedule, options, count, extremes=True)
    except FantomlabError as error:
        checks = _compare(outputs, schedule, options, count, extremes=False)
        return replace(checks, notes=(*checks.notes, f"some extreme secrets fail: {error}"))


def _compare(
    outputs: Outputs, schedule: Schedule, options: ControlOptions, count: int, *, extremes: bool
) -> TargetChecks:
    signature = schedule.signature
    random = np.random.default_rng(schedule.seed)
    secrets = [argument for argument in signature.with_role(Role.SECRET) if argument.size]
    values = {each.name: random.integers(0, 256, (count, each.size), np.uint8) for each in secrets}
    for value in values.values() if extremes else ():
        # A comparison of two secrets shows only where they are equal.
        value[0], value[1], value[2] = 0, 0xFF, np.arange(value.shape[1]) % 251 + 1
    calls = schedule.share(range(count), values)
    usual = outputs(calls)

    doubts, notes, ignored = [], [], []
    for argument in secrets:
        other = random.integers(0, 256, (count, argument.size), np.uint8)
        changed = outputs(schedule.share(range(count), values | {argument.name: other}))
        ignoring = np.flatnonzero((changed == usual).all(axis=(0, 2))).tolist()
        if ignoring and argument.name in options["unused"]:
            notes.append(f"the output ignores the {argument.name}, as `unused` allows")
        elif ignoring:
            when = f"in call {ignoring[0] + 1} of a row, " if ignoring[0] else ""
            doubts.append(when + _ignores(argument.name, signature, usual[:, ignoring[0]]))
        if ignoring:
            ignored.append(argument.name)
    if signature.masked and not options["randomised"]:
        reseeded = candidates.with_random(calls, signature, schedule.seed, Role.RANDOM)
        if not np.array_equal(outputs(replace(calls, buffers=reseeded.buffers)), usual):
            doubts.append(_depends_on("those from random_word"))
        elif not np.array_equal(outputs(schedule.share(range(count, 2 * count), values)), usual):
            doubts.append(_depends_on("those that split the inputs"))
    return TargetChecks(tuple(doubts), tuple(notes), tuple(ignored))


def _ignores(name: str, signature: Signature, outputs: Bytes) -> str:
    public = candidates.public_names(signature)
    given = f" with this {' and '.join(public)}" if public else ""
    return (
        f"the output ignores the {name}{given}{'' if outputs.any() else ' and is always zero'}, "
        "so the code may have been optimised away or have returned early "
        f"(if that is meant: --unused {name})"
    )


def _depends_on(masks: str) -> str:
    return (
        f"the output depends on the masks ({masks}), so a share may be unwritten or wrong "
        "(if that is meant: --randomised)"
    )
