"""Requests for a variant's functions, with the answers of the shared vectors and the model."""

import json
import os
import struct
from dataclasses import dataclass
from functools import cache

import numpy as np

from fantomlab.ciphers import get_cipher
from support import ROOT

EVERYTHING = bool(os.environ.get("FANTOMLAB_TEST_ALL"))
"""Whether to test whole matrices of builds, which takes minutes, rather than a sample."""

VECTORS = json.loads((ROOT / "tests" / "vectors" / "ls-designs.json").read_text())
FOLDER = ROOT / "tests" / "variants"


def pairs(rows, columns):
    """A matrix of cases. Its sample is a chessboard, which has each row and each column."""
    return [
        (row, column)
        for i, row in enumerate(rows)
        for j, column in enumerate(columns)
        if EVERYTHING or (i + j) % 2 == 0
    ]


@dataclass(frozen=True)
class Case:
    operation: str
    data: bytes
    key: bytes
    iv: bytes
    expected: bytes
    next_iv: bytes
    result: int = 1

    def request(self, number, shares):
        """Header, IV, key and data. Alignment and working in place vary with `number`."""
        data = split(self.data, shares) if self.operation in "ed" else self.data
        in_place = number % 3 == 0 and self.result == 1 and self.operation != "f"
        header = struct.pack("<cBBxI", self.operation.encode(), number % 4, in_place, len(data))
        return header, self.iv, split(self.key, shares), data

    def check(self, result, iv, output):
        if self.operation in "ed":
            output = np.bitwise_xor.reduce(
                np.frombuffer(output, np.uint8).reshape(-1, 16)
            ).tobytes()
        assert (result, iv, output) == (self.result, self.next_iv, self.expected), self


def split(value, shares):
    masks = np.random.default_rng(list(value)).integers(256, size=(shares, 16), dtype=np.uint8)
    masks[0] ^= np.bitwise_xor.reduce(masks) ^ np.frombuffer(value, np.uint8)
    return masks.tobytes()


def xor(a, b):
    return bytes(x ^ y for x, y in zip(a, b, strict=False))


def count(counter, blocks):
    return ((int.from_bytes(counter) + blocks) % 2**128).to_bytes(16)


def ctr(cipher, message, key, counter):
    counters = b"".join(count(counter, i) for i in range(len(message) // 16 + 1))
    stream = get_cipher(cipher).encrypt(np.frombuffer(counters, np.uint8).reshape(-1, 16), key)
    return xor(message, stream.tobytes())


def cbc_decrypt(cipher, ciphertext, key, iv):
    blocks = np.frombuffer(ciphertext, np.uint8).reshape(-1, 16)
    return (
        xor(get_cipher(cipher).decrypt(blocks, key).tobytes(), iv + ciphertext)
        if len(blocks)
        else b""
    )


def _vectors(kind, cipher, *fields):
    chosen = [vector for vector in VECTORS[kind] if vector["cipher"] == cipher]
    return [[bytes.fromhex(vector[field]) for field in fields] for vector in chosen]


@cache
def cases(cipher, longest):
    """With messages of at most `longest` bytes, a multiple of 16."""
    random, zero, found = np.random.default_rng(0).bytes, bytes(16), []
    blocks = _vectors("block", cipher, "key", "plaintext", "ciphertext")
    assert blocks
    for key, block in ((random(16), random(16)) for _ in range(4)):
        blocks.append([key, block, get_cipher(cipher).encrypt(block, key).tobytes()])
    for key, plain, secret in blocks:
        found += [
            Case("e", plain, key, zero, secret, zero),
            Case("d", secret, key, zero, plain, zero),
        ]

    chains = _vectors("cbc", cipher, "key", "iv", "plaintext", "ciphertext")
    for size in (0, 16, 48, longest):
        key, iv, secret = random(16), random(16), random(size)
        chains.append([key, iv, cbc_decrypt(cipher, secret, key, iv), secret])
    for key, iv, plain, secret in chains:
        last = (iv + secret)[-16:]
        found += [Case("E", plain, key, iv, secret, last), Case("D", secret, key, iv, plain, last)]
    found += [Case(mode, random(17), key, iv, bytes(17), iv, result=0) for mode in "ED"]

    streams = _vectors("ctr", cipher, "key", "counter", "plaintext", "ciphertext")
    # Carries that stop at the first byte, a word, the top byte, and go beyond it.
    starts = [count(zero, 2**bits - before) for bits in (8, 64, 120, 128) for before in (3, 70)]
    sizes = (0, 1, 15, 33, longest - 1, longest, longest, longest - 17)
    for counter, size in zip(starts, sizes, strict=True):
        key, plain = random(16), random(size)
        streams.append([key, counter, plain, ctr(cipher, plain, key, counter)])
    for key, counter, plain, secret in streams:
        for start in range(0, max(1, len(plain)), longest):
            part, first = slice(start, start + longest), count(counter, start // 16)
            after = count(first, -(-len(plain[part]) // 16))
            found.append(Case("c", plain[part], key, first, secret[part], after))
    return found


def search_cases(cipher):
    """The wanted key at the ends of vectors of every width, in the tail, and nowhere.

    The driver's reply has room for the index's low byte.
    """
    keys, plain = np.random.default_rng(1).integers(256, size=(600, 16), dtype=np.uint8), bytes(16)
    places = (0, 21, 63, 64, 127, 128, 255, 256, 511, 512, 599)
    goals = {i: get_cipher(cipher).encrypt(plain, keys[i]).tobytes() for i in places}
    return [
        Case("f", keys.tobytes(), plain, goal, bytes(keys.size), goal, result=index % 256)
        for index, goal in (goals | {600: xor(goals[0], bytes(15) + b"\1")}).items()
    ]
