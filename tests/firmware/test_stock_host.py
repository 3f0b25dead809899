"""Unmodified ChipWhisperer host code drives our images, in Unicorn and in QEMU."""

import os
import select
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest

from fantomlab._capture.emulated.scope import EmulatedScope
from fantomlab._core.errors import FantomlabError
from fantomlab._firmware.build.load import load_target
from fantomlab._firmware.serial.client import connect, speaks
from fantomlab.ciphers import get_cipher
from support import require_program
from support.scope_targets import random_job, run, vendor_library

both_protocols = pytest.mark.parametrize("protocol", ["2.1", "1.1"])


def stock_target(scope, protocol):
    library = vendor_library()
    kind = library.targets.SimpleSerial2 if protocol == "2.1" else library.targets.SimpleSerial
    return library.target(scope, kind)


def capture_and_check(scope, target, count):
    random, waves = np.random.default_rng(0), []
    for _ in range(count):
        block, key = random.bytes(16), random.bytes(16)
        trace = vendor_library().capture_trace(scope, target, bytearray(block), bytearray(key))
        assert bytes(trace.textout) == get_cipher("fantomas").encrypt(block, key).tobytes()
        waves.append(trace.wave)
    return np.array(waves)


@pytest.mark.parametrize(
    ("variant", "protocol"), [("table", "1.1"), ("ct", "2.1"), ("masked", "2.1"), ("masked", "1.1")]
)
def test_capture_trace_on_the_emulated_board(variant, protocol):
    scope = EmulatedScope(f"fantomas/{variant}", protocol=protocol)
    waves = capture_and_check(scope, stock_target(scope, protocol), 2)
    assert waves.shape[1] > 1000
    assert np.abs(waves).max() < 0.499
    assert (waves[0] != waves[1]).mean() > 0.5


@both_protocols
def test_the_stock_host_can_list_our_commands(protocol):
    target = stock_target(EmulatedScope("fantomas/table", protocol=protocol), protocol)
    assert len(target.get_simpleserial_commands()) == 12


def test_a_capture_without_a_trigger_fails():
    scope = EmulatedScope("fantomas/table")
    scope.arm()
    assert scope.capture()
    with pytest.raises(FantomlabError, match="no trace"):
        scope.get_last_trace()


class QemuPort:
    def __init__(self, process):
        self._process, self._pending = process, bytearray()
        self._usb = SimpleNamespace(check_feature=lambda name: True)

    def init(self, baud=0, stopbits=1, parity="none"):
        pass

    def write(self, data):
        self._process.stdin.write(data.encode() if isinstance(data, str) else data)

    def _poll(self, seconds):
        if select.select([self._process.stdout], [], [], seconds)[0]:
            self._pending += os.read(self._process.stdout.fileno(), 4096)

    def read(self, count, timeout_ms):
        # A busy machine may stall QEMU for longer than the host's limits, which are for silicon.
        deadline = time.monotonic() + timeout_ms / 1000 * 10
        while len(self._pending) < count and time.monotonic() < deadline:
            self._poll(0.01)
        data, self._pending = self._pending[:count], self._pending[count:]
        return data

    def inWaiting(self):
        self._poll(0)
        return len(self._pending)


@pytest.fixture
def qemu():
    program, processes = require_program("qemu-system-arm"), []

    def start(image):
        machine = [
            "-M",
            "netduinoplus2",
            "-display",
            "none",
            "-monitor",
            "none",
            "-serial",
            "stdio",
        ]
        process = subprocess.Popen(
            [program, *machine, "-kernel", image.elf],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        processes.append(process)
        port = QemuPort(process)
        # What arrives before the firmware has enabled its UART is lost.
        assert any(speaks(port, image.protocol) for _ in range(10))
        return port

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("variant", "protocol", "toolchain"),
    [("table", "2.1", "zig"), ("ct", "1.1", "zig"), ("masked", "2.1", "gcc")],
)
def test_the_f4_image_runs_unchanged_in_qemu(qemu, needs, variant, protocol, toolchain):
    options = {"board": "stm32f4", "protocol": protocol, "toolchain": needs(toolchain)}
    image = load_target(f"fantomas/{variant}", **options)
    port = qemu(image)
    with pytest.raises(FantomlabError, match="internal oscillator"):
        connect(port, image)
    client = connect(port, image, check_health=False)
    assert client.identity.rng == "failed"
    job, block, key, _ = random_job(image.signature)
    assert np.array_equal(run(client, job), get_cipher("fantomas").encrypt(block, key))

    scope = SimpleNamespace(
        _get_usart=lambda: port,
        _getNAEUSB=lambda: port._usb,
        arm=lambda: None,
        capture=lambda poll_done: False,
        get_last_trace=lambda as_int: np.zeros(1),
    )
    target = stock_target(scope, protocol)
    if image.signature.masked:
        # QEMU's generator reads zero, which must never become the masks.
        target.simpleserial_write("p", bytearray(16))
        assert target.simpleserial_wait_ack() == b"\x11"
        target.simpleserial_write("s", bytearray(range(16)))
        assert target.simpleserial_wait_ack() == b"\0"
    capture_and_check(scope, target, 5)
