"""The words that a cipher's Python function computes on. Each operation records a gate."""

import ast
import functools
import itertools
import linecache
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from types import CodeType
from typing import Any, ParamSpec, TypeVar

from fantomlab._core import InputError, check_whole
from fantomlab._masking.graph.gates import Block, Call, Gate, GateKind, Loop, SourceLine, Wire

WIDEST = 64

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


@dataclass
class _Recording:
    block: Block
    visible: set[Wire]
    functions: dict[object, tuple[Block, Any]] = field(default_factory=dict)


_scope: ContextVar[_Recording | None] = ContextVar("scope", default=None)


class Word:
    """A word of a circuit, with the operators ^ & | ~ << >>. Integers are public constants."""

    __array_ufunc__ = None  # so that a NumPy integer on the left defers to us

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    @property
    def bits(self) -> int:
        return self._wire.bits

    def __xor__(self, other: "Word | int") -> "Word":
        return _gate("xor", self, self._alike(other))

    def __and__(self, other: "Word | int") -> "Word":
        return _gate("and", self, self._alike(other))

    def __or__(self, other: "Word | int") -> "Word":
        return ~(~self & ~self._alike(other))

    __rxor__, __rand__, __ror__ = __xor__, __and__, __or__

    def __invert__(self) -> "Word":
        return _gate("not", self)

    def __lshift__(self, count: int) -> "Word":
        amount = check_whole("a shift", count, 0, self.bits - 1)
        return _gate("shift", self, amount=amount) if amount else self

    def __rshift__(self, count: int) -> "Word":
        amount = check_whole("a shift", count, 0, self.bits - 1)
        return _gate("shift", self, amount=-amount) if amount else self

    def rotate_left(self, count: int) -> "Word":
        """Rotated towards the top bit."""
        amount = check_whole("a rotation", count, -WIDEST, WIDEST) % self.bits
        return _gate("rotate", self, amount=amount) if amount else self

    def rotate_right(self, count: int) -> "Word":
        """Rotated towards bit 0."""
        return self.rotate_left(-check_whole("a rotation", count, -WIDEST, WIDEST))

    def resize(self, bits: int) -> "Word":
        """The low `bits` bits, with zeros above if the word grows."""
        return _gate("resize", self, bits=check_whole("bits", bits, 1, WIDEST))

    def linear(self, images: Sequence[int]) -> "Word":
        """The linear map that takes bit i to `images[i]`.

        Compiles to one table for each byte, or with `tables=False` to shifts and masks.
        """
        images = _as_list("images", images, "whole numbers")
        if len(images) != self.bits:
            raise InputError(f"a linear map needs {self.bits} images, one a bit, not {len(images)}")
        checked = tuple(check_whole("an image", image, 0, self._wire.ones) for image in images)
        return _gate("linear", self, images=checked)

    def refresh(self) -> "Word":
        """The same value under fresh masks."""
        return _gate("refresh", self) if self._wire.secret else self

    def _no_value(self, *_: object) -> Any:
        raise InputError("a word has no value while it is traced: do not branch, compare or index")

    __bool__ = __index__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _no_value

    def __repr__(self) -> str:
        return f"<{'secret' if self._wire.secret else 'public'} word of {self.bits} bits>"

    def _alike(self, other: "Word | int") -> "Word":
        if not isinstance(other, Word):
            return _constant(other, self.bits)
        if other.bits != self.bits:
            raise InputError(f"words of {self.bits} and {other.bits} bits meet; resize one")
        return other


def function(body: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Keep a helper as a function in the C output; any other helper is inlined.

    It takes and returns words, or lists and tuples of them. Any other argument selects a version.
    """
    check_body(body)

    @functools.wraps(body)
    def call(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> Any:
        scope, given = _current(), (arguments, tuple(named.values()))
        inputs = _visible(leaves(given))
        version = (body, _version(given), tuple(named))
        if version not in scope.functions:
            wires = [Wire(wire.bits, wire.secret) for wire in inputs]
            ordered, keyed = _refill(given, map(Word, wires))
            keywords = dict(zip(named, keyed, strict=True))
            run = functools.partial(body, *ordered, **keywords)
            scope.functions[version] = trace(body.__name__, wires, run, parent=scope)
        block, shape = scope.functions[version]
        outputs = tuple(Wire(wire.bits, wire.secret) for wire in block.outputs)
        _record(Call(block, inputs, outputs))
        return _refill(shape, map(Word, outputs))

    return call


def repeat(
    body: Callable[..., Sequence[Word]],
    state: Sequence[Word],
    constants: int | Iterable[int | Sequence[int]],
) -> list[Word]:
    """`state = body(state, *row)` for each row of public constants, kept as a loop in the output.

    `constants` may also be a number of passes. They are as wide as the state's first word.
    """
    check_body(body)
    state = _as_list("state", state, "words")
    if isinstance(constants, Integral):
        constants = [()] * check_whole("the number of passes", constants, 1, 1 << 16)
    table = _as_list("constants", constants, "rows, or a number of passes")
    rows = [tuple(row) if isinstance(row, Iterable) else (row,) for row in table]
    inputs = _visible(leaves(state))
    if not inputs or len(inputs) != len(state):
        raise InputError("the state of a loop must be a flat list of one or more words")
    if len({len(row) for row in rows}) != 1:
        raise InputError("a loop needs at least one row of constants, all of the same length")
    for value in itertools.chain(*rows):
        _constant(value, inputs[0].bits)
    carried = [Wire(wire.bits, wire.secret) for wire in inputs]
    columns = [Wire(inputs[0].bits, False) for _ in rows[0]]
    block, _ = trace(
        getattr(body, "__name__", "loop"),
        carried + columns,
        lambda: body(list(map(Word, carried)), *map(Word, columns)),
        parent=_current(),
        sees_parent=True,
    )
    if [(w.bits, w.secret) for w in block.outputs] != [(w.bits, w.secret) for w in inputs]:
        raise InputError(
            f"the body of a loop must return {len(inputs)} words, each as wide and as secret as "
            "the one that it was given"
        )
    outputs = tuple(replace(wire) for wire in carried)
    _record(Loop(block, inputs, outputs, tuple(tuple(map(int, row)) for row in rows)))
    return list(map(Word, outputs))


def trace(
    name: str,
    inputs: Sequence[Wire],
    run: Callable[[], Any],
    *,
    parent: _Recording | None = None,
    sees_parent: bool = False,
) -> tuple[Block, Any]:
    """The block that `run` records, and what it returned."""
    block = Block(name, tuple(inputs))
    outside = parent.visible if parent and sees_parent else set()
    token = _scope.set(_Recording(block, {*inputs, *outside}, parent.functions if parent else {}))
    try:
        result = run()
        block.outputs = _visible(leaves(result))
    finally:
        _scope.reset(token)
    if not block.outputs or not _only_words(result):
        raise InputError(f"{name} must return a word or a list of words, not {result!r}")
    return block, result


def check_body(body: object) -> None:
    if not callable(body):
        raise InputError(f"body must be a function, not {body!r}")


def _as_list(name: str, value: Any, items: str) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list of {items}, not {value!r}")
    return list(value)


def leaves(value: Any) -> list[Word]:
    if isinstance(value, list | tuple):
        return [word for item in value for word in leaves(item)]
    return [value] if isinstance(value, Word) else []


def _version(value: Any) -> Hashable:
    """Calls with equal versions trace to the same gates."""
    if isinstance(value, list | tuple):
        return tuple(map(_version, value))
    if isinstance(value, Word):
        return Word, value.bits, value._wire.secret
    if not isinstance(value, Hashable):
        raise InputError(f"a @function takes no {type(value).__name__}; pass a list or a tuple")
    return value


def _only_words(value: Any) -> bool:
    nested = isinstance(value, list | tuple)
    return all(map(_only_words, value)) if nested else isinstance(value, Word)


def _refill(value: Any, words: Iterator[Any]) -> Any:
    if isinstance(value, list | tuple):
        items = [_refill(item, words) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return next(words) if isinstance(value, Word) else value


def _constant(value: Any, bits: int) -> Word:
    number = check_whole(f"a constant of {bits} bits", value, 0, (1 << bits) - 1)
    return Word(Wire(bits, False, number))


def _current() -> _Recording:
    if scope := _scope.get():
        return scope
    raise InputError("words can be used only while a function decorated with @circuit runs")


def _visible(words: Iterable[Word]) -> tuple[Wire, ...]:
    wires, visible = tuple(word._wire for word in words), _current().visible
    if any(wire.constant is None and wire not in visible for wire in wires):
        raise InputError(
            "a word is used outside the loop, function or circuit that it belongs to; "
            "pass it as an argument or return it"
        )
    return wires


def _record(step: Gate | Call | Loop) -> None:
    _current().block.steps.append(step)
    _current().visible.update(step.outputs)


def _gate(op: GateKind, *words: Word, bits: int | None = None, **details: Any) -> Word:
    inputs = _visible(words)
    frame: Any = sys._getframe()
    while frame.f_code.co_filename == __file__:
        frame = frame.f_back
    output = Wire(bits or inputs[0].bits, any(wire.secret for wire in inputs))
    source = _source(frame.f_code, frame.f_code.co_filename, frame.f_lasti, frame.f_lineno)
    gate = Gate(op, inputs, output, source, **details)
    if all(wire.constant is not None for wire in inputs):
        return _constant(gate.apply(*(wire.constant for wire in inputs)), output.bits)
    _record(gate)
    return Word(output)


@functools.lru_cache(maxsize=4096)
def _source(code: CodeType, file: str, offset: int, line: int) -> SourceLine:
    text = linecache.getline(file, line)
    first, last, start, stop = next(itertools.islice(code.co_positions(), offset // 2, None))
    operands = ("the left operand", "the right operand")
    try:
        node: Any = ast.parse(text.encode()[start:stop] if first == last else "").body[0]
        sides = (node.target, node.value) if isinstance(node, ast.AugAssign) else None
        left, right = sides or (node.value.left, node.value.right)
        operands = (ast.unparse(left), ast.unparse(right))
    except (SyntaxError, ValueError, IndexError, AttributeError):
        pass  # no source text, or no binary operator
    return SourceLine(Path(file).name, line, operands)
