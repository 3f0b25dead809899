"""The audit's statistic against a slow twin, cell by cell, for full, ragged and empty classes."""

import numpy as np
import pytest
from scipy import special

from fantomlab._analysis import DependenceTest

ROWS, CELLS = 40, 37


def g_and_freedom(events, runs):
    """In sixteenths. Both are 0 if there is nothing to compare."""
    table = np.array([events, runs - events])[:, runs > 0]
    if table.shape[1] < 2 or not table.sum(axis=1).all():
        return 0, 0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    g = 2 * special.xlogy(table, table / expected).sum()
    freedom = (table.shape[1] - 1) * (1 + 1 / max(expected.min(), 1))
    return int(16 * g + 0.5), int(16 * freedom + 0.5)


@pytest.mark.parametrize("sizes", [[255] * 8, [255, 254, 100, 7, 1, 255, 33, 200]])
def test_every_cell_that_stands_out_has_the_twins_p_value(sizes):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    reach = rng.choice([1, 1, 0.9, 0.01, 0], ROWS) * np.ones((8, 1))
    reach[1:, 0] = reach[3, 1] = 0
    runs = rng.binomial(sizes[:, None], reach)
    chance = rng.choice([0, 1, 0.001, 0.5, 0.999], (ROWS, CELLS))
    bias = rng.normal(0, 0.05, (8, ROWS, CELLS)) * np.minimum(chance, 1 - chance) * 2
    counts = rng.binomial(runs[:, :, None], chance + bias)
    counts[:, 2], counts[:4, 3], counts[4:, 3] = runs[:, 2, None], runs[:4, 3, None], 0

    test, narrow = DependenceTest(ROWS, CELLS), runs.astype(np.uint8)
    test.update(0, counts.astype(np.uint8), narrow, narrow, sizes)
    found = test.compute(ROWS)

    tests, expected = 0, {}
    for row in range(ROWS):
        columns = [(counts[:, row, cell], runs[:, row]) for cell in range(CELLS)]
        for cell, column in enumerate([*columns, (runs[:, row], sizes)]):
            g, freedom = g_and_freedom(*column)
            if freedom:
                tests, variance = tests + 1, 2 * 16 / (9 * freedom)
                if np.cbrt(g / freedom) - 1 + variance > 3 * variance**0.5:
                    expected[row, cell] = special.chdtrc(freedom / 16, g / 16)
    assert found.tests == tests
    assert len(expected) > 20
    cells = zip(found.row.tolist(), found.cell.tolist(), strict=True)
    assert dict(zip(cells, found.p, strict=True)) == pytest.approx(expected, rel=1e-9, abs=0)
