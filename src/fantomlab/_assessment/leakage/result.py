"""The result of a two-class test."""

from dataclasses import dataclass, field, fields
from typing import Any

from fantomlab._analysis import Decision, LongTTestResult, TTestResult, Window, sample_numbers
from fantomlab._core import Axes, Floats, Modelled, Regions, Verdict

_SUSPECTS_IN_JSON = 1000
_SINGLE_SAMPLES_ONLY = (
    "only single samples were tested; shares handled in different cycles need pairs (--pairs)"
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TvlaResult(Modelled, Decision):
    """A `Decision` with the curves behind it. Column j of a curve is sample `window[0]` + j."""

    t: Floats
    """(order, samples), group 0 minus group 1."""
    pair_peaks: Floats | None = None
    """(samples,) the largest |t| among the pairs that hold each sample."""
    window: Window
    source: str
    """ "emulated", "measured" or "imported"; "unlabelled" for a batch that does not say."""
    classes: str = "the recorded groups"
    settings: dict[str, Any] = field(default_factory=dict)
    suspect_traces: list[int] = field(default_factory=list)
    """Outliers, and traces that repeat an earlier one. They are numbered as in the source."""
    steps: list[dict[str, Any]] = field(default_factory=list)
    """The preprocessing that the tested traces have been through."""
    set_aside: tuple[tuple[int, int], ...] = ()
    """The (start, stop) of samples that the verdict does not judge. `t` has them too."""
    remarks: tuple[str, ...] = ()
    """Notes on the traces."""
    _target: str | None = None

    _figure = "plot_tvla"

    @classmethod
    def from_decision(
        cls,
        decision: Decision,
        ttest: TTestResult | LongTTestResult,
        *,
        source: str,
        pair_peaks: Floats | None = None,
        **details: Any,
    ) -> "TvlaResult":
        """Wrap a decision on the caller's own accumulators, for printing and plotting."""
        return cls(
            **{part.name: getattr(decision, part.name) for part in fields(Decision)},
            t=ttest.t,
            window=(ttest.start, ttest.start + ttest.t.shape[1]),
            source=source,
            pair_peaks=pair_peaks,
            **details,
        )

    @property
    def sample_numbers(self) -> str | None:
        """How sample numbers relate to those of the recorded traces, if they differ."""
        return sample_numbers(self.steps)

    def _more_json(self) -> dict[str, Any]:
        return {
            **super()._more_json(),
            "source": self.source,
            "classes": self.classes,
            "window": self.window,
            "order": len(self.t),
            "pairs": self.pair_peaks is not None,
            "suspect_traces": self.suspect_traces[:_SUSPECTS_IN_JSON],
            "steps": self.steps,
            "sample_numbers": self.sample_numbers,
            "notes": self._notes(),
            **self.settings,
        }

    def __str__(self) -> str:
        first, second = self.traces
        orders = "order 1" if len(self.t) == 1 else f"orders 1 to {len(self.t)}"
        pairs = "" if self.pair_peaks is None else " and pairs"
        scope = (
            f"  {first:,} and {second:,} {self.source} traces by {self.classes}; samples "
            f"{self.window[0]}:{self.window[1]}, {orders}{pairs}"
        )
        notes = self._with_revision_notes(self._notes())
        return "\n".join([super().__str__(), scope, *(f"  note: {note}" for note in notes)])

    def plot(self, ax: Axes | None = None, *, regions: Regions = ()) -> Axes:
        """Draw t along the trace, with the threshold. `regions` are (label, start, stop) bands."""
        return self._draw(ax, regions)

    def _notes(self) -> list[str]:
        notes = [self.sample_numbers] if self.sample_numbers else []
        if self.steps and self.verdict == Verdict.NO_LEAK_FOUND:
            names = ", ".join(str(step["step"]) for step in self.steps)
            notes.append(f"this holds for the traces after {names}, which may have weakened a leak")
        if self.pair_peaks is None and (len(self.t) > 1 or self.verdict != Verdict.LEAK):
            notes.append(_SINGLE_SAMPLES_ONLY)
        if self.source == "emulated" and self.verdict == Verdict.NO_LEAK_FOUND:
            notes.append("an emulated pass does not clear a real chip")
        return [*notes, *self.remarks]
