"""Success rate and guessing entropy against the number of traces.

After Standaert, Malkin and Yung, "A Unified Framework for the Analysis of Side-Channel Key
Recovery Attacks". The attack is given no keys.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fantomlab._analysis import KeyRank
from fantomlab._assessment.attacks.cpa import cpa
from fantomlab._assessment.attacks.curves import check_counts
from fantomlab._assessment.attacks.result import AttackResult
from fantomlab._assessment.attacks.source import AttackedTraces, without_secrets
from fantomlab._assessment.run.inputs import Data
from fantomlab._core import (
    Array,
    Axes,
    Bytes,
    Floats,
    InputError,
    Modelled,
    check_real,
    check_whole,
    dated,
    plural,
    progress_bar,
)
from fantomlab._datasets import Batch, Recorded, join

_GOAL = 0.9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SuccessResult(Modelled):
    """How an attack fares as the traces grow in number."""

    counts: list[int]
    """The numbers of traces that were tried."""
    ranks: list[list[KeyRank]]
    """For each experiment, the true key's rank at each count."""
    keys: int
    """How many different keys the experiments had."""
    key_bits: int
    budget: int
    confidence: float
    source: str

    _figure = "plot_success"
    _json = (
        "source keys budget confidence counts success_rate success_interval guessing_entropy "
        "entropy_interval"
    )

    @property
    def success_rate(self) -> Floats:
        """(counts,) the share of experiments whose key is surely among the best `budget`."""
        return np.asarray(self._successes() / len(self.ranks))

    @property
    def success_interval(self) -> Floats:
        """(counts, 2) Clopper and Pearson's exact interval."""
        from scipy import stats

        tests = [stats.binomtest(int(k), len(self.ranks)) for k in self._successes()]
        return np.array([test.proportion_ci(self.confidence) for test in tests])

    @property
    def guessing_entropy(self) -> Floats:
        """(counts,) the mean of log2 of the whole key's rank, in bits."""
        return np.asarray(self._bits().mean(axis=0))

    @property
    def entropy_interval(self) -> Floats:
        """(counts, 2) Student's interval; the whole range after a single experiment."""
        from scipy import stats

        runs, margin = len(self.ranks), np.full(len(self.counts), np.inf)
        if runs > 1:
            margin = stats.t.ppf((1 + self.confidence) / 2, runs - 1) * stats.sem(self._bits())
        return np.asarray(
            np.clip(self.guessing_entropy[:, None] + np.outer(margin, [-1, 1]), 0, self.key_bits)
        )

    def traces_needed(self, rate: float = _GOAL) -> int | None:
        """The lowest count from which the observed success rate stays at `rate` or above, if any.

        With few experiments the true rate may be far lower: see `success_interval`.
        """
        check_real("rate", rate, 0, 1)
        first = 1 + max(np.flatnonzero(self.success_rate < rate), default=-1)
        return self.counts[first] if first < len(self.counts) else None

    def _more_json(self) -> dict[str, Any]:
        return {"experiments": len(self.ranks), "traces_needed": self.traces_needed()}

    def __str__(self) -> str:
        lines = [
            self._headline(),
            f"  {plural(len(self.ranks), 'experiment')}, {plural(self.keys, 'key')}; success is a "
            f"rank of at most {self.budget:,}; {100 * self.confidence:g} % intervals",
            "     traces  success rate         guessing entropy (bits)",
        ]
        curves = self.success_rate, self.success_interval, self.guessing_entropy
        for count, rate, rates, bits, span in zip(
            self.counts, *curves, self.entropy_interval, strict=True
        ):
            lines.append(
                f"  {count:9,}  {rate:.2f} ({rates[0]:.2f} to {rates[1]:.2f})  "
                f"{bits:5.1f} ({span[0]:.1f} to {span[1]:.1f})"
            )
        return "\n".join(lines)

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Draw the guessing entropy, with the success rate unless a `label` asks for one curve."""
        return self._draw(ax, label)

    def _headline(self) -> str:
        """Claims a rate only where the interval carries it."""
        low, high = self.success_interval.T
        sure = 1 + max(np.flatnonzero(low < _GOAL), default=-1)
        if sure < len(self.counts):
            return f"{100 * _GOAL:g} % success from {self.counts[sure]:,} {self.source} traces"
        if high[-1] < _GOAL:
            return f"under {100 * _GOAL:g} % success with {self.counts[-1]:,} {self.source} traces"
        at = self.counts.index(self.traces_needed(_GOAL) or self.counts[-1])
        return (
            f"{self._successes()[at]:,} of {plural(len(self.ranks), 'experiment')} succeeded with "
            f"{self.counts[at]:,} {self.source} traces: the rate lies between {low[at]:.2f} and "
            f"{high[at]:.2f}; more experiments would narrow that"
        )

    def _successes(self) -> Array:
        found = [[rank.upper <= self.budget for rank in run] for run in self.ranks]
        return np.asarray(np.sum(found, axis=0))

    def _bits(self) -> Floats:
        return np.array([[rank.bits for rank in run] for run in self.ranks])


@dated
def success_rate(
    sources: Data | Iterable[Data],
    counts: Sequence[int],
    *,
    attack: Callable[[Batch], AttackResult] | None = None,
    budget: int = 1,
    confidence: float = 0.95,
    progress: bool = False,
) -> SuccessResult:
    """Run `attack` (by default, CPA) on many disjoint sets of traces, and rank each true key.

    The traces of each recorded key are cut into sets of `max(counts)`. Each set is an experiment,
    whose first traces are attacked for each count, with keys, shares and masks removed. It is a
    success if at most `budget` keys score as well as the true one; a tie beyond that fails.
    """
    sizes = check_counts(counts)
    check_whole("budget", budget, 1)
    check_real("confidence", confidence, 0, 1, strict=True)
    run: Callable[[Batch], AttackResult] = attack or partial(cpa, search=1)
    each = [sources] if isinstance(sources, str | os.PathLike | Recorded) else sources
    ranks, keys, origins, revisions = [], set(), set(), set()
    with progress_bar(progress, "experiments", 0, unit="sets") as bar:
        for source in each:
            data = AttackedTraces(source, secrets=True)
            origins.add(data.info.source)
            revisions |= {data.info.model_revision} - {None}
            if len(revisions) > 1:
                raise InputError("the sources differ in model_revision; rate each by itself")
            for key, traces in _disjoint_sets(data, sizes[-1]):
                ranks.append([run(traces.take(slice(size))).rank(key) for size in sizes])
                keys.add(key.tobytes())
                bar.update()
    if not ranks:
        raise InputError(f"no key has {sizes[-1]:,} traces; lower the counts, or capture more")
    return SuccessResult(
        counts=sizes,
        ranks=ranks,
        keys=len(keys),
        key_bits=8 * len(keys.pop()),
        budget=budget,
        confidence=confidence,
        source=" and ".join(sorted(origins)),
        model_revision=next(iter(revisions), None),
    )


def _disjoint_sets(data: AttackedTraces, size: int) -> Iterator[tuple[Bytes, Batch]]:
    waiting: dict[bytes, list[Batch]] = {}
    for batch in data.batches("reading"):
        recorded = batch.required("keys", "a success rate")
        keys, owners = np.unique(recorded, return_inverse=True, axis=0)
        for index, key in enumerate(keys):
            own = batch if len(keys) == 1 else batch.take(owners.ravel() == index)
            parts = waiting.setdefault(key.tobytes(), [])
            while len(own):
                missing = size - sum(map(len, parts))
                parts.append(own.take(slice(missing)))
                own = own.take(slice(missing, None))
                if len(parts[-1]) == missing:
                    yield key, without_secrets(join(parts, size, data.info))
                    parts.clear()
