"""Self-contained HTML pages. Every value is escaped, since names and source come from users."""

import base64
import io
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._core import Displayed, __version__


def figure_uri(draw: Callable[[Axes], object], height: float = 3, dpi: int = 110) -> str:
    image = io.BytesIO()
    save_figure(draw, image, height, dpi)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def save_figure(
    draw: Callable[[Axes], object], file: Path | io.BytesIO, height: float = 3.4, dpi: int = 150
) -> None:
    # Not through pyplot, which would show the figure a second time in a notebook.
    figure = Figure(figsize=(9, height), layout="constrained")
    draw(figure.add_subplot())
    figure.savefig(file, format=None if isinstance(file, Path) else "png", dpi=dpi)


def notebook_html(result: Displayed) -> str:
    text = escape(str(result))
    picture = figure_uri(result.plot, height=3.4, dpi=100)
    return f'<pre>{text}</pre><img alt="{text.splitlines()[0]}" src="{picture}">'


def page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("fantomlab._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    return environment.get_template(template).render(version=__version__, **values)
