"""Which line of the new sources each line of the old ones has become."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from itertools import product, takewhile
from pathlib import PurePath

Line = tuple[str, int]
"""A file, and a line's number in it."""
Code = Mapping[str, Mapping[int, str]]
"""For each file, the `code` of its lines by number."""

_MOST_COMPARISONS = 4_000_000
_PASSES = 8
_QUOTED = r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])')"""
_IN_C = re.compile(rf"{_QUOTED}|/\*.*?(?:\*/|$)|//.*|\s")
_IN_ASSEMBLY = re.compile(rf"{_IN_C.pattern}|(?<!\\)@.*")


def is_assembly(file: str) -> bool:
    return PurePath(file).suffix.lower() in (".s", ".inc")


def code(file: str, line: str) -> str:
    """A line without its comments and its spacing."""
    pattern = _IN_ASSEMBLY if is_assembly(file) else _IN_C
    return pattern.sub(lambda match: match[1] or "", line)


def code_of(file: str, text: str) -> dict[int, str]:
    lines = enumerate((code(file, line) for line in text.split("\n")), 1)
    return {number: line for number, line in lines if line}


def follow(old: Code, new: Code) -> dict[Line, Line]:
    """No two lines go to the same one, so a copy of a line is never taken for it."""
    moved: dict[Line, Line] = {}
    for before, now in same_files(old, new):
        moved |= _aligned(_lines({before: old[before]}), _lines({now: new[now]}))
    # What is left was edited, or has moved past other lines or to another file.
    for _ in range(_PASSES):
        taken = set(moved.values())
        more = _aligned(
            {line: text for line, text in _lines(old).items() if line not in moved},
            {line: text for line, text in _lines(new).items() if line not in taken},
        )
        if not more:
            break
        moved |= more
    return moved


def same_files(old: Code, new: Code) -> Iterator[tuple[str, str]]:
    """Pairs by the ends of their paths, since the project may lie elsewhere now."""

    def shared(pair: tuple[str, str]) -> int:
        return _equal_start(*(PurePath(file).parts[::-1] for file in pair))

    left, right = set(old), set(new)
    for before, now in sorted(filter(shared, product(old, new)), key=shared, reverse=True):
        if before in left and now in right:
            left.remove(before)
            right.remove(now)
            yield before, now


def _equal_start(a: Iterable[str], b: Iterable[str]) -> int:
    return sum(takewhile(bool, (x == y for x, y in zip(a, b, strict=False))))


def _lines(files: Code) -> dict[Line, str]:
    return {(file, number): text for file, lines in files.items() for number, text in lines.items()}


def _aligned(old: dict[Line, str], new: dict[Line, str]) -> dict[Line, Line]:
    a, b = list(old.values()), list(new.values())
    head = _equal_start(a, b)
    tail = _equal_start(a[head:][::-1], b[head:][::-1])
    rest = a[head : len(a) - tail], b[head : len(b) - tail]
    # Unrolled assembly repeats its lines so often that an exact comparison would take minutes.
    long = len(rest[0]) * len(rest[1]) > _MOST_COMPARISONS
    middle = SequenceMatcher(None, *rest, autojunk=long).get_matching_blocks()
    blocks = [(0, 0, head), (len(a) - tail, len(b) - tail, tail)]
    blocks += [(head + i, head + j, size) for i, j, size in middle]
    before, now = list(old), list(new)
    return {before[i + k]: now[j + k] for i, j, size in blocks for k in range(size)}
