"""The attributes of a dataset's group. Replacing them is what commits traces."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from fantomlab._core import InputError
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.chunks import METADATA, DamagedDatasetError

FORMAT = "fantomlab-dataset"
VERSION = 1
SOURCES = ("emulated", "measured", "imported")
ARRAYS = tuple(field.name for field in fields(Batch))


@dataclass(frozen=True, kw_only=True)
class Header:
    committed: int
    samples: int
    arrays: list[str]
    source: str
    cipher: str | None
    scale: float
    offset: float
    limits: list[float] | None
    provenance: dict[str, Any]
    settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Header":
        if not path.exists():
            raise InputError(f"dataset {path} does not exist")
        if not (path / METADATA).is_file():
            raise InputError(
                f"{path} is not a dataset (a folder with a {METADATA}); "
                "bring other trace files in with `fantomlab import`"
            )
        try:
            attributes = json.loads((path / METADATA).read_bytes())["attributes"]
            kind, version = attributes.get("format"), attributes.get("version")
            if kind != FORMAT:
                raise InputError(
                    f"{path} is a Zarr store of another program; bring it in with "
                    "`fantomlab import`"
                )
            if version > VERSION:
                raise InputError(
                    f"dataset {path} has format version {version}, and this fantomlab reads up "
                    f"to version {VERSION}; upgrade fantomlab"
                )
            header = cls(**{field.name: attributes[field.name] for field in fields(cls)})
            if header._is_sound():
                return header
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise DamagedDatasetError(
            f"dataset {path} is damaged: its {METADATA} cannot be read; restore it from a copy"
        )

    def _is_sound(self) -> bool:
        return (
            all(type(count) is int and count >= 0 for count in (self.committed, self.samples))
            and all(isinstance(number, int | float) for number in (self.scale, self.offset))
            and set(self.arrays) <= set(ARRAYS)
            and (not self.committed or {"traces", "lengths"} <= set(self.arrays))
            and self.source in SOURCES
            and isinstance(self.cipher, str | None)
            and (self.limits is None or len(self.limits) == 2)
            and isinstance(self.provenance, dict)
            and isinstance(self.settings, dict)
        )

    def metadata(self) -> dict[str, Any]:
        attributes = {"format": FORMAT, "version": VERSION, **asdict(self)}
        return {"zarr_format": 3, "node_type": "group", "attributes": attributes}
