"""The outcome of `fantomlab.timing`: measured times and tracked secrets under one verdict."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fantomlab._analysis import TimingResult
from fantomlab._assessment.constant_time.outputs import TargetChecks
from fantomlab._assessment.constant_time.secrets import SecretTracking
from fantomlab._assessment.narrowing.result import Assumptions
from fantomlab._core import Axes, FantomlabError, Modelled, Verdict, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNCOUNTED = "nothing counted the cycles, so whether they vary is unknown"
_UNTRACKED = dict.fromkeys(
    ("secret_addresses", "secret_branches", "secret_latencies", "secret_selects", "coverage")
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TimingReport(Modelled):
    target: str
    source: str
    """ "emulated", "measured" (on a board), "host" or "imported"."""
    times: TimingResult | None
    """None if the bench could not count cycles."""
    secrets: SecretTracking | None = None
    """None for the host and for a file of timings."""
    settings: dict[str, Any] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    """Reasons why finding nothing would prove nothing."""
    controls: TargetChecks = field(default_factory=TargetChecks)
    baseline: dict[str, Any] | None = None
    """If one was given, the JSON of the `diff` against it. Its "status" is the exit status."""
    against: tuple[str, ...] = ()
    """The same in words."""
    assumptions: Assumptions = field(default_factory=Assumptions)
    """`times` and `secrets` are without the findings that this lists."""
    remarks: tuple[str, ...] = ()

    _json = "target source verdict reason cycles_constant"

    @property
    def _parts(self) -> list[tuple[Verdict, str]]:
        """The verdict and reason of each part."""
        parts = [(Verdict.INCONCLUSIVE, doubt) for doubt in self.doubts + self.controls.doubts]
        if self.times is None:
            parts.append((Verdict.INCONCLUSIVE, _UNCOUNTED))
        elif self.times.verdict == Verdict.LEAK:
            parts.append((Verdict.LEAK, "time varies with the secrets"))
        else:
            parts.append((self.times.verdict, self.times.reason))
        return parts + ([(self.secrets.verdict, self.secrets.reason)] if self.secrets else [])

    @property
    def verdict(self) -> Verdict:
        return Verdict.gravest(verdict for verdict, _ in self._parts)

    @property
    def reason(self) -> str:
        reason = "; ".join(text for verdict, text in self._parts if verdict == self.verdict)
        unseen = self.verdict == Verdict.LEAK and self.cycles_constant
        reason = f"{reason}, although every run took the same time" if unseen else reason
        return "; ".join(self.assumptions.qualified([reason]))

    @property
    def gaps(self) -> list[str]:
        """What makes a pass inconclusive, or would have, had nothing leaked."""
        gaps = [text for verdict, text in self._parts if verdict == Verdict.INCONCLUSIVE]
        if self.secrets and self.secrets.uses:
            gaps += [f"tracking is incomplete: {gap}" for gap in self.secrets.gaps]
        return gaps

    @property
    def notes(self) -> tuple[str, ...]:
        """What decides nothing here, with the failed controls of a target that leaks anyway."""
        outweighed = self.controls.doubts if self.verdict == Verdict.LEAK else ()
        own = (*self.assumptions.warnings, *self.remarks, *outweighed, *self.controls.notes)
        return own + (self.secrets.notes if self.secrets else ())

    @property
    def cycles_constant(self) -> bool | None:
        """Whether every run took the same time; None if that is unknown."""
        unseen = self.doubts and self.secrets is None  # by the clock of the host, or of a file
        if self.times is None or self.times.counter_fault or (unseen and self.times.constant):
            return None
        return self.times.constant

    def _more_json(self) -> dict[str, Any]:
        """What was not tracked is None."""
        tracked = (
            self.secrets.to_json() if self.secrets else _UNTRACKED | {"findings": [], "gaps": []}
        )
        seed = self.settings.get("schedule", {}).get("seed")
        more = {"times": self.times, "seed": seed, "settings": self.settings, "notes": self.notes}
        more |= {"assumptions": self.assumptions} if self.assumptions else {}
        return tracked | more | ({"baseline": self.baseline} if self.baseline else {})

    def __str__(self) -> str:
        seed = self.settings.get("schedule", {}).get("seed")
        origin = self.source if seed is None else f"{self.source}, seed {seed}"
        lines = [f"{self.verdict}: {self.reason} ({self.target}, {origin})"]
        lines += [f"  {line}" for line in self.against]
        if self.times is None:
            lines.append(f"Time: {_UNCOUNTED}.")
        else:
            first, second = self.times.measurements
            lines.append(f"Time, over {first:,} and {second:,} runs: {self.times.reason}.")
        if self.secrets is None:
            lines.append("Secrets were not tracked: branches and addresses may depend on them.")
        else:
            lines.append(f"Secrets, tracked on the emulator: {self.secrets.reason}.")
            lines += [f"  {line}" for line in self.secrets.lines()]
        lines += self.assumptions.lines(tracked=False)
        notes = self._with_revision_notes(self.notes)
        return "\n".join(lines + [f"Note: {note}." for note in notes])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw both classes' distributions."""
        axes: Axes = render("plot_timings", self._counted(), ax, self.target)
        return axes

    def figure(self) -> "Figure":
        """The distributions, above |t| against the number of measurements."""
        figure: Figure = render("timing_figure", self._counted(), f"{self.target}: {self.verdict}")
        return figure

    def _counted(self) -> TimingResult:
        if self.times is None:
            raise FantomlabError(f"there is nothing to plot: {_UNCOUNTED}")
        return self.times

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return super()._repr_mimebundle_(**options) if self.times else {"text/plain": str(self)}
