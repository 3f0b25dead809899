"""What a user hands to a test or an attack: traces, a window and a cipher."""

import os
from collections.abc import Mapping
from typing import NoReturn

from fantomlab._analysis import Window, check_window
from fantomlab._catalogue import get_model
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, InputError
from fantomlab._datasets import Batch, Recorded, open_dataset

Data = str | os.PathLike[str] | Recorded


def open_source(data: Data) -> Recorded:
    source = open_dataset(data) if isinstance(data, str | os.PathLike) else data
    if not isinstance(source, Recorded):
        raise InputError(
            f"source must be a dataset, its path, a view or a batch, not {type(source).__name__}; "
            "make one of plain arrays with fantomlab.from_arrays"
        )
    if not len(source):
        raise InputError("the source holds no traces")
    if isinstance(source, Batch):
        source.check_rows()
    return source


def window_within(window: Window | None, samples: int) -> Window:
    start, stop = check_window(window) or (0, samples)
    if stop > samples:
        raise InputError(
            f"window {start}:{stop} runs past the traces, which have {samples} samples"
        )
    return start, stop


def cipher_model(cipher: str | Cipher | None) -> Cipher:
    if cipher is None:
        raise InputError("these traces do not name their cipher; give one, as in --cipher aes128")
    return cipher if isinstance(cipher, Cipher) else get_model(cipher)


class GivenFields(dict[str, Array]):
    """A batch's fields for a user's function, which is told what there is if it asks amiss."""

    def __init__(self, fields: Mapping[str, Array], asker: str, *, attack: bool = False) -> None:
        super().__init__(fields)
        self._asker, self._attack = asker, attack

    def __missing__(self, name: str) -> NoReturn:
        secret = name in ("keys", "mask_seeds") or str(name).endswith("_shares")
        why = (
            "; an attack is given no keys, shares or mask seeds" if self._attack and secret else ""
        )
        raise InputError(
            f"{self._asker} asks for the field {name!r}, but gets {', '.join(self) or 'none'}{why}"
        )
