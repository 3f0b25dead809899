"""`compare`: the cost of some targets beside what each test and attack needs against them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import median_high
from typing import Any

from fantomlab._analysis import AttackPoint, PairTTest, TTest, decide
from fantomlab._assessment.attacks.cache import cache_attack
from fantomlab._assessment.attacks.first_round import FirstRound
from fantomlab._assessment.attacks.profiled import profile
from fantomlab._assessment.attacks.race import Race, run_races
from fantomlab._assessment.attacks.share_weights import ShareWeights
from fantomlab._assessment.attacks.streamed import (
    PAIR_DISTANCE,
    LeakingPairs,
    StreamedAttack,
    StreamedCpa,
    StreamedTemplates,
)
from fantomlab._assessment.constant_time.timing import timing
from fantomlab._assessment.inspect.comparison import Comparison, Row
from fantomlab._assessment.inspect.cost import cost
from fantomlab._capture import TargetName, choose_seed, load_image
from fantomlab._catalogue import LS_DESIGNS
from fantomlab._core import (
    MODEL_REVISION,
    InputError,
    Verdict,
    check_flag,
    check_whole,
    dated,
    progress_bar,
)
from fantomlab._datasets import Batch
from fantomlab._options import EmulatorOptions, declared, settle

_DEFAULT_NOISE = declared(EmulatorOptions)["noise"].default
_FIRST_COUNT, _FIRST_PROFILED_COUNT = 50, 3
_WIDTH_FOR_ALL_PAIRS = 1024
_FEWEST_KNOWN, _KNOWN_FOR_PAIRS, _MOST_KNOWN = 2048, 8192, 32_768
_TIMINGS = 1000
_CACHE_ATTACK: dict[str, Any] = {"line_bytes": 16, "encryptions": 4, "search_bits": 0}

_Leaks = dict[tuple[float, int], int]
"""By noise level and order, the traces after which a test found a leak."""


@dated
def compare(
    targets: Sequence[TargetName],
    *,
    shares: Sequence[int] = (2,),
    noise: Sequence[float] = (_DEFAULT_NOISE,),
    traces: int = 12_800,
    keys: int = 3,
    seed: int | None = None,
    progress: bool = True,
    profiled: bool = False,
    **options: Any,
) -> Comparison:
    """Measure each target on the emulator, masked ones with each count of `shares`.

    Tests and attacks see the trace up to the end of round 1, less the mask generator, and at most
    4,096 cycles. They try at `traces`, half as many, a quarter and so on; a count in the result is
    the first that sufficed. Order 2 tests all pairs of the first 1,024 samples, and later ones up
    to 256 apart. The key is sought by first-order CPA, and if the target is masked also by
    second-order CPA. `profiled` adds attacks that learn from other keys, with the masks known.
    Where one round does not give the key, as in AES-256, the first round key stands for it.

    Up to `keys` keys are attacked. An attack gets only one if its test found no leak and it came
    nowhere near that key. Past the third, none is begun once they have taken 10,000,000 traces.
    The cache attacker sees the 16-byte line of each look-up in four encryptions. `options` choose
    the build.
    """
    check_whole("traces", traces, 2 * _FIRST_COUNT)
    check_whole("keys", keys, 1)
    check_flag("profiled", profiled)
    for level in noise:
        settle(EmulatorOptions, {"noise": level})
    if isinstance(targets, str) or not (targets and shares and noise):
        raise InputError("targets, shares and noise must be lists, each with at least one entry")
    seed = choose_seed(seed)
    builds = []
    for target in targets:
        masked = load_image(target, options).signature.masked
        variations = [{"shares": count} for count in shares] if masked else [{}]
        builds += [(target, options | variation) for variation in variations]
    rows: list[Row] = []
    with progress_bar(progress, "compare", len(builds), unit="targets") as bar:
        for target, build in builds:
            rows += _measure(target, build, noise, traces, keys, seed, profiled)
            bar.update()
    model = str(options.get("model") or declared(EmulatorOptions)["model"].default)
    return Comparison(
        rows=rows, traces=traces, seed=seed, model=model, model_revision=MODEL_REVISION
    )


def _measure(
    target: TargetName,
    build: dict[str, Any],
    noise: Sequence[float],
    traces: int,
    keys: int,
    seed: int,
    profiled: bool,
) -> Iterator[Row]:
    source = FirstRound(target, build, seed)
    price = cost(target, operation="encrypt", **build)
    times = timing(target, measurements=_TIMINGS, seed=seed, progress=False, **build)
    cache_bits = None
    if source.image.cipher in LS_DESIGNS:
        cache_bits = cache_attack(target, seed=seed, **_CACHE_ATTACK, **build).key_bits
    leaks = _traces_to_detection(source, noise, _halvings(traces, _FIRST_COUNT))

    known = source.known(min(max(traces, _FEWEST_KNOWN), _MOST_KNOWN))
    by_cpa = list(_cpa_races(source, known, noise, traces, leaks))
    by_profile = [
        _profiled_race(source, known if profiled else None, level, traces, leaks) for level in noise
    ]
    del known
    run_races(source, [*by_cpa, *by_profile], keys)
    for level, plain, learnt in zip(noise, by_cpa, by_profile, strict=True):
        yield Row(
            target=source.image.name,
            shares=price.shares,
            noise=level,
            cycles=price.cycles,
            flash_bytes=price.flash_bytes,
            random_bytes=price.random_bytes,
            timing=times.verdict,
            cache_bits=cache_bits,
            first_order=leaks.get((level, 1)),
            second_order=leaks.get((level, 2)),
            to_key=tuple(plain.needed),
            key_order=(2 if "order 2" in plain.winners else 1) if plain.winners else None,
            samples=len(source.samples),
            key_rank_bits=median_high(plain.ranks) if plain.ranks else None,
            profiled=tuple(learnt.needed),
            profiled_by=max(learnt.winners, key=learnt.winners.count, default=None),
            profiled_rank_bits=median_high(learnt.ranks) if learnt.ranks else None,
        )


def _halvings(most: int, least: int) -> list[int]:
    return [most >> k for k in reversed(range((most // least).bit_length()))]


def _pair_tests(width: int) -> list[PairTTest]:
    """All pairs at the start, and near ones from there on: all of them would be too slow."""
    tests = [PairTTest((0, min(width, _WIDTH_FOR_ALL_PAIRS)), threads=1)]
    if width > _WIDTH_FOR_ALL_PAIRS:
        rest = _WIDTH_FOR_ALL_PAIRS - PAIR_DISTANCE, width
        tests.append(PairTTest(rest, max_distance=PAIR_DISTANCE, threads=1))
    return tests


def _traces_to_detection(source: FirstRound, noise: Sequence[float], counts: list[int]) -> _Leaks:
    tests: dict[float, dict[int, Sequence[TTest | PairTTest]]] = {
        level: {1: [TTest(threads=1)], 2: _pair_tests(len(source.samples))} for level in noise
    }
    schedule, leaks = source.schedule("fixed-vs-random"), {}
    source.whole_calls(schedule)
    for done, count in zip([0, *counts], counts, strict=False):
        for batch in source.read(schedule, range(done, count)):
            for level, by_order in tests.items():
                traces = source.measured(batch, level, source.samples).traces
                for test in chain(*by_order.values()):
                    test.update(traces, batch.fields["groups"])
        for level, by_order in tests.items():
            for order, parts in list(by_order.items()):
                results = [test.compute() for test in parts]
                if decide(results, looks=len(counts)).verdict == Verdict.LEAK:
                    leaks[level, order] = count
                    del by_order[order]
        if not (tests := {level: left for level, left in tests.items() if left}):
            break
    return leaks


def _cpa_races(
    source: FirstRound, known: Batch, noise: Sequence[float], traces: int, leaks: _Leaks
) -> Iterator[Race]:
    point, masked = AttackPoint(source.cipher), source.image.signature.masked
    pairs = LeakingPairs(point, known.take(slice(_KNOWN_FOR_PAIRS))) if masked else None
    for level in noise:
        attacks: list[StreamedAttack] = [StreamedCpa(point, source.samples)]
        if pairs:
            samples, places = pairs.best(level)
            means = source.measured(known, level, samples).traces.mean(axis=0)
            attacks.append(StreamedCpa(point, samples, places, means))
        yield Race(
            noise=level,
            counts=_halvings(traces, _FIRST_COUNT),
            attacks=attacks,
            unpromising=[a for order, a in enumerate(attacks, 1) if (level, order) not in leaks],
        )


def _profiled_race(
    source: FirstRound, known: Batch | None, level: float, traces: int, leaks: _Leaks
) -> Race:
    """Without `known` traces, nothing takes part."""
    cipher, masked = source.cipher, source.image.signature.masked
    attacks: list[StreamedAttack] = []
    if known is not None:
        known = source.measured(known, level, source.samples)
        if not masked or (level, 1) in leaks:  # templates see only the first order
            learnt = profile(known, cipher=cipher, threads=1)
            if not (masked and learnt._learnt_nothing):
                attacks.append(StreamedTemplates(learnt))
        if masked and cipher.key_size == cipher.block_size:
            attacks.append(ShareWeights(AttackPoint(cipher), known))
    leaking = (level, 1) in leaks or (level, 2) in leaks
    counts = _halvings(traces, _FIRST_PROFILED_COUNT)
    return Race(noise=level, counts=counts, attacks=attacks, unpromising=[] if leaking else attacks)
