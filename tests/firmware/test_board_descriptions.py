"""A board is one description and one HAL file, and every engine follows the description."""

import ast
import re

import numpy as np
import pytest

import fantomlab
from fantomlab._firmware.build.load import load_target
from fantomlab._target.boards import BOARDS
from support import ROOT
from support.scope_targets import disguise
from support.targets import blocks, line_of, write_target

NAMED = re.compile(rf"\b({'|'.join(BOARDS)})\b", re.IGNORECASE)
KEY = bytes(range(16))
XOR = "for (int i = 0; i < 16; i++) out[i] = in[i] ^ key[i];"
NEW = ["stm32f071", "sam4s"]


def strings_in_code(path):
    """Docstrings, like comments, may give a board as an example."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in prose)
    return [node for node in constants if isinstance(node.value, str)]


def test_only_the_descriptions_name_a_board():
    library = ROOT / "src" / "fantomlab"
    naming = {
        path.relative_to(library).as_posix()
        for path in library.rglob("*.py")
        if any(NAMED.search(node.value) for node in strings_in_code(path))
    }
    assert naming == {"_target/boards.py"}


def test_no_firmware_outside_the_hals_names_a_board():
    sources = [path for path in (ROOT / "firmware").rglob("*.[chS]") if path.parent.name != "hal"]
    assert sources
    for path in sources:
        assert not NAMED.search(re.sub(r"(?s)/\*.*?\*/", "", path.read_text())), path


def test_each_board_has_a_hal_and_a_row_in_the_manual():
    assert {path.stem for path in (ROOT / "firmware" / "hal").glob("*.c")} == set(BOARDS)
    manual = (ROOT / "docs" / "reference" / "firmware.md").read_text()
    for name, board in BOARDS.items():
        assert re.search(rf"(?m)^\| `{name}` \|.*\| PA{board.trigger_pin} \|", manual), name


@pytest.mark.parametrize("board", NEW)
def test_the_engines_agree(tmp_path, caplog, board):
    target = write_target(tmp_path, XOR)
    batch, reference = (
        fantomlab.simulate(target, blocks(3), KEY, board=board, engine=engine, noise=0, seed=1)
        for engine in ("batch", "reference")
    )
    assert "reference engine" not in caplog.text
    assert np.array_equal(batch.ciphertexts, blocks(3) ^ np.frombuffer(KEY, np.uint8))
    assert np.array_equal(batch.traces, reference.traces)
    assert np.array_equal(batch.cycles, reference.cycles)
    assert fantomlab.cost(target, board=board).cycles == batch.cycles[0]


@pytest.mark.parametrize(("board", "twin"), [("stm32f071", "stm32f0"), ("sam4s", "stm32f4")])
def test_inputs_by_value_leave_the_trigger_high(tmp_path, board, twin):
    """The harness writes zeros to the trigger's port between them."""
    source = tmp_path / "words.c"
    source.write_text(
        "static volatile uint8_t table[256];\n"
        "int f(uint8_t a, uint8_t b) {\n    return table[a] + b; /* here */\n}\n"
    )
    call = {"call": "f", "arg": ["a:secret:1:by_value", "b:public:1:by_value", "return:out:4"]}
    cycles = [fantomlab.cost(source, board=each, **call).cycles for each in (board, twin)]
    assert cycles[0] == cycles[1]
    leaks = fantomlab.audit(source, board=board, seed=1, **call).to_json()["leaks"]
    assert line_of(source, "here") in {leak["line"] for leak in leaks}


@pytest.mark.parametrize("board", NEW)
def test_tracking_finds_a_secret_branch_and_clears_straight_code(tmp_path, board):
    branch = write_target(tmp_path, "if (key[0] & 1) *(volatile uint8_t *)out = random_word();")
    straight = write_target(tmp_path, XOR, name="straight.c")
    verdicts = [fantomlab.timing(x, board=board, seed=1).verdict for x in (branch, straight)]
    assert verdicts == ["leak", "no-leak-found"]


@pytest.mark.parametrize("board", NEW)
def test_a_built_file_brings_its_board_and_signature(tmp_path, board):
    source = write_target(tmp_path, XOR, before="void target_setup(const uint8_t *key) {}")
    image = load_target(source, board=board)
    for path in (image.elf, image.hex):
        again = load_target(path)
        assert (again.board, again.flash) == (image.board, image.flash)
        assert again.signature == image.signature


@pytest.mark.parametrize(
    ("built", "given"), [("sam4s", "stm32f3"), ("stm32f3", "sam4s"), ("stm32f071", "stm32f0")]
)
def test_a_foreign_image_that_does_not_fit_names_its_board(tmp_path, built, given):
    disguise(load_target("fantomas/table", board=built), tmp_path)
    with pytest.raises(fantomlab.InputError, match=f"{given}.*; try board {built}$"):
        load_target(tmp_path / "foreign.hex", board=given)
