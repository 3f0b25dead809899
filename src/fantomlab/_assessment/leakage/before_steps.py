"""What preprocessing could hide from a two-class test, or make it see.

A step that is blind to the groups makes no leak, but any step may remove one: a filter takes a
band away, and alignment a delay. So the recorded traces are tested too, and must agree with a pass.
"""

from dataclasses import replace

import numpy as np

from fantomlab._analysis import Step, TraceFaults, TTest, Window
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._assessment.leakage.screening import screen_for
from fantomlab._assessment.leakage.tested import TestedTraces
from fantomlab._assessment.leakage.two_class import TwoClassEvidence, TwoClassSums, sum_classes
from fantomlab._core import Array, Verdict, listing, plural
from fantomlab._datasets import FITTED_STEPS
from fantomlab._options import TvlaOptions

_UNEVEN_LOSS = 1e-3
_UNEVEN_FITTING = 1e-6
"""The chances below which the groups' shares of some traces count as unequal."""


class BeforeSteps:
    """One more pass, over the recorded samples that `window` comes from."""

    def __init__(
        self, data: TestedTraces, classes: TwoClassSums, window: Window, options: TvlaOptions
    ) -> None:
        assert data.prepared
        recorded, workers = data.recorded, data.workers
        order = max(options["order"], 2 if options["pairs"] else 1)
        test = TTest(order, window=data.recorded_window(window), threads=workers.threads)
        screen = screen_for(recorded, (0, 1), workers.threads, data.noise_free)
        empty = replace(classes, statistics=[test], screen=screen)
        sums = sum_classes(recorded, empty, data.rows, task="Recorded traces", workers=workers)

        self.copies = TraceFaults()
        """The duplicates among the recorded traces."""
        assert sums.screen
        sums.screen.check_duplicates(self.copies, expect_noise=data.expect_noise)
        evidence = TwoClassEvidence(1)
        evidence.add(0, replace(sums, screen=None))
        self._result = evidence.decide(
            options | {"rule": "corrected"}, {"source": data.info.source}
        )

        self.doubts = data.erased_clipping()
        """Why no test of the preprocessed traces can pass."""
        if data.expect_noise and (stuck := self._result.constant):
            self.doubts.append(
                f"{plural(len(stuck), 'recorded sample')} ({listing(np.array(stuck))}) stuck at "
                "one value before the steps; check the gain and the probe, or crop them first"
            )
        head = data.prepared.head
        fitted_on = np.bincount(classes.groups_of(head), minlength=2)[:2]
        fitted = [_name(s) for s in data.prepared.view.steps if _name(s) in FITTED_STEPS]
        self._warped = "Warp" in fitted
        self._uneven_ends = None
        if "Resample" in fitted and (shortest := int(head.lengths.min())) < window[1]:
            self._uneven_ends = (
                "after Resample, a slower clock gives a shorter trace; if too few reach the last "
                f"samples, end the window near {shortest}"
            )
        if fitted and _chance(fitted_on, self._result.traces) < _UNEVEN_FITTING:
            self.doubts.append(
                f"{fitted[0]} was fitted on the first traces, {fitted_on[0]} of group 0 and "
                f"{fitted_on[1]} of group 1, and so may treat the groups differently; shuffle them "
                "with data[np.random.permutation(len(data))]"
            )

    def weigh(self, result: TvlaResult) -> TvlaResult:
        """`result` is that of the preprocessed traces."""
        recorded, doubts, warnings = self._result, [], list(result.warnings)
        faulty = result.constant or result.suspect_traces
        if self._warped and result.verdict == Verdict.INCONCLUSIVE and faulty:
            warnings.append(
                "Warp can misplace samples at the edge of a delay, which show as outliers: if they "
                "are in both groups, test data[np.delete(np.arange(len(data)), "
                "result.suspect_traces)]. Stuck samples are those that only its reference has: "
                "leave them out with --window, or give it a reference= without delays"
            )
        if self._uneven_ends and result.verdict == Verdict.INCONCLUSIVE:
            warnings.append(self._uneven_ends)
        if recorded.verdict == Verdict.LEAK and result.verdict != Verdict.LEAK:
            doubts.append(
                f"the steps remove a leak that the recorded traces show ({recorded.reasons[0]}); "
                "test without them"
            )
        elif recorded.timing_leak and not result.timing_leak:
            doubts.append(f"the steps remove a {recorded.reasons[-1]}")
        if (lost := np.subtract(recorded.traces, result.traces)).any():
            loss = (
                f"the steps dropped {lost[0]:,} of {recorded.traces[0]:,} traces in group 0 and "
                f"{lost[1]:,} of {recorded.traces[1]:,} in group 1"
            )
            if _chance(lost, recorded.traces) < _UNEVEN_LOSS:
                doubts.append(f"{loss}, which is too uneven for chance and may be the leak")
            else:
                warnings.append(loss)
        if result.verdict == Verdict.LEAK or not doubts:
            return replace(result, warnings=warnings + doubts)
        earlier = result.reasons if result.verdict == Verdict.INCONCLUSIVE else []
        return replace(
            result, verdict=Verdict.INCONCLUSIVE, reasons=doubts + earlier, warnings=warnings
        )


def _name(step: Step) -> str:
    return str(step.to_json()["step"])


def _chance(some: Array, every: tuple[int, int]) -> float:
    """That so many traces, drawn blindly from all of the two groups, are as unevenly split."""
    from scipy import stats

    drawn = stats.hypergeom(sum(every), every[0], some.sum())
    return 2 * float(min(drawn.cdf(some[0]), drawn.sf(some[0] - 1)))
