"""What the controls on a target's output may let pass."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from fantomlab._core import InputError
from fantomlab._options.option import Option, as_read


def _names(name: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else as_read(value)
    if not isinstance(names, list) or not all(isinstance(each, str) for each in names):
        raise InputError(f"{name} must be the name of an argument or a list of them, not {value!r}")
    return names


class ControlOptions(TypedDict, total=False):
    """docs/methods/target-controls.md explains each."""

    unused: Annotated[
        Sequence[str],
        Option(
            "A secret argument that the output may ignore. May be repeated.",
            (),
            "NAME",
            convert=_names,
        ),
    ]
    randomised: Annotated[
        bool, Option("A masked target's output may depend on its randomness.", False)
    ]
