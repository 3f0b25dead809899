"""The attack point that suits some traces: their direction, and how much of a block they know."""

from dataclasses import replace

from fantomlab._analysis import AttackPoint
from fantomlab._assessment.attacks.source import AttackedTraces
from fantomlab._assessment.run.inputs import cipher_model
from fantomlab._ciphers import Cipher
from fantomlab._core import Array, InputError
from fantomlab._datasets import Batch


def attack_point(
    data: AttackedTraces, cipher: str | Cipher | None, round: str, decrypt: bool | None = None
) -> AttackPoint:
    """`decrypt` defaults to the direction that the traces record."""
    if decrypt is None:
        decrypt = data.info.provenance.get("direction") == "decrypt"
    point = AttackPoint(cipher_model(cipher or data.info.cipher), round, decrypt=bool(decrypt))
    blocks, size = known_blocks(point, data.head), point.cipher.block_size
    if blocks.ndim > 2 or blocks[0].size > size:
        raise InputError(
            f"a block of {point.cipher.name} is {size} bytes, but the {point.needs} have shape "
            f"{blocks.shape[1:]}; name the right cipher, or use cpa(predict=...)"
        )
    return point if blocks.shape[1:] == (size,) else replace(point, width=blocks[0].size)


def known_blocks(point: AttackPoint, batch: Batch) -> Array:
    # Capture tools call whatever a device is given its plaintext, also when it decrypts.
    inputs_only = batch.ciphertexts is None and batch.plaintexts is not None
    misnamed = point.decrypt and point.round == "first" and inputs_only
    return batch.required(
        "plaintexts" if misnamed else point.needs, f"a {point.round}-round attack"
    )
