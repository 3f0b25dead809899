"""One list of leaking lines, from a run's traces, its times and the audit."""

from dataclasses import replace

import numpy as np

from fantomlab._assessment.auditing.result import TermAudit
from fantomlab._assessment.leakage.attribution import attribute, divergence
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._assessment.plan.result import RunResult
from fantomlab._assessment.plan.runs import Run
from fantomlab._capture import EmulatedBench


def is_aligned(bench: EmulatedBench, result: RunResult, audit: TermAudit | None) -> bool:
    """If not, a sample belongs to several lines, which only the audit can tell apart."""
    one_path = audit is None or audit.one_path
    constant = result.timing is None or result.timing.constant
    return constant and not bench.options["jitter"] and one_path


def leaking_lines(
    bench: EmulatedBench, run: Run, result: RunResult, audit: TermAudit | None, threads: int | None
) -> tuple[list[Leak], list[str]]:
    """Those that the run shows, then the audit's other lines; and any note on them."""
    aligned, found, notes = is_aligned(bench, result, audit), [], []
    audited = sorted(audit.leaks if audit else [], key=lambda leak: -leak.t)
    if result.timing and result.timing_leaks:
        found = divergence(bench, run, result.timing.max_abs_t or np.inf)
        # Two traces may also part where randomness steers them.
        if steering := {leak.place for leak in audited if not leak.terms}:
            found = [leak for leak in found if leak.place in steering]
    if result.leaks and (aligned or not audited):
        found += attribute(bench, run, result.power, threads)
        if not aligned:
            notes.append("traces are not aligned, so lines are those of one trace's path")
    listed, further = {leak.place for leak in found if leak.test != "timing"}, []
    for leak in audited:
        if leak.place not in listed:
            further.append(_seen_in(result.power, leak) if aligned else leak)
            listed.add(leak.place)
    return found + sorted(further, key=lambda leak: -abs(leak.t)), notes


def _seen_in(power: TvlaResult, leak: Leak) -> Leak:
    column = leak.samples[0] - power.window[0]
    t = power.t[0, column] if 0 <= column < power.t.shape[1] else 0.0
    return replace(leak, t=float(np.nan_to_num(t)))
