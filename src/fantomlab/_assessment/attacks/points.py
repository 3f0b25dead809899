"""The attack point that suits some traces: their direction, and how much of a block they know."""

from dataclasses import replace

from fantomlab._analysis import AttackPoint
from fantomlab._assessment.attacks.source import AttackedTraces
from fantomlab._assessment.run.inputs import cipher_model
from fantomlab._ciphers import Cipher, get_cipher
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


def shorter_key_warnings(point: AttackPoint | None, best: Array) -> list[str]:
    """Two rounds of AES-128 look just like those of AES-256, and give a clear but wrong key."""
    if point is None or point.cipher.name != "aes256" or len(best) == point.parts:
        return []
    shorter = replace(point, cipher=get_cipher("aes128"))
    key = shorter.keys(best[: point.parts])
    if (shorter.guesses(key, 2) == best)[point.parts :].mean() < 0.5:
        return []
    return [
        f"the two round keys are those of aes128 under {key.tobytes().hex()}; attack it as that"
    ]


def known_blocks(point: AttackPoint, batch: Batch) -> Array:
    # Capture tools call whatever a device is given its plaintext, also when it decrypts,
    # and store zeros if it gives no output.
    misnamed = False
    if point.decrypt and point.round == "first" and batch.plaintexts is not None:
        misnamed = batch.ciphertexts is None or not batch.ciphertexts.any()
    return batch.required(
        "plaintexts" if misnamed else point.needs, f"a {point.round}-round attack"
    )
