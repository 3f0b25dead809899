"""One small result of each kind that a record can hold.

In tests/, `python -m support.records FILE.zip [declared|calibration|repair]` writes a sample.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import fantomlab
from fantomlab.analysis import hamming_weight
from fantomlab.ciphers import get_cipher
from fantomlab.masking import circuit
from support.gadgets import function

QUIET = {"seed": 1, "progress": False}
LEAKY = Path(__file__).parents[1] / "compatibility" / "stored" / "own.c"
LOOKUP = """#include "fantomlab.h"
static const volatile uint8_t table[256] = {1, 2, 3};
void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
{
    out[0] = table[in[0] ^ key[0]];
}
"""
DECLARED = """#include "fantomlab.h"
static const volatile uint8_t table[256] = {1, 2, 3};
static __attribute__((noinline)) uint8_t lookup(uint8_t x) { return table[x]; }
int mix(const uint8_t key[2])
{
    lab_public(key + 1, 1);
    return lookup(key[0]) + key[0] + key[1];
}
"""


@circuit(bits=8)
def tiny(block, key):
    return block & (block ^ key)


def synthetic(cipher="present80", count=300):
    """Each byte of the first round's S-box outputs leaks its weight at one sample."""
    rng, model = np.random.default_rng(0), get_cipher(cipher)
    key = np.arange(model.key_size, dtype=np.uint8)
    blocks = rng.integers(0, 256, (count, model.block_size), np.uint8)
    weights = hamming_weight(model.intermediate("round1.sbox_out", blocks, key))[0]
    traces = np.hstack([weights, np.zeros((count, 4))])
    return fantomlab.from_arrays(
        traces + rng.normal(0, 0.3, traces.shape),
        plaintexts=blocks,
        ciphertexts=model.encrypt(blocks, key),
        groups=(weights[:, 0] > 4).astype(np.uint8),
        key=key,
        cipher=cipher,
    )


def small_calibration():
    blocks = np.random.default_rng(0).integers(0, 256, (48, 16), np.uint8)
    traces = fantomlab.simulate("aes128/bytewise", blocks, bytes(16), seed=1)
    return fantomlab.calibrate("aes128/bytewise", traces, window=(0, 400))


def small_repair(folder):
    source = folder / "copy.S"
    source.write_text(
        function("ldm r1, {r2, r3}; stm r0, {r2, r3}; cbnz r0, 1f; nop; adds r2, r3; 1: bx lr")
    )
    arguments = ["out:out:4:xor2", "a:secret:4:xor2"]
    out = folder / "repaired.S"
    return fantomlab.repair(source, out=out, call="gadget", arg=arguments, runs=4000, **QUIET)


def one_of_each(folder):
    """By the name of the stored kind. The targets' sources are written into `folder`."""
    data, leaky, lookup = synthetic(), shutil.copy(LEAKY, folder), folder / "lookup.c"
    lookup.write_text(LOOKUP)
    cpa, timing = fantomlab.cpa(data), fantomlab.timing(lookup, measurements=100, **QUIET)
    own = fantomlab.profile(data, labels=lambda fields: fields["plaintexts"][:, 0] & 15)
    return {
        "assessment": fantomlab.assess(leaky, traces=300, **QUIET),
        "audit": fantomlab.audit(leaky, runs=4096, **QUIET),
        "cache-attack": fantomlab.cache_attack("fantomas/table", seed=1, search_bits=0),
        "calibration": small_calibration(),
        "collision": fantomlab.collision(data, search=1),
        "comparison": fantomlab.compare(["fantomas/table"], traces=100, keys=1, **QUIET),
        "cost": fantomlab.cost(lookup),
        "cpa": cpa,
        "guess-curves": cpa.curves(0),
        "profiled-attack": fantomlab.profile(data).attack(data, search=1),
        "profiled-attack.own": own.attack(
            data,
            predict=lambda fields, guess: (fields["plaintexts"][:, 0] ^ guess) & 15,
            guesses=16,
        ),
        "rank-curve": cpa.rank_curve([20, 100]),
        "repair": small_repair(folder),
        "snapshot": fantomlab.masking.prove(tiny),
        "snr": fantomlab.snr(data, weights=True),
        "spectrogram": data.spectrogram(segment=8),
        "spectrum": data.spectrum(segment=8),
        "success-rate": fantomlab.success_rate(data, [20, 100]),
        "times": timing.times,
        "timing": timing,
        "timing-sweep": fantomlab.timing(lookup, opt=["0", "2"], measurements=100, **QUIET),
        "tvla": fantomlab.tvla(data, order=2, pairs=True),
    }


def of_a_declared_function(folder):
    """With arguments, a declaration and an allowed leak."""
    source = folder / "declared.c"
    source.write_text(DECLARED)
    options = {
        "call": "mix",
        "arg": ["key:secret:2", "return:out:4"],
        "allow": [{"function": "lookup", "reason": "no cache"}],
        **QUIET,
    }
    return {
        "assessment": fantomlab.assess(source, traces=300, **options),
        "timing-sweep": fantomlab.timing(source, opt=["0", "2"], measurements=100, **options),
    }


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    parts = {
        "declared": of_a_declared_function,
        "calibration": lambda _: {"calibration": small_calibration()},
        "repair": lambda folder: {"repair": small_repair(folder)},
    }
    results = parts[sys.argv[2]] if sys.argv[2:] else one_of_each
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, result in results(Path(scratch)).items():
            # The pictures would make up most of the sample.
            (result.save(Path("records", name), note="a sample") / "report.html").unlink()
        for lock in Path().rglob(".*lock"):
            lock.unlink()
        shutil.make_archive(str(archive.with_suffix("")), "zip", "records")
