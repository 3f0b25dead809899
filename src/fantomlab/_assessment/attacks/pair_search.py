"""The pairs of samples that a second-order attack multiplies."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fantomlab._analysis import (
    Grouped,
    best_pairs,
    class_evidence,
    correlation_evidence,
    scan_pairs,
)
from fantomlab._assessment.attacks.scoring import Scorer
from fantomlab._assessment.attacks.source import AttackedTraces, filled
from fantomlab._core import Array, spans

_STRETCH = 1024
_PAIRS_SCANNED = 32 * _STRETCH
_PAIRS_ATTACKED = 512
_SCANNED_BYTES = 256 << 20
_TELLING_EVIDENCE = 6.0


def pair_distance(width: int, max_distance: int | None) -> int:
    return max_distance or max(_PAIRS_SCANNED // width, _PAIRS_SCANNED // _STRETCH)


def promising_pairs(
    data: AttackedTraces,
    scorer: Scorer,
    max_distance: int | None,
    *,
    from_end: bool,
    together: bool,
    checkable: bool,
) -> Iterator[Scorer]:
    """A scorer of the best pairs so far, whenever they are worth an attack.

    The window is scanned in stretches. Pairs are chosen for each part, or for all `together`.
    Only if a key is `checkable` can it turn out that the rest need not be searched.
    """
    (start, stop), own = data.window, scorer.hypothesis
    max_distance = pair_distance(stop - start, max_distance)
    stretches = spans(stop, _STRETCH, start)[:: -1 if from_end else 1]
    best: list[Array] = []
    for stretch in stretches:
        samples = np.arange(stretch.start, min(stretch.stop + max_distance, stop))
        row_bytes = len(samples) * max(data.filler.itemsize, 2)
        most = _SCANNED_BYTES // (row_bytes + (own.table is None) * 2 * own.row_bytes)
        held = [
            (filled(batch, samples, data.filler).copy(), own.inputs(batch))
            for batch in data.batches(f"pairs from {stretch.start}", 0, max(most, 2))
        ]
        traces, inputs = (np.vstack(arrays) for arrays in zip(*held, strict=True))
        del held
        if own.table is None:
            groups = [Grouped(inputs[:, p].reshape(len(inputs), -1)) for p in range(own.parts)]
            judge = partial(correlation_evidence, groups=groups)
        else:
            judge = partial(class_evidence, values=inputs, threads=scorer.threads)
        pairs, evidence = scan_pairs(traces, judge, stretch.stop - stretch.start, max_distance)
        found = [samples[pairs], traces.mean(axis=0, dtype=np.float64)[pairs], evidence.T]
        best = [np.vstack(both) for both in zip(best, found, strict=True)] if best else found
        kept = best_pairs(best[2].T, _PAIRS_ATTACKED, together=together)
        best = [array[kept] for array in best]
        if (checkable and evidence.max() > _TELLING_EVIDENCE) or stretch is stretches[-1]:
            yield replace(scorer, pairs=best[0], means=best[1])
