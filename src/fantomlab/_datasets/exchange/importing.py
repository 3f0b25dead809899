"""Other programs' trace files into a dataset."""

import json
import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fantomlab._catalogue import Reference, get_reference, reference_names
from fantomlab._ciphers import cipher_names, get_cipher
from fantomlab._core import (
    Array,
    BytesLike,
    FantomlabError,
    InputError,
    __version__,
    as_bytes,
    is_real,
    progress_bar,
    publish,
    refuse_existing,
    staging_folder,
)
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.exchange.fields import field_rows, one_per_trace, read_field
from fantomlab._datasets.exchange.formats.base import Request, TraceSet
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray
from fantomlab._datasets.exchange.paths import check_alike, read_files
from fantomlab._datasets.store.dataset import Dataset
from fantomlab._datasets.store.writer import DatasetWriter

PathLike = str | os.PathLike[str]

_BLOCK_BYTES = 16 << 20
_BLOCK_ROWS = 1 << 16
_LISTED_FILES = 100
_KNOWN_ANSWERS = 64


def import_traces(
    files: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    plaintexts: PathLike | Array | None = None,
    ciphertexts: PathLike | Array | None = None,
    keys: PathLike | Array | None = None,
    groups: PathLike | Array | None = None,
    key: BytesLike | None = None,
    cipher: str | None = None,
    channel: str | int | None = None,
    variable: str | None = None,
    traces_in: Literal["rows", "columns"] | None = None,
    data_layout: str | None = None,
    decimal: Literal[".", ","] | None = None,
    ragged: bool = False,
    limits: Sequence[float] | None = None,
    progress: bool = False,
) -> Dataset:
    """Copy trace files, whose format is found from their content, into a new dataset at `out`.

    The dataset appears only when it is complete. The options are those of `fantomlab import`:

    plaintexts, ciphertexts, keys, groups: a file or an array with one entry for each trace.
    key: one key for all traces.
    cipher: found by trial if the traces come with plaintexts, ciphertexts and keys.
    channel: the column of a CSV file, by name or counting from 1.
    variable: the array, or the HDF5 group, that holds the traces.
    traces_in: whether each row or each column of a matrix is a trace.
    data_layout: the data bytes of a TRS file, as in "plaintext:16,ciphertext:16".
    decimal: the decimal mark of a CSV file.
    ragged: accept files whose traces differ in length.
    limits: the lowest and highest sample that the converter can give, as the file holds them.
    """
    out = Path(out)
    paths = [Path(f) for f in ([files] if isinstance(files, str | os.PathLike) else files)]
    given = {"plaintexts": plaintexts, "ciphertexts": ciphertexts, "keys": keys, "groups": groups}
    if not paths:
        raise InputError("name at least one trace file")
    if traces_in not in (None, "rows", "columns") or decimal not in (None, ".", ","):
        raise InputError('traces_in must be "rows" or "columns", and decimal "." or ","')
    stated = None if limits is None else _check_limits(limits)
    model = None if cipher is None else get_reference(cipher)
    if key is not None:
        if keys is not None:
            raise InputError("--key is one key for all traces and --keys one each; give only one")
        given["keys"] = as_bytes(key, "key", model.key_size if model else None).reshape(1, -1)
    refuse_existing(out)
    side_files = {Path(f).resolve() for f in given.values() if isinstance(f, str | os.PathLike)}
    try:
        with staging_folder(out) as folder, ExitStack() as cleanup:
            request = Request(
                scratch=folder,
                cleanup=cleanup,
                channel=None if channel is None else str(channel),
                variable=variable,
                traces_in=traces_in,
                data_layout=data_layout,
                decimal=decimal,
            )
            used, formats, sets = read_files(
                paths, request, side_files=side_files, progress=progress
            )
            stream = _join(sets, given, request, ragged=ragged, limits=stated)
            provenance = {
                "files": [file.name for file in used[:_LISTED_FILES]],
                "file_count": len(used),
                "format": ", ".join(formats),
                **{name: value for name, value in sets[0].details.items() if value},
                "fantomlab": __version__,
            }
            _write(stream, folder / "dataset", model, provenance, request, progress=progress)
            publish(folder / "dataset", out)
    except (OSError, FantomlabError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if isinstance(error, InputError) or not isinstance(cause, OSError):
            raise
        raise FantomlabError(f"cannot import into {out}: {cause}; nothing was kept") from error
    for text in request.notices:
        logging.getLogger(__name__).warning("%s", text)
    return Dataset(out)


def _check_limits(limits: Any) -> list[float]:
    ends = list(limits) if np.iterable(limits) else []
    if len(ends) != 2 or not all(map(is_real, ends)) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(f"limits must be (lowest sample, highest sample), not {limits!r}")
    return [float(end) for end in ends]


@dataclass(frozen=True)
class _Stream:
    """Trace sets end to end, with the fields that the user gave for all of them."""

    sets: list[TraceSet]
    given: dict[str, tuple[LazyArray, object]]
    exported: list[dict[str, Any]]
    dtype: np.dtype[Any]
    rescale: bool
    """The files' scales differ, so their codes mean different things and values are stored."""
    limits: list[float] | None

    def batches(self, most_rows: int = _BLOCK_ROWS) -> Iterator[Batch]:
        done = 0
        for part in self.sets:
            samples = part.traces.shape[1]
            step = min(most_rows, max(1, _BLOCK_BYTES // (samples * self.dtype.itemsize)))
            for start in range(0, len(part), step):
                stop = min(start + step, len(part))
                fields = {"lengths": np.full(stop - start, samples)}
                for role, table in part.fields.items():
                    fields[role] = field_rows(table[start:stop], role, part.origin)
                for role, (table, origin) in self.given.items():
                    fields[role] = field_rows(table[done + start : done + stop], role, origin)
                lengths = fields.pop("lengths")
                traces = self._samples(part, start, stop, lengths)
                yield Batch.of({"traces": traces, "lengths": lengths, **fields})
            done += len(part)

    def _samples(self, part: TraceSet, start: int, stop: int, lengths: Array) -> Array:
        traces = part.traces[start:stop].astype(self.dtype, copy=False)
        if self.dtype.kind == "f" and not np.isfinite(traces).all():
            wrong = ~np.isfinite(traces) & (np.arange(traces.shape[1]) < lengths[:, None])
            if wrong.any():
                row, sample = np.unravel_index(wrong.argmax(), wrong.shape)
                raise InputError(
                    f"trace {start + row}, sample {sample} of {part.origin} is "
                    f"{traces[row, sample]}; samples must be finite, so remove or repeat that trace"
                )
        return np.asarray(traces * part.scale + part.offset) if self.rescale else traces


def _join(
    sets: list[TraceSet],
    given: dict[str, Any],
    request: Request,
    *,
    ragged: bool,
    limits: list[float] | None,
) -> _Stream:
    count, samples = sum(map(len, sets)), sets[0].traces.shape[1]
    exported = [_restore_export(part) for part in sets]
    for part in sets:
        for role in [role for role in part.fields if given.get(role) is not None]:
            request.notice(f"the {role} that you gave replace those in the trace file")
            del part.fields[role]
        for role, table in part.fields.items():
            part.fields[role] = one_per_trace(table, role, part.origin, len(part), samples)
    check_alike(sets, ragged=ragged)
    tables: dict[str, tuple[LazyArray, object]] = {}
    for role, value in given.items():
        if isinstance(value, str | os.PathLike):
            table, origin = read_field(Path(value), role, request), str(value)
        elif value is not None:
            table, origin = np.atleast_1d(value), "the array given"
        else:
            continue
        tables[role] = one_per_trace(table, role, origin, count, samples), origin
    rescale = len({(part.scale, part.offset) for part in sets}) > 1
    dtype = np.result_type(*{part.traces.dtype.name for part in sets})
    if rescale:
        request.notice("the files differ in scale or offset, so float64 values were stored")
        dtype = np.dtype(np.float64)
    elif dtype == np.float16:
        dtype = np.dtype(np.float32)
    size = sum(len(part) * part.traces.shape[1] for part in sets) * dtype.itemsize
    request.require_room(size, f"the {count} traces of {sets[0].origin}")
    if limits is None:
        limits = None if rescale else sets[0].limits
    elif dtype.kind == "f":
        # A rail of 0.9 is a little less than that in float32, and must still be touched.
        widest = float(np.finfo(dtype).max)
        limits = np.clip(limits, -widest, widest).astype(dtype).tolist()
    else:
        limits = [math.ceil(limits[0]), math.floor(limits[1])]
        if limits[0] >= limits[1]:
            raise InputError(f"these samples are {dtype} codes; give --limits in codes too")
    return _Stream(sets, tables, exported, dtype, rescale, limits)


def _restore_export(part: TraceSet) -> dict[str, Any]:
    """Take back what `export_traces` noted in a file. Other programs' descriptions give {}."""
    try:
        noted: dict[str, Any] = json.loads(part.description or "")
        if noted["fantomlab_export"] != 1:
            return {}
        scale, offset = float(noted["scale"]), float(noted["offset"])
        if noted["limits"] is not None:
            low, high = map(float, noted["limits"])
            part.limits = [int(limit) if limit.is_integer() else limit for limit in (low, high)]
    except (ValueError, LookupError, TypeError):
        return {}
    part.scale, part.offset = scale, offset
    return noted


def _write(
    stream: _Stream,
    path: Path,
    model: Reference | None,
    provenance: dict[str, Any],
    request: Request,
    *,
    progress: bool,
) -> None:
    first, exported = stream.sets[0], stream.exported[0]
    if exported:
        provenance["exported_from"] = exported.get("provenance")
    if model is None and exported.get("cipher") in reference_names():
        model = get_reference(exported["cipher"])
    model = _settle_cipher(next(stream.batches(_KNOWN_ANSWERS)), model, request)
    emulated = any(noted.get("source") == "emulated" for noted in stream.exported)
    count = sum(map(len, stream.sets))
    mismatches: list[Array] = []
    with (
        DatasetWriter.create(
            path,
            source="emulated" if emulated else "imported",
            cipher=model.name if model else None,
            scale=1.0 if stream.rescale else first.scale,
            offset=0.0 if stream.rescale else first.offset,
            limits=stream.limits,
            provenance=provenance,
        ) as writer,
        progress_bar(progress, "importing", count, delay=1) as bar,
    ):
        for batch in stream.batches():
            if model is not None and (matches := _matches(batch, model)) is not None:
                mismatches.append(len(writer) + np.flatnonzero(~matches))
            writer.append(batch)
            bar.update(len(batch))
        if count > 1 and not batch.traces[-1].any():
            request.notice("the last trace is all zeros; it may be a spare row, not a measurement")
        if model is not None and mismatches:
            wrong = np.concatenate(mismatches)
            writer.update_provenance({"wrong_ciphertexts": len(wrong)})
            if len(wrong):
                request.notice(
                    f"{len(wrong)} of {count} ciphertexts, first that of trace {wrong[0]}, are not "
                    f"the {model.name} encryption of their plaintext and key; check the cipher, "
                    "the key and the order of the files"
                )


def _size_fault(batch: Batch, model: Reference) -> str | None:
    sizes = {"plaintexts": model.block_size, "ciphertexts": model.block_size}
    for role, size in (sizes | {"keys": model.key_size, "tweaks": model.tweak_size}).items():
        array = getattr(batch, role)
        if array is not None and array.shape[1] != size:
            return f"{model.name} has {role} of {size} bytes, but these have {array.shape[1]}"
    return None


def _matches(batch: Batch, model: Reference) -> Array | None:
    keys = batch.keys if model.key_size else b""
    if batch.plaintexts is None or batch.ciphertexts is None or keys is None:
        return None
    expected = model.encrypt(batch.plaintexts, keys, batch.tweaks)
    return np.asarray((expected == batch.ciphertexts).all(axis=1))


def _settle_cipher(batch: Batch, model: Reference | None, request: Request) -> Reference | None:
    if model is not None:
        if fault := _size_fault(batch, model):
            raise InputError(f"{fault}; correct them, or leave --cipher out")
        return model
    for candidate in map(get_cipher, cipher_names()):
        matches = None if _size_fault(batch, candidate) else _matches(batch, candidate)
        if matches is not None and matches.any():
            request.notice(f"the ciphertexts show that the cipher is {candidate.name}")
            return candidate
    if batch.plaintexts is not None:
        tried = batch.ciphertexts is not None and batch.keys is not None
        reason = "no known cipher gives these ciphertexts" if tried else "no --cipher was given"
        request.notice(f"{reason}, so an attack on this dataset must be told the cipher")
    return None
