"""Calls in a row, with the static variables that the harness would reset."""

import pytest

import fantomlab
from support import targets

MASK = "out[0][0] ^= mask; out[1][0] ^= mask; // here"
ONCE = "static int ready; if (!ready) { ready = 1; %s }"
SOUND = {
    "fresh": "static int calls; calls++; uint32_t mask = random_word();",
    "pool": """static uint32_t pool[8], left;
        if (!left) for (; left < 8; left++) pool[left] = random_word();
        uint32_t mask = pool[--left];""",
    "pool of bits": """static uint32_t word, used;
        if (used % 32 == 0) word = random_word();
        uint32_t mask = word >> used++ % 32 & 1;""",
    "xorshift": """static uint32_t mask; if (!mask) mask = random_word() | 1;
        mask ^= mask << 13; mask ^= mask >> 17; mask ^= mask << 5;""",
    "counter mode": f"""static uint32_t seed, counter; {ONCE % "seed = random_word();"}
        uint32_t mask = (seed ^ ++counter * 0x9E3779B9) * 0x85EBCA6B; mask ^= mask >> 15;""",
}
REUSED = {
    "word": f"static uint32_t mask; {ONCE % 'mask = random_word();'}",
    "bit": f"static uint32_t word; {ONCE % 'word = random_word();'} uint32_t mask = word & 1;",
    "pool that is never refilled": f"""static uint32_t pool[8], next;
        {ONCE % "for (int i = 0; i < 8; i++) pool[i] = random_word();"}
        uint32_t mask = pool[next++ % 8];""",
    "every fourth call": """static uint32_t mask, calls;
        if (calls++ % 4 == 0) mask = random_word();""",
    "generator that does not step": f"""static uint32_t seed; {ONCE % "seed = random_word();"}
        uint32_t mask = seed ^ seed << 13; mask ^= mask >> 17;""",
}


def lines(tracking):
    return {use.location.line for use in tracking.uses}


def test_a_cache_that_compares_keys(case, build):
    subject = case("static_key_cache_memcmp.c", **build)
    tracking = subject.track()
    assert lines(tracking) == {subject.line("flaw")}
    assert "calls in a row" in tracking.coverage


def test_a_secret_stays_secret_in_a_static(written, build):
    body = "static volatile uint8_t last; sink = table[last]; // here\nlast = %s;"
    subject = written(body % "key[0]", **build)
    assert lines(subject.track()) == {subject.line()}
    assert written(body % "tweak[0]", tweak=4, **build).track().verdict == "no-leak-found"


@pytest.mark.parametrize("call", [2, 5, 256])
def test_a_flaw_in_one_later_call(written, call):
    body = f"static int calls; if (++calls == {call}) {{ sink = 0; sink = table[%s]; }} // here"
    subject = written(body % "key[0]")
    assert lines(subject.track()) == {subject.line()}
    assert written(body % "7").track().verdict == "no-leak-found"


def test_a_counter_that_never_gets_there_is_a_gap(written, build):
    body = "static uint32_t calls; if (++calls > 100000) { sink = 0; sink = 1; } // here\nsink = 2;"
    subject = written(body, **build)
    (gap,) = subject.track().gaps
    assert "static variables decide a branch that went only one way" in gap
    assert subject.place() in gap


def test_a_flaw_that_the_tweak_of_an_earlier_call_arms(written):
    body = """static volatile int armed;
    if (armed) { sink = 0; sink = table[key[0]]; } // here
    if (tweak[0] == 7) armed = 1;"""
    subject = written(body, tweak=4)
    assert lines(subject.track()) == {subject.line()}


@pytest.mark.parametrize(
    "body",
    [
        """static volatile int armed, calls;
        if (armed) { sink = 0; sink = table[%s]; } // here
        if (++calls == 20) { sink = 0; armed = 1; }""",
        """static volatile uint8_t ring[32], next;
        sink = table[ring[next & 31]]; // here
        ring[next++ & 31] = %s;""",
        """static volatile uint32_t last, have;
        if (have && last != WORD(tweak)) { sink = 0; sink = table[%s]; } // here
        last = WORD(tweak); have = 1;""",
    ],
    ids=["armed late", "ring buffer", "another tweak"],
)
def test_what_one_call_leaves_for_a_much_later_one(written, body):
    subject = written(body % "key[0]", tweak=4)
    assert lines(subject.track()) == {subject.line()}
    assert written(body % "tweak[1]", tweak=4).track().verdict == "no-leak-found"


def test_statics_that_never_change_again_are_no_gap(written, build):
    body = f"""static volatile int rounds, debug; {ONCE % "rounds = 10;"}
    if (rounds == 14 || debug) {{ sink = 0; sink = table[key[0]]; }}"""
    assert written(body, **build).track().verdict == "no-leak-found"


def test_scratch_space_needs_no_second_call(written):
    assert written("sink = key[0]; out[5] = sink;").track().runs == 1


def test_a_mask_that_is_drawn_once(case, build):
    (doubt,) = case("static_mask_drawn_once.c", **build).check(randomised=True).doubts
    assert "drawn once and reused: calls 1 and 2" in doubt
    assert "static_mask_drawn_once.c:20" in doubt


@pytest.mark.parametrize("kind", REUSED)
def test_randomness_that_comes_again(written, kind):
    subject = written(f"{REUSED[kind]}\n{MASK}", masked=True, opt="0")
    (doubt,) = subject.check().doubts
    assert "drawn once and reused" in doubt
    assert subject.place() in doubt


@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.parametrize("options", [{}, {"board": "stm32f0", "toolchain": "gcc"}], ids=str)
def test_randomness_that_is_kept_and_used_once(written, kind, options):
    subject = written(f"{SOUND[kind]}\n{MASK}", masked=True, **options)
    assert (subject.check().doubts, subject.track().gaps) == ((), ())


def test_a_nonce_that_is_drawn_once(written):
    body = f"""static uint32_t k; {ONCE % "k = random_word(); lab_secret(&k, 4);"}
    *(uint32_t *)out = k + WORD(key) * WORD(in);"""
    (doubt,) = written(body).check().doubts
    assert "drawn once and reused" in doubt


@pytest.mark.parametrize(("kept", "found"), [("key[i]", 1), ("i", 0)])
def test_a_foreign_image_is_called_again(tmp_path, monkeypatch, kept, found):
    source = (targets.TARGETS / "stock_style.c").read_text()
    look_up = (
        "key[i]) + ({ static volatile uint8_t last[16]; uint8_t index = last[i]; "
        f"last[i] = {kept}; ((const volatile uint8_t *)0x08000000)[index] & 0; }})"
    )
    (tmp_path / "stock_style.c").write_text(source.replace("key[i]) + i", look_up))
    monkeypatch.setattr(targets, "TARGETS", tmp_path)
    _, intel_hex = targets.build_foreign(tmp_path, "-DVERSION_2")
    secrets = fantomlab.timing(intel_hex, measurements=100, seed=1).secrets
    assert (len(secrets.uses), secrets.gaps) == (found, ())
    assert "3 calls in a row" in secrets.coverage
