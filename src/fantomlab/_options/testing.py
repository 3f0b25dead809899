"""Which inputs a target gets, and how its traces are tested: the keys of a plan."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict

from fantomlab._core import InputError, check_whole, is_real
from fantomlab._options.controls import ControlOptions
from fantomlab._options.option import Option, as_read
from fantomlab._options.scope import NarrowingOptions
from fantomlab._options.setup import SetupOptions

DEFAULT_ALPHA = 1e-5
DEFAULT_POWER = 0.95
HIGHEST_ORDER = 4
RULES = ("corrected", "classic", "two-set")
TESTED_INPUTS = ("fixed-vs-random", "fixed-vs-random-key", "semi-fixed")
LEVEL_EFFECTS = {3: 0.04, 4: 0.01}
"""Effect sizes in the style of ISO/IEC 17825's security levels. They claim no conformity."""


def _hex(name: str, value: Any) -> str:
    from fantomlab._core import as_bytes  # loads NumPy, which --help must not

    return as_bytes(value, name).tobytes().hex()


def _one_or_more(convert: Callable[[str, Any], str]) -> Callable[[str, Any], list[str]]:
    def each(name: str, value: Any) -> list[str]:
        if isinstance(value, str | bytes) or getattr(value, "ndim", None) == 1:
            return [convert(name, value)]
        if not isinstance(as_read(value), list):
            raise InputError(f"{name} must be text or a list, not {value!r}")
        return [convert(name, item) for item in value]

    return each


def check_effect(name: str, value: Any) -> Any:
    value = as_read(value)
    if not is_real(value) or not 1e-9 <= value < math.inf:
        raise InputError(f"{name} must be a positive number of standard deviations, not {value!r}")
    return value


def _window(name: str, value: Any) -> Any:
    value = as_read(value)
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"{name} must be [start, stop], not {value!r}")
    check_whole("the window's start", value[0], 0)
    check_whole("the window's stop", value[1], value[0] + 1)
    return value


def _tuples(name: str, value: Any) -> Any:
    value = as_read(value)
    if not isinstance(value, list) or not all(isinstance(samples, list) for samples in value):
        raise InputError(f"{name} must be lists of samples, not {value!r}")
    return value


class InputOptions(TypedDict, total=False):
    """See docs/reference/assessment-plans.md. A default of None depends on the target."""

    traces: Annotated[
        int | None,
        Option("In each run. [default: 100,000 emulated]", None, "N", span=(8, math.inf)),
    ]
    seed: Annotated[int | None, Option("Decides all randomness. [default: fresh, recorded]")]
    key: Annotated[Any, Option("[default: drawn from the seed]", None, "HEX", convert=_hex)]
    tweak: Annotated[Any, Option("For targets that take one.", None, "HEX", convert=_hex)]
    inputs: Annotated[
        Sequence[str] | None,
        Option(
            "fixed-vs-random, fixed-vs-random-key or semi-fixed. [default: the first two]",
            None,
            "KIND",
            convert=_one_or_more(Option(choices=TESTED_INPUTS).checked),
        ),
    ]
    vary: Annotated[
        Sequence[str] | None,
        Option(
            "With --call: test only this secret. May be repeated.",
            None,
            "NAME",
            convert=_one_or_more(Option().checked),
        ),
    ]
    fixed: Annotated[
        Sequence[Any] | None,
        Option("A fixed plaintext. May be repeated.", None, "HEX", convert=_one_or_more(_hex)),
    ]
    intermediate: Annotated[
        str | None, Option("The state that semi-fixed inputs hold.", None, "NAME")
    ]
    specific: Annotated[
        Sequence[str],
        Option(
            "Classes by an inner value.", (), "NAME:bitN", convert=_one_or_more(Option().checked)
        ),
    ]


class TvlaOptions(TypedDict, total=False):
    """docs/reference/assessment-plans.md and docs/methods/statistics.md explain each."""

    order: Annotated[
        int, Option("Test orders 1 to K. [default: {default}]", 1, "K", span=(1, HIGHEST_ORDER))
    ]
    pairs: Annotated[bool, Option("Also test all pairs of samples.", False)]
    max_distance: Annotated[
        int | None, Option("Only pairs this close.", None, "N", span=(1, math.inf))
    ]
    tuples: Annotated[
        Sequence[Sequence[int]],
        Option(
            "Also test the product of these samples. May be repeated.",
            (),
            "I,J,K",
            convert=_tuples,
            spelling="--tuple",
        ),
    ]
    chi_squared: Annotated[bool, Option("Also compare whole distributions.", False)]
    attack: Annotated[
        bool, Option("Try CPA if the cipher is known.", True, spelling="--attack/--no-attack")
    ]
    window: Annotated[
        Sequence[int] | None, Option("Only these samples.", None, "A:B", convert=_window)
    ]
    alpha: Annotated[
        float,
        Option(
            "False-alarm rate of the whole plan. [default: 1e-5]",
            DEFAULT_ALPHA,
            span=(0, 1),
            exclusive=True,
        ),
    ]
    rule: Annotated[str, Option(None, RULES[0], choices=RULES)]
    looks: Annotated[
        int | None, Option("Decide this often; 1 never stops early.", None, "N", span=(1, math.inf))
    ]
    effect: Annotated[
        float | None,
        Option("The smallest effect to find, in standard deviations.", convert=check_effect),
    ]
    level: Annotated[
        int | None,
        Option(
            "An effect in the style of ISO/IEC 17825 level 3 or 4.",
            span=(min(LEVEL_EFFECTS), max(LEVEL_EFFECTS)),
        ),
    ]
    power: Annotated[
        float,
        Option(
            "The chance of finding that effect. [default: {default}]",
            DEFAULT_POWER,
            span=(0, 1),
            exclusive=True,
        ),
    ]


class PlanOptions(InputOptions, TvlaOptions, ControlOptions, NarrowingOptions, total=False):
    """The keys above a plan's [setup] table."""

    audit: Annotated[
        bool,
        Option(
            "Emulated masked targets: also test each term by itself. [default: do]",
            True,
            spelling="--audit/--no-audit",
        ),
    ]
    keep_going: Annotated[
        bool | None, Option("Go on past the first leak, to list all. --baseline implies it.")
    ]


class AssessOptions(PlanOptions, SetupOptions):
    """All that a plan can say."""
