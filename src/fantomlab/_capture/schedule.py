"""Which inputs each trace gets.

Everything is a function of the seed and the trace's index, so that batch size, threads,
resuming and distribution never change a campaign.
"""

import secrets
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from fantomlab._capture.bench import Stimuli
from fantomlab._catalogue import get_model, get_reference
from fantomlab._core import (
    Bytes,
    BytesLike,
    InputError,
    as_bytes,
    check_choice,
    check_flag,
    check_whole,
)
from fantomlab._target import SEED_SIZE, STOCK_HARNESS, Harness, Image

TWO_CLASS_INPUTS = ("fixed-vs-random", "fixed-vs-random-key", "semi-fixed", "random-vs-random")
INPUTS = ("random", "random-key", *TWO_CLASS_INPUTS)


class _Purpose(IntEnum):
    """Each has a random stream of its own. The numbers are part of what a seed means."""

    KEY = 0
    FIXED = 1
    TWEAK = 2
    NOISE = 3
    GROUPS = 4
    PLAINTEXTS = 5
    KEYS = 6
    MASKS = 7


def choose_seed(seed: int | None) -> int:
    """The given seed, or a fresh one that any JSON reader holds exactly."""
    if seed is None:
        return secrets.randbits(48)
    check_whole("seed", seed, 0, (1 << 64) - 1)
    return int(seed)


def check_sizes(image: Image) -> None:
    if image.cipher is not None:
        harness, model = image.harness or STOCK_HARNESS, get_reference(image.cipher)
        sizes = (harness.block_size, harness.key_size, harness.tweak_size)
        if sizes != (model.block_size, model.key_size, model.tweak_size):
            raise InputError(f"{image.name} has other block or key sizes than {image.cipher}")


@dataclass(frozen=True)
class Inputs:
    plaintexts: Bytes
    keys: Bytes
    groups: Bytes | None
    stimuli: Stimuli


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """In a two-class schedule a coin decides each trace's group: 0 is fixed, 1 random."""

    harness: Harness
    cipher: str | None
    inputs: str
    seed: int
    key: bytes
    fixed: bytes
    tweak: bytes
    intermediate: str | None
    masks: bool
    run: int = 0
    """Runs of one seed with different numbers share no randomness."""

    @classmethod
    def create(
        cls,
        image: Image,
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
        """Whatever is left out is drawn from the seed."""
        harness, seed = image.harness or STOCK_HARNESS, choose_seed(seed)
        check_choice("inputs", inputs, INPUTS)
        check_flag("masks", masks)
        if not masks and not harness.masked:
            raise InputError(f"{image.name} is not masked, so its masks cannot be switched off")
        if inputs.endswith("random-key") and not harness.key_size:
            raise InputError(f"{image.name} takes no key, so inputs {inputs} do not apply")
        if fixed is not None and "fixed" not in inputs:
            raise InputError(f"inputs {inputs} have no fixed class; leave the fixed value out")
        if inputs == "semi-fixed":
            if image.cipher is None:
                raise InputError("semi-fixed inputs need a reference model: name the cipher")
            middle = get_model(image.cipher).rounds // 2
            intermediate = intermediate or f"round{middle}.sbox_in"
        elif intermediate is not None:
            raise InputError(f"an intermediate value goes with semi-fixed inputs, not {inputs}")
        check_sizes(image)

        def chosen(value: BytesLike | None, purpose: _Purpose, size: int, number: int = 0) -> bytes:
            if value is None:
                return _random_bytes(seed, number, purpose, 0, 1, size).tobytes()
            array = as_bytes(value, purpose.name.lower(), size)
            if array.ndim != 1:
                raise InputError(f"{purpose.name.lower()} must be one value, not {array.shape}")
            return array.tobytes()

        if inputs == "semi-fixed" and fixed is None:
            fixed = bytes(harness.block_size)
        return cls(
            harness=harness,
            cipher=image.cipher,
            inputs=inputs,
            seed=seed,
            key=chosen(key, _Purpose.KEY, harness.key_size),
            fixed=chosen(fixed, _Purpose.FIXED, harness.block_size, run),
            tweak=chosen(tweak, _Purpose.TWEAK, harness.tweak_size),
            intermediate=intermediate,
            masks=masks,
            run=run,
        )

    def settings(self) -> dict[str, Any]:
        return {
            "inputs": self.inputs,
            "seed": self.seed,
            "key": self.key.hex(),
            "fixed": self.fixed.hex() if "fixed" in self.inputs else None,
            "tweak": self.tweak.hex() or None,
            "intermediate": self.intermediate,
            "masks": self.masks,
        }

    def draw(self, first: int, count: int) -> Inputs:
        """The inputs of traces `first` to `first + count`."""
        harness = self.harness
        key, fixed = np.frombuffer(self.key, np.uint8), np.frombuffer(self.fixed, np.uint8)
        plaintexts = self._random(_Purpose.PLAINTEXTS, first, count, harness.block_size)
        if self.inputs.endswith("random-key"):
            keys = self._random(_Purpose.KEYS, first, count, harness.key_size)
        else:
            keys = np.tile(key, (count, 1))
        groups = None
        if self.inputs in TWO_CLASS_INPUTS:
            groups = self._random(_Purpose.GROUPS, first, count, 1)[:, 0] & np.uint8(1)
            chosen = groups == 0
            if self.inputs == "fixed-vs-random":
                plaintexts[chosen] = fixed
            elif self.inputs == "fixed-vs-random-key":
                plaintexts[:], keys[chosen] = fixed, key
            elif self.cipher and self.intermediate:
                half = harness.block_size // 2
                states = plaintexts[chosen]
                states[:, :half] = fixed[:half]
                model = get_model(self.cipher)
                plaintexts[chosen] = model.plaintexts_for(
                    self.intermediate, states, key, self.tweak
                )
        return Inputs(plaintexts, keys, groups, self.share(first, plaintexts, keys))

    def share(self, first: int, plaintexts: Bytes, keys: Bytes) -> Stimuli:
        """Split each plaintext and key afresh, and give each trace its own generator seed."""
        harness, count = self.harness, len(plaintexts)
        width, extra = harness.block_size + harness.key_size, harness.shares - 1
        random = self._random(_Purpose.MASKS, first, count, SEED_SIZE + extra * width)
        shares = np.zeros((count, harness.shares, width), np.uint8)
        if self.masks:
            shares[:, 1:] = random[:, SEED_SIZE:].reshape(count, extra, width)
        shares[:, 0] = np.hstack([plaintexts, keys]) ^ combine(shares)
        noise_seed = self._random(_Purpose.NOISE, 0, 1, 8).tobytes()
        return Stimuli(
            first=first,
            noise_seed=int.from_bytes(noise_seed, "little"),
            plaintext_shares=shares[:, :, : harness.block_size],
            key_shares=shares[:, :, harness.block_size :],
            tweaks=np.tile(np.frombuffer(self.tweak, np.uint8), (count, 1)),
            mask_seeds=random[:, :SEED_SIZE],
            masks_on=self.masks,
        )

    def _random(self, purpose: _Purpose, first: int, count: int, size: int) -> Bytes:
        return _random_bytes(self.seed, self.run, purpose, first, count, size)


def combine(shares: Bytes) -> Bytes:
    """(n, shares, bytes) -> (n, bytes)"""
    value = shares[:, 0].copy()
    for index in range(1, shares.shape[1]):
        value ^= shares[:, index]
    return value


def _random_bytes(seed: int, run: int, purpose: int, first: int, count: int, size: int) -> Bytes:
    # Philox is a keyed function of a counter, so any trace's bytes can be had without the others'.
    blocks = -(-size // 32)
    key = np.array([seed, run << 8 | purpose], np.uint64)
    words = np.random.Philox(key=key, counter=first * blocks).random_raw(4 * blocks * count)
    return np.ascontiguousarray(words.view(np.uint8).reshape(count, 32 * blocks)[:, :size])
