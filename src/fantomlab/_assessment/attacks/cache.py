"""`fantomlab.cache_attack`: key recovery from the emulator's address traces."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from fantomlab._analysis import (
    KEY_BITS,
    KeySieve,
    KeySpace,
    Layer,
    find_layer,
    find_tables,
    l_box_of,
    possible_rows,
    rows_of,
)
from fantomlab._assessment.attacks.search import KeySearch
from fantomlab._capture import Campaign, Schedule, Stimuli, TargetName, load_image, open_emulator
from fantomlab._catalogue import get_model
from fantomlab._ciphers import Cipher
from fantomlab._core import (
    MODEL_REVISION,
    Array,
    Bytes,
    BytesLike,
    InputError,
    Modelled,
    check_known,
    dated,
    plural,
)
from fantomlab._emulator import AddressTraces, Tracker, address_traces
from fantomlab._options import BuildOptions, CacheAttackOptions, check_keywords, declared
from fantomlab._target import Image

_OBSERVERS = {"access": "of each access", "layer": "touched in each layer"}
_SPARE_PROFILING_RUNS = 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CacheAttackResult(Modelled):
    """What `cache_attack` learnt of the key."""

    target: str
    observation: str
    """What the attacker saw, in words."""
    key: bytes | None
    """Found by the attack, and checked on a plaintext and its ciphertext."""
    first_round_bits: float
    last_round_bits: float
    key_bits: float
    """Learned from both rounds, before any search. With many keys left, it is a lower bound."""
    reason: str
    settings: dict[str, Any]

    _figure = "plot_cache_attack"

    def _more_json(self) -> dict[str, Any]:
        return {"source": "emulated", **{x.name: getattr(self, x.name) for x in fields(self)}}

    def __str__(self) -> str:
        outcome = f"key {self.key.hex()}" if self.key else "no key"
        return (
            f"{outcome}: {self.reason} ({self.target}, emulated, seed {self.settings['seed']})\n"
            f"Seen: {self.observation}.\n"
            f"Key bits learned: {self.first_round_bits:.1f} from the first round, "
            f"{self.last_round_bits:.1f} from the last, {self.key_bits:.1f} from both."
        )


@dated
def cache_attack(
    target: TargetName,
    *,
    line_bytes: int = 1,
    observer: str = "access",
    encryptions: int = 1,
    shared_key: bool = True,
    first_share_only: bool = False,
    search_bits: int = 24,
    seed: int | None = None,
    key: BytesLike | None = None,
    **options: Unpack[BuildOptions],
) -> CacheAttackResult:
    """Recover the key of an emulated LS-design from the addresses of its L-box look-ups.

    The attacker knows the image and each plaintext and ciphertext, and sees addresses in lines of
    `line_bytes`: that of each load if `observer` is "access", or only the set that each L layer
    touched if it is "layer". Up to 2 ** `search_bits` keys that remain are tried.

    For masked targets, `shared_key=False` puts the whole key into the first share, and
    `first_share_only` limits the attacker to the first share's look-ups and output.
    `options` choose the build, as on the command line.
    """
    check_known("option", options, declared(BuildOptions))
    check_keywords(CacheAttackOptions, locals())
    if int(line_bytes).bit_count() != 1:
        raise InputError(f"line_bytes must be a power of two, such as 16 or 64, not {line_bytes}")
    victim = _Victim(load_image(target, options), seed, key)
    schedule, cipher, image = victim.schedule, victim.cipher, victim.image
    if not schedule.signature.masked and (first_share_only or not shared_key):
        raise InputError(f"{image.name} is not masked; leave the options about shares out")

    first, last = victim.profile(first_share_only)
    sieve = KeySieve(cipher)
    for number in range(encryptions if last.fields else 1):
        inputs, outputs, traces = victim.run(schedule, number, 1, shared_key)
        plaintext, ciphertext = inputs.values["plaintext"][0], np.bitwise_xor.reduce(outputs[0])
        early, late = (
            possible_rows(
                layer, traces.addresses[0] // line_bytes, line_bytes, ordered=observer == "access"
            )
            for layer in (first, last)
        )
        sieve.see_first_round(early, plaintext)
        sieve.see_last_round(late, outputs[0, 0] if first_share_only else ciphertext)

    space = KeySpace(sieve)
    left = space.size()
    found = (
        _search(KeySearch(cipher, plaintext, ciphertext), space)
        if left <= 1 << search_bits
        else None
    )
    # The true key only scores the attack: bits of something else are not bits of the key.
    on_track = sieve.admits(schedule.fixed("key"))
    lines = "exact addresses" if line_bytes == 1 else f"{line_bytes}-byte lines"
    return CacheAttackResult(
        model_revision=MODEL_REVISION,
        target=image.name,
        observation=f"{lines} {_OBSERVERS[observer]}, in {plural(encryptions, 'encryption')}"
        + (", of the first share only" if first_share_only else ""),
        key=None if found is None else found.tobytes(),
        first_round_bits=sieve.first_round_bits if on_track else 0.0,
        last_round_bits=sieve.last_round_bits if on_track else 0.0,
        key_bits=KEY_BITS - math.log2(left) if on_track else 0.0,
        reason=_reason(bool(last.fields), on_track, found is not None, left),
        settings={
            "image": image.provenance,
            "seed": schedule.seed,
            "line_bytes": int(line_bytes),
            "observer": observer,
            "encryptions": int(encryptions),
            "shared_key": shared_key,
            "first_share_only": first_share_only,
            "search_bits": int(search_bits),
        },
    )


def _search(search: KeySearch, space: KeySpace) -> Bytes | None:
    for keys in space.candidates():
        if (hit := search.first_fit(keys)) is not None:
            return np.array(keys[hit])
    return None


def _reason(looks_up: bool, on_track: bool, found: bool, left: int) -> str:
    if not looks_up:
        return "no load's address depends on a secret"
    if not on_track:
        return "the look-ups give only a share of the key, which is fresh in each encryption"
    if found:
        return "read off directly" if left == 1 else f"found among at most {left:,} candidates"
    if left == 1 << KEY_BITS:
        return "what was seen rules out no key"
    return (
        f"up to 2^{math.log2(left):.1f} keys are left; see more encryptions, or raise search_bits"
    )


class _Runs(NamedTuple):
    inputs: Stimuli
    outputs: Bytes
    traces: AddressTraces


class _Victim:
    def __init__(self, image: Image, seed: int | None, key: BytesLike | None) -> None:
        self.image, self.cipher = image, _ls_design(image)
        self.schedule = Schedule.create(image, seed=seed, key=key)
        bench = open_emulator(image, {})
        Campaign(bench, self.schedule).batch(range(1))  # checks that it computes the cipher
        self._bench, self._tracker = bench, Tracker(bench.machine)

    def run(self, schedule: Schedule, first: int, count: int, shared_key: bool = True) -> _Runs:
        inputs, machine = schedule.draw(range(first, first + count)), self._bench.machine
        if not shared_key:
            keys = np.zeros_like(inputs.buffers["key"])
            keys[:, 0] = inputs.values["key"]
            inputs = inputs.with_buffers(key=keys)
        traces = address_traces(self._tracker, machine, machine.jobs(inputs))
        return _Runs(inputs, self._bench.outputs(inputs)["ciphertext"], traces)

    def profile(self, first_share_only: bool) -> tuple[Layer, Layer]:
        """The first and last layers' look-ups, learnt on the attacker's copy, with other keys."""
        cipher, own = self.cipher, replace(self.schedule, varied=("plaintext", "key"), run=1)
        inputs, outputs, traces = self.run(own, 0, 2 * own.signature.shares + _SPARE_PROFILING_RUNS)
        l_box = l_box_of(cipher)
        board, ram = self.image.board, self._bench.machine.launch.snapshot.ram
        memories = {board.flash.start: self.image.flash, board.ram[0].start: ram}
        tables = find_tables(l_box, memories, np.where(traces.secret, traces.addresses, 0))

        def layer(states: Array, last: bool) -> Layer:
            return find_layer(tables, traces.addresses, states, rounds=cipher.rounds, last=last)

        first = layer(
            rows_of(
                cipher.intermediate(
                    "round1.sbox_out", inputs.values["plaintext"], inputs.values["key"]
                )
            ),
            False,
        )
        images = outputs ^ inputs.buffers["key"]
        images = images[:, 0] if first_share_only else np.bitwise_xor.reduce(images, axis=1)
        last = layer(np.argsort(l_box)[rows_of(images)], True)
        if traces.secret.any() and not last.fields:
            raise InputError(
                f"{self.image.name} has secret addresses, but the attack knows only L-box tables "
                "of 16 or 256 entries, read alike in every round; see `fantomlab timing`"
            )
        return first._replace(fields=()) if first_share_only else first, last


def _ls_design(image: Image) -> Cipher:
    cipher = get_model(image.cipher) if image.cipher else None
    if cipher is None or "round1.lbox_out" not in cipher.intermediate_names or cipher.tweak_size:
        found = f"is {image.cipher}" if cipher else "names no cipher"
        raise InputError(
            f"{image.name} {found}, and the attack is on Fantomas and Robin; "
            "for your own file, give the cipher's name"
        )
    return cipher
