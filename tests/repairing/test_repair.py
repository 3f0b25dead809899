"""`repair`, as users call it."""

import json
import re

import numpy as np
import pytest
from assessment.test_silicon_cases import FRAME, ONE_WORD, OPTIONS, PIPELINE, STRICT

import fantomlab
from fantomlab._firmware import load_target
from support.gadgets import function
from support.targets import blocks, line_of, need_toolchain, write_target

QUICK = {"seed": 1, "runs": 4000, "progress": False}
WORDS = {"call": "gadget", "arg": ["out:out:4:xor2", "a:secret:4:xor2", "r:random:8"]}
AND = """
    const uint32_t *a = (const uint32_t *)in, *b = (const uint32_t *)key;
    uint32_t *c = (uint32_t *)out, mask = MASK;
    uint32_t cross = value_barrier(mask ^ value_barrier(a[0] & b[4]));
    cross = value_barrier(cross ^ value_barrier(a[4] & b[0])); /* sum */
    c[0] = value_barrier(a[0] & b[0]) ^ mask;
    c[4] = value_barrier(a[4] & b[4]) ^ cross;
"""


def write_and(folder, mask="random_word()", more=""):
    return write_target(folder, AND + more, masked=True, before=f"#define MASK {mask}")


def repair_words(folder, body, after="", **options):
    source = folder / "source.S"
    source.write_text(function(body, after))
    return fantomlab.repair(source, out=folder / "out.S", **WORDS | QUICK | options)


def means(result):
    return {change.means for change in result.changes}


def test_masked_fantomas_from_the_command_line(cli, tmp_path):
    out = tmp_path / "repaired.S"
    done = cli("repair", "fantomas/masked", "--out", out, "--runs", 4000, "--seed", 1, "--json")
    result = json.loads(done.out)
    assert (done.status, result["verdict"], result["leaks"]) == (0, "no-leak-found", [])
    assert len(result["before"]["leaks"]) > 50
    assert result["cycles_before"] == fantomlab.cost("fantomas/masked").cycles
    assert result["cycles_before"] < result["cycles_after"] < 1.4 * result["cycles_before"]
    assert result["cycles_after"] == fantomlab.cost(out, cipher="fantomas").cycles
    assert {"swap", "reorder", "split", "clear"} <= {each["means"] for each in result["changes"]}
    ran = {each["function"]: each["ran"] for each in result["paths"]}
    assert ran["target_encrypt_masked"] > 0 == ran["target_decrypt_masked"]
    assert re.search(r"/\* masked.c:\d+  product\[i\] =", out.read_text())

    # The function that never ran is whole too.
    call = {"call": "target_decrypt_masked"}
    call["arg"] = ["out:out:16:xor2", "in:secret:16:xor2", "key:secret:16:xor2"]
    sent = fantomlab.simulate(out, blocks(4), blocks(4, 1), cipher="fantomas")
    back = fantomlab.simulate(out, {"in": sent.ciphertexts, "key": blocks(4, 1)}, **call)
    np.testing.assert_array_equal(back.fields["outs"], blocks(4))


@pytest.mark.parametrize(("toolchain", "board"), [("zig", "stm32f0"), ("gcc", "stm32f3")])
def test_the_file_passes_with_either_toolchain(tmp_path, toolchain, board):
    need_toolchain("gcc")
    source, out = write_and(tmp_path), tmp_path / "out.S"
    result = fantomlab.repair(source, out=out, toolchain=toolchain, board=board, **QUICK)
    assert result.before.verdict == "leak"
    assert {change.file for change in result.changes} == {str(source)}
    for other in ("zig", "gcc"):
        options = QUICK | {"seed": 5, "toolchain": other, "board": board}
        assert fantomlab.audit(out, **options).verdict == "no-leak-found"


@pytest.mark.parametrize("model", ["pipeline", "strict"])
def test_every_sequence_that_leaks_on_a_chip(tmp_path, model):
    cases = [*PIPELINE.values(), *(STRICT.values() if model == "strict" else ())]
    # Before each, the registers are as the frame gives them.
    start = FRAME[FRAME.index("    separate\n    ldr r4") : FRAME.index("{}")]
    body = f"\nmov.w r2, #0\nmov.w r3, #0\n{start}".join(case[0] for case in cases)
    source = tmp_path / "cases.S"
    source.write_text(FRAME.format(body.replace("; ", "\n")))
    result = fantomlab.repair(source, out=tmp_path / "out.S", model=model, runs=4000, **OPTIONS)
    assert len(result.before.leaks) >= len(cases)
    assert not result.leaks, result


def test_shares_in_one_word_are_named_and_stay(tmp_path):
    packing, use, _ = ONE_WORD["21 bytes"]
    source = tmp_path / "case.S"
    source.write_text(FRAME.format(f"{packing}; orr r2, r2, r3; {use}".replace("; ", "\n")))
    result = fantomlab.repair(source, out=tmp_path / "out.S", runs=40_000, **OPTIONS)
    assert result.verdict == "leak"
    assert line_of(source, "orr r2, r2, r3") in {leak.line for leak in result.leaks}


@pytest.mark.parametrize(
    ("mask", "more", "marker"),
    [("random_word()", "c[1] = a[1] ^ a[5]; /* both */", "both"), ("b[4]", "", "sum")],
    ids=["recombined", "a reused mask"],
)
def test_a_flaw_of_the_masking_is_named_and_not_hidden(cli, tmp_path, mask, more, marker):
    source, out = write_and(tmp_path, mask, more), tmp_path / "out.S"
    done = cli("repair", source, "--out", out, "--runs", 4000, "--seed", 1)
    assert done.status == 3
    assert f"own.c:{line_of(source, marker)})" in done.out
    assert "no clear can mend" in done.out
    assert "NOT CLEAN" in out.read_text()
    assert "STILL LEAKS" in out.read_text()
    assert fantomlab.audit(out, **QUICK).verdict == "leak"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ldr r3, [r2]; ldr r12, [r1]; eors r12, r3; str r12, [r0]; ldr r3, [r2]", set()),
        # Each share is also the result's first source.
        (
            "ldr r3, [r1]; ldr r2, [r2]; ldr r1, [r1, #4]; eors r3, r2; eors r1, r2",
            {"swap", "clear"},
        ),
    ],
    ids=["clean", "operands"],
)
def test_no_more_is_changed_than_is_needed(tmp_path, body, expected):
    result = repair_words(tmp_path, f"{body}; bx lr", unused=["a"], randomised=True)
    assert not result.leaks
    assert means(result) <= expected
    assert result.cycles_after <= result.cycles_before + len(expected)


@pytest.mark.parametrize("board", ["stm32f0", "stm32f3"])
def test_with_no_register_free_and_the_flags_live(tmp_path, board):
    high = ["r8", "r9", "r10", "r11", "r12", "lr"]
    body = [
        "push {r0, r4-r7, lr}; mov r4, r8; mov r5, r9; mov r6, r10; mov r7, r11; push {r4-r7}",
        "ldr r3, [r2]; ldr r4, [r2, #4]; ldm r1!, {r5, r6}; push {r5, r6}",
        *(f"mov {name}, r3" for name in high),
        *(f"mov r{number}, r4" for number in (0, 1, 2, 7)),
        "cmp r3, r3; ldr r5, [sp]; ldr r6, [sp, #4]; str r6, [sp]; str r5, [sp, #4]; bne 1f",
        "eors r5, r3; eors r6, r3",
        *(f"eors r5, r{number}" for number in (0, 1, 2, 7)),
        *(f"mov r0, {name}; eors r4, r0" for name in high),
        "eors r5, r4; eors r6, r4",
        "1: ldr r0, [sp, #24]; stm r0!, {r5, r6}; add sp, #8; pop {r4-r7}",
        "mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7; pop {r0, r4-r7, pc}",
    ]
    result = repair_words(tmp_path, "; ".join(body), board=board)
    assert result.verdict == "no-leak-found", result
    assert result.paths[0].ran == result.paths[0].instructions


@pytest.mark.parametrize("free", ["r12", ""], ids=["a register is free", "none is"])
def test_a_result_that_meets_its_own_source_takes_a_detour(tmp_path, free):
    """Share 0 indexes a table that turns it into share 1."""
    busy = [name for name in ("r2", "r12", "lr") if name != free]
    body = [
        "push {r0, lr}; ldr r2, [r2]; mov r12, r2; mov lr, r2; ldrb r3, [r1]; ldrb r0, [r1, #4]",
        "ldr r1, =table; strb r0, [r1, r3]; ldrb r3, [r1, r3]; b 1f; 1:",
        *(f"eor r3, {name}" for name in busy),
        "ldr r2, [sp]; str r3, [r2]; strd r0, r1, [sp, #-8]!; add sp, #8; pop {r0, pc}",
    ]
    options = {"randomised": True, "unused": ["a"], "model": "value", "weights": {"register": 1}}
    result = repair_words(tmp_path, "; ".join(body), ".bss; table: .zero 256", **options)
    assert any("ldrb r3, [r1, r3]" in leak.instruction for leak in result.before.leaks)
    assert not result.leaks, result
    assert ("push    {r" in (tmp_path / "out.S").read_text().split("strb")[-1]) == (not free)


def test_a_tail_call_of_the_generator_is_guarded_too(tmp_path):
    body = "push {r0, r4, r5, lr}; ldm r1, {r4, r5}; bl mask; eors r4, r0; eors r5, r0"
    body += "; ldr r0, [sp]; stm r0, {r4, r5}; pop {r0, r4, r5, pc}"
    result = repair_words(tmp_path, body, "mask: b random_word")
    assert "random_word" in str(result.before)
    assert result.verdict == "no-leak-found", result


def test_a_register_that_is_written_under_a_condition_keeps_its_name(tmp_path):
    body = "cmp r0, r0; ldr r3, [r1]; str r3, [r0]; ldr r2, [r2]; str r2, [r0, #4]"
    body += "; ldr r3, [r1, #4]; it eq; moveq r3, r2; str r3, [r0, #4]"
    result = repair_words(tmp_path, f"{body}; bx lr", randomised=True)
    assert any("register" in leak.terms for leak in result.before.leaks)
    assert not result.leaks


def test_memcpy_is_mended_in_a_copy_of_its_own(tmp_path):
    body = "push {r4, lr}; movs r2, #8; bl memcpy; pop {r4, pc}"
    arguments = ["out:out:4:xor2:interleave=4", "a:secret:4:xor2:interleave=4"]
    result = repair_words(tmp_path, body, arg=arguments)
    assert (result.before.verdict, result.verdict) == ("leak", "no-leak-found")
    assert {change.function for change in result.changes} == {"memcpy.copy"}


def test_a_path_that_never_ran_is_named(tmp_path):
    body = "ldm r1, {r2, r3}; stm r0, {r2, r3}; cbnz r0, 1f; eors r2, r3; 1: bx lr"
    result = repair_words(tmp_path, body, ".global idle; idle: bx lr")
    line = line_of(tmp_path / "source.S", "eors")
    assert [site.line for site in result.paths[0].not_run] == [line]
    assert re.search(rf"neither tested nor mended: gadget \(.*source.S:{line}\), idle", str(result))


def test_code_that_a_repair_would_break_is_not_written(tmp_path):
    body = "ldm r1, {r2, r3}; str r2, [sp, #-4]; str r3, [r0, #4]; ldr r2, [sp, #-4]; str r2, [r0]"
    with pytest.raises(fantomlab.FantomlabError, match=r"other outputs.*below the stack pointer"):
        repair_words(tmp_path, f"{body}; bx lr")
    assert not (tmp_path / "out.S").exists()


def test_a_users_text_stays_a_comment(tmp_path):
    folder = tmp_path / 'é "*'
    folder.mkdir()
    source = write_and(folder, more="c[2] = a[2]; // */ udf #0 /* \x1b")
    result = fantomlab.repair(source, out=tmp_path / "out.S", **QUICK)
    assert not result.leaks
    assert r"c[2] = a[2]; // * / udf #0 / * \x1b */" in (tmp_path / "out.S").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fantomas/table", "--out", "out.S"], "fantomas/table is not masked"),
        (["fantomas/masked", "--out", "out.c"], "must end in .S"),
        (["fantomas/masked", "--out", "mine.S"], "is not generated code"),
        (["fantomas/masked", "--out", "nowhere/out.S"], "not a folder"),
        (["mine.S", "--out", "mine.S", "--overwrite"], "is a source of the target"),
        (["linked.elf", "--out", "out.S"], "already linked"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.S").write_text("nop")
    if "linked.elf" in arguments:
        image = load_target("fantomas/masked")
        (tmp_path / "linked.elf").write_bytes(image.elf.read_bytes())
    done = cli("repair", *arguments)
    assert (done.status, message in done.err) == (2, True), done.err
    assert (tmp_path / "mine.S").read_text() == "nop"
    assert not (tmp_path / "out.S").exists()
