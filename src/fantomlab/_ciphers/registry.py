"""The ciphers, by name."""

from collections.abc import Callable
from functools import cache

from fantomlab._ciphers import ls_designs
from fantomlab._ciphers.aes import Aes128
from fantomlab._ciphers.cipher import Cipher
from fantomlab._core import InputError

_MAKERS: dict[str, Callable[[], Cipher]] = {
    "fantomas": ls_designs.fantomas,
    "robin": ls_designs.robin,
    "robin-star": ls_designs.robin_star,
    "fantomas-star": ls_designs.fantomas_star,
    "aes128": Aes128,
}


def cipher_names() -> list[str]:
    """The names that `get_cipher` takes."""
    return list(_MAKERS)


@cache
def get_cipher(name: str) -> Cipher:
    """The reference model of a cipher."""
    if name not in _MAKERS:
        raise InputError(f"unknown cipher {name!r}; choose from {', '.join(_MAKERS)}")
    return _MAKERS[name]()
