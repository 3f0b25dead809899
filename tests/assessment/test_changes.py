"""`diff` and baselines, on edits of real targets."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import fantomlab
from fantomlab._assessment.changes.moves import code_of, follow
from support.flaws import UNMASK, key_addition
from support.targets import line_of, write_target

FIRST = Path(__file__).parent / "version1"
QUICK = {"traces": 1000, "attack": False, "progress": False}
HELPER = """__attribute__((noinline)) static void join(W *to, const W *a, const W *b)
{
    *to = *a ^ *b; /* helper */
}"""
CALL = "join(&sink, &KEY(0, 1), &KEY(1, 1));"
LOOP = "for (volatile int i = 0; i < WORDS; i++)\n sink = KEY(0, i) ^ KEY(1, i);"
LOOKUP = "out[0] = table[in[0] ^ key[0]];"
ADD = "for (int i = 0; i < 16; i++) ((volatile uint8_t *)out)[i] = in[i] ^ key[i];\n"
TABLE = "static const volatile uint8_t table[256] = {1, 2, 3};"


def audited(folder, more, before="", seed=1, **options):
    folder.mkdir(exist_ok=True)
    path = key_addition(folder, more, before)
    return fantomlab.audit(path, runs=4000, seed=seed, progress=False, **options)


def lines(leaks):
    return sorted(leak.line for leak in leaks)


def counts(changes):
    return tuple(map(len, (changes.new, changes.fixed, changes.unchanged, changes.undecided)))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A record of one leaking line, whose source is gone."""
    folder = tmp_path_factory.mktemp("old")
    source = key_addition(folder, UNMASK)
    fantomlab.assess(source, out=folder / "result", seed=1, **QUICK)
    source.unlink()
    return folder / "result"


@pytest.mark.parametrize("seed", range(20))
def test_lines_are_followed_through_random_edits(seed):
    chance = random.Random(seed)
    before = [f"x{number} = {number};" for number in range(60)]
    after = [f"  x{n}={n}; // y" for n in range(60) if chance.random() < 0.9]
    for number in range(5):
        after.insert(chance.randrange(len(after)), chance.choice(["", "/* z */", f"z{number}();"]))
    cut = chance.randrange(len(after))
    files = {"/b/renamed.c": after[cut:], "/b/split.h": after[:cut]}
    moved = follow(
        {"/a/own.c": code_of("own.c", "\n".join(before))},
        {name: code_of(name, "\n".join(text)) for name, text in files.items()},
    )
    assert moved == {
        ("/a/own.c", int(text.partition("=")[0][3:]) + 1): (name, number)
        for name, texts in files.items()
        for number, text in enumerate(texts, 1)
        if text.startswith("  x")
    }


def test_comments_and_spacing_count_only_in_strings():
    assert code_of("a.S", "\teors r0, r1 @ why\n\n.L\\@: b 1f") == {1: "eorsr0,r1", 3: ".L\\@:b1f"}
    assert code_of("a.c", 'asm("a // b"); // c') == {1: 'asm("a // b");'}


def test_an_old_leak_passes_after_it_has_moved_and_the_verdict_stays(old, tmp_path, cli):
    path = key_addition(tmp_path, f"sink = 1;\n\n\t{UNMASK.replace(' ^ ', '^')}")
    path = path.rename(tmp_path / "renamed.c")
    flags = "--traces", 1000, "--seed", 2, "--no-attack", "--out", tmp_path / "new"
    run = cli("assess", path, *flags, "--baseline", old)
    assert run.status == 0
    assert run.out.startswith("leak: ")
    assert "against the baseline: no new leak" in run.out
    assert "remain" in run.out
    run = cli("diff", old, tmp_path / "new", "--json", "--plot", tmp_path / "diff.png")
    shown = json.loads(run.out)
    assert (run.status, shown["new"], shown["fixed"], shown["undecided"]) == (0, [], [], [])
    (leak,) = (x for x in shown["unchanged"] if x["line"] == line_of(path, "planted"))
    assert leak["line"] == leak["old_line"] + 2
    assert (tmp_path / "diff.png").stat().st_size > 5000
    assert fantomlab.load(tmp_path / "new").baseline["status"] == 0


def test_a_copy_of_an_old_leak_is_new(old, tmp_path):
    changes = fantomlab.diff(old, audited(tmp_path, f"{UNMASK}\nsink = 0;\n{UNMASK} /* copy */"))
    assert lines(changes.new) == [line_of(tmp_path / "own.c", "copy")]
    assert changes.status == 3


def test_a_mended_leak_is_fixed_unless_the_run_could_have_missed_it(old, tmp_path):
    path = key_addition(tmp_path)
    result = fantomlab.assess(path, seed=2, **QUICK)
    changes = fantomlab.diff(old, result)
    assert (changes.status, changes.new, changes.undecided) == (0, [], [])
    assert lines(changes.fixed) == lines(fantomlab.load(old).leaks)
    ax = changes.plot()
    assert [line.get_label()[:3] for line in ax.lines[:2]] == ["old", "new"]
    assert ax.get_title("left") == f"{path.name}: {changes.summary}"
    assert "<img" in changes._repr_mimebundle_()["text/html"]
    assert fantomlab.diff(result, old).status == 3

    changes = fantomlab.diff(old, fantomlab.assess(path, seed=2, window=(0, 20), **QUICK))
    assert (changes.status, changes.fixed) == (4, [])
    changes = fantomlab.diff(old, audited(tmp_path, "", model="value"))
    assert changes.fixed == []
    assert "model (pipeline and value)" in str(changes)


def test_an_old_line_hides_neither_a_new_caller_nor_more_of_a_loop(tmp_path):
    before = audited(tmp_path, f"{CALL}\nsink = 0;", HELPER)
    again = audited(tmp_path, f"sink = 0;\n{CALL}\nsink = 0;", HELPER, seed=2, baseline=before)
    assert (again.verdict, again.baseline["status"]) == ("leak", 0)
    twice = audited(tmp_path, f"{CALL}\nsink = 0;\n{CALL}", HELPER, baseline=before)
    assert line_of(tmp_path / "own.c", "helper") in [x["line"] for x in twice.baseline["new"]]

    short, long = (audited(tmp_path, LOOP, f"#define WORDS {count}") for count in (2, 4))
    assert "more often" in str(fantomlab.diff(short, long).new)
    assert fantomlab.diff(long, short).status == 0


def test_a_line_that_only_replaced_a_leaking_value_may_come_to_leak_itself(tmp_path):
    body = "sink = IN(0, 1) ^ IN(1, 1);\nsink = NEXT; /* next */"
    before = fantomlab.assess(key_addition(tmp_path, body, "#define NEXT 0"), seed=1, **QUICK)
    line = line_of(tmp_path / "own.c", "/* next")
    assert line in set(lines(before.leaks)) - set(lines(before.audit.leaks))
    assert line in lines(
        fantomlab.diff(before, audited(tmp_path, body, "#define NEXT KEY(0, 1) ^ KEY(1, 1)")).new
    )


def test_the_plan_goes_on_past_an_old_leak(tmp_path):
    """Without the audit, only the third run can see a leak of the key."""
    early = "sink = IN(0, 1) ^ IN(1, 1);\nsink = 0;\nsink = IN(0, 2) ^ 5;\n"
    options = QUICK | {"audit": False, "seed": 1}
    before = fantomlab.assess(key_addition(tmp_path, early), **options)
    path = key_addition(tmp_path, early + UNMASK)
    stopped = fantomlab.assess(path, **options)
    assert line_of(path, "planted") not in lines(stopped.leaks)
    result = fantomlab.assess(path, baseline=before, **options)
    assert len(result.runs) == 3
    assert line_of(path, "planted") in [leak["line"] for leak in result.baseline["new"]]

    # The other way round, a run that stopped early has fixed nothing.
    edited = fantomlab.assess(key_addition(tmp_path, f"sink = 1;\n{early}{UNMASK}"), **options)
    changes = fantomlab.diff(result, edited)
    assert changes.fixed == []
    assert any("planted" in leak.source for leak in changes.undecided)
    assert fantomlab.diff(edited, result).status == 4


@pytest.mark.parametrize(
    ("options", "doubt"),
    [({"window": (0, 262)}, "window"), ({"effect": 0.01}, "needs"), ({"gain": 30}, "clipped")],
)
def test_doubts_fail_the_build_beside_an_old_leak(old, tmp_path, options, doubt):
    result = fantomlab.assess(key_addition(tmp_path, UNMASK), baseline=old, **QUICK, **options)
    assert result.verdict == "leak"
    assert result.baseline["status"] in (3, 4)
    assert doubt in str(result.baseline["doubts"])


def test_a_new_timing_leak_fails_the_build(old, tmp_path):
    branch = "\nif ((IN(0, 0) ^ IN(1, 0)) & 1) { sink = 1; sink = 2; sink = 3; }"
    result = fantomlab.assess(key_addition(tmp_path, UNMASK + branch), baseline=old, **QUICK)
    assert result.baseline["status"] == 3
    assert "timing" in [leak["kind"] for leak in result.baseline["new"]]


def test_no_baseline_accepts_a_leak_without_a_line(tmp_path):
    times = tmp_path / "times.csv"
    times.write_text("".join(f"{i % 2},{100 + 9 * (i % 2) + i % 7}\n" for i in range(2000)))
    before = fantomlab.timing(times)
    assert before.verdict == "leak"
    assert fantomlab.timing(times, baseline=before).baseline["status"] == 4


def test_timing_accepts_an_old_lookup_but_not_a_second(tmp_path, cli):
    def run(body, *flags):
        path = write_target(tmp_path, ADD + body, before=TABLE)
        return cli("timing", path, "--measurements", 200, "--quiet", *flags)

    assert run(LOOKUP, "--out", tmp_path / "old").status == 3
    moved = run(f"out[3] ^= 1;\n{LOOKUP}", "--baseline", tmp_path / "old")
    assert moved.status == 0
    assert "1 old leak remains" in moved.out
    assert run(f"{LOOKUP}\n{LOOKUP}", "--baseline", tmp_path / "old").status == 3
    assert run("", "--baseline", tmp_path / "old", "--out", tmp_path / "new").status == 0
    changes = fantomlab.diff(tmp_path / "old", tmp_path / "new")
    assert counts(changes) == (0, 1, 0, 0)
    assert len(changes.plot().lines) == 4


def test_version_1_is_matched_by_text(tmp_path):
    shutil.copytree(FIRST, tmp_path / "first")
    assert counts(fantomlab.diff(FIRST, tmp_path / "first")) == (0, 0, 1, 0)
    path = tmp_path / "own.c"
    text = (FIRST / "own.c").read_text()
    path.write_text("\n\n" + text.replace("    (void)out", "    out[0][0] = 1;\n(void)out"))
    changes = fantomlab.diff(FIRST, fantomlab.assess(path, seed=2, **QUICK))
    assert (changes.new, changes.fixed) == ([], [])
    assert line_of(path, "__asm__") in lines(changes.unchanged)
    assert "no copy of its sources" in str(changes)
    assert changes.plot().lines


def test_the_alarms_of_an_inconclusive_baseline_accept_nothing(old):
    kept = fantomlab.load(old)
    void = replace(kept, verdict=type(kept.verdict).INCONCLUSIVE)
    assert lines(fantomlab.diff(void, kept).new) == lines(kept.leaks)


def test_bad_input(old, tmp_path, cli):
    path = key_addition(tmp_path)
    for arguments, words in [
        (("diff", old, tmp_path / "none"), "no folder"),
        (("diff", old, tmp_path), str(tmp_path)),
        (("timing", path, "--baseline", old), "compares only with another"),
        (("assess", path, "--baseline", old, "--out", old, "--overwrite"), "is the baseline"),
    ]:
        run = cli(*arguments)
        assert run.status == 2
        assert words in run.err
    assert fantomlab.load(old).verdict == "leak"
    with pytest.raises(fantomlab.InputError, match="a result or its folder"):
        fantomlab.diff(old, 3)


WHITEN = """.syntax unified
.thumb
.global target_encrypt
.thumb_func
target_encrypt:
    push {r4-r7, lr}
    @ first
    ldr r3, [r1]
    ldr r4, [r2]
    eors r3, r4
    str r3, [r0]
    movs r5, #0
    ldr r3, [r2, #8]
    ldr r4, [r2, #12]
    eors r3, r4
    str r3, [r0, #8]
    @ last
    pop {r4-r7, pc}
"""


def whitened(folder, seed, *edit, **options):
    (folder / "own.S").write_text(WHITEN.replace(*edit) if edit else WHITEN)
    return fantomlab.assess(folder / "own.S", seed=seed, **QUICK, **options)


def test_plain_runs_of_unmasked_code_compare_whatever_their_keys(tmp_path):
    before = whitened(tmp_path, 1, out=tmp_path / "old")
    assert before.audit is None
    assert lines(fantomlab.diff(before, before).unchanged) == lines(before.leaks)
    for seed in (2, 3):
        changes = fantomlab.diff(tmp_path / "old", whitened(tmp_path, seed, "@ first", "nop\nnop"))
        assert (changes.status, changes.fixed, changes.undecided) == (0, [], [])
    result = whitened(tmp_path, 4, "@ first", "nop", baseline=tmp_path / "old")
    assert result.baseline["status"] == 0
    # The plan ends before the run that varies the key.
    result = whitened(tmp_path, 5, "@ last", "ldr r7, [r2, #8]", sarif=tmp_path / "a.sarif")
    assert lines(fantomlab.diff(before, result).new) == [line_of(tmp_path / "own.S", "ldr r7")]
    marks = json.loads((tmp_path / "a.sarif").read_text())["runs"][0]["results"]
    assert len(marks) == len(result.leaks)


def test_a_plain_baseline_does_not_hide_a_longer_loop(tmp_path):
    def run(count, **options):
        loop = "for (volatile int i = 0; i < N; i++)\n out[i] = in[i] ^ key[i];"
        path = write_target(tmp_path, loop, before=f"#define N {count}")
        return fantomlab.assess(path, seed=count, **QUICK, **options)

    assert run(16, baseline=run(4)).baseline["status"] == 3


@pytest.mark.parametrize("command", ["audit", "assess"])
def test_a_line_that_leaked_the_plaintext_is_new_if_it_leaks_the_key(tmp_path, command):
    def run(value, seed, more="", **options):
        body = f"{more}\nsink = VALUE(0, 1) ^ VALUE(1, 1); /* planted */"
        path = key_addition(tmp_path, body, f"#define VALUE {value}")
        options |= QUICK if command == "assess" else {"runs": 4000, "progress": False}
        return getattr(fantomlab, command)(path, seed=seed, **options)

    run("IN", 1, out=tmp_path / "old")
    assert run("IN", 2, "sink = 0;", baseline=tmp_path / "old").baseline["status"] == 0
    new = run("KEY", 2, baseline=tmp_path / "old").baseline["new"]
    assert [x["why"] for x in new if "planted" in x["source"]] == [
        "the line leaked before, but not the key"
    ]


def test_assembly_of_version_1_is_matched_though_it_names_no_functions(tmp_path):
    data = whitened(tmp_path, 1).to_json()
    for leak in data["leaks"]:
        leak["function"] = f"{leak['address']:#010x}"
    del data["plan"]["audit"]
    (first := tmp_path / "first").mkdir()
    (first / "result.json").write_text(json.dumps(data))
    assert fantomlab.diff(first, whitened(tmp_path, 2, "@ first", "\n\n")).status == 0
    changes = fantomlab.diff(first, whitened(tmp_path, 3, "@ first", "nop"))
    assert (changes.new, changes.fixed) == ([], [])
    assert sum(x.seen_in == "both" for x in changes.unchanged) >= 4
    result = whitened(tmp_path, 1, "@ last", "ldr r7, [r1, #8]")
    assert line_of(tmp_path / "own.S", "ldr r7") in lines(fantomlab.diff(first, result).new)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [("leaks", "line", "7"), ("leaks", "test", None), ("provenance", "image", "x")],
)
def test_a_damaged_folder_of_version_1_is_refused(tmp_path, part, name, value):
    data = json.loads((FIRST / "result.json").read_text())
    (data[part][0] if part == "leaks" else data[part])[name] = value
    (tmp_path / "result.json").write_text(json.dumps(data))
    with pytest.raises(fantomlab.InputError, match=f"no valid {name}"):
        fantomlab.diff(tmp_path, FIRST)


@pytest.mark.parametrize("name", ["a", "a/out", "a/out/curves.zip", "a/out/sources/x.sarif"])
def test_sarif_may_not_take_the_place_of_the_record(tmp_path, name):
    with pytest.raises(fantomlab.InputError, match="give sarif"):
        whitened(tmp_path, 1, out=tmp_path / "a/out", sarif=tmp_path / name)
    assert not (tmp_path / "a").exists()
