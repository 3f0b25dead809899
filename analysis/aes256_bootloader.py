"""Recover an emulated bootloader's AES-256 key and IV from nothing but what is sent to it.

python analysis/aes256_bootloader.py [--traces N]

The device decrypts a block and XORs an IV onto it, as CBC does, and gives no output away.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fantomlab
from fantomlab.ciphers import get_cipher

AES256 = get_cipher("aes256")
COPY_CYCLES = 140

# Its key argument is the 15 round keys and the IV, as a device would hold them after start-up.
BOOTLOADER = """
#define TARGET_KEY_SIZE 256
static const uint8_t inverse_sbox[256] = {INVERSE_SBOX};

static uint8_t twice(uint8_t x) { return x << 1 ^ (0x1b & -(x >> 7)); }

static void unmix(volatile uint8_t *column)
{
    uint8_t a = column[0], b = column[1], c = column[2], d = column[3];
    uint8_t even = twice(twice(a ^ c)), odd = twice(twice(b ^ d));
    a ^= even, b ^= odd, c ^= even, d ^= odd;
    uint8_t all = a ^ b ^ c ^ d;
    column[0] = a ^ all ^ twice(a ^ b);
    column[1] = b ^ all ^ twice(b ^ c);
    column[2] = c ^ all ^ twice(c ^ d);
    column[3] = d ^ all ^ twice(d ^ a);
}

void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[256])
{
    volatile uint8_t state[16], shifted[16];
    for (int i = 0; i < 16; i++)
        state[i] = in[i] ^ key[16 * 14 + i];
    for (int round = 13; round >= 0; round--) {
        for (int i = 0; i < 16; i++)
            shifted[i] = inverse_sbox[state[13 * i % 16]];
        for (int i = 0; i < 16; i++)
            state[i] = shifted[i] ^ key[16 * round + i];
        for (int i = 0; round && i < 16; i += 4)
            unmix(state + i);
    }
    for (int i = 0; i < 16; i++)
        state[i] ^= key[16 * 15 + i];
#pragma nounroll
    for (int i = 0; i < 16; i++) /* as it would write the block to flash */
        out[i] = state[i];
}
"""


def capture(key: bytes, iv: bytes, count: int) -> Any:
    """Emulated traces, with the device's inputs alone."""
    sent = np.random.default_rng(1).integers(0, 256, (count, 16), np.uint8)
    befores = [f"round{number}.mix_out" for number in range(1, 14)] + ["round14.shift_out"]
    held = key[:16]
    for number, before in enumerate(befores, 1):
        ends = [AES256.intermediate(name, sent[0], key) for name in (before, f"round{number}.out")]
        held += (ends[0] ^ ends[1]).tobytes()
    with tempfile.TemporaryDirectory() as folder:
        table = ", ".join(map(str, np.argsort(AES256.sbox)))
        source = Path(folder, "bootloader.c")
        source.write_text(BOOTLOADER.replace("INVERSE_SBOX", table))
        run = fantomlab.simulate(source, sent, held + iv, seed=1)
    assert np.all(run.ciphertexts == AES256.decrypt(sent, key) ^ np.frombuffer(iv, np.uint8))
    return run.with_(ciphertexts=sent, plaintexts=None, keys=None, cipher="aes256")


def attack(data: Any) -> tuple[Any, Any]:
    key = fantomlab.cpa(data, decrypt=True)
    decrypted = data.with_(blocks=AES256.decrypt(data.ciphertexts, key.key))
    # Before the IV is added, the block leaks just as an IV of zeros would: so only the final copy
    # is attacked. XOR is linear, so only the polarity tells a guess from its complement.
    end = data.samples
    iv = fantomlab.cpa(
        decrypted,
        predict=lambda fields, guess: fields["blocks"] ^ guess,
        model="weight",
        polarity=1,
        window=(end - COPY_CYCLES, end),
    )
    return key, iv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=500)
    rng = np.random.default_rng(0)
    key, iv = rng.bytes(32), rng.bytes(16)
    found = attack(capture(key, iv, parser.parse_args().traces))
    print(f"The traces are emulated. The key is {key.hex()}, and the IV {iv.hex()}.")
    print(*found, sep="\n")


if __name__ == "__main__":
    main()
