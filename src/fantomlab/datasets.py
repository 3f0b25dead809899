"""The trace store, views of traces, and foreign file formats."""

from fantomlab._datasets import (
    Dataset,
    View,
    export_traces,
    import_traces,
    open_dataset,
    scared_selection_function,
)

__all__ = [
    "Dataset",
    "View",
    "export_traces",
    "import_traces",
    "open_dataset",
    "scared_selection_function",
]
