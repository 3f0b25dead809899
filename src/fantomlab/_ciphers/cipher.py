"""A cipher as a list of invertible steps, so that any state can be read or chosen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fantomlab._core import Array, Bytes, BytesLike, InputError, as_bytes, spans

if TYPE_CHECKING:
    from fantomlab._ciphers.ends import End

_BLOCKS_PER_PASS = 8192  # keeps the state in the processor's cache

Transform = Callable[[Array, Array], Array]
"""(state, round keys) -> a new state"""


class CipherStep(NamedTuple):
    name: str
    """Name of the state after this step."""
    forward: Transform
    backward: Transform


def key_addition(number: int) -> CipherStep:
    """The step that ends round `number`."""

    def add(state: Array, round_keys: Array) -> Array:
        return np.asarray(state ^ round_keys[number])

    return CipherStep(f"round{number}.out", add, add)


class Cipher(ABC):
    """A block cipher on arrays. Sizes are in bytes.

    Blocks, keys and tweaks are hex text, bytes, or uint8 arrays of shape (size,) or (n, size).
    They broadcast; the result is (size,) only if every argument is a single one.
    """

    name: str
    rounds: int
    block_size: int = 16
    key_size: int = 16
    tweak_size: int = 0
    sbox: Bytes
    """The S-box as a table. DES has a row for each of its eight."""
    bitsliced: bool = False
    """Whether a machine word holds one bit of many S-boxes rather than whole S-box values."""
    _steps: Sequence[CipherStep]

    @property
    def intermediate_names(self) -> list[str]:
        """The states that `intermediate` gives, in the order in which they occur."""
        return [step.name for step in self._steps]

    def encrypt(self, blocks: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None) -> Bytes:
        """The ciphertexts."""
        return self._run([step.forward for step in self._steps], blocks, keys, tweaks)

    def decrypt(self, blocks: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None) -> Bytes:
        """The plaintexts."""
        return self._run([step.backward for step in self._steps[::-1]], blocks, keys, tweaks)

    def intermediate(
        self, name: str, blocks: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None
    ) -> Bytes:
        """The state called `name`, such as "round1.sbox_out", in the byte order of a block."""
        return self._run([step.forward for step in self._steps_to(name)], blocks, keys, tweaks)

    def plaintexts_for(
        self, name: str, values: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None
    ) -> Bytes:
        """The plaintexts that make the state called `name` equal `values`."""
        steps = self._steps_to(name)[::-1]
        return self._run([step.backward for step in steps], values, keys, tweaks)

    def to_sbox_values(self, states: Bytes) -> Bytes:
        """(..., block) states as (..., S-boxes) values: what each S-box reads or writes."""
        return as_bytes(states, "states")

    def from_sbox_values(self, values: Bytes) -> Bytes:
        """The inverse of `to_sbox_values`."""
        return as_bytes(values, "values")

    def __repr__(self) -> str:
        return f"get_cipher({self.name!r})"

    def __reduce__(self) -> tuple[Callable[..., "Cipher"], tuple[Any, ...]]:
        from fantomlab._ciphers.registry import get_cipher

        return get_cipher, (self.name,)

    @abstractmethod
    def _load(self, blocks: Bytes) -> Array:
        """(n, block) bytes as the state that the steps work on."""

    @abstractmethod
    def _store(self, state: Array) -> Bytes:
        """The inverse of `_load`."""

    @abstractmethod
    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        """Round keys, from n rows of keys and tweaks or from one row that all blocks share."""

    def _key_from_first_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        """The (n, bytes) keys that have these first round keys.

        `rest` holds the bits that a round key leaves open: the next round key, if that many.
        """
        return np.hstack([round_keys, rest])

    def _key_from_last_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        """Likewise, from the other end."""
        raise InputError(f"{self.name} cannot reverse its key schedule; attack the first round")

    def _end(self, backward: bool) -> "End":
        """What an attack meets, from the plaintext or `backward` from the ciphertext."""
        from fantomlab._ciphers.ends import End

        return End(self, backward)

    def _steps_to(self, name: str) -> Sequence[CipherStep]:
        names = self.intermediate_names
        if not isinstance(name, str) or name not in names:
            stages = dict.fromkeys(known.partition(".")[2] for known in names)
            raise InputError(
                f"{self.name} has no intermediate value {name!r}; names are roundR.STAGE, "
                f"from {names[0]} to {names[-1]}, with the stages {', '.join(stages)}"
            )
        return self._steps[: [step.name for step in self._steps].index(name) + 1]

    def _run(
        self,
        transforms: Sequence[Transform],
        blocks: BytesLike,
        keys: BytesLike,
        tweaks: BytesLike | None,
    ) -> Bytes:
        tweaks = as_bytes(bytes(self.tweak_size) if tweaks is None else tweaks, "tweak")
        if tweaks.shape[-1] and not self.tweak_size:
            raise InputError(f"{self.name} takes no tweak; leave it out")
        inputs = [
            as_bytes(blocks, "block", self.block_size),
            as_bytes(keys, "key", self.key_size),
            as_bytes(tweaks, "tweak", self.tweak_size),
        ]
        try:
            shape = np.broadcast_shapes(*(array.shape[:-1] for array in inputs))
        except ValueError:
            found = " and ".join(str(array.shape) for array in inputs if array.shape[-1])
            raise InputError(
                f"blocks and keys have shapes {found}; give one key, or one for each block"
            ) from None
        count = int(np.prod(shape))
        blocks, keys, tweaks = (
            np.broadcast_to(array, (*shape, array.shape[-1])).reshape(count, array.shape[-1])
            for array in inputs
        )
        output = np.empty((count, self.block_size), np.uint8)
        for rows in spans(count, _BLOCKS_PER_PASS):
            round_keys = self._schedule(_one_if_equal(keys[rows]), _one_if_equal(tweaks[rows]))
            state = self._load(blocks[rows])
            for transform in transforms:
                state = transform(state, round_keys)
            output[rows] = self._store(state)
        return output.reshape(*shape, self.block_size)


def end_of(cipher: Cipher, *, backward: bool) -> "End":
    return cipher._end(backward)


def _one_if_equal(rows: Bytes) -> Bytes:
    return rows[:1] if (rows == rows[0]).all() else rows
