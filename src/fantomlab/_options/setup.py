"""How a target is built, and which bench runs it: the keys of a plan's [setup] table."""

import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from fantomlab._core import InputError, check_choice, check_whole, is_whole
from fantomlab._options.models import CHIPS, MODELS, check_model, check_response
from fantomlab._options.option import Option, as_read
from fantomlab._target import (
    BOARDS,
    CORES,
    DEFAULT_BOARD,
    GENERATORS,
    HOST,
    MOST_SHARES,
    board_names,
    get_board,
)

OPT_LEVELS = ("0", "1", "2", "3", "s")
MAX_CYCLES = 5_000_000
"""For booting, and the least that a call gets when no limit is given."""
LONGEST_CALL = 1 << 28
"""In instructions. Without a limit, a call that goes on beyond it is taken to be endless."""
HIGHEST_MAX_CYCLES = 1 << 30
_WITH_CACHE = board_names(lambda board: board.has_flash_cache)


def _level(name: str, value: Any) -> str:
    check_choice(name, str(value), OPT_LEVELS)
    return str(value)


def _shares(name: str, value: Any) -> int:
    """An unmasked target may be said to have one."""
    return 1 if is_whole(value) and value == 1 else check_whole(name, value, 2, MOST_SHARES)


def _weights(name: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must map term names to whole numbers, not {value!r}")
    return as_read(value)


def _each(convert: Callable[[str, Any], str]) -> Callable[[str, Any], list[str]]:
    def each(name: str, value: Any) -> list[str]:
        items = value if isinstance(value, list | tuple) else [value]
        return [convert(name, item) for item in items]

    return each


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not (path := str(os.fspath(value))):
        raise InputError(f"{name} must be paths, not {value!r}")
    return path


def _macro(name: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z_]\w*(\(.*?\))?(=.*)?", value):
        raise InputError(f"{name} must be NAME or NAME=VALUE, not {value!r}")
    return value


def _words(name: str, value: Any) -> list[str]:
    """Text is split as a shell would. A list is split already."""
    if not isinstance(value, str):
        return _each(Option().checked)(name, value)
    lexer = shlex.shlex(value, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""  # There a backslash is part of a path.
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(f"cannot split {name} {value!r}: {str(error).lower()}") from None


def _function(name: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w$][\w$.:-]*", value):
        raise InputError(f"{name} must be the name of a function, not {value!r}")
    return value


def _argument(name: str, value: Any) -> str:
    from fantomlab._target import argument_text  # loads NumPy, which --help must not

    return argument_text(name, value)


def _input_function(name: str, value: Any) -> Any:
    if not callable(value) and not (isinstance(value, str) and re.fullmatch(r".+\.py:\w+", value)):
        raise InputError(f"{name} must be FILE.py:FUNCTION, or in Python a function, not {value!r}")
    return value


def split_target(target: Any, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """A list of files is its first, with the others before any `sources`."""
    if not isinstance(target, list | tuple):
        return target, dict(options)
    if not target:
        raise InputError("target is an empty list; give at least one file")
    first, *others = _each(_path)("target", target)
    sources = [*others, *_each(_path)("sources", options.get("sources") or [])]
    return first, {**options, "sources": sources or None}


PATH_OPTIONS = ("sources", "include")
"""Lists of paths. In a plan, they are relative to it."""


class BuildOptions(TypedDict, total=False):
    """docs/reference/firmware.md and docs/reference/arguments.md explain each."""

    board: Annotated[
        str,
        Option(
            "The host is for encrypt, cost and timing. The XMEGA is not supported.",
            DEFAULT_BOARD,
            choices=(*BOARDS, HOST),
            convert=lambda _, name: get_board(name).name,
            show_default=True,
        ),
    ]
    core: Annotated[str | None, Option("Emulator only. [default: the board's]", choices=CORES)]
    shares: Annotated[
        int | None, Option("For masked targets. [default: 2]", None, "N", convert=_shares)
    ]
    toolchain: Annotated[str, Option(None, "zig", choices=("zig", "gcc"), show_default=True)]
    opt: Annotated[
        str | int,
        Option(
            "Optimisation level of the target's own code.",
            "2",
            choices=OPT_LEVELS,
            convert=_level,
            show_default=True,
        ),
    ]
    cipher: Annotated[str | None, Option("The cipher that your own file implements.", None, "NAME")]
    protocol: Annotated[
        str, Option("SimpleSerial version.", "2.1", choices=("2.1", "1.1"), show_default=True)
    ]
    generator: Annotated[
        str | None,
        Option(
            "Of masks: a fast one, Hash_DRBG, or the board's RNG, checked for each word or "
            "read directly. [default: {default}]",
            GENERATORS[0],
            choices=GENERATORS,
        ),
    ]
    sources: Annotated[Sequence[Any], Option("More files to build.", (), convert=_each(_path))]
    include: Annotated[
        Sequence[Any],
        Option(
            "Look for headers here. May be repeated.",
            (),
            "DIR",
            convert=_each(_path),
            spelling="-I --include",
        ),
    ]
    define: Annotated[
        Sequence[str],
        Option(
            "Define a macro. May be repeated.",
            (),
            "NAME[=VALUE]",
            convert=_each(_macro),
            spelling="-D --define",
        ),
    ]
    cflags: Annotated[
        Sequence[str], Option("More flags for the compiler.", (), "FLAGS", convert=_words)
    ]
    hard_float: Annotated[bool, Option("Build for the FPU and its calling convention.", False)]
    call: Annotated[
        str | None, Option("The function to test.", None, "FUNCTION", convert=_function)
    ]
    arg: Annotated[
        Sequence[Any],
        Option(
            "Its next argument: a buffer that is secret, public, random or out, as in "
            "key:secret:16 or key:secret:16:xor2; or a word, as in rounds=10.",
            (),
            "NAME:ROLE:BYTES",
            convert=_each(_argument),
        ),
    ]
    setup_call: Annotated[
        str | None,
        Option("Runs before each call, outside the trigger.", None, "FUNCTION", convert=_function),
    ]
    setup_arg: Annotated[
        Sequence[Any],
        Option(
            "Its next argument: the NAME of an --arg, or a new one.",
            (),
            "NAME[:ROLE:BYTES]",
            convert=_each(_argument),
        ),
    ]


class FunctionOptions(TypedDict, total=False):
    """See docs/reference/input-functions.md. Opening a record uses build options, never these."""

    inputs_from: Annotated[
        str | Callable[..., Any] | None,
        Option("Makes valid inputs.", None, "FILE.py:FUNCTION", convert=_input_function),
    ]
    may_differ: Annotated[
        Sequence[str],
        Option(
            "A public argument in which that function's classes are meant to differ.",
            (),
            "NAME",
            convert=_each(Option().checked),
        ),
    ]
    input_pool: Annotated[
        int | None, Option("Reuse N of its values, if it is slow.", None, "N", span=(16, 1 << 16))
    ]


class EmulatorOptions(TypedDict, total=False):
    """docs/methods/emulator.md and docs/methods/probe.md explain each."""

    model: Annotated[
        str | os.PathLike[str] | Mapping[str, Any],
        Option(
            "what leaks. A FILE comes from `calibrate`. [default: {default}]",
            "pipeline",
            f"[{'|'.join(MODELS + CHIPS)}|FILE]",
            convert=check_model,
        ),
    ]
    weights: Annotated[
        Mapping[str, int],
        Option(
            "change a term of the model. May be repeated.",
            {},
            "TERM=N",
            convert=_weights,
            spelling="--weight",
        ),
    ]
    noise: Annotated[float, Option("0 for none. [default: {default}]", 4.5, "SIGMA", span=(0, 1e6))]
    response: Annotated[
        str | os.PathLike[str] | Sequence[float] | None,
        Option(
            f"smear each cycle over its neighbours: {', '.join(CHIPS)}, a calibration file, or "
            "taps such as 1,0.5,0.2.",
            None,
            "NAME|TAPS",
            convert=check_response,
        ),
    ]
    adc_bits: Annotated[int, Option("[default: {default}]", 10, "N", span=(4, 15))]
    gain: Annotated[float, Option(None, 1.0, span=(0.01, 100))]
    samples_per_cycle: Annotated[int, Option(None, 1, span=(1, 16))]
    jitter: Annotated[int, Option("the longest random delay.", 0, "SAMPLES", span=(0, 100_000))]
    drift: Annotated[float, Option("amplitude of a slow change of level.", 0.0, span=(0, 1000))]
    wait_states: Annotated[int, Option(f"of the flash of {_WITH_CACHE}.", 0, "N", span=(0, 7))]
    data_cache: Annotated[bool, Option("turn that flash's cache on.", False)]
    uncached_tables: Annotated[bool, Option("tables bypass that cache.", False)]
    rng_period: Annotated[
        int | None,
        Option(
            "cycles a word of the board's RNG. [default: 64 for rng-polled, else 0]",
            None,
            "N",
            span=(0, 100_000),
        ),
    ]
    max_cycles: Annotated[
        int | None,
        Option(
            "give up after this many. [default: what the calls need, up to 2^28 instructions]",
            None,
            "N",
            span=(1, HIGHEST_MAX_CYCLES),
        ),
    ]
    engine: Annotated[str, Option("[default: {default}]", "batch", choices=("batch", "reference"))]


class ScopeOptions(TypedDict, total=False):
    """docs/reference/hardware.md explains each. Their limits and defaults depend on the scope."""

    scope: Annotated[Any, Option("A scope that is open already.", convert=lambda _, device: device)]
    serial_number: Annotated[str | None, Option("which of several.", None, "SN")]
    gain: Annotated[float, Option("A factor on the emulator; dB on a ChipWhisperer.")]
    samples_per_cycle: Annotated[int, Option("[default: 1 emulated]", None, "N")]
    clock_hz: Annotated[float | None, Option("the target's clock.")]
    window_cycles: Annotated[int | None, Option("capture only this many.", span=(1, math.inf))]
    stream: Annotated[bool, Option("stream long traces.", False)]
    flash: Annotated[bool, Option("program the target first.", True, spelling="--flash/--no-flash")]


class BenchChoice(TypedDict, total=False):
    bench: Annotated[
        str, Option("[default: {default}]", "emulator", choices=("emulator", "chipwhisperer"))
    ]


class SetupOptions(BenchChoice, BuildOptions, FunctionOptions, EmulatorOptions, ScopeOptions):
    """All of them. Each bench checks its own."""
