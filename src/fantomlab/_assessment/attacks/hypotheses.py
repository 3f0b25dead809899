"""What each guess predicts: by a cipher and a leakage model, or by a user's function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fantomlab._analysis import AttackPoint, LeakageModel, modelled_leakage
from fantomlab._assessment.attacks.points import known_blocks
from fantomlab._assessment.run.inputs import GivenFields
from fantomlab._core import Array, Floats, InputError, as_array, plural
from fantomlab._datasets import Batch

Predict = Callable[[Mapping[str, Array], int], Any]

_MOST_PREDICTIONS = 1 << 20
_MOST_MODELLED = 1 << 16
_PROBED_PREDICTIONS = 1 << 23


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """`inputs` gives (n, parts) known values if there is a `table` for them, and otherwise
    (n, parts, predictions, guesses) predictions."""

    parts: int
    predictions: int
    guesses: int
    table: Array | None = None
    """(guesses, values) intermediate values, for `model`."""
    model: LeakageModel | None = None
    middles: Floats | None = None
    """Without a table, (parts,) what divides high predictions from low ones."""
    itemsize: int = 1
    """Of a prediction."""
    inputs: Callable[[Batch], Array]

    def only(self, part: int) -> "Hypothesis":
        own, inputs = slice(part, part + 1), self.inputs
        middles = None if self.middles is None else self.middles[own]
        return replace(self, parts=1, middles=middles, inputs=lambda batch: inputs(batch)[:, own])

    def first_predictions(self, batch: Batch, guesses: Array) -> Array:
        """(n, parts, k) of (parts, k) guesses. Of several predictions, the first."""
        inputs = self.inputs(batch)
        if self.table is None or self.model is None:
            return np.take_along_axis(inputs[:, :, 0], guesses[None], axis=2)
        table = np.reshape(self.model(self.table), (-1, *self.table.shape))[0]
        return np.asarray(table[guesses[None], inputs[..., None]])

    def input_classes(self, batch: Batch) -> Array:
        """(n, parts) numbers that are equal where no guess tells two traces apart."""
        inputs = self.inputs(batch)
        if self.table is not None:
            return inputs
        weights = np.random.default_rng(0).random(self.guesses)
        return np.asarray(sum(inputs[:, :, 0, guess] * w for guess, w in enumerate(weights)))

    @property
    def row_bytes(self) -> int:
        """Of one trace's `inputs`."""
        each = 1 if self.table is not None else self.predictions * self.guesses
        return self.parts * each * self.itemsize


def modelled(point: AttackPoint, model: LeakageModel) -> Hypothesis:
    def values(batch: Batch) -> Array:
        return point.values(known_blocks(point, batch), batch.tweaks)

    if not point.paired:
        table = point.table()
        sizes: dict[str, Any] = {"parts": point.parts, "guesses": len(table)}
        count = modelled_leakage(model, table).size // table.size
        return Hypothesis(**sizes, predictions=count, table=table, model=model, inputs=values)
    results = np.ascontiguousarray(replace(point, overwritten=False).table().T)
    leakages = _leakages(model, point.classes)

    def predicted(batch: Batch) -> Array:
        successors, own = np.divmod(values(batch), len(results))
        return _modelled(leakages, results[own] ^ successors.astype(np.uint8)[..., None])

    sizes = {"parts": point.parts, "predictions": len(leakages), "guesses": results.shape[1]}
    return Hypothesis(**sizes, middles=np.full(point.parts, leakages.mean()), inputs=predicted)


def _leakages(model: LeakageModel, values: int) -> Array:
    """(predictions, values)"""
    found = modelled_leakage(model, np.arange(values)[None])
    if found.shape[-2:] != (1, values) or not np.isfinite(found).all():
        raise InputError(
            f"the model must give finite predictions of shape (..., 1, {values}) for a row of "
            f"{values} values, not {found.shape}"
        )
    return _compact(found.reshape(-1, values))


def _modelled(leakages: Array, values: Array) -> Array:
    return np.stack([row[values] for row in leakages], axis=2)


def _compact(array: Array) -> Array:
    """Whole numbers as single bytes if they fit, which is most of the speed."""
    if array.dtype.kind == "f" or array.dtype == np.uint8:
        return array
    return array.astype(np.uint8) if array.min() >= 0 and array.max() < 256 else array


def _call(predict: Predict, fields: GivenFields, guess: int) -> Any:
    try:
        return predict(fields, guess)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        given = ", ".join(f"{name} {array.dtype} {array.shape}" for name, array in fields.items())
        raise InputError(
            f"predict fails for guess {guess} with {type(error).__name__}: {error}. It is given "
            f"read-only fields ({given}) and an int, and must return (n,) or (n, parts) numbers"
        ) from error


def _ask(predict: Predict, batch: Batch, guesses: int, parts: int | None) -> Array:
    """(n, parts, guesses)"""
    views = {name: np.asarray(array).view() for name, array in batch.fields.items()}
    fields = GivenFields(views, "predict", attack=True)
    for array in fields.values():
        array.flags.writeable = False  # or one guess could change the next one's inputs
    count, answers = len(batch), []
    for guess in range(guesses):
        answer = as_array(_call(predict, fields, guess), "what predict returns")
        fits = answer.ndim in (1, 2) and len(answer) == count and answer.size
        if not fits or answer.dtype.kind not in "biuf":
            raise InputError(
                f"predict must return numbers of shape (n,) or (n, parts), for fields of n = "
                f"{count} traces; for guess {guess} it gave {answer.dtype} of shape {answer.shape}"
            )
        answer = answer.reshape(count, -1)
        if answer.shape[1] != (parts := parts or answer.shape[1]):
            raise InputError(
                f"predict must always return {plural(parts, 'part')}, as it first did; for guess "
                f"{guess} and {count} traces it gave {answer.shape[1]}"
            )
        if parts * guesses > _MOST_PREDICTIONS:
            raise InputError(
                f"{parts:,} parts of {guesses:,} guesses exceed {_MOST_PREDICTIONS:,} "
                "predictions a trace; attack fewer parts at a time"
            )
        if answer.dtype.kind == "f" and not np.isfinite(answer).all():
            raise InputError(
                f"predict must return finite numbers; for guess {guess} it gave "
                f"{answer[~np.isfinite(answer)][0]}"
            )
        answers.append(np.array(_compact(answer).T, order="C"))  # a copy: it may reuse its array
    return np.asarray(np.stack(answers, axis=1).transpose(2, 0, 1))


def predicted(
    predict: Predict, guesses: int, model: LeakageModel | None, head: Batch
) -> Hypothesis:
    """The first traces, `head`, show the shape and range of the predictions."""
    try:
        inspect.signature(predict).bind({}, 0)
    except (TypeError, ValueError):
        raise InputError(
            f"predict must be a function of two arguments, fields and a guess, not {predict!r}"
        ) from None
    parts = _ask(predict, head, 1, None).shape[1]
    rows = slice(max(_PROBED_PREDICTIONS // (parts * guesses), 2))
    first = _ask(predict, head.take(rows), guesses, parts)
    if guesses > 1 and (first == first[..., :1]).all() and (first != first[:1]).any():
        raise InputError("predict returns the same for every guess; it must depend on the guess")
    leakages = None
    if model is not None:
        _check_values(first, _MOST_MODELLED)
        leakages = _leakages(model, max(1 << int(first.max()).bit_length(), 2))

    def leakage(answers: Array) -> Array:
        if leakages is None:
            return answers[:, :, None]
        _check_values(answers, leakages.shape[1])
        return _modelled(leakages, answers)

    typical = leakage(first)
    ends = [extreme(typical, axis=(0, 2, 3)).astype(np.float64) for extreme in (np.min, np.max)]
    return Hypothesis(
        parts=parts,
        predictions=typical.shape[2],
        guesses=guesses,
        middles=np.mean(ends, axis=0),
        itemsize=typical.itemsize,
        inputs=lambda batch: leakage(_ask(predict, batch, guesses, parts)),
    )


def _check_values(answers: Array, limit: int) -> None:
    if answers.dtype.kind == "f" or answers.min() < 0 or answers.max() >= limit:
        raise InputError(
            f"with a model, predict must return whole numbers from 0 to {limit - 1:,}, not "
            f"{answers.dtype} from {answers.min()} to {answers.max()}; or return the leakage "
            "itself, and leave the model out"
        )
