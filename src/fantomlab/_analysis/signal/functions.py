"""A user's function as a step."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis.signal.preprocessing import Step, Stepped, by_length
from fantomlab._core import Array, Floats, InputError, as_array, users_code

StepLike = Step | Callable[[Floats], ArrayLike]

_TRIAL_TRACES = 8


def as_steps(steps: Sequence[StepLike]) -> list[Step]:
    if not isinstance(steps, Sequence) or not all(
        isinstance(step, Step) or callable(step) for step in steps
    ):
        raise InputError(
            "steps must be a list of steps and functions, such as [Crop(0, 900), Align(), np.abs], "
            f"not {steps!r}"
        )
    for step in steps:
        if isinstance(step, type) and issubclass(step, Step):
            raise InputError(f"steps holds the class {step.__name__}; write {step.__name__}(...)")
    return [step if isinstance(step, Step) else FunctionStep(step) for step in steps]


@dataclass(frozen=True)
class FunctionStep(Step):
    """Calls `function` with a float64 copy of some traces of one length, so never with padding."""

    function: Callable[[Floats], ArrayLike]
    widths: tuple[int, int] | None = None
    """The samples of a whole trace, before and after."""

    @property
    def name(self) -> str:
        inner = getattr(self.function, "func", self.function)  # that of a functools.partial
        return str(getattr(inner, "__name__", type(inner).__name__))

    def rate_after(self, rate: float | None) -> float | None:
        return rate if self.widths and self.widths[0] == self.widths[1] else None

    def to_json(self) -> dict[str, Any]:
        before, after = self.widths or (None, None)
        return {"step": "Function", "name": self.name, "samples_in": before, "samples_out": after}

    def fit(self, traces: Array, lengths: Array) -> Self:
        rows = np.argsort(lengths, kind="stable")[::-1][:_TRIAL_TRACES]
        # The longest trace of all may be yet to come, so these are repeated to its length.
        trial = np.array(
            [np.resize(traces[row, : lengths[row]], traces.shape[1]) for row in rows], np.float64
        )
        together = self._call(trial.copy())
        if self._mixes_traces(trial, together):
            mixing = (
                f"what the step {self.name} makes of a trace depends on the others in its batch"
            )
            cure = "work along axis 1, and compute any mean over traces beforehand"
            if np.ptp(lengths):
                raise InputError(f"{mixing}, and traces of each length come by themselves; {cure}")
            logging.getLogger(__name__).warning("%s, so batches differ; %s", mixing, cure)
        return replace(self, widths=(traces.shape[1], together.shape[1]))

    def apply(self, traces: Array, lengths: Array) -> Stepped:
        if self.widths is None:
            return self.fit(traces, lengths).apply(traces, lengths)
        before, after = self.widths
        out, reached = np.zeros((len(traces), after)), np.zeros(len(traces), np.int64)
        for rows, samples in by_length(traces, lengths):
            made = self._call(samples)
            width = made.shape[1]
            if width > after or (samples.shape[1] == before and width != after):
                raise InputError(
                    f"the step {self.name} made {after} samples of {before}, and now {width} of "
                    f"{samples.shape[1]}; it must give as many for every batch"
                )
            if not np.isfinite(made).all():
                row, column = np.argwhere(~np.isfinite(made))[0]
                raise InputError(
                    f"the step {self.name} gave {made[row, column]} at sample {column}; samples "
                    "must be finite, so look for a division by zero or a logarithm"
                )
            out[rows, :width], reached[rows] = made, width
        if not reached.any() and lengths.any():
            raise InputError(f"the step {self.name} left no samples of {before}; keep at least one")
        return Stepped(out, reached)

    def _mixes_traces(self, trial: Floats, together: Array) -> bool:
        """Whether half of the traces come out otherwise by themselves, and not by chance."""
        half = len(trial) // 2
        if half < 2 or not np.array_equal(together, self._call(trial.copy())):
            return False
        alone, together = self._call(trial[:half].copy()), together[:half].astype(np.float64)
        slack = 1e-4 * np.abs(together[np.isfinite(together)]).max(initial=0)
        return alone.shape == together.shape and not np.allclose(alone, together, 0, slack)

    def _call(self, samples: Floats) -> Array:
        shape = samples.shape
        expected = f"It must take a (traces, samples) array of float64, here of shape {shape}"
        with users_code(f"the step {self.name}", expected):
            returned = self.function(samples)
        made = as_array(returned, f"what the step {self.name} returns")
        if made.ndim != 2 or len(made) != shape[0] or made.dtype.kind not in "biuf":
            found = "None" if returned is None else f"{made.dtype} of shape {made.shape}"
            raise InputError(
                f"the step {self.name} must return real numbers of shape ({shape[0]}, samples), "
                f"a row for each trace of its {shape} argument, not {found}"
            )
        return made
