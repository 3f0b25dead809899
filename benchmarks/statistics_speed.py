"""Speed of the statistics beside SCALib and scared, on int16 traces in memory.

python benchmarks/statistics_speed.py [--traces N] [--only NAME]
"""

import argparse
import contextlib
import io
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scared
from scalib import attacks, metrics

from fantomlab._core.arrays import Array
from fantomlab._core.threads import in_threads, spans, usable_cores
from fantomlab.analysis import CPA, SNR, PairTTest, TTest, hamming_weight, sbox_output
from fantomlab.ciphers import get_cipher

PAIR_WINDOW = 500
SBOX = get_cipher("aes128").sbox
Run = Callable[["Data"], Array]


@dataclass(frozen=True)
class Data:
    traces: Array
    groups: Array
    labels: Array

    @classmethod
    def random(cls, count: int, samples: int) -> "Data":
        rng = np.random.default_rng(0)
        return cls(
            rng.integers(0, 1024, (count, samples), np.int16),
            rng.integers(0, 2, count, np.uint16),
            rng.integers(0, 256, (count, 16), np.uint16),
        )

    def head(self, count: int) -> "Data":
        return Data(self.traces[:count], self.groups[:count], self.labels[:count])


def computed(accumulator: Any, *arrays: Array, **options: Any) -> Any:
    accumulator.update(*arrays)
    return accumulator.compute(**options)


def our_ttest(order: int, data: Data) -> Array:
    return np.asarray(computed(TTest(order), data.traces, data.groups, textbook=True).t)


def scalib_ttest(order: int, data: Data) -> Array:
    test = metrics.Ttest(order)
    test.fit_u(data.traces, data.groups)
    return np.asarray(test.get_ttest())


def scared_ttest(data: Data) -> Array:
    # scared takes the groups as two sets. The halves of the array spare it the cost of sorting.
    sets = [scared.traces.read_ths_from_ram(half) for half in np.array_split(data.traces, 2)]
    test = scared.TTestAnalysis()
    test.run(scared.TTestContainer(*sets))
    return np.asarray(test.result)


def our_pairs(passes: int, data: Data) -> Array:
    means = computed(TTest(), data.traces, data.groups).means if passes == 2 else None
    t = computed(PairTTest((0, PAIR_WINDOW), means=means), data.traces, data.groups).t
    return np.asarray(t[np.triu_indices(PAIR_WINDOW, 1)])


def scalib_pairs(data: Data) -> Array:
    test = metrics.MTtest(2, np.array(np.triu_indices(PAIR_WINDOW, 1), np.uint32))
    test.fit_u(data.traces, data.groups)
    return np.asarray(test.get_ttest())


def our_snr(variables: int, data: Data) -> Array:
    return np.asarray(computed(SNR(), data.traces, data.labels[:, :variables]).snr)


def scalib_snr(variables: int, data: Data) -> Array:
    snr = metrics.SNR(256)
    snr.fit_u(data.traces, np.ascontiguousarray(data.labels[:, :variables]))
    return np.asarray(snr.get_snr())


def scared_snr(variables: int, data: Data) -> Array:
    snr = scared.SNRDistinguisher(range(256))
    return np.asarray(computed(snr, data.traces, data.labels[:, :variables].astype(np.uint8)))


def our_cpa(data: Data) -> Array:
    return np.asarray(computed(CPA(sbox_output(SBOX)), data.traces, data.labels).scores)


def scalib_cpa(data: Data) -> Array:
    attack = attacks.Cpa(256, attacks.Cpa.Xor)
    attack.fit_u(data.traces, data.labels)
    model = np.empty((16, 256, data.traces.shape[1]))
    model[:] = hamming_weight(SBOX)[0, :, None]
    return np.asarray(np.abs(attack.get_correlation(model)).max(axis=2) ** 2)


def scared_cpa(data: Data) -> Array:
    values = scared.aes.selection_functions.encrypt.FirstSubBytes()(
        plaintext=data.labels.astype(np.uint8)
    )
    return np.asarray(
        computed(scared.CPADistinguisher(), data.traces, scared.HammingWeight()(values))
    )


@dataclass(frozen=True)
class Row:
    name: str
    ours: Run
    scalib: Run
    scared: Run | None = None
    scared_share: float = 1.0
    """The part of the traces that scared is timed on, where it is slow."""
    samples: int | None = None
    tolerance: float = 1e-3
    """SCALib omits Bessel's correction, and its CPA assumes exactly uniform plaintexts."""


ROWS = [
    Row("t-test, order 1", partial(our_ttest, 1), partial(scalib_ttest, 1), scared_ttest),
    Row("t-test, orders 1 to 2", partial(our_ttest, 2), partial(scalib_ttest, 2)),
    Row("t-test, orders 1 to 3", partial(our_ttest, 3), partial(scalib_ttest, 3)),
    Row(
        f"pairs of {PAIR_WINDOW} samples, stored (two passes)",
        partial(our_pairs, 2),
        scalib_pairs,
        samples=PAIR_WINDOW,
    ),
    Row(
        f"pairs of {PAIR_WINDOW} samples, streamed (one pass)",
        partial(our_pairs, 1),
        scalib_pairs,
        samples=PAIR_WINDOW,
    ),
    Row("SNR, 1 byte", partial(our_snr, 1), partial(scalib_snr, 1), partial(scared_snr, 1), 0.1),
    Row(
        "SNR, 16 bytes",
        partial(our_snr, 16),
        partial(scalib_snr, 16),
        partial(scared_snr, 16),
        0.1,
    ),
    Row("CPA, 16 x 256 guesses", our_cpa, scalib_cpa, scared_cpa, 0.1, tolerance=0.1),
]


def best_time(run: Run, data: Data) -> tuple[float, Array]:
    """The best of up to five runs; fewer once three seconds are spent."""
    times: list[float] = []
    with contextlib.redirect_stdout(io.StringIO()):
        run(data.head(1500))  # compiles
        while len(times) < 5 and sum(times) < 3:
            start = time.perf_counter()
            result = run(data)
            times.append(time.perf_counter() - start)
    return min(times), result


def read_memory(data: Data) -> Array:
    blocks = [data.traces[rows] for rows in spans(len(data.traces), 2000)]
    return np.array(list(in_threads(np.max, blocks, None, data.traces.size)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text")
    options = parser.parse_args()
    data = Data.random(options.traces, options.samples)
    bandwidth = data.traces.size / best_time(read_memory, data)[0]
    print(
        f"{options.traces:,} x {options.samples:,} int16 on {usable_cores()} cores, "
        f"in 10^6 samples a second, with the final computation. "
        f"Reading memory: {bandwidth / 1e6:,.0f}.\n\n"
        "| Statistic | fantomlab | Of bandwidth | SCALib | Ratio | scared | Ratio |\n"
        "|---|---|---|---|---|---|---|"
    )
    for row in ROWS:
        if options.only not in row.name:
            continue
        given = Data(np.ascontiguousarray(data.traces[:, : row.samples]), data.groups, data.labels)
        (ours, found), (theirs, expected) = best_time(row.ours, given), best_time(row.scalib, given)
        np.testing.assert_allclose(found, expected, rtol=row.tolerance, atol=1e-9)
        speed = given.traces.size / ours
        cells = [row.name, f"{speed / 1e6:,.0f}", f"{speed / bandwidth:.1%}"]
        cells += [f"{given.traces.size / theirs / 1e6:,.1f}", f"{theirs / ours:.1f}"]
        cells += ["-", "-"]
        if row.scared:
            part = given.head(int(options.traces * row.scared_share))
            peer = part.traces.size / best_time(row.scared, part)[0]
            cells[-2:] = f"{peer / 1e6:,.1f}", f"{speed / peer:.1f}"
        print(f"| {' | '.join(cells)} |", flush=True)
    print("\nscared's SNR and CPA ran on a tenth of the traces. Each result matched SCALib's.")


if __name__ == "__main__":
    main()
