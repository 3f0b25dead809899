"""The campaign loop and the store, with the ChipWhisperer bench under them."""

import numpy as np
import pytest

import fantomlab
from fantomlab._core.errors import FantomlabError
from support.scope import ScopeDouble
from support.scope_targets import disguise

SET_UP_CAPTURES = 4


def record(image, out, scope, traces=10, **options):
    common = {"inputs": "fixed-vs-random", "seed": 3, "progress": False}
    return fantomlab.record(
        image.elf, out, traces=traces, bench="chipwhisperer", scope=scope.device, **common | options
    )


def test_faults_cost_retries_and_change_no_trace(small, tmp_path):
    image, scope = small(masked=True), ScopeDouble()
    clean = record(image, tmp_path / "clean", ScopeDouble())
    scope.inject({SET_UP_CAPTURES + 3: "missed-trigger", SET_UP_CAPTURES + 7: "missed-trigger"})
    troubled = record(image, tmp_path / "troubled", scope)

    assert (len(troubled), troubled.source) == (10, "measured")
    assert np.array_equal(troubled.traces[:], clean.traces[:])
    assert np.array_equal(troubled.ciphertexts, clean.plaintexts ^ clean.keys)
    expected = {}
    for index in (2, 5):
        name = f"group {troubled.groups[index]}"
        expected[name] = expected.get(name, 0) + 1
    assert troubled.provenance["retries"] == expected


@pytest.mark.parametrize(("kind", "rate"), [("cwlite", 4 * 7_384_615), ("cwnano", 7.5e6)])
def test_chosen_inputs_and_the_rate_that_was_granted(small, tmp_path, kind, rate):
    scope, chosen = ScopeDouble(kind), np.arange(48, dtype=np.uint8).reshape(3, 16)
    image = small(board=scope.board_name)
    data = record(image, tmp_path / "out", scope, None, inputs="random", plaintexts=chosen)
    assert np.array_equal(data.ciphertexts, chosen ^ data.keys)
    assert data.sample_rate == pytest.approx(rate)
    assert data.provenance["granted"] == {
        "clock_hz": scope.sampler.clock_hz,
        "sample_rate": data.sample_rate,
        "gain_db": None if kind == "cwnano" else pytest.approx(scope.sampler.gain_db),
    }


def test_noise_from_a_forgotten_cable_is_never_a_pass(small, tmp_path):
    image, scope, random = small(), ScopeDouble(), np.random.default_rng(1)
    assert record(image, tmp_path / "sound", scope, 2).info.doubts == ()
    scope.codes = lambda window, amplitude: random.integers(508, 517, 4 * len(window))
    data = record(image, tmp_path / "flat", scope, 12)
    options = {"bench": "chipwhisperer", "scope": scope.device, "seed": 1, "progress": False}
    assessed = fantomlab.assess(
        image.elf, out=tmp_path / "report", traces=20, attack=False, audit=False, **options
    )
    for result in (fantomlab.tvla(data, progress=False), assessed):
        assert result.verdict == "inconclusive"
        assert any("trial was flat" in reason for reason in result.reasons)


def test_a_key_lost_in_a_reset_is_caught_by_the_ciphertext_check(small, tmp_path):
    image, scope = disguise(small(), tmp_path), ScopeDouble()
    scope.inject({SET_UP_CAPTURES + 2: "target-resets"})
    options = {"bench": "chipwhisperer", "scope": scope.device, "progress": False}
    data = fantomlab.record(image.hex, tmp_path / "out", traces=3, **options)
    assert np.array_equal(data.ciphertexts, data.plaintexts ^ data.keys)
    assert data.provenance["retries"] == {"all": 1}


def test_a_lasting_fault_stops_the_campaign_which_then_resumes(small, tmp_path):
    image, scope = small(), ScopeDouble()
    scope.inject(dict.fromkeys(range(SET_UP_CAPTURES + 3, 100), "missed-trigger"))
    with pytest.raises(FantomlabError, match="in a row"):
        record(image, tmp_path / "out", scope, 4)
    assert len(fantomlab.open_dataset(tmp_path / "out")) == 2
    assert len(record(image, tmp_path / "out", ScopeDouble(), 4, resume=True)) == 4


def test_the_command_line_needs_only_another_bench(cli, tmp_path):
    ScopeDouble()
    arguments = ["--inputs", "random", "--traces", 2, "--json", "--out"]
    emulated = cli("capture", "fantomas/table", *arguments, tmp_path / "a").json
    measured = cli(
        "capture", "fantomas/table", "--bench", "chipwhisperer", *arguments, tmp_path / "b"
    ).json
    assert (measured["traces"], measured["samples"]) == (2, 4 * emulated["samples"])
