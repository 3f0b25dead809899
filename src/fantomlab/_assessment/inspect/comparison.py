"""The result of `compare`."""

import math
from dataclasses import asdict, dataclass
from statistics import median_high
from typing import Any

from fantomlab._core import Axes, Modelled, plural, render

_HEADINGS = "Variant, Noise, Cycles, Flash, Random, Timing, Cache bits, Order 1, Order 2, Key"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One target at one noise level. A trace count of None means more than were tried."""

    target: str
    shares: int
    noise: float
    cycles: int
    flash_bytes: int | None
    random_bytes: int | None
    timing: str
    cache_bits: float | None
    """Key bits lost to the cache attack; None if it does not apply."""
    first_order: int | None
    second_order: int | None
    to_key: tuple[int | None, ...]
    """For each key that was attacked."""
    key_order: int | None
    """The highest order of CPA that was needed, where one succeeded."""
    samples: int | None = None
    """How many the tests and attacks saw."""
    key_rank_bits: float | None = None
    """log2 of the rank at which CPA left the keys that it did not find; the median."""
    profiled: tuple[int | None, ...] = ()
    """As `to_key`, for the profiled attacks; empty if none was tried."""
    profiled_by: str | None = None
    """Which of them found most keys first: "templates" or "shares"."""
    profiled_rank_bits: float | None = None

    @property
    def name(self) -> str:
        variant = self.target.rpartition("/")[2]
        return f"{variant}, {self.shares} shares" if self.shares > 1 else variant

    @property
    def key_range(self) -> tuple[float, float, float]:
        """Least, median and most over the keys; infinite where the attack failed."""
        return _range(self.to_key)

    @property
    def profiled_range(self) -> tuple[float, float, float] | None:
        """The same for the profiled attacks, if any was tried."""
        return _range(self.profiled) if self.profiled else None


def _range(needed: tuple[int | None, ...]) -> tuple[float, float, float]:
    counts = [count or math.inf for count in needed]
    return min(counts), median_high(counts), max(counts)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Modelled):
    """What `compare` measured."""

    rows: list[Row]
    """One for each target."""
    traces: int
    """The most that any test or attack was given."""
    seed: int
    model: str = "pipeline"

    _figure = "plot_comparison"

    def _more_json(self) -> dict[str, Any]:
        return {"source": "emulated", **asdict(self)}

    @property
    def _family(self) -> str:
        """The cipher, if all targets are variants of one."""
        families = {row.target.rpartition("/")[0] for row in self.rows}
        return families.pop() if len(families) == 1 else ""

    def _name(self, row: Row) -> str:
        """Two ciphers may each have a variant of one name."""
        family, slash, _ = row.target.rpartition("/")
        return row.name if self._family else family + slash + row.name

    def _table(self) -> list[list[str]]:
        """The headings, then the cells of each row."""

        def traces(count: float | None) -> str:
            return f"{count:,}" if count and math.isfinite(count) else f"more than {self.traces:,}"

        def size(count: float | None) -> str:
            return "" if count is None else f"{count:,.0f}"

        def attack(needed: tuple[int | None, ...], how: str | None, rank: float | None) -> str:
            if not needed:
                return ""
            least, middle, most = _range(needed)
            words = [traces(middle)]
            if least != most:
                words[0] += f" ({traces(least)} to {traces(most)})"
            if how:
                words.append(how)
            if rank is not None and math.isinf(middle):
                words.append(f"rank 2^{rank:.0f}")
            return ", ".join([*words, plural(len(needed), "key")])

        table = [[*_HEADINGS.split(", "), "Profiled"]]
        for row in self.rows:
            costs = map(size, (row.cycles, row.flash_bytes, row.random_bytes))
            order = "at order 2" if row.key_order == 2 else None
            table.append(
                [
                    *(self._name(row), f"{row.noise:g}", *costs, row.timing, size(row.cache_bits)),
                    *map(traces, (row.first_order, row.second_order)),
                    attack(row.to_key, order, row.key_rank_bits),
                    attack(row.profiled, row.profiled_by, row.profiled_rank_bits),
                ]
            )
        if not any(row.profiled for row in self.rows):
            table = [cells[:-1] for cells in table]
        return table

    def __str__(self) -> str:
        """A Markdown table."""
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in table]
        return "\n".join([f"Emulated, `{self.model}` model, seed {self.seed}.", "", *lines])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": render("comparison_html", self)}

    def plot(self, ax: Axes | None = None, *, noise: float | None = None) -> Axes:
        """Draw the traces that each variant withstands, at `noise` or at the first level."""
        return self._draw(ax, self.rows[0].noise if noise is None else noise)
