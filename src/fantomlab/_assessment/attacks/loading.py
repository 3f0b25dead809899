"""`fantomlab.load`: what fantomlab saved, read without pickle."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._assessment.attacks.archive import read_archive
from fantomlab._assessment.attacks.profile_files import PROFILE_VERSION, read_profile
from fantomlab._assessment.journal.index import INDEX, RESULT
from fantomlab._assessment.journal.reading import read_record
from fantomlab._core import FantomlabError, InputError, Result, check_type

_READERS = {"profile": (PROFILE_VERSION, read_profile)}
_MOST_BYTES = 2 << 30
_ZIP_START = b"PK\3\4"


def load(path: str | os.PathLike[str]) -> Any:
    """Read the result in a record's folder, or a file of `Profile.save`.

    Nothing in them is run or unpickled, and nothing outside them is read.
    """
    check_type("path", path, str | os.PathLike, "text or a path")
    place = Path(path)
    if place.name in (RESULT, INDEX) and place.is_file():
        place = place.parent
    if place.is_dir():
        return _record(place)
    data = _contents(place)
    try:
        content = read_archive(data)
        kind, version = content["kind"], content["version"]
        if kind == "record":
            raise InputError("it is a part of a record; load the folder")
        if kind not in _READERS or version not in range(1, _READERS[kind][0] + 1):
            raise InputError(
                f"it is version {version!r} of a {kind}, which this release cannot read; "
                "update fantomlab"
            )
        with np.errstate(all="ignore"):
            return _READERS[kind][1](content)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from None
    except FantomlabError:
        raise
    except Exception as error:  # zipfile, NumPy, skops and scikit-learn each have their own
        raise InputError(
            f"{path} is damaged, or no file of Profile.save ({type(error).__name__}: {error})"
        ) from error


def _record(folder: Path) -> Result:
    try:
        with np.errstate(all="ignore"):
            return read_record(folder)
    except InputError as error:
        foreign = not (folder / RESULT).exists() and not (folder / INDEX).exists()
        hint = "; open a dataset with open_dataset, or list records with runs" if foreign else ""
        raise InputError(f"cannot load {folder}: {error}{hint}") from None
    except Exception as error:  # A stranger's record may hold anything, anywhere.
        raise InputError(
            f"cannot load {folder}: it is damaged ({type(error).__name__}: {error})"
        ) from error


def _contents(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is no file or folder")
    with path.open("rb") as file:
        if file.read(len(_ZIP_START)) != _ZIP_START:
            raise InputError(f"{path} is no file of Profile.save; pickles are never loaded")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than the {_MOST_BYTES >> 30} GiB that load reads")
    return path.read_bytes()
