"""`timing` on the user's own files: faults that it must find, and controls that it must pass."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fantomlab
from fantomlab.analysis import TimingTest
from support import targets
from support.targets import line_of, need_toolchain, write_target

COPY = "for (int i = 0; i < 16; i++) out[i] = in[i] ^ key[i];"
COPY_SHARES = """for (int share = 0; share < SHARES; share++)
    for (int i = 0; i < 16; i++) out[share][i] = in[share][i] ^ key[share][i];"""
HELPERS = """
#define WORD(bytes) (*(const uint32_t *)(bytes))
static volatile uint32_t sink;
static const uint8_t table[256] = {1, 2, 3, 5, 8, 13};
static __attribute__((noinline)) void work(void) { sink++; }
"""


@pytest.fixture
def timing(tmp_path):
    def run(body, *, masked=False, before="", **options):
        copy = COPY_SHARES if masked else COPY
        run.path = write_target(tmp_path, f"{copy}\n{body}", masked=masked, before=HELPERS + before)
        return fantomlab.timing(run.path, **{"measurements": 2000, "seed": 1} | options)

    return run


def lines(uses):
    return {use.location.line for use in uses}


@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
def test_an_early_exit_comparison(timing, toolchain):
    need_toolchain(toolchain)
    body = "for (int i = 0; i < 16; i++) {\nif (in[i] != key[i]) return; // here\nsink = i; }"
    result = timing(body, toolchain=toolchain)
    assert (result.verdict, result.cycles_constant) == ("leak", False)
    assert lines(result.secrets.branches) == {line_of(timing.path, "// here")}
    assert not result.secrets.addresses
    assert result.reason.startswith("time varies with the secrets; ")
    assert "other secrets may take other paths" in result.secrets.coverage


def test_a_conditional_return_has_the_line_of_its_test_and_shows_in_the_figure(tmp_path):
    path = tmp_path / "same.c"
    path.write_text("""int same(const char *a, const char *b, int length)
{
    for (int i = 0; i < length; i++)
        if (a[i] != b[i]) // here
            return 0;
    return 1;
}""")
    arg = ["a:secret:4", "b:secret:4", "length=4", "return:out:1"]
    options = {"call": "same", "arg": arg, "opt": "s", "measurements": 4000, "seed": 1}
    result = fantomlab.timing(path, **options)
    (branch,) = result.secrets.branches
    assert branch.instruction.startswith(("bxne", "popne"))
    assert lines([branch, *result.secrets.selects]) == {line_of(path, "// here")}

    allow = [{"file": "same.c", "line": branch.line, "reason": "known"}]
    assert fantomlab.timing(path, allow=allow, **options).secrets.branches == ()

    ax = result.plot(Figure().add_subplot())
    late = result.times.histograms[1, 1] / result.times.measurements[1]
    assert ax.get_yscale() == "log"
    assert ax.get_ylim()[0] < late / 2 < 0.01
    assert "emulated runs of same.c" in ax.get_title("left")


def test_times_in_steps_of_a_stall_leave_no_gaps_in_the_figure():
    test = TimingTest()
    test.update(np.tile(2000 + 5 * np.arange(41), 2), np.repeat([0, 1], 41))
    shares = test.compute().plot(Figure().add_subplot()).patches[0].get_data().values
    np.testing.assert_allclose(np.trim_zeros(shares), np.full(41, 1 / 41))


def test_a_secret_index_leaks_in_constant_time(timing):
    result = timing("out[0] = table[in[15]]; // here\nout[1] = table[sink & 3];")
    assert (result.verdict, result.cycles_constant) == ("leak", True)
    (finding,) = result.to_json()["findings"]
    assert (finding["kind"], finding["line"]) == ("address", line_of(timing.path, "// here"))
    assert finding["code"].endswith("// here")
    assert result.reason == "1 secret address, although every run took the same time"


def test_a_division_by_a_secret(timing):
    result = timing("sink = WORD(in) / (key[0] | 1); // here\nsink = 1000 / (sink & 0 | 7);")
    assert (result.verdict, result.cycles_constant) == ("leak", False)
    assert lines(result.secrets.latencies) == {line_of(timing.path, "// here")}
    assert not result.secrets.branches


def test_a_long_multiplication_ends_early_on_the_m3_only(timing):
    body = "sink = (uint64_t)WORD(in) * WORD(key) >> 32;"
    assert len(timing(body, core="m3").secrets.latencies) == 1
    assert timing(body).verdict == "no-leak-found"


def test_a_branch_that_one_input_in_four_billion_takes(timing):
    result = timing("if (WORD(in + 4) == 0x8BADF00D) // here\n{ work(); work(); }\nsink = 0;")
    assert (result.verdict, result.cycles_constant) == ("leak", True)
    assert lines(result.secrets.branches) == {line_of(timing.path, "// here")}


def test_a_branch_that_only_the_optimiser_introduces(timing):
    body = """
    for (int i = 0; i < 8; i++) {
        uint32_t mask = -(uint32_t)(key[0] >> i & 1);
        sink = (mask & 1665) | (~mask & 77);
    }"""
    assert timing(body, board="stm32f0", opt="0").verdict == "no-leak-found"
    assert timing(body, board="stm32f0", opt="2").secrets.branches


@pytest.mark.parametrize(
    "options", [{}, {"opt": "0"}, {"board": "stm32f0", "opt": "s", "toolchain": "gcc"}], ids=str
)
def test_a_careful_comparison_beside_public_branches_is_clean(timing, options):
    need_toolchain(options.get("toolchain"))
    body = """
    uint32_t difference = 0;
    for (int i = 0; i < 16; i++) difference |= in[i] ^ key[i];
    out[0] = (value_barrier(difference) - 1) >> 8;
    /* One word of memory holds a secret byte and a public one. */
    volatile union { uint32_t whole; uint8_t part[4]; } mixed = {0};
    mixed.part[0] = key[0];
    if (mixed.part[1] == 0) work();
    mixed.whole = 3;
    out[1] = table[mixed.part[0]];"""
    result = timing(body, **options)
    assert (result.verdict, result.cycles_constant) == ("no-leak-found", True)
    assert "every input takes this path" in result.secrets.coverage


def conditional(instruction):
    return (
        f'uint32_t x = 0; __asm__ volatile("cmp %1, #77; it eq; {instruction}"'
        ' : "+&r"(x) : "r"(WORD(key)), "r"(&sink) : "cc", "memory");\n'
    )


def test_a_select_is_no_leak_but_passes_the_secret_on_even_when_skipped(timing):
    harmless = timing(conditional("moveq %0, #1") + "out[0] = x;")
    assert (harmless.verdict, len(harmless.secrets.selects)) == ("no-leak-found", 1)
    assert len(timing(conditional("moveq %0, #1") + "out[0] = table[x];").secrets.addresses) == 1


def test_a_barrier_that_one_key_in_billions_runs_is_a_branch(timing):
    result = timing(conditional("isbeq"))
    assert (result.verdict, result.cycles_constant) == ("leak", True)
    assert len(result.secrets.branches) == 1
    assert timing(conditional("nopeq")).verdict == "no-leak-found"


def test_a_skipped_store_is_a_branch_and_taints_its_cell(timing):
    secrets = timing(conditional("streq %2, [%2]") + "out[0] = table[sink >> 24];").secrets
    assert (len(secrets.branches), len(secrets.addresses)) == (1, 1)


def test_a_store_at_a_secret_index_taints_all_that_it_could_hit_and_no_more(timing):
    body = """
    volatile struct { uint8_t before[13], marks[16], after[13]; } memory = {0};
    memory.marks[key[0] & 15] = 1; // store
    out[0] = table[memory.marks[0]]; // first
    out[1] = table[memory.marks[15]]; // last
    out[2] = table[memory.before[12]] + table[memory.after[0]];"""
    secrets = timing(body).secrets
    expected = {line_of(timing.path, f"// {name}") for name in ("store", "first", "last")}
    assert (lines(secrets.addresses), secrets.branches, secrets.gaps) == (expected, (), ())


def test_every_share_is_secret_and_mask_randomness_is_not(timing):
    delay = (
        "for (uint32_t n = random_word() & 3; n; n--) work(); sink = table[random_word() & 255];"
    )
    clean = timing(delay, masked=True, measurements=10_000)
    assert (clean.verdict, clean.cycles_constant) == ("no-leak-found", False)
    assert clean.secrets.runs > 1
    assert timing("sink = table[key[1][15]];", masked=True).secrets.addresses


def test_a_mask_bit_that_is_mostly_zero_hides_nothing(timing):
    body = "uint32_t rare = 1; for (int i = 0; i < 24; i++) rare &= random_word();"
    assert timing(f"{body} sink = table[key[0][0] & rare];", masked=True).secrets.addresses


@pytest.mark.parametrize(
    ("body", "gap"),
    [
        ("if (random_word() == 77) { work(); sink = table[key[0]]; }", "went only one way"),
        ("*(volatile uint32_t *)0x50060008 = WORD(key);", "goes to a peripheral"),
        ('__asm__ volatile("mrs r3, psp" ::: "r3");', "`mrs r3, psp` is not followed"),
    ],
)
def test_what_cannot_be_followed_is_inconclusive(timing, body, gap):
    result = timing(body, measurements=32)
    assert (result.verdict, result.cycles_constant) == ("inconclusive", True)
    assert gap in result.reason


def test_branches_on_the_tweak_are_public_and_both_sides_are_followed(tmp_path):
    path = tmp_path / "tweaked.c"
    source = (
        f'#define TARGET_TWEAK_SIZE 4\n#include "fantomlab.h"\n{HELPERS}'
        "void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16], "
        f"const uint8_t tweak[4]) {{ {COPY}"
        "if (tweak[0] & 1) { work(); sink = table[INDEX]; work(); } }"
    )
    for index, verdict in (("tweak[1]", "no-leak-found"), ("key[1]", "leak")):
        path.write_text(source.replace("INDEX", index))
        assert fantomlab.timing(path, tweak=bytes(4), measurements=100).verdict == verdict


@pytest.mark.parametrize(
    ("flag", "index", "found"),
    [("-DVERSION_1", "key[7]", 1), ("-DVERSION_2", "block[0]", 1), ("-DVERSION_1", "i", 0)],
)
def test_foreign_images_are_tracked_too(tmp_path, monkeypatch, flag, index, found):
    source = (targets.TARGETS / "stock_style.c").read_text()
    look_up = f"key[i]) + ((const volatile uint8_t *)0x08000000)[{index}]"
    (tmp_path / "stock_style.c").write_text(source.replace("key[i]) + i", look_up))
    monkeypatch.setattr(targets, "TARGETS", tmp_path)
    _, intel_hex = targets.build_foreign(tmp_path, flag)
    secrets = fantomlab.timing(intel_hex, measurements=100).secrets
    assert (len(secrets.uses), len(secrets.addresses), secrets.gaps) == (found, found, ())


def test_masks_from_the_rng_are_public_too(timing):
    body = "uint8_t mask = random_word(); out[0][0] ^= mask; out[1][0] ^= mask;"
    assert timing(body, masked=True, board="stm32f4", generator="rng").verdict == "no-leak-found"


def test_vary_decides_what_the_times_can_show(timing):
    body = "for (int n = key[0] & 7; n; n--) work();"
    assert not timing(body, vary="key").cycles_constant
    blind = timing(body, vary="plaintext")
    assert (blind.verdict, blind.cycles_constant) == ("leak", True)
