"""How a result shows itself in Jupyter."""

import base64
import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Displayed:
    """Shows a result's text and figure in Jupyter."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from html import escape

        from matplotlib.figure import Figure

        # Not through pyplot, which would show the figure a second time.
        figure = Figure(figsize=(9, 3.4), layout="constrained")
        self.plot(figure.add_subplot())
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
        encoded = base64.b64encode(image.getvalue()).decode()
        headline = escape(str(self).splitlines()[0])
        picture = f'<img alt="{headline}" src="data:image/png;base64,{encoded}">'
        return {"text/plain": str(self), "text/html": f"<pre>{escape(str(self))}</pre>{picture}"}
