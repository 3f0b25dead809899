"""The text of the repaired file, and what it says of itself."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from textwrap import wrap

from fantomlab._assessment.auditing.result import Audit
from fantomlab._assessment.repairing.result import Covered, Mend
from fantomlab._core import GENERATED, Site, Verdict, __version__
from fantomlab._firmware import BasicBlock, Listing, Remark, Statement, comment, write
from fantomlab._target import Image

_WIDTH = 94
_PADDING = ("nop", "nop.w", "mov r8, r8", "movs r0, r0")
_SIZES = {"TARGET_BLOCK_SIZE": "plaintext", "TARGET_KEY_SIZE": "key", "TARGET_TWEAK_SIZE": "tweak"}


def draft(listing: Listing, original: Image) -> str:
    return write(listing, [*_sizes(original)], marked=True)


def final(
    listing: Listing, original: Image, after: Audit, model: str, paths: Sequence[Covered]
) -> str:
    """It gives the same image as the draft."""
    core = f"Cortex-{listing.core.upper()}"
    facts = [
        f"{GENERATED} {__version__}: {original.name}, repaired for the {core}.",
        f"Emulated audit under {model}: {after.verdict}. Each change has its reason beside it.",
    ]
    if after.verdict != Verdict.NO_LEAK_FOUND:
        facts += [f"NOT CLEAN: {reason}." for reason in after.reasons]
    if idle := [each.function for each in paths if not each.ran]:
        facts.append(f"Not reached by the call, so neither tested nor mended: {', '.join(idle)}.")
    head = [comment(line) for fact in facts for line in wrap(fact, _WIDTH)]
    return write(listing, [*head, "", *_sizes(original)])


def mark_leaks(placed: dict[int, Statement], after: Audit) -> None:
    for leak in after.leaks:
        if line := placed.get(leak.address):
            note = Remark(
                "", f"STILL LEAKS: {', '.join(leak.terms) or 'a secret decides what runs'}"
            )
            line.notes = tuple(dict.fromkeys([*line.notes, note]))


def _sizes(image: Image) -> Iterator[str]:
    """A block cipher's file declares these itself."""
    signature = image.signature
    if not signature.is_block_cipher:
        return
    values = {macro: signature.size_of(name) for macro, name in _SIZES.items()}
    for macro, value in ({"SHARES": signature.shares} | values).items():
        yield from (f"#undef {macro}", f"#define {macro} {value}")
    yield ""


def _site(line: Statement, block: BasicBlock) -> Site:
    site = line.source or Site(function="")
    return replace(site, function=block.function, callers=(), address=0)


def changes_in(blocks: Sequence[BasicBlock]) -> list[Mend]:
    return [
        Mend.at(
            replace(_site(line, block), instruction=line.instruction.text),
            means=x.means,
            reason=x.text,
        )
        for block in blocks
        for line in block.lines
        for x in line.notes
        if x.means
    ]


def paths_in(blocks: Sequence[BasicBlock], ran: Collection[Statement]) -> list[Covered]:
    found = []
    for function, own in groupby(blocks, lambda block: block.function):
        lines = [(x, y) for y in own for x in y.lines if x in ran or x.text not in _PADDING]
        stretches = [(has_run, [*x]) for has_run, x in groupby(lines, lambda each: each[0] in ran)]
        count = sum(len(stretch) for has_run, stretch in stretches if has_run)
        missed = tuple(
            _site(*stretch[0]) for has_run, stretch in stretches if count and not has_run
        )
        found.append(Covered(function=function, instructions=len(lines), ran=count, not_run=missed))
    return found
