"""What a format's writer is given."""

import json
import math
from collections.abc import Iterator

from fantomlab._core import Array, InputError
from fantomlab._datasets.store.dataset import Dataset

_BLOCK_BYTES = 16 << 20


class Outgoing:
    """A dataset as rectangular arrays, which is all that other programs know."""

    def __init__(self, data: Dataset, *, pad: bool) -> None:
        if not len(data):
            raise InputError(f"dataset {data.path} holds no traces")
        self.dataset = data
        self.arrays = dict(data._arrays)
        shortest = min(int(block.min()) for block in self.blocks("lengths"))
        if shortest == data.samples:
            del self.arrays["lengths"]
        elif not pad:
            raise InputError(
                f"the traces of {data.path} have {shortest} to {data.samples} samples, which may "
                f"itself be a timing leak, and other tools need equal lengths; --pad (pad=True) "
                "fills them up with zeros and passes their true lengths along"
            )

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def description(self) -> str:
        """JSON for what the format has no place for. Importing the file restores it."""
        data = self.dataset
        names = ("source", "cipher", "scale", "offset", "limits", "provenance")
        return json.dumps({"fantomlab_export": 1} | {name: getattr(data, name) for name in names})

    def blocks(self, name: str, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        array = self.arrays[name]
        stop = len(self) if stop is None else stop
        step = max(1, _BLOCK_BYTES // max(1, math.prod(array.shape[1:]) * array.dtype.itemsize))
        for first in range(start, stop, step):
            yield array[first : min(first + step, stop)]
