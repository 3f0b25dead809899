"""What the campaign loop asks of a bench, emulated or real."""

from dataclasses import dataclass
from typing import Any, Protocol

from fantomlab._core import Array, Bytes, FantomlabError
from fantomlab._target import Calls, Image, Shares


@dataclass(frozen=True, kw_only=True)
class Stimuli(Calls):
    """The calls of consecutive traces."""

    first: int = 0
    """Index of the first trace in its campaign."""
    noise_seed: int = 0
    """With a trace's index, decides its emulated noise."""
    groups: Bytes | None = None
    """In a two-class campaign, 0 (fixed) or 1 (random) for each."""


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """What a bench saw."""

    traces: Array
    """(n, longest) int16 ADC codes."""
    lengths: Array
    cycles: Array
    """(n,) clock cycles for which the trigger was high."""
    outputs: Shares


@dataclass(frozen=True, kw_only=True)
class Signal:
    """How to read a bench's samples: value = code * scale + offset."""

    scale: float
    offset: float
    limits: tuple[int, int] | None
    """The codes at which the ADC clips; None for exact, noise-free sums."""
    samples_per_cycle: int
    sample_rate: float | None = None
    """In samples a second. The emulator counts cycles, and has none."""


class TransientFaultError(FantomlabError):
    """This acquisition failed, but another try may work after `Bench.recover`."""


class Bench(Protocol):
    """A target that runs an image, and a scope that watches it."""

    image: Image
    signal: Signal
    emulated: bool
    batch_size: int
    """How many traces to ask for at a time."""

    def settings(self) -> dict[str, Any]:
        """Everything that shapes the traces, as JSON. A campaign resumes only if it is equal."""

    def provenance(self) -> dict[str, Any]:
        """What this kind of bench adds to a campaign's provenance."""

    def doubts(self) -> list[str]:
        """Why any of its traces may miss a leak."""

    def acquire(self, stimuli: Stimuli, room: Array | None = None) -> Acquisition:
        """One trace per stimulus, or an error: never fewer.

        `room` is contiguous int16 memory, a row for each, which the traces may use to save a copy.
        """

    def recover(self) -> None:
        """Return to a known state after a failed acquisition."""

    def close(self) -> None: ...
