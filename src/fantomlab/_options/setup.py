"""How a target is built, and which bench runs it: the keys of a plan's [setup] table."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from fantomlab._core import InputError, check_choice, check_whole, is_whole
from fantomlab._options.option import Option, as_read
from fantomlab._target import BOARDS, CORES, DEFAULT_BOARD, GENERATORS, HOST, MOST_SHARES, get_board

OPT_LEVELS = ("0", "1", "2", "3", "s")
MAX_CYCLES = 5_000_000
HIGHEST_MAX_CYCLES = 1 << 30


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


class BuildOptions(TypedDict, total=False):
    """docs/firmware.md explains each."""

    board: Annotated[
        str,
        Option(
            "The host is for encrypt, cost and timing.",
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
            "Of masks: a fast one, Hash_DRBG, or the STM32F4's RNG, checked for each word or "
            "read directly. [default: {default}]",
            GENERATORS[0],
            choices=GENERATORS,
        ),
    ]


class EmulatorOptions(TypedDict, total=False):
    """docs/emulator.md explains each."""

    model: Annotated[
        str, Option("what leaks. [default: {default}]", "pipeline", choices=("value", "pipeline"))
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
    adc_bits: Annotated[int, Option("[default: {default}]", 10, "N", span=(4, 15))]
    gain: Annotated[float, Option(None, 1.0, span=(0.01, 100))]
    samples_per_cycle: Annotated[int, Option(None, 1, span=(1, 16))]
    jitter: Annotated[int, Option("the longest random delay.", 0, "SAMPLES", span=(0, 100_000))]
    drift: Annotated[float, Option("amplitude of a slow change of level.", 0.0, span=(0, 1000))]
    wait_states: Annotated[int, Option("of the STM32F4's flash.", 0, "N", span=(0, 7))]
    data_cache: Annotated[bool, Option("turn the STM32F4's flash cache on.", False)]
    uncached_tables: Annotated[bool, Option("tables bypass that cache.", False)]
    rng_period: Annotated[
        int | None,
        Option(
            "cycles a word of the STM32F4's RNG. [default: 64 for rng-polled, else 0]",
            None,
            "N",
            span=(0, 100_000),
        ),
    ]
    max_cycles: Annotated[
        int,
        Option(
            "give up after this many. [default: {default:,}; 2^30 for cost]",
            MAX_CYCLES,
            span=(1, HIGHEST_MAX_CYCLES),
        ),
    ]
    engine: Annotated[str, Option("[default: {default}]", "batch", choices=("batch", "reference"))]


class ScopeOptions(TypedDict, total=False):
    """docs/hardware.md explains each. Their limits and defaults depend on the scope."""

    scope: Annotated[Any, Option(convert=lambda _, device: device)]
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


class SetupOptions(BenchChoice, BuildOptions, EmulatorOptions, ScopeOptions):
    """All of them. Each bench checks its own."""
