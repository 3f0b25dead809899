"""What an attack without profiling gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fantomlab._analysis import Window
from fantomlab._assessment.attacks.parts import FEWEST_FOR_A_SPREAD
from fantomlab._assessment.attacks.result import AttackResult
from fantomlab._core import Array, Axes, Floats, Regions

_QUANTITIES = {"difference": "difference of means", "information": "mutual information (bits)"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CpaResult(AttackResult):
    """What `cpa` found."""

    correlations: Floats
    """(parts, samples) of the top guesses. Column j is sample `window[0]` + j.

    At order 2 it is that of the best attacked pair that starts there, or 0. With the distinguisher
    "information" it is the mutual information in bits, and so is `noise_peak`.
    """
    differences: Floats | None = None
    """Likewise the differences of means, with the distinguisher "difference"."""
    pairs: Array | None
    """At order 2, (parts, 2) the samples whose product correlates best with each top guess."""
    window: Window
    model: str
    distinguisher: str
    noise_peak: float
    """The |correlation| that pure noise gives a part's top guess in one attack of 100."""
    warnings: list[str] = field(default_factory=list)
    _settled: Array | None = None
    """(parts,) where a lead is sure although it is narrow, if that can be told."""
    _ghosts: Array | None = None
    """(parts,) where the best guess misses most of the leak."""
    _each_guess: Callable[[int], tuple[Array, Floats]] | None = None

    _figure = "plot_cpa"
    _json = "peaks order pairs window model distinguisher noise_peak warnings"

    @property
    def order(self) -> int:
        return 1 if self.pairs is None else 2

    def plot(self, ax: Axes | None = None, *, regions: Regions = ()) -> Axes:
        """Draw the top guesses' curves. `regions` are (label, start, stop) bands."""
        return self._draw(ax, regions, self._quantity)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_each_guess": None}

    @property
    def _quantity(self) -> str:
        name = self.distinguisher if self.differences is None else "difference"
        return _QUANTITIES.get(name, "correlation")

    @property
    def _informative(self) -> bool:
        return self.distinguisher == "information"

    def _curves(self, part: int) -> dict[str, Any]:
        self._again()
        assert self._each_guess is not None
        samples, values = self._each_guess(part)
        x_label = "sample" if self.order == 1 else "first sample of a pair"
        if self.sample_numbers:
            x_label += ", after preprocessing"
        return {"values": values, "x": samples, "x_label": x_label, "y_label": self._quantity}

    def _noisy(self) -> Array:
        return np.asarray(np.abs(self.correlations).max(axis=1) <= self.noise_peak + 1e-9)

    def _weak(self) -> Array:
        narrow = super()._weak()
        if self._settled is not None:
            few = self.scores.shape[1] < FEWEST_FOR_A_SPREAD
            narrow = (narrow | few) & ~self._settled
        return np.asarray(self._noisy() | narrow | (self._ghosts is not None and self._ghosts))

    def _doubt(self) -> str:
        if self._ghosts is not None and self._ghosts.any():
            return (
                f"in {self._ghosts.sum()}, the best guess explains under half of what the input "
                "does to its best sample; try another model or window"
            )
        if not (noisy := int(self._noisy().sum())):
            if list(self.ties) == self.doubtful and not self._informative:
                return "guesses tie; for complements give polarity, else use more varied inputs"
            return super()._doubt()
        reach = f"|correlation| {self.noise_peak:.2f}"
        reach = f"{self.noise_peak:.2g} bits" if self._informative else reach
        do = "does" if noisy == 1 else "do"
        return f"pure noise reaches {reach}, and {noisy} {do} no better; capture more traces"

    def _remarks(self) -> list[str]:
        return [f"warning: {warning}" for warning in self.warnings]

    def _more_json(self) -> dict[str, Any]:
        peaks, name = [], "bits" if self._informative else "correlation"
        for part, curve in enumerate(self.correlations):
            peak = int(np.abs(curve).argmax())
            peaks.append({"sample": self.window[0] + peak, name: curve[peak]})
            if self.differences is not None:
                peaks[-1]["difference"] = self.differences[part, peak]
        return super()._more_json() | {"peaks": peaks}

    def _method(self) -> str:
        parts = ["order 2"] if self.order == 2 else []
        parts.append(f"model '{self.model}'")
        if self.distinguisher not in ("correlation", "shared"):
            parts.append(f"by {self.distinguisher}")
        curves, name, style = self.correlations, "|correlation|", ".2f"
        if self.differences is not None:
            curves, name, style = self.differences, "|difference|", ".3g"
        elif self._informative:
            name, style = "bits", ".2g"
        peaks = np.abs(curves).max(axis=1)
        ends = dict.fromkeys(format(end, style) for end in (peaks.min(), peaks.max()))
        return ", ".join([*parts, f"peak {name} {' to '.join(ends)}"])
