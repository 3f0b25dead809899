"""Which inputs each trace gets.

Everything is a function of the seed and the trace's index, so that batch size, threads,
resuming and distribution never change a campaign.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fantomlab._capture.bench import Stimuli
from fantomlab._capture.oracle import cipher_oracle
from fantomlab._catalogue import get_model
from fantomlab._core import (
    Bytes,
    BytesLike,
    InputError,
    as_bytes,
    check_choice,
    check_flag,
    check_whole,
)
from fantomlab._target import Role, Signature, Target

TWO_CLASS_INPUTS = ("fixed-vs-random", "fixed-vs-random-key", "semi-fixed", "random-vs-random")
INPUTS = {
    "random": ("plaintext",),
    "random-key": ("plaintext", "key"),
    "fixed-vs-random": ("plaintext",),
    "fixed-vs-random-key": ("key",),
    "semi-fixed": ("plaintext",),
    "random-vs-random": ("plaintext",),
}
"""The arguments that each kind of inputs varies."""


# Each purpose has a random stream of its own. The numbers are part of what a seed means.
_NOISE, _GROUPS, _MASKS = 3, 4, 7
_FIXED_STREAMS = {"key": 0, "plaintext": 1, "tweak": 2}
_FRESH_STREAMS = {"plaintext": 5, "key": 6}
_FIRST_FREE_STREAM = 8
"""Any other argument takes two, by its position in the signature."""


def choose_seed(seed: int | None) -> int:
    """The given seed, or a fresh one that any JSON reader holds exactly."""
    if seed is None:
        return secrets.randbits(48)
    check_whole("seed", seed, 0, (1 << 64) - 1)
    return int(seed)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """In a two-class schedule a coin decides each trace's group: 0 is fixed, 1 random."""

    signature: Signature
    cipher: str | None
    inputs: str
    seed: int
    varied: tuple[str, ...]
    """The arguments that are drawn afresh for each trace, outside a fixed class."""
    given: Mapping[str, bytes]
    """The fixed values that do not come from the seed."""
    intermediate: str | None = None
    masks: bool = True
    keep_generator: bool = False
    """Whether the target still gets random words with `masks` off."""
    run: int = 0
    """Runs of one seed with different numbers share no randomness."""
    chosen: Mapping[str, Bytes] = field(default_factory=dict)
    """The arguments for which the user has given a row for each trace."""

    @classmethod
    def create(
        cls,
        target: Target,
        *,
        inputs: str = "random",
        seed: int | None = None,
        key: BytesLike | None = None,
        fixed: BytesLike | None = None,
        tweak: BytesLike | None = None,
        intermediate: str | None = None,
        masks: bool = True,
        run: int = 0,
    ) -> "Schedule":
        """For a block cipher. Whatever is left out is drawn from the seed."""
        signature, seed = target.signature, choose_seed(seed)
        check_choice("inputs", inputs, INPUTS)
        check_flag("masks", masks)
        if not masks and not signature.masked:
            raise InputError(f"{target.name} is not masked, so its masks cannot be switched off")
        if "key" in INPUTS[inputs] and not signature.size_of("key"):
            raise InputError(f"{target.name} takes no key, so inputs {inputs} do not apply")
        if fixed is not None and "fixed" not in inputs:
            raise InputError(f"inputs {inputs} have no fixed class; leave the fixed value out")
        if inputs == "semi-fixed":
            if target.cipher is None:
                raise InputError("semi-fixed inputs need a reference model: name the cipher")
            middle = get_model(target.cipher).rounds // 2
            intermediate = intermediate or f"round{middle}.sbox_in"
            fixed = bytes(signature.size_of("plaintext")) if fixed is None else fixed
        elif intermediate is not None:
            raise InputError(f"an intermediate value goes with semi-fixed inputs, not {inputs}")
        cipher_oracle(target)  # refuses a cipher of other sizes
        chosen = ("key", "key", key), ("plaintext", "fixed", fixed), ("tweak", "tweak", tweak)
        return cls(
            signature=signature,
            cipher=target.cipher,
            inputs=inputs,
            seed=seed,
            varied=INPUTS[inputs],
            given={
                name: _one_value(value, option, signature.size_of(name))
                for name, option, value in chosen
                if value is not None
            },
            intermediate=intermediate,
            masks=masks,
            run=run,
        )

    def fixed(self, name: str) -> Bytes:
        """An argument's value wherever it is not varied. Only the plaintext differs by run."""
        if name in self.given:
            return np.frombuffer(self.given[name], np.uint8)
        stream = _FIXED_STREAMS[name] if name in _FIXED_STREAMS else self._free_stream(name)
        run = self.run if name == "plaintext" else 0
        return _random_bytes(self.seed, run, stream, 0, 1, self.signature.size_of(name)).ravel()

    def settings(self) -> dict[str, Any]:
        """A stored campaign resumes only if these are equal."""
        key, fixed, tweak = (self.fixed(name).tobytes().hex() for name in _FIXED_STREAMS)
        # The rows themselves are in the dataset, so a longer list can extend it.
        chosen = {"chosen": sorted(self.chosen)} if self.chosen else {}
        return {
            "inputs": self.inputs,
            "seed": self.seed,
            "key": None if "key" in self.chosen else key,
            "fixed": fixed if "fixed" in self.inputs else None,
            "tweak": tweak or None,
            "intermediate": self.intermediate,
            "masks": self.masks,
            **chosen,
        }

    def draw(self, rows: range) -> Stimuli:
        """The inputs of these traces."""
        values = {}
        for name in self.varied:
            stream = _FRESH_STREAMS.get(name) or self._free_stream(name) + 1
            values[name] = self._random(stream, rows, self.signature.size_of(name))
        for name, chosen in self.chosen.items():
            values[name] = chosen[rows.start : rows.stop]
        if self.inputs not in TWO_CLASS_INPUTS:
            return self.share(rows, values)
        groups = self._random(_GROUPS, rows, 1)[:, 0] & np.uint8(1)
        if self.inputs == "semi-fixed":
            values["plaintext"][groups == 0] = self._semi_fixed(values["plaintext"][groups == 0])
        elif self.inputs != "random-vs-random":
            for name in self.varied:
                values[name][groups == 0] = self.fixed(name)
        return replace(self.share(rows, values), groups=groups)

    def share(self, rows: range, values: Mapping[str, Bytes]) -> Stimuli:
        """Split the secrets afresh, and draw the random arguments. Values left out are fixed."""
        signature, count = self.signature, len(rows)
        seeds, others = (
            signature.with_role(Role.RANDOM),
            signature.with_role(Role.SECRET, Role.PUBLIC),
        )
        # A trace's bytes are its random arguments, then share 1 of each secret, then share 2...
        start = sum(argument.size for argument in seeds)
        width = sum(argument.size for argument in others if argument.shares > 1)
        random = self._random(_MASKS, rows, start + (signature.shares - 1) * width)
        masks = random[:, start:].reshape(count, signature.shares - 1, width)
        buffers, unused = {}, random[:, None]
        for argument in seeds:
            buffers[argument.name], unused = np.split(unused, [argument.size], axis=2)
        for argument in others:
            name = argument.name
            shares = buffers[name] = np.zeros((count, argument.shares, argument.size), np.uint8)
            shares[:, 0] = values[name] if name in values else self.fixed(name)
            if argument.shares > 1 and self.masks:
                own, masks = np.split(masks, [argument.size], axis=2)
                for index in range(1, argument.shares):
                    shares[:, index] = own[:, index - 1]
                    shares[:, 0] ^= own[:, index - 1]
        noise_seed = int.from_bytes(self._random(_NOISE, range(1), 8).tobytes(), "little")
        masks_on = self.masks or self.keep_generator
        return Stimuli(buffers=buffers, masks_on=masks_on, first=rows.start, noise_seed=noise_seed)

    def _semi_fixed(self, states: Bytes) -> Bytes:
        """The plaintexts that give these states, with their first half fixed."""
        assert self.cipher is not None
        assert self.intermediate is not None
        half = states.shape[1] // 2
        states[:, :half] = self.fixed("plaintext")[:half]
        key, tweak = self.fixed("key"), self.fixed("tweak")
        return get_model(self.cipher).plaintexts_for(self.intermediate, states, key, tweak)

    def _free_stream(self, name: str) -> int:
        return _FIRST_FREE_STREAM + 2 * list(self.signature.places).index(name)

    def _random(self, stream: int, rows: range, size: int) -> Bytes:
        return _random_bytes(self.seed, self.run, stream, rows.start, len(rows), size)


def _one_value(value: BytesLike, option: str, size: int) -> bytes:
    array = as_bytes(value, option, size)
    if array.ndim != 1:
        raise InputError(f"{option} must be one value, not {array.shape}")
    return array.tobytes()


def _random_bytes(seed: int, run: int, stream: int, first: int, count: int, size: int) -> Bytes:
    # Philox is a keyed function of a counter, so any trace's bytes can be had without the others'.
    blocks = -(-size // 32)
    key = np.array([seed, run << 8 | stream], np.uint64)
    words = np.random.Philox(key=key, counter=first * blocks).random_raw(4 * blocks * count)
    return np.ascontiguousarray(words.view(np.uint8).reshape(count, 32 * blocks)[:, :size])
