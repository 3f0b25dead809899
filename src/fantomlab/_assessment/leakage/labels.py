"""Classes drawn from a cipher's intermediate values: specific tests and SNR."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fantomlab._analysis import SNR, Moments, SnrResult, Window, side_by_side
from fantomlab._assessment.leakage.screening import (
    is_measured,
    locate_outliers,
    peaks_at_outliers,
    screen_for,
)
from fantomlab._assessment.run.fold import Workers, feeding, fold
from fantomlab._assessment.run.inputs import Data, cipher_model, open_source, window_within
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, Bytes, InputError, spans
from fantomlab._datasets import BATCH_BYTES, Batch, rows_in

SAMPLES_PER_PASS = 8192
"""With 16 x 256 classes, their sums take 256 MiB."""

_SPECIFIC = re.compile(
    r"(?P<name>[\w.]+):(?:bit(?P<bit>\d+)|byte(?P<byte>\d+)(?:=(?P<value>\w+))?)"
)
_WEIGHTS = np.array([value.bit_count() for value in range(256)], np.uint8)
_PUBLIC = ("plaintext", "ciphertext")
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
    def parse(cls, text: str, cipher: str | None) -> "SpecificClasses":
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


def snr(
    source: Data,
    *,
    intermediate: str = "round1.sbox_out",
    weights: bool = False,
    cipher: str | None = None,
    window: Window | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> SnrResult:
    """The SNR of each byte of an intermediate value, or of "plaintext" or "ciphertext".

    With `weights`, the classes are the bytes' nine Hamming weights, which need fewer traces.
    Clipping, outliers, duplicates and misalignment give `warnings`.
    """
    data = open_source(source)
    model = None if intermediate in _PUBLIC else cipher_model(cipher or data.info.cipher)
    start, stop = window_within(window, data.samples)
    size = rows_in(4 * BATCH_BYTES, data.traces.shape[1] * data.traces.dtype.itemsize)
    workers, parts = Workers(threads, progress=progress), list[SnrResult]()
    screen, screened, moments = screen_for(data, (start, stop), threads), 0, Moments.empty(1)

    def feed(statistic: SNR, batch: Batch) -> None:
        nonlocal screened
        labels = states(batch, intermediate, model)
        statistic.update(batch.traces, _WEIGHTS[labels] if weights else labels, batch.lengths)
        if not parts:
            rows = screened + np.arange(len(batch))
            # A fixed class varies less than the other, which must not seem wild beside it.
            groups = np.zeros_like(rows) if batch.groups is None else np.not_equal(batch.groups, 0)
            screen.update(batch.traces, groups, batch.lengths, rows)
            screened += len(batch)

    for span in spans(stop, SAMPLES_PER_PASS, start):
        new = feeding(partial(SNR, window=(span.start, span.stop), threads=threads), feed)
        sums = fold(data, new, range(len(data)), task="SNR", workers=workers, size=size)
        parts.append(sums.statistic.compute())
        moments = moments.beside(sums.statistic.moments)
        del sums  # or it outlives the next pass
    locate = partial(locate_outliers, data, workers)
    faults = screen.faults([moments], expect_noise=is_measured(data), locate=locate)
    result = replace(side_by_side(parts), _step=0.0 if screen.noise_free else screen.step())
    return replace(
        result,
        warnings=peaks_at_outliers(result, faults.fences, locate)
        + faults.sentences()
        + list(data.info.doubts),
        source=data.info.source,
        labels=f"the {'byte weights' if weights else 'bytes'} of {intermediate}",
    )
