"""Attacks without profiling, of first and second order. They never read the recorded keys."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fantomlab._analysis import (
    COMPARED_TRACES,
    CPA,
    Align,
    AttackPoint,
    DirectCPA,
    Distinguisher,
    Guesses,
    LeakageModel,
    Step,
    Window,
    best_pairs,
    centred_products,
    difference_of_means,
    each_bit,
    hamming_weight,
    linear_regression,
    misalignment,
    noise_correlation,
    peak_correlation,
    scan_pairs,
    shared_leakage,
)
from fantomlab._assessment.attacks.result import AttackResult, conclude
from fantomlab._assessment.attacks.source import AttackedTraces, columns, filled
from fantomlab._assessment.leakage.labels import SAMPLES_PER_PASS
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.inputs import Data, cipher_model
from fantomlab._ciphers import Cipher
from fantomlab._core import (
    Array,
    Axes,
    Floats,
    InputError,
    Regions,
    listing,
    spans,
)
from fantomlab._datasets import Batch
from fantomlab._options import DEFAULT_SEARCH, CpaOptions, check_keywords

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MODELS: dict[str, LeakageModel] = {
    "weight": hamming_weight,
    "bits": each_bit,
    "distance": hamming_weight,
}
_DISTINGUISHERS: dict[str, Distinguisher] = {
    "correlation": peak_correlation,
    "shared": shared_leakage,
    "difference": difference_of_means,
    "regression": linear_regression,
}
_STRETCH = 1024
_PAIRS_SCANNED = 32 * _STRETCH
_PAIRS_ATTACKED = 512
_SCANNED_BYTES = 256 << 20
_TELLING_EVIDENCE = 6.0
_PRODUCT_ROWS = 8192


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CpaResult(AttackResult):
    correlations: Floats
    """(S-boxes, samples) of the top guesses. Column j is sample `window[0]` + j.

    At order 2 it is that of the best attacked pair that starts there, or 0.
    """
    pairs: Array | None
    """At order 2, (S-boxes, 2) the samples whose product correlates best with each top guess."""
    window: Window
    model: str
    distinguisher: str
    noise_peak: float
    """The |correlation| that pure noise gives an S-box's top guess in one attack of 100."""
    warnings: list[str] = field(default_factory=list)

    _figure = "plot_cpa"
    _json = "peaks order pairs window model distinguisher noise_peak doubtful warnings"

    @property
    def order(self) -> int:
        return 1 if self.pairs is None else 2

    @property
    def doubtful(self) -> list[int]:
        """The S-boxes whose peak noise could give. None are, once the key is verified."""
        weak = np.abs(self.correlations).max(axis=1) <= self.noise_peak + 1e-9
        return [] if self.verified else np.flatnonzero(weak).tolist()

    def __str__(self) -> str:
        lines = [super().__str__()]
        if doubtful := self.doubtful:
            lines.append(
                f"  the key is doubtful: pure noise reaches |correlation| {self.noise_peak:.2f}, "
                f"and {len(doubtful)} of {len(self.scores)} S-boxes "
                f"({listing(np.array(doubtful))}) do no better; capture more traces"
            )
        return "\n".join(lines + [f"  warning: {warning}" for warning in self.warnings])

    def _more_json(self) -> dict[str, Any]:
        peaks = [
            {"sample": self.window[0] + peak, "correlation": curve[peak]}
            for curve, peak in zip(
                self.correlations, np.abs(self.correlations).argmax(axis=1), strict=True
            )
        ]
        return super()._more_json() | {"peaks": peaks}

    def plot(self, ax: Axes | None = None, *, regions: Regions = ()) -> Axes:
        """Draw the top guesses' correlations. `regions` are (label, start, stop) bands."""
        return self._draw(ax, regions)

    def _method(self) -> str:
        peaks = np.abs(self.correlations).max(axis=1)
        parts = ["order 2"] if self.order == 2 else []
        parts.append(f"model '{self.model}'")
        if self.distinguisher not in ("correlation", "shared"):
            parts.append(f"by {self.distinguisher}")
        return ", ".join([*parts, f"peak |correlation| {peaks.min():.2f} to {peaks.max():.2f}"])


def cpa(
    source: Data,
    *,
    cipher: str | Cipher | None = None,
    round: str = "first",
    order: int = 1,
    window: Window | None = None,
    max_distance: int | None = None,
    model: str | LeakageModel | None = None,
    distinguisher: str | Distinguisher | None = None,
    polarity: int = 0,
    align: bool = False,
    steps: Sequence[Step] = (),
    search: int = DEFAULT_SEARCH,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> CpaResult:
    """Recover the key from the "first" round's S-box outputs, or the "last" round's inputs.

    `source` is a dataset, its path or a `Batch`. `model` is "weight" (the default for AES),
    "bits" (the default for bitsliced ciphers), "distance" (to the ciphertext, in the last round)
    or a function. `distinguisher` is "correlation", "shared" (the default for bitsliced ciphers),
    "difference", "regression" or a function. `polarity` is 1 or -1 if samples are known to rise or
    fall with set bits.

    `order=2` attacks products of two samples at most `max_distance` apart, and finds them itself.
    `steps`, and then `Align()` if `align` is set, are applied before `window`. If the top key does
    not match a ciphertext, the best `search` keys are tried. The fixed class of a
    fixed-versus-random capture is left out. `cluster` is a Dask client or scheduler address.
    """
    check_keywords(CpaOptions, locals())
    if max_distance is not None and order == 1:
        raise InputError("max_distance is for pairs of samples; give order 2 with it")
    if align and isinstance(steps, Sequence):
        steps = [*steps, Align()]
    data = AttackedTraces(source, steps, window=window, workers=Workers(threads, cluster, progress))
    target = cipher_model(cipher or data.info.cipher)
    model = model or ("bits" if target.bitsliced or distinguisher == "regression" else "weight")
    shared = target.bitsliced and model == "bits"
    distinguisher = distinguisher or ("shared" if shared else "correlation")
    point = AttackPoint(target, round, overwritten=model == "distance")
    model_name, predict = _named(model, _MODELS)
    distinguisher_name, distinguish = _named(distinguisher, _DISTINGUISHERS)
    new: Callable[[], Any]
    if point.overwritten:
        if (round, distinguisher) != ("last", "correlation"):
            raise InputError("model 'distance' needs round 'last' and distinguisher 'correlation'")
        new, per_pass = partial(_distance_cpa, point, polarity), _STRETCH
    else:
        roles: dict[str, Any] = {"model": predict, "distinguisher": distinguish}
        new = partial(CPA, point.table(), **roles, polarity=polarity, threads=threads)
        per_pass = SAMPLES_PER_PASS

    start, stop = data.window
    pairs = None
    if order == 1:
        samples, guesses = _first_order(data, point, new, per_pass)
        outcome = conclude(data, point, guesses.scores, search)
    else:
        for pairs, means in _promising_pairs(data, point, max_distance, threads):
            feed = partial(_feed_products, point, pairs, means, data.filler)
            samples, guesses = pairs[:, 0], data.fold("CPA", new, feed).compute()
            outcome = conclude(data, point, guesses.scores, search)
            if outcome["verified"]:
                break
    curves = np.zeros((len(guesses.scores), stop - start))
    for curve, found in zip(curves, guesses.correlations, strict=True):
        # Of pairs that start at the same sample, the strongest is written last.
        rising = np.argsort(np.abs(found))
        curve[samples[rising] - start] = found[rising]
    tries = guesses.scores.shape[1] * (stop - start)
    if not point.overwritten:
        tries *= np.size(predict(point.table())) // point.table().size
    if order == 2:
        tries *= min(_pair_distance(stop - start, max_distance), stop - start)
    warnings, distinct = [], guesses.traces
    if not outcome["verified"]:
        copies = data.duplicates()
        warnings = _alignment_warnings(data) + copies.doubts
        distinct = max(int(distinct / copies.repeats), min(distinct, 4))
    return CpaResult(
        **outcome,
        traces=guesses.traces,
        correlations=curves,
        pairs=None if pairs is None else pairs[np.abs(guesses.correlations).argmax(axis=1)],
        window=(start, stop),
        model=model_name,
        distinguisher=distinguisher_name,
        noise_peak=noise_correlation(distinct, tries),
        warnings=warnings,
    )


def _alignment_warnings(data: AttackedTraces) -> list[str]:
    head, (start, stop) = data.head.take(slice(COMPARED_TRACES)), data.window
    traces = [trace[:n][start:stop] for trace, n in zip(head.traces, head.lengths, strict=True)]
    warning = misalignment(dict(enumerate(traces)), start)
    return [warning] if warning else []


def _pair_distance(width: int, max_distance: int | None) -> int:
    return max_distance or max(_PAIRS_SCANNED // width, _PAIRS_SCANNED // _STRETCH)


def _named(choice: str | _Function, known: Mapping[str, _Function]) -> tuple[str, _Function]:
    if callable(choice):
        return getattr(choice, "__name__", "custom"), choice
    return choice, known[choice]


def _distance_cpa(point: AttackPoint, polarity: int) -> DirectCPA:
    weights = hamming_weight(np.arange(len(point.cipher.sbox)))[0].astype(np.uint8)
    return DirectCPA(weights[point.table()], polarity)


def _known_values(point: AttackPoint, batch: Batch) -> Array:
    return point.values(batch.required(point.needs, f"a {point.round}-round attack"), batch.tweaks)


def _first_order(
    data: AttackedTraces, point: AttackPoint, new: Callable[[], Any], per_pass: int
) -> tuple[Array, Guesses]:
    """The samples that were attacked together, and the outcome."""
    filler = data.filler if point.overwritten else None

    def run(samples: Array) -> Guesses:
        accumulator: CPA = data.fold("CPA", new, partial(_feed_samples, point, samples, filler))
        return accumulator.compute()

    samples = np.arange(*data.window)
    if len(samples) > per_pass:
        # Scan piece by piece, to bound the memory, and attack the most promising samples together.
        promise = np.zeros(len(samples))
        for span in spans(len(samples), per_pass):
            found = np.abs(run(samples[span]).correlations).max(axis=0)
            promise[span][: len(found)] = found
        samples = samples[np.sort(np.argsort(-promise, kind="stable")[:per_pass])]
    return samples, run(samples)


def _feed_samples(
    point: AttackPoint, samples: Array, filler: Array | None, accumulator: CPA, batch: Batch
) -> None:
    values = _known_values(point, batch)
    if filler is None:
        traces, lengths = columns(batch, samples)
        accumulator.update(traces, values, lengths)
    else:
        accumulator.update(filled(batch, samples, filler), values)


def _feed_products(
    point: AttackPoint, pairs: Array, means: Floats, filler: Array, accumulator: CPA, batch: Batch
) -> None:
    samples = np.unique(pairs)
    traces, values = filled(batch, samples, filler), _known_values(point, batch)
    places = np.searchsorted(samples, pairs)
    for rows in spans(len(batch), _PRODUCT_ROWS):
        accumulator.update(centred_products(traces[rows], places, means), values[rows])


def _promising_pairs(
    data: AttackedTraces, point: AttackPoint, max_distance: int | None, threads: int | None
) -> Iterator[tuple[Array, Floats]]:
    """The best (pairs, 2) samples so far and their means, whenever they are worth an attack.

    The window is scanned in stretches, from the end at which the attacked round lies.
    """
    start, stop = data.window
    max_distance = _pair_distance(stop - start, max_distance)
    point = AttackPoint(point.cipher, point.round)
    stretches = spans(stop, _STRETCH, start)[:: 1 if point.round == "first" else -1]
    best: list[Array] = []
    for stretch in stretches:
        samples = np.arange(stretch.start, min(stretch.stop + max_distance, stop))
        most = _SCANNED_BYTES // (len(samples) * max(data.filler.itemsize, 2))
        held = [
            (filled(batch, samples, data.filler).copy(), _known_values(point, batch))
            for batch in data.batches(f"pairs from {stretch.start}", 0, max(most, 2))
        ]
        traces, values = (np.vstack(arrays) for arrays in zip(*held, strict=True))
        del held
        firsts = stretch.stop - stretch.start
        pairs, evidence = scan_pairs(traces, values, firsts, max_distance, threads)
        found = [samples[pairs], traces.mean(axis=0, dtype=np.float64)[pairs], evidence.T]
        best = [np.vstack(both) for both in zip(best, found, strict=True)] if best else found
        kept = best_pairs(best[2].T, _PAIRS_ATTACKED, together=point.cipher.bitsliced)
        best = [array[kept] for array in best]
        # Only a ciphertext can show that the rest of the window need not be searched.
        worthwhile = data.known is not None and evidence.max() > _TELLING_EVIDENCE
        if worthwhile or stretch is stretches[-1]:
            yield best[0], best[1]
