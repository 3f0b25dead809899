"""A user's Python function that makes valid inputs.

It draws what is public from one generator and what is secret from another. So the lab can hold
either while the other changes, and can check that no public byte follows a secret.
"""

import hashlib
import inspect
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fantomlab._core import Bytes, InputError, collect_at_exit, current_call, read_text
from fantomlab._target.argument import Argument, Role

_PARAMETERS = ("public", "secret", "group")
_PROBES, _MOST_PROBES = 3, 32
_KEPT_BYTES = 64 << 20
_SLOW_SECONDS, _SLOW_CALL = 5, 1e-3
_ONE_AT_A_TIME = threading.RLock()  # users' functions need not be safe in threads

Made = dict[str, Bytes]


class InputFunction:
    def __init__(
        self,
        given: Callable[..., Any] | str,
        arguments: Sequence[Argument],
        may_differ: Sequence[str] = (),
        pool: int | None = None,
        source: str | None = None,
    ) -> None:
        """`given` is a function or FILE.py:NAME. `source` is that file's text, on a worker."""
        if isinstance(given, str):
            file, _, name = given.rpartition(":")
            source = _read(Path(file)) if source is None else source
            self.name, self._function = f"{Path(file).name}:{name}", _load(Path(file), source, name)
        else:
            self.name, self._function = getattr(given, "__name__", type(given).__name__), given
        self._recipe = given, tuple(arguments), tuple(may_differ), pool, source
        self.may_differ, self.pool = tuple(may_differ), pool
        self._arguments = {each.name: each for each in arguments}
        self._parameters = self._wanted()
        self._seconds, self._calls = 0.0, 0
        self.names: tuple[str, ...] = ()
        """The arguments that it makes."""
        self.names = tuple(first := self._call(0, 0, 0, 0, 0))
        kept = max(_KEPT_BYTES // sum(500 + len(each) for each in first.values()), pool or 0)
        self.make = lru_cache(kept)(self._call)
        """From seed, run, the numbers of the public and of the secret draw, and group."""
        self.digest = self._examine()
        """Of what it makes, so that no campaign resumes with another function."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, self._recipe

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputFunction) and self.settings() == other.settings()

    def __hash__(self) -> int:
        return hash(self.digest)

    def settings(self) -> dict[str, Any]:
        return {"digest": self.digest, "may_differ": list(self.may_differ), "pool": self.pool}

    @property
    def has_groups(self) -> bool:
        """Whether it makes the two classes itself."""
        return "group" in self._parameters

    @property
    def secrets(self) -> list[str]:
        return [name for name in self.names if self._arguments[name].role is Role.SECRET]

    def check_classes(self, first: Made, second: Made) -> None:
        """These stand for each other in the two classes."""
        for name in self.names:
            differ = (first[name] != second[name]) & ~self._arguments[name].secret_bytes
            if name in self.may_differ or not differ.any():
                continue
            part = self._arguments[name].role is Role.SECRET
            what = f"byte {differ.argmax()} of {name}, which is" if part else f"{name}, which is"
            cause = "`group`" if self.has_groups else "the generator `secret`"
            raise InputError(
                f"{self.name} makes classes that differ in {what} public: it changes with {cause}, "
                "so whatever handles it would seem to leak. Make it from the generator `public` "
                f"alone; or, if that difference is the test, say so with may_differ {name}"
            )

    def _wanted(self) -> list[str]:
        try:
            found = inspect.signature(self._function).parameters.values()
        except (TypeError, ValueError):
            raise InputError(f"inputs_from {self.name} is no Python function") from None
        named = [each for each in found if each.kind is not each.POSITIONAL_ONLY]
        wanted = [each.name for each in named if each.name in _PARAMETERS]
        required = [
            each.name
            for each in found
            if each.default is each.empty
            and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        if not wanted or set(required) - set(wanted):
            raise InputError(
                f"the parameters of {self.name} must be some of `public` and `secret` (two NumPy "
                f"generators) and `group` (0 or 1), not ({', '.join(each.name for each in found)})"
            )
        return wanted

    def _call(self, seed: int, run: int, public: int, secret: int, group: int) -> Made:
        numbers = {"public": (0, public), "secret": (1, secret)}
        given = {
            name: np.random.default_rng([run, *numbers[name], seed]) if name in numbers else group
            for name in self._parameters
        }
        with _running(self.name, getattr(inspect.getmodule(self._function), "__file__", None)):
            start = time.perf_counter()
            returned = self._function(**given)
            self._count(time.perf_counter() - start)
        if not isinstance(returned, Mapping) or not returned:
            raise InputError(
                f"{self.name} must return a dict from arguments' names to their bytes, "
                f"not {returned!r:.40}"
            )
        if self.names and set(returned) != set(self.names):
            raise InputError(
                f"{self.name} must make the same arguments each time: it made "
                f"{', '.join(self.names)}, and then {', '.join(map(str, returned))}"
            )
        return {name: self._checked(name, value) for name, value in returned.items()}

    def _checked(self, name: str, value: Any) -> Bytes:
        argument = self._arguments.get(name)
        if argument is None:
            raise InputError(
                f"{self.name} makes {name!r}, which is no secret or public argument; "
                f"those are {', '.join(self._arguments) or 'none'}"
            )
        if argument.fixed is not None:
            raise InputError(f"{self.name} makes {name}, which has a fixed value; leave one out")
        return argument.read(value, f"the {name} that {self.name} makes", rows=False).copy()

    def _count(self, seconds: float) -> None:
        before, self._seconds, self._calls = self._seconds, self._seconds + seconds, self._calls + 1
        each = self._seconds / self._calls
        if before < _SLOW_SECONDS <= self._seconds and each > _SLOW_CALL and not self.pool:
            advice = "ask for fewer" if self.may_differ else "input_pool 256 would reuse its values"
            logging.getLogger(__name__).warning(
                "%s takes %.0f ms a call, or about %.0f s for each 10,000 traces; %s",
                *(self.name, 1000 * each, 10_000 * each, advice),
            )

    def _examine(self) -> str:
        """Refuse at once what would spoil a test. Returns a digest of the first values."""
        for name in self.may_differ:
            if name not in self.names or self._arguments[name].secret_bytes.all():
                raise InputError(
                    f"may_differ {name} names no public argument, nor one with a public part, "
                    f"that {self.name} makes"
                )
        if self.pool and self.may_differ:
            raise InputError(
                "input_pool does not go with may_differ: two small pools of public values differ "
                "by chance, which would show as a leak"
            )
        digest = hashlib.sha256()
        constant, alike = set(self.secrets), self.has_groups
        for number in range(_MOST_PROBES):
            one = self.make(0, 0, number, number if self.has_groups else 0, 0)
            other = self.make(0, 0, number, number + (not self.has_groups), int(self.has_groups))
            if number < _PROBES:
                digest.update(b"".join(name.encode() + bytes(other[name]) for name in self.names))
                self._check_repeats(number)
            self.check_classes(one, other)
            alike = alike and _same(one, other)
            base = self.make(0, 0, number, 0, 0) if self.has_groups else one
            constant -= {
                name
                for name in constant
                if (base[name] != other[name])[self._arguments[name].secret_bytes].any()
            }
            if number + 1 >= _PROBES and not constant and not alike:
                return digest.hexdigest()[:32]
        if alike:
            raise InputError(f"{self.name} ignores `group`, so its classes would be the same")
        raise InputError(
            f"the {min(constant)} that {self.name} makes does not change with the generator "
            "`secret`, so no test could show that it leaks; draw it from that generator"
        )

    def _check_repeats(self, number: int) -> None:
        if not _same(self.make(0, 0, number, 0, 0), self._call(0, 0, number, 0, 0)):
            raise InputError(
                f"{self.name} makes other inputs from the same generators, so no seed could "
                "repeat them; take all its randomness from `public` and `secret`"
            )


@lru_cache(maxsize=1)
def _on_worker(*recipe: Any) -> InputFunction:
    return InputFunction(*recipe)


def _same(first: Made, second: Made) -> bool:
    return all(np.array_equal(value, second[name]) for name, value in first.items())


def _read(path: Path) -> str:
    try:
        source = read_text(path)
    except OSError as error:
        raise InputError(f"cannot read inputs_from {path}: {error.strerror}") from None
    if (call := current_call()) and call.target_file:  # a record keeps it with the sources
        call.files[path.absolute().as_posix()] = source.encode()
    return source


def _load(path: Path, source: str, name: str) -> Any:
    """As a script would run, so that it can import the files beside it."""
    module = ModuleType(f"fantomlab_inputs_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
    module.__file__ = file = str(path.absolute())
    sys.modules[module.__name__] = module
    collect_at_exit()
    with _running(path.name, file):
        sys.path.insert(0, folder := str(path.absolute().parent))
        try:
            exec(compile(source, file, "exec"), vars(module))
        finally:
            sys.path.remove(folder)
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"{path} has no function {name}")
    return function


@contextmanager
def _running(name: str, file: str | None) -> Iterator[None]:
    """An error names the last line of `file` that ran. Printing must not spoil --json."""
    with _ONE_AT_A_TIME, redirect_stdout(sys.stderr):
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[2:]
            own = [frame for frame in frames if frame.filename == file] or frames[:1]
            place = f" in line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
            raise InputError(f"{name} fails{place} with {type(error).__name__}: {error}") from error
