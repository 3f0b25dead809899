"""Elastic alignment: delays anywhere in a trace are taken out, by dynamic time warping.

Plain warping bends a trace wherever that fits a little better, and so trades the data's own
leakage away. Here samples are paired one to one, a pair scores its log-likelihood ratio under a
template of all traces, and each change of the shift has a price, as gaps have in Gotoh's alignment
of sequences.
"""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from fantomlab._analysis.checks import check_array
from fantomlab._analysis.signal.preprocessing import Step, Stepped
from fantomlab._core import Array, Floats, InputError, check_real, check_whole, in_threads

_DEFAULT_SHIFT, _LARGEST_SHIFT = 2048, 4096
_BLOCK = 8192
"""Samples that are paired at a time, which bounds memory at 2 * _BLOCK * max_shift bytes."""
_CAP = 6.0
"""The most that one wild sample costs."""
_BONUS = 0.25
"""For each pair, so that a trace without any pattern stays where it is."""
_LEAST_VARIANCE = 1e-3
"""Of a sample, as a share of the variance along the trace."""
_PRIOR_TRACES = 4
_SMOOTH, _SLACK = 0.3, 0.5
"""A trace is oversampled if its steps have less than this share of its variance. It may then be off
by such a part of a sample, which must not count against a match: in a loop, another turn would fit
better."""
_FIRST_PENALTY, _LEAST_PENALTY, _MOST_PENALTY = 6.0, 4.0, 14.0
_ROUNDS = (4, 8, 16, 32)
"""The traces that each round of learning takes."""
_HELD_OUT = 8
_RARITY = 1.25
"""The penalty, as a multiple of the logarithm of the samples between two delays."""
_LEAST_LIKENESS = 0.01
"""A score that noise does not reach, apart from `_BONUS`."""
_SHORT_REFERENCE = 0.8


class _Path(NamedTuple):
    partners: Array
    """For each sample of the template, the sample of the trace, or -1."""
    score: float
    """The log-likelihood ratio, less the gaps' penalties, for each sample."""
    gaps: int

    @property
    def reach(self) -> int:
        paired = np.flatnonzero(self.partners >= 0)
        return int(np.abs(self.partners[paired] - paired).max(initial=0))


@dataclass(frozen=True)
class _Template:
    """What the traces have in common, on the time axis of the reference."""

    mean: Floats
    variance: Floats
    """Of each sample, after whitening."""
    whitening: float
    """The share of each sample that is taken from the next, against offsets and slow noise."""
    trust: float = 1.0
    """The share of the variation along `mean` that is no noise."""

    @cached_property
    def _costs(self) -> tuple[Array, float, float]:
        """The kernel's model, in standard scores, with the centre and the size of those."""
        mean = _whitened(self.mean, self.whitening)
        centre = float(mean.mean())
        mean = (mean - centre) * self.trust
        total, variance = float(mean.var() + self.variance.mean()) or 1.0, self.variance
        if np.diff(self.mean).var() < _SMOOTH * self.mean.var():
            variance = variance + (_SLACK * np.gradient(mean)) ** 2
        variance = np.maximum(variance / total, _LEAST_VARIANCE)
        rows = [mean / np.sqrt(total), 0.5 / variance, 0.5 * np.log(variance) - _BONUS]
        return np.array(rows, np.float32), centre, np.sqrt(total)

    def path(self, samples: Array, reach: int, penalty: float) -> _Path:
        from fantomlab._analysis.signal.warping_kernel import pair_samples

        model, centre, size = self._costs
        scores = np.clip((_whitened(samples, self.whitening) - centre) / size, -1e6, 1e6)
        trace = np.array([scores, np.minimum(0.5 * scores**2, _CAP)], np.float32)
        partners = pair_samples(model, trace, reach, _BLOCK, float(penalty), _CAP)
        own = np.flatnonzero(partners >= 0)
        theirs = partners[own]
        (mean, weight, toll), (sample, rarity) = model.take(own, 1), trace.take(theirs, 1)
        costs = np.minimum(weight * (sample - mean) ** 2, _CAP) + toll - rarity
        gaps = np.count_nonzero(np.diff(theirs - own, prepend=0))
        shorter = max(min(len(samples), len(self.mean)), 1)
        score = -(costs.sum() + penalty * gaps) / shorter
        return _Path(_bridged(partners, len(samples)), float(score), int(gaps))

    @classmethod
    def of(cls, reference: Floats, traces: list[Array], partners: list[Array]) -> "_Template":
        """From the reference, and traces with their partners for its samples."""
        table, present = (
            np.zeros((len(traces) + 1, len(reference))),
            [np.ones(len(reference), bool)],
        )
        table[0] = reference
        for row, trace, theirs in zip(table[1:], traces, partners, strict=True):
            present.append(theirs >= 0)
            row[present[-1]] = trace[theirs[present[-1]]]
        known = np.array(present)
        counts = known.sum(axis=0)
        mean = table.sum(axis=0) / counts
        table -= mean
        table *= known
        whitening = float(
            np.clip(np.vdot(table[:, 1:], table[:, :-1]) / (np.vdot(table, table) or 1), 0, 1)
        )
        squares = ((_whitened(table, whitening) * known) ** 2).sum(axis=0)
        usual = squares.sum() / max((counts - 1).sum(), 1)
        variance = (squares + _PRIOR_TRACES * usual) / (counts - 1 + _PRIOR_TRACES)
        noise, spread = (variance / counts).mean(), _whitened(mean, whitening).var()
        trust = max(1 - noise / spread, 0) if spread else 0
        return cls(mean, variance * (1 + trust / counts), whitening, float(trust))


def _whitened(samples: Array, share: float) -> Floats:
    out = samples.astype(np.float64)
    out[..., 1:] -= share * samples[..., :-1]
    out[..., :1] *= 1 - share
    return out


def _bridged(partners: Array, length: int) -> Array:
    """Where both sides have a gap, the trace goes on as before: what fits badly may be the leak."""
    places, paired = np.arange(len(partners)), partners >= 0
    before = np.maximum.accumulate(np.where(paired, places, -1))
    onward = places + np.where(before >= 0, partners[before] - before, 0)
    taken = np.minimum.accumulate(np.where(paired, partners, length)[::-1])[::-1]
    return np.where(paired | (onward < taken), onward, -1)


@dataclass(frozen=True)
class Warp(Step):
    """Line each trace up with the first, sample by sample, in spite of delays all along it.

    Samples are moved, never averaged. Those of a delay are left out, and where only the reference
    has samples, the mean trace's stand in. `max_shift` is the most by which a trace may be early or
    late within any 8,192 samples: by default a quarter of the trace, and at most 2,048. `penalty`
    is the evidence, as a natural logarithm of likelihoods, that one change of the shift needs: by
    default 4 to 14, and the more the rarer delays are in the first traces.
    """

    max_shift: int | None = field(default=None, kw_only=True)
    penalty: float | None = field(default=None, kw_only=True)
    reference: Array | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The trace to match, if not the first. Once fitted, the mean of those that were matched."""
    _variance: Array | None = field(default=None, kw_only=True, repr=False, compare=False)
    _learnt: tuple[float, ...] = field(default=(), kw_only=True, repr=False, compare=False)
    """Whitening, trust, the shift that is tried first, and the score at which that is enough."""
    _threads: int | None = field(default=None, kw_only=True, repr=False, compare=False)
    keeps_codes = True

    def __post_init__(self) -> None:
        if self.penalty is not None:
            check_real("penalty", self.penalty, 0, 1e6, strict=True)
        if self.max_shift is not None:
            check_whole("max_shift", self.max_shift, 1, _LARGEST_SHIFT)
        if self.reference is not None:
            check_array(self.reference, "reference")

    def on_threads(self, threads: int | None) -> Self:
        return replace(self, _threads=threads)

    def fit(self, traces: Array, lengths: Array) -> Self:
        rows = [trace[:length] for trace, length in zip(traces, lengths, strict=True)]
        reference = np.array(rows.pop(0) if self.reference is None else self.reference, np.float64)
        if reference.ndim != 1 or not reference.size or not 0 < np.ptp(reference) < np.inf:
            raise InputError(
                "the reference for alignment must be one finite trace that is not flat"
            )
        reach = self.max_shift or min(max(len(reference) // 4, 1), _DEFAULT_SHIFT)
        rows = [row for row in rows if len(row)] or [reference]
        held_out = min(_HELD_OUT, len(rows) // 4)
        trial, tests = rows[held_out:][: _ROUNDS[-1]], rows[:held_out] or rows
        template, usual, penalty = self._learn(reference, trial, reach)
        scores = [path.score for path in self._paths(template, tests, usual, penalty)]

        # Noise, too, can be bent into a likeness. Unseen traces tell if that was all there was.
        places = np.arange(len(reference))
        unmoved = [np.where(places < len(row), places, -1) for row in trial]
        plain = _Template.of(reference, trial, unmoved)
        plain_scores = [path.score for path in self._paths(plain, tests, 0, _MOST_PENALTY)]
        if np.mean(plain_scores) >= np.mean(scores):
            template, scores, usual = plain, plain_scores, min(_roomy([]), reach)
            penalty = self.penalty or _MOST_PENALTY
        if np.median(scores) < _BONUS + _LEAST_LIKENESS:
            logging.getLogger(__name__).warning(
                "Warp finds hardly any pattern that the traces share, and may not align them; "
                "filter the noise first, or choose another reference"
            )
        if len(reference) < _SHORT_REFERENCE * lengths.max() and self.reference is None:
            logging.getLogger(__name__).warning(
                "Warp keeps the %d samples of the first trace, and so leaves out much of those "
                "that have up to %d; give a longer one as reference=",
                len(reference),
                lengths.max(),
            )
        return replace(
            self,
            max_shift=reach,
            penalty=penalty,
            reference=template.mean,
            _variance=template.variance,
            _learnt=(template.whitening, template.trust, usual, 0.85 * float(np.median(scores))),
        )

    def _learn(
        self, reference: Floats, traces: list[Array], reach: int
    ) -> tuple[_Template, int, float]:
        """Align some traces, average them, and repeat with more. Also gives shift and penalty."""
        few, penalty = traces[: _ROUNDS[0]], self.penalty or _FIRST_PENALTY
        guesses = [
            _Template(
                reference, np.full(len(reference), _whitened(reference, share).var() / 2), share
            )
            for share in (0.0, 1.0)
        ]
        starts = [self._paths(guess, few, reach, penalty) for guess in guesses]
        paths = max(starts, key=lambda found: sum(path.score for path in found))
        template, usual = _Template.of(reference, few, [path.partners for path in paths]), reach
        for count in _ROUNDS[1:]:
            paths = self._paths(template, traces[:count], usual, penalty)
            template = _Template.of(reference, traces[:count], [path.partners for path in paths])
            usual = min(_roomy(paths), reach)
            rarity = np.log(len(reference) / (np.mean([path.gaps for path in paths]) + 0.01))
            fitting = np.clip(_RARITY * rarity, _LEAST_PENALTY, _MOST_PENALTY)
            penalty = self.penalty or round(float(fitting), 1)
        return template, usual, penalty

    def _paths(
        self, template: _Template, traces: list[Array], reach: int, penalty: float
    ) -> list[_Path]:
        work = len(traces) * len(template.mean) * reach
        find = partial(template.path, reach=reach, penalty=penalty)
        return list(in_threads(find, traces, self._threads, work))

    def positions(self, traces: Array, lengths: Array | None = None) -> Array:
        """(traces, samples) which sample of each trace goes to each place; -1 where none does."""
        lengths = np.full(len(traces), traces.shape[1]) if lengths is None else lengths
        if self.reference is None or self._variance is None or self.max_shift is None:
            return self.fit(traces, lengths).positions(traces, lengths)
        whitening, trust, usual, enough = self._learnt
        template, reach = (
            _Template(self.reference, self._variance, whitening, trust),
            self.max_shift,
        )
        usual = np.clip(usual, 1, reach)  # it may come from a file, and sizes the kernel's band
        penalty = self.penalty or _MOST_PENALTY
        found = np.empty((len(traces), len(self.reference)), np.int64)

        def place(row: int) -> None:
            samples = traces[row, : lengths[row]]
            path = template.path(samples, int(usual), penalty)
            if usual < reach and (path.score < enough or path.reach >= usual):
                path = template.path(samples, reach, penalty)
            found[row] = path.partners

        list(in_threads(place, range(len(traces)), self._threads, found.size * int(usual)))
        return found

    def apply(self, traces: Array, lengths: Array) -> Stepped:
        if self.reference is None or self._variance is None:
            return self.fit(traces, lengths).apply(traces, lengths)
        positions = self.positions(traces, lengths)
        filler = self.reference if traces.dtype.kind == "f" else np.rint(self.reference)
        moved = np.take_along_axis(traces, positions, axis=1)
        np.copyto(moved, filler, "unsafe", where=positions < 0)
        # A trace that fills the record was cut by the scope; a shorter one really ends.
        ends = np.where(positions >= 0, np.arange(1, len(filler) + 1), 0).max(axis=1)
        return Stepped(moved, np.where(lengths == traces.shape[1], len(filler), ends))


def _roomy(paths: list[_Path]) -> int:
    """A shift that nearly all traces like these will stay within."""
    return 3 * max((path.reach for path in paths), default=0) // 2 + 32
