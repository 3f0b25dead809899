"""Datasets and LS-designs for eShard's scared, which is imported only when these are called."""

import copy
from collections.abc import KeysView
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from fantomlab._ciphers import get_cipher
from fantomlab._core import Array, Bytes, InputError, import_extra
from fantomlab._datasets.exchange.formats.names import SINGULAR
from fantomlab._datasets.exchange.formats.outgoing import Outgoing
from fantomlab._datasets.source import Recorded


class _DatasetReader:
    """The reader interface of estraces, over some rows of a dataset."""

    def __init__(self, data: Outgoing) -> None:
        self._traces = data.arrays["traces"]
        self._fields = {data.label(n, SINGULAR): a for n, a in data.arrays.items() if n != "traces"}
        self._headers = {n: getattr(data.info, n) for n in ("source", "cipher")}
        self._headers |= {"scale": data.scale, "offset": data.offset}
        self._rows = np.arange(len(data))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"fantomlab reader of {len(self)} {self._headers['source']} traces"

    def __getitem__(self, key: Any) -> Self:
        part = copy.copy(self)
        part._rows = np.atleast_1d(self._rows[key])
        return part

    def fetch_samples(self, traces: Any, frame: Any = None) -> Array:
        rows = self._rows[np.atleast_1d(np.asarray(traces, np.int64))]
        if frame is None or frame is Ellipsis or isinstance(frame, slice):
            return self._traces[rows, frame if isinstance(frame, slice) else slice(None)]
        return self._traces._gather(rows, [np.atleast_1d(frame)])

    def fetch_metadatas(self, key: str, trace_id: int | None = None) -> Array:
        return self._fields[key][self._rows if trace_id is None else self._rows[trace_id]]

    def fetch_header(self, key: str) -> Any:
        return self._headers[key]

    def get_trace_size(self, trace_id: int) -> int:
        return self._traces.shape[1]

    @property
    def metadatas_keys(self) -> KeysView[str]:
        return self._fields.keys()

    @property
    def headers_keys(self) -> KeysView[str]:
        return self._headers.keys()


@cache
def _reader_class() -> type[_DatasetReader]:
    base = import_extra("estraces.traces.abstract_reader", "scared").AbstractReader
    return type("DatasetReader", (_DatasetReader, base), {})


def trace_header_set(data: Recorded, *, pad: bool) -> Any:
    reader = _reader_class()(Outgoing(data, pad=pad))
    sets = import_extra("estraces.traces.trace_header_set", "scared")
    return sets.build_trace_header_set(
        reader=reader, name=Path(getattr(data, "path", "traces")).name
    )


def scared_selection_function(
    cipher: str = "fantomas", intermediate: str = "round1.sbox_out", *, words: Any = None
) -> Any:
    """A selection function for scared's attacks on Fantomas or another LS-design.

    Word j is the S-box in column j of the state, and its bit i lies in row i. `intermediate` is
    "round1.sbox_in" or "round1.sbox_out", computed from the plaintext, or the last round's
    "sbox_in", computed from the ciphertext. `words` selects columns, as in scared.

    In round 1 a guess is a column of the key, so `get_cipher(cipher).from_sbox_values(guesses)`
    is the key. In the last round it is a column of the key before the L-box.
    """
    model = get_cipher(cipher)
    if not model.bitsliced:
        raise InputError(
            f"{cipher} is not an LS-design; for AES, use scared.aes.selection_functions"
        )
    last = f"round{model.rounds}"
    tables: dict[str, Bytes] = {
        "round1.sbox_in": np.arange(256, dtype=np.uint8),
        "round1.sbox_out": model.sbox,
        f"{last}.sbox_in": np.argsort(model.sbox).astype(np.uint8),
    }
    if intermediate not in tables:
        raise InputError(f"intermediate must be one of {', '.join(tables)}, not {intermediate!r}")
    zero = bytes(model.key_size)

    def look_up(columns: Bytes, guesses: Array) -> Bytes:
        return np.asarray(tables[intermediate][columns[:, None, :] ^ guesses[None, :, None]])

    def before_lbox(blocks: Bytes) -> Bytes:
        state = model.intermediate(f"{last}.sbox_out", model.decrypt(blocks, zero), zero)
        return model.to_sbox_values(state)

    # scared passes metadata by the names of these parameters.
    def from_plaintext(plaintext: Bytes, guesses: Array) -> Bytes:
        state = model.intermediate("round1.sbox_in", plaintext, zero)
        return look_up(model.to_sbox_values(state), guesses)

    def from_ciphertext(ciphertext: Bytes, guesses: Array) -> Bytes:
        return look_up(before_lbox(ciphertext), guesses)

    def expected_key(key: Bytes) -> Bytes:
        key = np.asarray(key, np.uint8)
        return model.to_sbox_values(key) if intermediate.startswith("round1.") else before_lbox(key)

    return import_extra("scared", "scared").attack_selection_function(
        from_plaintext if intermediate.startswith("round1.") else from_ciphertext,
        words=words,
        expected_key_function=expected_key,
    )
