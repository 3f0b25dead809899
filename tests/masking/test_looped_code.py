import itertools
from collections import Counter

import numpy as np
import pytest

import fantomlab
from fantomlab._masking.backends.emit import for_registers
from fantomlab._masking.backends.thumb.gadgets import zero_sharing_pairs
from fantomlab._masking.backends.thumb.looped import looped_source
from fantomlab._masking.graph.bitslice import to_bits, to_lanes
from fantomlab._masking.graph.circuit import input_sizes
from fantomlab._masking.graph.narrow import narrow
from fantomlab.masking import circuit, emit_assembly, prove, repeat
from support.generated import ONE_RUN, STRICT, assorted, check_encrypts, passes, scrambled, write
from support.targets import need_toolchain
from support.variants import EVERYTHING


@pytest.mark.parametrize("seed", range(40 if EVERYTHING else 8))
def test_rewriting_keeps_the_function(seed):
    cipher = scrambled(seed, (8, 16, 32, 64)[seed % 4], words=3 + seed % 2, gates=60)
    sizes = input_sizes(cipher).values()
    inputs = [np.random.default_rng(seed).integers(0, 256, (8, n), np.uint8) for n in sizes]
    expected = cipher.encrypt(*inputs)
    assert np.array_equal(narrow(cipher).encrypt(*inputs), expected)
    sliced = to_lanes(to_bits(cipher)).encrypt(*(array.ravel() for array in inputs))
    assert np.array_equal(sliced, expected.ravel())


@pytest.mark.parametrize("seed", range(120 if EVERYTHING else 6))
def test_random_gates_compute_their_circuit(tmp_path, seed):
    cipher = scrambled(seed, (32, 64, 16)[seed % 3])
    source = looped_source(narrow(cipher), (1, 3)[seed % 2])
    check_encrypts(write(tmp_path, "own.S", source), cipher)


def build(folder, cipher, shares, generator, bitsliced=False):
    ready = for_registers(cipher, bitsliced=bitsliced, masked=True, notice=False)
    path = write(folder, "own.S", looped_source(ready, shares, generator))
    return path, {"board": "stm32f4", "generator": generator}


@pytest.mark.parametrize(
    ("bits", "byte_order", "generator"),
    [(8, "little", "rng-fast"), (16, "big", "rng-polled"), (64, "big", None)],
)
def test_two_shares_do_not_leak_unless_the_clears_go(tmp_path, bits, byte_order, generator):
    cipher = assorted(bits, byte_order)
    path, options = build(tmp_path, cipher, 2, generator)
    check_encrypts(path, cipher, **options)
    assert passes(path, 4000, **options)
    kept = [line for line in path.read_text().splitlines() if "/* clear " not in line]
    path.write_text("\n".join(kept) + "\n")
    assert fantomlab.assess(path, traces=1000, audit=False, **ONE_RUN, **options).verdict == "leak"


@circuit(bits=32, words={"block": 2})
def small(block):
    return [block[0].rotate_left(5) & block[0] ^ block[1], block[0]]


@pytest.mark.parametrize(
    ("shares", "generator", "toolchain"),
    [
        (32, "rng-fast", "zig"),
        (33, None, "zig"),
        (34, "rng-polled", "gcc"),
        (128, "rng-fast", "zig"),
    ],
)
def test_many_shares(tmp_path, shares, generator, toolchain):
    need_toolchain(toolchain)
    cipher = assorted(32, "little") if shares < 100 else small
    path, options = build(tmp_path, cipher, shares, generator)
    check_encrypts(path, cipher, toolchain=toolchain, **options)


def test_three_shares_keep_the_second_order_unless_the_clears_go(tmp_path):
    path, options = build(tmp_path, small, 3, "rng-fast")
    options |= STRICT | {"inputs": "fixed-vs-random", "pairs": True, "traces": 20_000}
    assert fantomlab.assess(path, **options).verdict == "no-leak-found"
    kept = [line for line in path.read_text().splitlines() if "/* clear " not in line]
    path.write_text("\n".join(kept) + "\n")
    assert fantomlab.assess(path, **options).runs[0].leaks


def test_bitsliced_code_with_odd_sizes(tmp_path, cli):
    source = (
        "from fantomlab.masking import circuit, load_circuit, repeat\n"
        "@circuit(bits=8, words={'block': 5, 'key': 5})\n"
        "def odd(block, key, tweak):\n"
        "    def step(x, c):\n"
        "        return [*x[1:], x[0] ^ (x[1] & x[2].rotate_left(1)) ^ c ^ tweak]\n"
        "    return repeat(step, [a ^ b for a, b in zip(block, key)], [1, 2, 7])\n"
    )
    path, out = write(tmp_path, "odd.py", source), tmp_path / "odd.S"
    assert "must end in .S" in cli("mask", path, "--bitsliced", "--out", tmp_path / "odd.c").err
    cli("mask", path, "--bitsliced", "--out", out)
    cipher = fantomlab.masking.load_circuit(path)
    check_encrypts(out, cipher, lanes=8)
    assert passes(out, 3000)

    # Five bytes a share: a bus word holds the end of one share and the start of the next.
    for text in (emit_assembly(cipher), looped_source(narrow(cipher), 2)):
        check_encrypts(write(tmp_path, "odd.S", text), cipher)
        assert passes(out, 20_000)


def test_no_product_is_lost_after_the_proof():
    @circuit(bits=8, words={"block": 4})
    def late(block):
        def one_round(x):
            def step(state):
                (turned,) = repeat(lambda inner: [inner[0].rotate_left(1)], state, 2)
                return [turned & x[0]]

            (same,) = repeat(step, [x[0] | 0xFF], 1)  # x[0], but under fresh masks
            return [x[1] ^ (same & x[0]), *x[2:], x[0]]

        return repeat(one_round, block, 4)

    emitted = for_registers(late, bitsliced=True, masked=True, notice=False)
    assert prove(emitted, model="bit").secure


def test_a_public_sum_stays_public(tmp_path):
    @circuit(bits=32, words={"block": 2, "tweak": 2})
    def cipher(block, tweak):
        shared = (block[0] ^ tweak[0]) ^ (block[0] ^ tweak[1])
        start = [block[1], tweak[0] ^ tweak[1]]
        return [shared, repeat(lambda x: [x[0] ^ x[1], x[1].rotate_left(1)], start, 3)[0]]

    path, options = build(tmp_path, cipher, 2, None, bitsliced=True)
    check_encrypts(path, cipher, lanes=8, **options)


def wires_of(shares, pairs):
    """The outputs, and all values, each as its set of masks."""
    sums, inside = [0] * shares, set()
    for number, pair in enumerate(pairs):
        for share in pair:
            sums[share] ^= 1 << number
            inside |= {1 << number, sums[share]}
    return sums, inside


def breaks_sni(shares, pairs):
    """Whether some probes need more input shares than there are probes inside the refresh.

    It is linear, so it is enough to try each sum of probes in which the masks cancel.
    """
    sums, inside = wires_of(shares, pairs)
    fewest = {0: 0}  # for each sum of masks, the probes that give it
    frontier = {0}
    for count in range(1, shares):
        frontier = {total ^ probe for total in frontier for probe in inside} - fewest.keys()
        fewest |= dict.fromkeys(frontier, count)
    for size in range(1, shares):
        for outputs in itertools.combinations(sums, size):
            probes = fewest.get(np.bitwise_xor.reduce(outputs), shares)
            if probes < size and probes + size < shares:
                return True
    return False


@pytest.mark.parametrize("shares", range(2, 11))
def test_the_refresh_is_strongly_non_interfering(shares):
    pairs = list(zero_sharing_pairs(range(shares)))
    assert not breaks_sni(shares, pairs)
    assert breaks_sni(shares, pairs[:-1])


@pytest.mark.parametrize("shares", range(3, 8 if EVERYTHING else 7))
def test_k_probes_leave_all_but_k_shares_of_a_refresh_uniform(shares):
    """Apart from their sum. The proofs take that from the refresh of Ishai, Sahai and Wagner."""
    sums, inside = wires_of(shares, list(zero_sharing_pairs(range(shares))))
    totals = [0]
    for output in sums:
        totals += [total ^ output for total in totals]
    for count in range(1, shares - 1):
        for probes in itertools.combinations(inside, count):
            span = {0}
            for probe in probes:
                span |= {value ^ probe for value in span}
            known = [subset for subset, total in enumerate(totals) if total in span]
            alike = Counter(tuple(subset >> i & 1 for subset in known) for i in range(shares))
            assert max(alike.values()) >= shares - count
