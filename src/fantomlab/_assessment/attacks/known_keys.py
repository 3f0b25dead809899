"""What the recorded keys say about an attack. None of it reaches a score."""

import logging

import numpy as np

from fantomlab._assessment.attacks.source import AttackedTraces
from fantomlab._core import Bytes, InputError, as_bytes

_ROWS_COMPARED = 4096


def _key_counts(data: AttackedTraces) -> tuple[Bytes, list[int]] | None:
    """Among evenly spread traces: the commonest key, and how often each key occurs."""
    if (keys := data.raw.fields.get("keys")) is None:
        return None
    if np.ndim(keys) == 2:
        keys = keys[: data.count : -(-data.count // _ROWS_COMPARED)]
    rows = np.atleast_2d(as_bytes(keys, "keys"))
    if not rows.size:
        return None
    different, counts = np.unique(rows, axis=0, return_counts=True)
    return different[counts.argmax()], counts.tolist()


def recorded_key(data: AttackedTraces) -> bytes | None:
    """The one that most traces share, if there is one."""
    found = _key_counts(data)
    return found[0].tobytes() if found and 2 * max(found[1]) > sum(found[1]) else None


def require_one_key(data: AttackedTraces) -> None:
    if (found := _key_counts(data)) is None or len(counts := found[1]) == 1:
        return
    fault = f"{sum(counts):,} of these traces record {len(counts):,} different keys"
    if max(counts) == 1:
        fault = "each of these traces records a key of its own"
    if 2 * max(counts) <= sum(counts):
        raise InputError(
            f"{fault}, and an attack looks for one key that all share; attack the traces of one "
            "key, or use these for `profile`, `snr` or `tvla --specific`"
        )
    logging.getLogger(__name__).warning("%s; all but the commonest only add noise", fault)
