"""From a target and the user's options to an open bench."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from fantomlab._capture.bench import Bench
from fantomlab._capture.emulated.bench import EmulatedBench
from fantomlab._capture.emulated.options import EmulatorOptions
from fantomlab._core import InputError, check_choice, check_known
from fantomlab._firmware import load_target
from fantomlab._target import Image

TargetName = str | os.PathLike[str]

BUILD_OPTIONS = ("board", "core", "shares", "toolchain", "opt", "cipher", "protocol", "generator")
EMULATOR_OPTIONS = tuple(field.name for field in fields(EmulatorOptions))
HARDWARE_OPTIONS = (
    "scope",
    "serial_number",
    "gain",
    "samples_per_cycle",
    "clock_hz",
    "window_cycles",
    "stream",
    "flash",
)
SETUP_OPTIONS = tuple(
    dict.fromkeys(("bench", *BUILD_OPTIONS, *EMULATOR_OPTIONS, *HARDWARE_OPTIONS))
)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for the default."""
    return {name: value for name, value in options.items() if value is not None}


def load_image(target: TargetName, options: Mapping[str, Any]) -> Image:
    """Check the names of all the options, and build with those that concern the image."""
    check_known("option", options, SETUP_OPTIONS)
    return load_target(target, **given({name: options.get(name) for name in BUILD_OPTIONS}))


def open_bench(image: Image, options: Mapping[str, Any]) -> Bench:
    bench = options.get("bench") or "emulator"
    check_choice("bench", bench, ("emulator", "chipwhisperer"))
    if bench == "emulator":
        return open_emulator(image, options)
    if image.has_parity_instruction:
        raise InputError(f"{image.name} uses an instruction that only the emulator has")
    if image.direct_rng == "rng-fast":
        raise InputError(
            f"{image.name} has generator rng-fast, which only the emulator can serve: a real "
            "STM32F4's RNG has no fresh word at every read; use rng-polled"
        )
    from fantomlab._capture.chipwhisperer.bench import ChipWhispererBench

    return ChipWhispererBench(image, **_bench_options(options, bench, HARDWARE_OPTIONS))


def open_emulator(image: Image, options: Mapping[str, Any]) -> EmulatedBench:
    return EmulatedBench(image, emulator_options(options))


def emulator_options(options: Mapping[str, Any]) -> EmulatorOptions:
    if options.get("bench") not in (None, "emulator"):
        raise InputError(f"this runs on the emulator only, not on bench {options['bench']!r}")
    return EmulatorOptions(**_bench_options(options, "emulator", EMULATOR_OPTIONS))


def _bench_options(options: Mapping[str, Any], bench: str, own: tuple[str, ...]) -> dict[str, Any]:
    chosen = {k: v for k, v in given(options).items() if k not in ("bench", *BUILD_OPTIONS)}
    if foreign := [name for name in chosen if name not in own]:
        raise InputError(f"{', '.join(foreign)} does not apply to the {bench} bench; leave it out")
    return chosen
