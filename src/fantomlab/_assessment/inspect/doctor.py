"""Checks a set-up link by link, and says what to do about the first one that is broken."""

import importlib.metadata
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

from fantomlab._capture import (
    ChipWhispererBench,
    device_errors,
    encrypt_over_uart,
    model_of,
    open_device,
)
from fantomlab._ciphers import get_cipher
from fantomlab._core import FantomlabError
from fantomlab._firmware import find_toolchain, load_target
from fantomlab._options import BuildOptions
from fantomlab._target import Image, built_in_board

_TRIAL_TARGET = "fantomas/table"
_LONG_TRIAL_TARGET = "fantomas/masked"
_LATE_WINDOWS = 10
_TESTED_LIBRARY = "6.0.0"


@dataclass(frozen=True)
class Diagnosis:
    check: str
    status: str
    """"ok", "note" (the lab works without it) or "problem"."""
    detail: str


def diagnose(
    target: str | os.PathLike[str] | None = None,
    *,
    flash: bool = False,
    serial_number: str | None = None,
    gain: float | None = None,
    **options: Unpack[BuildOptions],
) -> Iterator[Diagnosis]:
    """Findings, as they are made. Only with `flash` is the attached target overwritten."""
    # First, so that a wrong argument is refused before anything else is tried.
    image = load_target(target, **options) if target else None
    yield _try("compiler", _check_compiler)
    yield _try("gcc", lambda: f"arm-none-eabi-gcc {find_toolchain('gcc', 'm4').version}", "note")
    yield _try("emulator", _check_emulator)
    try:
        device = open_device(serial_number)
    except FantomlabError as error:
        wanted = flash or target or serial_number
        advice = "" if "emulator" in str(error) else ". The emulator needs none: --bench emulator"
        yield Diagnosis("scope", "problem" if wanted else "note", f"{error}{advice}")
        return
    try:
        with device_errors():
            yield from _check_bench(device, image, flash, gain, options)
    except FantomlabError as error:
        yield Diagnosis("bench", "problem", str(error))
    finally:
        device.dis()


def _try(check: str, action: Callable[[], str], failure: str = "problem") -> Diagnosis:
    try:
        return Diagnosis(check, "ok", action())
    except (FantomlabError, OSError) as error:
        return Diagnosis(check, failure, str(error))


def _check_compiler() -> str:
    image = load_target(_TRIAL_TARGET)
    return f"zig {image.provenance['version']} builds {image.name}"


def _check_emulator() -> str:
    image = load_target(_TRIAL_TARGET)
    block, key = bytes(range(16)), bytes(range(16, 32))
    if (encrypt_over_uart(image, block, key) != get_cipher("fantomas").encrypt(block, key)).any():
        raise FantomlabError("the emulated board gives a wrong answer; install fantomlab again")
    return "an emulated board boots and gives the known answer"


def _check_bench(
    device: Any, image: Image | None, flash: bool, gain: float | None, options: BuildOptions
) -> Iterator[Diagnosis]:
    model = model_of(device)
    yield Diagnosis(
        "scope",
        "ok",
        f"ChipWhisperer {model.name}, serial {device.sn}, firmware {device.fw_version_str}",
    )
    version = importlib.metadata.version("chipwhisperer")
    if version != _TESTED_LIBRARY:
        yield Diagnosis(
            "library", "note", f"chipwhisperer is {version}, not the tested {_TESTED_LIBRARY}"
        )
    if image is None and not flash:
        advice = "not examined; --flash overwrites it with a trial image, and checks a capture"
        yield Diagnosis("target", "note", advice)
        return
    is_trial = image is None
    setting: dict[str, Any] = {} if gain is None else {"gain": gain}
    if image is None:
        if own := built_in_board(model.name):
            options["board"] = own.name
        image = load_target(_TRIAL_TARGET, **options)
    bench = ChipWhispererBench(image, scope=device, flash=flash, **setting)
    facts = [f"{image.name} speaks SimpleSerial {bench.client.protocol}"]
    if identity := bench.client.identity:
        facts += [f"build {identity.build_id.hex()}", "external clock", f"RNG {identity.rng}"]
    facts += ["known answer correct"] if image.cipher else []
    yield Diagnosis("target", "ok", ", ".join(facts))
    yield Diagnosis("trigger", "ok", _describe_length(bench))
    yield _check_signal(bench)
    if bench.scope.is_nano:  # It has no offset, and so no windows.
        return
    if is_trial:
        bench = ChipWhispererBench(
            load_target(_LONG_TRIAL_TARGET, **options), scope=device, **setting
        )
        yield Diagnosis("long", "ok", f"{bench.image.name}: {_describe_length(bench)}")
    yield _check_windows(bench)


def _describe_length(bench: ChipWhispererBench) -> str:
    samples = (bench.operation_cycles or 0) * bench.signal.samples_per_cycle
    return (
        f"{bench.operation_cycles} cycles by the {bench.counter}'s count; "
        f"{-(-samples // bench.scope.capacity)} capture(s) per trace"
    )


def _check_signal(bench: ChipWhispererBench) -> Diagnosis:
    if bench.is_flat:
        return Diagnosis("signal", "problem", bench.describe_signal())
    if not bench.clips:
        status = "note" if bench.scope.low_gain else "ok"
        return Diagnosis("signal", status, f"no clipping; {bench.describe_signal()}")
    if (gain := bench.suggest_gain()) is not None:
        return Diagnosis(
            "signal", "problem", f"the ADC clips at {bench.scope.gain:g} dB; use gain {gain:g}"
        )
    return Diagnosis(
        "signal", "problem", "the ADC clips; check the measurement cable and the shunt"
    )


def _check_windows(bench: ChipWhispererBench) -> Diagnosis:
    """Without retries, which would hide a scope that loses some. Any operation will do."""
    lost = bench.lost_late_windows(_LATE_WINDOWS)
    found = f"{_LATE_WINDOWS - lost} of {_LATE_WINDOWS} windows beyond the first buffer arrive"
    if not lost:
        return Diagnosis("windows", "ok", found)
    # A scope misses a trigger now and then.
    return Diagnosis(
        "windows",
        "note" if lost == 1 else "problem",
        f"{found}; if long operations fail, lower samples_per_cycle, or use stream",
    )
