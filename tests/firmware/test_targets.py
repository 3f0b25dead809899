"""Targets in the harness, with warnings as errors. tests/variants covers the other variants."""

from itertools import product

import numpy as np
import pytest
import unicorn

from fantomlab._firmware.build.load import load_target
from fantomlab._options.setup import OPT_LEVELS
from fantomlab._target.boards import BOARDS
from fantomlab.ciphers import get_cipher
from support.scope_targets import boot, random_job, run
from support.variants import pairs

ROUNDS = {"fantomas": 12, "aes128": 10}
TARGETS = ["aes128/bytewise", "fantomas/ct", "fantomas/masked", "fantomas/table"]


def check(image):
    board, client = boot(image)
    marks = []
    for address in image.round_marks:
        board._cpu.hook_add(
            unicorn.UC_HOOK_CODE, lambda *_: marks.append(1), None, address, address
        )
    for seed in range(3):
        job, block, key, tweak = random_job(image.signature, seed, masks_on=seed > 0)
        assert np.array_equal(run(client, job), get_cipher(image.cipher).encrypt(block, key, tweak))
    assert len(marks) == 3 * ROUNDS[image.cipher]


@pytest.mark.parametrize(
    ("build", "target"), pairs(product(["zig", "gcc"], BOARDS), TARGETS), ids=str
)
def test_on_every_board(build, target, needs):
    toolchain, board = build
    protocol = "1.1" if target.endswith("/ct") else "2.1"
    check(
        load_target(target, board=board, toolchain=needs(toolchain), protocol=protocol, strict=True)
    )


@pytest.mark.parametrize(("target", "toolchain"), pairs(TARGETS[:3], ["zig", "gcc"]))
def test_at_every_level(target, toolchain, needs):
    for opt in OPT_LEVELS:
        check(load_target(target, toolchain=needs(toolchain), opt=opt, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"shares": 3, "core": "m3"},
        {"shares": 32, "protocol": "1.1"},
        {"shares": 8, "board": "stm32f0"},
    ],
    ids=str,
)
def test_more_shares(options):
    check(load_target("fantomas/masked", strict=True, **options))


def test_zigs_levels_give_different_code():
    images = [load_target("fantomas/masked", opt=opt, strict=True) for opt in OPT_LEVELS]
    # Past the descriptor, which names the level.
    assert len({image.flash[0x100:] for image in images}) == len(OPT_LEVELS)
