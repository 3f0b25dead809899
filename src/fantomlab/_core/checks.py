"""Checks of the numbers and choices that users give, in calls, flags or plan files."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from fantomlab._core.errors import InputError


def check_whole(name: str, value: Any, low: int, high: int | None = None) -> int:
    if not is_whole(value) or not low <= value <= (math.inf if high is None else high):
        span = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_real(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_real(name: str, value: Any, low: float, high: float, *, strict: bool = False) -> float:
    """With `strict`, the ends themselves are refused."""
    number = float(value) if is_real(value) else math.nan
    if not (low < number < high if strict else low <= number <= high):
        span = f"between {low:g} and {high:g}" if strict else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number {span}, not {value!r}")
    return number


def check_type(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {expected}, not {type(value).__name__}")


def check_flag(name: str, value: Any) -> bool:
    """None, 0, 1 and NumPy's booleans will do."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(plain, int | None) or plain not in (None, 0, 1):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return bool(plain)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, list(known), 1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"unknown {what} {name!r}; {hint}")
