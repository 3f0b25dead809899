"""Writing a dataset so that no failure loses a committed trace.

A commit puts the chunks on disk, then each array's shape, then the header with the new count.
Every file is flushed under a scratch name and renamed into place, and a rewritten chunk keeps its
earlier rows. So at any instant the header describes traces that are all there.
"""

import json
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from uuid import uuid4

import filelock
import msgspec
import numpy as np

from fantomlab._core import (
    Array,
    FantomlabError,
    InputError,
    ordered_map,
    publish,
    refuse_existing,
    staging_folder,
    sync_folder,
)
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.source import recorded_revision
from fantomlab._datasets.store.chunks import METADATA, ChunkedArray, bytes_of, checksum
from fantomlab._datasets.store.dataset import Dataset
from fantomlab._datasets.store.header import Header
from fantomlab._datasets.store.layout import (
    Rows,
    check_same_kinds,
    chunks_of,
    plan_layout,
    stored_rows,
    version_for,
)

_COMMIT_BYTES = 64 << 20
_COMMIT_SECONDS = 1.0
_CHUNKS_AT_ONCE = 4
"""In a large commit, so that their waits for the disk overlap."""
# Zarr readers warn of unknown files in a group, but ignore them in an array's folder.
_LOCK = Path("lengths", "writer.lock")
_SCRATCH = Path("lengths", "writer.scratch")


@dataclass(frozen=True)
class _State:
    """Replaced in one assignment, so that Ctrl-C never finds the writer half updated."""

    header: Header
    layout: dict[str, ChunkedArray]
    pending: tuple[Rows, ...] = ()
    pending_traces: int = 0
    pending_bytes: int = 0


class DatasetWriter:
    """Appends traces to a dataset. Get one from `create` or `resume`, and use it in a `with`."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        Header.read(path)
        (self.path / _LOCK).parent.mkdir(exist_ok=True)
        # The system drops this lock when its process dies, so it cannot go stale.
        self._lock = filelock.FileLock(self.path / _LOCK, timeout=0, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"dataset {path} is being written by another writer; wait for it, or stop it"
            ) from None
        self._state = _State(Header.read(path), {})
        self._committed_at = time.monotonic()

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        *,
        source: str,
        cipher: str | None = None,
        scale: float = 1.0,
        offset: float = 0.0,
        limits: Sequence[float] | None = None,
        sample_rate: float | None = None,
        units: str | None = None,
        steps: Sequence[Mapping[str, Any]] = (),
        doubts: Sequence[str] = (),
        provenance: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Start a dataset. `settings` holds everything that must be equal for `resume`."""
        path = Path(path)
        refuse_existing(path, "choose another name, or resume it if it is an unfinished capture")
        described: dict[str, Any] = {
            "source": source,
            "cipher": cipher,
            "scale": scale,
            "offset": offset,
            "limits": limits,
            "sample_rate": sample_rate,
            "units": units,
            "steps": [dict(step) for step in steps],
            "doubts": doubts,
        }
        described |= {"provenance": dict(provenance or {}), "settings": dict(settings or {})}
        attributes = {name: as_json(value, name) for name, value in described.items()}
        try:
            header = msgspec.convert(
                attributes | {"committed": 0, "samples": 0, "arrays": []}, Header
            )
        except msgspec.ValidationError as error:
            raise InputError(f"cannot create dataset {path}: {error}") from None
        try:
            with staging_folder(path) as folder:
                (folder / _SCRATCH).parent.mkdir()
                _put(folder, folder / METADATA, _encode(header.metadata()))
                sync_folder(folder)
                publish(folder, path)
        except OSError as error:
            raise FantomlabError(f"cannot create dataset {path}: {error.strerror}") from error
        return cls(path)

    @classmethod
    def resume(cls, path: str | os.PathLike[str], *, settings: Mapping[str, Any]) -> Self:
        """Go on after the last committed trace, having checked the settings and every chunk."""
        writer = cls(Path(path))
        try:
            header = writer._state.header
            differences = list(_differences(header.settings, as_json(dict(settings), "settings")))
            if differences:
                raise InputError(
                    f"cannot resume {path} with other settings: {'; '.join(differences)}; "
                    "use the same settings, or start a new dataset"
                )
            Dataset(path).verify()
            layout = {
                name: ChunkedArray.open(writer.path / name, header.committed)
                for name in header.arrays
            }
            writer._state = _State(header, layout)
            with writer._reporting_disk_errors():
                writer._drop_uncommitted()
        except BaseException:
            writer._lock.release()
            raise
        return writer

    def __len__(self) -> int:
        """Traces appended so far, committed or not."""
        state = self._state
        return state.header.committed + state.pending_traces

    @property
    def provenance(self) -> dict[str, Any]:
        return dict(self._state.header.provenance)

    def append(self, batch: Batch) -> None:
        """Add a copy of `batch`. Commits once a second has passed or 64 MB are waiting."""
        self._require_open()
        rows = stored_rows(batch)
        if not len(batch):
            return
        state = self._state
        own = recorded_revision(state.header.source, state.header.provenance)
        if own and batch.model_revision not in (None, own):
            raise InputError(
                f"dataset {self.path} holds traces of model revision {own}, and these are of "
                f"revision {batch.model_revision}; start a new dataset"
            )
        if state.layout:
            kinds = {name: (a.dtype, a.chunk_shape[1:]) for name, a in state.layout.items()}
            check_same_kinds(rows, kinds)
        elif state.pending:
            check_same_kinds(rows, {n: (a.dtype, a.shape[1:]) for n, a in state.pending[0].items()})
        state = self._state = replace(
            state,
            pending=(*state.pending, rows),
            pending_traces=state.pending_traces + len(batch),
            pending_bytes=state.pending_bytes + sum(array.nbytes for array in rows.values()),
        )
        overdue = time.monotonic() - self._committed_at >= _COMMIT_SECONDS
        if overdue or state.pending_bytes >= _COMMIT_BYTES:
            self.commit()

    def update_provenance(self, entries: Mapping[str, Any]) -> None:
        """Add or replace entries. They are stored with the next commit."""
        self._require_open()
        state = self._state
        provenance = state.header.provenance | as_json(dict(entries), "provenance")
        self._state = replace(state, header=replace(state.header, provenance=provenance))

    def add_doubts(self, doubts: Sequence[str]) -> None:
        """Reasons that came up while writing. They are stored with the next commit."""
        self._require_open()
        state = self._state
        doubts = tuple(dict.fromkeys([*state.header.doubts, *doubts]))
        self._state = replace(state, header=replace(state.header, doubts=doubts))

    def commit(self) -> None:
        """Make everything appended so far durable. If this fails, it can be called again."""
        self._require_open()
        state = self._state
        header, layout = state.header, state.layout
        with self._reporting_disk_errors():
            if state.pending:
                layout = layout or plan_layout(self.path, state.pending)
                header = replace(
                    header,
                    version=max(header.version, version_for(layout)),
                    committed=len(self),
                    samples=max(header.samples, *(r["traces"].shape[1] for r in state.pending)),
                    arrays=list(layout),
                )
                self._write_chunks(layout)
                self._write_shapes(header, layout)
            _put(self.path, self.path / METADATA, _encode(header.metadata()))
            sync_folder(self.path)
        self._state = _State(header, layout)
        self._committed_at = time.monotonic()

    def close(self) -> None:
        """Commit, and let another writer in."""
        if self._lock.is_locked:
            try:
                self.commit()
            finally:
                self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self.close()
        except FantomlabError as failure:
            if error is None:
                raise
            if not isinstance(error.__cause__, OSError):
                logging.getLogger(__name__).warning("%s", failure)

    def _require_open(self) -> None:
        if not self._lock.is_locked:
            raise FantomlabError(f"the writer of {self.path} is closed; resume it to add more")

    @contextmanager
    def _reporting_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FantomlabError(
                f"cannot write to dataset {self.path}: {error.strerror or error}; its first "
                f"{self._state.header.committed} traces are safe, so make room and resume"
            ) from error

    def _write_chunks(self, layout: dict[str, ChunkedArray]) -> None:
        def draft(placed: tuple[Path, Array]) -> tuple[Path, Path]:
            path, chunk = placed
            # Never the same name twice: after Ctrl-C, a thread may write on into the next commit.
            scratch = self.path / f"{_SCRATCH}-{uuid4().hex}"
            _write_durably(scratch, bytes_of(chunk), checksum(chunk))
            return scratch, path

        threads = _CHUNKS_AT_ONCE if 2 * self._state.pending_bytes >= _COMMIT_BYTES else 1
        drafts = ordered_map(draft, self._chunks(layout), threads, _CHUNKS_AT_ONCE - 1)
        try:
            with closing(drafts):  # type: ignore[type-var]
                for scratch, path in drafts:
                    _replace(scratch, path)
        except BaseException:
            self._drop_scratch()
            raise

    def _drop_scratch(self) -> None:
        for scratch in list(self.path.glob(f"{_SCRATCH}*")):
            scratch.unlink()

    def _chunks(self, layout: dict[str, ChunkedArray]) -> Iterator[tuple[Path, Array]]:
        state = self._state
        committed = state.header.committed
        for name, array in layout.items():
            array.folder.mkdir(exist_ok=True)
            parts = [rows[name] for rows in state.pending]
            if committed % array.rows:
                parts.insert(0, self._last_rows(name, committed % array.rows))
            yield from chunks_of(array, parts, committed // array.rows)

    def _last_rows(self, name: str, count: int) -> Array:
        stop = self._state.header.committed
        return Dataset(self.path)._arrays[name][stop - count : stop]

    def _write_shapes(self, header: Header, layout: dict[str, ChunkedArray]) -> None:
        for name, array in layout.items():
            row_shape = (header.samples,) if name == "traces" else array.chunk_shape[1:]
            metadata = array.metadata((header.committed, *row_shape))
            _put(self.path, array.folder / METADATA, _encode(metadata))
            sync_folder(array.folder)
        sync_folder(self.path)

    def _drop_uncommitted(self) -> None:
        """Remove what an interrupted commit left, so that plain Zarr readers never meet it."""
        header, layout = self._state.header, self._state.layout
        self._drop_scratch()
        for name in (folder.name for folder in self.path.iterdir() if folder.is_dir()):
            if name not in layout:
                (self.path / name / METADATA).unlink(missing_ok=True)
            for path in (self.path / name).glob("c.*"):
                position = path.name.split(".")[1:]
                if all(map(str.isdecimal, position)) and self._is_uncommitted(name, position):
                    path.unlink()
        self._write_shapes(header, layout)

    def _is_uncommitted(self, name: str, position: list[str]) -> bool:
        array = self._state.layout.get(name)
        if array is None:
            return True
        rows = self._state.header.committed - int(position[0]) * array.rows
        if name == "traces" and 0 < rows < array.rows:
            longest = int(self._last_rows("lengths", rows).max())
            return int(position[1]) * array.chunk_shape[1] >= max(longest, 1)
        return rows <= 0


def _write_durably(path: Path, *parts: bytes | memoryview) -> None:
    with path.open("wb") as file:
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())


def _put(dataset: Path, path: Path, content: bytes) -> None:
    scratch = dataset / _SCRATCH
    try:
        _write_durably(scratch, content)
        _replace(scratch, path)
    except OSError:
        scratch.unlink(missing_ok=True)
        raise


def _replace(scratch: Path, path: Path) -> None:
    # Windows refuses to replace a file during the moment in which a reader has it open.
    for _ in range(100 if os.name == "nt" else 0):
        try:
            scratch.replace(path)
            return
        except PermissionError:
            time.sleep(0.02)
    scratch.replace(path)


def _encode(metadata: dict[str, Any]) -> bytes:
    return json.dumps(metadata, indent=1).encode() + b"\n"


def as_json(value: Any, name: str) -> Any:
    """`value` as it will read back from disk: lists for tuples, Python numbers for NumPy's."""

    def plain(item: object) -> object:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        if isinstance(item, Path):
            return str(item)
        raise TypeError(f"found a {type(item).__name__}")

    try:
        return json.loads(json.dumps(value, allow_nan=False, default=plain))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be finite JSON data: {error}") from None


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        before, now = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(now, dict):
            yield from _differences(before, now, f"{prefix}{name}.")
        elif before != now:
            yield f"{prefix}{name} was {before!r} and is now {now!r}"
