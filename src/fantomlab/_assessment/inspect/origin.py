"""What `explain` and the viewer say of one sample."""

from dataclasses import dataclass

from fantomlab._assessment.inspect.mixing import Contribution
from fantomlab._core import InputError, Record, Site, plural

LEVEL = "level"
_LEAST_SHOWN = 0.05


class UnexplainedError(InputError):
    """The sample is in the trace, but no instruction can be named for it."""


@dataclass(frozen=True, kw_only=True)
class Origin(Site, Record):
    """Where one sample comes from.

    If it mixes several cycles, this is the instruction that adds most to how it varies from trace
    to trace. Where it does not vary, it is the instruction in whose clock it lies.
    """

    sample: int
    cycle: int
    executed: bool
    """False if the instruction's condition failed."""
    round: int | None
    terms: dict[str, float]
    """Each term's part of the noise-free sample, from all the cycles that it mixes. They are whole
    numbers under a model without a response. A calibration adds its constant "level"."""
    causes: dict[str, str]
    """For this instruction's terms that are not zero, which values they weigh or compare. In a
    mixed sample that varies, for those that make it vary."""
    source: str = "emulated"
    """Of the traces whose sample it is. `terms` are always emulated."""
    model_revision: int | None = None
    contributions: tuple[Contribution, ...] | None = None
    """Largest first, or empty if it is not seen to vary. None if it mixes no cycles."""
    snr: float | None = None
    """Of a mixed sample: its variance in the model, over that of the model's noise."""
    fit_r2: float | None = None
    """If the line is inferred from a fit to measured traces, the share of their variance that the
    fit explains."""
    correlation: float | None = None
    """Of the given traces with the model, at this sample."""

    _json = (
        "sample cycle address instruction executed function file line inlined_from round terms "
        "causes source model_revision contributions snr fit_r2 correlation"
    )

    def __str__(self) -> str:
        skipped = "" if self.executed else " (skipped)"
        when = f"sample {self.sample} ({self.source}), cycle {self.cycle}"
        lines = [
            f"{when}: {self.instruction}{skipped}",
            f"  in {self._where}" + (f", round {self.round}" if self.round else ""),
            *(f"  inlined from {caller}" for caller in self.inlined_from),
            *(f"  {line}" for line in (*self._parts(), *self._remarks())),
        ]
        return "\n".join(lines)

    @property
    def _where(self) -> str:
        """Without debug information, both are the address."""
        return ", ".join(dict.fromkeys([self.function, self.place]))

    def _parts(self) -> list[str]:
        if self.contributions is None:
            return [f"{self.terms[name]:+4g} {cause}" for name, cause in self.causes.items()]
        if not self.contributions:
            why = "in the model the sample does not vary"
            if self.snr is None:
                why = "too few calls take this path to tell how the sample varies"
            return [f"{why}, so this is just the instruction in whose clock it lies"]
        own, *others = self.contributions
        lines = [f"it gives {_percent(own.share).strip()} of the sample's variance in the model:"]
        lines += [
            f"{_percent(own.terms[name])}  {cause}"
            for name, cause in self.causes.items()
            if round(own.terms[name], 2)
        ]
        shown = [each for each in others if abs(each.share) >= _LEAST_SHOWN]
        lines += ["the rest:"] if others else []
        lines += [
            f"{_percent(each.share)}  cycle {each.cycle}: {each.instruction}, {each.place}"
            for each in shown
        ]
        if rest := [each.share for each in others if each not in shown]:
            lines.append(f"{_percent(sum(rest))}  {plural(len(rest), 'other instruction')}")
        return lines

    def _remarks(self) -> list[str]:
        remarks = []
        if self.snr and self.snr < 1:
            remarks.append(
                f"in the model the sample is mostly noise, with an SNR of {self.snr:.2g}"
            )
        if self.fit_r2 is not None:
            fitted = "the calibration's" if self.source == "emulated" else "these"
            text = f"the line is inferred from a fit to {fitted} traces, with R2 {self.fit_r2:.2f}"
            if self.correlation is not None:
                text += f"; here they correlate with the model at {self.correlation:.2f}"
            remarks.append(text)
        return remarks


def _percent(share: float) -> str:
    return f"{round(100 * share):3} %"
