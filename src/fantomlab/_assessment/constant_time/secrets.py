"""The instructions of an image whose branch, address or duration depends on a secret."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from fantomlab._assessment.constant_time.candidates import public_names
from fantomlab._assessment.constant_time.coverage import Coverage
from fantomlab._assessment.constant_time.detours import settled_by_paths
from fantomlab._assessment.constant_time.early_returns import EarlyReturns
from fantomlab._assessment.constant_time.paths import explore
from fantomlab._capture import EmulatedBench, Stimuli
from fantomlab._core import Record, Site, Verdict, plural
from fantomlab._emulator import ADDRESS, BRANCH, LATENCY, SELECT, CodePlace, Uses
from fantomlab._target import Image

_MOST_NAMED = 3
_MOST_LINES = 12
_NOUNS = {
    BRANCH: ("secret branch", "secret branches"),
    ADDRESS: ("secret address", "secret addresses"),
    LATENCY: (
        "variable-latency instruction on a secret",
        "variable-latency instructions on secrets",
    ),
}
_Key = tuple[str, int, str]
"""A finding's kind, its address, and the user's line."""


class _Location(Site):
    """What `SecretUse.location` promises: a line, with the callers themselves in `inlined_from`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "inlined_from", self.callers)


@dataclass(frozen=True, kw_only=True)
class SecretUse(Site, Record):
    """One instruction that a secret steers."""

    kind: str
    """ "branch", "address", "latency", or "select" for a harmless conditional instruction."""
    times: int
    """How often in one run, at most."""
    routes: tuple[Site, ...] = field(default=(), repr=False, compare=False)
    """The instruction once for each chain of callers that reached it with a secret."""

    _json = "kind address instruction function file line code inlined_from times stack"

    @property
    def location(self) -> Site:
        """The user's own line, if that led to the instruction."""
        return replace(_Location.at(self.own), address=0, instruction="")

    def _more_json(self) -> dict[str, Any]:
        own = self.own
        return {
            **own.brief(),
            "inlined_from": own.inlined_from,
            "code": own.text(),
            "stack": [place.brief() for place in self.stack],
        }


@dataclass(frozen=True, kw_only=True)
class Declaration(Site, Record):
    """A `lab_secret` or a `lab_public` that ran."""

    secret: bool
    bytes: int
    """The most that it declared at once."""
    times: int
    """How often in one run, at most."""

    _json = "secret bytes function file line times"

    def __str__(self) -> str:
        what = "secret" if self.secret else "public"
        return f"Declared {what}: {plural(self.bytes, 'byte')}, in {self.describe()}"


@dataclass(frozen=True, kw_only=True)
class SecretTracking(Record):
    addresses: tuple[SecretUse, ...]
    branches: tuple[SecretUse, ...]
    """With the conditional instructions that use the bus or take longer when they run."""
    latencies: tuple[SecretUse, ...]
    selects: tuple[SecretUse, ...]
    """Instructions of IT blocks that take one cycle either way. They are no timing leak."""
    gaps: tuple[str, ...]
    """What could not be followed. With any, finding nothing proves nothing."""
    coverage: str
    runs: int
    notes: tuple[str, ...] = ()
    """What the user should know, though it decides no verdict."""
    public_values: tuple[dict[str, bytes], ...] = ()
    """Values of the public arguments that opened distinct paths; first those of the stimuli."""
    consecutive: int = 0
    """How many calls in a row were followed; 0 if no call reads what an earlier one left."""
    on_secrets: frozenset[int] = field(default=frozenset(), repr=False)
    """The addresses of the instructions that loaded or computed a secret."""
    in_setup: tuple[SecretUse, ...] = ()
    """What secrets steer in the set-up function. It is outside the verdict."""
    declarations: tuple[Declaration, ...] = ()
    """A wrong `lab_public` hides leaks, so all are listed."""
    public_branches: frozenset[int] = field(default=frozenset(), repr=False)
    """The addresses of the branches that no secret steers, but something else does."""
    public_accesses: frozenset[int] = field(default=frozenset(), repr=False)
    """Likewise of the loads and stores."""
    blocks: frozenset[int] = field(default=frozenset(), repr=False)
    """The addresses at which a run went on after a branch."""
    instructions: int = 0
    """Of all runs."""

    @property
    def uses(self) -> tuple[SecretUse, ...]:
        """All that count as leaks."""
        return self.branches + self.latencies + self.addresses

    @property
    def verdict(self) -> Verdict:
        if self.uses:
            return Verdict.LEAK
        return Verdict.INCONCLUSIVE if self.gaps else Verdict.NO_LEAK_FOUND

    @property
    def reason(self) -> str:
        counts = Counter(kind for kind, _ in dict.fromkeys((u.kind, u.address) for u in self.uses))
        found = [_counted(count, *_NOUNS[kind]) for kind, count in counts.items()]
        if not found and self.gaps:
            return f"tracking is incomplete: {self.gaps[0]}"
        return ", ".join(found) or "no secret branch, address or variable-latency operand"

    def _more_json(self) -> dict[str, Any]:
        return {
            "secret_addresses": _instructions(self.addresses),
            "secret_branches": _instructions(self.branches),
            "secret_latencies": _instructions(self.latencies),
            "secret_selects": _instructions(self.selects),
            "findings": self.uses + self.selects,
            "gaps": self.gaps,
            "coverage": self.coverage,
            "setup_findings": self.in_setup,
            "declarations": self.declarations,
        }

    def lines(self) -> list[str]:
        """The findings by source line, then the gaps and the coverage."""
        lines = _by_line(self.uses + self.selects)
        if self.selects:
            lines.append("A select takes one cycle whether it runs or not, and is not counted.")
        if self.in_setup:
            lines += ["In the set-up function, and not counted:", *_by_line(self.in_setup)]
        lines += [f"{declaration}." for declaration in self.declarations]
        lines += [f"Not followed: {gap}." for gap in self.gaps[:_MOST_LINES]]
        if len(self.gaps) > _MOST_LINES:
            lines.append(f"and {len(self.gaps) - _MOST_LINES} more gaps, which the JSON lists")
        return [*lines, f"Coverage: {self.coverage}."]

    def __str__(self) -> str:
        return "\n".join([f"{self.verdict}: {self.reason}", *self.lines()])


def _by_line(uses: Iterable[SecretUse]) -> list[str]:
    places: dict[tuple[str, str], list[SecretUse]] = {}
    for use in uses:
        places.setdefault((use.kind, use.describe()), []).append(use)
    lines = []
    for (kind, place), (first, *others) in list(places.items())[:_MOST_LINES]:
        more = f" and {len(others)} more" if others else ""
        lines.append(f"{kind}: `{first.instruction}` at {first.address:#010x}{more}, in {place}")
        if code := first.own.text():
            lines.append(f"    {code}")
    if len(places) > _MOST_LINES:
        lines.append(f"and {len(places) - _MOST_LINES} more places, which the JSON lists")
    return lines


def track_secrets(bench: EmulatedBench, stimuli: Stimuli) -> SecretTracking:
    """Follow key and plaintext, in all their shares, through the paths that inputs open.

    The first of `stimuli` is enough if nothing steers the path and no call leaves anything to the
    next. Give a few dozen random ones or more. An access past an argument raises `InputError`.
    """
    coverage, image = explore(bench.machine, stimuli), bench.image
    returns = EarlyReturns(image, coverage.tracker.code.instructions_in(coverage.blocks))
    uses, gaps = _findings(image, coverage.uses, returns), tuple(coverage.gaps)
    in_setup = _findings(image, coverage.setup_uses, returns)
    addresses, branches, latencies, selects = (
        tuple(use for use in uses if use.kind == kind)
        for kind in (ADDRESS, BRANCH, LATENCY, SELECT)
    )
    return SecretTracking(
        addresses=addresses,
        branches=branches,
        latencies=latencies,
        selects=selects,
        gaps=gaps,
        coverage=_describe(image, coverage, bool(branches), bool(gaps)),
        runs=coverage.runs,
        public_branches=frozenset(way.place.address for way in coverage.ways),
        public_accesses=frozenset(place.address for place in coverage.wanders),
        blocks=frozenset(coverage.blocks),
        instructions=coverage.instructions,
        notes=tuple(_notes(image, coverage)),
        public_values=_public_values(image, coverage),
        consecutive=coverage.consecutive,
        on_secrets=frozenset(coverage.on_secrets),
        in_setup=tuple(use for use in in_setup if use.kind != SELECT),
        declarations=_declarations(image, coverage),
    )


def _declarations(image: Image, coverage: Coverage) -> tuple[Declaration, ...]:
    """One for each that ran, and for each chain of callers."""
    sizes, most = Counter[tuple[CodePlace, bool]](), Counter[tuple[CodePlace, bool]]()
    for declared in coverage.declared:
        times = Counter[tuple[CodePlace, bool]]()
        for (place, secret, size), count in declared.items():
            sizes[place, secret] = max(sizes[place, secret], size)
            times[place, secret] += count
        most |= times
    return tuple(
        Declaration.at(
            image.locate(place.address, calls=place.calls),
            secret=secret,
            bytes=size,
            times=most[place, secret],
        )
        for (place, secret), size in sizes.items()
    )


def _findings(image: Image, runs: list[Uses], returns: EarlyReturns) -> list[SecretUse]:
    """One for each instruction; in library code, for each of the user's lines that lead to it."""
    keys, sites, most = {}, dict[_Key, list[Site]](), Counter[_Key]()
    for use in dict.fromkeys(use for uses in runs for use in uses):
        kind, instruction, calls = use
        site = image.locate(instruction.address, instruction.text, calls)
        if instruction.in_it_block and kind in (BRANCH, SELECT):
            site = returns.at_condition(site)
        keys[use] = kind, site.address, site.own.place
        sites.setdefault(keys[use], []).append(site)
    for uses in runs:
        times = Counter[_Key]()
        for use, count in uses.items():
            times[keys[use]] += count
        most |= times
    return [
        SecretUse.at(routes[0], kind=key[0], times=most[key], routes=tuple(routes))
        for key, routes in sites.items()
    ]


def _notes(image: Image, coverage: Coverage) -> Iterator[str]:
    branches, addresses = coverage.steered_by_randomness()
    for sites, noun in ((branches, "a branch"), (addresses, "an address")):
        if sites:
            yield (
                f"randomness steers {noun} in {_named(sites)}. If that value is secret, as a "
                "nonce is, declare it with lab_secret"
            )
    if sites := [site for site in settled_by_paths(coverage) if not site.shipped]:
        yield (
            f"code behind a condition in {_named(sites)} ran for no input. If that "
            "tests a count, as of rejected samples, give inputs that reach it"
        )
    if not coverage.all_modes:
        yield "the public inputs combine their paths in more ways than were followed"
    if coverage.searched_little:
        yield (
            f"the call is long, so only {plural(coverage.runs, 'input')} were tracked; others may "
            "combine the paths that ran in other ways, or reach other addresses"
        )
    for place in dict.fromkeys(str(site.own) for site in coverage.repeated):
        yield f"no input repeated the loop in {place} once more, so a tracked run was made to"
    if coverage.refusal:
        yield f"some inputs that the search for paths made up could not be run ({coverage.refusal})"
    if any(kind == BRANCH for uses in coverage.setup_uses for kind, _, _ in uses):
        yield (
            "a secret steers a branch of the set-up function. What that implies counts as secret "
            "only where a few other secrets left other bytes"
        )
    if image.signature.masked and not coverage.random:
        yield (
            "random_word was never called, and the RNG never read. That is fine for code that "
            "needs no fresh masks; but a generator of the target's own gives the same masks in "
            "every trace, since static variables are reset for each"
        )


def _named(sites: Iterable[Site]) -> str:
    places = list(dict.fromkeys(str(site.own) for site in sites))
    named, rest = "; ".join(places[:_MOST_NAMED]), len(places) - _MOST_NAMED
    return named + (f" and {plural(rest, 'more place')}" if rest > 0 else "")


def _public_values(image: Image, coverage: Coverage) -> tuple[dict[str, bytes], ...]:
    names = public_names(image.signature)
    values = dict.fromkeys(
        tuple(call.values[name].tobytes() for name in names)
        for call in coverage.openers + coverage.modes
    )
    return tuple(dict(zip(names, each, strict=True)) for each in values if each)


def _instructions(uses: Iterable[SecretUse]) -> int:
    return len({use.address for use in uses})


def _counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def untracked(why: str) -> SecretTracking:
    """The result for an image that could not be run."""
    return SecretTracking(
        addresses=(), branches=(), latencies=(), selects=(), gaps=(why,), coverage="none", runs=0
    )


def _describe(image: Image, coverage: Coverage, branches: bool, gaps: bool) -> str:
    ran = f"the paths that ran while the trigger was high ({plural(coverage.runs, 'run')}, "
    ran += f"{plural(coverage.instructions, 'instruction')})"
    if coverage.consecutive:
        ran += f", with {plural(coverage.consecutive, 'call')} in a row that kept their statics"
    if branches:
        ran += "; other secrets may take other paths, and what a branch implies is not followed"
    elif gaps or coverage.steered:
        ran += "; other paths may exist"
    else:
        ran += "; no input steers a branch, so every input takes this path"
    if not image.has_harness:
        ran += "; secret is whatever the inputs had changed when the trigger rose"
    return ran
