"""Traces as an attack reads them: preprocessed batch by batch, here or on a Dask cluster."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from fantomlab._analysis import Step, Window, check_traces, check_window
from fantomlab._assessment.run.attack_cluster import run_on_cluster
from fantomlab._assessment.run.source import Source, TraceSource, take
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, Bytes, InputError, progress_bar, spans
from fantomlab._datasets import Batch, Dataset, open_dataset

_FITTING_TRACES = 256
_BYTES_PER_BATCH = 64 << 20
_MOST_ROWS = 1 << 16
_SECRETS = ("keys", "key_shares", "plaintext_shares", "mask_seeds")

_log = logging.getLogger(__name__)


class _Mergeable(Protocol):
    def merge(self, other: Self) -> None: ...


Accumulator = TypeVar("Accumulator", bound=_Mergeable)


def without_secrets(batch: Batch) -> Batch:
    return replace(batch, **dict.fromkeys(_SECRETS))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Reader:
    """All that is done to a batch on its way to an attack. It can be sent to a worker."""

    steps: tuple[Step, ...]
    rows: int
    skip_fixed: bool
    secrets: bool

    def read(self, source: Dataset | Batch | Path, rows: slice) -> Iterator[tuple[int, Batch]]:
        """How many traces were read, and those that remain."""
        if isinstance(source, Batch):
            batches: Iterable[Batch] = map(
                partial(take, source), spans(rows.stop, self.rows, rows.start)
            )
        else:
            dataset = open_dataset(source) if isinstance(source, Path) else source
            batches = dataset.batches(self.rows, start=rows.start, stop=rows.stop)
        first = rows.start
        for batch in batches:
            yield len(batch), self._prepared(batch, first)
            first += len(batch)

    def _prepared(self, batch: Batch, first: int) -> Batch:
        check_traces(batch.traces, batch.lengths, None, first).require_finite()
        for step in self.steps:
            batch = _stepped(batch, step) if len(batch) else batch
        if self.skip_fixed:
            batch = take(batch, np.asarray(batch.groups) != 0)
        return batch if self.secrets else without_secrets(batch)


def _stepped(batch: Batch, step: Step) -> Batch:
    traces, lengths, kept = step.apply(batch.traces, batch.lengths)
    return replace(batch if kept is None else take(batch, kept), traces=traces, lengths=lengths)


def _has_fixed_class(batch: Batch) -> bool:
    """Whether group 0 repeats one plaintext, whose other leaks would drown the right guess."""
    if batch.groups is None or batch.plaintexts is None:
        return False
    fixed = batch.plaintexts[batch.groups == 0]
    return 1 < len(fixed) < len(batch) and bool((fixed == fixed[0]).all())


class AttackSource:
    """Keys, shares and mask seeds are withheld, unless `secrets` asks for them, to profile."""

    def __init__(
        self,
        source: Source,
        steps: Sequence[Step] = (),
        *,
        window: Window | None = None,
        fitted: bool = False,
        secrets: bool = False,
        keep_fixed: bool = False,
        progress: bool = False,
        cluster: Any = None,
    ) -> None:
        if not isinstance(steps, Sequence) or not all(isinstance(s, Step) for s in steps):
            raise InputError(f"steps must be a list such as [Crop(0, 900), Align()], not {steps!r}")
        self.raw = open_dataset(source) if isinstance(source, str | os.PathLike) else source
        self._data = data = TraceSource(self.raw)
        self.count, self.origin = data.count, data.origin
        self._progress, self._cluster = progress, cluster
        self.rejected = 0
        """How many traces the last whole pass left out."""

        row_bytes = self.raw.traces.shape[1] * (32 if steps else data.dtype.itemsize)
        # Each batch costs a sweep over all sums, and a slice of a batch in memory costs nothing.
        size = _BYTES_PER_BATCH * (4 if steps or isinstance(self.raw, Batch) else 1)
        rows = min(max(size // max(row_bytes, 1), 1), _MOST_ROWS)
        plain = _Reader((), _FITTING_TRACES, False, secrets)
        _, head = next(plain.read(self.raw, slice(0, min(self.count, _FITTING_TRACES))))
        self.known: tuple[Bytes, Bytes, Bytes | None] | None = None
        """The plaintext, ciphertext and tweak of one trace."""
        if head.plaintexts is not None and head.ciphertexts is not None:
            tweak = None if head.tweaks is None else head.tweaks[0]
            self.known = head.plaintexts[0], head.ciphertexts[0], tweak
        skip_fixed = not keep_fixed and _has_fixed_class(head)
        self.steps: list[Step] = []
        for step in steps:
            self.steps.append(step if fitted else step.fit(head.traces, head.lengths))
            head = _stepped(head, self.steps[-1])
            if not len(head):
                raise InputError(
                    f"no traces remain: {step} rejects all of the first "
                    f"{min(self.count, _FITTING_TRACES)}; loosen it"
                )
        self.head = head
        """The first traces, preprocessed."""
        self._reader = _Reader(tuple(self.steps), rows, skip_fixed, secrets)
        self.samples: int = head.traces.shape[1] if steps else data.samples
        self.window = check_window(window) or (0, self.samples)
        if self.window[1] > self.samples:
            raise InputError(
                f"window {self.window[0]}:{self.window[1]} runs past the traces, "
                f"which have {self.samples} samples"
            )

    def cipher(self, cipher: str | Cipher | None) -> Cipher:
        return cipher if isinstance(cipher, Cipher) else self._data.cipher(cipher)

    def described_steps(self) -> list[dict[str, Any]]:
        return [*getattr(self.raw, "steps", ()), *(step.to_json() for step in self.steps)]

    @cached_property
    def filler(self) -> Array:
        """(samples,) a typical value of each sample, to stand in past the end of a short trace."""
        traces = self.head.traces
        present = np.arange(traces.shape[1]) < self.head.lengths[:, None]
        sums, counts = np.where(present, traces, 0).sum(axis=0, dtype=float), present.sum(axis=0)
        means = np.where(counts, sums / np.maximum(counts, 1), sums.sum() / max(counts.sum(), 1))
        return np.asarray(means if traces.dtype.kind == "f" else np.rint(means), traces.dtype)

    def batches(self, task: str, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        """What remains of traces `start` to `stop` - 1."""
        rows = slice(start, self.count if stop is None else min(stop, self.count))
        kept = 0
        with progress_bar(self._progress, task, rows.stop - start) as bar:
            for read, batch in self._reader.read(self.raw, rows):
                if len(batch):
                    yield batch
                kept += len(batch)
                bar.update(read)
        self._account(rows, kept)

    def fold(
        self,
        task: str,
        new: Callable[[], Accumulator],
        feed: Callable[[Accumulator, Batch], None],
        start: int = 0,
    ) -> Accumulator:
        """A `new` accumulator, fed all traces from `start`. Both functions may go to workers."""
        if self._cluster is None:
            accumulator = new()
            for batch in self.batches(task, start):
                feed(accumulator, batch)
            return accumulator
        total, kept, rows = new(), 0, slice(start, self.count)
        job = partial(_fold_part, self._reader, new, feed)
        with progress_bar(self._progress, task, self.count - start) as bar:
            for read, (part, count) in run_on_cluster(self._cluster, job, self.raw, rows):
                total.merge(part)
                kept += count
                bar.update(read)
        self._account(rows, kept)
        return total

    def _account(self, rows: slice, kept: int) -> None:
        if not kept:
            raise InputError(f"no traces remain of {rows.start}:{rows.stop} after preprocessing")
        if rows.stop - rows.start < self.count or self._reader.skip_fixed:
            return
        if self.count - kept != self.rejected:
            self.rejected = self.count - kept
            _log.warning("preprocessing rejected %d of %d traces", self.rejected, self.count)


def _fold_part(
    reader: _Reader,
    new: Callable[[], Accumulator],
    feed: Callable[[Accumulator, Batch], None],
    source: Batch | Path,
    rows: slice,
) -> tuple[Accumulator, int]:
    accumulator, kept = new(), 0
    for _, batch in reader.read(source, rows):
        if len(batch):
            feed(accumulator, batch)
        kept += len(batch)
    return accumulator, kept


def columns(batch: Batch, samples: Array) -> tuple[Array, Array]:
    """The traces at some ascending samples, and how many of those each one reaches."""
    reached = np.searchsorted(samples, batch.lengths)
    if samples[-1] - samples[0] == len(samples) - 1:
        return batch.traces[:, samples[0] : samples[-1] + 1], reached
    return batch.traces.take(samples, axis=1), reached


def filled(batch: Batch, samples: Array, filler: Array) -> Array:
    """The traces at some ascending samples, with `filler` in place of any padding."""
    traces, reached = columns(batch, samples)
    if reached.min() == len(samples):
        return traces
    return np.where(np.arange(len(samples)) < reached[:, None], traces, filler[samples])


@dataclass(frozen=True, kw_only=True)
class Preprocessed(Batch):
    """A `Batch` that remembers where it came from, and what was done to it."""

    cipher: str | None
    source: str
    limits: tuple[int, int] | None
    """The converter's range, while samples are still its codes; likewise `scale` and `offset`."""
    scale: float | None
    offset: float | None
    steps: list[dict[str, Any]] = field(default_factory=list)


def described(data: AttackSource, batches: Sequence[Batch]) -> Preprocessed:
    """Batches of `data` as one."""
    arrays = {
        f.name: np.concatenate([getattr(batch, f.name) for batch in batches])
        for f in fields(Batch)
        if getattr(batches[0], f.name) is not None
    }
    coded = data.raw if all(step.keeps_codes for step in data.steps) else None
    return Preprocessed(
        **arrays,
        cipher=getattr(data.raw, "cipher", None),
        source=data.origin,
        limits=getattr(coded, "limits", None),
        scale=getattr(coded, "scale", None),
        offset=getattr(coded, "offset", None),
        steps=data.described_steps(),
    )


def preprocess(source: Source, steps: Sequence[Step], *, progress: bool = False) -> Preprocessed:
    """Apply `steps` now, and give the traces that remain, with their inputs, in memory.

    An attack that is given `steps=` applies them as it reads, and needs no such copy.
    """
    data = AttackSource(source, steps, secrets=True, keep_fixed=True, progress=progress)
    return described(data, list(data.batches("preprocessing")))
