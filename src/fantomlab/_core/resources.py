"""Where the files that ship with the lab are, in a wheel or in a checkout."""

import hashlib
from functools import cache
from pathlib import Path

_LIBRARY = Path(__file__).resolve().parents[1]


def resource(name: str) -> Path:
    """The shipped folder `name`: "firmware", "notebooks" or "datasets"."""
    bundled = _LIBRARY / "_data" / name
    return bundled if bundled.is_dir() else _LIBRARY.parents[1] / name


@cache
def source_digest(*packages: str) -> str:
    """A hash of these packages' code, for caches whose entries depend on it."""
    digest = hashlib.sha256()
    for package in packages:
        paths = sorted((_LIBRARY / package).rglob("*.py"))
        if not paths:
            raise FileNotFoundError(f"fantomlab has no package {package}; install it again")
        for path in paths:
            digest.update(path.read_bytes())
    return digest.hexdigest()
