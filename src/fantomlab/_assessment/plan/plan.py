"""A whole evaluation, declared before any trace is taken."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import tomli_w

from fantomlab._capture import TargetName
from fantomlab._core import (
    InputError,
    check_known,
    check_real,
    check_whole,
    read_text,
)
from fantomlab._firmware import target_name
from fantomlab._options import (
    TESTED_INPUTS,
    AssessOptions,
    PlanOptions,
    SetupOptions,
    as_read,
    declared,
    given,
    settle,
)

PLAN_VERSION = 1
_LARGEST_FILE = 1 << 20
_FILE_SUFFIXES = (".c", ".elf", ".hex")


@dataclass(frozen=True)
class Plan:
    target: str
    options: PlanOptions
    """Checked, and with their defaults."""
    setup: Mapping[str, Any]
    """As given: the build and the bench check their own."""

    @classmethod
    def create(cls, target: TargetName, options: Mapping[str, Any]) -> "Plan":
        """From a target or a plan file, and options that add to the file or override it."""
        name = target_name(target)
        keys: dict[str, Any] = {"target": name}
        if name.lower().endswith(".toml"):
            keys = _read(Path(name))
        check_known("option", options, declared(AssessOptions))
        setup = dict(keys.get("setup", {}))
        for key, value in given(options).items():
            (setup if key in declared(SetupOptions) else keys)[key] = value
        settled = settle(PlanOptions, keys)
        _check_combination(settled)
        return cls(keys["target"], settled, as_read(setup))

    def with_options(self, **changes: Unpack[PlanOptions]) -> "Plan":
        return replace(self, options=self.options | changes)

    def to_json(self) -> dict[str, Any]:
        options = as_read(given(self.options))
        return {
            "version": PLAN_VERSION,
            "target": self.target,
            **options,
            "setup": dict(self.setup),
        }

    def to_toml(self, folder: Path) -> str:
        """The plan as a file in `folder`, from where a target's path is relative."""
        target = self.target
        if target.lower().endswith(_FILE_SUFFIXES):
            try:
                target = Path(os.path.relpath(Path(target).resolve(), folder.resolve())).as_posix()
            except ValueError:  # another drive
                target = str(Path(target).resolve())
        return tomli_w.dumps(replace(self, target=target).to_json())


def _check_combination(options: PlanOptions) -> None:
    inputs, fixed = input_kinds(options), options["fixed"]
    if options["effect"]:
        check_real("effect", options["effect"], 0, 100, strict=True)
    if options["effect"] and options["level"]:
        raise InputError("give effect or level, not both")
    if options["max_distance"] and not options["pairs"]:
        raise InputError("max_distance needs pairs")
    if options["rule"] != "corrected" and (options["looks"] or 1) > 1:
        raise InputError("looks need the corrected rule")
    if not inputs and not options["specific"]:
        raise InputError("inputs is empty, so there is nothing to test")
    if fixed is not None and not fixed:
        raise InputError("fixed is empty: leave it out")
    if fixed and not inputs:
        raise InputError("fixed values need inputs with a fixed class")
    if options["intermediate"] and "semi-fixed" not in inputs:
        raise InputError("intermediate needs semi-fixed inputs")


def input_kinds(options: PlanOptions, *, has_key: bool = True) -> Sequence[str]:
    if options["inputs"] is not None:
        return options["inputs"]
    if options["specific"]:
        return ()
    return TESTED_INPUTS[:2] if has_key else TESTED_INPUTS[:1]


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("it is over 1 MB, so it is no plan")
        keys = tomllib.loads(read_text(path))
        version = keys.pop("version", PLAN_VERSION)
        check_whole("version", version, 1)
        if version > PLAN_VERSION:
            raise InputError(f"it has version {version}, from a newer fantomlab; upgrade")
        if misplaced := [key for key in keys if key in declared(SetupOptions)]:
            raise InputError(f"{misplaced[0]} belongs in the [setup] table")
        check_known("key", keys, (*declared(PlanOptions), "target", "setup"))
        setup = keys.get("setup", {})
        if not isinstance(setup, dict):
            raise InputError("setup must be a table, [setup]")
        if misplaced := [key for key in setup if key in (*declared(PlanOptions), "target")]:
            raise InputError(f"{misplaced[0]} belongs above the [setup] table")
        check_known("key in [setup]", setup, declared(SetupOptions))
        if not isinstance(keys.get("target"), str):
            raise InputError('it needs a target, such as target = "fantomas/masked"')
    except OSError as error:
        raise InputError(f"cannot read plan {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot use plan {path}: {error}") from None
    if keys["target"].lower().endswith(_FILE_SUFFIXES):
        keys["target"] = os.path.normpath(path.resolve().parent / keys["target"])
    return keys
