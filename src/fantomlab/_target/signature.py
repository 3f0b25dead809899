"""What a target takes and gives, and the bytes in which a call travels to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fantomlab._core import Bytes, InputError
from fantomlab._target.argument import Argument, Constant, Role, copy_rows, xor_shares
from fantomlab._target.input_function import InputFunction

SEED_SIZE = 16
MASK_SEED = Argument("mask_seed", SEED_SIZE, Role.RANDOM)
"""The last input. It is no parameter: it seeds `random_word` and the emulated RNG."""
_WORD = 4

Parameter = Argument | Constant
Shares = Mapping[str, Bytes]
"""Arguments by name, each as (calls, shares, size)."""


def recombine(buffers: Shares, signature: "Signature | None" = None) -> dict[str, Bytes]:
    """The values behind the shares, each as (calls, size). Without a signature, they XOR."""
    if signature is None:
        return {name: xor_shares(shares) for name, shares in buffers.items()}
    return {name: signature[name].join(shares) for name, shares in buffers.items()}


@dataclass(frozen=True, kw_only=True)
class Calls:
    """The inputs of some calls of a target."""

    buffers: Shares
    masks_on: bool = True
    """If not, the target's generator gives zeros."""
    signature: "Signature | None" = None

    def __len__(self) -> int:
        return len(next(iter(self.buffers.values())))

    @cached_property
    def values(self) -> dict[str, Bytes]:
        return recombine(self.buffers, self.signature)

    def take(self, rows: slice | list[int]) -> "Calls":
        buffers = {name: shares[rows] for name, shares in self.buffers.items()}
        return Calls(buffers=buffers, masks_on=self.masks_on, signature=self.signature)

    def with_buffers(self, **buffers: Bytes) -> Self:
        return replace(self, buffers={**self.buffers, **buffers})


@dataclass(frozen=True)
class Setup:
    """A function that runs before each call, and before the trigger rises."""

    entry: str
    parameters: tuple[Parameter, ...] = ()


@dataclass(frozen=True)
class Signature:
    """A job is the inputs in order, each on a word boundary, and so is an answer the outputs.

    If an argument is random, the job ends in a word that switches the masks on or off.
    """

    entry: str
    arguments: tuple[Argument, ...]
    """All that a job or an answer holds."""
    parameters: tuple[Parameter, ...] = ()
    """What `entry` is passed, in order."""
    setup: Setup | None = None
    function: InputFunction | None = None
    """What makes its inputs, where not any bytes will do."""

    def __getitem__(self, name: str) -> Argument:
        """An input or an output."""
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Argument]:
        return {argument.name: argument for argument in (*self.inputs, *self.outputs)}

    def with_role(self, *roles: Role) -> list[Argument]:
        return [argument for argument in self.arguments if argument.role in roles]

    @property
    def inputs(self) -> list[Argument]:
        return self.with_role(Role.SECRET, Role.PUBLIC, Role.RANDOM)

    @cached_property
    def outputs(self) -> list[Argument]:
        """An input that is changed in place is one too, under its `output_name`."""
        return [
            each.as_output() for each in self.arguments if each.role is Role.OUT or each.in_place
        ]

    @property
    def secrets(self) -> list[Argument]:
        return [each for each in self.with_role(Role.SECRET) if each.size]

    @property
    def random_arguments(self) -> list[Argument]:
        """Those that the function is passed."""
        return [each for each in self.with_role(Role.RANDOM) if each != MASK_SEED]

    @property
    def results(self) -> list[Argument]:
        """The outputs that show what the call computed. What set-up fills counts only if alone."""
        kept = [each for each in self.outputs if not each.scratch]
        passed = self.setup.parameters if self.setup else ()
        prepared = {each.name.partition(".")[0] for each in passed}
        return [each for each in kept if each.name not in prepared] or kept

    @property
    def returned(self) -> Argument | None:
        """The output that holds the first bytes of the returned word, if one does."""
        return next((each for each in self.with_role(Role.OUT) if each.by_value), None)

    @cached_property
    def is_block_cipher(self) -> bool:
        """Whether it is the lab's own interface or the stock one, with inputs of any bytes."""
        sizes = map(self.size_of, ("plaintext", "key", "tweak"))
        usual = block_cipher(*sizes, shares=self.shares)  # type: ignore[misc]
        return self == STOCK_SIGNATURE or replace(self, setup=None) == usual

    def size_of(self, name: str) -> int:
        """0 if there is no such argument."""
        return next((argument.size for argument in self.arguments if argument.name == name), 0)

    @property
    def shares(self) -> int:
        return max(argument.shares for argument in self.arguments)

    @property
    def masked(self) -> bool:
        return self.shares > 1

    @cached_property
    def places(self) -> dict[str, slice]:
        """Of each input in a job, and of each output in an answer."""
        return _lay_out(self.inputs) | _lay_out(self.outputs)

    def buffer_of(self, parameter: Argument) -> tuple[bool, int]:
        """Whether the function finds it in the answer rather than the job, and at what offset."""
        in_answer = parameter.role is Role.OUT or parameter.in_place
        return in_answer, self.places[parameter.output_name].start

    @property
    def job_size(self) -> int:
        size = _whole_words(self.places[self.inputs[-1].name].stop)
        return size + _WORD if self.with_role(Role.RANDOM) else size

    @property
    def output_size(self) -> int:
        return int(self.places[self.outputs[-1].name].stop) if self.outputs else 0

    def pack(self, calls: Calls) -> Bytes:
        """(calls, job_size). For our harness, a row is `struct job` of harness.h."""
        count = len(calls)
        jobs = np.zeros((count, self.job_size), np.uint8)
        for argument in self.inputs:
            shares, shape = calls.buffers[argument.name], (count, argument.shares, argument.size)
            if shares.shape != shape:
                raise InputError(f"{argument.name} must have shape {shape}, not {shares.shape}")
            copy_rows(jobs[:, self.places[argument.name]], argument.to_memory(shares))
        if calls.masks_on and self.with_role(Role.RANDOM):
            jobs.view(np.int32)[:, -1] = -1
        return jobs

    def unpack(self, answers: Bytes | bytes) -> Shares:
        """The outputs in (calls, output_size) answers, or in the bytes of some."""
        if not self.outputs:
            return {}
        if isinstance(answers, bytes):
            answers = np.frombuffer(answers, np.uint8).reshape(-1, self.output_size)
        return {
            each.name: each.from_memory(answers[:, self.places[each.name]]) for each in self.outputs
        }

    def trial_calls(self, count: int) -> Calls:
        """Random inputs that are valid, the same each time."""
        random, buffers = np.random.default_rng(0), {}
        for each in self.inputs:
            shape = (count, each.shares, each.entropy_size)
            shares = each.uniform(random.integers(256, size=shape, dtype=np.uint8))
            if each.fixed is not None:
                values = np.tile(np.frombuffer(each.fixed, np.uint8), (count, 1))
                shares = each.split(values, shares[:, 1:])
            elif (function := self.function) and each.name in function.names:
                made = [function.make(0, 0, row, row, 0)[each.name] for row in range(count)]
                shares = each.split(np.array(made), shares[:, 1:])
            buffers[each.name] = shares
        return Calls(buffers=buffers, signature=self)


def _whole_words(size: int) -> int:
    return -(-size // _WORD) * _WORD


def _lay_out(arguments: Iterable[Argument]) -> dict[str, slice]:
    places, start = {}, 0
    for argument in arguments:
        places[argument.name] = slice(start, start + argument.buffer_size)
        for index in range(argument.shares if argument.separate else 0):
            first = start + index * argument.stride
            places[argument.share(index).name] = slice(first, first + argument.size)
        start += _whole_words(argument.buffer_size)
    return places


def block_cipher(block: int, key: int, tweak: int = 0, shares: int = 1) -> Signature:
    """The signature of firmware/include/fantomlab.h. Sizes are in bytes."""
    arguments = (
        Argument("ciphertext", block, Role.OUT, shares),
        Argument("plaintext", block, Role.SECRET, shares),
        Argument("key", key, Role.SECRET, shares),
        Argument("tweak", tweak, Role.PUBLIC),
    )
    entry = "target_encrypt_masked" if shares > 1 else "target_encrypt"
    return Signature(entry, (*arguments, MASK_SEED), arguments)


STOCK_SIGNATURE = Signature("", block_cipher(16, 16).arguments[:3])
"""What is assumed of a foreign image: stock `k` and `p` commands of 16 bytes each."""
