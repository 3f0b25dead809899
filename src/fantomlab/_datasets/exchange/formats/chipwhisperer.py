"""ChipWhisperer projects: a .cwp that lists segments, each a .cfg and some .npy files."""

import posixpath
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, first_bytes, some_names
from fantomlab._datasets.exchange.formats.description import DESCRIPTION, Description
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray, RowView
from fantomlab._datasets.exchange.formats.names import axes_in
from fantomlab._datasets.exchange.formats.npy import open_npy, require_npy
from fantomlab._datasets.exchange.formats.npz import write_npy
from fantomlab._datasets.exchange.formats.outgoing import Outgoing
from fantomlab._datasets.exchange.formats.tree import ZIP_MAGIC, Tree, zip_members
from fantomlab._datasets.store.header import ARRAYS

NAME = "chipwhisperer"
OPTIONS = ()

_PROJECT, _SEGMENT = "[Trace Management]", "[Trace Config]"
_STOCK = {"traces": "traces", "plaintexts": "textin", "ciphertexts": "textout", "keys": "keylist"}
_SEGMENT_TRACES = 10_000
_MAX_TEXT_BYTES = 1 << 22


def _file_of(name: str) -> str:
    """ChipWhisperer ignores the files that an export adds for the arrays that it does not know."""
    return _STOCK.get(name, name if name in ARRAYS else f"field_{name}") + ".npy"


def recognises(path: Path, head: bytes) -> bool:
    if path.is_dir() or head.startswith(ZIP_MAGIC):
        return bool(_entry_points(path))
    sections = re.search(rb"(?m)^(\xef\xbb\xbf)?\[Trace (Management|Config)\]", head)
    return bool(sections) or _config_beside(path) is not None


def _entry_points(root: Path) -> list[str]:
    if root.is_dir():
        files = [*root.iterdir(), *root.glob("traces/config_*.cfg")]
        names = sorted(file.relative_to(root).as_posix() for file in files)
    else:
        names = list(zip_members(root))
    return [name for name in names if name.lower().endswith(".cwp")] or [
        name for name in names if re.search(r"(^|/)config_[^/]*\.cfg$", name)
    ]


def _config_beside(path: Path) -> Path | None:
    """A project's traces.npy has spare rows, so it is never read without its .cfg."""
    config = path.with_name(f"config_{path.name.removesuffix('traces.npy')}.cfg")
    return config if path.name.endswith("traces.npy") and config.is_file() else None


def read(path: Path, request: Request) -> list[TraceSet]:
    if path.is_dir() or zipfile.is_zipfile(path):
        tree, names = Tree(path, request), _entry_points(path)
    else:
        path = (_config_beside(path) or path).resolve()
        tree, names = Tree(path.parent, request), [path.name]
    if len(names) != 1:
        raise InputError(
            f"{path} holds several projects or saves ({some_names(names)}); name the file you mean"
        )
    text, entries = _read_entries(tree, names[0])
    if _PROJECT not in text:
        return [_read_segment(tree, names[0], request)]
    segments = []
    for key, value in entries.items():
        if match := re.fullmatch(r"tracefile(\d+)", key):
            if entries.get(f"enabled{match[1]}", "true").lower() in ("true", "1", "yes"):
                segments.append((int(match[1]), value.replace("\\", "/")))
            else:
                request.notice(f"segment {match[1]} is disabled in {names[0]}, and was left out")
    folder = posixpath.dirname(names[0])
    found = [_read_segment(tree, posixpath.join(folder, n), request) for _, n in sorted(segments)]
    if not any(map(len, found)):
        raise InputError(f"project {tree.label(names[0])} lists no traces; was it saved?")
    return [segment for segment in found if len(segment)]


def _read_text(path: Path) -> str:
    return first_bytes(path, _MAX_TEXT_BYTES).decode("utf-8-sig", "replace")


def _read_entries(tree: Tree, name: str) -> tuple[str, dict[str, str]]:
    text = _read_text(tree.require(name))
    pairs = [line.partition("=") for line in text.splitlines() if "=" in line]
    return text, {key.strip().lower(): value.strip().strip("\"'") for key, _, value in pairs}


def _read_segment(tree: Tree, name: str, request: Request) -> TraceSet:
    _, entries = _read_entries(tree, name)
    if "prefix" not in entries or not re.fullmatch("[0-9]{1,18}", entries.get("numtraces", "")):
        raise InputError(f"{tree.label(name)} is damaged: it must give a prefix and numTraces")
    count = int(entries["numtraces"])
    if not count:
        return TraceSet(origin=tree.label(name), traces=np.empty((0, 0)))
    prefix = posixpath.join(posixpath.dirname(name), entries["prefix"].replace("\\", "/"))
    origin = tree.label(prefix + _file_of("traces"))
    traces = require_npy(tree.require(prefix + _file_of("traces")), origin)
    samples = entries.get("numpoints", "0")
    if (
        len(traces.shape) != 2
        or traces.shape[0] < count
        or samples not in ("0", str(traces.shape[1]))
    ):
        raise InputError(
            f"{tree.label(name)} claims {count} traces of {samples} samples, but {origin} has "
            f"shape {traces.shape}; copy the whole project again"
        )
    noted = tree.file(f"{prefix}{DESCRIPTION}.json")
    description = None if noted is None else Description.parse(_read_text(noted))
    fields: dict[str, LazyArray] = {}
    for role in [*ARRAYS, *(description.fields if description else ())]:
        ending = _file_of(role)
        if role == "traces":
            continue
        # Every save writes both texts, so a missing one was lost on the way.
        find = tree.require if role in ("plaintexts", "ciphertexts") else tree.file
        if (file := find(prefix + ending)) is None:
            continue
        array = open_npy(file, tree.label(prefix + ending))
        if array is None:
            request.notice(f"the project's {role} are pickled objects, which are never loaded")
        elif 0 not in array.shape:
            fields[role] = array
    return TraceSet(
        origin=origin,
        traces=RowView(traces, (count, traces.shape[1])),
        fields=fields,
        details=axes_in(entries),
        description=description,
    )


def write(data: Outgoing, path: Path) -> None:
    if re.search(r"""[=#,'"]|^\s""", path.stem):
        raise InputError(
            f"ChipWhisperer cannot open a project named {path.stem!r}; use a plain name"
        )
    folder = path.with_name(f"{path.stem}_data") / "traces"
    folder.mkdir(parents=True)
    data.put_input_first()
    lines = [_PROJECT]
    for number, start in enumerate(range(0, len(data), _SEGMENT_TRACES)):
        prefix = f"segment{number}_"
        _write_segment(data, folder, prefix, start, min(start + _SEGMENT_TRACES, len(data)))
        lines += [
            f"tracefile{number} = {folder.parent.name}/traces/config_{prefix}.cfg",
            f"enabled{number} = True",
        ]
    lines += [
        "[ChipWhisperer]",
        "[[General Settings]]",
        f'Project Name = "{path.stem}"',
        "Project File Version = 1.00",
        "Project Author = Unknown",
        "Program Name = fantomlab",
        'Program Version = ""',
    ]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _write_segment(data: Outgoing, folder: Path, prefix: str, start: int, stop: int) -> None:
    for name in dict.fromkeys([*_STOCK, *data.arrays]):
        ending = _file_of(name)
        if name in data.arrays:
            array = data.arrays[name]
            with (folder / f"{prefix}{ending}").open("wb") as file:
                shape = (stop - start, *array.shape[1:])
                write_npy(file, shape, array.dtype, data.blocks(name, start, stop))
        else:  # ChipWhisperer needs the file; rows of no bytes invent nothing.
            np.save(folder / f"{prefix}{ending}", np.empty((stop - start, 0), np.uint8))
    if "keys" in data.arrays:
        np.save(folder / f"{prefix}knownkey.npy", data.arrays["keys"][start])
    (folder / f"{prefix}{DESCRIPTION}.json").write_text(data.description, encoding="utf-8")
    entries = {
        "format": "native",
        "numTraces": stop - start,
        "numPoints": data.samples,
        "prefix": prefix,
        "scopeSampleRate": data.info.sample_rate or 0,
        "notes": f"{data.info.source} traces",
    }
    lines = [_SEGMENT, *(f"{key} = {value}" for key, value in entries.items())]
    (folder / f"config_{prefix}.cfg").write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_zip(data: Outgoing, path: Path) -> None:
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as name,
        zipfile.ZipFile(path, "x") as archive,
    ):
        folder = Path(name)
        write(data, folder / f"{path.stem}.cwp")
        for file in sorted(folder.rglob("*")):
            if file.is_file():
                archive.write(file, file.relative_to(folder))
                file.unlink()
