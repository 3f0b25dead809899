"""The shipped targets. Each file in ciphers/ lists those of one cipher."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fantomlab._core import FantomlabError, check_known
from fantomlab._masking.polynomial.scheme import Scheme
from fantomlab._masking.polynomial.source import Frame, masked_source


@dataclass(frozen=True)
class PolynomialTarget:
    """It is parallel if its name ends in -parallel."""

    frame: Frame
    sbox: Callable[[], Scheme]
    multiplication: str | None = None


@cache
def _targets() -> dict[str, PolynomialTarget]:
    targets: dict[str, PolynomialTarget] = {}
    for file in sorted(Path(__file__).with_name("ciphers").glob("[a-z]*.py")):
        module = importlib.import_module(f"{__package__}.ciphers.{file.stem}")
        if not hasattr(module, "TARGETS"):
            raise FantomlabError(f"{file} defines no TARGETS; start a helper's name with _")
        targets |= module.TARGETS
    return targets


def polynomial_targets() -> list[str]:
    """Each as CIPHER/METHOD."""
    return sorted(_targets())


@cache
def polynomial_source(name: str) -> str:
    """One C file, for any number of shares."""
    check_known("target", [name], _targets())
    target, parallel = _targets()[name], name.endswith("-parallel")
    return masked_source(
        name, target.sbox(), target.frame, multiplication=target.multiplication, parallel=parallel
    )
