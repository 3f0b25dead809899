"""Attacks without profiling, of first and second order. No score depends on a recorded key."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fantomlab._analysis import (
    COMPARED_TRACES,
    Align,
    AttackPoint,
    Distinguisher,
    LeakageModel,
    StepLike,
    Warp,
    Window,
    as_steps,
    difference_of_means,
    each_bit,
    hamming_weight,
    linear_regression,
    misalignment,
    peak_correlation,
    shared_leakage,
)
from fantomlab._assessment.attacks.conclusion import conclude
from fantomlab._assessment.attacks.cpa_result import CpaResult as CpaResult
from fantomlab._assessment.attacks.hypotheses import Hypothesis, Predict, modelled, predicted
from fantomlab._assessment.attacks.known_keys import require_one_key
from fantomlab._assessment.attacks.naming import either_naming
from fantomlab._assessment.attacks.pair_search import pair_distance, promising_pairs
from fantomlab._assessment.attacks.points import attack_point, shorter_key_warnings
from fantomlab._assessment.attacks.scoring import Scored, Scorer
from fantomlab._assessment.attacks.search import KeySearch
from fantomlab._assessment.attacks.source import AttackedTraces
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.inputs import Data, cipher_model, open_source
from fantomlab._ciphers import Cipher, cipher_names
from fantomlab._core import Array, Floats, InputError, dated
from fantomlab._options import DEFAULT_SEARCH, CpaOptions, check_keywords, refuse_others

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MODELS: dict[str, LeakageModel] = {"weight": hamming_weight, "bits": each_bit}
_DISTINGUISHERS: dict[str, Distinguisher] = {
    "correlation": peak_correlation,
    "shared": shared_leakage,
    "difference": difference_of_means,
    "regression": linear_regression,
}
_GUESSES = 256
_DISTANCE_COLUMNS = 1024


@dated
@either_naming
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
    steps: Sequence[StepLike] = (),
    search: int = DEFAULT_SEARCH,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
    predict: Predict | None = None,
    guesses: int | None = None,
    decrypt: bool | None = None,
    warp: bool = False,
    traces: int | None = None,
) -> CpaResult:
    """Recover the key from the "first" round's S-box outputs, or the "last" round's inputs.

    `source` is a dataset, its path or a `Batch`; `traces` keeps only the first so many. Rounds are
    the device's: with `decrypt`, which defaults to the recorded direction, the first is the
    cipher's last. A key that is longer than a round key takes a search or a second round.

    In place of a cipher, `predict(fields, guess)` gives the leakage of a batch under each of
    `guesses` (256) guesses, as (n,) or (n, parts). With a `model` it gives the value that leaks.

    `model` is "weight" (the default), "bits" (the default for bitsliced ciphers), "distance" (to
    the value in the same register) or a function. `distinguisher` is "correlation", "shared" (the
    default for bitsliced ciphers), "difference", "regression", "information" or a function.
    `polarity` is 1 or -1 if samples are known to rise or fall with set bits.

    `order=2` attacks products of two samples at most `max_distance` apart, and finds them itself.
    `steps`, then `Align()` and `Warp()` if set, are applied before `window`. If the top key does
    not give the ciphertexts, the best `search` keys are tried. The fixed class of a
    fixed-versus-random capture is left out. `cluster` is a Dask client or scheduler address.
    """
    check_keywords(CpaOptions, locals())
    if max_distance is not None and order == 1:
        raise InputError("max_distance is for pairs of samples; give order 2 with it")
    if distinguisher == "information" and polarity:
        raise InputError("mutual information has no sign; leave polarity out")
    steps = [*as_steps(steps), *(step() for step, asked in ((Align, align), (Warp, warp)) if asked)]
    workers = Workers(threads, cluster, progress)
    data = AttackedTraces(first_traces(source, traces), steps, window=window, workers=workers)

    point = None
    leakage: LeakageModel | None = None
    if predict is None:
        refuse_others({"guesses": guesses}, (), "an attack without predict")
        point = attack_point(data, cipher, round, decrypt)
        require_one_key(data)
        bitsliced = point.cipher.bitsliced
        model = model or ("bits" if bitsliced or distinguisher == "regression" else "weight")
        distinguisher = distinguisher or ("shared" if bitsliced and model == "bits" else None)
        if model == "distance":
            by_bit = distinguisher == "regression" or (distinguisher == "shared" and bitsliced)
            point = replace(point, overwritten=True)
            leakage = _MODELS["bits" if by_bit else "weight"]
    else:
        unused = {"decrypt": decrypt or None, "round": None if round == "first" else round}
        refuse_others(unused, (), "an attack with predict")
        if model == "distance":
            raise InputError("with predict, return the XOR of both values, and use model 'weight'")
    model_name = _name(model or "predict")
    leakage = leakage or (_chosen(model, _MODELS) if model else None)
    distinguisher = distinguisher or "correlation"
    function = None if distinguisher == "information" else _chosen(distinguisher, _DISTINGUISHERS)
    attack = _Attack(data, point, leakage, function, polarity, order, max_distance, search)

    if predict is None:
        rounds, outcome = attack.on_cipher()
    else:
        own = predicted(predict, guesses or _GUESSES, leakage, data.head)
        if function is None and own.predictions > 1:
            raise InputError("with predict, mutual information takes one prediction for each guess")
        rounds, outcome = attack.on_round(own, [])
        outcome |= _check_as_key(data, cipher, outcome["key"])
    names = {"model": model_name, "distinguisher": _name(distinguisher)}
    return _result(data, rounds, outcome | names)


def first_traces(source: Data, count: int | None) -> Data:
    if count is None:
        return source
    if count > len(opened := open_source(source)):
        raise InputError(f"traces is {count:,}, but there are only {len(opened):,}")
    return opened[:count]


_Rounds = list[tuple[Scorer, Scored]]


@dataclass(frozen=True)
class _Attack:
    data: AttackedTraces
    point: AttackPoint | None
    model: LeakageModel | None
    distinguisher: Distinguisher | None
    polarity: int
    order: int
    max_distance: int | None
    search: int

    def on_cipher(self) -> tuple[_Rounds, dict[str, Any]]:
        """The outermost round, and the next if only that can give the rest of the key."""
        assert self.point is not None
        rounds, outcome = self.on_round(self._hypothesis(None), [])
        if outcome["verified"] is None and self.point.two_rounds:
            return self.on_round(self._hypothesis(rounds[0][1].guesses.best), rounds)
        return rounds, outcome

    def on_round(self, own: Hypothesis, earlier: _Rounds) -> tuple[_Rounds, dict[str, Any]]:
        for scorer in self._scorers(own, inner=bool(earlier)):
            rounds = [*earlier, (scorer, scorer.score(self.data))]
            scores = np.vstack([scored.guesses.scores for _, scored in rounds])
            again = partial(self._again, [scorer for scorer, _ in rounds])
            outcome = conclude(self.data, self.point, scores, self.search, again=again)
            if outcome["verified"]:
                break
        return rounds, outcome

    def _hypothesis(self, outer: Array | None) -> Hypothesis:
        assert self.point is not None
        assert self.model is not None
        return modelled(self.point if outer is None else self.point.inner(outer), self.model)

    def _scorers(self, own: Hypothesis, inner: bool) -> Iterable[Scorer]:
        data, point, width = self.data, self.point, self.data.window[1] - self.data.window[0]
        tries = own.guesses * own.predictions * width
        if self.order == 2:
            tries *= min(pair_distance(width, self.max_distance), width)
        scorer = Scorer(own, self.distinguisher, self.polarity, data.workers.threads, tries)
        if point and point.paired:
            scorer = replace(scorer, most_columns=_DISTANCE_COLUMNS)
        if self.order == 1:
            return [scorer]
        whole = point and (inner or point.searchable) and KeySearch.among(point.cipher, data.head)
        return promising_pairs(
            data,
            scorer,
            self.max_distance,
            from_end=bool(point and point.round == "last"),
            together=bool(point and point.cipher.bitsliced),
            checkable=bool(whole),
        )

    def _again(self, scorers: list[Scorer], data: AttackedTraces) -> Floats:
        """At order 2 the pairs stay those that all traces showed."""
        found = [scorers[0].score(data).guesses]
        for inner in scorers[1:]:
            found.append(
                replace(inner, hypothesis=self._hypothesis(found[0].best)).score(data).guesses
            )
        return np.vstack([guesses.scores for guesses in found])


def _check_as_key(data: AttackedTraces, cipher: str | Cipher | None, key: bytes) -> dict[str, Any]:
    """A user's guesses may be the key's bytes. If they are not, they need not be wrong."""
    if cipher is None and data.info.cipher not in cipher_names():
        return {}
    model = cipher_model(cipher or data.info.cipher)
    keys, row = KeySearch.among(model, data.head), np.frombuffer(key, np.uint8)
    if keys is None or len(row) != model.key_size or keys.first_fit(row[None]) is None:
        return {}
    return {"verified": True, "keys_tried": 1, "_matches": (keys.matches(row), keys.pairs)}


def _result(data: AttackedTraces, rounds: _Rounds, fields: dict[str, Any]) -> CpaResult:
    scorers, found = zip(*rounds, strict=True)
    traces = distinct = found[0].guesses.traces
    warnings, settled, ghosts = [], list[Array | None](), None
    if not fields["verified"]:
        copies = data.duplicates()
        warnings = _alignment_warnings(data) + copies.doubts
        warnings += shorter_key_warnings(fields["_point"], fields["scores"].argmax(axis=1))
        distinct = max(int(traces / copies.repeats), min(traces, 4))
        settled = [scorer.settled(scored, data.head, distinct) for scorer, scored in rounds]
        ghosts = np.concatenate([scorer.ghosts(scored, data) for scorer, scored in rounds])
    sure = [each for each in settled if each is not None]

    def in_window(pick: Callable[[Scored], Any]) -> Floats:
        return np.vstack([_spread_out(pick(each), each.samples, data.window) for each in found])

    def each_guess(part: int) -> tuple[Array, Floats]:
        depth, own = divmod(part, scorers[0].hypothesis.parts)
        scorer: Scorer = scorers[depth]
        return scorer.curves(data, own)

    pairs = [
        each.pairs[np.abs(each.guesses.correlations).argmax(axis=1)]
        for each in found
        if each.pairs is not None
    ]
    return CpaResult(
        **fields,
        traces=traces,
        correlations=in_window(lambda each: each.guesses.correlations),
        differences=None if found[0].differences is None else in_window(lambda e: e.differences),
        pairs=np.vstack(pairs) if pairs else None,
        window=data.window,
        noise_peak=max(scorer.noise(scored, distinct) for scorer, scored in rounds),
        warnings=warnings,
        _settled=np.concatenate(sure) if sure else None,
        _ghosts=ghosts,
        _each_guess=each_guess,
    )


def _spread_out(values: Floats, samples: Array, window: Window) -> Floats:
    """(parts, columns) values at their samples in the window, and 0 elsewhere."""
    curves = np.zeros((len(values), window[1] - window[0]))
    for curve, found in zip(curves, values, strict=True):
        # Of pairs that start at the same sample, the strongest is written last.
        rising = np.argsort(np.abs(found))
        curve[samples[rising] - window[0]] = found[rising]
    return curves


def _alignment_warnings(data: AttackedTraces) -> list[str]:
    head, (start, stop) = data.head.take(slice(COMPARED_TRACES)), data.window
    traces = [trace[:n][start:stop] for trace, n in zip(head.traces, head.lengths, strict=True)]
    warning = misalignment(dict(enumerate(traces)), start)
    return [warning] if warning else []


def _name(choice: str | Callable[..., Any]) -> str:
    return getattr(choice, "__name__", "custom") if callable(choice) else choice


def _chosen(choice: str | _Function, known: Mapping[str, _Function]) -> _Function:
    return choice if callable(choice) else known[choice]
