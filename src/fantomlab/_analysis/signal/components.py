"""Principal component analysis as a step, learnt in passes over the traces."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fantomlab._analysis.checks import check_array
from fantomlab._analysis.signal.preprocessing import Reader, Step, Stepped
from fantomlab._core import Array, Floats, InputError, check_real, check_whole

_EXACT_SAMPLES = 2048
"""Up to so many, the whole covariance is summed."""
_SPARE_DIRECTIONS = 24
_MOST_PASSES = 12
_SETTLED = 1e-3
"""How far an axis may be from an eigenvector, as a share of its variance."""
_MOST_NUMBERS = 1 << 26


@dataclass(frozen=True)
class PCA(Step):
    """Replace each trace by its coordinates along the `components` axes of greatest variance.

    The axes are learnt from the first `traces`. Past the end of a short trace, the mean stands in.
    """

    components: int
    traces: int = field(default=10_000, kw_only=True)
    """Once fitted, how many there were."""
    explained: float | None = field(default=None, kw_only=True)
    """Once fitted, the share of their variance that the components hold."""
    mean: Array | None = field(default=None, kw_only=True, repr=False, compare=False)
    axes: Array | None = field(default=None, kw_only=True, repr=False, compare=False)
    """(components, samples) of length 1, each with its largest entry positive."""

    def __post_init__(self) -> None:
        check_whole("components", self.components, 1)
        check_whole("traces", self.traces, 2)
        if self.explained is not None:
            check_real("explained", self.explained, 0, 1)
        if self.mean is not None or self.axes is not None:
            if self.mean is None or self.axes is None:
                raise InputError("PCA takes mean and axes together, or learns both")
            mean, axes = check_array(self.mean, "mean"), check_array(self.axes, "axes")
            if axes.shape != (self.components, *mean.shape) or mean.ndim != 1:
                raise InputError(
                    f"axes must have shape ({self.components}, samples) and mean (samples,), "
                    f"not {axes.shape} and {mean.shape}"
                )

    def rate_after(self, rate: float | None) -> float | None:
        return None

    def fit(self, traces: Array, lengths: Array) -> Self:
        return self.study(lambda most: iter([(traces[:most], lengths[:most])]))

    def study(self, read: Reader) -> Self:
        if self.axes is not None:
            return self
        mean, count = self._mean(read)
        basis = None
        if len(mean) > max(_EXACT_SAMPLES, 2 * self.components + _SPARE_DIRECTIONS):
            shape = (len(mean), 2 * self.components + _SPARE_DIRECTIONS)
            basis = np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0]
        # Subspace iteration: each pass multiplies the basis by the covariance, which is never held.
        for _ in range(_MOST_PASSES):
            product, total = self._scatter(read, mean, basis)
            values, vectors = np.linalg.eigh(product if basis is None else basis.T @ product)
            values, vectors = (
                values[::-1][: self.components],
                vectors[:, ::-1][:, : self.components],
            )
            axes = vectors if basis is None else basis @ vectors
            errors = np.linalg.norm(product @ vectors - axes * values, axis=0)
            if (errors <= _SETTLED * values + 1e-9 * total).all():
                break
            basis = np.linalg.qr(product)[0]
        if not total:
            raise InputError(f"PCA needs traces that differ, and the first {count} are all alike")
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(self.components)])
        explained = round(float(values.sum() / total), 4)
        return replace(self, traces=count, explained=explained, mean=mean, axes=(axes * signs).T)

    def _mean(self, read: Reader) -> tuple[Floats, int]:
        sums: Floats | float = 0.0
        counts: Array | int = 0
        count = 0
        for traces, lengths in read(self.traces):
            self._check_size(traces.shape[1])
            present = np.arange(traces.shape[1]) < lengths[:, None]
            sums = sums + traces.sum(axis=0, dtype=np.float64, where=present)
            counts, count = counts + present.sum(axis=0), count + len(traces)
        if count <= self.components:
            raise InputError(
                f"{self.components} components take more than {self.components} traces, not "
                f"{count}; ask for fewer, or give more traces"
            )
        return np.asarray(sums / np.maximum(counts, 1)), count

    def _check_size(self, samples: int) -> None:
        if self.components > samples:
            raise InputError(f"traces of {samples} samples have no {self.components} components")
        if samples * min(2 * self.components + _SPARE_DIRECTIONS, samples) > _MOST_NUMBERS:
            raise InputError(
                f"{self.components} components of {samples:,} samples take too much memory; "
                "ask for fewer, or Crop or Integrate first"
            )

    def _scatter(self, read: Reader, mean: Floats, basis: Array | None) -> tuple[Floats, float]:
        """The scatter matrix, times `basis` if there is one, and the sum of its diagonal."""
        product, total = np.zeros((len(mean), len(mean)) if basis is None else basis.shape), 0.0
        for traces, lengths in read(self.traces):
            centred = _centred(traces, lengths, mean)
            product += centred.T @ (centred if basis is None else centred @ basis)
            total += float(np.vdot(centred, centred))
        return product, total

    def apply(self, traces: Array, lengths: Array) -> Stepped:
        if self.mean is None or self.axes is None:
            return self.fit(traces, lengths).apply(traces, lengths)
        if traces.shape[1] != len(self.mean):
            raise InputError(
                f"this PCA was fitted on traces of {len(self.mean)} samples, and these have "
                f"{traces.shape[1]}; put a Crop before it"
            )
        coordinates = _centred(traces, lengths, self.mean) @ np.transpose(self.axes)
        return Stepped(coordinates, np.full(len(traces), self.components))


def _centred(traces: Array, lengths: Array, mean: Array) -> Floats:
    centred = np.subtract(traces, mean, dtype=np.float64)
    if lengths.min() < len(mean):
        centred[np.arange(len(mean)) >= lengths[:, None]] = 0
    return np.asarray(centred)
