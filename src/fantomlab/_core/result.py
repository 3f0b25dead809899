"""What every result shares: its verdict, its JSON, and how it shows itself."""

import importlib
import math
import os
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fantomlab._core.journal import JournalEntry

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any  # so that an annotation loads no matplotlib

RESULT_VERSION = 1
ASSESSMENT_FILES = ("result.json", "report.html")
"""Those in an assessment's folder that state its verdict."""
_PLAIN = (str, int, bool, type(None))


class Verdict(StrEnum):
    """Gravest first. Each equals its text, and shows as that text does."""

    LEAK = "leak"
    INCONCLUSIVE = "inconclusive"
    NO_LEAK_FOUND = "no-leak-found"

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def gravest(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        return min(verdicts, key=list(cls).index)


def render(view: str, *arguments: Any, **options: Any) -> Any:
    """Draw a figure or write a page. The views are the names that `_report` exports.

    This is the only way up to that package, which loads matplotlib.
    """
    return getattr(importlib.import_module("fantomlab._report"), view)(*arguments, **options)


def plain(value: Any) -> Any:
    """`value` as strict JSON holds it: lists for arrays, hex for bytes, None for infinity."""
    if type(value) in _PLAIN:
        return value
    if hasattr(value, "to_json"):
        return value.to_json()
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    match value:
        case Mapping():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case bytes():
            return value.hex()
        case Path() | StrEnum():
            return str(value)
    return value


class Record:
    """Gives the attributes that `_json` names, in the class and in its bases, as plain data."""

    _json: ClassVar[str] = ""

    def to_json(self) -> dict[str, Any]:
        """Plain data, without curves and other long arrays."""
        names = " ".join(vars(kind).get("_json", "") for kind in reversed(type(self).__mro__))
        more = self._more_json()
        data = {name: more[name] if name in more else getattr(self, name) for name in names.split()}
        return dict(plain(data | more))

    def _more_json(self) -> dict[str, Any]:
        """The fields that are no attribute of the same name. They come last, or as in `_json`."""
        return {}


class Displayed:
    """Shows its text in Jupyter, with the view that `_figure` names."""

    _figure: ClassVar[str]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the figure, on `ax` or on new axes."""
        return self._draw(ax)

    def _draw(self, ax: Axes | None, *options: Any) -> Axes:
        axes: Axes = render(self._figure, self, ax, *options)
        return axes

    def __repr__(self) -> str:
        return str(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": render("notebook_html", self)}


class Result(Displayed, Record):
    """What a test, an attack or a measurement gives. A test's also has a `verdict`."""

    record: JournalEntry | None = None
    """The date, command, notes and sources, once it has been saved or loaded."""

    def save(
        self, folder: str | os.PathLike[str], *, note: str | None = None, overwrite: bool = False
    ) -> Path:
        """Keep it as a record in `folder`, from which `fantomlab.load` gives it back."""
        journal = importlib.import_module("fantomlab._assessment")  # which knows every kind
        return Path(journal.save_result(self, folder, note, overwrite))

    def to_json(self) -> dict[str, Any]:
        """The result as plain data, without curves and other long arrays."""
        return {"version": RESULT_VERSION, **super().to_json()}
