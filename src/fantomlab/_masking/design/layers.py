"""What a circuit's file declares, as `LAYERS`, so that its design criteria can be computed."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from fantomlab._masking.graph.words import Word

LayerFunction = Callable[[list[Word]], list[Word]]


@dataclass(frozen=True)
class Layers:
    """The S-box, and the linear map from the S-boxes of one round to those of the next.

    Both work on slices: an S-box takes the same bit of `state[j::n]`, for some j below n.
    """

    s_box: LayerFunction
    slices: int
    """How many words `s_box` takes."""
    linear_layer: LayerFunction | None = None
    _: KW_ONLY
    bits: int = 1
    """Of each word of the linear layer, or else of the S-box's reduced version."""
    words: int | None = None
    """How many words the linear layer takes, if not `slices`."""
    reduced: str = ""
    """If the nonlinear layer has no small S-box, what stands in. Activity then counts in bits."""
