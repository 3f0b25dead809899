"""The first-order t-test on traces of millions of samples, in a quarter of the memory."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fantomlab._analysis.checks import Traces, Window
from fantomlab._analysis.detection.evidence import (
    Evidence,
    Limits,
    SingleTestResult,
    TraceSummary,
    TwoClassTest,
    no_samples,
)
from fantomlab._analysis.detection.ttest import TTest, compare
from fantomlab._analysis.sums.moments import Moments
from fantomlab._core import Array, spans

_LONGEST_IN_DOUBLE = 1 << 20
"""Curves of more samples are kept in single precision."""
_BLOCK = 1 << 15
_CODES = np.iinfo(np.int16)


@dataclass(frozen=True, kw_only=True, eq=False)
class LongTTestResult(SingleTestResult):
    t: Array
    """(1, samples), as in a `TTestResult`."""
    start: int


class LongTTest(TwoClassTest[list[Array]]):
    """`TTest` of order 1, for int16 traces. It keeps 33 bytes a sample.

    Its sums are exact, so no way of batching or merging the traces changes a digit. They grow in
    place: after an interrupted `update`, the test is of no use.
    """

    _settings = ("window", "limits")

    def __init__(self, *, window: Window | None = None, limits: Limits | None = None) -> None:
        super().__init__(window, limits, threads=1)
        # In blocks of samples, so that a longer trace adds to them without a copy.
        self._sums = []
        """Each is (group, the sums of x and of its square, sample)."""
        self._touched: list[Array] = []

    def _clipped(self, batch: Traces) -> Array:
        return no_samples()  # they are marked along with the sums

    def _updated(self, batch: Traces, rows: list[Array]) -> list[Array]:
        from fantomlab._analysis.sums.kernels import add_exact_sums

        traces = np.ascontiguousarray(batch.whole.astype(np.int16, casting="safe", copy=False))
        limits = np.array(self.limits or (_CODES.min - 1, _CODES.max + 1), np.int32)
        rows = [own[np.argsort(batch.lengths[own])] for own in rows]
        blocks = spans(batch.width, _BLOCK)
        self._widen(len(blocks))
        for block, sums, touched in zip(blocks, self._sums, self._touched, strict=False):
            start, lengths = (
                batch.start + block.start,
                np.clip(batch.lengths - block.start, 0, _BLOCK),
            )
            for own, total in zip(rows, sums, strict=True):
                add_exact_sums(traces, own, start, lengths[own], total, touched, limits)
        return self._sums

    def _merged(self, other: Self) -> list[Array]:
        self._widen(len(other._sums))
        for number, (sums, touched) in enumerate(zip(other._sums, other._touched, strict=True)):
            self._sums[number] += sums
            self._touched[number] |= touched
        return self._sums

    def _add_sums(self, powers: Array, clipped: Array, seen: TraceSummary) -> None:
        blocks = spans(len(clipped), _BLOCK)
        self._widen(len(blocks))
        for block, sums, touched in zip(blocks, self._sums, self._touched, strict=False):
            sums[..., : block.stop - block.start] += powers[..., block]
            touched[: block.stop - block.start] |= clipped[block]
        self._summary = self._summary.merged(seen)

    def _widen(self, blocks: int) -> None:
        for _ in range(len(self._sums), blocks):
            self._sums.append(np.zeros((2, 2, _BLOCK), np.int64))
            self._touched.append(np.zeros(_BLOCK, bool))

    def compute(self) -> LongTTestResult:
        start, stop = self._tested_span()
        samples = np.arange(start, stop, dtype=np.int32 if stop < 1 << 31 else np.int64)
        kind: Any = np.float32 if len(samples) > _LONGEST_IN_DOUBLE else np.float64
        t, score = np.empty(len(samples), kind), np.empty(len(samples), kind)
        constant, stuck = np.zeros((2, len(samples)), bool)
        for block, sums in zip(spans(len(samples), _BLOCK), self._sums, strict=True):
            first, second = map(Moments.of_exact_sums, self._summary.counts(samples[block]), sums)
            part = compare(first, second, block.start, self._summary, (_CODES.min, _CODES.max))
            t[block], score[block] = part.t[0], part._score[0]
            constant[part.constant] = stuck[part._stuck] = True
        clipped = samples[np.concatenate(self._touched)[: len(samples)]]
        evidence = Evidence(
            test="t-test",
            order=1,
            tests=len(samples),
            summary=replace(self._summary, clipped=clipped),
            samples=samples[:, None],
            t=t,
            score=score,
            constant=samples[constant],
            stuck=samples[stuck],
            covered=samples,
        )
        return LongTTestResult(t=t[None], start=start, _evidence=evidence)


def add_sums(
    test: TTest | LongTTest, powers: Array, clipped: Array, groups: Array, lengths: Array
) -> None:
    """Update a test of order 1 as with int16 traces, of which only the sums are known.

    `powers` are as a `LongTTest` keeps them, and `clipped` marks the samples that touched the
    test's limits. Both begin at sample 0, and end with the window or the longest trace.
    """
    start = test.window[0] if test.window else 0
    seen = TraceSummary.of(lengths, [np.flatnonzero(groups == g) for g in (0, 1)], no_samples())
    test._add_sums(powers[..., start:], clipped[start:], seen)
