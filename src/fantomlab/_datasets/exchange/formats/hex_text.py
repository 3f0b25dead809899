"""Plaintexts, ciphertexts, keys and group labels as text, one trace a line."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fantomlab._core import Bytes, InputError
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.dialect import Dialect
from fantomlab._datasets.exchange.formats.headings import role_in
from fantomlab._datasets.exchange.formats.names import SINGULAR, role_of
from fantomlab._datasets.exchange.formats.text import Line, numbered_lines, quoted

_SAMPLE_LINES = 1000
_SEPARATORS = re.compile(r"""(?:\bb['"]|\\x|[\s,;:|"'\[\](){}]|(?<=\w)-(?=\w))+""")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|//")
"""A spreadsheet's errors, such as #N/A, are none."""
_HEX = re.compile("[0-9a-f]+")
_WHOLE_BLOCK = re.compile("(0x)?[0-9a-f]{32,}")
_WHOLE_FLOAT = re.compile(r"[0-9](\.[0-9]+)?e\+0{0,2}[0-2]|[0-9]{1,3}\.0+")
_LABELS = {"fixed": 0, "random": 1, "false": 0, "true": 1}

_Words = tuple[int, str, list[str]]
"""A line's number, its text and its words."""


def _words(line: str) -> list[str]:
    line = _COMMENT.split(line)[0].lower()
    if ";" in line or "\t" in line:  # There a comma within a cell may be a decimal mark.
        line = re.sub(r"(?<![^;\t])([0-9]+),(0+|[0-9]+e\+[0-9]+)(?![^;\t])", r"\1.\2", line)
    return [word for word in _SEPARATORS.split(line) if word]


def _as_integer(word: str) -> str:
    """168 for 1.68e+02, as np.savetxt writes it."""
    return f"{float(word):.17g}" if _WHOLE_FLOAT.fullmatch(word) else word


def _decode(words: list[str], base: int) -> bytes | None:
    if base == 2:
        bits = "".join(word.removeprefix("0b") for word in words)
        fits = bool(re.fullmatch("[01]+", bits)) and not len(bits) % 8
        return int(bits, 2).to_bytes(len(bits) // 8) if fits else None
    if base == 10:
        words = list(map(_as_integer, words))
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


def _named_part(rows: list[list[str]], role: str, indexed: bool) -> slice | None:
    """The words under headings such as plaintext_0, plaintext_1, if each has a word a row."""
    for heading, below in itertools.pairwise(rows[:20]):
        named = [i + indexed for i, word in enumerate(heading) if role_in(word) == role]
        numbers = [int(n) for i in named for n in re.findall("[0-9]{1,9}", heading[i - indexed])]
        aligned = 1 < len(heading) + indexed == len(below) == len(rows[-1])
        # A title such as "plaintext of run 3" is no heading.
        titles = all(word[0].isalpha() for word in heading) and any(
            map(str.isdigit, "".join(below))
        )
        if named and aligned and titles and named[-1] - named[0] == len(named) - 1:
            if numbers != sorted(numbers):
                raise InputError(f"the columns of the {role} are out of order; sort them by number")
            return slice(named[0], named[-1] + 1)
    return None


def _is_title(words: list[str]) -> bool:
    """Such as "plaintexts for key 3", as opposed to a heading with a name for each column."""
    return sum(role_in(word) is None for word in words) > 1


def _part_with_block(
    rows: list[list[str]], role: str, path: Path, indexed: bool, request: Request
) -> slice:
    """Which words of a line are the block, in a table that may have other columns too."""
    if part := _named_part(rows, role, indexed):
        return part
    places = Counter(
        tuple(i for i, word in enumerate(words) if _WHOLE_BLOCK.fullmatch(word)) for words in rows
    )
    usual = max(places, key=lambda place: (places[place] * (2 if place else 1), place), default=())
    if not usual:
        return slice(1, None) if indexed or _is_numbered(rows) else slice(None)
    named = [i for words in rows[:20] for i in usual if role_of("".join(words[i : i + 1])) == role]
    if len(usual) > 1 and len(named) != 1:
        raise InputError(
            f"each line of {path} holds {len(usual)} blocks; head one column {SINGULAR[role]!r}, "
            f"or give the {role} a file of their own"
        )
    column = (named or usual)[0]
    above = [[], *itertools.takewhile(lambda row: not any(map(_WHOLE_BLOCK.fullmatch, row)), rows)]
    roles = set(map(role_in, above[-1])) - {None, "groups"}
    if len(usual) == 1 and len(roles) > 1 and not _is_title(above[-1]):
        raise InputError(
            f"{path} has headings for {len(roles)} kinds of block, but one block a line; fill in "
            f"the empty column, or give the {role} a file of their own"
        )
    if len(usual) == 1 and len(roles) == 1 and role not in roles:
        request.notice(f"the {role} were read from {path}, whose heading says {roles.pop()}")
    return slice(column, column + 1)


def _base_of(rows: list[list[str]], role: str, path: Path, request: Request) -> int:
    """Hex, unless it cannot be. Digits that read either way are for the user to settle."""
    if request.base is not None:
        return request.base
    rows = [
        words
        for words in rows
        if all(_HEX.fullmatch(w.removeprefix("0x")) or _WHOLE_FLOAT.fullmatch(w) for w in words)
    ]
    widths = Counter(map(len, rows))
    rows = [words for words in rows if widths[len(words)] == max(widths.values())]
    words = [word for row in rows for word in row]
    lines = {"".join(word.removeprefix("0b") for word in row) for row in rows}
    bits = set("".join(lines)) == {"0", "1"} and not any(len(line) % 8 for line in lines)
    if bits and (min(map(len, lines)) >= 64 or len(lines) > 2):
        raise InputError(
            f"the {role} in {path} have only the digits 0 and 1; say --base 2 if they are bits, "
            "or --base 16"
        )
    if not words or not all(
        re.fullmatch("[0-9]{1,3}", w) or _WHOLE_FLOAT.fullmatch(w) for w in words
    ):
        return 16
    if any(len(word) > 2 for word in words):
        request.notice(f"the {role} in {path} were read as decimal numbers")
        return 10
    # Nobody writes a decimal byte as 07, and single digits are the same in both.
    if any(re.match("0.", word) for word in words) or max(map(len, words)) == 1:
        return 16
    example = next(word for word in words if len(word) == 2)
    raise InputError(
        f"cannot tell whether {example} in {path} is hex or decimal; say --base 16 or --base 10"
    )


def _kind(base: int) -> str:
    return {2: "bits, eight to a byte", 10: "numbers in 0..255", 16: "pairs of hex digits"}[base]


def _has_index(sample: list[_Words]) -> bool:
    """Whether the rows count from 0 under an empty heading, as pandas writes them."""
    for place, (_, line, _) in enumerate(sample[:20], 1):
        if re.match(r' *("")?[,;\t]', line):
            firsts = [_as_integer(words[0]) for *_, words in sample[place:]]
            firsts = list(filter(str.isdecimal, firsts))
            return len(firsts) > 1 and firsts == list(map(str, range(len(firsts))))
    return False


def _drop_numbered_heading(
    sample: list[_Words], indexed: bool, count: int | None, path: Path, request: Request
) -> None:
    """pandas heads the columns 0,1,2. That is also a block, so only the count of lines can tell."""
    place = next((i for i, (*_, words) in enumerate(sample) if _decode(words, 10)), 0)
    for _, _, words in sample[place : place + 1]:
        if list(_decode(words, 10) or ()) != list(range(len(words))):
            return
        alike = sum(len(other) == len(words) for *_, other in _worded_lines(path))
        if indexed or (words[1:] and count is not None and alike == count + 1):
            request.notice(f"the first line of {path} numbers the columns, and was left out")
            del sample[place]


def _worded_lines(path: Path) -> Iterator[_Words]:
    return ((n, line, words) for n, line in numbered_lines(path) if (words := _words(line)))


def read_blocks(path: Path, role: str, count: int | None, request: Request) -> Bytes:
    """(lines, bytes). Title lines are passed over; the count of traces guards against slips."""
    lines = _worded_lines(path)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    indexed = _has_index(sample)
    _drop_numbered_heading(sample, indexed, count, path, request)
    part = _part_with_block([words for *_, words in sample], role, path, indexed, request)
    rows = [words[part] for *_, words in sample if words[part]]
    base = _base_of(rows, role, path, request)
    sizes = Counter(len(block) for words in rows if (block := _decode(words, base)))
    if not sizes:
        found = f"line {sample[0][0]} is {quoted(sample[0][1])}" if sample else "it is empty"
        raise InputError(f"{path} must hold {role} as {_kind(base)}, one a line; {found}")
    size = max(sizes, key=lambda size: (sizes[size], size))
    blocks = bytearray()
    stray: InputError | None = None
    passed_over: list[Line] = []
    for number, line, words in itertools.chain(sample, lines):
        words = words[part]
        block = _decode(words, base) if words else None
        if block is None or len(block) != size:
            found = f"is not {_kind(base)}" if block is None else f"has {len(block)} bytes"
            fault = InputError(
                f"line {number} of {path} ({quoted(line)}) {found}, and the other {role} have "
                f"{size} bytes; correct that line"
            )
            if _nearly_a_block(words, size):
                raise stray or fault
            if blocks and stray is None:
                stray = fault
            if not any(map(role_in, _words(line))):
                passed_over.append((number, line))
        elif stray:  # Text may stand before or after the blocks, but not among them.
            raise stray
        else:
            blocks += block
    found_count = len(blocks) // size
    for number, line in passed_over[-1:]:
        fault_text = f"line {number} of {path} ({quoted(line)}) holds none of the {role}"
        if count is None:  # Nothing else would show that a spoiled line is missing.
            request.notice(f"{fault_text}, and was passed over")
        elif found_count < count <= found_count + len(passed_over) and size != count:
            raise InputError(
                f"there are {count} traces but {found_count} {role}: {fault_text}; correct that "
                "line, or add the missing one"
            )
    return np.frombuffer(blocks, np.uint8).reshape(-1, size)


def _nearly_a_block(words: list[str], size: int) -> bool:
    """A mistyped line, as opposed to a title or a footer."""
    text = "".join(word.removeprefix("0x") for word in words)
    return size >= 8 and len(text) >= size and len("".join(_HEX.findall(text))) >= 0.9 * len(text)


def blocks_in_cells(cells: Iterator[Line], role: str, path: Path, request: Request) -> Bytes:
    """The same from a table's column, in which every row must have a block."""
    rows = ((number, text, _words(text)) for number, text in cells)
    sample = list(itertools.islice(rows, _SAMPLE_LINES))
    base = _base_of([words for *_, words in sample if words], role, path, request)
    blocks, size = bytearray(), 0
    for number, text, words in itertools.chain(sample, rows):
        block = _decode(words, base) if words else None
        if not block or len(block) != (size := size or len(block)):
            expected = f"{size} bytes like those above" if block else _kind(base)
            raise InputError(
                f"line {number} of {path} has {quoted(text)} for its {SINGULAR[role]}, which is "
                f"not {expected}; correct it, or say what the columns are with --data-layout"
            )
        blocks += block
    return np.frombuffer(blocks, np.uint8).reshape(-1, size)


def _labels(words: list[str]) -> bytes | None:
    return _decode([str(_LABELS.get(word, word.removesuffix("."))) for word in words], 10)


def labels_in_cells(cells: Iterator[Line], path: Path) -> Bytes:
    labels = bytearray()
    for number, text in cells:
        if len(label := _labels(_words(text.replace(",", "."))) or b"") != 1:
            raise InputError(
                f"line {number} of {path} has {quoted(text)} for its group; a group is 0 (fixed) "
                "or 1 (random)"
            )
        labels += label
    return np.frombuffer(labels, np.uint8)


def _column_of_groups(sample: list[_Words], path: Path) -> Iterator[Line] | None:
    """The cells under a heading "group", if the text is a table of several columns."""
    for delimiter in "\t;,":
        split = Dialect(delimiter, ".").split
        rows = [(number, split(line)) for number, line, _ in sample]
        widths = Counter(len(cells) for _, cells in rows)
        for heading, cells in rows[:20]:
            named = [i for i, cell in enumerate(cells) if role_in(cell) == "groups"]
            if len(named) == 1 < len(cells) and 2 * widths[len(cells)] > len(rows) > 1:
                return (
                    (number, "".join(split(line)[named[0] : named[0] + 1]))
                    for number, line, _ in _worded_lines(path)
                    if number > heading
                )
    return None


def read_labels(path: Path) -> Bytes:
    """Group labels: numbers, or the words fixed and random; one a line, or all on one line."""
    labels = bytearray()
    wide_line = 0
    sample = list(itertools.islice(_worded_lines(path), _SAMPLE_LINES))
    if (column := _column_of_groups(sample, path)) is not None:
        return labels_in_cells(column, path)
    part = _named_part([words for *_, words in sample], "groups", _has_index(sample))
    for number, line in numbered_lines(path):
        row = _labels(_words(line)[part or slice(None)])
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
