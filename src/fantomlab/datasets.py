"""The trace store and foreign file formats."""

from fantomlab._datasets import (
    Dataset,
    export_traces,
    import_traces,
    open_dataset,
    scared_selection_function,
)

__all__ = ["Dataset", "export_traces", "import_traces", "open_dataset", "scared_selection_function"]
