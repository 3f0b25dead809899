"""The ciphers, by name."""

from collections.abc import Callable
from functools import cache

from fantomlab._ciphers.aes import Aes128
from fantomlab._ciphers.cipher import Cipher
from fantomlab._ciphers.ls_designs import fantomas, fantomas_star, robin, robin_star
from fantomlab._core import InputError

_MAKERS: dict[str, Callable[[], Cipher]] = {
    "fantomas": fantomas,
    "robin": robin,
    "robin-star": robin_star,
    "fantomas-star": fantomas_star,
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
