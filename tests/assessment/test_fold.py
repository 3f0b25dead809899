"""Every source gives the one loop each of its traces once, in order."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import fantomlab
from fantomlab._assessment.attacks.source import Preprocessed
from fantomlab._assessment.run.fold import Subtotal, Workers, fold
from fantomlab._capture import campaign as campaigns
from fantomlab._capture.emulated import bench
from fantomlab._capture.schedule import Schedule
from fantomlab._capture.setup import load_image, open_emulator
from fantomlab._datasets.batch import Batch, join
from fantomlab._datasets.store.writer import DatasetWriter
from fantomlab.analysis import Crop

COUNT = 300


@dataclass
class Seen:
    rows: list = field(default_factory=list)

    def update(self, batch):
        self.rows += np.hstack([batch.plaintexts, batch.traces[:, :20]]).tolist()

    def merge(self, other):
        self.rows += other.rows


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "_MOST_TRACES", 32)
    monkeypatch.setattr(campaigns, "_BATCHES_A_STRETCH", 2)
    image = load_image("fantomas/table", {})
    campaign = campaigns.Campaign(open_emulator(image, {}), Schedule.create(image, seed=1))
    dataset = fantomlab.record(
        "fantomas/table", tmp_path / "data", traces=COUNT, seed=1, progress=False
    )
    batch = join(dataset.batches(70), COUNT, dataset.info)
    views = {"view": dataset, "view of a campaign": campaign}
    views = {name: Preprocessed(source, (Crop(0, 20),)) for name, source in views.items()}
    return {"campaign": campaign, "dataset": dataset, "batch": batch, **views}


def expected(sources, rows):
    whole = Seen()
    whole.update(sources["batch"])
    return whole.rows[rows.start : rows.stop]


def test_all_sources_give_the_same_rows(sources):
    random = np.random.default_rng(0)
    for _ in range(10):
        rows = range(*sorted(random.integers(0, COUNT + 1, 2).tolist()))
        size, workers = int(random.integers(1, 90)), Workers(threads=int(random.integers(1, 3)))
        for name, source in sources.items():
            seen = fold(source, Seen, rows, task="", workers=workers, size=size)
            assert seen.rows == expected(sources, rows), name


def test_a_cluster_gives_the_same_rows(sources):
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "n_workers": 1, "threads_per_worker": 3, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", protocol="tcp", **local) as client:
        for name, source in sources.items():
            seen = fold(source, Seen, range(7, 290), task="", workers=Workers(cluster=client))
            assert seen.rows == expected(sources, range(7, 290)), name


def test_a_subtotal_is_carried_on_from_its_last_stretch(sources):
    subtotal, saved = Subtotal(), []
    options = {"task": "", "workers": Workers(), "subtotal": subtotal}

    def checkpoint():
        saved.append(subtotal.traces)
        if len(saved) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fold(sources["campaign"], Seen, range(10, COUNT), checkpoint=checkpoint, **options)
    seen = fold(sources["campaign"], Seen, range(10, COUNT), checkpoint=checkpoint, **options)
    assert saved == [54, 118, 182, 246, 290]
    assert seen.rows == expected(sources, range(10, COUNT))


@pytest.mark.parametrize(
    ("unfit", "verdict"), [("cut short", "inconclusive"), (None, "no-leak-found")]
)
def test_preprocessing_keeps_the_doubts_of_a_capture(tmp_path, unfit, verdict):
    random = np.random.default_rng(0)
    traces, groups = random.normal(size=(2000, 30)), random.integers(0, 2, 2000)
    provenance = {"unfit_for_tvla": unfit}
    with DatasetWriter.create(tmp_path / "d", source="measured", provenance=provenance) as writer:
        writer.append(Batch(traces=traces, lengths=np.full(2000, 30), groups=groups))
    assert fantomlab.tvla(fantomlab.preprocess(tmp_path / "d", [Crop(0, 20)])).verdict == verdict
