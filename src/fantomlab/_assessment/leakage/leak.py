"""A place in the code that leaks."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fantomlab._core import Record, Site


@dataclass(frozen=True, kw_only=True)
class Leak(Site, Record):
    """A source line that leaks, described by its strongest point.

    Without debug information `file` and `line` are None, and each instruction is its own leak.
    For an instruction in library code, the line is the user's own that led to it.
    """

    source: str | None
    """The text of the line."""
    cause: str
    terms: list[str]
    partner: Site | None = None
    """The instruction that left the word which this one's replaced, if the cause names one."""
    test: str
    samples: list[int]
    t: float
    """For a leak of the audit's, that of the traces at its sample if they align; or else `z`."""
    z: float | None = None
    """Of the audit's test."""
    points: int
    """How many leaking points belong to this line."""
    rounds: list[int]
    through: tuple[Site, ...] = field(default=(), repr=False)
    """The library code below the line, innermost first."""

    _json = (
        "file line function inlined_from source address instruction cause terms test samples t "
        "points rounds z partner stack"
    )

    @classmethod
    def of(cls, site: Site, **details: Any) -> Self:
        stack, own = site.stack, site.own
        line = replace(own, address=site.address, instruction=site.instruction)
        return cls.at(line, source=own.text(), through=stack[: stack.index(own)], **details)

    @property
    def within(self) -> str:
        """Where the instruction itself is, if that is not on the line."""
        return f" in {self.through[0].function} ({self.through[0].place})" if self.through else ""

    def _more_json(self) -> dict[str, Any]:
        partner, other = self.partner, None
        if partner:
            other = {
                **partner.own.brief(),
                "address": partner.address,
                "instruction": partner.instruction,
            }
        return {"partner": other, "stack": [each.brief() for each in (*self.through, *self.stack)]}

    def __post_init__(self) -> None:
        object.__setattr__(self, "inlined_from", [str(caller) for caller in self.callers])

    def __str__(self) -> str:
        size = f"|t| {abs(self.t):.1f}" if math.isfinite(self.t) else "certain"
        size = size if self.z is None else f"z {self.z:.1f}"
        place = self.place if self.file else f"{self.place} in {self.function}"
        return f"{place} ({self.test}, {size}) `{self.instruction}`{self.within}: {self.cause}"
