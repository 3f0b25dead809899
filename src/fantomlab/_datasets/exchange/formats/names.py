"""What the names in other people's files mean."""

import math
import re
from collections.abc import Container, Mapping
from typing import Any

from fantomlab._datasets.store.header import ARRAYS

BYTE_ROLES = ("plaintexts", "ciphertexts", "keys", "tweaks")
SINGULAR = {name: name.removesuffix("s") for name in (*BYTE_ROLES, "groups", "lengths")}
"""Formats that keep metadata per trace name it in the singular."""

SECONDS = {"s": 1.0, "second": 1.0, "seconds": 1.0, "sec": 1.0, "ms": 1e-3, "ns": 1e-9}
SECONDS |= {"ps": 1e-12} | dict.fromkeys(("us", "\u00b5s", "\u03bcs"), 1e-6)

_ROLES = {
    "traces": r"(power)?traces?|waves?|waveforms?|samples",
    "plaintexts": r"plain(text)?s?|pts?|textins?|inputs?",
    "ciphertexts": r"ciphertexts?|cts?|textouts?|outputs?",
    "keys": r"keys?|keylist",
    "tweaks": r"tweaks?",
    "groups": r"groups?",
    "lengths": r"lengths?",
    "cycles": r"cycles",
    "plaintext_shares": r"plaintextshares",
    "key_shares": r"keyshares",
    "mask_seeds": r"maskseeds",
    "time": r"t|x|times?|timeaxis|timebase|timestamps?|seconds",
}
_RATE = r"sampl(e|ing)(rate|frequency)(hz)?|fs|scopesamplerate"
_INTERVAL = r"sampl(e|ing)(interval|period)s?|tinterval|xinc(rement)?"
_UNIT = r"(vertical|y|scopey)?units?"


def _word(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.rpartition("/")[2].lower())


def role_of(name: str) -> str | None:
    """The `Batch` field that an array of this name usually holds, or "time"."""
    word = _word(name).removesuffix("array")
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, word)), None)


def field_name(name: str, taken: Container[str]) -> str:
    """A name that the store takes, and that is neither in use nor one of its own."""
    word = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:50]
    if not word[:1].isalpha():
        word = f"field_{word}".rstrip("_")
    chosen, number = word, 1
    while chosen in taken or chosen in ARRAYS:
        number += 1
        chosen = f"{word}_{number}"
    return chosen


def positive(value: Any) -> float | None:
    """A number above zero, or the text of one. Instruments write 0 for what they do not know."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if 0 < number < math.inf else None


def axes_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The "sample_interval" and "unit" that a file's named settings state."""
    details: dict[str, Any] = {}
    words = {_word(name): value for name, value in settings.items()}
    seconds = SECONDS.get(str(words.get("horizontalunits", "s")).lower())
    for word, value in words.items():
        number = positive(value)
        if number and re.fullmatch(_RATE, word):
            details["sample_interval"] = 1 / number
        elif number and seconds and re.fullmatch(_INTERVAL, word):
            details["sample_interval"] = number * seconds
        elif re.fullmatch(_UNIT, word) and isinstance(value, str) and value[:1].isalpha():
            details["unit"] = value
    return details
