"""What one tracked run showed."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from fantomlab._emulator.tracking.rules import Tainted
from fantomlab._isa import Instruction

ADDRESS, BRANCH, LATENCY, SELECT = "address", "branch", "latency", "select"

TAKEN, SKIPPED, ANYWHERE = -1, -2, -3
"""The ways of a condition, and of a jump whose targets cannot be listed."""


class CodePlace(NamedTuple):
    address: int
    calls: tuple[int, ...]
    """The addresses of the calls that led there, outermost first."""


class Way(NamedTuple):
    """One way to go on from an instruction that no secret steers, but something else does."""

    place: CodePlace
    to: int
    """An address, TAKEN, SKIPPED or ANYWHERE."""


Draw = tuple[CodePlace, int]
"""Where a random word was drawn, and how many had been drawn there before."""


Uses = Counter[tuple[str, Instruction, tuple[int, ...]]]
"""How often a secret decided an instruction's ADDRESS, BRANCH, LATENCY or SELECT, by calls."""


class Declared(NamedTuple):
    """By `lab_secret` or `lab_public`."""

    place: CodePlace
    secret: bool
    size: int


class Load(NamedTuple):
    address: int
    secret: bool


class Overrun(NamedTuple):
    """An access through an argument's pointer, outside that argument."""

    argument: str
    offset: int
    """Of the byte that lies furthest out."""
    writes: bool
    place: CodePlace


@dataclass
class Trail:
    uses: Uses = field(default_factory=Counter)
    """While the trigger was high."""
    setup_uses: Uses = field(default_factory=Counter)
    """Before it rose."""
    declared: Counter[Declared] = field(default_factory=Counter)
    ways: set[Way] = field(default_factory=set)
    """Where masks, public inputs or statics steered the run."""
    possible: dict[Way, tuple[Draw, ...]] = field(default_factory=dict)
    """Where they could have, with the last few random words before."""
    settled: set[Way] = field(default_factory=set)
    """The ways of the conditions that nothing seemed to steer."""
    selects: set[CodePlace] = field(default_factory=set)
    """Those of the ways' places that take one cycle either way."""
    wanders: set[CodePlace] = field(default_factory=set)
    """Where they decided an address."""
    blocks: set[int] = field(default_factory=set)
    """The addresses at which the run went on after a branch."""
    on_secrets: set[int] = field(default_factory=set)
    """The addresses of the instructions that loaded or computed a secret, after the set-up."""
    loads: list[Load] = field(default_factory=list)
    """If asked for."""
    overruns: list[Overrun] = field(default_factory=list)
    masks: dict[tuple[CodePlace, int], int] = field(default_factory=dict)
    """If asked for: each value that varies, is no secret and met one, by place and occurrence."""
    masks_left_out: bool = False
    """Whether there were so many that only the first at each place were kept."""
    random: bool = False
    """Whether it drew randomness."""
    statics: dict[int, Tainted] = field(default_factory=dict)
    """The words of static variables that it, or a call before it, wrote."""
    inherited: set[int] = field(default_factory=set)
    """Those that it read before it had written them."""
    gaps: list[str] = field(default_factory=list)
    """What could not be followed."""
    visits: int = 0
    """To the branch of a diversion."""
    flips: int = 0
    """How many of those that were asked for it made."""
    new_jumps: bool = False
    """Whether it made a jump, with these callers, that no run without flips has made."""
    strayed: bool = False
    """Whether it left the memory or the code."""
    instructions: int = 0
    output: bytes | None = None
    """None for a foreign image, or a run that was cut short."""
