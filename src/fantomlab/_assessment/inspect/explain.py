"""One emulated trace, with every sample traced to its cause."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fantomlab._capture import (
    EmulatedBench,
    Schedule,
    Stimuli,
    Target,
    load_image,
    matched_inputs,
    open_emulator,
)
from fantomlab._core import Array, BytesLike, Displayed, InputError, check_whole
from fantomlab._emulator import Region, Term, describe_cause
from fantomlab._target import Location

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where one sample comes from. File and line are None without debug information."""

    sample: int
    cycle: int
    address: int
    instruction: str
    executed: bool
    """False if the instruction's condition failed."""
    function: str
    file: str | None
    line: int | None
    inlined_from: tuple[str, ...]
    """The calls through which this code was inlined, innermost first."""
    round: int | None
    terms: dict[str, int]
    """Each term's part of the noise-free sample."""
    causes: dict[str, str]
    """For the terms that are not zero, which values they weigh or compare."""

    def __str__(self) -> str:
        place = (
            Location(self.function, self.file, self.line).place
            if self.file
            else f"{self.address:#010x}"
        )
        lines = [
            f"sample {self.sample} (emulated), cycle {self.cycle}: {self.instruction}"
            + " (skipped)" * (not self.executed),
            f"  in {self.function}, {place}" + (f", round {self.round}" if self.round else ""),
            *(f"  inlined from {caller}" for caller in self.inlined_from),
            *(f"  {self.terms[name]:+4} {cause}" for name, cause in self.causes.items()),
        ]
        return "\n".join(lines)


class Explanation(Displayed):
    """`explanation[sample]` is that sample's `Origin`."""

    def __init__(self, bench: EmulatedBench, stimuli: Stimuli) -> None:
        self._map = bench.sample_map(stimuli)
        repeats = bench.signal.samples_per_cycle
        self.terms: dict[str, Array] = {
            term.label: bench.contribution(stimuli, term)[0].repeat(repeats)
            for term in Term
            if bench.weights[term]
        }
        """Each term's part of every sample."""
        self.trace: Array = np.sum(list(self.terms.values()), axis=0)
        """Their sum: the trace without noise, drift or jitter."""

    def __str__(self) -> str:
        return f"{self._map.image.name}: one emulated trace of {len(self):,} samples, without noise"

    def __len__(self) -> int:
        return len(self.trace)

    def __getitem__(self, sample: int) -> Origin:
        if isinstance(sample, int | np.integer) and not -len(self) <= sample < len(self):
            raise IndexError(f"sample {sample} is outside this trace of {len(self)} samples")
        check_whole("sample", sample, -len(self))
        sample = int(sample) % len(self)
        cycle = self._map.cycle(sample)
        instruction, executed = self._map.path[cycle]
        location = self._map.image.locate(instruction.address)
        terms = {name: int(values[sample]) for name, values in self.terms.items()}
        return Origin(
            sample=sample,
            cycle=cycle,
            address=instruction.address,
            instruction=instruction.text,
            executed=executed,
            function=location.function,
            file=location.file,
            line=location.line,
            inlined_from=tuple(map(str, location.inlined_from)),
            round=self._map.rounds[cycle] or None,
            terms=terms,
            causes={
                name: describe_cause(self._map, cycle, Term[name.upper()])
                for name, value in terms.items()
                if value
            },
        )

    def regions(self, by: str = "round") -> list[Region]:
        """(label, start, stop) by "round" or "function", as every `plot(regions=...)` takes."""
        return self._map.regions(by)

    def plot(self, ax: "Axes | None" = None, *, by: str | None = None) -> "Axes":
        """The trace, in bands by "round" (if the code marks them) or by "function"."""
        from fantomlab._report import plot_trace

        regions = self.regions(by) if by else self.regions() or self.regions("function")
        return plot_trace(self.trace, f"{self._map.image.name}, emulated, no noise", regions, ax)


def explain(
    target: Target,
    plaintext: BytesLike,
    key: BytesLike,
    *,
    seed: int | None = None,
    index: int = 0,
    tweak: BytesLike | None = None,
    masks: bool = True,
    **options: Any,
) -> Explanation:
    """Run `target` on one input, and map each sample to its instruction, line and terms.

    With the seed of a capture or of `simulate`, the masks are those of its trace `index`.
    """
    check_whole("index", index, 0)
    image = load_image(target, options)
    schedule = Schedule.create(image, seed=seed, tweak=tweak, masks=masks)
    blocks, keys = matched_inputs(schedule, plaintext, key)
    if len(blocks) != 1:
        raise InputError(f"explain takes one plaintext, not {len(blocks)}")
    return Explanation(open_emulator(image, options), schedule.share(int(index), blocks, keys))
