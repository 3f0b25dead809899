"""Which cipher made the ciphertexts of imported traces, and in which direction it ran."""

from collections.abc import Mapping

import numpy as np

from fantomlab._catalogue import Reference
from fantomlab._ciphers import cipher_names, get_cipher
from fantomlab._core import Array
from fantomlab._datasets.checks import check_sizes, size_faults
from fantomlab._datasets.exchange.formats.base import Request
from fantomlab._datasets.exchange.formats.outgoing import OTHER_WAY

Fields = Mapping[str, Array]


def other_way(fields: Fields) -> dict[str, Array]:
    return {OTHER_WAY.get(name, name): array for name, array in fields.items()}


def right_ciphertexts(fields: Fields, model: Reference) -> Array | None:
    """For each trace, whether its ciphertext fits. None if that cannot be checked."""
    keys = fields.get("keys") if model.key_size else b""
    if not OTHER_WAY.keys() <= fields.keys() or keys is None or size_faults(fields, model):
        return None
    expected = model.encrypt(fields["plaintexts"], keys, fields.get("tweaks"))
    return np.asarray((expected == fields["ciphertexts"]).all(axis=1))


def _count_right(fields: Fields, model: Reference) -> int:
    right = right_ciphertexts(fields, model)
    return 0 if right is None else int(right.sum())


def recognise(
    fields: Fields, stated: Reference | None, request: Request
) -> tuple[Reference | None, bool]:
    """The cipher of some traces, and whether what they call plaintexts are its ciphertexts."""
    if stated is not None:
        check_sizes(fields, stated)
    for model in [stated] if stated else map(get_cipher, cipher_names()):
        forwards, backwards = _count_right(fields, model), _count_right(other_way(fields), model)
        if backwards > forwards:
            request.notice(
                f"each output is the {model.name} decryption of its input, so the inputs were "
                "stored as ciphertexts and the outputs as plaintexts; if the target encrypted, "
                "the two were mixed up"
            )
        elif forwards and stated is None:
            request.notice(f"the ciphertexts show that the cipher is {model.name}")
        if forwards or backwards:
            return model, backwards > forwards
    if stated is None and "plaintexts" in fields:
        tried = "ciphertexts" in fields and "keys" in fields
        reason = "no known cipher gives these ciphertexts" if tried else "no --cipher was given"
        request.notice(f"{reason}, so an attack on this dataset must be told the cipher")
    return stated, False
