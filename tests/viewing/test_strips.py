"""A page's strips label their bands in a quicker way than other figures do."""

import base64
import io

import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.image import imread

from fantomlab._report.document import pictures
from fantomlab._report.figures.traces import plot_trace

ROUNDS = [(f"round {number + 1}", 80 * number, 80 * number + 80) for number in range(12)]


def pixels(regions, scale):
    trace = scale * np.random.default_rng(1).normal(size=1000)
    uri = pictures.strip("", lambda ax: plot_trace(trace, "A trace", regions, ax)).uri
    return imread(io.BytesIO(base64.b64decode(uri.split(",")[1])))


@pytest.mark.parametrize(
    ("regions", "scale"),
    [(ROUNDS, 1), ([("$a$ and $b", 0, 500), ("far_too_long_a_name", 500, 510)], 1e9), ([], 1)],
)
def test_a_strip_is_the_picture_that_plain_axes_give(regions, scale, monkeypatch):
    quick = pixels(regions, scale)
    monkeypatch.setattr(pictures, "StripAxes", Axes)
    assert np.array_equal(quick, pixels(regions, scale))
