"""`assess` on targets whose flaws are known, and on controls that must fail."""

from dataclasses import replace

import numpy as np
import pytest

import fantomlab
from fantomlab._capture import Campaign, EmulatedBench
from support import planted
from support.targets import build_foreign, line_of, write_target


def assess(target, **options):
    defaults = {"traces": 4000, "seed": 1, "progress": False, "model": "value", "attack": False}
    return fantomlab.assess(target, **defaults | options)


def test_a_clean_target_gets_an_effect_size_and_passes_its_controls(tmp_path):
    result = assess(planted.clean(tmp_path))
    assert (result.verdict, result.traces, result.leaks) == ("no-leak-found", 4000, [])
    assert [(c.name, c.passed) for c in result.controls] == [
        ("masks off", True),
        ("random-vs-random", True),
    ]
    assert 0.2 < result.detectable_effect < 0.3
    assert "secure" not in str(result)
    assert "--pairs" in str(result)
    assert "emulated" in str(result)


@pytest.mark.parametrize("seed", range(4))
def test_one_unmasked_byte_is_found_whatever_the_seed(tmp_path, seed):
    source = planted.unmasks(tmp_path)
    (leak,) = assess(source, seed=seed).leaks
    assert (leak.line, leak.instruction) == (line_of(source, "planted"), "eors r4, r5")
    assert leak.file.endswith("own.c")
    assert (leak.cause, leak.partner) == ("weight of a result: r4", None)


def test_an_unmasked_key_needs_the_key_test(tmp_path):
    source, key = planted.unmasks(tmp_path, "key"), "01" * 16
    assert assess(source, key=key, inputs="fixed-vs-random", audit=False).verdict == "no-leak-found"
    result = assess(source, key=key)
    assert result.verdict == "leak"
    assert result.runs[-1].name.startswith("fixed-vs-random-key")


def test_shares_in_one_latch_leak_only_in_the_pipeline_model(tmp_path):
    source = planted.shares_meet_in_latch_b(tmp_path)
    assert assess(source).verdict == "no-leak-found"
    (leak,) = assess(source, weights={"operand_b": 2}).leaks
    assert (leak.instruction, leak.terms) == ("ands r3, r5", ["operand_b"])
    assert leak.cause == "operand latch B: r5, after r4 of the previous instruction `ands r3, r4`"
    assert (leak.partner.instruction, leak.partner.address + 2) == ("ands r3, r4", leak.address)


def test_portable_masked_fantomas_passes_value_and_fails_pipeline(tmp_path, cli):
    command = ("assess", "fantomas/masked", "--traces", 3000, "--seed", 1, "--json")
    passed = cli(*command, "--model", "value", "--out", tmp_path / "value")
    assert (passed.status, passed.json["verdict"]) == (0, "no-leak-found")
    assert "round 1 to round 12" in passed.json["controls"][0]["finding"]
    failed = cli(*command, "--out", tmp_path / "pipeline")
    assert (failed.status, failed.json["verdict"]) == (3, "leak")
    leaks = failed.json["leaks"]
    assert len({(leak["file"], leak["line"]) for leak in leaks}) == len(leaks) > 3
    assert [abs(leak["t"]) for leak in leaks] == sorted((abs(x["t"]) for x in leaks), reverse=True)
    assert all(leak["instruction"] and leak["cause"] for leak in leaks)
    assert not {"result", "load", "store"} & {term for leak in leaks for term in leak["terms"]}


def test_two_shares_leak_in_pairs_and_three_only_in_triples(tmp_path):
    source = planted.clean(tmp_path)
    options = {"noise": 0, "inputs": "fixed-vs-random", "fixed": "00" * 16}
    result = assess(source, pairs=True, **options)
    assert (result.verdict, result.leaks[0].test) == ("leak", "pair")
    assert "together with" in result.leaks[0].cause
    assert assess(source, pairs=True, shares=3, **options).verdict == "no-leak-found"
    trace = fantomlab.explain(source, bytes(16), bytes(16), shares=3, opt="s", seed=1)
    stores = [origin.sample for origin in trace if origin.instruction.startswith("strb")]
    ends = [sample for sample in stores if sample + 1 not in stores]
    triple = ends[::16]  # byte 0 of each share
    options |= {"key": "00" * 16, "opt": "s", "shares": 3, "traces": 20_000}
    assert assess(source, tuples=[triple], **options).leaks[0].samples == triple


def test_shares_in_one_word_leak_at_order_2_and_in_chi_squared(tmp_path):
    body = "*(volatile uint32_t *)out[0] = value_barrier(in[0][0] | (uint32_t)in[1][0] << 8);"
    source = write_target(tmp_path, body + planted.SHARE_WISE, masked=True)
    assert assess(source, audit=False).verdict == "no-leak-found"
    assert "no single bit shows it" in assess(source).leaks[0].cause
    assert assess(source, order=2).leaks[0].test == "order 2"
    assert assess(source, chi_squared=True).leaks[0].test == "chi-squared"


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": "semi-fixed"},
        {"specific": "round3.sbox_out:byte0"},
        {"rule": "classic"},
        {"rule": "two-set"},
    ],
)
def test_other_classes_and_rules(options):
    result = assess("fantomas/table", **options)
    assert result.verdict == "leak"
    assert [control.name for control in result.controls] == ["random-vs-random"]
    if "specific" in options:
        assert {number for leak in result.leaks for number in leak.rounds} <= {3, 4}


@pytest.mark.parametrize(("marks", "named"), [(True, "round 3, round 4"), (False, "part 8 of 8")])
def test_a_switch_that_reaches_only_the_first_round_fails_the_control(tmp_path, marks, named):
    result = assess(planted.ignores_the_switch(tmp_path, marks=marks))
    assert result.verdict == "inconclusive"
    assert named in result.reasons[0]
    assert "round 1" not in result.reasons[0]


def test_a_bench_that_leaks_the_label_voids_the_run(tmp_path, monkeypatch):
    honest = Campaign.acquire

    def biased(campaign, inputs):
        batch = honest(campaign, inputs)
        return replace(batch, traces=batch.traces + 3 * batch.groups[:, None].astype("int16"))

    monkeypatch.setattr(Campaign, "acquire", biased)
    monkeypatch.setattr(EmulatedBench, "can_sum", False)  # so that there are traces to bias
    result = assess(planted.clean(tmp_path))
    assert result.verdict == "inconclusive"
    assert "random-vs-random failed" in result.reasons[0]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"gain": 12.0}, "clipped"),
        ({"window": (0, 50)}, "window"),
        ({"effect": 0.01}, "declared 0.01"),
        ({"traces": 20}, "too few"),
    ],
)
def test_what_hides_a_leak_is_inconclusive(tmp_path, options, reason):
    result = assess(planted.clean(tmp_path), **options)
    assert result.verdict == "inconclusive"
    assert reason in " ".join(result.reasons)


def test_data_that_the_model_cannot_see_is_inconclusive(tmp_path):
    source = write_target(tmp_path, '__asm__ volatile("vadd.f32 s0, s0, s0");')
    result = assess(source, hard_float=True, traces=100, inputs="fixed-vs-random", fixed="00" * 16)
    assert result.verdict == "inconclusive"
    assert "vadd" in result.reasons[0]


def test_a_declared_effect_sets_the_trace_count(tmp_path):
    result = assess(planted.clean(tmp_path), traces=None, effect=0.1)
    assert result.verdict == "no-leak-found"
    assert 0.098 < result.detectable_effect <= 0.1


def test_a_clear_leak_stops_early_with_a_higher_threshold(tmp_path):
    source = planted.unmasks(tmp_path)
    early, fixed = assess(source, traces=400_000), assess(source, traces=6250)
    assert early.traces == fixed.traces == 6250
    assert early.runs[0].power.threshold > fixed.runs[0].power.threshold


def test_time_that_depends_on_the_input_is_a_leak_with_its_branch(tmp_path):
    code = "ldrb r3, [%0]; cmp r3, #200; bhi 1f; nop; nop; nop; 1:"
    source = write_target(tmp_path, f'__asm__ volatile("{code}" :: "l"(in) : "r3", "cc");')
    result = assess(source, noise=1000)  # far too noisy for the power test
    assert (result.verdict, result.leaks[0].test) == ("leak", "timing")
    assert result.leaks[0].instruction.startswith("bhi")


def test_a_foreign_hex_leaks_at_addresses(tmp_path):
    result = assess(build_foreign(tmp_path)[1], traces=500)
    assert result.verdict == "leak"
    assert result.leaks[0].file is None
    assert result.leaks[0].place.startswith("0x0800")


def test_a_branch_that_no_input_took_is_no_pass(tmp_path):
    code = "ldr r3, [%0]; cmp r3, #77; bne 1f; nop; nop; nop; 1:"
    source = write_target(tmp_path, f'__asm__ volatile("{code}" :: "l"(in) : "r3", "cc");')
    result = assess(source, noise=10_000)
    assert result.verdict == "inconclusive"
    assert "steers `bne" in result.reasons[0]


def test_secret_addresses_without_a_cache_are_a_warning():
    assert any("secret addresses" in note for note in assess("fantomas/table", traces=300).notes)
    assert not any("secret" in note for note in assess("fantomas/ct", traces=300).notes)


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_imported_fair_bits_pass_at_every_order(tmp_path, cli, dtype):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "t.npy", rng.integers(0, 2, (4000, 500)).astype(dtype))
    np.save(tmp_path / "g.npy", rng.integers(0, 2, 4000))
    cli("import", tmp_path / "t.npy", "--groups", tmp_path / "g.npy", "--out", tmp_path / "d")
    assert cli("tvla", tmp_path / "d", "--order", 4, "--json").json["verdict"] == "no-leak-found"


def test_a_recovered_key_is_a_leak_even_where_the_tests_did_not_look():
    options = {"attack": True, "traces": 300, "window": (0, 3), "key": "5a" * 16}
    result = assess("aes128/bytewise", **options)
    assert (result.verdict, result.to_json()["attack"]["key"]) == ("leak", "5a" * 16)
    assert not any(run.leaks for run in result.runs)
    assert assess("fantomas/masked", **options).attack.verified is False
