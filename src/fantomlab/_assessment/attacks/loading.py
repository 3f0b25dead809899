"""`fantomlab.load`: what fantomlab saved, read without pickle."""

import os
from pathlib import Path

import numpy as np

from fantomlab._assessment.attacks.archive import read_archive
from fantomlab._assessment.attacks.profile_files import PROFILE_VERSION, read_profile
from fantomlab._assessment.attacks.profiled import Profile
from fantomlab._core import FantomlabError, InputError, check_type

_READERS = {"profile": (PROFILE_VERSION, read_profile)}
_MOST_BYTES = 2 << 30
_ZIP_START = b"PK\3\4"


def load(path: str | os.PathLike[str]) -> Profile:
    """Read what `Profile.save` wrote. Nothing in the file is run, and nothing unpickled."""
    check_type("path", path, str | os.PathLike, "text or a path")
    data = _contents(Path(path))
    try:
        content = read_archive(data)
        kind, version = content["kind"], content["version"]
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


def _contents(path: Path) -> bytes:
    if not path.is_file():
        hint = "; open a dataset with open_dataset" if path.is_dir() else ""
        raise InputError(f"{path} is no file{hint}")
    with path.open("rb") as file:
        if file.read(len(_ZIP_START)) != _ZIP_START:
            raise InputError(f"{path} is no file of Profile.save; pickles are never loaded")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than the {_MOST_BYTES >> 30} GiB that load reads")
    return path.read_bytes()
