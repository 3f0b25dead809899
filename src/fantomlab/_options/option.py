"""How an option is declared and checked.

A group is a TypedDict whose keys are annotated with an `Option`. So it also types `**options`.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from fantomlab._core import InputError, check_choice, check_flag, check_real, check_whole

_Group = TypeVar("_Group", bound=Mapping[str, Any])


@dataclass(frozen=True)
class Option:
    help: str | None = None
    """For its flag. "{default}" stands for the default."""
    default: Any = None
    metavar: str | None = None
    choices: Collection[str] = ()
    span: tuple[float, float] = (-math.inf, math.inf)
    """The least and the greatest number."""
    exclusive: bool = False
    """Whether the ends of `span` are refused."""
    convert: Callable[[str, Any], Any] | None = None
    """In place of the usual check: from the name and a value to the value that is used."""
    show_default: bool = False
    show_span: bool = False
    spelling: str | None = None
    """Of its flag, if that is not its name with dashes."""
    kind: Any = None
    """The annotated type, or the first of a union. `declared` fills it in."""

    def checked(self, name: str, value: Any) -> Any:
        if self.convert:
            return self.convert(name, value)
        if callable(value) and self.choices and self.kind is Callable:
            return value
        value, (low, high) = as_read(value), self.span
        if self.choices:
            check_choice(name, value, self.choices)
        elif self.kind is bool:
            value = check_flag(name, value)
        elif self.kind is int:
            check_whole(
                name,
                value,
                0 if low == -math.inf else int(low),
                None if high == math.inf else int(high),
            )
        elif self.kind is float:
            check_real(name, value, low, high, strict=self.exclusive)
        elif not isinstance(value, str):
            raise InputError(f"{name} must be text, not {value!r}")
        return value


@cache
def declared(group: type) -> dict[str, Option]:
    """A group's options, by name."""
    options = {}
    for name, hint in get_type_hints(group, include_extras=True).items():
        kind, option = get_args(hint)
        if get_origin(kind) in (Union, UnionType):
            kind = get_args(kind)[0]
        options[name] = replace(option, kind=get_origin(kind) or kind)
    return options


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for the default."""
    return {name: value for name, value in options.items() if value is not None}


def settle(group: type[_Group], options: Mapping[str, Any]) -> _Group:
    """Every option of `group`, checked or at its default. Other options are passed over."""
    chosen = given(options)
    settled = {
        name: option.checked(name, chosen[name]) if name in chosen else option.default
        for name, option in declared(group).items()
    }
    return cast(_Group, settled)


def check_keywords(group: type, keywords: Mapping[str, Any]) -> None:
    """For a function that spells options out, with their defaults. Pass it `locals()`."""
    for name, option in declared(group).items():
        if name in keywords and (keywords[name] is not None or option.default is not None):
            option.checked(name, keywords[name])


def refuse_others(options: Mapping[str, Any], own: Collection[str], subject: str) -> None:
    if others := [name for name in given(options) if name not in own]:
        raise InputError(f"{', '.join(others)} does not apply to {subject}; leave it out")


def as_read(value: Any) -> Any:
    """As it would read back from a file: lists for sequences, Python's numbers for NumPy's."""
    if isinstance(value, Mapping):
        return {key: as_read(item) for key, item in value.items()}
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes | bytearray):
        return [as_read(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
