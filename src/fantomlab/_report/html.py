"""Self-contained HTML pages. Every value is escaped, since names and source come from users."""

import base64
import io
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fantomlab._core import __version__


def figure_uri(draw: Callable[[Axes], object]) -> str:
    figure = Figure(figsize=(9, 3), layout="constrained")
    draw(figure.add_subplot())
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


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
