"""Progress bars, on standard error."""

from typing import Any

from tqdm import tqdm


def progress_bar(
    shown: bool, description: str, total: int, *, initial: int = 0, unit: str = "traces"
) -> "tqdm[Any]":
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=total >= 1000,
        leave=False,
        disable=not shown,
        mininterval=0.3,
    )
