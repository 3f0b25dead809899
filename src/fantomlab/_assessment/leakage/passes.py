"""The accumulators that a choice of tests needs, in passes that each fit in memory."""

from collections.abc import Sequence
from typing import Any

from fantomlab._analysis import ChiSquared, Limits, PairTTest, TTest, TupleTTest, Window
from fantomlab._assessment.leakage.labels import LEFT_OUT
from fantomlab._assessment.run.source import take
from fantomlab._core import Array, spans
from fantomlab._datasets import Batch

Accumulator = TTest | PairTTest | TupleTTest | ChiSquared

_HISTOGRAMS_PER_PASS = 32_768


def plan_passes(
    span: Window,
    *,
    order: int,
    tuples: Sequence[Sequence[int]],
    chi_squared: bool,
    limits: Limits | None,
    threads: int | None,
    open_ended: bool = False,
) -> list[list[Accumulator]]:
    """The first accumulator is the t-test of single samples. If `open_ended`, it is not held to
    `span`, and so covers traces that turn out to be longer."""
    shared: dict[str, Any] = {"threads": threads}
    window = None if open_ended else span
    passes: list[list[Accumulator]] = [[TTest(order, window=window, limits=limits, **shared)]]
    for size in sorted({len(samples) for samples in tuples}):
        chosen = [samples for samples in tuples if len(samples) == size]
        passes[0].append(TupleTTest(chosen, limits=limits, **shared))
    if chi_squared:
        parts = spans(span[1], _HISTOGRAMS_PER_PASS, span[0])
        spread(passes, [ChiSquared(window=(p.start, p.stop), **shared) for p in parts])
    return passes


def spread(passes: list[list[Accumulator]], parts: Sequence[Accumulator]) -> None:
    """The first part joins the first pass over the traces; each other one gets its own."""
    passes[0].append(parts[0])
    passes += [[part] for part in parts[1:]]


def feed(tests: list[Accumulator], batch: Batch, groups: Array, *, skip: bool = True) -> None:
    """Update every test. With `skip`, traces that belong to neither class are passed over."""
    if skip and (groups == LEFT_OUT).any():
        batch, groups = take(batch, groups != LEFT_OUT), groups[groups != LEFT_OUT]
    for test in tests if len(batch) else ():
        test.update(batch.traces, groups, batch.lengths)
