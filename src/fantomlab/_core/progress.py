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


def delayed_progress_bar(
    shown: bool, total: int, unit: str, description: str | None = None
) -> "tqdm[Any]":
    """For work that is often quick: it appears after a second, and only on a terminal."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=1,
        disable=None if shown else True,
    )
