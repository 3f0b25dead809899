"""A file of plain values and arrays: an uncompressed zip of one JSON header and .npy members.

The zip's checksums show damage. As nothing is compressed, reading takes about the file's size.
"""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import InputError, publish, staging_folder

_HEADER = "fantomlab.json"
_PLAIN = (str, int, bool, type(None))


def write_archive(path: Path, content: Mapping[str, Any], *, overwrite: bool) -> None:
    data = archive_bytes(content)
    with staging_folder(path) as folder:
        (folder / "new").write_bytes(data)
        if overwrite and path.is_file():
            (folder / "new").replace(path.resolve())
        else:
            publish(folder / "new", path)


def archive_bytes(content: Mapping[str, Any]) -> bytes:
    """`content` holds numbers, text, None, bytes and arrays, in lists, tuples and dicts."""
    members: dict[str, bytes] = {}

    def member(suffix: str, data: bytes) -> str:
        members[name := f"{len(members)}.{suffix}"] = data
        return name

    def encoded(value: Any) -> Any:
        if type(value) in _PLAIN:  # nearly all
            return value
        match value:
            case Mapping():
                return {name: encoded(item) for name, item in value.items()}
            case list():
                return [encoded(item) for item in value]
            case tuple():
                return {"$tuple": encoded(list(value))}
            case bytes():
                return {"$bytes": member("bin", value)}
            case np.generic():
                return encoded(value.item())
            case float() if not math.isfinite(value):
                return {"$float": str(value)}
            case None | str() | int() | float():
                return value
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return {"$array": member("npy", buffer.getvalue())}

    # Without indentation, with which `json` is ten times as slow.
    header = json.dumps(encoded(content), allow_nan=False).encode()
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in {_HEADER: header, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # undated, so equal content is equal
    return file.getvalue()


def read_archive(data: bytes) -> Any:
    """The inverse of `write_archive`. Anything else raises whatever its reader raises."""
    archive, used = open_stored(data), set()

    def member(name: str) -> bytes:
        if name in used:
            raise InputError(f"its header names {name} twice")
        used.add(name)
        return archive.read(name)

    def decoded(value: dict[str, Any]) -> Any:
        match value:
            case {"$tuple": items}:
                return tuple(items)
            case {"$bytes": name}:
                return member(name)
            case {"$float": text}:
                return float(text)
            case {"$array": name}:
                array = np.lib.format.read_array(io.BytesIO(member(name)), allow_pickle=False)
                if array.dtype.kind not in "biuf":
                    raise InputError(f"{name} holds {array.dtype}, not numbers")
                return array
        return value

    return json.loads(member(_HEADER), object_hook=decoded)


def open_stored(data: bytes) -> zipfile.ZipFile:
    """A zip whose members cannot grow beyond its own size."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    packed = any(each.compress_type != zipfile.ZIP_STORED for each in members)
    if packed or sum(each.file_size for each in members) > len(data):
        raise InputError("its members are compressed")
    return archive
