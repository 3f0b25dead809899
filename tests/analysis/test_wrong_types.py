"""Each public statistic, cipher and masking function names an argument of the wrong type."""

import inspect

import numpy as np
import pytest

from fantomlab import InputError, analysis, ciphers, masking

TRACES = np.random.default_rng(0).normal(size=(40, 3))
GROUPS = np.arange(40) % 2
TABLE = analysis.sbox_output(np.arange(4))
LOGS = np.log(np.full((1, 40, 2), 0.5))
BLOCK = bytes(16)
FANTOMAS, AES = ciphers.get_cipher("fantomas"), ciphers.get_cipher("aes128")

WRONG = ["x", None, 1.5, object(), {"x": "y"}, ["x", "y"]]
RAGGED = [[1], [2, 3]]
NAMED_AS = {
    "source": "source|circuit",
    "name": "name|cipher|circuit|intermediate value",
    "results": "results|decide takes",
    "other": "cannot merge",
    "count": "a shift|a rotation",
    "images": "image",
    "constants": "constant",
    "blocks": "block",
    "keys": "key",
    "tweaks": "tweak",
    "values": "values|block",
}


def fed(statistic):
    statistic.update(TRACES, GROUPS)
    return statistic


def traced(call):
    """`call(word, ...)` as a function of its other arguments, which runs it inside a circuit."""

    def run(**arguments):
        return masking.circuit(bits=2)(lambda word: call(word, **arguments))

    run.__name__ = call.__name__
    run.__signature__ = inspect.Signature(list(inspect.signature(call).parameters.values())[1:])
    return run


def repeat(word, body, state, constants):
    return masking.repeat(body, [word] if state == "the word" else state, constants)


TWO_CLASS = [
    analysis.TTest(),
    analysis.ChiSquared(),
    analysis.PairTTest((0, 3)),
    analysis.TupleTTest([(0, 1)]),
]
OTHERS = [analysis.SNR(), analysis.CPA(TABLE), analysis.Templates([[0]]), analysis.TimingTest()]
RESULT = fed(analysis.TTest()).compute()
CIPHER_INPUTS = {"blocks": BLOCK, "keys": BLOCK}

# Each callable, with good values for the arguments that it needs.
CALLS = [
    (analysis.TTest, {}),
    (analysis.ChiSquared, {}),
    (analysis.PairTTest, {"window": (0, 3)}),
    (analysis.PairTTest.split, {"window": (0, 3)}),
    (analysis.TupleTTest, {"tuples": [(0, 1)]}),
    (analysis.SNR, {}),
    (analysis.CPA, {"intermediate": TABLE}),
    (analysis.Templates, {"points": [[0]]}),
    (analysis.TimingTest, {}),
    *((test.update, {"traces": TRACES, "groups": GROUPS}) for test in TWO_CLASS),
    (analysis.SNR().update, {"traces": TRACES, "labels": GROUPS}),
    (analysis.CPA(TABLE).update, {"traces": TRACES, "values": GROUPS}),
    (analysis.Templates([[0]]).update, {"traces": TRACES, "labels": GROUPS}),
    (analysis.TimingTest().update, {"timings": GROUPS, "classes": GROUPS}),
    *((statistic.merge, {}) for statistic in TWO_CLASS + OTHERS),
    (fed(analysis.TTest()).compute, {}),
    (fed(analysis.CPA(TABLE)).correlations, {"part": 0}),
    (fed(analysis.SNR()).compute().plot, {}),
    (fed(analysis.Templates([[0]], classes=2)).compute().log_probabilities, {}),
    (analysis.decide, {"results": RESULT}),
    (analysis.detectable_effect, {"traces": 1000}),
    (analysis.traces_needed, {"effect": 0.1}),
    (analysis.timing_test, {"timings": GROUPS, "classes": GROUPS}),
    (analysis.combine_shares, {}),
    (analysis.perceived_information, {"log_probabilities": LOGS, "labels": GROUPS}),
    (analysis.key_rank, {"scores": [[1, 2]], "truth": [0]}),
    (analysis.enumerate_keys, {"scores": [[1, 2]], "budget": 1}),
    (analysis.sbox_output, {}),
    (analysis.each_bit, {}),
    (analysis.hamming_weight, {}),
    (analysis.peak_correlation, {}),
    (analysis.shared_leakage, {}),
    (analysis.difference_of_means, {}),
    (analysis.linear_regression, {}),
    (analysis.Align, {}),
    (analysis.Centre, {"mean": np.zeros(5)}),
    (analysis.Crop, {"start": 0, "stop": 5}),
    (analysis.Filter, {"kind": "lowpass", "cutoff": 0.1}),
    (analysis.Integrate, {"samples_per_cycle": 2}),
    (analysis.RejectOutliers, {}),
    (analysis.Warp, {}),
    (analysis.PCA, {"components": 2}),
    (analysis.Resample, {}),
    (ciphers.get_cipher, {}),
    (ciphers.add_cipher, {"name": "never-added", "sbox": np.arange(16), "rounds": 1}),
    (FANTOMAS.encrypt, CIPHER_INPUTS),
    (FANTOMAS.decrypt, CIPHER_INPUTS),
    (FANTOMAS.intermediate, {"name": "round1.out", **CIPHER_INPUTS}),
    (FANTOMAS.plaintexts_for, {"name": "round1.out", "values": BLOCK, "keys": BLOCK}),
    *((cipher.to_sbox_values, {}) for cipher in (FANTOMAS, AES)),
    *((cipher.from_sbox_values, {}) for cipher in (FANTOMAS, AES)),
    (masking.circuit, {"bits": 8}),
    (masking.circuit(bits=8), {}),
    (masking.function, {}),
    (masking.load_circuit, {}),
    (masking.load_circuit("fantomas").encrypt, CIPHER_INPUTS),
    (masking.criteria, {}),
    (masking.active_sboxes, {"l_box": [3, 2], "rounds": 2, "s_box": [0, 1, 3, 2], "rows": 2}),
    (masking.prove, {"circuit": "fantomas"}),
    (masking.emit_c, {"circuit": "fantomas"}),
    (masking.emit_assembly, {"circuit": "fantomas"}),
    (masking.emit_sbox, {"table": range(16)}),
    (traced(repeat), {"body": lambda state: state, "state": "the word", "constants": 2}),
    (traced(masking.Word.linear), {}),
    (traced(masking.Word.resize), {}),
    (traced(masking.Word.rotate_left), {}),
    (traced(masking.Word.rotate_right), {}),
    (traced(masking.Word.__lshift__), {}),
    (traced(masking.Word.__rshift__), {}),
]

# The values in WRONG that these arguments do take.
RIGHT = {
    **{name: [1.5] for name in ("effect", "threshold", "samples_per_cycle", "sigmas", "limit")},
    **{name: [1.5] for name in ("quality", "penalty", "hz", "sample_rate")},
    "unit": ["x"],
    "doubts": [{"x": "y"}, ["x", "y"]],
    "points": [RAGGED],
}
LEARNT_BY_PCA = ("explained", "mean", "axes")


def arguments():
    for call, good in CALLS:
        for name, parameter in inspect.signature(call).parameters.items():
            learnt = name.startswith("_") or (call is analysis.PCA and name in LEARNT_BY_PCA)
            if parameter.kind is not parameter.VAR_KEYWORD and not learnt:
                owner = type(call.__self__).__name__ + "." if inspect.ismethod(call) else ""
                yield pytest.param(call, good, parameter, id=f"{owner}{call.__name__}-{name}")


@pytest.mark.parametrize(("call", "good", "parameter"), list(arguments()))
def test_an_argument_of_the_wrong_type_is_named(call, good, parameter):
    name = parameter.name
    right = [parameter.default, *RIGHT.get(name, [])]
    if (call, name) == (analysis.TimingTest, "source"):
        right.append("x")
    if isinstance(parameter.default, bool):
        right.append(None)  # off
    for value in [*WRONG, RAGGED]:
        if value not in right:
            with pytest.raises(InputError, match=NAMED_AS.get(name, name)):
                call(**{**good, name: value})


def test_the_table_holds_every_public_function():
    returned_only = {"Decision", "Cipher", "Circuit", "Criteria", "Proof", "Word"}
    public = {*analysis.__all__, *ciphers.__all__, *masking.__all__}
    assert public - {call.__name__ for call, _ in CALLS} == returned_only | {"cipher_names"}
