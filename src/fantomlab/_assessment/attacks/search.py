"""The one key search: candidates, tried on a plaintext and its ciphertext."""

import logging

import numpy as np

from fantomlab._catalogue import LS_DESIGNS
from fantomlab._ciphers import Cipher, get_cipher
from fantomlab._core import Bytes, FantomlabError

_KEYS_WORTH_COMPILING = 1 << 20


class KeySearch:
    """Tries keys in the reference model, and in compiled code once the search grows long."""

    def __init__(
        self, cipher: Cipher, plaintext: Bytes, ciphertext: Bytes, tweak: Bytes | None = None
    ) -> None:
        self._cipher, self._tweak = cipher, tweak
        self._plaintext, self._ciphertext = plaintext, ciphertext
        self._tried = 0
        shipped = cipher.name in LS_DESIGNS and get_cipher(cipher.name) is cipher
        self._can_compile = shipped and tweak is None

    def first_fit(self, keys: Bytes) -> int | None:
        """The first row of `keys` that takes the plaintext to the ciphertext."""
        self._tried += len(keys)
        if self._can_compile and self._tried > _KEYS_WORTH_COMPILING:
            from fantomlab._firmware import find_key

            try:
                return find_key(self._cipher.name, keys, self._plaintext, self._ciphertext)
            except FantomlabError as error:
                logging.getLogger(__name__).warning("searching in the slower model: %s", error)
                self._can_compile = False
        outputs = self._cipher.encrypt(self._plaintext, keys, self._tweak)
        hits = np.flatnonzero((outputs == self._ciphertext).all(axis=1))
        return int(hits[0]) if len(hits) else None
