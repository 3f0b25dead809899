"""Tracking on the shapes of real code: any arguments, a set-up function, SIMD, and long calls."""

import tracemalloc

import pytest

from fantomlab import InputError
from fantomlab._assessment.constant_time import coverage
from fantomlab._emulator import Tracker

HEAD = """#include "fantomlab.h"
#define APART __attribute__((noinline))
static volatile uint32_t sink;
static const volatile uint8_t table[256] = {1, 2, 3, 5, 8, 13};
"""
MANY = """
void f(uint8_t *out, uint32_t n, uint32_t word, const uint8_t *r, uint8_t *state, uint8_t *key)
{
    sink = table[r[0]] + table[key[3]] + table[key[7]];
    sink = table[word & 255]; // by value
    sink = table[state[60000]]; // in place
    sink = table[key[12]]; // second share
    out[0] = key[n];
}"""
SAMPLER = """
void f(const uint8_t *key)
{
    const uint8_t *index = key + 4;
    uint32_t state = *(const uint32_t *)index, scratch;
    __asm__ volatile("1: ldrb %%2, [%%0]\\n ldrb %%2, [%%3, %%2]\\n mov %%0, %%4\\n"
                     "add %%1, %%1, #1\\n cmp %%1, %%5\\n beq 1b"
                     : "+&r"(index), "+&r"(state), "=&r"(scratch)
                     : "r"(table), "r"(key + %d), "r"(0x12345678) : "cc", "memory");
}"""


@pytest.fixture
def called(case, tmp_path):
    def write(source, arguments, **options):
        (tmp_path / "own.c").write_text(HEAD + source)
        return case(tmp_path / "own.c", call="f", arg=arguments.split(), **options)

    return write


def lines(uses):
    return {use.location.line for use in uses}


def test_arguments_of_every_kind_and_on_the_stack(called):
    arguments = """out:out:1 n={} word:secret:4:by_value r:random:4 state:secret:65536:in_place
        key:secret:8:xor2:interleave=4:public=0..4"""
    subject = called(MANY, arguments.format(15), board="generic")
    tracking = subject.track()
    assert lines(tracking.uses) == set(map(subject.line, ["by value", "in place", "second share"]))
    assert tracking.notes[0].startswith("randomness steers an address")
    with pytest.raises(InputError, match=r"past its argument key: 17 .* a size of 9 or more"):
        called(MANY, arguments.format(16), board="generic").track()


def test_the_set_up_is_listed_apart_and_hands_its_secrets_on(called):
    source = """static volatile uint8_t odd;
    void init(uint8_t *ctx, const uint8_t *key)
    {
        ctx[0] = table[key[0]]; // schedule
        ctx[1] = 7;
        if (key[1] & 1) { sink = 1; sink = 2; sink = 3; sink = 4; odd = 1; } // branch
        sink = 0;
    }
    void f(const uint8_t *ctx)
    {
        sink = table[ctx[1]];
        sink = table[ctx[0]]; // buffer
        sink = table[odd]; // implied
    }"""
    subject = called(source, "ctx:out:2", setup_call="init", setup_arg=["ctx", "key:secret:2"])
    tracking = subject.track()
    assert lines(tracking.uses) == {subject.line("// buffer"), subject.line("// implied")}
    assert lines(tracking.in_setup) == {subject.line("// schedule"), subject.line("// branch")}
    assert "a secret steers a branch of the set-up function" in tracking.notes[0]
    image = subject.bench.image
    assert {image.locate(address).function for address in tracking.on_secrets} == {"f"}


def test_declarations_and_every_route_to_a_finding_are_listed(called):
    source = """APART void look(const uint8_t *at) { sink = table[*at]; }
    APART void one(const uint8_t *at) { look(at); sink = 1; }
    APART void two(const uint8_t *at) { look(at); sink = 2; }
    void f(uint8_t *key)
    {
        one(key), two(key);
        lab_public(key + 1, 3); // here
        sink = table[key[3]];
    }"""
    subject = called(source, "key:secret:4")
    tracking = subject.track()
    (use,), (declared,) = tracking.uses, tracking.to_json()["declarations"]
    assert [route.stack[1].function for route in use.routes] == ["one", "two"]
    assert (declared["secret"], declared["bytes"], declared["line"]) == (False, 3, subject.line())
    assert "Declared public: 3 bytes, in f (" in str(tracking)


def test_secrets_pass_through_the_ge_flags_and_the_fpu(called):
    source = """void f(const uint32_t *key)
    {
        uint32_t x = *key, one = 0x01010101, two = 0x02020202, clean = 5;
        __asm__("uadd8 %0, %0, %2\\n sel %0, %2, %3\\n vmov s3, %0\\n vmov s4, %1\\n"
                "vpush {s3, s4}\\n vpop {s5, s6}\\n vmov %0, s5\\n vmov %1, s6"
                : "+&r"(x), "+&r"(clean) : "r"(one), "r"(two) : "s3", "s4", "s5", "s6");
        sink = table[clean];
        sink = table[x & 255]; // here
    }"""
    subject = called(source, "key:secret:4", hard_float=True)
    tracking = subject.track()
    assert (lines(tracking.uses), tracking.selects, tracking.gaps) == ({subject.line()}, (), ())
    floats = called("void f(float *x) { x[0] /= x[1]; }", "x:secret:8", hard_float=True).track()
    assert floats.verdict == "inconclusive"
    assert "`vdiv.f32" in floats.gaps[0]


@pytest.mark.parametrize(("offset", "verdict"), [(5, "no-leak-found"), (0, "inconclusive")])
def test_a_long_call_with_a_loop_that_no_input_repeats(called, monkeypatch, offset, verdict):
    monkeypatch.setattr(coverage, "_LONG_CALL", 0)
    tracking = called(SAMPLER % offset, "key:secret:8:public=4..8").track()
    assert tracking.verdict == verdict
    assert tracking.notes[0].startswith("the call is long")
    assert ("no input repeated the loop" in tracking.notes[-1]) == (verdict == "no-leak-found")


RARE = {
    "the third round": """volatile uint32_t a = 0, b = 0;
        do { sink = table[a & 255]; a = b; b = key[0]; } while (*p++ == 0x12345678);""",
    "a skipped step": """for (volatile int i = 0; i < 10; i++) x[i] = key[0];
        for (volatile int i = 0; i < 10; i++) if (p[i] != 0x12345678) clear(x + i);
        sink = table[x[9] & 255];""",
}


@pytest.mark.parametrize("body", RARE.values(), ids=RARE)
def test_a_forced_round_excuses_no_leak_behind_a_rare_value(called, body):
    source = f"""APART void clear(volatile uint32_t *x) {{ *x = 0; }}
    void f(const uint32_t *key, const volatile uint32_t *p) {{ volatile uint32_t x[10]; {body} }}"""
    tracking = called(source, "key:secret:4 p:public:40").track()
    assert tracking.verdict == "inconclusive"
    assert "went only one way" in tracking.gaps[0]


COUNTED = """
APART static int sample(uint32_t state)
{
    int accepted = 0;
    for (int i = 0; i < 40; i++) {
        state = state * 1664525 + 1013904223;
        if (state >> 20 < 3329) { sink = 1; sink = 2; sink = 3; sink = 4; sink = 5; accepted++; }
    }
    return accepted;
}
void f(const uint8_t *key, const uint32_t *seed)
{
    volatile int accepted = sample(*seed);
    if (accepted < %d) { sink = 1; sink = 2; sink = 3; sink = table[key[0]]; } // here
}"""


@pytest.mark.parametrize(("needed", "reached"), [(8, False), (33, True)])
def test_code_behind_a_count_of_rejections_is_judged_or_named(called, needed, reached):
    subject = called(COUNTED % needed, "key:secret:4 seed:public:4")
    tracking = subject.track()
    assert lines(tracking.uses) == ({subject.line()} if reached else set())
    named = [f"own.c:{subject.line()}" in note for note in tracking.notes if "for no input" in note]
    assert named == ([] if reached else [True])
    assert tracking.verdict == ("leak" if reached else "inconclusive")
    assert reached or f"own.c:{subject.line()}), behind a condition" in tracking.gaps[0]


def test_harmless_code_behind_a_count_of_rejections_passes(called):
    source = COUNTED.replace("table[key[0]]", "key[0]") % 8
    assert called(source, "key:secret:4 seed:public:4").track().verdict == "no-leak-found"


HANDED_ON = """
static volatile int kept;
APART static void finish(const uint8_t *key, int n)
{
    if (n < 8) { sink = 1; sink = 2; sink = 3; sink = %s; } // here
}
APART void count(uint32_t seed) { kept = sample(seed); }
APART void use_count(const uint8_t *key) { finish(key, kept); sink = 0; }
void f(const uint8_t *key, const uint32_t *seed) { %s; sink = 0; }"""


@pytest.mark.parametrize("body", ["finish(key, sample(*seed))", "count(*seed); use_count(key)"])
@pytest.mark.parametrize(
    ("use", "verdict"), [("table[key[0]]", "inconclusive"), ("key[0]", "no-leak-found")]
)
def test_code_behind_a_count_that_another_function_tests(called, body, use, verdict):
    source = COUNTED.partition("void f(")[0] + HANDED_ON % (use, body)
    subject = called(source, "key:secret:4 seed:public:4")
    tracking = subject.track()
    assert tracking.verdict == verdict
    assert all(f"own.c:{subject.line()}), behind a condition" in gap for gap in tracking.gaps)


def test_a_declaration_does_not_spill_into_the_next_argument(called):
    source = "void f(uint8_t *p, uint8_t *key) { lab_public(p, 8); sink = table[key[0]]; }"
    tracking = called(source, "p:public:4 key:secret:4").track()
    assert tracking.verdict == "leak"
    assert "go beyond p" in tracking.gaps[0]


def test_memory_does_not_grow_with_the_length(called):
    source = """void f(const uint8_t *key, uint32_t rounds)
    {
        while (rounds--) sink = table[key[rounds & 3] + (rounds & 127) & 255];
    }"""
    peaks = []
    for rounds in (100, 100_000):
        machine = called(source, f"key:secret:4 rounds={rounds}").bench.machine
        tracker, job = Tracker(machine), machine.jobs(machine.image.signature.trial_calls(1))[0]
        tracker.follow(job)
        tracemalloc.start()
        trail = tracker.follow(job)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert trail.uses.total() == rounds
    assert peaks[1] < 1.1 * peaks[0]
