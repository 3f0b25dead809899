"""Why a right key may not give the recorded ciphertexts."""

import numpy as np

from fantomlab._assessment.attacks.search import FEWEST_BYTES_THAT_FIT
from fantomlab._ciphers import Cipher
from fantomlab._core import Bytes
from fantomlab._datasets import Batch


def fitting_mode(cipher: Cipher, key: Bytes, batch: Batch) -> str | None:
    """The condition under which the key does link most of the blocks, if it is a usual one."""
    inputs, outputs = batch.fields["plaintexts"], batch.fields["ciphertexts"]
    encrypted = cipher.encrypt(inputs, key, batch.tweaks)
    decrypted = cipher.decrypt(outputs, key, batch.tweaks)

    def agree(ours: Bytes, theirs: Bytes, spent: int = 0) -> bool:
        """Repeated blocks count once. `spent` of them agree under any key."""
        rows = np.unique(np.hstack([ours, theirs]), axis=0)
        fits = (rows[:, : cipher.block_size] == rows[:, cipher.block_size :]).all(axis=1).sum()
        enough = (fits - spent) * cipher.block_size >= FEWEST_BYTES_THAT_FIT
        return bool(enough and 2 * fits >= len(rows))

    conditions = {
        "plaintexts and ciphertexts are exchanged": (
            cipher.decrypt(inputs, key, batch.tweaks),
            outputs,
        ),
        "the blocks are chained, as in CBC mode": (decrypted[1:], inputs[1:] ^ outputs[:-1]),
        "each ciphertext is that of the trace before": (encrypted[:-1], outputs[1:]),
        "each ciphertext is that of the next trace": (encrypted[1:], outputs[:-1]),
    }
    for condition, blocks in conditions.items():
        if agree(*blocks):
            return condition
    ends = {"plaintext": (decrypted, inputs), "ciphertext": (encrypted, outputs)}
    for name, (ours, theirs) in ends.items():
        offsets, counts = np.unique(ours ^ theirs, axis=0, return_counts=True)
        if agree(ours, theirs ^ (offset := offsets[counts.argmax()]), spent=1):
            return f"each {name} is XORed with {offset.tobytes().hex()}, as by an IV"
    return None
