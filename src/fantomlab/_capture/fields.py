"""Under which names a dataset holds a call's arguments."""

from functools import lru_cache

from fantomlab._capture.oracle import cipher_arguments
from fantomlab._core import Bytes
from fantomlab._target import MASK_SEED, Calls, Shares, Signature, Target, recombine

_TAKEN = ("traces", "lengths", "cycles", "groups")


@lru_cache(maxsize=8)
def field_names(signature: Signature) -> dict[str, str]:
    """NAME in lower case, whose fields are NAMEs and NAME_shares. A clash gets "arg_" before it."""
    names: dict[str, str] = {}
    taken = {*_TAKEN, "plaintext_shares", "key_shares", f"{MASK_SEED.name}s"}
    for argument in sorted(
        (*signature.inputs, *signature.outputs), key=lambda x: x.name != x.name.lower()
    ):
        name = argument.name.lower()
        is_own = argument.name in ("plaintext", "key", MASK_SEED.name)
        while not is_own and (f"{name}s" in taken or f"{name}_shares" in taken):
            name = f"arg_{name}"
        names[argument.name] = name
        taken |= {f"{name}s", f"{name}_shares"}
    return names


def recorded_fields(target: Target, calls: Calls, outputs: Shares) -> dict[str, Bytes]:
    signature = target.signature
    names, values = field_names(signature), recombine(outputs, signature)
    fields = {}
    for argument in signature.inputs:
        if is_recorded(signature, argument.name):
            values[argument.name] = calls.values[argument.name]
        if argument.shares > 1:
            fields[f"{names[argument.name]}_shares"] = calls.buffers[argument.name]
    fields |= {f"{names[n]}s": value for n, value in values.items() if not signature[n].scratch}
    if target.cipher:  # where attacks look for them
        fields |= {
            f"{part}s": values[n] for part, n in cipher_arguments(target).items() if n in values
        }
    return fields


def is_recorded(signature: Signature, name: str) -> bool:
    """An unmasked block cipher draws no randomness, and most have no tweak."""
    if not signature.is_block_cipher:
        return True
    return (
        signature.masked
        if name == MASK_SEED.name
        else name != "tweak" or bool(signature[name].size)
    )
