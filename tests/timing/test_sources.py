"""The shipped variants on the emulator, a board's counters, the host, and the command."""

import runpy
import sys

import pytest

import fantomlab
from fantomlab import FantomlabError, InputError
from fantomlab._assessment.constant_time import controls
from support import ROOT, require_program
from support.scope import ScopeDouble
from support.scope_targets import XOR, build, disguise
from support.scope_usb import stand_in_for_usb
from support.targets import write_target

FLASH_CACHE = {"board": "stm32f4", "wait_states": 5, "data_cache": True}
SLOW_ON_ODD_KEYS = "for (volatile int n = key[0] & 1 ? %d : 0; n; n--) {}"


@pytest.mark.parametrize(
    ("variant", "options", "verdict", "constant"),
    [
        ("table", {}, "leak", True),
        ("table", FLASH_CACHE, "leak", False),
        ("masked", {}, "leak", True),
        ("ct", FLASH_CACHE, "no-leak-found", True),
        ("ct-parity", {}, "no-leak-found", True),
        ("masked-ct", {}, "no-leak-found", True),
    ],
)
def test_shipped_variants(variant, options, verdict, constant):
    found = fantomlab.timing(f"fantomas/{variant}", measurements=500, **options).to_json()
    assert (found["verdict"], found["cycles_constant"]) == (verdict, constant)
    assert (found["secret_addresses"] > 0, found["secret_branches"]) == (verdict == "leak", 0)
    assert (found["source"], found["gaps"]) == ("emulated", [])


def test_the_seed_decides_the_result_and_threads_do_not():
    one, two = (
        fantomlab.timing("fantomas/table", measurements=6000, seed=5, threads=n, **FLASH_CACHE)
        for n in (1, 2)
    )
    assert one.to_json() == two.to_json()


def test_the_command(cli, tmp_path):
    options = ("--measurements", 200, "--quiet")
    leak = cli("timing", "fantomas/table", *options, "--json", "--plot", tmp_path / "t.png")
    assert (leak.status, leak.json["verdict"], leak.json["secret_addresses"]) == (3, "leak", 16)
    assert sum(finding["times"] for finding in leak.json["findings"]) == 12 * 16
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    clean = cli("timing", "fantomas/ct", *options)
    assert clean.status == 0
    assert "no variation observed" in clean.out
    assert "the paths that ran" in clean.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fantomas/table", "--measurements", "3"], "at least 32"),
        (["fantomas/table", "--evict"], "evict does not apply"),
        (["fantomas/table", "--board", "host", "--noise", "0"], "noise does not apply"),
        (["fantomas/table", "--plot", "no/such/folder.png"], "existing folder"),
        (["fantomas/tabel"], "did you mean fantomas/table"),
        (["fantomas/hardened", "--board", "host"], "takes C"),
        (["absent.csv"], "does not exist"),
        (["absent.csv", "--board", "stm32f4"], "board does not apply"),
    ],
)
def test_bad_arguments_are_named(cli, arguments, message):
    outcome = cli("timing", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_script_that_people_copy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "capture" / "timing_campaign.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith("leak: ")
    assert (tmp_path / "timing.png").exists()


@pytest.fixture
def on_board(monkeypatch):
    """Times an image on the scope double. No test can reach an attached board."""
    stand_in_for_usb(monkeypatch)

    def run(path, counter="good", measurements=32, **options):
        scope = ScopeDouble(counter=counter).device
        return fantomlab.timing(
            path, bench="chipwhisperer", scope=scope, measurements=measurements, seed=1, **options
        )

    return run


def test_one_cycle_count_of_a_board_against_another(on_board, tmp_path):
    result = on_board(write_target(tmp_path, SLOW_ON_ODD_KEYS % 1), measurements=128)
    assert (result.source, result.times.verdict) == ("measured", "leak")
    assert result.secrets.uses or result.secrets.selects


def test_a_board_cannot_tell_an_allowed_delay_from_another(on_board, tmp_path):
    allow = [{"function": "target_encrypt", "kind": "timing", "reason": "known"}]
    result = on_board(write_target(tmp_path, SLOW_ON_ODD_KEYS % 1), measurements=128, allow=allow)
    assert result.times.verdict == "inconclusive"
    assert "cannot be told from the rest" in result.reason


def test_a_trigger_counter_that_piles_up_is_no_leak(on_board, tmp_path):
    result = on_board(build(tmp_path, XOR).elf, counter="piles-up")
    assert (result.verdict, result.cycles_constant) == ("no-leak-found", True)
    assert result.settings["bench"]["cycle_counter"] == "target"


@pytest.mark.parametrize("emulated", [True, False])
def test_a_boards_output_is_controlled(on_board, tmp_path, monkeypatch, emulated):
    def refuse(*_):
        raise FantomlabError("it needs a timer")

    if not emulated:
        monkeypatch.setattr(controls, "emulated_twin", refuse)
    result = on_board(write_target(tmp_path, "out[0] = in[0];"))
    assert result.verdict == "inconclusive"
    assert result.reason.startswith("the output ignores the key,")


def test_uncounted_cycles_are_not_constant_time(on_board, tmp_path):
    image = disguise(build(tmp_path, XOR), tmp_path)
    result = on_board(image.hex, counter="piles-up", window_cycles=300)
    assert (result.verdict, result.to_json()["cycles_constant"]) == ("inconclusive", None)
    assert "nothing counted the cycles" in str(result)
    with pytest.raises(FantomlabError, match="nothing to plot"):
        result.plot()


@pytest.fixture
def on_host():
    require_program("gcc")
    return lambda target, **options: fantomlab.timing(
        target, **{"board": "host", "toolchain": "gcc", "measurements": 12_000, "seed": 1} | options
    )


def test_the_host_tells_a_slow_branch_from_none(on_host, tmp_path):
    leak = on_host(write_target(tmp_path, SLOW_ON_ODD_KEYS % 3000), toolchain="zig")
    assert (leak.verdict, leak.source, leak.to_json()["secret_branches"]) == ("leak", "host", None)
    control = on_host(write_target(tmp_path, "for (volatile int n = 300; n; n--) {}"))
    assert control.verdict != "leak"
    assert "Secrets were not tracked" in str(control)


def test_the_host_times_the_vector_code_that_zig_compiles():
    result = fantomlab.timing("fantomas/fastest", board="host", measurements=200, seed=1)
    assert (result.source, sum(result.to_json()["times"]["measurements"])) == ("host", 200)


@pytest.mark.skipif(sys.platform != "linux", reason="eviction needs Linux")
def test_eviction_shows_which_lines_are_read(on_host, tmp_path):
    # With a zero key, each of these dependent loads reads the same line.
    chase = "uint8_t x = 0; for (int i = 0; i < 16; i++) x = table[(key[i] ^ x) * 256]; out[0] = x;"
    path = write_target(tmp_path, chase, before="const volatile uint8_t table[1 << 16] = {0, 1};")
    result = on_host(path, evict=True, key=bytes(16))
    first, second = (
        result.times.values[(row.cumsum() > row.sum() / 2).argmax()]
        for row in result.times.histograms
    )
    assert result.verdict == "leak"
    assert second > 2 * first


def test_the_host_checks_outputs_of_masked_code_and_survives_bad_code(on_host, tmp_path):
    assert sum(on_host("fantomas/masked", shares=3, measurements=100).times.measurements) == 100
    with pytest.raises(FantomlabError, match="does not compute fantomas"):
        on_host(write_target(tmp_path, "out[0] = 1;"), cipher="fantomas")
    with pytest.raises(FantomlabError, match="ended with"):
        on_host(write_target(tmp_path, "__builtin_trap();"))
    with pytest.raises(InputError, match="does not build for the host"):
        on_host(write_target(tmp_path, "out[0] = ;"))
