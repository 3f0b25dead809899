"""Nothing is read or written outside an argument."""

import pytest

from fantomlab import InputError


def test_a_key_whose_size_is_not_declared(case, build):
    subject = case("key32_size_not_declared.c", **build)
    with pytest.raises(InputError, match="reads past its key: 32 bytes where 16 are") as error:
        subject.track()
    assert subject.place("flaw") in str(error.value)
    assert "`#define TARGET_KEY_SIZE 32`" in str(error.value)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("sink = HIDE(in)[16];", {}, "past its plaintext: 17 .* TARGET_BLOCK_SIZE 17"),
        ("sink = HIDE(tweak)[7];", {"tweak": 4}, "past its tweak: 8 .* TARGET_TWEAK_SIZE 8"),
        ("sink = HIDE(key)[10];", {"key": 10}, "past its key: 11 bytes where 10"),
        ("sink = HIDE(key)[-1];", {}, "reads before its key, at offset -1"),
        ("sink = WORD(HIDE(key) + 13);", {}, "past its key: 17"),
        ("HIDE(out)[16] = 0;", {}, "writes past its output: 17"),
        ("memset(HIDE(out), in[0], 32 + sink);", {}, "writes past its output: 32"),
        ("sink = HIDE(key)[63];", {"masked": True}, "in 2 shares, .* TARGET_KEY_SIZE 32"),
        ("uint8_t k[24]; memcpy(k, key, 24 + sink); sink = k[0];", {}, "through memcpy"),
        ("if (tweak[1] == 9) sink = HIDE(key)[20];", {"tweak": 4}, "past its key"),
        ("sink = HIDE(in)[tweak[0] == 9 ? 16 : 0];", {"tweak": 4}, "past its plaintext"),
        ("static int calls; if (++calls == 3) sink = HIDE(key)[16];", {}, "past its key"),
    ],
)
def test_each_overrun_names_its_line(written, body, options, message):
    hide = "#define HIDE(pointer) ((uint8_t *)value_barrier((uintptr_t)(pointer)))"
    subject = written(f"{body} // here", before=hide, **options)
    with pytest.raises(InputError, match=message) as error:
        subject.track()
    assert subject.place() in str(error.value)


def test_every_byte_of_every_argument_may_be_used(written, build):
    body = """
    uint8_t copy[16];
    memmove(copy, in, 16 + sink);
    for (int i = 15; i >= 0; i--) out[i] = copy[i] ^ key[i < 10 ? i : 0] ^ tweak[i < 3 ? i : 0];
    out[0] ^= WORD(key + 8); /* half of this word is padding */"""
    assert written(body, key=10, tweak=3, **build).track().verdict == "no-leak-found"


def test_an_output_may_show_where_the_arguments_lie(written):
    assert written("out[9] = (uintptr_t)key >> 24;").track().gaps == ()
