"""What the viewer draws of each source and result, and how their samples come to one axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from fantomlab._analysis import SnrResult, Window, recorded_places, sample_numbers
from fantomlab._assessment import Assessment, CpaResult, Explanation, TvlaResult, open_source
from fantomlab._capture import TargetName
from fantomlab._core import Array, Floats, InputError, Regions, plural
from fantomlab._datasets import Recorded
from fantomlab._report.figures.envelope import Envelope
from fantomlab._report.figures.traces import (
    Chosen,
    chosen_rows,
    trace_label,
    traces_title,
    value_label,
)
from fantomlab._report.viewer.images import NoLineError
from fantomlab._report.viewer.replay import (
    FittedReplayer,
    Playback,
    Player,
    Replayer,
    assessed,
    explained,
    refuse_moved,
    took_one_path,
)

_MOST_CURVES = 32
_BINS, _POINTS_A_PANEL = 600, 12_000
"""Two strokes a bin fill a notebook's width."""


@dataclass
class ShownCurve:
    label: str
    envelope: Envelope
    player: Player | None = None
    """None for a curve that is neither emulated nor laid over code."""


@dataclass(kw_only=True)
class Panel:
    title: str
    quantity: str
    curves: list[ShownCurve]
    source: str
    steps: Sequence[Mapping[str, Any]] | None = ()
    """None if only `numbers` is known of them."""
    numbers: str | None = None
    """How its sample numbers relate to the recorded ones, if they differ."""
    levels: Sequence[float] = ()
    """Thresholds."""
    regions: Regions = ()
    blamed: dict[int, list[str]] = field(default_factory=dict)
    """What an assessment found at some samples."""
    replayer: Replayer | FittedReplayer | None = None
    revision: int | None = None
    """Of the model behind an emulated one."""
    first: float = 0
    stride: float = 1
    """Its sample s is drawn at first + stride * s."""

    def __post_init__(self) -> None:
        self.numbers = self.numbers or sample_numbers(self.steps or ())

    @property
    def extent(self) -> Window:
        start = min(curve.envelope.start for curve in self.curves)
        stop = max(curve.envelope.stop for curve in self.curves)
        return int(self.place(start)), int(np.ceil(self.place(stop)))

    def place(self, sample: Any) -> Any:
        return self.first + self.stride * sample

    def sample(self, place: float) -> int:
        return int(np.floor((place - self.first) / self.stride + 1e-6))

    def points(self, curve: ShownCurve, window: Window) -> tuple[Floats, Floats]:
        """With a sample more at each end, so that the line reaches the edges."""
        bins = min(_BINS, _POINTS_A_PANEL // (2 * len(self.curves)))
        start, stop = self.sample(window[0]), self.sample(window[1])
        parts = (start - 1, start), (start, stop), (stop, stop + 1)
        x, y = zip(*(curve.envelope.points(*part, bins) for part in parts), strict=True)
        return self.place(np.concatenate(x).astype(float)), np.concatenate(y)


def panels_of(
    things: Sequence[Any], traces: Chosen, target: TargetName | None, fit: Mapping[str, Any]
) -> list[Panel]:
    """`fit` holds the options with which measured traces are laid over `target`, if they are."""
    if not things:
        raise InputError("view needs something to show: traces, or the result of a test or attack")
    panels = [
        replace(panel, revision=getattr(thing, "model_revision", None))
        for thing in things
        for panel in _panels(thing, traces, target, fit)
    ]
    _share_axis(panels)
    lenders = [panel for panel in panels if panel.replayer]
    if fit and not any(isinstance(panel.replayer, FittedReplayer) for panel in lenders):
        lenders.append(_traces(_attacked(things), 1, target, fit))
    _lend_lines(panels, lenders)
    return panels


def _attacked(things: Sequence[Any]) -> Recorded:
    """The measured traces of an attack that was made in this process."""
    for thing in things:
        attack = thing.attack if isinstance(thing, Assessment) else thing
        if isinstance(attack, CpaResult) and attack._rerun and attack.source != "emulated":
            data = attack._rerun.data.raw
            found = "keys" not in data.fields and attack.cipher and attack._whole
            return data.with_(key=attack.key) if found else data
    raise InputError(
        "model lays measured traces over their code, and none are given; put them beside the "
        "result, or leave model out for emulated traces, which hold their own"
    )


def _panels(
    thing: Any, traces: Chosen, target: TargetName | None, fit: Mapping[str, Any]
) -> list[Panel]:
    if (record := getattr(thing, "record", None)) and not record.has_curves:
        raise InputError(
            f"the record {record.path} keeps no curves, so there is nothing to view; "
            "print it, or run its plan again"
        )
    match thing:
        case Recorded():
            return [_traces(open_source(thing), traces, target, fit)]
        case Explanation():
            return [_explanation(thing, target)]
        case TvlaResult():
            return [_tvla(thing)]
        case CpaResult():
            return [_cpa(thing)]
        case SnrResult():
            return [_snr(thing)]
        case Assessment():
            return _assessment(thing, target)
    raise InputError(
        "view shows traces, and the results of tvla, snr, cpa, assess and explain, or the path of "
        f"one; not {type(thing).__name__}. Wrap arrays with fantomlab.from_arrays"
    )


def _traces(
    data: Recorded, traces: Chosen, target: TargetName | None, fit: Mapping[str, Any]
) -> Panel:
    rows, info = chosen_rows(data, traces), data.info
    if len(rows) > _MOST_CURVES:
        raise InputError(f"traces chooses {len(rows):,}, and view shows at most {_MOST_CURVES}")
    replayer: Replayer | FittedReplayer | None = None
    if info.source == "emulated":
        replayer = Replayer(data, target)
    elif fit and target is not None:
        replayer = FittedReplayer(data, target, fit)
    curves = [
        ShownCurve(
            trace_label(data, row),
            Envelope.of_trace(data, row),
            partial(replayer.trace, row) if replayer else None,
        )
        for row in rows
    ]
    return Panel(
        title=traces_title(data, len(rows)),
        quantity=value_label(data),
        curves=curves,
        source=info.source,
        steps=info.steps,
        replayer=replayer,
    )


def _explanation(explanation: Explanation, target: TargetName | None) -> Panel:
    player = cache(partial(explained, explanation, target))
    return Panel(
        title=str(explanation),
        quantity=explanation._unit,
        curves=[ShownCurve("noise-free trace", Envelope.of(explanation.trace), player)],
        source="emulated",
        steps=explanation._recorded.data.info.steps if explanation._recorded else (),
        regions=explanation.regions(),
    )


def _curves(rows: Mapping[str, Array], start: int, floor: float) -> tuple[list[ShownCurve], str]:
    """With a remark for the title, if infinite values had to be given a height."""
    if len(rows) > _MOST_CURVES:
        stack = np.array(list(rows.values()))
        rows = {f"highest of {len(rows)}": stack.max(0), f"lowest of {len(rows)}": stack.min(0)}
    remark = ""
    if any(np.isinf(row).any() for row in rows.values()):
        top = 1.15 * max(np.abs(row[np.isfinite(row)]).max(initial=floor) for row in rows.values())
        rows = {label: row.clip(-top, top) for label, row in rows.items()}
        remark = f"; infinity is drawn at {top:.3g}"
    return [ShownCurve(label, Envelope.of(row, start)) for label, row in rows.items()], remark


def _tvla(result: TvlaResult, name: str = "") -> Panel:
    rows = {f"order {order}": row for order, row in enumerate(result.t, 1)}
    if result.pair_peaks is not None:
        rows["strongest pair"] = result.pair_peaks
    curves, remark = _curves(rows, result.window[0], result.threshold)
    count = plural(sum(result.traces), f"{result.source} trace")
    return Panel(
        title=f"TVLA of {count}{name}: {result.verdict}{remark}",
        quantity="Welch's t",
        curves=curves,
        source=result.source,
        steps=result.steps,
        levels=(result.threshold, -result.threshold),
    )


def _cpa(result: CpaResult) -> Panel:
    values = result.correlations if result.differences is None else result.differences
    rows = {f"part {part}": row for part, row in enumerate(values)}
    quantity, reach = result._quantity, result.noise_peak
    levels = (reach, -reach) if quantity == "correlation" else (reach,)
    count = plural(result.traces, f"{result.source} trace")
    pairs = ", at one sample of each attacked pair; else 0" if result.order == 2 else ""
    return Panel(
        title=f"Top guess of each part, {count}{pairs}",
        quantity=quantity,
        curves=_curves(rows, result.window[0], 1)[0],
        source=result.source,
        steps=result.steps,
        levels=levels if result.differences is None else (),
    )


def _snr(result: SnrResult) -> Panel:
    levels = [level for level in [float(result.threshold.max())] if np.isfinite(level)]
    rows = {f"variable {number}": row for number, row in enumerate(result.snr)}
    curves, remark = _curves(rows, result.start, max(levels, default=1))
    return Panel(
        title=f"SNR of {result.labels}, {plural(result.traces, f'{result.source} trace')}{remark}",
        quantity="SNR",
        curves=curves,
        source=result.source,
        steps=None if result.sample_numbers else (),
        numbers=result.sample_numbers,
        levels=levels,
    )


def _assessment(result: Assessment, target: TargetName | None) -> list[Panel]:
    panels = [_tvla(run.power, f", {_short(run.name)}") for run in result.runs]
    panels += [_cpa(result.attack)] if result.attack else []
    # Without timing tests the traces were stored ones, which may have been through steps.
    live = bool(result.runs) and all(run.timing for run in result.runs)
    if result.trace is not None:
        curves = [ShownCurve("one trace", Envelope.of(result.trace))]
        steps = result.provenance.get("dataset", {}).get("steps", ())
        title, source = f"{result.target}: one {result.source} trace", result.source
        first = Panel(title=title, quantity="value", curves=curves, source=source, steps=steps)
        panels.insert(0, first)
    if not panels:
        raise InputError(f"this assessment of {result.target} has no curves to view")
    if live and result.source == "emulated":
        player, blamed = cache(partial(assessed, result, target)), _blamed(result)
        for panel in (panel for panel in panels if not panel.steps):
            panel.regions, panel.blamed = result.regions, blamed
            for curve in panel.curves:
                curve.player = player
    return panels


def _blamed(result: Assessment) -> dict[int, list[str]]:
    """A record holds these even if its image is gone."""
    blamed: dict[int, list[str]] = {}
    if took_one_path(result) and not result.provenance.get("bench", {}).get("jitter"):
        for leak in result.leaks:
            for sample in leak.samples:
                text = f" The line was: {leak.source}" if leak.source else ""
                blamed.setdefault(sample, []).append(f"{leak}.{text}")
    return blamed


def _short(name: str) -> str:
    return name if len(name) <= 40 else f"{name[:37]}..."


def _share_axis(panels: list[Panel]) -> None:
    """Samples keep their numbers if all agree on them. Otherwise the recorded ones are used."""
    if len({panel.numbers for panel in panels}) == 1:
        return
    for panel in panels:
        places = None if panel.steps is None else recorded_places(panel.steps)
        if places is None:
            raise InputError(
                f'"{panel.title}" cannot share an axis with the rest: {panel.numbers}. View it '
                "alone, or beside fantomlab.preprocess(data, steps) with the same steps"
            )
        panel.first, panel.stride = places


def _lend_lines(panels: list[Panel], lenders: list[Panel]) -> None:
    """A test or an attack does not know its image, but the one like source beside it does."""
    for panel in panels:
        alike = [each for each in lenders if each.source == panel.source]
        if alike or panel.source == "emulated":
            for curve in panel.curves:
                curve.player = curve.player or cache(partial(_borrowed, panel, alike))


def _borrowed(panel: Panel, lenders: list[Panel]) -> Playback:
    if len(lenders) != 1:
        raise NoLineError("a result does not know its image; view it beside its one set of traces")
    lender = lenders[0]
    assert lender.replayer
    if panel.revision not in (None, lender.revision):
        raise NoLineError(
            f"this result is of model revision {panel.revision}, and the traces beside it of "
            f"revision {lender.revision}; view it beside its own traces"
        )
    if panel.steps is None:
        raise NoLineError("this result was preprocessed; click on a recorded trace")
    # Steps that both have been through move neither against the other.
    ours, others = list(panel.steps), list(lender.steps or ())
    while ours and others and ours[0] == others[0]:
        del ours[0], others[0]
    refuse_moved(ours + others)
    own, theirs = (recorded_places(steps) or (0, 1) for steps in (ours, others))
    playback = lender.replayer.together
    return replace(playback, shift=playback.shift + int(own[0] - theirs[0]))
