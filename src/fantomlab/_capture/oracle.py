"""The one check of a target's outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from fantomlab._catalogue import get_reference
from fantomlab._core import Bytes, FantomlabError, InputError
from fantomlab._target import Calls, Role, Shares, Target, recombine


class WrongOutputError(FantomlabError):
    """A target did not compute what it should."""


@dataclass(frozen=True)
class Oracle:
    """Where the right outputs come from: a reference model, or another run of the image."""

    name: str
    compute: Callable[[Calls], Mapping[str, Bytes]]
    """Each output by name, as (calls, size)."""

    def check(self, target: Target, calls: Calls, outputs: Shares, first: int = 0) -> None:
        """`first` is the number of the first call's trace."""
        expected = self.compute(calls)
        for name, found in recombine(outputs).items():
            if np.array_equal(found, expected[name]):
                continue
            row = int((found != expected[name]).any(axis=1).argmax())
            secrets = ", ".join(
                f"{argument.name} {calls.values[argument.name][row].tobytes().hex()}"
                for argument in target.signature.with_role(Role.SECRET)
            )
            raise WrongOutputError(
                f"{target.name} gave {found[row].tobytes().hex()} where {self.name} "
                f"gives {expected[name][row].tobytes().hex()} (trace {first + row}, {secrets})"
            )


def cipher_oracle(target: Target) -> Oracle | None:
    """The reference model of the cipher that `target` names, which must have the same sizes."""
    if target.cipher is None:
        return None
    model = get_reference(target.cipher)
    sizes = [target.signature.size_of(name) for name in ("plaintext", "key", "tweak")]
    if sizes != [model.block_size, model.key_size, model.tweak_size]:
        raise InputError(f"{target.name} has other block or key sizes than {target.cipher}")

    def encrypt(calls: Calls) -> dict[str, Bytes]:
        values = calls.values
        return {
            "ciphertext": model.encrypt(values["plaintext"], values["key"], values.get("tweak"))
        }

    return Oracle(target.cipher, encrypt)
