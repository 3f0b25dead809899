"""What the campaign loop asks of a bench, emulated or real."""

from dataclasses import dataclass
from typing import Any, Protocol

from fantomlab._core import Array, Bytes, FantomlabError
from fantomlab._target import Image


@dataclass(frozen=True, kw_only=True)
class Stimuli:
    """The inputs of consecutive traces, already split into shares."""

    first: int
    """Index of the first trace in its campaign."""
    noise_seed: int
    """With a trace's index, decides its emulated noise."""
    plaintext_shares: Bytes
    """(n, shares, block bytes); one share for an unmasked target."""
    key_shares: Bytes
    """(n, shares, key bytes)"""
    tweaks: Bytes
    """(n, tweak bytes), which may be (n, 0)."""
    mask_seeds: Bytes
    """(n, 16), never all zero."""
    masks_on: bool

    def __len__(self) -> int:
        return len(self.plaintext_shares)


@dataclass(frozen=True, kw_only=True)
class Acquisition:
    """What a bench saw."""

    traces: Array
    """(n, longest) int16 ADC codes."""
    lengths: Array
    cycles: Array
    """(n,) clock cycles for which the trigger was high."""
    output_shares: Bytes
    """(n, shares, block bytes)"""


@dataclass(frozen=True, kw_only=True)
class Signal:
    """How to read a bench's samples: value = code * scale + offset."""

    scale: float
    offset: float
    limits: tuple[int, int] | None
    """The codes at which the ADC clips; None for exact, noise-free sums."""
    samples_per_cycle: int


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

    def acquire(self, stimuli: Stimuli) -> Acquisition:
        """One trace per stimulus, or an error: never fewer."""

    def recover(self) -> None:
        """Return to a known state after a failed acquisition."""

    def close(self) -> None: ...
