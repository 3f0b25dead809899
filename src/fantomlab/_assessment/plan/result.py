"""The result of `assess`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fantomlab._analysis import TimingResult
from fantomlab._assessment.attacks.cpa import CpaResult
from fantomlab._assessment.attacks.outcome import AttackOutcome
from fantomlab._assessment.auditing.result import TermAudit
from fantomlab._assessment.constant_time.secrets import SecretUse
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._assessment.narrowing.result import Assumptions, Exemption
from fantomlab._assessment.plan.controls import Control, excuse_peak, explain_peak
from fantomlab._core import Axes, FantomlabError, Floats, Modelled, Record, Verdict
from fantomlab._emulator import Region

_LEAKS_SHOWN = 10


@dataclass(frozen=True)
class RunResult(Record):
    name: str
    power: TvlaResult
    timing: TimingResult | None
    """None for stored traces, whose `power` covers any recorded cycle counts."""
    retries: dict[str, int]
    """Repeated acquisitions, by class."""
    exempt: tuple[Exemption, ...] = field(default=(), repr=False)
    """The leaks that do not count. `power` and `timing` are without them."""
    steering: tuple[SecretUse, ...] = field(default=(), repr=False)
    """If some of those change the time, the instructions that do so too, and count."""

    @property
    def leaks(self) -> bool:
        return self.power.verdict == Verdict.LEAK or self.timing_leaks

    @property
    def timing_leaks(self) -> bool:
        return self.power.timing_leak or bool(self.timing and self.timing.verdict == Verdict.LEAK)

    @property
    def _excuse(self) -> str | None:
        """For the report, beside a peak that is over the threshold and no leak."""
        power, varies = self.power, self.timing and not self.timing.constant
        passed = power.verdict == Verdict.NO_LEAK_FOUND and not power.set_aside
        if passed and varies and power.max_abs_t <= power.threshold < abs(power.t).max():
            # The pass and its numbers are those of the samples that all traces reach.
            return "so few traces reach its late peaks that chance explains them"
        return excuse_peak(power)

    def _more_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **self.power.to_json(),
            "timing": self.timing,
            "retries": self.retries,
        }


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Assessment(Modelled):
    """What `assess` found."""

    verdict: Verdict
    """ "leak", "no-leak-found" or "inconclusive"."""
    reasons: list[str]
    """Why, in words."""
    notes: list[str]
    """Warnings, and what the verdict does not cover."""
    target: str
    source: str
    """ "emulated" or "measured"."""
    runs: list[RunResult]
    """Those that were made: the first leak ends the plan. Stored traces may allow none."""
    controls: list[Control]
    """Checks of the set-up itself, such as a run with the masks off, which must leak."""
    leaks: list[Leak]
    """By source line: strongest in the traces first. Only on the emulator."""
    audit: TermAudit | None = None
    """Of an emulated masked target. Its own `leaks` are by instruction."""
    attack: CpaResult | None
    """First-order CPA on the first round, or the last of stored traces, if the cipher is known."""
    regions: list[Region]
    plan: dict[str, Any]
    """The settings, as a plan file would give them."""
    provenance: dict[str, Any]
    report: Path | None = None
    """The HTML report, if there was an `out`."""
    _first_report: str | None = None
    """In a loaded record, where the report was written. The JSON goes on naming that."""
    doubts: Sequence[str] = ()
    """What makes a pass inconclusive, or would have, had nothing leaked."""
    baseline: dict[str, Any] | None = None
    """If one was given, the JSON of the `diff` against it. Its "status" is the exit status."""
    assumptions: Assumptions = field(default_factory=Assumptions)
    """What the verdict takes on trust: declarations, the scope and allowed leaks."""
    trace: Floats | None = None
    """One power trace, for the report."""
    _line_audit: TermAudit | None = None
    """Where there is no `audit`, a short one that `diff` goes by. The verdict owes it nothing."""

    _json = (
        "verdict reasons notes target source traces max_abs_t threshold detectable_effect power "
        "leaks controls runs attack plan provenance report audit"
    )

    @property
    def traces(self) -> int:
        """The most that one run took."""
        stored = self.plan.get("traces", 0)
        return max((sum(run.power.traces) for run in self.runs), default=stored)

    @property
    def detectable_effect(self) -> float:
        """In standard deviations: what every run would have found with the plan's power."""
        return max((run.power.detectable_effect for run in self.runs), default=math.inf)

    @property
    def attack_finding(self) -> str:
        if self.attack is None:
            return "none was made"
        attack, found = self.attack, AttackOutcome.of(self.attack)
        outcome = "recovered the key" if attack.verified else "did not find the key"
        if found.leak and not attack.verified:
            outcome = f"singled out {found.right or found.clear} of the key's {found.parts} parts"
        where = " on the last round" if attack.round == "last" else ""
        return f"first-order CPA{where} {outcome} with {attack.traces:,} traces"

    @property
    def _strongest(self) -> TvlaResult | None:
        run = max(self.runs, key=lambda run: (run.leaks, run.power.max_abs_t), default=None)
        return run.power if run else None

    def _more_json(self) -> dict[str, Any]:
        strongest = self._strongest
        return {
            "max_abs_t": strongest.max_abs_t if strongest else None,
            "threshold": strongest.threshold if strongest else None,
            "power": self.plan["power"],
            **({"assumptions": self.assumptions} if self.assumptions else {}),
            **({"baseline": self.baseline} if self.baseline else {}),
            "report": self._first_report or self.report,
        }

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.target}, {self.source}", *(f"  {r}" for r in self.reasons)]
        for run in self.runs:
            power = run.power
            lines.append(f"  run {run.name}: {sum(power.traces):,} traces, {explain_peak(power)}")
        for control in self.controls:
            state = "passed" if control.passed else "FAILED"
            lines.append(f"  control {control.name}, {state}: {control.finding}")
        if self.audit:
            lines.append(f"  audit: {self.audit.extent}")
        if self.attack:
            lines.append(f"  attack: {self.attack_finding}")
        if self.leaks:
            lines += [
                "Leaking lines, strongest first:",
                *(f"  {x}" for x in self.leaks[:_LEAKS_SHOWN]),
            ]
            if len(self.leaks) > _LEAKS_SHOWN:
                lines.append(f"  and {len(self.leaks) - _LEAKS_SHOWN} more")
        lines += self.assumptions.lines()
        lines += [f"Note: {note}" for note in self._with_revision_notes(self.notes)]
        if self.report:
            lines.append(f"Report: {self.report}")
        return "\n".join(lines)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw t along the trace for the run that comes closest to a leak, or leaks.

        If stored traces allowed no run, it is the attack, or else the control.
        """
        control = self.controls[-1].result if self.controls else None
        if (shown := self._strongest or self.attack or control) is None:
            raise FantomlabError("there is nothing to plot: these traces allowed no test")
        return shown.plot(ax, regions=self.regions)
