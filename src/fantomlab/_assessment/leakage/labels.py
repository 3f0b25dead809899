"""Classes drawn from a cipher's intermediate values: specific tests and SNR."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fantomlab._analysis import (
    MOST_CLASSES,
    SNR,
    Moments,
    Screen,
    SnrResult,
    StepLike,
    Window,
    side_by_side,
)
from fantomlab._assessment.leakage.groups import Classes, OwnClasses, label_rows
from fantomlab._assessment.leakage.screening import Watched, peaks_at_outliers
from fantomlab._assessment.leakage.tested import TestedTraces
from fantomlab._assessment.run.fold import Workers, fold
from fantomlab._assessment.run.inputs import Data, cipher_model, open_source, window_within
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, Bytes, InputError, dated, spans
from fantomlab._datasets import BATCH_BYTES, Batch, rows_in

SAMPLES_PER_PASS = 8192
"""With 16 x 256 classes, their sums take 256 MiB."""

_SPECIFIC = re.compile(
    r"(?P<name>[\w.]+):(?:bit(?P<bit>\d+)|byte(?P<byte>\d+)(?:=(?P<value>\w+))?)"
)
_WEIGHTS = np.array([value.bit_count() for value in range(256)], np.uint8)
_PUBLIC = ("plaintext", "ciphertext")
_INTERMEDIATE = "round1.sbox_out"
LEFT_OUT = 2


def states(batch: Batch, name: str, cipher: Cipher | None) -> Bytes:
    """The value called `name` in each trace; `cipher` is None for a public one."""
    if cipher is None:
        return batch.required(f"{name}s", f"a test on the {name}")
    plaintexts = batch.required("plaintexts", f"computing {name}")
    return cipher.intermediate(
        name, plaintexts, batch.required("keys", f"computing {name}"), batch.tweaks
    )


@dataclass(frozen=True)
class SpecificClasses:
    """NAME:bitN, NAME:byteN (weight under 4 against over 4) or NAME:byteN=VALUE."""

    name: str
    byte: int
    table: Array
    """The class of each value of that byte, or `LEFT_OUT`."""
    cipher: Cipher | None

    @classmethod
    def parse(cls, text: str, cipher: str | Cipher | None) -> "SpecificClasses":
        match = _SPECIFIC.fullmatch(text) if isinstance(text, str) else None
        if not match:
            raise InputError(
                f"specific must be NAME:bitN, NAME:byteN or NAME:byteN=VALUE, as in "
                f"round1.sbox_out:bit0, not {text!r}"
            )
        model = None if match["name"] in _PUBLIC else cipher_model(cipher)
        values = np.arange(256)
        if match["bit"]:
            byte, bit = divmod(int(match["bit"]), 8)
            return cls(match["name"], byte, (values >> bit) & 1, model)
        if match["value"] is None:
            table = np.where(_WEIGHTS == 4, LEFT_OUT, _WEIGHTS > 4)
        else:
            table = (values != _byte_value(match["value"])).astype(int)
        return cls(match["name"], int(match["byte"]), table, model)

    def of(self, batch: Batch) -> Array:
        state = states(batch, self.name, self.cipher)
        if self.byte >= state.shape[1]:
            size = state.shape[1]
            raise InputError(f"{self.name} has bytes 0 to {size - 1} and bits 0 to {8 * size - 1}")
        return np.asarray(self.table[state[:, self.byte]])


def _byte_value(text: str) -> int:
    if re.fullmatch(r"0x[0-9a-fA-F]{1,2}|\d{1,3}", text):
        value = int(text, 16 if "x" in text else 10)
        if value < 256:
            return value
    raise InputError(f"a byte's value must be 0 to 255, or 0x00 to 0xff, not {text!r}")


@dataclass
class _SnrSums:
    statistic: SNR
    labels: Callable[[Batch], Array]
    watched: Watched | None

    def update(self, batch: Batch) -> None:
        self.statistic.update(batch.traces, self.labels(batch), batch.lengths)
        if self.watched:
            self.watched.update(batch)

    def merge(self, other: "_SnrSums") -> None:
        self.statistic.merge(other.statistic)
        if self.watched and other.watched:
            self.watched.merge(other.watched)

    def seek(self, row: int) -> None:
        if self.watched:
            self.watched.seek(row)


def _new_sums(
    window: Window, labels: Callable[[Batch], Array], screen: Screen | None, threads: int | None
) -> _SnrSums:
    watched = Watched(screen.copy()) if screen else None
    return _SnrSums(SNR(window=window, threads=threads), labels, watched)


def _labels(
    own: OwnClasses | None, name: str, cipher: Cipher | None, weights: bool, batch: Batch
) -> Array:
    if own is None:
        values = states(batch, name, cipher)
    else:
        values = label_rows(own, batch.fields, len(batch), 2**53 if weights else MOST_CLASSES)
    if not weights:
        return values
    octets = np.ascontiguousarray(values).view(np.uint8).reshape(*values.shape, -1)
    return np.asarray(_WEIGHTS[octets].sum(axis=2, dtype=np.uint8))


@dated
def snr(
    source: Data,
    *,
    intermediate: str = _INTERMEDIATE,
    labels: Classes | None = None,
    weights: bool = False,
    cipher: str | Cipher | None = None,
    steps: Sequence[StepLike] = (),
    window: Window | None = None,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> SnrResult:
    """The SNR of each byte of an intermediate value, or of "plaintext" or "ciphertext".

    Or `labels` gives each trace one or more classes, from 0 to 65,535: it is a field's name, an
    array, or a function of a batch's fields. With `weights`, the classes are the Hamming weights,
    which need fewer traces. `steps` preprocess the traces, and `window` counts the samples that
    they give. `cluster` is a Dask client or a scheduler's address.
    Clipping, outliers, duplicates and misalignment give `warnings`.
    """
    recorded, own, model = open_source(source), None, None
    name = f"the {'byte weights' if weights else 'bytes'} of {intermediate}"
    if labels is not None:
        if intermediate != _INTERMEDIATE:
            raise InputError("intermediate and labels both choose the classes; give only one")
        own, recorded = OwnClasses.parse("labels", labels, recorded)
        name = f"the weights of {own.name}" if weights else own.name
    elif intermediate not in _PUBLIC:
        model = cipher_model(cipher or recorded.info.cipher)
    labelling = partial(_labels, own, intermediate, model, weights)
    workers = Workers(threads, cluster, progress)
    data = TestedTraces(recorded, steps, workers)
    start, stop = window_within(window, data.samples)
    row_bytes = recorded.traces.shape[1] * recorded.traces.dtype.itemsize
    size = data.size if data.prepared else rows_in(4 * BATCH_BYTES, row_bytes)
    screen, moments, parts = data.screen((start, stop)), Moments.empty(1), list[SnrResult]()
    for span in spans(stop, SAMPLES_PER_PASS, start):
        watching = None if parts else screen
        new = partial(_new_sums, (span.start, span.stop), labelling, watching, threads)
        sums = fold(data.source, new, data.rows, task="SNR", workers=workers, size=size)
        parts.append(sums.statistic.compute())
        moments = moments.beside(sums.statistic.moments)
        screen = sums.watched.screen if sums.watched else screen
        del sums  # or it outlives the next pass
    faults = screen.faults([moments], expect_noise=data.expect_noise, locate=data.locate)
    result = replace(side_by_side(parts), _step=0.0 if screen.noise_free else screen.step())
    warnings = peaks_at_outliers(result, faults.fences, data.locate) + faults.sentences()
    if data.prepared:
        warnings += [*data.erased_clipping(), *data.prepared.duplicates().doubts]
    if lost := len(recorded) - result.traces:
        warnings.append(f"the steps dropped {lost:,} of {len(recorded):,} traces")
    return replace(
        result,
        warnings=list(dict.fromkeys([*warnings, *data.info.doubts])),
        source=data.info.source,
        model_revision=data.info.model_revision,
        labels=name,
        _target=data.info._target,
        sample_numbers=data.sample_numbers,
    )
