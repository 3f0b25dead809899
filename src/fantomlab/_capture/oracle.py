"""The one check of a target's outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from fantomlab._catalogue import get_reference
from fantomlab._ciphers import LsDesign
from fantomlab._core import Bytes, FantomlabError, InputError
from fantomlab._target import Calls, Role, Shares, Target, recombine

_MOST_SHOWN = 256
_WORTH_COMPILING = 256
"""Calls at once."""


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
        for name, found in recombine(outputs, target.signature).items():
            if name not in expected or target.signature[name].scratch:
                continue
            if np.array_equal(found, expected[name]):
                continue
            row = int((found != expected[name]).any(axis=1).argmax())
            secrets = ", ".join(
                f"{argument.name} {_shown(calls.values[argument.name][row])}"
                for argument in target.signature.with_role(Role.SECRET)
            )
            raise WrongOutputError(
                f"{target.name} gave {_shown(found[row])} where {self.name} "
                f"gives {_shown(expected[name][row])} (trace {first + row}, {secrets})"
            )


def _shown(value: Bytes) -> str:
    return value[:_MOST_SHOWN].tobytes().hex() + ("..." if len(value) > _MOST_SHOWN else "")


def cipher_arguments(target: Target) -> dict[str, str]:
    """Which argument is the "key", "plaintext", "tweak" and "ciphertext", of those that it has.

    An argument of that name is. With a cipher, so is the only one of the right size and role.
    """
    signature = target.signature
    inputs = signature.with_role(Role.SECRET, Role.PUBLIC)
    parts = {"key": inputs, "plaintext": inputs, "tweak": inputs, "ciphertext": signature.results}
    names = {part: part for part, among in parts.items() if any(x.name == part for x in among)}
    if target.cipher is None or signature.is_block_cipher:
        return names
    model = get_reference(target.cipher)
    sizes = {"key": model.key_size, "tweak": model.tweak_size}
    for part, among in (parts | {"key": signature.secrets}).items():
        size = sizes.get(part, model.block_size)
        fitting = [x.name for x in among if x.size == size and x.name not in names.values()]
        if part in names or not size:
            continue
        if len(fitting) != 1:
            found = f"it could be {' or '.join(fitting)}" if fitting else f"none has {size} bytes"
            raise InputError(
                f"cannot tell which argument of {signature.entry} is the {part} of {model.name}: "
                f"{found}. Name it {part}, or leave cipher out"
            )
        names[part] = fitting[0]
    return names


def cipher_oracle(target: Target) -> Oracle | None:
    """The reference model of the cipher that `target` names, which must have the same sizes."""
    if target.cipher is None:
        return None
    model, signature, names = (
        get_reference(target.cipher),
        target.signature,
        cipher_arguments(target),
    )
    parts = ("plaintext", "ciphertext", "key", "tweak")
    sizes = [signature[names[part]].size if part in names else 0 for part in parts]
    if sizes != [model.block_size, model.block_size, model.key_size, model.tweak_size]:
        raise InputError(f"{target.name} has other block or key sizes than {target.cipher}")

    def encrypt(calls: Calls) -> dict[str, Bytes]:
        block, key, tweak = (
            calls.values.get(names.get(x, x)) for x in ("plaintext", "key", "tweak")
        )
        assert block is not None
        assert key is not None
        if isinstance(model, LsDesign) and len(calls) >= _WORTH_COMPILING:
            from fantomlab._ciphers import encrypt_compiled

            return {names["ciphertext"]: encrypt_compiled(model, block, key)}
        return {names["ciphertext"]: model.encrypt(block, key, tweak)}

    return Oracle(target.cipher, encrypt)
