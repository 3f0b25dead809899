"""Compiled targets on this computer, callable on NumPy arrays."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from fantomlab._core import Bytes, BytesLike, InputError, as_bytes, store
from fantomlab._firmware.build.compile import ENTRY_POINTS, declared_signature
from fantomlab._firmware.host.build import HostBuild
from fantomlab._firmware.host.extensions import extension
from fantomlab._options import given, refuse_others

_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_BLOCK = 16
# A library has one mask generator, however many objects have loaded it.
_GENERATOR_LOCK = threading.Lock()


def _address(array: Bytes) -> ctypes.c_void_p:
    return array.ctypes.data_as(_POINTER)


def _one(value: BytesLike, name: str, size: int | None = None) -> Bytes:
    array = as_bytes(value, name, size)
    if array.ndim != 1:
        raise InputError(f"{name} must be one string of bytes, not shape {array.shape}")
    return array


class HostCipher:
    """`target` compiled for this computer: CIPHER/VARIANT, or your own .c file.

    Bytes go in as hex text, `bytes` or arrays, and come out as uint8 arrays. For a masked target,
    data and key are shared afresh and the result is recombined. Its masks are not cryptographic.

    >>> HostCipher("fantomas/table").encrypt(bytes(16), "ff" * 16).tobytes().hex()
    '3c32bf7c318d95bd95b7b67f2ac02ca3'
    """

    def __init__(
        self,
        target: str | os.PathLike[str] = "fantomas/fastest",
        *,
        shares: int | None = None,
        toolchain: str = "zig",
        opt: str = "2",
    ) -> None:
        build = HostBuild(target, shares=shares, toolchain=toolchain, opt=opt, library=True)
        self.name, content = build.name, build.link("host/binding/binding.c")
        self._path = store(hashlib.sha256(content).hexdigest()[:32] + build.suffix, content)
        try:
            self._library = ctypes.CDLL(os.fspath(self._path))
        except OSError as error:
            reason = str(error).removeprefix(f"{self._path}: ")
            raise InputError(f"{self.name} does not load on the host: {reason}") from None
        needed = extension(build.source.path)
        if needed and not self._library.binding_features() & needed.bit:
            raise InputError(
                f"{self.name} needs {needed.name}, which this processor lacks; "
                "use the variant fastest"
            )
        defined = {name for name in ENTRY_POINTS if hasattr(self._library, name)}
        self._signature = declared_signature(self.name, shares, build.expanded, defined)
        self.block_size = self._signature.size_of("plaintext")
        self.key_size = self._signature.size_of("key")

    def __repr__(self) -> str:
        return f"HostCipher({self.name!r})"

    def encrypt(self, blocks: BytesLike, keys: BytesLike, tweak: BytesLike | None = None) -> Bytes:
        """One block or (n, bytes) of them, under one key or one for each."""
        return self._each_block("encrypt", blocks, keys, tweak)

    def decrypt(self, blocks: BytesLike, keys: BytesLike, tweak: BytesLike | None = None) -> Bytes:
        """The inverse of `encrypt`."""
        return self._each_block("decrypt", blocks, keys, tweak)

    def cbc_encrypt(self, message: BytesLike, key: BytesLike, iv: BytesLike) -> Bytes:
        """Whole blocks only: there is no padding."""
        return self._mode("cbc_encrypt", message, key, _one(iv, "iv", _BLOCK))

    def cbc_decrypt(self, message: BytesLike, key: BytesLike, iv: BytesLike) -> Bytes:
        """The inverse of `cbc_encrypt`."""
        return self._mode("cbc_decrypt", message, key, _one(iv, "iv", _BLOCK))

    def ctr(self, message: BytesLike, key: BytesLike, counter: BytesLike) -> Bytes:
        """Encrypt or decrypt any number of bytes. The counter is big-endian, and wraps."""
        return self._mode("ctr", message, key, _one(counter, "counter", _BLOCK))

    def _function(self, operation: str, suffix: str = "") -> Any:
        name = f"target_{operation}{suffix}"
        if not hasattr(self._library, name):
            raise InputError(f"{self.name} has no {operation}: it does not define {name}")
        return getattr(self._library, name)

    def _share(self, values: Bytes) -> Bytes:
        """(n, bytes) to (n, shares, bytes)."""
        if not self._signature.masked:
            return np.ascontiguousarray(values[:, None])
        shape = (len(values), self._signature.shares, values.shape[1])
        shares = np.random.default_rng().integers(256, size=shape, dtype=np.uint8)
        shares[:, 0] ^= np.bitwise_xor.reduce(shares, axis=1) ^ values
        return shares

    def _generator(self) -> AbstractContextManager[object]:
        """Seeds `random_word`, and gives the lock to hold while it is in use."""
        state = (ctypes.c_uint8 * 16).in_dll(self._library, "binding_generator")
        if not self._signature.masked and any(state):
            return nullcontext()
        with _GENERATOR_LOCK:
            state[:] = list(os.urandom(16))
        return _GENERATOR_LOCK

    def _each_block(
        self, operation: str, blocks: BytesLike, keys: BytesLike, tweak: BytesLike | None
    ) -> Bytes:
        signature, tweak_size = self._signature, self._signature.size_of("tweak")
        function = self._function(operation, "_masked" if signature.masked else "")
        blocks = as_bytes(blocks, "block", self.block_size)
        keys = as_bytes(keys, "key", self.key_size)
        single = blocks.ndim == keys.ndim == 1
        blocks, keys = np.atleast_2d(blocks, keys)
        count = len(keys) if len(blocks) == 1 else len(blocks)
        if blocks.ndim > 2 or keys.ndim > 2 or len(keys) not in (1, count):
            raise InputError(
                f"blocks of shape {blocks.shape} need one key or one each, not shape {keys.shape}"
            )
        tweak = _one(bytes(tweak_size) if tweak is None else tweak, "tweak", tweak_size)
        inputs = self._share(np.broadcast_to(blocks, (count, self.block_size)))
        key_shares, outputs = self._share(keys), np.zeros_like(inputs)
        stride = signature.shares * self.key_size if len(keys) > 1 else 0
        with self._generator():
            self._library.binding_each_block(
                *(function, _address(outputs), _address(inputs), _SIZE(count)),
                *(_SIZE(signature.output_size), _address(key_shares), _SIZE(stride)),
                _address(tweak) if tweak_size else None,
            )
        result: Bytes = (
            np.bitwise_xor.reduce(outputs, axis=1) if signature.masked else outputs[:, 0]
        )
        return result[0] if single else result

    def _mode(self, operation: str, message: BytesLike, key: BytesLike, start: Bytes) -> Bytes:
        function = self._function(operation)
        message = as_bytes(message, "message")
        if operation != "ctr" and message.size % _BLOCK:
            raise InputError(
                f"CBC takes whole blocks of 16 bytes, not {message.size} bytes; pad it"
            )
        key_shares = self._share(_one(key, "key", self.key_size)[None])
        output, chain = np.empty_like(message), start.copy()
        with self._generator():
            function(
                *(_address(output), _address(message), _SIZE(message.size)),
                *(_address(chain), _address(key_shares)),
            )
        return output


def open_host(target: str, options: Mapping[str, Any]) -> HostCipher:
    """From a command's options, of which those for an STM32 or the emulator are refused."""
    own = ("shares", "toolchain", "opt")
    refuse_others(dict(sorted(options.items())), (*own, "board", "cipher"), "board host")
    return HostCipher(target, **given({name: options.get(name) for name in own}))


@cache
def _key_search(cipher_name: str) -> Any:
    function = HostCipher(f"{cipher_name}/fastest")._function("find_key")
    function.restype = _SIZE
    return function


def find_key(
    cipher_name: str, keys: BytesLike, plaintext: BytesLike, ciphertext: BytesLike
) -> int | None:
    """The first row of `keys`, (n, 16), under which an LS-design gives the ciphertext.

    It runs in vector code, which releases the interpreter's lock.
    """
    keys = as_bytes(keys, "keys", _BLOCK)
    if keys.ndim != 2:
        raise InputError(f"keys must have shape (n, {_BLOCK}), not {keys.shape}")
    pair = _one(plaintext, "plaintext", _BLOCK), _one(ciphertext, "ciphertext", _BLOCK)
    index: int = _key_search(cipher_name)(_address(keys), _SIZE(len(keys)), *map(_address, pair))
    return index if index < len(keys) else None
