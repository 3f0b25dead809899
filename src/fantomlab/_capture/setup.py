"""From a target and the user's options to an open bench."""

import logging
import os
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fantomlab._capture.bench import Bench
from fantomlab._capture.emulated.bench import CALIBRATED, EmulatedBench
from fantomlab._capture.emulated.models import (
    for_image,
    judging,
    load_model,
    overlooked_bus,
    predicting,
    response_taps,
)
from fantomlab._core import (
    FIRST_REVISION,
    MODEL_REVISION,
    InputError,
    check_known,
    check_type,
    check_whole,
)
from fantomlab._emulator import model_weights
from fantomlab._firmware import is_target_file, load_target
from fantomlab._isa import Term
from fantomlab._options import (
    MODELS,
    BenchChoice,
    BuildOptions,
    EmulatorOptions,
    FunctionOptions,
    ScopeOptions,
    SetupOptions,
    declared,
    given,
    is_calibration_file,
    refuse_others,
    settle,
    split_target,
)
from fantomlab._target import Image, with_function

TargetName = str | os.PathLike[str]


class LoadedImage(NamedTuple):
    image: Image
    target: str
    build: BuildOptions


_recent: deque[LoadedImage] = deque(maxlen=32)


def load_image(target: TargetName, options: Mapping[str, Any]) -> Image:
    """Check the names of all the options, and build with those that concern the image."""
    target, options = split_target(target, options)
    check_known("option", options, declared(SetupOptions))
    build = settle(BuildOptions, options)
    image = load_target(target, **build)
    name = os.fspath(target)
    name = str(Path(name).expanduser().absolute()) if is_target_file(name) else name
    _recent.append(LoadedImage(image, name, build))
    # After that, so that the viewer's image never holds the user's function.
    signature = with_function(image.signature, settle(FunctionOptions, options))
    return replace(image, signature=signature)


def recently_loaded(sha256: str) -> LoadedImage | None:
    """How this process last came by an image. Traces name only its hash and its file's name."""
    return next((each for each in reversed(_recent.copy()) if each.image.sha256 == sha256), None)


def open_bench(
    image: Image,
    options: Mapping[str, Any],
    *,
    verdict: bool = True,
    revision: int = MODEL_REVISION,
) -> Bench:
    """`verdict` and `revision` are for `open_emulator`."""
    if settle(BenchChoice, options)["bench"] == "emulator":
        return open_emulator(image, options, verdict=verdict, revision=revision)
    if image.entry is not None:
        raise InputError(
            f"{image.name} is a call into an ELF file, which only the emulator can make: the file "
            "has no harness to take inputs and raise the trigger; give its sources, .o or .a files"
        )
    if not image.board.is_real:
        raise InputError(
            f"{image.name} is for board {image.board.name}, which only the emulator has; "
            "choose a real board"
        )
    if image.has_parity_instruction:
        raise InputError(f"{image.name} uses an instruction that only the emulator has")
    if image.direct_rng == "rng-fast":
        raise InputError(
            f"{image.name} has generator rng-fast, which only the emulator can serve: a real "
            "RNG has no fresh word at every read; use rng-polled"
        )
    _refuse_foreign(options, ScopeOptions, "chipwhisperer")
    from fantomlab._capture.chipwhisperer.bench import ChipWhispererBench

    return ChipWhispererBench(image, **settle(ScopeOptions, options))


def open_emulator(
    image: Image,
    options: Mapping[str, Any],
    *,
    verdict: bool = False,
    revision: int = MODEL_REVISION,
) -> EmulatedBench:
    """For a `verdict`, a calibration gives way to a model that is no weaker than the default."""
    chosen = emulator_options(options)
    chosen["response"] = response_taps(chosen["response"])
    calibration = load_model(chosen["model"])
    if calibration and verdict:
        calibration = for_image(calibration, image, aligned=False)
        return EmulatedBench(
            image, judging(chosen, given(options), calibration), revision, calibration
        )
    if calibration:
        return EmulatedBench(
            image, predicting(image, chosen, given(options), calibration), revision
        )
    bench = EmulatedBench(image, chosen, revision)
    for note in overlooked_bus(chosen) if revision != FIRST_REVISION else ():
        logging.getLogger(__name__).warning("%s", note)
        bench.notes.append(note)
    return bench


def reopen_emulator(image: Image, settings: Mapping[str, Any]) -> EmulatedBench:
    """The bench whose `settings()` these are. They may be a stranger's, so no file is read."""
    options = {name: settings[name] for name in declared(EmulatorOptions) if name in settings}
    if isinstance(options.get("response"), str):
        raise InputError(f"the stored response must be numbers, not {options['response']!r}")
    if options.pop("model", None) == CALIBRATED:
        check_type("the stored calibration", settings.get("calibration"), Mapping, "a table")
        options |= {"model": settings["calibration"], "weights": None}
        if "alignment" in settings["calibration"]:
            options["samples_per_cycle"] = None
    else:  # The weights are all there is to the model.
        check_type("the stored weights", options.get("weights"), Mapping, "a table")
        options["weights"] = {term.label: 0 for term in Term} | dict(options["weights"])
    return open_emulator(image, options, revision=stored_revision(settings))


def stored_revision(settings: Mapping[str, Any]) -> int:
    revision = check_whole("model_revision", settings.get("model_revision", FIRST_REVISION), 1)
    if revision > MODEL_REVISION:
        raise InputError(f"model revision {revision} is that of a newer fantomlab; upgrade")
    return revision


def resumed_options(options: Mapping[str, Any], settings: Any) -> dict[str, Any]:
    """A run's stored `settings` stand in for a calibration file that is gone, or left out."""
    resumed = dict(options)
    for name, key in (("model", "calibration"), ("response", "response")):
        stored = settings.get(key) if isinstance(settings, Mapping) else None
        value = options.get(name)
        if not isinstance(stored, Mapping | list):
            continue
        if is_calibration_file(value) and not Path(options[name]).expanduser().exists():
            logging.getLogger(__name__).warning("%s is gone, so its stored copy is used", value)
            resumed[name] = stored
        elif value is None and settings.get(name) == CALIBRATED:
            resumed[name] = stored
    return resumed


def emulated_twin(bench: Bench) -> EmulatedBench:
    """The bench itself, or an emulator with a board's image. That may fail to start."""
    return bench if isinstance(bench, EmulatedBench) else open_emulator(bench.image, {})


def emulator_options(options: Mapping[str, Any]) -> EmulatorOptions:
    if options.get("bench") not in (None, "emulator"):
        raise InputError(f"this runs on the emulator only, not on bench {options['bench']!r}")
    _refuse_foreign(options, EmulatorOptions, "emulator")
    chosen = settle(EmulatorOptions, options)
    if chosen["model"] in MODELS:
        model_weights(str(chosen["model"]), chosen["weights"])
    elif chosen["weights"]:
        raise InputError(
            "weights does not apply to a calibration, which has its own; leave it out, or edit a "
            "copy of the file"
        )
    if chosen["data_cache"] and not chosen["wait_states"]:
        raise InputError("data_cache changes nothing without wait_states: set them too")
    if chosen["uncached_tables"] and not chosen["data_cache"]:
        raise InputError("uncached_tables changes nothing without data_cache: set it too")
    return chosen


def _refuse_foreign(options: Mapping[str, Any], group: type, bench: str) -> None:
    own = ("bench", *declared(BuildOptions), *declared(FunctionOptions), *declared(group))
    refuse_others(options, own, f"the {bench} bench")
