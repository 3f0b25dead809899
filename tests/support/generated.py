"""Circuits for the back ends, and the check that a target computes one."""

import random

import numpy as np

import fantomlab
from fantomlab._masking.graph.circuit import input_sizes
from fantomlab.masking import circuit, function, repeat
from support.variants import EVERYTHING

QUIET = {"noise": 0, "looks": 1, "seed": 1, "progress": False}
ONE_RUN = {"inputs": "fixed-vs-random-key", **QUIET}
STRICT = {"model": "strict", **ONE_RUN}


def passes(path, traces, **options):
    """A t-test and an audit. The audit of `assess` would sweep each byte of a tweak, for long."""
    tested = fantomlab.assess(path, traces=traces, audit=EVERYTHING, **ONE_RUN, **options)
    audited = fantomlab.audit(path, runs=16_000, seed=1, progress=False, **options)
    return tested.verdict == audited.verdict == "no-leak-found"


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


def scrambled(seed, bits, words=8, gates=250):
    """Random gates, all of which reach the output, partly in a loop with constants."""
    choose = random.Random(seed)

    def number(width):
        run = (1 << choose.randint(0, width)) - 1 << choose.choice((0, choose.randrange(width)))
        return choose.choice((choose.getrandbits(width), run, ~run)) & (1 << width) - 1

    def moved(x):
        width, count = x.bits, choose.randrange(x.bits)
        other = choose.randint(1, 64)
        return choose.choice(
            (
                lambda: x << count,
                lambda: x >> count,
                lambda: x.rotate_left(count),
                lambda: x.rotate_left(count),
                lambda: ~x,
                lambda: x & number(width),
                lambda: x | number(width),
                lambda: x ^ number(width),
                lambda: (~x.resize(other)).rotate_left(count).resize(width),
                lambda: x,
            )
        )()

    def mix(x, *public):
        for _ in range(gates // 10):
            a, b = (moved(moved(word)) for word in choose.sample(x, 2))
            # Refreshed, so that this needs no proof.
            term = choose.choice((lambda: a ^ b, lambda: a.refresh() & b, lambda: a, lambda: ~a))()  # noqa: B023
            x = [*x[1:], x[0] ^ moved(term) ^ moved(choose.choice(public))]
        return x

    @circuit(bits=bits, words={"block": words}, byte_order=choose.choice(("little", "big")))
    def cipher(block, tweak):
        rows = [(number(bits), number(bits)) for _ in range(3)]
        *x, nothing = repeat(
            lambda x, *row: [*mix(x[1:], *row, tweak), x[0] ^ x[1]], [block[0] & 0, *block], rows
        )
        return [*mix([x[0] ^ nothing, *x[1:]], tweak)[1:], block[0] & 0]

    return cipher


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def check_encrypts(target, model, lanes=1, **options):
    source, sizes = np.random.default_rng(0), input_sizes(model)
    plaintexts, keys, (tweak, *_) = (
        source.integers(0, 256, (16, lanes * size), np.uint8) for size in sizes.values()
    )
    batch = fantomlab.simulate(target, plaintexts, keys, tweak=bytes(tweak) or None, **options)
    inputs = zip((plaintexts, keys, np.tile(tweak, 16)), sizes.values(), strict=True)
    expected = model.encrypt(*(array.reshape(16 * lanes, size) for array, size in inputs))
    assert np.array_equal(batch.ciphertexts, expected.reshape(16, -1))
    assert len(set(batch.cycles)) == 1
    return batch
