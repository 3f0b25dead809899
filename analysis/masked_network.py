"""A neural network against 2-share Fantomas, beside templates, on emulated traces.

python analysis/masked_network.py        (needs the extra `learn`; written for scikit-learn 1.9)

The first four profiles get traces, plaintexts and keys, and never a share or a mask seed.
Their window is all that precedes round 1 in the code. The `value` model has no transitions, so no
single sample leaks. The last row, which does learn from the shares, shows what knowing them adds.
"""

import warnings
from functools import partial
from typing import Any

import numpy as np

import fantomlab
from fantomlab.analysis import each_bit
from fantomlab.ciphers import get_cipher

TARGET = "fantomas/masked"
PROFILING_TRACES = 100_000
TRACES_AT_A_TIME = 10_000
COUNTS = (1000, 2000, 5000, 10_000)
KEYS = 10
UNMASKED = ("plaintexts", "ciphertexts", "keys")
SHARES = ("plaintext_shares", "key_shares")


def emulate(seed: int, keys: int, samples: int, fields: tuple[str, ...] = UNMASKED) -> Any:
    rng = np.random.default_rng(seed)
    key, plaintexts = (rng.integers(0, 256, (n, 16), np.uint8) for n in (keys, TRACES_AT_A_TIME))
    batch = fantomlab.simulate(TARGET, plaintexts, key, seed=seed, model="value")
    kept: dict[str, Any] = {name: batch.fields[name] for name in fields}
    return fantomlab.from_arrays(batch.traces[:, :samples].copy(), cipher="fantomas", **kept)


def input_bits(outputs: Any) -> Any:
    """Before round 1 there are only the S-boxes' inputs."""
    return each_bit(np.argsort(get_cipher("fantomas").sbox)[outputs])


def network(known: Any) -> Any:
    """One network for all 128 bits. A register holds 16 of them, so they share what it finds."""
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    layers = MLPClassifier(64, alpha=0.3, learning_rate_init=0.003, max_iter=15, random_state=0)
    method = make_pipeline(StandardScaler(), layers)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
        return fantomlab.profile(known, method=method, model=input_bits, multilabel=True)


def covariances(known: Any) -> Any:
    """Pooled templates see only means. A covariance for each value of a bit sees two shares."""
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    method = QuadraticDiscriminantAnalysis(solver="eigen")  # many times faster than the default
    return fantomlab.profile(known, method=method, model=input_bits)


def main() -> None:
    samples = fantomlab.explain(TARGET, bytes(16), bytes(16)).regions()[0].start
    seeds = range(1000, 1000 + PROFILING_TRACES // TRACES_AT_A_TIME)
    blind, with_shares = (
        fantomlab.concat([emulate(seed, TRACES_AT_A_TIME, samples, fields) for seed in seeds])
        for fields in (UNMASKED, UNMASKED + SHARES)
    )
    attacked = [emulate(seed, 1, samples) for seed in range(KEYS)]
    profiles = {
        "templates": fantomlab.profile(blind),
        "templates, a covariance a class": covariances(blind),
        "network": network(blind),
        "network, given wrong keys": network(blind.with_(keys=blind.fields["keys"][::-1])),
        "templates of the shares": fantomlab.profile(with_shares, method="shares"),
    }
    print(f"{PROFILING_TRACES:,} emulated profiling traces of {samples} samples, {KEYS} keys.\n")
    print("| Profile | Information |", " | ".join(f"{n:,} traces" for n in COUNTS), "|")
    print("|---" * (2 + len(COUNTS)) + "|")
    for name, learnt in profiles.items():
        result = fantomlab.success_rate(attacked, COUNTS, attack=partial(learnt.attack, search=1))
        cells = [
            f"{rate * KEYS:.0f}/{KEYS}, {bits:.1f}"
            for rate, bits in zip(result.success_rate, result.guessing_entropy, strict=True)
        ]
        information = learnt.perceived_information.mean()
        print(f"| {name} | {information:.4f} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
