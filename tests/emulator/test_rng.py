"""The generators that read the RNG directly, and the RNG's pace."""

import numpy as np
import pytest

import fantomlab
from fantomlab import FantomlabError, InputError
from fantomlab._assessment.inspect.cost import cost
from fantomlab._emulator.splitmix import STEP, mix
from fantomlab._firmware.build.load import load_target
from support.scope_targets import boot, random_job, run
from support.targets import blocks, write_target

# Four words go to share 0. Reads that do not wait start 3 cycles apart: 2 and 1 for the store.
INLINE = """
    .syntax unified
    .thumb
    .text
    .global target_encrypt_masked
    .type target_encrypt_masked, %function
target_encrypt_masked:
    push {r4, lr}
    mov r4, r0
    bl harness_rng
    .rept 4
#ifdef GENERATOR_rng_polled
1:  ldr r1, [r0]
    lsls r1, r1, #31
    beq 1b
#endif
    ldr r1, [r0, #4]
    str r1, [r4], #4
    .endr
    pop {r4, pc}
    .size target_encrypt_masked, . - target_encrypt_masked
"""
# Some inputs dawdle, so that lanes wait for different times.
CALLS = """for (int i = 0; i < 4; i++) {
        for (volatile int n = in[0][i] & 7; n; n--) {}
        ((uint32_t *)out)[i] = random_word();
    }"""
F4 = {"board": "stm32f4"}


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rng")
    (folder / "inline.S").write_text(INLINE)
    return {"inline": folder / "inline.S", "calls": write_target(folder, CALLS, masked=True)}


def simulate(target, count, **options):
    return fantomlab.simulate(
        target, blocks(40)[:count], bytes(16), noise=0, seed=1, **F4 | options
    )


def test_splitmix_gives_the_published_first_output():
    assert mix(STEP) == 0xE220A8397B1DCDAF


@pytest.mark.parametrize("generator", ["rng-fast", "rng-polled"])
@pytest.mark.parametrize("style", ["inline", "calls"])
def test_words_are_fresh_and_the_engines_agree(targets, style, generator, caplog):
    target = targets[style]
    load_target(target, generator=generator, strict=style == "inline", **F4)
    batch = simulate(target, 40, generator=generator)
    assert not caplog.records
    assert len(np.unique(batch.ciphertexts.view("<u4"))) == 4 * 40
    reference = simulate(target, 3, generator=generator, engine="reference")
    np.testing.assert_array_equal(reference.cycles, batch.cycles[:3])
    np.testing.assert_array_equal(reference.traces, batch.traces[:3, : reference.cycles.max()])
    assert not simulate(target, 1, generator=generator, masks=False).ciphertexts.any()
    figures = cost(target, generator=generator, **F4)
    assert figures == cost(target, generator=generator, engine="reference", **F4)
    assert figures.random_bytes == 16
    assert (figures.cycles_without_random is None) == (style == "inline")


def test_waiting_takes_the_cycles_worked_out_by_hand(targets):
    def cycles(generator, **options):
        return cost(targets["inline"], generator=generator, **F4 | options).cycles

    at_once = cycles("rng-polled", rng_period=0)
    assert at_once == cycles("rng-fast") + 4 * 4  # a load, a shift and a branch not taken
    # Polls start 3, 9, 15, ... cycles after a read. Three of the four words are waited for.
    for period, turns in {3: 0, 4: 1, 9: 1, 10: 2, 63: 10, 64: 11}.items():
        assert cycles("rng-polled", rng_period=period) == at_once + 3 * 6 * turns
    assert cycles("rng-polled") == at_once + 3 * 6 * 11


@pytest.mark.parametrize("engine", ["batch", "reference", "counting"])
def test_a_read_one_cycle_early_is_a_fault(targets, engine):
    def attempt(period):
        if engine == "counting":
            return cost(targets["inline"], generator="rng-fast", rng_period=period, **F4).cycles
        return simulate(
            targets["inline"], 2, generator="rng-fast", rng_period=period, engine=engine
        )

    attempt(3)
    with pytest.raises(FantomlabError, match=r"before it is ready.* 4 cycles.*inline.S:\d+"):
        attempt(4)


def test_the_period_is_recorded_only_where_it_acts(targets, tmp_path):
    def recorded(generator):
        options = {"traces": 1, "generator": generator, "progress": False, **F4}
        data = fantomlab.record(targets["inline"], tmp_path / generator, **options)
        return data.provenance["bench"].get("rng_period")

    assert (recorded("rng-fast"), recorded("rng-polled")) == (None, 64)


def test_the_bands_of_a_report_follow_the_run_that_waits(targets):
    options = {"generator": "rng-polled", **F4}
    result = fantomlab.assess(targets["inline"], traces=100, seed=1, progress=False, **options)
    assert result.controls[0].result.window[1] < 100
    assert result.regions[-1].stop > 3 * 64


def test_a_dead_rng_fails_the_job(targets):
    board, client = boot(load_target(targets["inline"], generator="rng-polled", **F4))
    board.peripherals.rng_alive = False
    with pytest.raises(FantomlabError, match="generator has failed"):
        run(client, random_job(client.signature)[0])


def test_what_no_board_has_is_refused(targets, tmp_path):
    with pytest.raises(InputError, match="stm32f3 has none"):
        load_target(targets["inline"], generator="rng-polled")
    with pytest.raises(InputError, match="choose board stm32f4"):
        cost("fantomas/table", rng_period=64)
    image = load_target(targets["inline"], generator="rng-fast", **F4)
    with pytest.raises(InputError, match="rng-fast, which only the emulator"):
        fantomlab.record(
            image.hex, tmp_path / "out", traces=1, bench="chipwhisperer", scope=object()
        )
