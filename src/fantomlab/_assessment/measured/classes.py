"""The classes that the inputs of stored traces allow."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from fantomlab._analysis import Window
from fantomlab._assessment.leakage.groups import with_groups
from fantomlab._assessment.leakage.labels import snr
from fantomlab._assessment.run.fold import Workers
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, InputError
from fantomlab._datasets import Batch, Recorded

_CHECKED_BLOCKS, _COMPARED_BLOCKS = 64, 4096
_INPUTS = ("plaintexts", "ciphertexts", "keys", "tweaks")
_CLEAR_Z = 5.5
"""By chance, one of 400 bits differs so much in one set of 60,000."""


def recorded_groups(data: Recorded) -> Recorded | None:
    """The traces, if they record two groups that are meant to differ."""
    schedule = data.info.provenance.get("schedule")
    control = isinstance(schedule, Mapping) and schedule.get("inputs") == "random-vs-random"
    if control or "groups" not in data.fields:
        return None
    groups = data.fields["groups"]
    return data if groups.min() != groups.max() else None


def repeated_inputs(data: Recorded) -> list[tuple[str, Recorded]]:
    """A name, and the traces with groups, for a plaintext and a key that repeat among others."""
    arrays = data.lazy_arrays()
    found: list[tuple[str, Recorded]] = []
    for name in ("plaintext", "key"):
        if f"{name}s" in arrays:
            try:
                probe, _ = with_groups(data.with_(groups=None, plaintexts=arrays[f"{name}s"]), None)
            except InputError:
                continue
            grouped = data.with_(groups=probe.fields["groups"])
            found.append((f"one repeated {name} against the others", grouped))
    return found


def same_split(one: Recorded, other: Recorded) -> bool:
    agree = one.fields["groups"] == other.fields["groups"]
    return bool(agree.all() or not agree.any())


def inputs_look_alike(data: Recorded) -> bool:
    """Whether the recorded inputs show no difference between the groups, as in a control.

    False if too little is recorded to tell, or the capture chose them to differ out of sight.
    """
    schedule = data.info.provenance.get("schedule")
    if isinstance(schedule, Mapping) and schedule.get("inputs", "random") != "random":
        return False
    arrays, groups = data.lazy_arrays(), data.fields["groups"]
    names = [name for name in _INPUTS if name in arrays and arrays[name].row_bytes]
    if not names:
        return False
    random, sides = np.random.default_rng(0), []
    for group in (0, 1):
        rows = np.sort(random.permutation(np.flatnonzero(groups == group))[:_COMPARED_BLOCKS])
        blocks = np.hstack([arrays[name][rows].astype(np.uint8) for name in names])
        sides.append(np.unpackbits(blocks, axis=1))
    first, second = sides
    variance = np.vstack(sides).var(axis=0)
    if not variance.any():
        return {"plaintexts", "keys"} <= set(names)
    error = np.sqrt(variance * (1 / len(first) + 1 / len(second)))
    return bool((np.abs(first.mean(axis=0) - second.mean(axis=0)) <= _CLEAR_Z * error).all())


def _head(data: Recorded) -> Batch:
    return next(data.batches(_CHECKED_BLOCKS, stop=_CHECKED_BLOCKS))


def key_fits(data: Recorded, cipher: Cipher) -> bool | None:
    """Whether the recorded keys give the first ciphertexts; None if there are none to compare."""
    head = _head(data)
    if head.plaintexts is None or head.keys is None or head.ciphertexts is None:
        return None
    if not head.ciphertexts.any():  # capture tools store zeros for a device without output
        return None
    expected = cipher.encrypt(head.plaintexts, head.keys, head.tweaks)
    return np.array_equal(expected, head.ciphertexts)


@dataclass(frozen=True)
class InnerValues:
    """Light against heavy values inside a cipher: each byte of some states, and each whole state.

    Hardware works on a whole state at once, and leaks what changes in its register.
    """

    cipher: Cipher

    @classmethod
    def of(cls, data: Recorded, cipher: Cipher | None) -> "InnerValues | None":
        """None unless the traces record all that goes into the cipher."""
        if cipher is None or not {"plaintexts", "keys"} <= set(data.fields):
            return None
        values = cls(cipher)
        values.classes(_head(data).fields)  # refuses blocks or keys of another size
        return values

    @property
    def _states(self) -> list[str]:
        # Not the first S-boxes' input, which follows a plaintext that may be handled in the open.
        names = self.cipher.intermediate_names
        outputs = [name for name in names if name.endswith(".sbox_out")]
        inputs = [name for name in names if name.endswith(".sbox_in")][1:]
        return list(dict.fromkeys(outputs[:1] + outputs[len(outputs) // 2 :][:1] + inputs[-1:]))

    def classes(self, fields: Mapping[str, Array]) -> dict[str, Array]:
        """For each value by name, whether over half of its bits are set in each trace."""
        given = fields["plaintexts"], fields["keys"], fields.get("tweaks")
        states = {name: self.cipher.intermediate(name, *given) for name in self._states}
        if states:
            (name, last), output = list(states.items())[-1], self.cipher.encrypt(*given)
            if last.shape == output.shape:
                states[f"{name} XOR ciphertext"] = last ^ output
        classes: dict[str, Array] = {}
        for name, state in states.items():
            weights = np.unpackbits(state[:, :, None], axis=2).sum(axis=2)
            classes |= {f"byte {i} of {name}": byte > 4 for i, byte in enumerate(weights.T)}
            classes[f"all of {name}"] = weights.sum(axis=1) > 4 * state.shape[1]
        return classes

    def labels(self, names: list[str], fields: Mapping[str, Array]) -> Array:
        classes = self.classes(fields)
        return np.column_stack([classes[name] for name in names]).astype(np.uint8)

    def one(self, name: str, fields: Mapping[str, Array]) -> Array:
        return self.classes(fields)[name]

    def strongest(
        self, data: Recorded, span: Window, workers: Workers
    ) -> tuple[str, Recorded, int] | None:
        """The value with the highest SNR, the traces grouped by it, and how many were compared.

        A t-test of it is sound if its false-alarm rate is divided by that number.
        """
        spread = _head(data[:: max(len(data) // _CHECKED_BLOCKS, 1) | 1])
        names = [name for name, c in self.classes(spread.fields).items() if c.min() != c.max()]
        if not names:  # the inputs never change
            return None
        result = snr(data, labels=partial(self.labels, names), window=span, **vars(workers))
        name = names[result.nicv.max(axis=1).argmax()]
        return name, with_groups(data, partial(self.one, name))[0], len(names)
