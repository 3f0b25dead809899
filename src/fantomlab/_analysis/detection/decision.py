"""From test statistics to a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fantomlab._analysis.detection.evidence import Evidence, HasEvidence, TraceSummary
from fantomlab._analysis.detection.planner import (
    EFFECT_CEILING,
    detectable_effect,
    level_per_test,
    threshold_for,
    traces_needed,
)
from fantomlab._analysis.detection.timing import compare_histograms, describe_classes
from fantomlab._analysis.detection.untested import mask_of, sample_coverage
from fantomlab._analysis.detection.welch import critical_value
from fantomlab._core import (
    Array,
    Floats,
    InputError,
    Record,
    Verdict,
    check_choice,
    check_flag,
    check_whole,
    plain,
    plural,
    spans,
)
from fantomlab._options import DEFAULT_ALPHA, DEFAULT_POWER, HIGHEST_ORDER, RULES, check_effect

_LEAKS_IN_JSON = 100
_MOST_LISTED = 100_000
_POINTS_AT_ONCE = 1 << 18
_REPEATS_THAT_CHI_SQUARED_BEARS = 1.1
_OFFSET_FEWEST_SAMPLES = 20
_OFFSET_SHARE = 0.9
_OFFSET_MEDIAN_T = 2.5
_OFFSET_WARNING = (
    "one group is offset at nearly every sample, which is likely a fault of the set-up; "
    "check that the groups were interleaved at random and handled alike before the trigger"
)


class Point(NamedTuple):
    """One statistic at one place."""

    test: str
    """ "t-test", "pair", "tuple" or "chi-squared"."""
    order: int | None
    samples: tuple[int, ...]
    t: float
    """For chi-squared, the normal deviate of its p."""

    def to_json(self) -> dict[str, Any]:
        return dict(plain(self._asdict()))

    def __str__(self) -> str:
        name = f"order {self.order}" if self.test == "t-test" else self.test
        size = f"z = {self.t:.1f}" if self.test == "chi-squared" else f"t = {self.t:.1f}"
        noun = "samples" if len(self.samples) > 1 else "sample"
        place = f"{noun} {', '.join(map(str, self.samples))}"
        return f"{name} at {place}, {size if math.isfinite(self.t) else 'certain'}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Decision(Record):
    """The verdict on some tests, and its evidence."""

    verdict: Verdict
    """ "leak", "no-leak-found" or "inconclusive"."""
    reasons: list[str]
    """Why, in words."""
    warnings: list[str]
    rule: str
    alpha: float
    tests: int
    """Points tested, over all samples, orders, pairs and tuples."""
    traces: tuple[int, int]
    """In each group."""
    threshold: float
    """The |t| above which a point leaks."""
    strongest: Point | None
    """The t-test point of largest finite |t|."""
    leaks: list[Point]
    """Strongest first. Each test gives at most its 100,000 strongest."""
    timing_leak: bool
    """Whether the length of a trace depends on its group."""
    untested: list[int]
    """Samples that are clipped, stuck or too rarely present, or that lack a higher moment."""
    certain: list[int]
    """Samples with an infinite t."""
    constant: list[int]
    """Samples with one value in all traces."""
    detectable_effect: float
    """In standard deviations of the tested quantity, at the least populated tested sample."""
    power: float
    setup_offset: bool
    """Whether one group is offset at nearly every sample, which points to the set-up."""
    gaps: tuple[str, ...] = ()
    """What makes a pass inconclusive, or would have, had nothing leaked."""
    unlisted: dict[str, int] = field(default_factory=dict)
    """How many more there are than `leaks`, `untested`, `certain` or `constant` lists, by that
    name. The last three list their first 100,000."""
    _leaking: dict[int, Array] = field(default_factory=dict)
    """For each order of t-test with unlisted leaks: a bit for each sample, set if it leaks."""
    _at_peak: tuple[int, int] | None = None
    """The traces of each group that reach `strongest`, if not all do."""

    _json = (
        "verdict reasons warnings max_abs_t sample strongest threshold rule alpha tests traces "
        "traces_per_group leak_count leaks timing_leak untested certain constant_samples "
        "detectable_effect power setup_offset"
    )

    @property
    def leak_count(self) -> int:
        """With those that `leaks` leaves out."""
        return len(self.leaks) + self.unlisted.get("leaks", 0)

    def leaking_samples(self, order: int | None = None) -> Array:
        """All at which a t-test of single samples leaks, listed or not, in ascending order."""
        orders = range(1, HIGHEST_ORDER + 1) if order is None else [order]
        listed = [p.samples[0] for p in self.leaks if p.test == "t-test" and p.order in orders]
        packed = [self._leaking[each] for each in orders if each in self._leaking]
        size = max([max(listed, default=0) + 1, *(8 * len(bits) for bits in packed)])
        leaking = mask_of([np.array(listed, np.int64)], size)
        for bits in packed:
            leaking |= np.unpackbits(bits, count=size).view(bool)
        return np.flatnonzero(leaking)

    @property
    def max_abs_t(self) -> float:
        return abs(self.strongest.t) if self.strongest else 0.0

    @property
    def sample(self) -> int | None:
        """Where `max_abs_t` is; for a pair or tuple, its first sample."""
        return self.strongest.samples[0] if self.strongest else None

    def _more_json(self) -> dict[str, Any]:
        return {
            "traces": sum(self.traces),
            "traces_per_group": self.traces,
            "leaks": self.leaks[:_LEAKS_IN_JSON],
            "constant_samples": len(self.constant) + self.unlisted.get("constant", 0),
            **({"unlisted": self.unlisted} if self.unlisted else {}),
        }

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.reasons[0]}", *(f"  {r}" for r in self.reasons[1:])]
        where = f" ({self.strongest})" if self.strongest else ""
        lines.append(f"  max |t| {self.max_abs_t:.2f}{where}")
        rate = f", false-alarm rate {self.alpha:g}" if self.rule == "corrected" else ""
        lines.append(
            f"  threshold {self.threshold:.2f}: {self.rule} rule, "
            f"{plural(self.tests, 'test')}{rate}"
        )
        return "\n".join(lines + [f"  warning: {warning}" for warning in self.warnings])


def decide(
    results: HasEvidence | Iterable[HasEvidence],
    *,
    alpha: float = DEFAULT_ALPHA,
    looks: int = 1,
    other_tests: int = 0,
    rule: str = "corrected",
    second_set: HasEvidence | Iterable[HasEvidence] | None = None,
    power: float = DEFAULT_POWER,
    effect: float | None = None,
    expect_noise: bool = False,
    doubts: Iterable[str] = (),
) -> Decision:
    """The verdict on the computed results of two-class tests that all saw the same traces.

    `alpha` is the false-alarm rate of the whole evaluation. It is shared equally between `looks`
    (how often the growing results may be decided), between this call and `other_tests` more like
    it, and then between all points. The rule "classic" uses a bare 4.5 instead; "two-set" needs
    4.5 with the same sign in `results` and in `second_set`, the same tests on other traces.

    With no leak, the verdict is inconclusive if samples were clipped or too rarely present, if
    `effect` (in standard deviations; 1 unless given) would not have been found with `power`, if a
    sample is constant although `expect_noise` says that a converter measured it, or if the caller
    has `doubts` of its own.

    >>> from fantomlab.analysis import TTest
    >>> test = TTest()
    >>> test.update([[1], [3], [6], [8]] * 50, [0, 0, 1, 1] * 50)
    >>> decide(test.compute()).verdict
    'leak'
    """
    check_flag("expect_noise", expect_noise)
    gaps = _check_doubts(doubts)
    if effect is not None:
        check_effect("effect", effect)
    evidence = _gather(results)
    check_choice("rule", rule, RULES)
    repeated = _second_set(evidence, second_set, rule)
    summary = evidence[0].summary.merged(repeated[0].summary) if repeated else evidence[0].summary
    tests = sum(part.tests for part in evidence)
    lengths_vary = len(summary.values) > 1
    shares = check_whole("looks", looks, 1) * (check_whole("other_tests", other_tests, 0) + 1)
    plan: dict[str, Any] = {
        "tests": tests + 1 if lengths_vary else max(tests, 1),
        "looks": shares,
        "alpha": alpha,
        "power": power,
        "rule": rule,
    }
    level = level_per_test(alpha, plan["tests"], shares)
    threshold = threshold_for(level, min(summary.traces), rule)

    leaks: list[Point] = []
    unconfirmed: list[Point] = []
    leaking: dict[int, list[Array]] = {}
    leak_count = unconfirmed_count = 0
    for index, part in enumerate(evidence):
        over, confirmed = _crossings(part, level, threshold, rule)
        if repeated:
            over = confirmed = _in_both(part, over, repeated[index], threshold)
        if summary.repeats > 1:
            confirmed = _despite_duplicates(part, confirmed, threshold, summary.repeats)
        leaks += _points(part, _largest(part, confirmed, _MOST_LISTED))
        unconfirmed += _points(part, _largest(part, over & ~confirmed, 1))
        leak_count += (count := np.count_nonzero(confirmed))
        unconfirmed_count += np.count_nonzero(over) - count
        if count > _MOST_LISTED and part.test == "t-test" and part.order:
            earlier = leaking.get(part.order, [])
            leaking[part.order] = [*earlier, part.samples[:, 0][confirmed]]
    leaks.sort(key=lambda point: -abs(point.t))

    coverage = sample_coverage(evidence, repeated, bool(expect_noise))
    counts = summary.counts(coverage.last_populated)
    fewest = (int(counts[0].min()), int(counts[1].min())) if counts.size else (0, 0)
    smallest = detectable_effect(fewest, **plan)
    timing_leak, timing_note = _lengths(summary, level) if lengths_vary else (False, None)

    gaps += coverage.gaps
    if timing_note and not timing_leak:
        gaps.append(timing_note)
    if unconfirmed and not leaks:
        worst = max(unconfirmed, key=lambda point: abs(point.t))
        cause = "few traces or on outliers; capture more, or drop the outliers"
        gaps.append(
            f"{plural(unconfirmed_count, 'point')} over the threshold could be chance ({worst}): "
            f"they rest on {'duplicate traces' if summary.repeats > 1 else cause}"
        )
    every_gap = list(gaps)
    if smallest > (effect or EFFECT_CEILING):
        every_gap.append(_too_few(fewest, summary.traces, smallest, effect, plan))
    # A leak that was found needs no apology for the ceiling, which the caller did not ask for.
    if effect or not (leaks or timing_leak):
        gaps = every_gap

    found = []
    if leaks:
        found.append(f"{plural(leak_count, 'point')} over the threshold; strongest: {leaks[0]}")
    if timing_note and timing_leak:
        found.append(timing_note)
    offset = _setup_offset(evidence)
    warnings = [_OFFSET_WARNING] if offset else []
    if found:
        verdict, reasons = Verdict.LEAK, found
        warnings += gaps
    elif gaps:
        verdict, reasons = Verdict.INCONCLUSIVE, gaps
    else:
        verdict = Verdict.NO_LEAK_FOUND
        reasons = [
            f"an effect of {smallest:.3g} standard deviations would be found with power {power:g}"
        ]
    infinite = [part.samples[np.isinf(part.t)].ravel() for part in evidence]
    samples = {
        "untested": coverage.untested,
        "certain": np.flatnonzero(mask_of(infinite, summary.longest)),
        "constant": coverage.constant,
    }
    unlisted = {"leaks": int(leak_count) - len(leaks)}
    unlisted |= {name: len(each) - _MOST_LISTED for name, each in samples.items()}
    strongest, at_peak = _strongest(evidence), summary.traces
    if strongest:
        first, second = summary.counts(np.array([max(strongest.samples)]))[:, 0].tolist()
        at_peak = first, second
    return Decision(
        verdict=verdict,
        reasons=reasons,
        warnings=warnings + coverage.notes,
        rule=rule,
        alpha=alpha,
        tests=tests,
        traces=summary.traces,
        threshold=threshold,
        strongest=strongest,
        leaks=leaks,
        timing_leak=timing_leak,
        untested=samples["untested"][:_MOST_LISTED].tolist(),
        certain=samples["certain"][:_MOST_LISTED].tolist(),
        constant=samples["constant"][:_MOST_LISTED].tolist(),
        detectable_effect=smallest,
        power=power,
        setup_offset=offset,
        gaps=tuple(every_gap),
        unlisted={name: count for name, count in unlisted.items() if count > 0},
        _leaking={k: np.packbits(mask_of(each, summary.longest)) for k, each in leaking.items()},
        _at_peak=at_peak if at_peak != summary.traces else None,
    )


def _too_few(
    fewest: tuple[int, int],
    traces: tuple[int, int],
    smallest: float,
    effect: float | None,
    plan: dict[str, Any],
) -> str:
    """`fewest` of the `traces` reach the least populated sample, and show the `smallest` effect."""
    which = f"{fewest[0]:,} and {fewest[1]:,} traces"
    if fewest != traces:
        which = f"the {which} that reach the last samples"
    if math.isinf(smallest):
        shown = "are too few to show any leak"
    else:
        size = f"{smallest:.3g}" if smallest < 100 else f"{smallest:,.0f}"
        shown = f"show effects down to {size} standard deviations"
    goal = f"the declared {effect:g}" if effect else f"a pass must cover {EFFECT_CEILING:g}, which"
    needed = traces_needed(effect or EFFECT_CEILING, **plan)
    return f"{which} {shown}; {goal} needs {needed:,} in equal groups"


def _check_doubts(doubts: Iterable[str]) -> list[str]:
    if isinstance(doubts, Iterable) and not isinstance(doubts, str):
        listed = list(doubts)
        if all(isinstance(doubt, str) for doubt in listed):
            return listed
    raise InputError(f"doubts must be a list of sentences, not {doubts!r}")


def _gather(results: HasEvidence | Iterable[HasEvidence]) -> list[Evidence]:
    evidence: list[Evidence] = []
    for result in results if isinstance(results, Iterable) else [results]:
        if not hasattr(result, "evidence"):
            raise InputError(
                f"decide takes the compute() of two-class tests, not {type(result).__name__}"
            )
        evidence += result.evidence()
    if not evidence:
        raise InputError("decide needs at least one result")
    for part in evidence:
        if not part.summary.has_lengths_of(evidence[0].summary):
            raise InputError(
                f"results must come from the same traces, but one has groups of "
                f"{evidence[0].summary.traces} and another of {part.summary.traces}"
            )
    return evidence


def _second_set(
    evidence: list[Evidence], second_set: HasEvidence | Iterable[HasEvidence] | None, rule: str
) -> list[Evidence]:
    if (second_set is None) == (rule == "two-set"):
        raise InputError("second_set goes with the rule 'two-set', and that rule needs it")
    if second_set is None:
        return []
    repeated = _gather(second_set)
    if [(e.test, e.order) for e in evidence] != [(e.test, e.order) for e in repeated]:
        raise InputError("second_set must hold the same tests as results, in the same order")
    return repeated


def _crossings(part: Evidence, level: float, threshold: float, rule: str) -> tuple[Array, Array]:
    """Masks of the points over the threshold, and of those that chance does not explain."""
    if rule != "corrected":
        over = np.abs(part.t) > threshold
        return over, over
    normal = float(critical_value(level))
    own: Floats | float = normal
    over = np.abs(part.t) > (normal if part.test == "chi-squared" else threshold)
    confirmed = np.zeros_like(over)
    for some in spans(len(over), _POINTS_AT_ONCE):
        points = some.start + np.flatnonzero(over[some])
        if part.test != "chi-squared":
            # Late samples of unequal traces have fewer degrees of freedom.
            fewest = part.summary.counts(part.samples[points].max(axis=1)).min(axis=0)
            own = critical_value(level, np.maximum(fewest - 1, 1))
        confirmed[points] = (np.abs(part.t[points]) > own) & (np.abs(part.score[points]) > normal)
    return over, confirmed


def _despite_duplicates(part: Evidence, points: Array, threshold: float, repeats: float) -> Array:
    """The points that would cross the threshold if each trace counted once."""
    if part.test == "chi-squared" and repeats > _REPEATS_THAT_CHI_SQUARED_BEARS:
        return np.zeros_like(points)
    return np.asarray(points & (np.abs(part.t) > threshold * math.sqrt(repeats)))


def _in_both(part: Evidence, over: Array, other: Evidence, threshold: float) -> Array:
    again, both = np.abs(other.t) > threshold, np.zeros_like(over)
    if part.samples.shape[1] == 1:
        size = max(part.summary.longest, other.summary.longest)
        for sign in (True, False):
            seen = mask_of([other.samples[:, 0][again & ((other.t > 0) == sign)]], size)
            both |= over & ((part.t > 0) == sign) & seen[part.samples[:, 0]]
    else:
        signed = {(p.samples, p.t > 0) for p in _points(other, again)}
        both[over] = [(p.samples, p.t > 0) in signed for p in _points(part, over)]
    return both


def _largest(part: Evidence, points: Array, most: int) -> Array:
    """A mask of at most so many of the points, those of largest |t|. Of equals, the first."""
    if np.count_nonzero(points) <= most:
        return points
    sizes = np.abs(part.t[points])
    least = np.partition(sizes, -most)[-most]
    kept, chosen = sizes > least, np.zeros_like(points)
    kept[np.flatnonzero(sizes == least)[: most - np.count_nonzero(kept)]] = True
    chosen[points] = kept
    return chosen


def _points(part: Evidence, chosen: Array) -> list[Point]:
    rows = zip(part.samples[chosen].tolist(), part.t[chosen].tolist(), strict=True)
    return [Point(part.test, part.order, tuple(samples), t) for samples, t in rows]


def _strongest(evidence: list[Evidence]) -> Point | None:
    best: list[Point] = []
    for part in evidence:
        if part.test != "chi-squared":
            best += _points(part, _largest(part, np.isfinite(part.t), 1))
    return max(best, key=lambda point: abs(point.t), default=None)


def _lengths(summary: TraceSummary, level: float) -> tuple[bool, str | None]:
    """Whether the traces' lengths leak, and what to say about them."""
    values, counts = summary.values, summary.lengths
    comparison = compare_histograms(values.astype(float), counts, level)
    classes = describe_classes(values, counts, "samples")
    if comparison.exact_leak or comparison.significant.any():
        return True, f"timing leak: {classes}"
    if comparison.one_class_constant:
        return False, f"possible timing leak: {classes}; capture more"
    return False, None


def _setup_offset(evidence: list[Evidence]) -> bool:
    for part in evidence:
        if (part.test, part.order) == ("t-test", 1) and len(part.t) >= _OFFSET_FEWEST_SAMPLES:
            t = part.t[~mask_of([part.summary.clipped], part.summary.longest)[part.covered]]
            share = max(np.sum(t > 0), np.sum(t < 0)) / max(len(t), 1)
            if share >= _OFFSET_SHARE and np.median(np.abs(t)) >= _OFFSET_MEDIAN_T:
                return True
    return False
