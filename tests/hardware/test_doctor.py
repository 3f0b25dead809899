import logging
import re

import pytest

from fantomlab._capture.chipwhisperer.bench import ChipWhispererBench
from support.scope import ScopeDouble
from support.scope_targets import vendor_library


def findings(outcome):
    return {item["check"]: (item["status"], item["detail"]) for item in outcome.json["findings"]}


def test_without_a_device_it_says_so_and_names_the_emulator(cli):
    vendor_library()
    outcome = cli("doctor")
    assert outcome.status == 0
    assert "no ChipWhisperer is connected" in outcome.out
    assert "--bench emulator" in outcome.out
    assert cli("doctor", "--flash").status == 1


def test_it_leaves_the_board_alone_unless_asked(cli):
    scope = ScopeDouble()
    found = findings(cli("doctor", "--json"))
    assert found["emulator"][0] == found["scope"][0] == "ok"
    assert (scope.log, scope.is_open) == (["open"], False)


def test_a_healthy_nano_passes_with_its_own_board(cli):
    ScopeDouble("cwnano")
    outcome = cli("doctor", "--flash", "--json")
    assert outcome.json["healthy"]
    assert "known answer correct" in findings(outcome)["target"][1]


def test_it_tries_an_operation_longer_than_the_buffer(cli):
    ScopeDouble()
    outcome = cli("doctor", "--flash", "--json")
    assert outcome.json["healthy"]
    assert re.search(r"fantomas/masked.* [2-9] capture", findings(outcome)["long"][1])
    assert findings(outcome)["windows"][1].startswith("10 of 10")


def test_a_husky_kit_is_pointed_to_its_board_unharmed_and_then_passes(cli, small):
    scope = ScopeDouble("cwhusky", board="sam4s")
    scope.load(before := small(board="sam4s"))
    assert "try --board sam4s" in findings(cli("doctor", "--flash", "--json"))["bench"][1]
    assert scope.chip.flash == before.flash
    outcome = cli("doctor", "--flash", "--board", "sam4s", "--json")
    assert outcome.status == 0
    assert findings(outcome)["long"][0] == findings(outcome)["windows"][0] == "ok"


def test_a_scope_that_loses_late_windows_is_a_problem(cli, small, monkeypatch):
    ScopeDouble()
    # The library is told of a buffer much smaller than the one that the FPGA fills.
    monkeypatch.setattr(
        "chipwhisperer.capture.scopes._OpenADCInterface.HWInformation.maxSamples", lambda _: 256
    )
    outcome = cli("doctor", small().elf, "--flash", "--json")
    assert (outcome.status, findings(outcome)["windows"][0]) == (1, "problem")


def test_problems_come_with_their_cure(cli, small):
    target, scope = small().elf, ScopeDouble(amplitude=20)
    outcome = cli("doctor", target, "--flash", "--json")
    assert outcome.status == 1
    gain = findings(outcome)["signal"][1].partition("use gain ")[2]
    assert cli("doctor", target, "--flash", "--gain", gain).status == 0
    scope.clock_reaches_target = False
    assert "J3" in findings(cli("doctor", target, "--flash", "--json"))["bench"][1]


@pytest.mark.parametrize(
    ("kind", "amplitude", "status", "words"),
    [
        ("cwlite", 0, "problem", "0.0% of the ADC's range, which is flat; check the measurement"),
        ("cwnano", 0.1, "problem", "flat"),
        ("cwhusky", 0.1, "problem", "flat"),
        ("cwhusky", 0.5, "note", "25 dB too low"),
        ("cwhusky", 2, "ok", "% of the ADC's range"),
    ],
)
def test_a_weak_signal_is_named(cli, small, kind, amplitude, status, words):
    scope = ScopeDouble(kind, amplitude=amplitude)
    outcome = cli("doctor", small(board=scope.board_name).elf, "--flash", "--json")
    assert findings(outcome)["signal"][0] == status
    assert words in findings(outcome)["signal"][1]
    assert outcome.status == (status == "problem")
    assert ("notice: a weak signal" in outcome.err) == (status != "ok")


def test_the_swing_follows_the_signal(small):
    weak, strong = (
        ChipWhispererBench(small(), scope=ScopeDouble(amplitude=amplitude).device).swing
        for amplitude in (1, 2)
    )
    assert strong == pytest.approx(2 * weak, rel=0.05)


def test_a_notice_is_printed_once_after_the_library_has_set_up_logging(cli, small, monkeypatch):
    ScopeDouble(amplitude=0)
    monkeypatch.setattr(logging.root, "handlers", [])
    logging.basicConfig()  # as importing it does outside pytest
    assert cli("doctor", small().elf, "--flash").err.count("a weak signal") == 1
    assert logging.getLogger("fantomlab").propagate


def test_a_wrong_target_is_bad_input(cli):
    outcome = cli("doctor", "fantomas/tabel")
    assert (outcome.status, outcome.out) == (2, "")
