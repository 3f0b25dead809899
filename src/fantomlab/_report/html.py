"""Self-contained HTML pages. Every value is escaped, since names and source come from users."""

import base64
import io
import re
from collections.abc import Callable
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._core import Displayed, __version__, plural

_WORD = re.compile(r"[a-z][a-z-]*[,:]?(\s|$)")
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0e-\x1f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""With the marks that would turn the text around them."""


def drawn_figure(draw: Callable[[Axes], object], height: float) -> Figure:
    # Not through pyplot, which would show the figure a second time in a notebook.
    figure = Figure(figsize=(9, height), layout="constrained")
    draw(figure.add_subplot())
    return figure


def png(figure: Figure, dpi: int = 100) -> str:
    """In base 64."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi)
    return base64.b64encode(image.getvalue()).decode()


def png_uri(figure: Figure, dpi: int) -> str:
    return f"data:image/png;base64,{png(figure, dpi)}"


def figure_uri(draw: Callable[[Axes], object], height: float = 3, dpi: int = 110) -> str:
    return png_uri(drawn_figure(draw, height), dpi)


def save_figure(
    draw: Callable[[Axes], object], file: Path | io.BytesIO, height: float = 3.4, dpi: int = 150
) -> None:
    figure = drawn_figure(draw, height)
    figure.savefig(file, format=None if isinstance(file, Path) else "png", dpi=dpi)


def in_place_of_figure(result: Displayed) -> str | None:
    """A sentence, if the figure would be one bar."""
    times: Any = getattr(result, "times", result)
    if getattr(times, "histograms", None) is None or not times.constant:
        return None
    runs = plural(int(times.histograms.sum()), f"{times.source} run")
    return f"Each of the {runs} took exactly {times.values[0]:,.12g} {times.unit}."


def notebook_html(result: Displayed) -> str:
    text = escape(str(result))
    if sentence := in_place_of_figure(result):
        return f"<pre>{text}</pre><p>{escape(sentence)}</p>"
    picture = figure_uri(result.plot, height=3.4, dpi=100)
    return f'<pre>{text}</pre><img alt="{text.splitlines()[0]}" src="{picture}">'


def _first_upper(text: object) -> str:
    """A name such as `aes128`, `r4` or `own.c` keeps its spelling."""
    words = str(text)
    return words[0].upper() + words[1:] if _WORD.match(words) else words


def _sentence(text: object) -> str:
    return _first_upper(text).removesuffix(".") + "."


def _with_code(text: str) -> Markup:
    """What stands between backticks is set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


def _moment(date: datetime) -> str:
    return f"{date.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("fantomlab._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        count="{:,}".format,
        first_upper=_first_upper,
        sentence=_sentence,
        with_code=_with_code,
        moment=_moment,
    )
    html = environment.get_template(template).render(version=__version__, **values)
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", html)
