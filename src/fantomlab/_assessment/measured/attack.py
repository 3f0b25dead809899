"""The attacks on stored traces, and what their outcome proves."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fantomlab._analysis import Window
from fantomlab._assessment.attacks.cpa import CpaResult, cpa
from fantomlab._assessment.attacks.outcome import AttackOutcome
from fantomlab._assessment.run.fold import Workers
from fantomlab._ciphers import Cipher
from fantomlab._core import InputError
from fantomlab._datasets import Recorded

_FEWEST_TRACES = 10
_COSTLY_SAMPLES, _COSTLY_TRACES = 50_000_000, 2000
"""The distance model and alignment are slow, so they get this many samples in all, or traces."""


@dataclass(frozen=True)
class Attacks:
    best: CpaResult | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def outcome(self) -> AttackOutcome | None:
        return AttackOutcome.of(self.best) if self.best else None

    @property
    def leak(self) -> str | None:
        return self.outcome.leak if self.outcome else None

    @property
    def doubts(self) -> list[str]:
        return [self.outcome.doubt] if self.outcome and self.outcome.doubt else []

    @property
    def key(self) -> bytes | None:
        """The one found, if nothing is doubtful about it."""
        return self.best.key if self.best and self.leak and not self.best.doubtful else None


def run_attacks(data: Recorded, cipher: Cipher, span: Window, workers: Workers) -> Attacks:
    """The first round, then the last; and both again after alignment if the traces need it."""
    if len(data) < _FEWEST_TRACES:
        return Attacks(notes=[f"no attack was made on fewer than {_FEWEST_TRACES} traces"])
    few = min(len(data), max(_COSTLY_SAMPLES // (span[1] - span[0]), _COSTLY_TRACES))
    plans: dict[str, dict[str, Any]] = {}
    if "plaintexts" in data.fields:
        plans["on the first round"] = {}
    if "ciphertexts" in data.fields:
        plans["on the last round"] = {"round": "last", "model": "distance", "traces": few}
    if not plans:
        return Attacks(notes=["no attack was made, as no plaintexts or ciphertexts are recorded"])

    made: dict[str, Attacks] = {}
    notes = []
    waiting = list(plans.items())
    for name, options in waiting:
        try:
            result = cpa(data, cipher=cipher, window=span, **options, **vars(workers))
        except InputError as error:  # such as a key that changes, which the tests can still use
            notes.append(f"no attack was made {name}: {error}")
            continue
        made[name] = Attacks(result)
        if made[name].key:
            break
        if "align" not in options and any("align" in warning for warning in result.warnings):
            waiting.append((f"{name} after alignment", options | {"align": True, "traces": few}))
    best = max(made.values(), key=_merit, default=Attacks()).best
    notes += [
        f"CPA {name}, with {other.best.traces:,} traces, fared no better than the attack shown"
        for name, other in made.items()
        if other.best and other.best is not best
    ]
    if best and len(best.steps) > len(data.info.steps):
        notes.append("the attack aligned the traces first; the tests took them as they are")
    return Attacks(best, notes)


def _merit(attacks: Attacks) -> tuple[bool, bool, int]:
    assert attacks.outcome
    return attacks.leak is not None, bool(attacks.doubts), attacks.outcome.clear
