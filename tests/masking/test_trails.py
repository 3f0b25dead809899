import json
import pickle
import random
from functools import reduce
from operator import or_, xor

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._masking.design import trail_search
from fantomlab.ciphers import get_cipher
from fantomlab.masking import active_sboxes, circuit

# Section 4.1 of the LS-designs article.
PUBLISHED = {
    "robin": [1, 8, 9, 16, 17, 24, 25, 32, 33, 40, 41, 48, 49, 56, 57, 64],
    "fantomas": [1, 8, 12, 20, 24, 30, 34, 40, 46, 52, 58, 64, 68, 74, 80, 86],
}
PRESENT_SBOX = [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2]


def table_of(images):
    return [
        reduce(xor, (image for bit, image in enumerate(images) if x >> bit & 1), 0)
        for x in range(1 << len(images))
    ]


def masks_of(table):
    """By the definition: the output mask that has each input mask's parity on every word."""
    words = range(len(table))
    by_parities = {tuple((v & y).bit_count() & 1 for y in table): v for v in words}
    return [by_parities[tuple((u & x).bit_count() & 1 for x in words)] for u in words]


def brute_force(table, rows, rounds):
    """Every transition of every state, and then every path, with no bound."""
    words, possible = np.arange(len(table)), np.zeros((len(table), len(table)), bool)
    possible[0, 0] = True
    for _ in range(rows):
        before, after = np.nonzero(possible)
        possible[before[:, None] | words, after[:, None] | np.array(table)] = True
    weights = np.array([x.bit_count() for x in range(1, len(table))], float)
    totals = [weights]
    while len(totals) < rounds:
        totals.append(np.where(possible[1:, 1:], totals[-1][:, None], np.inf).min(0) + weights)
    return [int(total.min()) for total in totals]


def weights_of(trail, l_box):
    """The active S-boxes of each round, once the trail is seen to hold together."""
    before = [reduce(or_, state) for state in trail]
    after = [reduce(or_, map(l_box, state)) for state in trail]
    assert before[1:] == after[:-1]
    assert all(before)
    return [pattern.bit_count() for pattern in before + after[-1:]]


def check_trails(counts, trails, l_box, rows):
    assert [len(trail) for trail in trails] == list(range(len(counts)))
    assert {len(state) for trail in trails for state in trail} == {rows}
    assert [sum(weights_of(trail, l_box)) for trail in trails[1:]] == counts[1:]


def reference_l_box(name):
    """L as the reference cipher applies it to a row."""
    cipher, zeros = get_cipher(name), bytes(16)
    blocks = np.random.default_rng(0).integers(0, 256, (1 << 17, 16), np.uint8)
    rows = [
        np.ascontiguousarray(cipher.intermediate(f"round1.{state}", blocks, zeros)).view("<u2")
        for state in ("sbox_out", "lbox_out")
    ]
    table = np.full(1 << 16, -1)
    table[rows[0]] = rows[1]
    assert table.min() == 0
    return table.tolist().__getitem__


def random_l_box(seed):
    """From a permutation of the bits to a dense matrix."""
    generator, bits = random.Random(seed), 2 + seed % 7
    images = generator.sample([1 << bit for bit in range(bits)], bits)
    for _ in range(generator.choice([0, bits, 3 * bits, 99, 100, 101])):
        target, source = generator.sample(range(bits), 2)
        images[target] ^= images[source]
    return images


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_table(name):
    found = active_sboxes(name, rounds=16)
    assert found == found.linear == PUBLISHED[name]
    check_trails(found, found.trails, reference_l_box(name), 8)
    assert found.linear_bounds == [-2 * count for count in PUBLISHED[name]]
    assert found.differential_bounds == [-4 * count for count in PUBLISHED[name]]


def test_the_manuals_trail_has_40_active_sboxes_in_8_rounds_of_fantomas():
    trail = [[0x01C1], [0x40E0], [0x041A], [0x2626, 0x2744], [0x8B71], [0x50A0], [0x2222]]
    assert weights_of(trail, reference_l_box("fantomas")) == [4, 4, 4, 8, 8, 4, 4, 4]


@pytest.mark.parametrize("rows", [1, 2, 3, 8])
@pytest.mark.parametrize("few_values", [0, 256])
def test_small_l_boxes_agree_with_brute_force(rows, few_values, monkeypatch):
    monkeypatch.setattr(trail_search, "_FEW_VALUES", few_values)  # each way to take a step, alone
    unequal = 0
    for seed in range(28):
        images = random_l_box(seed)
        table = table_of(images)
        masks = masks_of(table) if len(images) < 8 else None
        found = active_sboxes(images, rounds=9, rows=rows)
        assert found == brute_force(table, rows, 9), images
        check_trails(found, found.trails, table.__getitem__, rows)
        if masks:
            assert found.linear == brute_force(masks, rows, 9), images
            check_trails(found.linear, found.linear_trails, masks.__getitem__, rows)
        unequal += found != found.linear
    assert unequal


@pytest.mark.parametrize("few_values", [0, 256])
def test_each_further_row_can_allow_a_lighter_trail(few_values, monkeypatch):
    monkeypatch.setattr(trail_search, "_FEW_VALUES", few_values)
    images = [21, 31, 7, 9, 2]
    found = [active_sboxes(images, rounds=9, rows=rows) for rows in (1, 2, 3)]
    assert found == [brute_force(table_of(images), rows, 9) for rows in (1, 2, 3)]
    assert found[0] > found[1] > found[2]


def test_bounds_come_from_the_s_box_and_each_kind_of_count():
    images = [7, 6, 2]
    found = active_sboxes(np.array(images), rounds=6, s_box=PRESENT_SBOX)
    assert found != found.linear
    assert found.differential_bounds == [-2 * count for count in found]
    assert found.linear_bounds == [-count for count in found.linear]
    assert len(found.trails[1][0]) == 4
    bare = active_sboxes(images, rounds=6)
    assert (bare.differential_bounds, bare.linear_bounds) == (None, None)


def test_a_circuit_is_its_images():
    l_box = circuit(bits=5)(lambda x: x ^ x.rotate_left(1) ^ x.rotate_left(2))
    assert active_sboxes(l_box, rounds=5) == brute_force(table_of([7, 14, 28, 25, 19]), 8, 5)


def test_the_result_is_a_plain_list():
    found = active_sboxes("robin-star", rounds=3)
    assert (len(found), found[-1], found[:2]) == (3, 9, [1, 8])
    assert repr(found) == json.dumps(found) == "[1, 8, 9]"
    copy = pickle.loads(pickle.dumps(found))
    assert (copy, copy.trails) == (found, found.trails)
    assert active_sboxes([1], rounds=1) == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"l_box": "aes128"}, "one of fantomas, "),
        ({"l_box": None}, "a name, a list of images or a circuit"),
        ({"l_box": np.eye(4, dtype=int)}, "a name, a list of images or a circuit"),
        ({"l_box": []}, "from 1 to 16, not 0"),
        ({"l_box": [1 << bit for bit in range(17)]}, "from 1 to 16, not 17"),
        ({"l_box": [1, 4]}, "an image in l_box must be a whole number from 0 to 3"),
        ({"l_box": [3, 5, 6]}, "singular: it takes 0x7 to 0"),
        ({"l_box": circuit(bits=32)(lambda x: x)}, "from 1 to 16, not 32"),
        ({"l_box": circuit(bits=4)(lambda x: x ^ 1)}, "not linear"),
        ({"l_box": circuit(bits=4)(lambda x: x ^ x << 1 & x << 2)}, "not linear"),
        ({"l_box": circuit(bits=4)(lambda x, y: x ^ y)}, "one word to one as wide"),
        ({"l_box": circuit(bits=4)(lambda x: x.resize(8))}, "one word to one as wide"),
        *[({"rounds": rounds}, "rounds must be") for rounds in (0, -1, 33, 2.0, True, "3")],
        ({"rows": 0}, "rows must be a whole number"),
        ({"l_box": "robin", "rows": 4}, "rows must be 8, not 4"),
        ({"s_box": [0, 1, 2]}, "2\\^n entries"),
        ({"s_box": [0, 1, 2, 4]}, "an entry of s_box"),
        ({"s_box": [0, 1, 2, 2]}, "must be a permutation"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        active_sboxes(**{"l_box": [1, 3], "rounds": 2, **arguments})
