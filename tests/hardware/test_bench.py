import json
from dataclasses import replace

import numpy as np
import pytest

from fantomlab._capture.bench import Stimuli, TransientFaultError
from fantomlab._capture.chipwhisperer.bench import ChipWhispererBench
from fantomlab._capture.chipwhisperer.scope import SCOPE_MODELS
from fantomlab._core.errors import FantomlabError, InputError
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import Client
from support.scope import ScopeDouble
from support.scope_targets import XOR, boot, build, disguise

UNEVEN = XOR.replace("{", "{ for (volatile int n = in[0]; n; n--) {}", 1)


def stimuli(seed=1, shares=1):
    random = np.random.default_rng(seed)
    buffers = {
        "plaintext": random.integers(0, 256, (1, shares, 16), np.uint8),
        "key": random.integers(0, 256, (1, shares, 16), np.uint8),
        "tweak": np.zeros((1, 1, 0), np.uint8),
        "mask_seed": random.integers(1, 256, (1, 1, 16), np.uint8),
    }
    return Stimuli(buffers=buffers)


def leakage(image, inputs):
    """From a board of its own, with no bench or scope in between."""
    board, client = boot(image, record=True)
    client.send(image.signature.pack(inputs).tobytes())
    client.receive()
    return board.windows[0]


def assert_right(bench, scope, inputs):
    found, window = bench.acquire(inputs), leakage(bench.image, inputs)
    assert found.traces.dtype == np.int16
    assert found.traces[0].tolist() == scope.codes(window).tolist()
    assert found.cycles.tolist() == [len(window)]
    assert found.lengths.tolist() == [len(window) * bench.signal.samples_per_cycle]
    expected = np.bitwise_xor.reduce(inputs.buffers["plaintext"] ^ inputs.buffers["key"], axis=1)
    assert np.array_equal(np.bitwise_xor.reduce(found.outputs["ciphertext"], axis=1), expected)


def shrink(monkeypatch, scope, samples):
    monkeypatch.setitem(SCOPE_MODELS, scope.kind, replace(SCOPE_MODELS[scope.kind], buffer=samples))


@pytest.mark.parametrize(
    ("kind", "board", "protocol", "shares", "top"),
    [
        ("cwlite", "stm32f3", "2.1", 2, 1023),
        ("cwlite", "stm32f0", "1.1", 4, 1023),
        ("cw1200", "stm32f4", "1.1", 2, 1023),
        ("cwhusky", "stm32f4", "2.1", 8, 4095),
        ("cwhuskyplus", "stm32f3", "2.1", 2, 4095),
        ("cwnano", "stm32f0", "2.1", 2, 255),
    ],
)
def test_each_model_records_the_whole_pulse(small, capsys, kind, board, protocol, shares, top):
    scope = ScopeDouble(kind, board=board)
    image = small(masked=True, board=board, protocol=protocol, shares=shares)
    bench = ChipWhispererBench(image, scope=scope.device)
    assert_right(bench, scope, stimuli(shares=shares))
    assert bench.signal.limits == (0, top)
    assert json.loads(json.dumps(bench.settings()))["scope"] == SCOPE_MODELS[kind].name
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missed-trigger", "no trigger"),
        ("request-lost", "no trigger"),
        ("request-damaged", "no trigger"),
        ("reply-damaged", "bad CRC|malformed"),
        ("no-reply", "silent"),
        ("no-ack", "stops after"),
        ("short-read", "lost samples"),
        ("fifo", "FIFO overflow"),
        ("lock-lost", "lost its lock"),
        ("miscount", "counter fault"),
        ("trigger-still-high", "still high"),
        ("usb", "NO_DEVICE"),
    ],
)
def test_a_fault_is_raised_and_the_next_trace_is_its_own(small, fault, message):
    scope = ScopeDouble("cwhusky")
    bench = ChipWhispererBench(small(), scope=scope.device)
    scope.inject({1: fault})
    with pytest.raises(TransientFaultError, match=message):
        bench.acquire(stimuli(1))
    bench.recover()
    assert_right(bench, scope, stimuli(2))


@pytest.mark.parametrize("kind", ["cwlite", "cw1200", "cwnano"])
def test_each_model_is_reconnected_after_a_usb_error(small, kind):
    scope = ScopeDouble(kind)
    scope.inject({1: "usb"})
    assert_right(ChipWhispererBench(small(board=scope.board_name)), scope, stimuli())
    assert scope.log.count("open") == 2


def test_a_wedged_scope_is_reconnected(small):
    scope = ScopeDouble("cwhusky")
    bench = ChipWhispererBench(small(), scope=scope.device, samples_per_cycle=2, gain=20)
    scope.inject({1: "wedge"})
    for _ in range(3):
        assert scope.log.count("open") == 1
        with pytest.raises(TransientFaultError):
            bench.acquire(stimuli())
        bench.recover()
    assert_right(bench, scope, stimuli())


def test_a_scope_that_stays_away_is_a_lasting_error(small):
    scope = ScopeDouble()
    bench = ChipWhispererBench(small(), scope=scope.device)
    scope.gone = True
    with pytest.raises(FantomlabError, match="does not recover") as caught:
        bench.recover()
    assert not isinstance(caught.value, TransientFaultError)


def test_faults_during_set_up_are_retried(small):
    scope = ScopeDouble()
    scope.inject({1: "missed-trigger", 3: "no-ack", 6: "missed-trigger"})
    assert_right(ChipWhispererBench(small(), scope=scope.device), scope, stimuli())


def test_a_clock_that_is_slow_to_lock_is_reset(small):
    scope = ScopeDouble()
    bench = ChipWhispererBench(small(), scope=scope.device)
    scope.polls_until_lock = 15
    bench.recover()
    assert_right(bench, scope, stimuli())


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"trigger_wired": False}, "in a row failed.*PA12, wired to TIO4"),
        ({"polls_until_lock": 10**6}, "does not lock"),
        ({"clock_reaches_target": False}, "internal oscillator"),
        ({"rng_alive": False}, "generator has failed"),
        ({"bootloader_bauds": ()}, "cannot flash.*1.2 V"),
        ({"target_baud": 9600}, "neither SimpleSerial 2.1 nor 1.1 at 230400 or 38400"),
    ],
)
def test_a_broken_set_up_is_named_before_any_trace(small, conditions, message):
    scope = ScopeDouble(board="stm32f4", **conditions)
    with pytest.raises(FantomlabError, match=message):
        ChipWhispererBench(small(masked=True, board="stm32f4"), scope=scope.device)


def test_a_husky_programs_and_records_its_sam4s(small):
    scope, image = ScopeDouble("cwhusky", board="sam4s"), small(board="sam4s")
    scope.chip.flash[:] = b"something else"
    scope.chip.boots_from_flash = False
    assert_right(ChipWhispererBench(image, scope=scope.device), scope, stimuli())
    assert scope.chip.flash.startswith(image.flash)


def test_flashing_falls_back_to_a_slower_line(small):
    scope = ScopeDouble(bootloader_bauds=(38_400,))
    ChipWhispererBench(small(), scope=scope.device)
    assert [each for each in scope.log if "flash" in each][:2] == ["flash 115200", "flash 38400"]


def test_another_build_on_the_board_is_refused(small):
    scope = ScopeDouble()
    scope.load(small(opt="s"))
    with pytest.raises(FantomlabError, match="flash it again"):
        ChipWhispererBench(small(opt="1"), scope=scope.device, flash=False)


def test_the_known_answer_is_checked(small):
    with pytest.raises(FantomlabError, match="known-answer"):
        ChipWhispererBench(small(cipher="aes128"), scope=ScopeDouble().device)
    bench = ChipWhispererBench(load_target("fantomas/table"), scope=ScopeDouble().device)
    assert bench.operation_cycles > 1000


def test_the_baud_rate_follows_the_clock(small):
    scope = ScopeDouble()
    assert_right(ChipWhispererBench(small(), scope=scope.device, clock_hz=20e6), scope, stimuli())


def test_version_two_at_the_old_speed_is_found_and_named(small, tmp_path, caplog):
    scope = ScopeDouble(target_baud=38_400)
    bench = ChipWhispererBench(disguise(small(), tmp_path), scope=scope.device)
    assert bench.client.protocol == "2.1"
    assert "2.1 at 38400 baud" in caplog.text


@pytest.mark.parametrize("protocol", ["2.1", "1.1"])
def test_a_foreign_image_always_gets_its_key(small, tmp_path, protocol):
    scope = ScopeDouble(greeting=b"hello\n")
    bench = ChipWhispererBench(disguise(small(protocol=protocol), tmp_path), scope=scope.device)
    assert bench.client.protocol == protocol
    zero_key = stimuli().with_buffers(key=np.zeros((1, 1, 16), np.uint8))
    for inputs in (zero_key, stimuli(2), stimuli(2)):
        expected = inputs.buffers["plaintext"] ^ inputs.buffers["key"]
        assert np.array_equal(bench.acquire(inputs).outputs["ciphertext"], expected)
        scope.reset_target()
        bench.scope.port.flush()


@pytest.mark.parametrize("kind", ["cwlite", "cwhusky"])
def test_a_long_operation_is_joined_from_windows(small, monkeypatch, kind):
    scope = ScopeDouble(kind)
    shrink(monkeypatch, scope, 202)
    bench = ChipWhispererBench(small(masked=True), scope=scope.device)
    scope.inject({})
    assert_right(bench, scope, stimuli(shares=2))
    assert scope.arms == -(-bench.operation_cycles * 4 // 200) > 2


def test_the_last_window_of_a_long_operation_arrives():
    scope, image = ScopeDouble(), load_target("fantomas/masked")
    found = ChipWhispererBench(image, scope=scope.device).acquire(image.signature.trial_calls(1))
    assert found.lengths[0] > 24_400
    assert found.traces[0].tolist() == scope.codes(scope.last_pulse).tolist()


@pytest.mark.parametrize("kind", ["cw1200", "cwhusky", "cwhuskyplus"])
def test_streaming_takes_one_capture(small, monkeypatch, kind):
    scope = ScopeDouble(kind)
    shrink(monkeypatch, scope, 40)
    bench = ChipWhispererBench(small(), scope=scope.device, stream=True)
    scope.inject({})
    assert_right(bench, scope, stimuli())
    assert scope.arms == 1
    scope.inject({1: "missed-trigger"})
    with pytest.raises(TransientFaultError, match="no trigger"):
        bench.acquire(stimuli())
    bench.recover()
    assert_right(bench, scope, stimuli(2))


@pytest.mark.parametrize(("kind", "board"), [("cwlite", "stm32f3"), ("cwnano", "stm32f0")])
def test_the_window_grows_with_the_operation(tmp_path, kind, board):
    scope = ScopeDouble(kind)
    bench = ChipWhispererBench(build(tmp_path, UNEVEN, board=board), scope=scope.device)
    for delay in (3, 255, 10):
        inputs = stimuli()
        inputs.buffers["plaintext"][0, 0, 0] = delay
        assert_right(bench, scope, inputs)


def test_a_window_is_never_cut_in_silence(small, monkeypatch, caplog):
    scope, image = ScopeDouble("cwnano"), small(board="stm32f0")
    shrink(monkeypatch, scope, 50)
    with pytest.raises(InputError, match="beyond the 50 that the Nano can record"):
        ChipWhispererBench(image, scope=scope.device)
    found = ChipWhispererBench(image, scope=scope.device, window_cycles=50).acquire(stimuli())
    assert found.lengths[0] == 50 < found.cycles[0]
    assert "what leaks later is not seen" in caplog.text


@pytest.mark.parametrize("counter", ["piles-up", "dead"])
def test_a_faulty_counter_is_never_a_timing_leak(small, tmp_path, caplog, counter):
    scope = ScopeDouble(counter=counter)
    bench = ChipWhispererBench(small(), scope=scope.device)
    assert "trigger counter is faulty" in caplog.text
    for seed in (1, 2):
        assert_right(bench, scope, stimuli(seed))

    foreign = disguise(small(), tmp_path)
    with pytest.raises(InputError, match=r"counter is faulty.*give window_cycles"):
        ChipWhispererBench(foreign, scope=scope.device)
    bench = ChipWhispererBench(foreign, scope=scope.device, window_cycles=300)
    assert bench.acquire(stimuli()).lengths.tolist() == [1200]
    assert bench.settings()["cycle_counter"] is None


def test_counters_that_disagree_from_the_start_are_refused(small):
    with pytest.raises(FantomlabError, match=r"scope counted \d+ cycles, and the target.*SysTick"):
        ChipWhispererBench(small(), scope=ScopeDouble(counter="doubles").device)


@pytest.mark.parametrize("capture", [1, 3, 4])
def test_a_single_disagreement_during_set_up_is_told(small, caplog, capture):
    scope = ScopeDouble()
    scope.inject({capture: "miscount"})
    bench = ChipWhispererBench(small(), scope=scope.device)
    assert "counter fault" in caplog.text
    assert_right(bench, scope, stimuli())
    scope.inject({1: "miscount"})
    with pytest.raises(TransientFaultError, match="counter fault"):
        bench.acquire(stimuli())


def test_a_count_that_nothing_checks_is_told(small, monkeypatch, caplog):
    monkeypatch.setattr(Client, "last_cycles", lambda client: None)
    scope = ScopeDouble()
    assert_right(ChipWhispererBench(small(), scope=scope.device), scope, stimuli())
    assert "nothing checks the scope's count" in caplog.text


def test_clipping_is_counted_and_the_suggested_gain_cures_it(small, caplog):
    scope = ScopeDouble("cwhusky", amplitude=20)
    bench = ChipWhispererBench(small(), scope=scope.device)
    gain = bench.suggest_gain()
    assert f"try gain {gain:g}" in caplog.text
    assert bench.acquire(stimuli()).traces.min() == 0
    assert (bench.clipped_traces, round(scope.sampler.gain_db)) == (1, 25)

    caplog.clear()
    bench = ChipWhispererBench(small(), scope=scope.device, gain=gain)
    bench.acquire(stimuli())
    assert (bench.clipped_traces, caplog.text) == (0, "")
    scope.inject({1: "spike"})
    bench.acquire(stimuli())
    assert bench.clipped_traces == 1
    assert "the ADC clips" in caplog.text


def test_the_nano_gets_a_new_clock_phase_when_it_clips(small):
    scope = ScopeDouble("cwnano", bad_phase=True)
    assert not ChipWhispererBench(small(board="stm32f0"), scope=scope.device).clips


@pytest.mark.parametrize(
    ("kind", "build_options", "options", "message"),
    [
        ("cwnano", {}, {}, "use board stm32f0"),
        ("cwnano", {"board": "stm32f0"}, {"gain": 10}, "fixed gain"),
        ("cwnano", {"board": "stm32f0"}, {"clock_hz": 8e6}, "leave clock_hz out"),
        ("cwlite", {"core": "m0"}, {}, "emulator only"),
        ("cwlite", {}, {"stream": True}, "cannot stream"),
        ("cwlite", {}, {"gain": 60}, "gain must be"),
        ("cwlite", {}, {"gain": float("nan")}, "gain must be"),
        ("cwlite", {}, {"samples_per_cycle": 2}, "1 or 4"),
        ("cwlite", {}, {"clock_hz": 48e6}, "clock_hz must be"),
        ("cwlite", {}, {"window_cycles": 0}, "at least 1"),
        ("cwlite", {}, {"clock_hz": 3.1e6}, "at least 3200000 on the Lite"),
        ("cw1200", {}, {"clock_hz": 3.1e6}, "at least 3200000 on the Pro"),
        ("cwhusky", {}, {"clock_hz": 4e6}, "at least 5000000 on the Husky"),
        ("cwhuskyplus", {}, {"stream": True, "clock_hz": 17e6}, "16 MS/s"),
        ("cw1200", {}, {"stream": True, "samples_per_cycle": 4}, "10 MS/s"),
    ],
)
def test_settings_that_the_model_lacks_are_refused(small, kind, build_options, options, message):
    scope = ScopeDouble(kind)
    with pytest.raises(InputError, match=message):
        ChipWhispererBench(small(**build_options), scope=scope.device, **options)
    assert scope.log == ["open"]


@pytest.mark.parametrize("kind", ["cwlite", "cwnano"])
def test_only_a_scope_that_the_bench_opened_is_closed(small, kind):
    scope = ScopeDouble(kind, trigger_wired=False)
    image = small(board=scope.board_name)
    with pytest.raises(FantomlabError, match="in a row"):
        ChipWhispererBench(image)
    assert not scope.is_open
    scope.trigger_wired = True
    ChipWhispererBench(image, scope=scope.device).close()
    assert scope.is_open


@pytest.mark.parametrize(
    ("scopes", "message"),
    [
        ([{"gone": True}], "no ChipWhisperer"),
        ([{"busy": True}], "busy"),
        ([{}, {}], "serial number"),
    ],
)
def test_no_device_names_the_emulator(small, scopes, message):
    for conditions in scopes:
        ScopeDouble(**conditions)
    with pytest.raises(FantomlabError, match=f"{message}.*--bench emulator"):
        ChipWhispererBench(small())
