"""Progress bars, on standard error."""

from typing import Any

from tqdm import tqdm

WORTH_A_WARNING = 120
"""Work of so many seconds is announced."""


def progress_bar(
    shown: bool,
    description: str,
    total: int | None,
    *,
    initial: int = 0,
    unit: str = "traces",
    delay: int = 0,
) -> "tqdm[Any]":
    """With a `delay`, it appears only after so many seconds, and only on a terminal."""
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=(total or 0) >= 1000,
        leave=False,
        disable=None if shown and delay else not shown,
        mininterval=0.3,
        delay=delay,
    )
