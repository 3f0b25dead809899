"""One view of a dataset or a batch, for the analyses that stream over stored traces."""

import os
from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from fantomlab._analysis import Window, check_window
from fantomlab._catalogue import get_model
from fantomlab._ciphers import Cipher
from fantomlab._core import UNKNOWN_SOURCE, Array, InputError, progress_bar
from fantomlab._datasets import Batch, Dataset, open_dataset

Source = str | os.PathLike[str] | Dataset | Batch

_BYTES_PER_BATCH = 16 << 20
_MOST_ROWS = 1 << 16


def take(batch: Batch, rows: slice | Array) -> Batch:
    """Some rows of a batch."""
    arrays = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return replace(batch, **{k: v[rows] for k, v in arrays.items() if isinstance(v, np.ndarray)})


class TraceSource:
    def __init__(self, source: Source) -> None:
        if isinstance(source, str | os.PathLike):
            source = open_dataset(source)
        if not isinstance(source, Dataset | Batch):
            raise InputError(
                f"source must be a dataset, its path or a Batch, not {type(source).__name__}; "
                "for plain arrays, use the accumulators of fantomlab.analysis"
            )
        self._source = source
        self.count = len(source)
        if not self.count:
            raise InputError("the source holds no traces")
        if isinstance(source, Batch):
            _check_batch(source)
        self.samples = int(source.samples if isinstance(source, Dataset) else source.lengths.max())
        self.origin: str = getattr(source, "source", None) or UNKNOWN_SOURCE
        self.dtype = source.traces.dtype
        self.limits = getattr(source, "limits", None)
        self.provenance = getattr(source, "provenance", {})

    def window(self, window: Window | None) -> Window:
        start, stop = check_window(window) or (0, self.samples)
        if stop > self.samples:
            raise InputError(
                f"window {start}:{stop} runs past the traces, which have {self.samples} samples"
            )
        return start, stop

    def cipher(self, name: str | None) -> Cipher:
        name = name or getattr(self._source, "cipher", None)
        if name is None:
            raise InputError(
                "these traces do not name their cipher; give one, as in --cipher aes128"
            )
        return get_model(name)

    def holds_bit_counts(self) -> bool:
        """Whether the samples are bits or byte weights, whose 0 is no converter's limit."""
        first = self._source.traces[:256]
        return bool(first.min() >= 0 and first.max() <= 8)

    def cycles(self) -> tuple[Array, Array] | None:
        """Every trace's cycle count and group, if both were recorded."""
        cycles = self._source.cycles
        groups = None if cycles is None else self._source.groups
        return None if cycles is None or groups is None else (cycles, groups)

    def batches(self, task: str, progress: bool, *, scale: int = 1) -> Iterator[Batch]:
        """All traces in order, in batches of `scale` times the usual size."""
        source = self._source
        row_bytes = max(source.traces.shape[1] * self.dtype.itemsize, 1)
        rows = min(max(scale * _BYTES_PER_BATCH // row_bytes, 1), _MOST_ROWS)
        if isinstance(source, Dataset):
            batches = source.batches(rows if scale > 1 else None)
        else:
            batches = (take(source, np.s_[i : i + rows]) for i in range(0, self.count, rows))
        with progress_bar(progress, task, self.count) as bar:
            for batch in batches:
                yield batch
                bar.update(len(batch))


def _check_batch(batch: Batch) -> None:
    for field in fields(batch):
        array = getattr(batch, field.name)
        if isinstance(array, np.ndarray) and len(array) != len(batch):
            raise InputError(f"the batch has {len(batch)} traces but {len(array)} {field.name}")


def required(batch: Batch, name: str, purpose: str) -> Array:
    array: Array | None = getattr(batch, name)
    if array is None:
        option = "--key" if name == "keys" else f"--{name}"
        raise InputError(
            f"{purpose} needs {name}, and these traces have none; import them with {option}"
        )
    return array
