"""The ciphers, by name."""

from collections.abc import Callable
from functools import cache, partial

from fantomlab._ciphers.aes import Aes128
from fantomlab._ciphers.cipher import Cipher
from fantomlab._ciphers.ls_designs import LsDesign
from fantomlab._core import InputError

_MAKERS: dict[str, Callable[[], Cipher]] = {
    **{
        name: partial(LsDesign, name)
        for name in ("fantomas", "robin", "robin-star", "fantomas-star")
    },
    "aes128": Aes128,
}


def cipher_names() -> list[str]:
    """The names that `get_cipher` takes."""
    return list(_MAKERS)


def get_cipher(name: str) -> Cipher:
    """The reference model of a cipher."""
    if not isinstance(name, str) or name not in _MAKERS:
        raise InputError(f"unknown cipher {name!r}; choose from {', '.join(_MAKERS)}")
    return _cipher(name)


@cache
def _cipher(name: str) -> Cipher:
    return _MAKERS[name]()
