"""A whole evaluation, declared before any trace is taken."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from fantomlab._analysis import DEFAULT_ALPHA, DEFAULT_POWER, HIGHEST_ORDER, LEVEL_EFFECTS, RULES
from fantomlab._capture import SETUP_OPTIONS, given
from fantomlab._core import (
    InputError,
    as_bytes,
    check_choice,
    check_flag,
    check_known,
    check_real,
    check_whole,
)

PLAN_VERSION = 1
TESTED_INPUTS = ("fixed-vs-random", "fixed-vs-random-key", "semi-fixed")

_LARGEST_FILE = 1 << 20
_FILE_SUFFIXES = (".c", ".elf", ".hex")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """docs/assessment.md explains each key. None is a default that depends on the target."""

    target: str
    traces: int | None = None
    seed: int | None = None
    key: str | None = None
    tweak: str | None = None
    inputs: Sequence[str] | None = None
    fixed: Sequence[str] | None = None
    intermediate: str | None = None
    specific: Sequence[str] = ()
    order: int = 1
    pairs: bool = False
    max_distance: int | None = None
    tuples: Sequence[Sequence[int]] = ()
    chi_squared: bool = False
    attack: bool = True
    window: Sequence[int] | None = None
    alpha: float = DEFAULT_ALPHA
    rule: str = "corrected"
    looks: int | None = None
    effect: float | None = None
    level: int | None = None
    power: float = DEFAULT_POWER
    setup: Mapping[str, Any] = field(default_factory=dict)
    """How the target is built and which bench runs it."""

    @classmethod
    def create(cls, target: str | os.PathLike[str], options: Mapping[str, Any]) -> "Plan":
        """From a target or a plan file, and options that add to the file or override it."""
        name = os.fspath(target)
        declared: dict[str, Any] = {"target": name}
        if name.lower().endswith(".toml"):
            declared = _read(Path(name))
        check_known("option", options, (*PLAN_KEYS, *SETUP_OPTIONS))
        setup = dict(declared.pop("setup", {}))
        for key, value in given(options).items():
            (setup if key in SETUP_OPTIONS else declared)[key] = value
        for key in ("key", "tweak"):
            if key in declared:
                declared[key] = _hex(declared[key], key)
        for key in ("inputs", "fixed", "specific"):
            if key in declared:
                declared[key] = _listed(declared[key], key)
        if "fixed" in declared:
            declared["fixed"] = [_hex(value, "fixed") for value in declared["fixed"]]
        return cls(**_plain(declared), setup=_plain(setup))

    def __post_init__(self) -> None:
        optional = {"traces": 8, "seed": 0, "max_distance": 1, "looks": 1}
        for name, least in optional.items():
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), least)
        check_whole("order", self.order, 1, HIGHEST_ORDER)
        check_flag("pairs", self.pairs)
        check_flag("attack", self.attack)
        check_flag("chi_squared", self.chi_squared)
        check_real("alpha", self.alpha, 0, 1, strict=True)
        check_real("power", self.power, 0, 1, strict=True)
        check_choice("rule", self.rule, RULES)
        for kind in self.inputs or ():
            check_choice("inputs", kind, TESTED_INPUTS)
        if not all(isinstance(name, str) for name in (*self.specific, self.intermediate or "")):
            raise InputError("specific and intermediate must be names, such as round1.sbox_out")
        if self.effect is not None:
            check_real("effect", self.effect, 0, 100, strict=True)
        if self.level is not None:
            check_whole("level", self.level, min(LEVEL_EFFECTS), max(LEVEL_EFFECTS))
        if self.window is not None:
            if not isinstance(self.window, list) or len(self.window) != 2:
                raise InputError(f"window must be [start, stop], not {self.window!r}")
            check_whole("the window's start", self.window[0], 0)
            check_whole("the window's stop", self.window[1], self.window[0] + 1)
        if not isinstance(self.tuples, list | tuple) or not all(
            isinstance(samples, list) for samples in self.tuples
        ):
            raise InputError(f"tuples must be lists of samples, not {self.tuples!r}")
        inputs = (
            self.inputs if self.inputs is not None else () if self.specific else TESTED_INPUTS[:2]
        )
        for wrong, message in (
            (self.effect and self.level, "give effect or level, not both"),
            (self.max_distance and not self.pairs, "max_distance needs pairs"),
            (self.rule != "corrected" and (self.looks or 1) > 1, "looks need the corrected rule"),
            (not inputs and not self.specific, "inputs is empty, so there is nothing to test"),
            (self.fixed is not None and not self.fixed, "fixed is empty: leave it out"),
            (self.fixed and not inputs, "fixed values need inputs with a fixed class"),
            (
                self.intermediate and "semi-fixed" not in inputs,
                "intermediate needs semi-fixed inputs",
            ),
        ):
            if wrong:
                raise InputError(message)

    @property
    def declared_effect(self) -> float | None:
        return LEVEL_EFFECTS[self.level] if self.level else self.effect

    def to_json(self) -> dict[str, Any]:
        return {"version": PLAN_VERSION, **_plain(given(asdict(self)))}

    def to_toml(self, folder: Path) -> str:
        """The plan as a file in `folder`, from where a target's path is relative."""
        target = self.target
        if target.lower().endswith(_FILE_SUFFIXES):
            try:
                target = Path(os.path.relpath(Path(target).resolve(), folder.resolve())).as_posix()
            except ValueError:  # another drive
                target = str(Path(target).resolve())
        return tomli_w.dumps(replace(self, target=target).to_json())


PLAN_KEYS = tuple(key.name for key in fields(Plan) if key.name not in ("target", "setup"))


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("it is over 1 MB, so it is no plan")
        content = path.read_bytes()
        utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
        declared = tomllib.loads(content.decode("utf-16" if utf16 else "utf-8-sig"))
        version = declared.pop("version", PLAN_VERSION)
        check_whole("version", version, 1)
        if version > PLAN_VERSION:
            raise InputError(f"it has version {version}, from a newer fantomlab; upgrade")
        if misplaced := [key for key in declared if key in SETUP_OPTIONS]:
            raise InputError(f"{misplaced[0]} belongs in the [setup] table")
        check_known("key", declared, (*PLAN_KEYS, "target", "setup"))
        setup = declared.get("setup", {})
        if not isinstance(setup, dict):
            raise InputError("setup must be a table, [setup]")
        if misplaced := [key for key in setup if key in (*PLAN_KEYS, "target")]:
            raise InputError(f"{misplaced[0]} belongs above the [setup] table")
        check_known("key in [setup]", setup, SETUP_OPTIONS)
        if not isinstance(declared.get("target"), str):
            raise InputError('it needs a target, such as target = "fantomas/masked"')
    except OSError as error:
        raise InputError(f"cannot read plan {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot use plan {path}: {error}") from None
    if declared["target"].lower().endswith(_FILE_SUFFIXES):
        declared["target"] = os.path.normpath(path.resolve().parent / declared["target"])
    return declared


def _hex(value: Any, name: str) -> str:
    return as_bytes(value, name).tobytes().hex()


def _listed(value: Any, name: str) -> list[Any]:
    if isinstance(value, str | bytes) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return [value]
    if not isinstance(value, list | tuple | np.ndarray):
        raise InputError(f"{name} must be text or a list, not {value!r}")
    return list(value)


def _plain(value: Any) -> Any:
    """As it would read back from a file."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
