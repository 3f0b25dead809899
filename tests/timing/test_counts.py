"""Leaks that only a rare value of a count opens. The input that gives it is the oracle."""

import pytest

HEAD = """#include "fantomlab.h"
#define APART static __attribute__((noinline))
static volatile uint32_t sink;
static const volatile uint8_t table[256] = {1, 2, 3, 5, 8, 13};
APART void tick(void) { sink = 1; }
APART void plain(const uint8_t *key) { sink = key[1]; }
APART void rare(const uint8_t *key) { sink = USE; } // here
APART void look_up(uint32_t index) { sink = table[index & 255]; }
#define MATCH(i) if (p[i] == 0x40 + i) { tick(); n++; }
#define COUNT(k) { int n = 0; for (volatile int i = k; i < k + 32; i++) MATCH(i) return n; }
APART int first_half(const uint8_t *p) COUNT(0)
APART int second_half(const uint8_t *p) COUNT(32)
APART void slowly(const uint8_t *key) { rare(key); for (int i = 0; i < 100000; i++) sink = i; }
"""
LOOP = "for (volatile int i = 0; i < 64; i++) MATCH(i)"
COUNTS = {
    "a loop": LOOP,
    "a line each": "\n".join(f"MATCH({i})" for i in range(64)),
    "counting down": "n = 64; for (int i = 0; i < 64; i++) if (p[i] != 0x40 + i) { tick(); n--; }",
    "in two functions": "n = first_half(p) + second_half(p);",
    "within a range": """for (volatile int i = 0; i < 64; i++) {
        if (p[i] < 0x40 + i) { sink = 2; continue; }
        if (p[i] > 0x42 + i) { tick(); sink = 3; continue; }
        tick(); n++; }""",
    "in a case": "for (volatile int i = 0; i < 16; i++) switch ((p[i] ^ i) & 3) {"
    "case 0: sink = 3; break; case 1: tick(); break; case 2: tick(); n++; break;"
    "case 3: sink = 7; } n = (n >> 4) * 56;",
}
TABLE = """static void (*const volatile steps[9])(const uint8_t *) =
    {plain, plain, plain, plain, plain, plain, plain, rare, plain};
    steps[n >> 3](key);"""
CHOICES = {
    "a table of functions": TABLE,
    "a switch": "switch (n >> 3 & 7) {"
    + "".join(f"case {i}: sink = {i * i}; plain(key + {i}); sink = {i}; break;" for i in range(7))
    + "case 7: rare(key); sink = 9; }",
    "a second test": "if (n > 50) { tick(); if (n == 58) { tick(); rare(key); } }",
}
RARE_INPUT = "key:secret:16 p:public:64:fixed=" + bytes(range(0x40, 0x40 + 58)).hex() + "00" * 6


@pytest.fixture
def tracked(case, tmp_path):
    def track(body, use="table[key[0]]", arguments="key:secret:16 p:public:64", **options):
        function = "void f(const uint8_t *key, const uint8_t *p) {\nvolatile int n = 0;\n%s\n}\n"
        (tmp_path / "own.c").write_text(HEAD.replace("USE", use) + function % body)
        subject = case(tmp_path / "own.c", call="f", arg=arguments.split(), **options)
        return subject, subject.track()

    return track


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_a_leak_that_a_count_chooses_bars_a_pass(tracked, choice, build):
    subject, tracking = tracked(f"{LOOP}\n{choice}", **build)
    assert tracking.verdict == "inconclusive"
    assert subject.place() in tracking.gaps[0]


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_the_input_that_gives_the_count_shows_the_leak(tracked, choice):
    subject, tracking = tracked(f"{LOOP}\n{choice}", arguments=RARE_INPUT)
    assert [use.location.line for use in tracking.uses] == [subject.line()]


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_harmless_code_that_a_count_chooses_passes(tracked, choice):
    assert tracked(f"{LOOP}\n{choice}", "key[0]")[1].verdict == "no-leak-found"


@pytest.mark.parametrize("count", COUNTS.values(), ids=COUNTS)
def test_however_the_count_is_kept(tracked, count):
    subject, tracking = tracked(f"{count}\n{TABLE}")
    assert subject.place() in tracking.gaps[0]


def test_a_count_over_a_public_length_on_the_loops_own_line(tracked, build):
    count = "int length = p[63] & 63; for (int i = 0; i < length; i++) MATCH(i)"
    subject, tracking = tracked(f"{count}\n{TABLE}", **build)
    assert subject.place() in tracking.gaps[0]


AROUND = {
    "a check before the choice": f"if (p[63] != 7) {{ tick(); return; }} {TABLE}",
    "a check after it": "if (n == 58) { tick(); if (p[63] == 7) rare(key); sink = 0; }",
    "long work after the leak": TABLE.replace("rare", "slowly"),
    "a function that also runs on public data": f"rare(p); {TABLE}",
}


@pytest.mark.parametrize("use", AROUND.values(), ids=AROUND)
def test_whatever_surrounds_the_choice(tracked, use):
    subject, tracking = tracked(f"{LOOP}\n{use}", toolchain="gcc")
    assert subject.place() in tracking.gaps[0]


def test_hidden_code_may_hand_a_secret_to_code_that_always_runs(tracked):
    body = f"volatile uint32_t x = 0; {LOOP}\nif (n == 58) {{ tick(); x = key[0]; }} look_up(x);"
    tracking = tracked(body)[1]
    assert tracking.verdict == "inconclusive"
    assert "would steer look_up" in tracking.gaps[0]


AGREEING = {
    "two tests of a mode": """volatile uint32_t x = 0; volatile uint8_t mode = p[0] & 1;
        if (mode) { tick(); x = key[0]; }
        if (!mode) { tick(); look_up(x); }""",
    "two loops of one length": """volatile uint8_t x[8], length = p[0] & 7;
        for (int i = 0; i < 8; i++) x[i] = key[i];
        for (volatile int i = 0; i < length; i++) x[i] = p[i];
        for (volatile int i = 0; i < length; i++) look_up(x[i]);""",
    "a loop's bound and its check": """struct { uint8_t bytes[8]; uint8_t rounds; } c = {{0}, 4};
        if (p[0] > 8) return;
        for (unsigned i = 0; i < p[0]; i++) c.bytes[i] = key[i & 7] | 16;
        if (c.rounds > 8) tick();""",
}


@pytest.mark.parametrize("body", AGREEING.values(), ids=AGREEING)
def test_branches_that_always_agree_are_not_played_off_against_each_other(tracked, body):
    assert tracked(body, opt="0")[1].verdict == "no-leak-found"
