"""The errors that the lab raises on purpose. The command line shows each as one line."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class FantomlabError(Exception):
    """Something failed, and the message says what. Exit status 1."""


class InputError(FantomlabError, ValueError):
    """An argument or a file is wrong. Exit status 2."""


@contextmanager
def users_code(name: str, expected: str) -> Iterator[None]:
    """Around a call of a user's function. What it raises stays attached as the cause."""
    try:
        yield
    except (FantomlabError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{name} fails with {type(error).__name__}: {error}. {expected}"
        ) from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        too_new = extra == "hardware" and sys.version_info >= (3, 13)
        where = "install the lab under Python 3.11 or 3.12, and " if too_new else ""
        raise FantomlabError(
            f'{module} cannot be imported ({error}); {where}run: pip install "fantomlab[{extra}]"'
        ) from error
