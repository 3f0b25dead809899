"""The one key search: candidates, tried on some plaintexts and their ciphertexts."""

import logging

import numpy as np

from fantomlab._catalogue import LS_DESIGNS
from fantomlab._ciphers import Cipher, get_cipher
from fantomlab._core import Bytes, FantomlabError
from fantomlab._datasets import Batch

_KEYS_WORTH_COMPILING = 1 << 20
_PAIRS_CHECKED = 16
_KEYS_TRIED_FULLY = 8192
FEWEST_BYTES_THAT_FIT = 8


class KeySearch:
    """Tries keys in the reference model, and in compiled code once the search grows long.

    A key fits if it gives at least half of the ciphertexts, and 64 bits of them, so a damaged
    record neither hides the key nor lets another pass.
    """

    def __init__(
        self, cipher: Cipher, plaintexts: Bytes, ciphertexts: Bytes, tweaks: Bytes | None = None
    ) -> None:
        self._cipher, self._tweaks = cipher, tweaks
        self._plaintexts, self._ciphertexts = np.atleast_2d(plaintexts, ciphertexts)
        self.pairs = len(self._plaintexts)
        self._needed = max(self.pairs / 2, FEWEST_BYTES_THAT_FIT / cipher.block_size)
        self._tried = 0
        shipped = cipher.name in LS_DESIGNS and get_cipher(cipher.name) is cipher
        self._can_compile = shipped and tweaks is None

    @classmethod
    def among(cls, cipher: Cipher, batch: Batch) -> "KeySearch | None":
        """On different plaintexts from all over a batch; None if it has too few whole pairs."""
        blocks = [batch.fields.get(name) for name in ("plaintexts", "ciphertexts")]
        whole = [b for b in blocks if b is not None and b.shape[1:] == (cipher.block_size,)]
        if len(whole) < 2:
            return None
        rows = np.sort(np.unique(whole[0], axis=0, return_index=True)[1])
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PAIRS_CHECKED)).astype(int)]
        if len(rows) * cipher.block_size < FEWEST_BYTES_THAT_FIT:
            return None
        # Capture tools store zeros, or a status, where a device gives no output.
        varying = [bool((each != each[0]).any()) for each in whole]
        if varying[0] != varying[1] and batch.tweaks is None:
            return None
        tweaks = None if batch.tweaks is None else batch.tweaks[rows]
        return cls(cipher, whole[0][rows], whole[1][rows], tweaks)

    def matches(self, key: Bytes) -> int:
        """How many of the ciphertexts this key gives."""
        outputs = self._cipher.encrypt(self._plaintexts, key, self._tweaks)
        return int((outputs == self._ciphertexts).all(axis=1).sum())

    def first_fit(self, keys: Bytes) -> int | None:
        """The first row of `keys` that fits. In a long search, only those that give the first or
        the last ciphertext are tried on the others."""
        # A key that fits gives one of any half of the pairs, and one more.
        self._tried += len(keys)
        middle = range(1, self.pairs // 2 if 1 < self._tried <= _KEYS_TRIED_FULLY else 1)
        for pair in dict.fromkeys([0, self.pairs - 1, *middle]):
            for row in [0] if len(keys) == 1 else self._hits(keys, pair):
                if self.matches(keys[row]) >= self._needed:
                    return row
        return None

    def _hits(self, keys: Bytes, pair: int) -> list[int]:
        plaintext, ciphertext = self._plaintexts[pair], self._ciphertexts[pair]
        if self._can_compile and self._tried > _KEYS_WORTH_COMPILING:
            from fantomlab._firmware import find_key

            try:
                row = find_key(self._cipher.name, keys, plaintext, ciphertext)
                return [] if row is None else [row]
            except FantomlabError as error:
                logging.getLogger(__name__).warning("searching in the slower model: %s", error)
                self._can_compile = False
        tweak = None if self._tweaks is None else self._tweaks[pair]
        outputs = self._cipher.encrypt(plaintext, keys, tweak)
        return list(map(int, np.flatnonzero((outputs == ciphertext).all(axis=1))))
