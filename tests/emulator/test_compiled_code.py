"""The batch engine against Unicorn, and against the host, on what compilers emit."""

import ctypes
import subprocess

import numpy as np
import pytest

import fantomlab
from fantomlab._catalogue.sources import shipped_sources
from fantomlab._firmware.build import load
from fantomlab.ciphers import get_cipher
from support import require_program
from support.targets import TARGETS, blocks, build_foreign, need_toolchain, write_target
from support.variants import EVERYTHING, pairs


def assert_engines_agree(target, count, compared, **options):
    """Returns the batch engine's result, of which the last rows were run in Unicorn too."""
    plaintexts, keys = blocks(count), blocks(count, 1)
    batch = fantomlab.simulate(target, plaintexts, keys, noise=0, seed=1, **options)
    reference = fantomlab.simulate(
        target,
        plaintexts[:compared],
        keys[:compared],
        noise=0,
        seed=1,
        engine="reference",
        **options,
    )
    np.testing.assert_array_equal(batch.ciphertexts[:compared], reference.ciphertexts)
    np.testing.assert_array_equal(batch.cycles[:compared], reference.cycles)
    np.testing.assert_array_equal(
        batch.traces[:compared, : reference.traces.shape[1]], reference.traces
    )
    return batch


@pytest.fixture(autouse=True)
def no_silent_fallback(caplog, request):
    yield
    fell_back = any("reference engine" in record.message for record in caplog.get_records("call"))
    assert fell_back == ("falls_back" in request.node.name)


SHIPPED = [*shipped_sources(), "fantomas/hardened"]
SAMPLE = [name for name in SHIPPED if "fantomas/" in name][::-2]
F0 = {"board": "stm32f0", "toolchain": "gcc"}
CACHED = {"board": "stm32f4", "core": "m3", "wait_states": 5, "data_cache": True}


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *[("fantomas/table", options) for options in (F0, CACHED)],
        ("fantomas/ct", F0),
        ("fantomas/preload", CACHED),
        # The other LS-designs are the same sources with other constants.
        *[(name, {}) for name in (SHIPPED if EVERYTHING else SAMPLE)],
        ("robin-star/compact", {}),
        ("aes128/bytewise", CACHED),
    ],
    ids=str,
)
def test_shipped_images(target, options):
    need_toolchain(options.get("toolchain"))
    assert_engines_agree(target, 40, 1, **options)


@pytest.fixture(scope="module")
def on_the_host(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "everyday.so"
    compiler = require_program("gcc")
    subprocess.run(
        [compiler, "-shared", "-fPIC", TARGETS / "everyday.c", "-o", library], check=True
    )
    function, output = ctypes.CDLL(library).target_encrypt, ctypes.create_string_buffer(16)
    outputs = []
    for plaintext, key in zip(blocks(300), blocks(300, 1), strict=True):
        function(output, plaintext.tobytes(), key.tobytes())
        outputs.append(list(output.raw))
    return outputs


# The M3's instructions are a subset of the M4's, so one compiler is enough for its timing.
BUILDS = [("zig", "m0"), ("gcc", "m0"), ("gcc", "m3"), ("zig", "m4"), ("gcc", "m4")]
if EVERYTHING:
    BUILDS.append(("zig", "m3"))


@pytest.mark.parametrize(("build", "opt"), pairs(BUILDS, "0123s"), ids=str)
def test_everyday_c_at_every_level(on_the_host, build, opt):
    toolchain, core = build
    need_toolchain(toolchain)
    options = {"toolchain": toolchain, "core": core, "opt": opt}
    batch = assert_engines_agree(TARGETS / "everyday.c", 300, 3, **options)
    assert batch.ciphertexts.tolist() == on_the_host
    assert len(set(batch.lengths)) > 20
    assert not (batch.traces * (np.arange(batch.traces.shape[1]) >= batch.lengths[:, None])).any()


@pytest.mark.parametrize("kind", [0, 1], ids=["elf", "hex"])
@pytest.mark.parametrize("protocol", ["-DVERSION_1", "-DVERSION_2"])
def test_foreign_firmware_runs_through_its_uart(tmp_path, kind, protocol):
    batch = assert_engines_agree(build_foreign(tmp_path, protocol)[kind], 300, 3)
    expected = (blocks(300) ^ blocks(300, 1)) + np.arange(16, dtype=np.uint8)
    np.testing.assert_array_equal(batch.ciphertexts, expected)
    assert 100 < batch.lengths[0] < 400  # the window, without the protocol around it
    assert (batch.lengths == batch.lengths[0]).all()


def test_foreign_firmware_that_reads_a_timer_falls_back(monkeypatch):
    image = load.load_target("fantomas/table", board="stm32f4")
    monkeypatch.setattr(load, "read_descriptor", lambda flash: None)
    batch = fantomlab.simulate(image.hex, blocks(1), bytes(16), board="stm32f4")
    np.testing.assert_array_equal(
        batch.ciphertexts, get_cipher("fantomas").encrypt(blocks(1), bytes(16))
    )


def test_an_unknown_instruction_falls_back_to_unicorn(tmp_path):
    body = """uint32_t x = *(const uint32_t *)in, y = *(const uint32_t *)key;
        __asm__("mrs r3, psp; uadd8 %0, %0, %1" : "+r"(x) : "r"(y) : "r3");
        *(uint32_t *)out = x;"""
    batch = fantomlab.simulate(write_target(tmp_path, body), blocks(5), blocks(5, 1))
    np.testing.assert_array_equal(batch.ciphertexts[:, :4], (blocks(5) + blocks(5, 1))[:, :4])
