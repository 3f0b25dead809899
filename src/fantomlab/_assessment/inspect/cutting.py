"""One long capture as traces: a piece is cut out wherever a pattern occurs."""

import logging
import os
from dataclasses import replace
from typing import Any

import numpy as np

from fantomlab._analysis import Matches, MatchReview, check_window, find_matches
from fantomlab._assessment.run.inputs import open_source
from fantomlab._core import (
    Array,
    Floats,
    InputError,
    Result,
    as_array,
    check_real,
    check_threads,
    check_whole,
    listing,
    plural,
)
from fantomlab._datasets import (
    LazyRows,
    Recorded,
    Repeated,
    Rows,
    Selected,
    View,
    from_arrays,
    lazy,
)

_SHORTEST_PATTERN, _LONGEST_PATTERN = 8, 1 << 22
_NEAR_MISS = 0.75
"""Peaks down to this share of `min_correlation` are reported."""


class _OneCapture(LazyRows):
    """An array of one dimension, wherever it is kept, as a matrix of one row."""

    def __init__(self, samples: LazyRows) -> None:
        self._samples = samples
        self.shape, self.dtype = (1, len(samples)), samples.dtype

    def take(self, rows: Rows) -> Array:
        return np.tile(self._samples[:], (len(rows), 1)) if len(rows) else self._empty(0)

    def stretch(self, row: int, start: int, stop: int) -> Array:
        return self._samples[start:stop]

    def portable(self, rows: Rows) -> LazyRows:
        whole = _OneCapture(self._samples.portable(range(len(self._samples))))
        return Selected(whole, rows)


class _Pieces(LazyRows):
    """Row i is `samples` of capture `owners[i]`, from `starts[i]`."""

    def __init__(self, captures: LazyRows, owners: Array, starts: Array, samples: int) -> None:
        self._captures, self._owners, self._starts = captures, owners, starts
        self.shape, self.dtype = (len(starts), samples), captures.dtype

    def take(self, rows: Rows) -> Array:
        out = self._empty(len(rows))
        for piece, row in zip(out, rows, strict=True):
            start = int(self._starts[row])
            piece[:] = self._captures.stretch(int(self._owners[row]), start, start + len(piece))
        return out

    def portable(self, rows: Rows) -> LazyRows:
        needed, owners = np.unique(self._owners[rows], return_inverse=True)
        return _Pieces(self._captures.portable(needed), owners, self._starts[rows], self.shape[1])


class CutTraces(Result, View):  # type: ignore[misc]
    """A source of the pieces, which are read from the capture when they are needed.

    Its fields `cut_starts` and `cut_correlations` say where each begins and how well it matched,
    and `cut_captures` in which trace of the source, if that has several. `plot` shows the
    matches, and that of a slice the traces.
    """

    matches: Matches
    """Every peak of the correlation that came near `min_correlation`."""
    min_correlation: float
    capture_samples: int
    doubts: tuple[str, ...]
    _review: MatchReview

    _figure = "plot_cut"
    _json = "traces samples source starts correlations doubts"

    save = View.save  # type: ignore[assignment]  # as a dataset, not as a record

    @property
    def starts(self) -> Array:
        return self.fields["cut_starts"]

    @property
    def correlations(self) -> Floats:
        return self.fields["cut_correlations"]

    def with_(self, **changes: Any) -> View:
        """As for any source. Inputs that are not as many as the pieces are refused, with clues."""
        for name in ("plaintexts", "ciphertexts", "groups"):
            given = changes.get(name)
            if isinstance(given, list | tuple) or getattr(given, "shape", None):
                self._review.checked_count(len(changes[name]), f"the {name} are")
        return super().with_(**changes)

    def _more_json(self) -> dict[str, Any]:
        return {"traces": len(self)}

    def __str__(self) -> str:
        lines = [
            f"{plural(len(self), f'{self.source} trace')} of {plural(self.samples, 'sample')}, "
            f"cut at {listing(self.starts, 4)}",
            f"  correlation with the pattern {self.correlations.min():.3f} to "
            f"{self.correlations.max():.3f}",
        ]
        return "\n".join(lines + [f"  doubt: {doubt}" for doubt in self.doubts])


def cut(
    capture: Any,
    pattern: Any,
    *,
    samples: int | None = None,
    before: int = 0,
    expected: int | None = None,
    min_correlation: float = 0.8,
    min_distance: int | None = None,
    threads: int | None = None,
) -> CutTraces:
    """Cut a trace out of `capture` wherever `pattern` occurs. The capture is read piece by piece.

    capture: an array, also of `np.memmap`, h5py or Zarr, or any source. Each row is searched.
    pattern: an array of samples, or the (start, stop) of one occurrence in the first capture.
    samples, before: a trace has so many samples, by default up to the pattern's end, and starts
        so many before the pattern.
    expected: how many operations there were. Any other count is refused, since one missed match
        gives every later trace the wrong plaintext.
    min_correlation: Pearson's, so that neither offset nor gain matters.
    min_distance: of matches that lie nearer, the best is taken. By default 3/4 of a trace.

    >>> capture = np.random.default_rng(0).normal(size=1000)
    >>> capture[700:750] = capture[100:150]
    >>> cut(capture, (100, 150), samples=200).starts.tolist()
    [100, 700]
    """
    source = _source(capture)
    arrays = source.lazy_arrays()
    captures, lengths = arrays.pop("traces"), arrays.pop("lengths")[:].astype(np.int64)
    wanted = _pattern(pattern, captures, int(lengths[0]))
    longest = int(lengths.max())
    if len(wanted) > longest:
        raise InputError(
            f"the pattern has {len(wanted):,} samples and the capture only {longest:,}; "
            "the capture comes first"
        )
    before = check_whole("before", before, 0, longest)
    samples = before + len(wanted) if samples is None else samples
    samples = check_whole("samples", samples, 1, longest)
    check_real("min_correlation", min_correlation, 0.05, 1)
    check_threads(threads)
    if expected is not None:
        check_whole("expected", expected, 1)
    if min_distance is None:
        min_distance = max(3 * max(samples, len(wanted)) // 4, 1)
    check_whole("min_distance", min_distance, 1)

    least = _NEAR_MISS * min_correlation
    searches = [
        find_matches(captures, row, length, wanted, least, min_distance, threads)
        for row, length in enumerate(lengths.tolist())
    ]
    peaks = Matches(*map(np.concatenate, zip(*searches, strict=True)))
    good = peaks.taken & (peaks.correlations.round(9) >= min_correlation)
    starts = peaks.places - before
    whole = good & (starts >= 0) & (starts + samples <= lengths[peaks.captures])
    review = MatchReview(peaks, good, whole, samples, len(wanted), min_correlation)
    count = review.checked_count(expected, "expected is")
    doubts = review.doubts(counted=expected is not None)
    for doubt in doubts:
        logging.getLogger(__name__).warning("%s", doubt)

    owners = peaks.captures[whole]
    step = {"step": "Cut", "samples": samples, "before": before, "pattern_samples": len(wanted)}
    info = source.info
    info = replace(info, steps=[*info.steps, step], doubts=(*info.doubts, *doubts))
    pieces = {
        "traces": _Pieces(captures, owners, starts[whole], samples),
        "lengths": Repeated(np.array(samples), count),
        **{name: Selected(array, owners) for name, array in arrays.items()},
    }
    fields = {"cut_starts": starts[whole], "cut_correlations": peaks.correlations[whole]}
    fields |= {"cut_captures": owners} if len(lengths) > 1 else {}
    result = CutTraces(View(pieces, info).with_(**fields).lazy_arrays(), info)
    result.matches, result.min_correlation = peaks._replace(taken=whole), min_correlation
    result.capture_samples, result._review = longest, review
    return result


def _source(capture: Any) -> Recorded:
    if isinstance(capture, Recorded | str | os.PathLike):
        return open_source(capture)
    samples = lazy(capture, "capture")
    if samples.ndim == 2 and samples.shape[1] < _SHORTEST_PATTERN:
        raise InputError(
            f"each row of the capture is searched, and its shape is {samples.shape}; "
            "give the column that holds the samples"
        )
    return from_arrays(_OneCapture(samples) if samples.ndim == 1 else samples)


def _pattern(pattern: Any, captures: LazyRows, length: int) -> Floats:
    array = as_array(pattern, "pattern")
    if array.shape == (2,) and (window := check_window(pattern)):
        if window[1] > length:
            raise InputError(
                f"the pattern {window[0]}:{window[1]} runs past the capture's {length:,} samples"
            )
        _check_size(window[1] - window[0])
        array = captures.stretch(0, *window)
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise InputError(
            "pattern must be a row of samples, or (start, stop) in the capture, "
            f"not {array.dtype} of shape {array.shape}"
        )
    _check_size(len(array))
    array = array.astype(np.float64)
    if not np.isfinite(array).all() or not np.ptp(array):
        raise InputError("the pattern is flat or not finite, so nothing can match it")
    return array


def _check_size(samples: int) -> None:
    check_whole("the pattern's length", samples, _SHORTEST_PATTERN, _LONGEST_PATTERN)
