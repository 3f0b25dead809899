"""Every function of the portable variants, on emulated boards, with warnings as errors."""

from itertools import cycle, product

import pytest

from fantomlab._catalogue.sources import LS_DESIGNS, shipped_sources
from fantomlab._firmware.build.load import load_target
from fantomlab._target.boards import BOARDS
from support import ROOT
from support.scope_targets import boot, pack
from support.targets import need_toolchain
from support.variants import EVERYTHING, FOLDER, cases

VARIANTS = [name.split("/")[1] for name in shipped_sources() if name.startswith("fantomas/")]
BUILDS = list(product(BOARDS, ("zig", "gcc")))


def matrix():
    if not EVERYTHING:
        turns = zip(VARIANTS, cycle(LS_DESIGNS), cycle(BUILDS[1:]), strict=False)
        return [(f"{cipher}/{variant}", *build) for variant, cipher, build in turns]
    relatives = [f"{cipher}/{variant}" for cipher in list(LS_DESIGNS)[1:] for variant in VARIANTS]
    whole = [(f"fantomas/{variant}", *build) for variant in VARIANTS for build in BUILDS]
    return whole + [(name, *build) for name, build in zip(relatives, cycle(BUILDS[1:]))]


@pytest.mark.parametrize(("target", "board", "toolchain"), matrix())
def test_vectors_and_model(tmp_path, target, board, toolchain):
    need_toolchain(toolchain)
    source, shares = shipped_sources()[target], 2 if "masked" in target else 1
    macros = ["LS_PREFIX ls", "TARGET_BLOCK_SIZE 240", "TARGET_TWEAK_SIZE 24"]
    macros += [f"TARGET_KEY_SIZE {16 * shares}", *(define[2:] for define in source.defines)]
    if shares > 1:
        macros.append("TEST_MASKED")
    lines = [f"#define {macro}" for macro in macros]
    lines += [f'#include "{path}"' for path in (ROOT / source.path, FOLDER / "on_board.c")]
    (tmp_path / "all.c").write_text("\n".join(lines) + "\n")
    image = load_target(tmp_path / "all.c", board=board, toolchain=toolchain, strict=True)
    _, client = boot(image)

    longest = 96 if EVERYTHING else 48
    for number, case in enumerate(cases(target.split("/")[0], longest)):
        header, iv, key, data = case.request(number, shares)
        client.send(pack(image.signature, data.ljust(240), key, header + iv, bytes([1]) * 16))
        reply = client.receive()
        case.check(reply[0], reply[1:17], reply[20 + header[1] :][: len(data)])
