"""What a user hands to a test or an attack: traces, a window and a cipher."""

import os

from fantomlab._analysis import Window, check_window
from fantomlab._catalogue import get_model
from fantomlab._ciphers import Cipher
from fantomlab._core import InputError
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
