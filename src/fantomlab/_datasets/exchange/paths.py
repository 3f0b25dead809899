"""From the paths that a user names to trace sets, in order and known to belong together."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fantomlab._core import InputError, progress_bar
from fantomlab._datasets.exchange.formats import csv, raw
from fantomlab._datasets.exchange.formats.base import Request, TraceSet, some_names
from fantomlab._datasets.exchange.formats.registry import READERS, Format, format_of
from fantomlab._datasets.store.chunks import SAMPLE_TYPES

_MAX_SAMPLES = 1 << 27
_OPTIONS = ("channel", "variable", "traces_in", "data_layout", "decimal", "header", "dtype")
_NOT_DATA = re.compile(r"\..*|(readme|licen[cs]e)(\..*)?|thumbs\.db|desktop\.ini", re.IGNORECASE)


def natural_order(path: Path) -> list[tuple[str, int]]:
    """Sort key that puts trace2 before trace10."""
    parts = re.findall(r"(\D*)(\d*)", path.as_posix().casefold())
    return [(text, int(number or -1)) for text, number in parts]


def read_files(
    paths: Sequence[Path], request: Request, *, side_files: Collection[Path], progress: bool
) -> tuple[list[Path], list[str], list[TraceSet]]:
    """The files in the order used, the names of their formats, and their traces."""
    files = [file for path in paths for file in _expand(path, side_files)]
    if repeated := [path for path, n in Counter(map(Path.resolve, files)).items() if n > 1]:
        raise InputError(f"{repeated[0]} is named twice; repeated traces would bias every test")
    formats: dict[str, None] = {}
    sets = {}
    with progress_bar(progress, "reading", len(files), unit="files", delay=1) as bar:
        for file in files:
            reader = _reader_of(file, request)
            formats[reader.NAME] = None
            sets[file] = reader.read(file, request)
            for found in sets[file]:
                _check_traces(found)
            bar.update()
    numbered = len({re.sub(r"\d+", "0", file.as_posix()) for file in files}) == 1
    if numbered or all(sum(map(len, found)) == 1 for found in sets.values()):
        ordered = sorted(files, key=natural_order)
        if ordered != files:
            request.notice(f"files were taken in natural order: {some_names(ordered, 3)}")
        files = ordered
    if numbered:
        _notice_gaps(files, request)
    return files, list(formats), [found for file in files for found in sets[file]]


def _expand(path: Path, side_files: Collection[Path]) -> list[Path]:
    if not path.is_dir() or format_of(path) is not None:
        return [path]
    files = [
        file
        for file in sorted(path.iterdir(), key=natural_order)
        if file.is_file()
        and not _NOT_DATA.fullmatch(file.name)
        and file.resolve() not in side_files
    ]
    if not files:
        raise InputError(f"folder {path} holds no trace files; name the folder that does")
    for file in files:
        if not file.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{file} leads outside {path}, and is not followed; name it yourself")
    kinds = {"" if file.suffix[1:].isdecimal() else file.suffix.lower() for file in files}
    if len(kinds) > 1:
        raise InputError(
            f"folder {path} holds several kinds of file ({some_names(sorted(kinds))}); name the "
            f"traces, as in {path / ('*' + max(kinds))}"
        )
    return files


def _reader_of(path: Path, request: Request) -> Format:
    reader = format_of(path)
    if request.dtype is not None and reader in (None, csv):  # Any bytes can pass for text.
        reader = raw
    if reader is None:
        raise InputError(
            f"{path} is damaged, or in none of the formats that can be imported "
            f"({', '.join(sorted(known.NAME for known in READERS))}); unpack or convert it, "
            f"or {raw.HINT}"
        )
    for option in _OPTIONS:
        if getattr(request, option) is not None and option not in reader.OPTIONS:
            raise InputError(
                f"--{option.replace('_', '-')} does not apply to {path}, whose format is "
                f"{reader.NAME}; leave it out"
            )
    return reader


def _notice_gaps(files: list[Path], request: Request) -> None:
    keys = [[number for _, number in natural_order(file)] for file in files]
    varying = [numbers for numbers in zip(*keys, strict=True) if len(set(numbers)) > 1]
    if len(varying) == 1 and 0 < varying[0][-1] - varying[0][0] + 1 - len(files) < len(files):
        numbers = varying[0]
        gap = next(i for i in range(1, len(files)) if numbers[i] != numbers[i - 1] + 1)
        request.notice(f"the numbering has a gap between {files[gap - 1]} and {files[gap]}")


def _check_traces(found: TraceSet) -> None:
    count, samples = found.traces.shape
    if found.traces.dtype.name not in (*SAMPLE_TYPES, "float16"):
        raise InputError(
            f"{found.origin} holds {found.traces.dtype} values; samples must be integers or "
            "floats of up to 64 bits"
        )
    if not count or not samples:
        raise InputError(f"{found.origin} is empty: it holds {count} traces of {samples} samples")
    if samples > _MAX_SAMPLES:
        raise InputError(
            f"{found.origin} claims traces of {samples} samples, and the limit is {_MAX_SAMPLES}; "
            "cut them to the operation"
        )
    if not (math.isfinite(found.scale) and math.isfinite(found.offset) and found.scale):
        raise InputError(
            f"the header of {found.origin} is wrong: it gives scale {found.scale} and offset "
            f"{found.offset}; copy or save it again"
        )


def check_alike(sets: Sequence[TraceSet], *, ragged: bool) -> None:
    """Refuse files that cannot be parts of one campaign."""
    first = sets[0]
    for other in sets[1:]:
        if other.traces.shape[1] != first.traces.shape[1] and not ragged:
            raise InputError(
                f"the traces are ragged: {first.origin} has {first.traces.shape[1]} samples a "
                f"trace, and {other.origin} has {other.traces.shape[1]}; if both are traces, "
                "--ragged keeps each at its own length"
            )
        if other.fields.keys() != first.fields.keys():
            raise InputError(
                f"{first.origin} comes with {some_names(first.fields)}, and {other.origin} with "
                f"{some_names(other.fields)}; import them separately"
            )
        for name in ("channel", "unit", "sample_interval"):
            one, another = first.details.get(name), other.details.get(name)
            close = isinstance(one, float) and math.isclose(one, another or one, rel_tol=0.01)
            # Columns may be named after their traces, so only a scope's channels must agree.
            free = name == "channel" and not re.match(r"(?i)c(h|hannel)? ?\w$", str(one))
            if one and another and one != another and not close and not free:
                raise InputError(
                    f"{first.origin} has {name.replace('_', ' ')} {one}, and {other.origin} has "
                    f"{another}; import them separately"
                )
