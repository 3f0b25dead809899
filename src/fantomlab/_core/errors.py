"""The errors that the lab raises on purpose. The command line shows each as one line."""

import importlib
from types import ModuleType


class FantomlabError(Exception):
    """Something failed, and the message says what. Exit status 1."""


class InputError(FantomlabError, ValueError):
    """An argument or a file is wrong. Exit status 2."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FantomlabError(
            f"{module} cannot be imported ({error}); "
            f'in the fantomlab checkout, run: pip install ".[{extra}]"'
        ) from error
