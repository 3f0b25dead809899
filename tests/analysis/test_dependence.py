"""The audit's statistic: against SciPy, on events that ignore the class, and at its stated bias."""

import numpy as np
import pytest
from scipy import stats

from fantomlab._analysis import DependenceTest, smallest_bias

CLASSES, SIZE = 8, 255
SIZES = np.full(CLASSES, SIZE)


def drawn(rng, blocks, chance, reach=1.0, rows=200, cells=64):
    for _ in range(blocks):
        runs = rng.binomial(SIZE, np.broadcast_to(reach, (CLASSES, rows)))
        counts = rng.binomial(runs[:, :, None], np.broadcast_to(chance, (CLASSES, rows, cells)))
        yield counts.astype(np.uint8), runs.astype(np.uint8)


def summed(blocks, first=0):
    test = None
    for number, (counts, runs) in enumerate(blocks, first):
        test = test or DependenceTest(*counts.shape[1:])
        test.update(number, counts, runs, np.zeros_like(runs), SIZES)
    return test


def test_one_block_is_the_g_test():
    chance = np.linspace(0.4, 0.6, CLASSES)[:, None, None]
    ((counts, runs),) = drawn(np.random.default_rng(0), 1, chance, 0.9, rows=5, cells=4)
    found = summed([(counts, runs)]).compute(5)
    assert len(found.p) > 10
    for row, cell, p in zip(found.row, found.cell, found.p, strict=True):
        table = [counts[:, row, cell], runs[:, row] - counts[:, row, cell]]
        expected = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
        assert expected * 0.95 < p < expected * 1.5


@pytest.mark.parametrize(
    ("chance", "reach"), [(0.5, 1), (0.02, 1), (0.004, 1), (0.0005, 1), (0.5, 0.004), (0.3, 0.02)]
)
@pytest.mark.parametrize("blocks", [2, 24])
def test_few_events_or_few_runs_raise_no_more_alarms_than_the_level(chance, reach, blocks):
    found = summed(drawn(np.random.default_rng(1), blocks, chance, reach)).compute(200)
    assert found.tests > 5000
    assert (found.p < 1e-3).sum() <= stats.binom.isf(1e-3, found.tests, 1e-3)
    assert not (found.p < 1e-3 / found.tests).any()


def test_blocks_may_differ_but_classes_may_not():
    rng, level = np.random.default_rng(2), 1e-10
    unlike = [block for chance in (0.1, 0.9) for block in drawn(rng, 2, chance)]
    assert not (summed(unlike).compute(200).p < level).any()
    reach = np.where(np.arange(CLASSES) % 2, 0.9, 0.5)[:, None]
    found = summed(drawn(rng, 2, 0.5, reach)).compute(200)
    assert found.cell[found.p < level].tolist() == [64] * 200


def test_the_smallest_bias_is_found_with_its_power_and_half_of_it_is_not():
    blocks, level, rng = 8, 1e-11, np.random.default_rng(3)
    bias = smallest_bias(np.array(blocks * CLASSES * SIZE), np.array(blocks), CLASSES, level, 0.95)
    shares = []
    for size in (bias, bias / 2):
        made = (
            next(drawn(rng, 1, 0.5 + size * rng.choice([-1, 1], (CLASSES, 50, 64)), rows=50))
            for _ in range(blocks)
        )
        shares.append((summed(made).compute(50).p < level).sum() / (50 * 64))
    assert 0.9 < shares[0] < 0.99
    assert shares[1] < 0.05


def test_merging_in_any_order_gives_the_same():
    blocks = list(drawn(np.random.default_rng(4), 4, np.linspace(0.4, 0.6, 8)[:, None, None], 0.9))
    whole, merged = summed(blocks).compute(200), DependenceTest(200, 64)
    backwards = [(counts[:, ::-1].copy(), runs[:, ::-1].copy()) for counts, runs in blocks[2:]]
    merged.merge(summed(backwards, 2), np.arange(200)[::-1].copy())
    merged.merge(summed(blocks[:2]), np.arange(200))
    for name, value in vars(merged.compute(200)).items():
        np.testing.assert_array_equal(value, getattr(whole, name))


def test_blocks_that_repeat_their_randomness_are_not_summed():
    rng = np.random.default_rng(5)
    blocks = list(drawn(rng, 1, 0.5, rows=50)) * 40
    assert (summed(blocks).compute(50).p < 1e-12).any()
    apart = DependenceTest(50, 64, independent=False)
    for number, (counts, runs) in enumerate(blocks):
        apart.update(number, counts, runs, runs, SIZES)
    found = apart.compute(50)
    assert found.tests == 40 * 50 * 64
    assert not (found.p < 1e-8).any()
    ((counts, runs),) = drawn(rng, 1, np.linspace(0.2, 0.8, 8)[:, None, None], rows=50)
    apart.update(40, counts, runs, runs, SIZES)
    assert (apart.compute(50).p < 1e-12).sum() == 50 * 64
