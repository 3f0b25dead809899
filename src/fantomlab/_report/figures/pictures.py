"""A figure that a record kept as a picture."""

import io

from matplotlib.axes import Axes
from matplotlib.image import imread

from fantomlab._report.figures.axes import new_axes


def plot_picture(png: bytes, ax: Axes | None = None) -> Axes:
    ax = new_axes(ax)
    ax.imshow(imread(io.BytesIO(png), format="png"))
    ax.set_axis_off()
    return ax
