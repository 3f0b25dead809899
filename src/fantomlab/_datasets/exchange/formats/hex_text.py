"""Plaintexts, ciphertexts, keys and group labels as text, one trace a line."""

import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np

from fantomlab._core import Bytes, InputError
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.named import SINGULAR, role_of
from fantomlab._datasets.exchange.formats.text import numbered_lines, quoted

_SAMPLE_LINES = 1000
_SEPARATORS = re.compile(r"""(?:\bb['"]|\\x|[\s,;:|"'\[\](){}]|(?<=\w)-(?=\w))+""")
_HEX = re.compile("[0-9a-f]+")
_WHOLE_BLOCK = re.compile("(0x)?[0-9a-f]{32,}")
_LABELS = {"fixed": 0, "random": 1, "false": 0, "true": 1}


def _words(line: str) -> list[str]:
    line = re.split("#|//", line.lower())[0]
    return [word for word in _SEPARATORS.split(line) if word]


def _decode(words: list[str], decimal: bool) -> bytes | None:
    if decimal:
        fits = all(re.fullmatch("[0-9]{1,3}", word) and int(word) < 256 for word in words)
        return bytes(map(int, words)) if fits else None
    digits = [word.removeprefix("0x") for word in words]
    if not all(map(_HEX.fullmatch, digits)):
        return None
    if max(map(len, digits)) <= 2:
        return bytes(int(word, 16) for word in digits)
    return None if any(len(word) % 2 for word in digits) else bytes.fromhex("".join(digits))


def _is_numbered(rows: list[list[str]]) -> bool:
    """Whether each line starts with its own number, followed by a whole block."""
    rows = [words for words in rows if words[0].isdecimal() and len(words) in (2, 9, 17, 33)]
    counts = [int(words[0][:18]) for words in rows]
    return (
        len(rows) >= 2
        and counts == list(range(counts[0], counts[0] + len(rows)))
        and all(len(words) > 2 or len(words[1]) >= 16 > len(words[0]) for words in rows)
    )


def _part_with_block(rows: list[list[str]], role: str, path: Path) -> slice:
    """Which words of a line are the block, in a table that may have other columns too."""
    places = Counter(
        tuple(i for i, word in enumerate(words) if _WHOLE_BLOCK.fullmatch(word)) for words in rows
    )
    usual = max(places, key=lambda place: (places[place] * (2 if place else 1), place), default=())
    if not usual:
        return slice(1, None) if _is_numbered(rows) else slice(None)
    named = [i for words in rows[:20] for i in usual if role_of("".join(words[i : i + 1])) == role]
    if len(usual) > 1 and len(named) != 1:
        raise InputError(
            f"each line of {path} holds {len(usual)} blocks; head one column {SINGULAR[role]!r}, "
            f"or give the {role} a file of their own"
        )
    column = (named or usual)[0]
    return slice(column, column + 1)


def _is_decimal(rows: list[list[str]], path: Path) -> bool:
    rows = [words for words in rows if len(words) > 3]
    rows = [words for words in rows if all(_HEX.fullmatch(w.removeprefix("0x")) for w in words)]
    words = [word for row in rows for word in row]
    if not words or not all(word.isdecimal() and len(word) <= 3 for word in words):
        return False
    if any(len(word) == 3 for word in words):
        return True
    if {len(word) for word in words} == {1, 2} and not any(re.match("0.", w) for w in words):
        example = next(word for word in words if len(word) == 2)
        raise InputError(
            f"cannot tell whether {example} in {path} is hex or decimal; write every byte as two "
            "hex digits, or save the array as .npy"
        )
    return False


def read_blocks(path: Path, role: str, request: Request) -> Bytes:
    """(lines, bytes). Title lines are passed over; the count of traces guards against slips."""
    lines = ((n, line, words) for n, line in numbered_lines(path) if (words := _words(line)))
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    part = _part_with_block([words for *_, words in sample], role, path)
    rows = [words[part] for *_, words in sample if words[part]]
    decimal = _is_decimal(rows, path)
    if decimal:
        request.notice(f"the {role} in {path} were read as decimal numbers")
    sizes = Counter(len(block) for words in rows if (block := _decode(words, decimal)))
    if not sizes:
        found = f"line {sample[0][0]} is {quoted(sample[0][1])}" if sample else "it is empty"
        raise InputError(f"{path} must hold {role} as pairs of hex digits, one a line; {found}")
    size = max(sizes, key=lambda size: (sizes[size], size))
    blocks = bytearray()
    stray: InputError | None = None
    for number, line, words in itertools.chain(sample, lines):
        words = words[part]
        block = _decode(words, decimal) if words else None
        if block is None or len(block) != size:
            found = "is not pairs of hex digits" if block is None else f"has {len(block)} bytes"
            fault = InputError(
                f"line {number} of {path} ({quoted(line)}) {found}, and the other {role} have "
                f"{size} bytes; correct that line"
            )
            if _nearly_a_block(words, size):
                raise stray or fault
            if blocks and stray is None:
                stray = fault
        elif stray:  # Text may stand before or after the blocks, but not among them.
            raise stray
        else:
            blocks += block
    return np.frombuffer(blocks, np.uint8).reshape(-1, size)


def _nearly_a_block(words: list[str], size: int) -> bool:
    """A mistyped line, as opposed to a title or a footer."""
    text = "".join(word.removeprefix("0x") for word in words)
    return size >= 8 and len(text) >= size and len("".join(_HEX.findall(text))) >= 0.9 * len(text)


def read_labels(path: Path) -> Bytes:
    """Group labels: numbers, or the words fixed and random; one a line, or all on one line."""
    labels = bytearray()
    wide_line = 0
    for number, line in numbered_lines(path):
        words = [re.sub(r"\.0*(e\+0+)?$", "", word) for word in _words(line)]
        words = [str(_LABELS.get(word, word)) for word in words]
        row = _decode(words, decimal=True)
        if row is None and labels:
            raise InputError(
                f"line {number} of {path} is {quoted(line)}; a group is 0 (fixed) or 1 (random)"
            )
        if row and labels and (wide_line or len(row) > 1):
            raise InputError(
                f"line {wide_line or number} of {path} has several values; give one group a line"
            )
        if row and len(row) > 1:
            wide_line = number
        labels += row or b""
    return np.frombuffer(labels, np.uint8)
