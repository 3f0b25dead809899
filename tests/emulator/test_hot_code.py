"""Whole targets on compiled code, and when code is compiled."""

from dataclasses import replace

import numpy as np
import pytest
from llvmlite import binding

import fantomlab
from fantomlab._emulator import Machine, model_weights
from fantomlab._emulator.lowering.program import shared_program
from fantomlab._emulator.native import hot_code
from fantomlab._emulator.native.compiler import Compiler
from fantomlab._emulator.native.processor import Processor, this_processor
from fantomlab._firmware import load_target
from fantomlab._isa import Timing
from support.native import Watch
from support.targets import blocks, build_foreign, line_of, write_target

KEY = bytes(range(16))


def traces(target, plaintexts, **options):
    batch = fantomlab.simulate(target, plaintexts, KEY, seed=1, noise=0, **options)
    return batch.traces.tobytes(), batch.ciphertexts.tobytes()


def assert_like_unicorn(watch, target, plaintexts, **options):
    expected = traces(target, plaintexts, engine="reference", **options)
    for _ in range(2):
        before = watch.compiled_tiles
        assert traces(target, plaintexts, **options) == expected
    assert watch.compiled_tiles > before


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("fantomas/table", {"model": "strict"}),
        ("fantomas/table", {"board": "stm32f4", "wait_states": 3, "data_cache": True}),
        ("fantomas/hardened", {"board": "stm32f4", "generator": "rng-polled"}),
    ],
)
def test_shipped_targets_give_the_recorders_traces(monkeypatch, target, options):
    assert_like_unicorn(Watch(monkeypatch), target, blocks(2), **options)


SETUP = """#include <stdint.h>
static uint8_t schedule[24];
void expand(const uint8_t *key)
{ for (unsigned i = 0; i < 24; i++) ((volatile uint8_t *)schedule)[i] = key[i % 16] * (i | 1); }
void run(uint8_t *out, const uint8_t *in)
{ for (unsigned i = 0; i < 16; i++) out[i] = in[i] ^ schedule[i + 8]; }
"""


def test_code_before_the_trigger_is_compiled_and_leaves_no_samples(monkeypatch, tmp_path):
    (source := tmp_path / "keyed.c").write_text(SETUP)
    call = {"call": "run", "arg": ["out:out:16", "in:public:16"], "opt": "s", "noise": 0}
    call |= {"setup_call": "expand", "setup_arg": ["key:secret:16"]}
    watch, inputs = Watch(monkeypatch), {"in": blocks(5), "key": blocks(5)[::-1]}
    expected = fantomlab.simulate(source, inputs, engine="reference", **call)
    for _ in range(2):
        found = fantomlab.simulate(source, inputs, **call)
        np.testing.assert_array_equal(found.traces, expected.traces)
    assert watch.compiled_tiles


def test_a_foreign_image_is_compiled_between_its_uses_of_the_uart(monkeypatch, tmp_path):
    assert_like_unicorn(Watch(monkeypatch), build_foreign(tmp_path)[1], blocks(3))


BODIES = {
    "a pointer that is stored and loaded again": """
        const uint8_t *volatile at = in;
        for (unsigned i = 0; i < 8; i++) { out[i] = *at ^ key[i]; at += 2; }""",
    "a pointer that is overwritten through another": """
        const uint8_t *volatile at = in, *volatile *volatile place = &at;
        for (unsigned i = 0; i < 4; i++) { *place = key + i; out[i] = *at + in[i]; }""",
    "tables in RAM": """
        static uint8_t table[64] = {1, 2, 3, 5, 8, 13, 21, 34};
        for (unsigned i = 0; i < 8; i++) {
            table[in[i] & 63] ^= key[i];
            out[i] = table[in[8] & 63];
        }""",
    "a table in flash or in RAM": """
        static const uint8_t fixed[4] = {9, 8, 7, 6};
        for (unsigned i = 0; i < 8; i++) out[i] = *(in[i] & 1 ? fixed + (in[9] & 3) : key + i);""",
    "words at any alignment": """
        for (unsigned i = 0; i < 4; i++)
            *(volatile uint32_t *)(out + i) = *(volatile uint32_t *)(in + (in[i] & 3));""",
}


@pytest.mark.parametrize("name", BODIES)
def test_memory_that_compiled_code_must_not_assume(monkeypatch, tmp_path, name):
    watch, source = Watch(monkeypatch), write_target(tmp_path, BODIES[name])
    assert_like_unicorn(watch, source, blocks(1).repeat(2, axis=0))
    assert_like_unicorn(watch, source, blocks(12))


@pytest.mark.parametrize("lanes", [slice(None), slice(17, 18)])
@pytest.mark.parametrize("index", [0x40000, 0x7FFFFFF0, 0xF0000000, 0xFFFF0000])
def test_a_wild_index_in_a_compiled_look_up_is_a_fault(monkeypatch, tmp_path, lanes, index):
    body = """static const uint8_t table[256] = {1, 2, 3};
    uint32_t index = *(const uint32_t *)in & -(key[1] == 1 && !key[0]); /* 0 in the trial call */
    out[0] = ((const volatile uint8_t *)table)[index] ^ key[0]; /* here */"""
    watch, source = Watch(monkeypatch), write_target(tmp_path, body)
    words = np.zeros((40, 4), "<u4")
    words[:, 0] = range(40)
    traces(source, words.view(np.uint8))
    words[lanes, 0] = index
    with pytest.raises(fantomlab.FantomlabError, match=f"read of .*:{line_of(source, 'here')}"):
        traces(source, words.view(np.uint8))
    assert watch.refusals == 1


def test_an_endless_compiled_loop_is_stopped(monkeypatch, tmp_path):
    body = "volatile uint8_t *at = out; do *at += 3; while (in[0] == 0x5a || *at & 7);"
    watch, source = Watch(monkeypatch), write_target(tmp_path, body)
    traces(source, np.zeros((4, 16), np.uint8), max_cycles=100_000)
    assert watch.compiled
    with pytest.raises(fantomlab.FantomlabError, match="endless loop"):
        traces(source, np.full((4, 16), 0x5A, np.uint8), max_cycles=100_000)


LOOP = """#pragma GCC unroll 1
for (unsigned i = 0; i < 400; i++) *(volatile uint8_t *)out += in[i % 16] ^ key[i % 16];"""


def test_only_a_long_run_compiles_and_the_next_finds_that_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path / "cache"))
    watch, source = Watch(monkeypatch, eager=False), write_target(tmp_path, LOOP)
    short = traces(source, blocks(1024), threads=1)
    assert (watch.compiled, watch.compiled_tiles) == (0, 0)
    entries = set((tmp_path / "cache/images").iterdir())
    long = traces(source, blocks(8192), threads=1)
    assert watch.compiled == 1

    shared_program.cache_clear()
    watch.compiled_tiles = 0
    assert traces(source, blocks(1024), threads=1) == short
    assert watch.compiled == 1
    assert watch.compiled_tiles

    (entry,) = set((tmp_path / "cache/images").iterdir()) - entries
    entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    shared_program.cache_clear()
    assert traces(source, blocks(8192), threads=1) == long
    assert watch.compiled == 2


def test_a_built_image_is_compiled_without_a_writable_cache(monkeypatch, tmp_path):
    image = load_target(write_target(tmp_path, LOOP))
    watch = Watch(monkeypatch, eager=False)
    (tmp_path / "file").touch()
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path / "file/cache"))
    Machine(image, Timing.of(image)).run(image.signature.trial_calls(8192), model_weights("value"))
    assert watch.compiled_tiles


def test_an_unusual_processor_keeps_the_interpreter(monkeypatch):
    watch, unusual = Watch(monkeypatch), replace(this_processor(), triple="riscv64", features="")
    monkeypatch.setattr(hot_code, "this_processor", lambda: unusual)
    for _ in range(2):
        traces("fantomas/table", blocks(40))
    assert not watch.compiled


def test_a_refusal_leaves_alone_the_segments_that_other_threads_run(monkeypatch, tmp_path):
    """A kernel that has found a segment there would call address 0."""
    body = "out[0] = *(const volatile uint32_t *)(key + (in[0] == 7)) >> 8;"
    watch, source, inputs = Watch(monkeypatch), write_target(tmp_path, body), blocks(40) & 3
    given, begin_tile = [], hot_code.HotCode.begin_tile

    def noting(*arguments):
        segments, profile = begin_tile(*arguments)
        given.append((segments.functions, segments.functions.copy()))
        return segments, profile

    monkeypatch.setattr(hot_code.HotCode, "begin_tile", noting)
    traces(source, inputs)
    inputs[17, 0] = 7
    traces(source, inputs)
    assert watch.refusals == 1
    for now, before in given:
        np.testing.assert_array_equal(now, before)


def test_segments_compile_for_macos_and_windows(monkeypatch):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    formats = {
        Processor("arm64-apple-darwin", "apple-m1", ""): b"\xcf\xfa\xed\xfe\x0c",
        Processor("x86_64-apple-darwin", "haswell", "+avx2"): b"\xcf\xfa\xed\xfe\x07",
        Processor("x86_64-pc-windows-msvc", "haswell", "+avx2"): b"\x64\x86",
    }
    watch, compile_, requests = Watch(monkeypatch), Compiler.compile, []
    monkeypatch.setattr(Compiler, "compile", lambda *a: requests.append(a) or compile_(*a))
    assert_like_unicorn(watch, "fantomas/table", blocks(2))
    compiler, code, seen = requests[0]
    for processor, magic in formats.items():
        source, _ = replace(compiler, processor=processor).translate(code, seen)
        content = processor.compile(source)
        assert content.startswith(magic)
        assert b"segment_" in content
