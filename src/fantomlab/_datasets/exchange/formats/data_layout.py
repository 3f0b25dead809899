"""`--data-layout`: names for the columns or bytes of a record that a file does not name."""

import re

from fantomlab._core import InputError
from fantomlab._datasets.exchange.formats.names import BYTE_ROLES, field_name, role_of

_PART = re.compile(r"\s*([a-z][a-z0-9_]*)\s*(?::\s*([0-9]{1,9})\s*)?")


def parse_layout(
    text: str, width: int, unit: str, origin: object, *, with_samples: bool = True
) -> dict[str, range]:
    """Where each field lies among `width` places. "traces" gets those that are left.

    The samples come last unless the layout names them.
    """
    sizes: dict[str, int | None] = {}
    for number, part in enumerate(text.split(",")):
        match = _PART.fullmatch(part.lower())
        name = _name(match[1], number) if match else ""
        unsized = match is not None and match[2] is None and name != "traces"
        if match is None or unsized or name in sizes or (name == "traces" and not with_samples):
            raise InputError(
                f"--data-layout has {part!r}; each part must be NAME:{unit.upper()}, with a name "
                f"such as plaintext, ciphertext, key or group at most once, and skip for other "
                f"{unit}"
            )
        sizes[name] = None if match[2] is None else int(match[2])
    covered = sum(size or 0 for size in sizes.values())
    if with_samples and sizes.get("traces") is None:
        sizes["traces"] = max(0, width - covered)
        covered = max(covered, width)
    if covered != width:
        raise InputError(
            f"--data-layout covers {covered} {unit}, but {origin} has {width} a trace"
            + (f"; account for the others with skip:{unit.upper()}" if covered < width else "")
        )
    if sizes.get("traces") == 0:
        raise InputError(f"--data-layout leaves none of the {width} {unit} of {origin} for samples")
    places, start = {}, 0
    for name, size in sizes.items():
        if size and not name.startswith(" "):
            places[name] = range(start, start + size)
        start += size or 0
    return places


def _name(word: str, number: int) -> str:
    if word in ("skip", "skips"):
        return f" {number}"
    role = role_of(word)
    return role if role in (*BYTE_ROLES, "groups", "traces") else field_name(word, ())
