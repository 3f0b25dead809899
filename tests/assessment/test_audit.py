"""`audit` on planted flaws, and on code without any."""

import shutil
import subprocess

import numpy as np
import pytest

import fantomlab
from fantomlab._assessment.auditing import survey
from fantomlab._assessment.auditing.values import class_secrets
from fantomlab._capture import Schedule
from fantomlab._firmware import load_target
from support import require_program
from support.flaws import REJECT, UNMASK, assembly, key_addition
from support.targets import line_of


def audit(path, **options):
    return fantomlab.audit(path, **{"seed": 1, "runs": 16_000, "progress": False} | options)


def lines(result):
    return {leak.line for leak in result.leaks}


CLEAN = {
    "nothing more": "",
    "rejection sampling": REJECT,
    "a mask that is not zero": "uint32_t r; do r = random_word() & 255; while (!r); sink = r;",
    "a delay": "for (uint32_t n = random_word() & 7; n; n--) sink = n;",
    "shuffled shares": """uint32_t first = random_word();
        for (unsigned i = 0; i < 4; i++) sink = KEY(0, (first + i) & 3);""",
    "a generator that is seeded once": """static W state, step;
        if (!step) { state = random_word(); step = random_word() | 1; }
        sink = state += step;""",
    "a sum of masks": "sink = value_barrier(KEY(0, 1) ^ random_word()) + random_word();",
}


@pytest.mark.parametrize("more", CLEAN.values(), ids=CLEAN)
def test_clean_code_passes(tmp_path, more):
    result = audit(key_addition(tmp_path, more))
    assert (result.verdict, result.leaks) == ("no-leak-found", [])


def masked_by(mask):
    return f"""uint32_t a = random_word(), b = random_word(), c = random_word(), d = random_word();
    uint32_t m = {mask}, x = value_barrier(KEY(0, 1) ^ m); sink = a ^ b ^ c ^ d;
    sink = KEY(0, 2); sink = x ^ KEY(1, 1); /* planted */"""


FLAWS = {
    "a key word": UNMASK,
    "one bit of a mask is stuck": masked_by("a | 0x400"),
    "one bit of a mask is biased by 6 %": masked_by("a | (b & c & d & 0x400)"),
    "one mask in both halves of a word": masked_by("(a & 0xFFFF) * 0x10001"),
    "after rejection sampling": REJECT + UNMASK,
    "after a delay": "for (uint32_t n = random_word() & 31; n; n--) sink = n;\n" + UNMASK,
    "shuffled": """uint32_t first = random_word();
        for (unsigned i = first; i != first + 4; i++)
            sink = KEY(0, i & 3) ^ KEY(1, i & 3); /* planted */
        """,
    "on a path that masks seldom take": f"if (!(random_word() & 255)) {{ {UNMASK} }}",
    "on every eighth call": f"static volatile int calls; if (++calls % 8 == 0) {{ {UNMASK} }}",
    "a pool of masks that runs dry": """static W pool[8], next;
        if (!next) for (int i = 0; i < 8; i++) pool[i] = random_word();
        uint32_t x = value_barrier(KEY(0, 1) ^ pool[next & 7]); pool[next++ & 7] = 0;
        sink = x ^ KEY(1, 1); /* planted */""",
    "from the second call on": f"static volatile int calls; if (calls++) {{ {UNMASK} }}",
}


@pytest.mark.parametrize("more", FLAWS.values(), ids=FLAWS)
def test_a_flaw_is_found_on_its_line_alone(tmp_path, more):
    path = key_addition(tmp_path, more)
    result = audit(path, model="value", runs=32_000)
    assert (result.verdict, lines(result)) == ("leak", {line_of(path, "planted")})


def test_a_sound_mask_in_the_same_code_passes(tmp_path):
    path = key_addition(tmp_path, masked_by("a"))
    assert audit(path, model="value", runs=32_000).verdict == "no-leak-found"


def test_a_key_word_is_found_for_every_seed(tmp_path):
    path = key_addition(tmp_path, UNMASK)
    assert {audit(path, seed=seed, runs=1).verdict for seed in range(12)} == {"leak"}


def test_only_an_extreme_secret_shows_a_zero_value_problem(tmp_path):
    more = """uint32_t k; __asm__("eor %0, %1, %2" : "=r"(k) : "r"(KEY(0, 1)), "r"(KEY(1, 1)));
    uint32_t m = random_word() | 1;
    sink = value_barrier(k * m); /* planted */"""
    path = key_addition(tmp_path, more)
    assert line_of(path, "planted") in lines(audit(path, model="value"))


@pytest.mark.parametrize(
    "more",
    [
        f"if (tweak[0] & 1) {{ {UNMASK} }}",
        f"if (tweak[11] == 0x5A) {{ {UNMASK} }}",
        masked_by("a & value_barrier(0 - (value_barrier(tweak[7] ^ 0xC3) + 255 >> 8))"),
    ],
    ids=["a bit", "a byte", "a byte, without a branch"],
)
def test_a_flaw_under_some_tweaks(tmp_path, more):
    path = key_addition(tmp_path, more, tweak=True)
    result = audit(path, model="value", runs=None if "barrier" in more else 1)
    assert lines(result) == {line_of(path, "planted")}


def test_a_rare_call_of_a_common_function_is_not_drowned(tmp_path):
    before = """__attribute__((noinline)) static void add(W *o, const W *a, const W *b)
    { *o = *a ^ *b; } /* helper */"""
    more = """if (!(random_word() & 255)) add(&sink, &KEY(0, 1), &KEY(1, 1)); /* planted */
    add(&sink, &KEY(0, 2), &IN(0, 2));"""
    path = key_addition(tmp_path, more, before)
    result = audit(path, model="value")
    assert lines(result) == {line_of(path, "helper")}
    assert {leak.called_from[0].line for leak in result.leaks} == {line_of(path, "planted")}


def test_a_path_too_rare_to_test_is_no_pass(tmp_path):
    result = audit(key_addition(tmp_path, "if (!(random_word() & 0x3FFF)) sink = 1;"), runs=None)
    assert result.verdict == "inconclusive"
    assert any("too few runs reach" in reason for reason in result.reasons)


def test_every_leak_is_listed_with_both_instructions(tmp_path, cli):
    latch = assembly(
        "ldr r4, [%0]; ldr r5, [%0, #4]; ldr r5, [%1]; cmp %0, r4; cmp %1, r5", "key[0]", "key[1]"
    )
    cell = assembly(
        "ldr r4, [%0]; str r4, [%2]; ldr r4, [%0, #4]; str r4, [%2, #4]; "
        "ldr r5, [%1]; str r5, [%2]",
        *("in[0]", "in[1]", "(W[2]){0}"),
    )
    path = key_addition(tmp_path, f"{latch} /* latch */\n{cell} /* cell */")
    outcome = cli("audit", path, "--runs", 4000, "--json")
    assert (outcome.status, outcome.json["verdict"]) == (3, "leak")
    first, second = outcome.json["leaks"]
    assert (first["file"], first["line"]) == (str(path), line_of(path, "latch */"))
    # Both terms leak alike, so chance decides which scores higher and comes first.
    assert (sorted(first["terms"]), first["instruction"][-2:]) == (["alu", "operand_b"], "r5")
    assert first["partner"]["instruction"].startswith("cmp")
    assert first["partner"]["address"] == first["address"] - 2
    assert (second["line"], second["terms"]) == (line_of(path, "cell */"), ["memory"])
    assert second["partner"]["instruction"].startswith("str r4")
    assert second["partner"]["address"] == second["address"] - 8
    assert cli("audit", path, "--runs", 4000, "--model", "value").status == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_partner_is_that_of_the_path_that_leaks(tmp_path, seed):
    code = "ldr r4, [%0]; ldr r5, [%0, #4]; ldr r5, [%1]; lsls %2, #31; cmp %0, r4; "
    code += "cbz %2, 1f; cmp %1, %1; 1: cmp %1, r5"
    path = key_addition(tmp_path, assembly(code, "key[0]", "key[1]", "random_word()"))
    (leak,) = audit(path, seed=seed, runs=4000).leaks
    assert leak.partner.instruction.endswith("r4")


def test_a_leak_in_library_code_names_the_users_line_first(tmp_path):
    more = """uint8_t both[32]; volatile size_t one = 1;
    memcpy(both, key[0], one); sink = both[0];
    both[16] = key[0][0]; sink = KEY(0, 2); sink = KEY(0, 3);
    memcpy(both + 16, key[1], one); /* planted */
    sink = 0;"""
    path = key_addition(tmp_path, more)
    result = audit(path)
    (leak,) = (leak for leak in result.leaks if "memory" in leak.terms)
    assert (leak.file, leak.line) == (str(path), line_of(path, "planted"))
    assert leak.to_json()["stack"][0]["function"] == "memcpy"
    assert "in memcpy (firmware/libc/string.c" in str(result)


def test_a_branch_on_a_secret_is_blamed(tmp_path):
    code = "ldr r4, [%0]; ldr r5, [%1]; eors r4, r5; lsls r4, #31; bne 1f; movs r5, #1; 1:"
    result = audit(key_addition(tmp_path, assembly(code, "key[0]", "key[1]")), model="value")
    assert [leak.instruction[:3] for leak in result.leaks if not leak.terms] == ["bne"]


def test_without_debug_information_a_leak_has_its_symbol(tmp_path):
    elf = shutil.copy(load_target(key_addition(tmp_path, UNMASK)).elf, tmp_path / "bare.elf")
    subprocess.run([require_program("arm-none-eabi-objcopy"), "--strip-debug", elf], check=True)
    result = audit(elf, runs=1)
    assert {(leak.file, leak.function) for leak in result.leaks} == {
        (None, "target_encrypt_masked")
    }
    assert "target_encrypt_masked" in str(result)


def test_threads_and_passes_change_no_number(tmp_path, monkeypatch):
    path = key_addition(tmp_path, REJECT + UNMASK)
    expected = audit(path, threads=1).to_json()
    assert audit(path, threads=3).to_json() == expected
    monkeypatch.setattr(survey, "_MEMORY", 800 * survey._ROW_BYTES)
    assert audit(path, threads=2).to_json() == expected


def test_hardened_passes_and_masked_leaks_by_transitions_alone():
    hardened = audit("fantomas/hardened", runs=8000)
    assert hardened.verdict == "no-leak-found"
    assert 0.04 < hardened.smallest_bias < 0.07
    assert audit("fantomas/masked", runs=1, model="value").verdict == "no-leak-found"
    leaks = audit("fantomas/masked", runs=1).leaks
    assert leaks
    assert not {"result", "load", "store"} & {term for leak in leaks for term in leak.terms}


def test_code_that_the_batch_engine_cannot_run_is_no_pass(tmp_path):
    result = audit(key_addition(tmp_path, assembly("mrs r4, psp", "key[0]")))
    assert result.verdict == "inconclusive"
    assert "psp" in result.reasons[-1]
    assert result.plot().get_title(loc="left").endswith("inconclusive")


def test_a_plan_gives_the_target_and_the_waivers(tmp_path):
    key_addition(tmp_path, "((W *)out[0])[0] ^= random_word();")
    assert audit(tmp_path / "own.c", runs=1).verdict == "inconclusive"
    (tmp_path / "plan.toml").write_text('target = "own.c"\nrandomised = true\ntraces = 100')
    assert audit(tmp_path / "plan.toml", runs=1).verdict == "no-leak-found"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runs": 0}, "runs must"),
        ({"runs": 10**9}, "runs must"),
        ({"order": 2}, "order does not apply to an audit"),
        ({"bench": "chipwhisperer"}, "emulator only"),
        ({"modle": "value"}, "model"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(fantomlab.InputError, match=words):
        audit("fantomas/masked", **options)


def test_inputs_on_which_the_target_fails_are_a_doubt_that_hides_no_leak(tmp_path):
    fails = "if (tweak[3] == 0xFF) *(W *)0x30000000 = 1;"
    result = audit(key_addition(tmp_path, fails, tweak=True), tweak="00" * 16)
    assert result.verdict == "inconclusive"
    assert any("could not test some inputs" in reason for reason in result.reasons)
    path = key_addition(tmp_path, fails + UNMASK, tweak=True)
    assert audit(path, tweak="00" * 16).verdict == "leak"


def test_secrets_take_every_value_in_each_byte_and_in_their_sum():
    schedule = Schedule.create(load_target("fantomas/masked"), seed=5)
    blocks = [class_secrets(schedule, 0, block) for block in range(43)]
    key, plaintext = (np.vstack([each[name] for each in blocks]) for name in ("key", "plaintext"))
    for values in (key, plaintext, key ^ plaintext):
        assert {len(set(column)) for column in values.T.tolist()} == {256}


def test_secrets_on_a_path_that_only_tracking_reached_are_a_doubt(tmp_path):
    result = audit(key_addition(tmp_path, f"if (!random_word()) {{ {UNMASK} }}"))
    assert result.verdict == "inconclusive"
    assert "too few runs reach" in result.reasons[0]


def test_each_mode_has_its_own_callers_and_controls(tmp_path):
    before = "__attribute__((noinline)) static void add(W *o, const W *a) { *o = a[0] ^ a[4]; }"
    more = """if (tweak[0] & 1) { add(&sink, &KEY(0, 1)); sink = 1; } /* one */
    else { sink = 2; add(&sink, &KEY(0, 2)); sink = random_word(); } /* other */"""
    path = key_addition(tmp_path, more, before, tweak=True)
    callers = {leak.called_from[0].line for leak in audit(path, model="value").leaks}
    assert callers == {line_of(path, "one */"), line_of(path, "other */")}
    path = key_addition(tmp_path, "if (tweak[0] == 1) ((W *)out[1])[0] = 0;", tweak=True)
    assert "with tweak 01" in audit(path, tweak="00" * 16).reasons[0]


def test_a_conditional_return_is_no_gap(tmp_path):
    more = "if (tweak[0] == 3) add_key((W *)out[0], (W *)out[0], (const W *)tweak);"
    assert audit(key_addition(tmp_path, more, tweak=True)).verdict == "no-leak-found"


def test_assembly_without_a_size_has_its_symbol(tmp_path):
    code = "ldr r3, [r2]; ldr r1, [r2, #16]; eors r3, r1; bx lr"
    (tmp_path / "own.S").write_text(
        ".syntax unified\n.thumb\n.global target_encrypt_masked\n.thumb_func\n"
        f"target_encrypt_masked:\n{code}\n"
    )
    assert {leak.function for leak in audit(tmp_path / "own.S").leaks} == {"target_encrypt_masked"}


def test_included_assembly_gets_no_impossible_line(tmp_path):
    (tmp_path / "body.inc").write_text("ldr r3, [r2]\nldr r1, [r2, #16]\neors r3, r1\nbx lr\n")
    (tmp_path / "own.S").write_text(
        ".syntax unified\n.thumb\n.global target_encrypt_masked\n.thumb_func\n"
        'target_encrypt_masked:\n.include "body.inc"\n'
    )
    leaks = audit(tmp_path / "own.S").leaks
    assert leaks
    assert all(leak.line is None or leak.line < 7 for leak in leaks)
