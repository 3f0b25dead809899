"""Circuits for the back ends, and the check that a target computes one."""

import numpy as np

import fantomlab
from fantomlab._masking.graph.circuit import input_sizes
from fantomlab.masking import circuit, function, repeat

QUIET = {"noise": 0, "looks": 1, "seed": 1, "progress": False}
ONE_RUN = {"inputs": "fixed-vs-random-key", **QUIET}


def assorted(bits, byte_order):
    """Every kind of gate, nested loops, a state that only moves, a tweak and an odd width."""
    ones, words = (1 << bits) - 1, 128 // bits
    images = [0x9E37_79B9_7F4A_7C15 * (bit + 1) >> 3 & ones for bit in range(bits)]

    @function
    def mix(a, b, public):
        narrow = (a.resize(5) & b.resize(5).rotate_left(2)).resize(bits)
        return (a.rotate_left(5) & a) ^ (a | b) << 3 ^ narrow ^ public, public.rotate_right(1)

    @circuit(bits=bits, words={"block": words, "key": words}, byte_order=byte_order)
    def cipher(block, key, tweak):
        def outer(x, first, second):
            def inner(y):
                mixed, public = mix(y[0], y[1] ^ key[0], y[-1] ^ first)
                return [mixed ^ y[1], *y[2:-1], y[0], public]

            early = ~x[1] >> 2 & (second | 0x35)
            *y, public = repeat(inner, [*x, tweak], 3)
            return [y[-1].linear(images) ^ early ^ public.linear(images), *x[:1], *y[:-2]]

        x = repeat(outer, [a ^ b for a, b in zip(block, key, strict=True)], [(1, ones), (7, 90)])
        return [x[0] ^ (ones - 0x12) ^ block[1], *x[1:-1], key[1].refresh() if words > 2 else x[1]]

    return cipher


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def check_encrypts(target, model, lanes=1, **options):
    random, sizes = np.random.default_rng(0), input_sizes(model)
    plaintexts, keys, (tweak, *_) = (
        random.integers(0, 256, (16, lanes * size), np.uint8) for size in sizes.values()
    )
    batch = fantomlab.simulate(target, plaintexts, keys, tweak=bytes(tweak) or None, **options)
    inputs = zip((plaintexts, keys, np.tile(tweak, 16)), sizes.values(), strict=True)
    expected = model.encrypt(*(array.reshape(16 * lanes, size) for array, size in inputs))
    assert np.array_equal(batch.ciphertexts, expected.reshape(16, -1))
    assert len(set(batch.cycles)) == 1
    return batch
