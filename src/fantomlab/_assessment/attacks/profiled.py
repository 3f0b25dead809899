"""Profiled attacks: learn a device's leakage from traces with known keys, then attack others."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fantomlab._analysis import (
    AttackPoint,
    LeakageModel,
    Relevance,
    RoundModel,
    RoundProfile,
    Step,
    Stepped,
    TemplateModel,
    Templates,
    Window,
    combine_shares,
    each_bit,
    hamming_weight,
    perceived_information,
    points_of_interest,
    round_points,
    sbox_output,
)
from fantomlab._assessment.attacks.result import AttackResult, conclude
from fantomlab._assessment.attacks.source import AttackedTraces, filled
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.inputs import Data, cipher_model, open_source
from fantomlab._ciphers import Cipher, LsDesign
from fantomlab._core import (
    Array,
    Floats,
    InputError,
    Result,
    check_threads,
    spans,
)
from fantomlab._datasets import Batch, Info
from fantomlab._options import DEFAULT_SEARCH, AttackOptions, ProfileOptions, check_keywords

_MODELS = {"value": None, "weight": hamming_weight, "bits": each_bit}
_FEWEST_TRACES = 20
_MOST_HELD_OUT = 1000
_TRACES_PER_CLASS = 20
_TRACES_PER_POINT = 10
_MOST_POINTS = 256
_SAMPLES_PER_PASS = 4096
_TRACES_TO_FIND_A_ROUND = 8192
_ROWS_PER_PASS = 256


@dataclass(frozen=True)
class _Labels:
    """The values that are profiled, and how they follow from a guess."""

    point: AttackPoint
    method: str

    def table(self) -> Array:
        """(guesses, known values) the label of an attacked trace."""
        if self.method == "templates":
            return self.point.table()
        return sbox_output(np.arange(len(self.point.cipher.sbox)))

    def known(self, batch: Batch) -> Array:
        blocks = batch.required(self.point.needs, "a profiled attack")
        if self.method == "shares":
            return self.point.cipher.to_sbox_values(blocks)
        return self.point.values(blocks, batch.tweaks)

    def secret(self, batch: Batch) -> Array:
        """(n, S-boxes) labels of profiling traces."""
        guesses = self.point.guesses(batch.required("keys", "profiling"))
        return np.asarray(self.table()[guesses, self.known(batch)], np.uint8)

    def profiled(self, batch: Batch) -> Array:
        """`secret`, or (n, shares * S-boxes) its shares."""
        if self.method != "shares":
            return self.secret(batch)
        if batch.plaintext_shares is None or batch.key_shares is None:
            raise InputError(
                "profiling on shares needs the shares of plaintext and key, and these traces "
                "have none; capture them from a masked target, or use method 'templates'"
            )
        shares = self.point.cipher.to_sbox_values(batch.plaintext_shares ^ batch.key_shares)
        return shares.reshape(len(batch), -1)

    def posteriors(self, model: TemplateModel | RoundModel, traces: Array) -> Floats:
        """(S-boxes, traces, labels) logs."""
        logs = model.log_probabilities(traces)
        if self.method != "shares":
            return logs
        cipher = self.point.cipher
        parts = cipher.to_sbox_values(np.zeros(cipher.block_size, np.uint8)).size
        return combine_shares(logs.reshape(-1, parts, *logs.shape[1:]))


@dataclass(frozen=True)
class Rescale(Step):
    """From one capture's converter codes to another's."""

    gain: float
    offset: float

    def apply(self, traces: Array, lengths: Array) -> Stepped:
        return Stepped(traces * self.gain + self.offset, lengths)


def _units(info: Info) -> tuple[float, float] | None:
    return None if info.scale is None or info.offset is None else (info.scale, info.offset)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ProfiledResult(AttackResult):
    """`scores` are natural logarithms of likelihoods."""

    profile: "Profile"

    _figure = "plot_scores"
    _json = "profile"

    def _method(self) -> str:
        return str(self.profile)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Profile(Result):
    """What was learnt about a device."""

    method: str
    model: str
    points: list[Array]
    """The samples that are used, for each profiled variable."""
    perceived_information: Floats
    """(S-boxes,) bits that one held-out trace gave about each; at most 8."""
    standard_error: Floats
    traces: int
    source: str
    _labels: _Labels
    _fitted: TemplateModel | RoundModel
    _steps: list[Step]
    _units: tuple[float, float] | None

    _figure = "plot_information"
    _json = "method model traces source perceived_information standard_error"

    def attack(
        self, source: Data, *, search: int = DEFAULT_SEARCH, progress: bool = False
    ) -> ProfiledResult:
        """Recover the key of other traces of the same code, preprocessed as the profiled ones."""
        check_keywords(AttackOptions, locals())
        raw = open_source(source)
        steps, ours, theirs = self._steps, self._units, _units(raw.info)
        if ours and theirs and ours != theirs:
            steps = [Rescale(theirs[0] / ours[0], (theirs[1] - ours[1]) / ours[0]), *steps]
        data = AttackedTraces(raw, steps, fitted=True, workers=Workers(progress=progress))
        labels, model, samples = self._labels, self._fitted, np.unique(np.concatenate(self.points))
        if (named := raw.info.cipher) not in (None, labels.point.cipher.name):
            raise InputError(f"the profile is of {labels.point.cipher.name}, not of {named}")
        if samples[-1] >= data.samples:
            raise InputError(
                f"the profile uses sample {samples[-1]}, but these traces have {data.samples}; "
                "profile the same code with the same settings"
            )
        table, count = labels.table(), 0
        scores = np.zeros((len(self.perceived_information), len(table)))
        for batch in data.batches("attack"):
            traces, values = filled(batch, samples, data.filler), labels.known(batch)
            count += len(batch)
            if isinstance(model, RoundModel):
                scores = model.propagate(traces, values, scores)
                continue
            for rows in spans(len(batch), _ROWS_PER_PASS):
                logs = labels.posteriors(model, traces[rows])
                scores += np.take_along_axis(logs, table.T[values[rows].T], axis=2).sum(axis=1)
        outcome = conclude(data, labels.point, scores, search)
        return ProfiledResult(**outcome, traces=count, profile=self)

    def _more_json(self) -> dict[str, Any]:
        return {"points": [len(points) for points in self.points]}

    def __str__(self) -> str:
        bits = self.perceived_information
        return (
            f"method '{self.method}', model '{self.model}', profiled on {self.traces:,} "
            f"{self.source} traces\n  perceived information {bits.min():.3f} to {bits.max():.3f} "
            f"bits a trace and S-box (standard error {self.standard_error.max():.3f})"
        )


def profile(
    source: Data,
    *,
    method: str = "templates",
    cipher: str | Cipher | None = None,
    round: str = "first",
    model: str | LeakageModel | None = None,
    points: int | None = None,
    window: Window | None = None,
    steps: Sequence[Step] = (),
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> Profile:
    """Learn the leakage of traces whose keys are recorded, and best drawn afresh for each trace.

    `method` is "templates" (of each S-box), "shares" (templates of each share of the first key
    addition, for masked targets) or "propagation" (belief propagation, for LS-designs). A
    template's `model` is "value" (a mean for each value; the default from 5,120 traces), "weight"
    or "bits". `points` limits the samples of each template, which are chosen by SNR. The first
    fifth of the traces, at most 1,000, measures the perceived information before it is learnt from.
    """
    check_keywords(ProfileOptions, locals())
    check_threads(threads)
    data = AttackedTraces(
        source, steps, window=window, secrets=True, workers=Workers(threads, cluster, progress)
    )
    target = cipher_model(cipher or data.info.cipher)
    labels = _Labels(AttackPoint(target, round), method)
    if method != "templates" and round != "first":
        raise InputError(f"method '{method}' attacks the first round only; use 'templates'")
    if data.count < _FEWEST_TRACES:
        raise InputError(f"profiling needs at least {_FEWEST_TRACES} traces, not {data.count}")
    keys = data.head.required("keys", "profiling")
    if target.bitsliced and method != "shares" and (keys == keys[0]).all():
        logging.getLogger(__name__).warning(
            "the profiling traces share one key, so the plaintext's own leakage will be taken for "
            "the S-box's; capture them with random keys"
        )
    held = min(data.count // 5, _MOST_HELD_OUT)
    most = min((data.count - held) // _TRACES_PER_POINT, _MOST_POINTS)
    most = most if points is None else int(points)

    new: Callable[[], Any]
    if method == "propagation":
        if not isinstance(target, LsDesign) or model is not None:
            raise InputError("method 'propagation' is for LS-designs, and takes no model")
        name, chosen = "wires", [_round_points(data, target, labels, held, most)]
        samples = chosen[0]
        new = partial(RoundProfile, target, np.arange(len(samples)))
    else:
        classes = len(target.sbox)
        if model is None:
            plenty = data.count >= _TRACES_PER_CLASS * classes and method == "templates"
            fewer_classes = "bits" if target.bitsliced else "weight"
            model = "value" if plenty else fewer_classes
        name = getattr(model, "__name__", "custom") if callable(model) else model
        basis = model if callable(model) else _MODELS[model]
        relevance = partial(Relevance, classes, basis, threads)
        chosen = _template_points(data, relevance, labels, held, most)
        samples = np.unique(np.concatenate(chosen))
        places = [np.searchsorted(samples, own) for own in chosen]
        new = partial(Templates, places, classes=classes, model=basis)

    feed = partial(_feed, labels, samples, data.filler)
    learner = data.fold("profiling", new, feed, held)
    unseen = data.load("validation", held)
    fitted, traces = learner.compute(), filled(unseen, samples, data.filler)
    logs = [labels.posteriors(fitted, traces[rows]) for rows in spans(len(traces), _ROWS_PER_PASS)]
    bits, errors = perceived_information(np.concatenate(logs, axis=1), labels.secret(unseen))
    feed(learner, unseen)
    return Profile(
        method=method,
        model=name,
        points=chosen,
        perceived_information=bits,
        standard_error=errors,
        traces=learner.traces,
        source=data.info.source,
        _labels=labels,
        _fitted=learner.compute(),
        _steps=list(data.view.steps),
        _units=_units(data.raw.info),
    )


def _feed(labels: _Labels, samples: Array, filler: Array, learner: Any, batch: Batch) -> None:
    learner.update(filled(batch, samples, filler), labels.profiled(batch))


def _template_points(
    data: AttackedTraces, new: Callable[[], Relevance], labels: _Labels, held: int, most: int
) -> list[Array]:
    window, pieces = np.arange(*data.window), []
    for span in spans(len(window), _SAMPLES_PER_PASS):
        feed = partial(_feed, labels, window[span], data.filler)
        pieces.append(data.fold("SNR", new, feed, held).compute(len(window)))
    snr, significant = (np.hstack(arrays) for arrays in zip(*pieces, strict=True))
    return [window[own] for own in points_of_interest(snr, significant, most)]


def _round_points(
    data: AttackedTraces, cipher: LsDesign, labels: _Labels, held: int, most: int
) -> Array:
    window, traces, inputs = np.arange(*data.window), [], []
    for batch in data.batches("SNR", held, held + _TRACES_TO_FIND_A_ROUND):
        traces.append(filled(batch, window, data.filler))
        inputs.append(labels.secret(batch))
    return np.asarray(window[round_points(cipher, np.vstack(traces), np.vstack(inputs), most)])
