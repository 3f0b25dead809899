import itertools

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._masking.circuits import _clyde128 as clyde128
from fantomlab._masking.design.branch_number import branch_number
from fantomlab._masking.design.criteria import criteria, differential_uniformity, linearity
from fantomlab.masking import circuit

# S-box bits, ANDs, differential uniformity, linearity and degree, and the branch number.
PUBLISHED = {
    "fantomas": (8, 11, 16, 64, 5, 8),
    "robin": (8, 12, 16, 64, 6, 8),
    "aes128": (8, 32, 4, 32, 7, 5),
    "present80": (4, 4, 4, 8, 3, 2),
    "ascon_p12": (5, 5, 8, 16, 2, 4),
    "xoodoo": (3, 3, 2, 4, 2, 4),
    "gift128": (4, 4, 6, 8, 3, 2),
    "pyjamask128": (4, 4, 4, 8, 3, 12),
    "photon256": (4, 4, 4, 8, 3, 9),
    "skinny128_256": (8, 8, 64, 128, 6, 2),
    "spongent160": (4, 4, 4, 8, 3, 2),
}


def figures(found):
    s_box = (found.differential_uniformity, found.linearity, found.degree)
    return (found.s_box_bits, found.s_box_ands, *s_box, found.branch_number)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_figures(name):
    found = criteria(name)
    assert figures(found) == PUBLISHED[name]
    assert (found.branch_number_exact, found.reduced, found.note) == (True, False, "")


def test_clydes_branch_number_is_one_below_the_published_16():
    l_box = circuit(bits=32)(clyde128.l_box)
    p, q = 0xC0000080, 0xA90002A0
    after = int(np.bitwise_or.reduce(l_box.evaluate(p, q)))
    assert ((p | q).bit_count(), after.bit_count()) == (8, 7)
    assert figures(criteria("clyde128")) == (4, 4, 4, 8, 3, 15)
    assert criteria("clyde128").branch_number_exact


@pytest.mark.parametrize(
    ("name", "per_bit"), [("ascon_p12", 12), ("gift128", 40), ("photon256", 12), ("gimli", 24)]
)
def test_ands_agree_with_the_tornado_article(name, per_bit):
    assert criteria(name).ands_per_byte == 8 * per_bit


@pytest.mark.parametrize(
    ("name", "branches"), [("gimli", None), ("ace", None), ("subterranean_blank8", 4)]
)
def test_a_stand_in_for_the_s_box_is_marked(name, branches):
    found = criteria(name)
    assert (found.reduced, found.degree, found.branch_number) == (True, 2, branches)
    assert "stands for" in found.note
    assert ("no branch number" in found.note) == (branches is None)


def test_bad_input():
    with pytest.raises(InputError, match="one of ace"):
        criteria("des")
    with pytest.raises(InputError, match="invertible"):
        branch_number(np.ones((2, 2)), np.arange(2))


@pytest.mark.parametrize("seed", range(5))
def test_s_box_figures_agree_with_their_definitions(seed):
    table, every = np.random.default_rng(seed).integers(0, 16, 16), range(16)
    pairs = list(itertools.product(every, every[1:]))
    counts = (sum(table[x] ^ table[x ^ a] == b for x in every) for b, a in pairs)
    sums = (sum((-1) ** int(x & a ^ table[x] & b).bit_count() for x in every) for a, b in pairs)
    assert differential_uniformity(table) == max(counts)
    assert linearity(table) == max(map(abs, sums))


def random_map(rng, cyclic):
    """An invertible map on 12 bits, sparse or dense, and the cell of each bit."""
    count = rng.choice([4, 6, 12])
    while True:
        blocks = rng.random((12 // count, count, 12 // count, count)) < rng.uniform(0.05, 0.6)
        if cyclic:
            blocks = np.stack([np.roll(blocks[:, 0], n, -1) for n in range(count)], 1)
        matrix = (blocks.reshape(12, 12) ^ np.eye(12, dtype=bool)).astype(int)
        if round(np.linalg.det(matrix)) % 2:
            return matrix, np.arange(12) % count


@pytest.mark.parametrize("cyclic", [False, True])
def test_branch_numbers_agree_with_a_list_of_every_input(cyclic):
    rng, inputs = np.random.default_rng(0), np.arange(1, 1 << 12)[:, None] >> np.arange(12) & 1
    seen = set()
    for _ in range(80):
        matrix, cells = random_map(rng, cyclic)
        members = cells[:, None] == np.unique(cells)
        least = sum((bits @ members > 0).sum(1) for bits in (inputs, inputs @ matrix % 2)).min()
        assert branch_number(matrix, cells) == (least, True)
        bound, exact = branch_number(matrix, cells, most_inputs=0)
        assert bound == least if exact else bound >= least
        seen |= {int(least), "exact" if exact else "bound"}
    assert seen >= {2, 3, 4, "exact", "bound"}
