"""The ciphers, by name."""

from collections.abc import Callable
from functools import cache, partial

from fantomlab._ciphers.aes import Aes128, Aes256
from fantomlab._ciphers.cipher import Cipher
from fantomlab._ciphers.des import Des
from fantomlab._ciphers.ls_designs import LsDesign
from fantomlab._ciphers.present import Present80
from fantomlab._core import InputError

_MAKERS: dict[str, Callable[[], Cipher]] = {
    **{
        name: partial(LsDesign, name)
        for name in ("fantomas", "robin", "robin-star", "fantomas-star")
    },
    "aes128": Aes128,
    "aes256": Aes256,
    "des": Des,
    "present80": Present80,
}
_ADDED: dict[str, Cipher] = {}


def cipher_names() -> list[str]:
    """The names that `get_cipher` takes."""
    return [*_MAKERS, *_ADDED]


def get_cipher(name: str) -> Cipher:
    """The reference model of a cipher."""
    if not isinstance(name, str) or name not in cipher_names():
        raise InputError(f"unknown cipher {name!r}; choose from {', '.join(cipher_names())}")
    return _ADDED.get(name) or _cipher(name)


def register(cipher: Cipher) -> Cipher:
    """It replaces an added cipher of the same name, so that a notebook's cell can run again."""
    if cipher.name in _MAKERS:
        raise InputError(f"the name {cipher.name} is that of a built-in cipher; choose another")
    _ADDED[cipher.name] = cipher
    return cipher


def added_ciphers() -> dict[str, Cipher]:
    return dict(_ADDED)


@cache
def _cipher(name: str) -> Cipher:
    return _MAKERS[name]()
