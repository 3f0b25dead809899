"""What Python lets a program do with the released objects, beyond calling them."""

import copy
import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import fantomlab
from fantomlab.analysis import TimingTest, TTest, decide


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("idioms") / "traces"
    fantomlab.record("fantomas/table", path, traces=600, inputs="fixed-vs-random", seed=3)
    return path


@pytest.fixture
def batch(path):
    return next(fantomlab.open_dataset(path).batches())


def test_shuffling_all_of_a_batchs_arrays_keeps_its_leak(batch):
    order = np.random.default_rng(0).permutation(len(batch))
    arrays = {k: v[order] for k, v in vars(batch).items() if isinstance(v, np.ndarray)}
    assert fantomlab.tvla(dataclasses.replace(batch, **arrays)).verdict == "leak"


def test_a_batch_refuses_a_misspelt_array(batch):
    with pytest.raises(TypeError, match="group"):
        dataclasses.replace(batch, group=batch.groups)


def test_a_batch_is_a_plain_dataclass(batch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Labelled(type(batch)):
        label: str

    assert batch == copy.copy(batch)
    assert np.array_equal(dataclasses.astuple(batch)[0], batch.traces)
    assert fantomlab.tvla(Labelled(label="own", **dataclasses.asdict(batch))).verdict == "leak"


@pytest.mark.parametrize("form", [bytes, list, lambda key: bytes(key).hex()])
def test_one_key_may_stand_for_a_whole_batch(batch, form):
    options = {"specific": "round1.sbox_out:bit0", "cipher": "fantomas", "rule": "two-set"}
    shared = dataclasses.replace(batch, keys=form(batch.keys[0].tolist()))
    assert np.array_equal(fantomlab.tvla(shared, **options).t, fantomlab.tvla(batch, **options).t)


def test_a_field_set_on_a_dataset_is_the_one_tested(path):
    data = fantomlab.open_dataset(path)
    data.groups = np.random.default_rng(0).permutation(data.groups)
    assert fantomlab.tvla(data).verdict == "no-leak-found"
    data.cycles = 100 + data.groups
    assert fantomlab.tvla(data).timing_leak
    data.keys = None
    assert next(data.batches()).keys is None
    with pytest.raises(fantomlab.InputError, match="each of the 600 traces"):
        data.groups = [0, 1]
    assert fantomlab.tvla(path).verdict == "leak"


def test_a_bad_cycle_count_is_named_by_its_trace(batch):
    cycles = np.where(np.arange(600) == 500, np.nan, 100)
    with pytest.raises(fantomlab.InputError, match="timing 500 is nan"):
        fantomlab.tvla(dataclasses.replace(batch, cycles=cycles), rule="two-set")


def test_a_result_shows_as_its_text(batch):
    result = fantomlab.tvla(batch, tuples={(1, 2)})
    assert repr(result) == str(result)


def test_uses_on_one_line_share_a_location():
    uses = fantomlab.timing("fantomas/table", measurements=100, seed=1).secrets.uses
    assert len({use.location for use in uses}) == 1 < len(uses)


def test_none_is_false(batch):
    test = TTest()
    test.update(batch.traces, batch.groups)
    assert decide(test.compute(), expect_noise=None).verdict == "leak"
    assert not TimingTest(noise_free=None).noise_free


def test_the_public_modules_are_attributes_of_the_package():
    code = "import fantomlab; print(fantomlab.datasets.export_traces.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"export_traces"
