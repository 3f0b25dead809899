"""Paths that public inputs and randomness open are sought, and those left over are gaps."""

import pytest

from support.variants import pairs

SWITCH = """
switch (tweak[2]) {
case 0: sink = 1; break;
case 1: sink = 2; sink = 9; break;
case 2: sink += 3; break;
case 3: sink ^= 40; break;
case 4: sink = table[%s]; break; // here
case 5: sink <<= 1; break;
case 6: sink = ~sink; break;
}"""
HANDLERS = """
APART void first(const uint8_t *bytes) { sink = 1; }
APART void second(const uint8_t *bytes) { sink = 2; }
APART void third(const uint8_t *bytes) { sink = table[bytes[0]]; } // here
static void (*const handlers[])(const uint8_t *) = {first, second, third, first};
"""


def lines(tracking):
    return {use.location.line for use in tracking.uses}


@pytest.mark.parametrize("name", ["tweak_dispatch_secret_loop.c", "tweak_zero_secret_loop.c"])
def test_a_secret_loop_behind_one_value_of_the_tweak(case, build, name):
    subject = case(name, **build)
    assert subject.line("flaw") in lines(subject.track())


@pytest.mark.parametrize("seed", range(4))
def test_the_values_that_open_paths_are_handed_on(case, seed):
    subject = case("tweak_bit_unmasks.c")
    tracking = subject.track(seed=seed)
    own, other = (values["tweak"] for values in tracking.public_values)
    assert own == subject.schedule(seed=seed).fixed("tweak").tobytes()
    assert ((own[0] ^ other[0]) & 1, tracking.gaps) == (1, ())
    assert case("control_clean.c").track().public_values == ()


@pytest.mark.parametrize("name", ["rejection_sampling_clean.c", "nonzero_mask_clean.c"])
def test_rejected_random_words_leave_no_gap(case, build, name):
    assert case(name, **build).track().verdict == "no-leak-found"


@pytest.mark.parametrize(
    "sampler",
    [
        "do r = random_word(); while (r == 0);",
        "do r = random_word(); while (r >= 0xFFFFFFFB);",
        "do { r = random_word(); r |= random_word(); } while (r == 0);",
    ],
)
@pytest.mark.parametrize("options", [{}, {"board": "stm32f4", "generator": "rng"}], ids=str)
def test_a_word_that_no_seed_gives_is_put_in(written, sampler, options):
    assert written(f"uint32_t r; {sampler} sink = r;", **options).track().gaps == ()


def test_a_flaw_behind_a_rare_random_word(written):
    subject = written("if (random_word() == 0) { sink = 1; sink = table[key[0]]; } // here")
    assert lines(subject.track()) == {subject.line()}


def test_every_case_of_a_switch_is_followed(written, build):
    assert written(SWITCH % "tweak[0]", tweak=4, **build).track().verdict == "no-leak-found"
    leaky = written(SWITCH % "key[0]", tweak=4, **build)
    assert lines(leaky.track()) == {leaky.line()}


INDIRECT_CALLS = [
    "handlers[tweak[0] & 3](%s);",
    "handlers[tweak[0] %% 3](%s);",
    "if (tweak[0] < 3) handlers[tweak[0]](%s);",
    "handlers[random_word() & 3](%s);",
    "void (*volatile f)(const uint8_t *) = tweak[0] == 200 ? third : first; f(%s);",
]


@pytest.mark.parametrize(
    ("call", "options"), pairs(INDIRECT_CALLS, [{}, {"toolchain": "gcc", "opt": "0"}]), ids=str
)
def test_every_target_of_an_indirect_call_is_followed(written, call, options):
    clean = written(call % "tweak", before=HANDLERS, tweak=4, **options).track()
    assert (clean.gaps, clean.uses) == ((), ())
    leaky = written(call % "key", before=HANDLERS, tweak=4, **options)
    assert lines(leaky.track()) == {leaky.line()}


def test_two_targets_of_three_are_a_gap(written, build):
    body = """
    uint32_t other = WORD(tweak + 4) ^ 0x8BADF00D;
    handlers[(tweak[0] & 1) + 2 - (value_barrier(other | -other) >> 31) * 2](key); // call"""
    subject = written(body, before=HANDLERS, tweak=8, **build)
    (gap,) = subject.track().gaps
    assert "never went to third" in gap
    assert subject.place("// call") in gap


def test_a_jump_that_could_go_anywhere_is_a_gap(written):
    body = """
    uint32_t hidden = value_barrier(WORD(tweak) * WORD(tweak)) & 2; /* no square has this bit */
    ((void (*)(const uint8_t *))((uintptr_t)first + hidden * WORD(tweak + 4)))(key);"""
    (gap,) = written(body, before=HANDLERS, tweak=8).track().gaps
    assert "a jump whose targets cannot be listed" in gap


@pytest.mark.parametrize(
    "condition",
    [
        "tweak[13] == 0xA7",
        "WORD(tweak + 4) == 0",
        "WORD(tweak) == 0xFFFFFFFF",
        "WORD(tweak + 8) == 0x500",
        "tweak[0] == 17 && (sink = 0, tweak[9] == 33) && (sink = 0, tweak[4] == 201)",
    ],
)
def test_a_rare_value_of_the_tweak_is_found(written, condition):
    body = f"if ({condition}) {{ sink = 1; sink = table[%s]; sink = 2; sink = 3; }} // here"
    assert written(body % "tweak[1]", tweak=16).track().verdict == "no-leak-found"
    leaky = written(body % "key[1]", tweak=16)
    assert lines(leaky.track()) == {leaky.line()}


def test_a_flaw_late_in_a_loop_that_the_tweak_counts(written):
    body = "for (int i = 0; i < tweak[0]; i++) sink = i == 254 ? table[key[0]] : 0; // here"
    subject = written(body, tweak=4, opt="0")
    assert lines(subject.track()) == {subject.line()}


def test_a_secret_that_one_entry_of_a_table_points_to(written):
    body = """
    const uint8_t *volatile sources[64];
    for (int i = 0; i < 64; i++) sources[i] = tweak;
    sources[50] = key;
    sink = table[*sources[tweak[0] & 63]]; // here"""
    subject = written(body, tweak=4)
    assert all(lines(subject.track(seed=seed)) == {subject.line()} for seed in range(4))


def test_a_helper_must_go_both_ways_for_each_caller(written):
    helper = (
        "APART void maybe(int on, const uint8_t *p) { if (on) { sink = 0; sink = table[*p]; } }"
    )
    body = "maybe(tweak[0] & 1, tweak);\nmaybe(WORD(tweak) == 0x8BADF00D, key); // here\nsink = 0;"
    subject = written(body, before=helper, tweak=4, opt="0")
    assert any(subject.place() in gap for gap in subject.track().gaps)


@pytest.mark.parametrize(("value", "gaps"), [(77, 0), (0x8BADF00D, 1)])
def test_a_conditional_instruction_must_be_seen_to_run(written, value, gaps):
    body = (
        'uint32_t x = 0; __asm__ volatile("cmp %1, %2; it eq; moveq %0, #1"'
        f' : "+&r"(x) : "r"(WORD(tweak)), "r"({value}) : "cc"); sink = x;'
    )
    tracking = written(body, tweak=4).track()
    assert (len(tracking.gaps), len(tracking.public_values)) == (gaps, 2 - gaps)


@pytest.mark.parametrize(
    "body",
    [
        "for (volatile int delay = random_word() & 3; delay; delay--) {}",
        "uint8_t part[16]; memcpy(part, in, 1 + (tweak[0] & 15)); out[9] = part[0];",
        "if (memcmp(tweak, (const void *)(table + 9), 2 + sink) == 0) out[9] = 1;",
        "sink = random_word() % (7 + sink);",
    ],
    ids=["unrolled delay", "copy that is never empty", "comparison", "division"],
)
def test_a_way_that_no_input_takes_is_no_gap(written, build, body):
    assert written(body, tweak=2, **build).track().gaps == ()


def test_a_way_that_only_three_rare_bytes_take_is_a_gap(written):
    body = """
    if (tweak[0] & 1) sink = 1;
    if (value_barrier(tweak[1] | tweak[2] << 8 | tweak[3] << 16) == 0x4D2C63)
        { sink = 0; sink = table[key[0]]; }
    sink = 2;"""
    assert written(body, tweak=4).track().verdict == "inconclusive"


def test_a_value_on_which_the_target_crashes_is_a_gap(written):
    tracking = written("if (tweak[3] == 9) __builtin_trap();", tweak=4).track()
    assert "other inputs could not be run" in tracking.gaps[0]


def test_the_reference_engine_tries_the_extremes(written):
    body = "if (WORD(tweak) == 0) { sink = 1; sink = table[key[0]]; } // here"
    subject = written(body, tweak=4, engine="reference")
    assert lines(subject.track()) == {subject.line()}


def test_a_public_length_that_may_be_long(written):
    body = "for (uint32_t n = WORD(tweak) & 0x3FFF; n; n--) sink = n;"
    assert written(body, tweak=4, opt="s").track(tweak=b"\2\0\0\0").gaps == ()
