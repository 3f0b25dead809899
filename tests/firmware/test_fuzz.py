"""Our C parsers and commands on the host, under AddressSanitizer and UBSan."""

import random
import subprocess
from pathlib import Path

import pytest

from fantomlab._firmware.serial.simpleserial import parse, request
from support import ROOT, require_program, unavailable

SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g", "-O1"]
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    path, program = require_program("cc"), tmp_path_factory.mktemp("sanitizer") / "empty"
    command = [path, *SANITIZE, "-x", "c", "-", "-o", program]
    built = subprocess.run(command, input=b"int main(void){return 0;}", capture_output=True)
    if built.returncode or subprocess.run([program], env=NO_LEAK_CHECK).returncode:
        unavailable("the host's C compiler has no working sanitizers")
    return path


def hostile_stream(protocol, sizes, count):
    """Noise, sound frames with any content, and sound frames that are then damaged."""
    draw = random.Random(protocol)
    for _ in range(count):
        command = draw.choice("kptsmijjjjonvwyq\1")
        size = sizes.get(command, 0) if draw.random() < 0.8 else draw.randrange(250)
        payload = bytearray(draw.randbytes(size))
        if payload and draw.random() < 0.7:
            payload[0] = draw.randrange(4)
        frame = bytearray(request(protocol, command, bytes(payload)))
        position = draw.randrange(len(frame))
        match draw.randrange(8):
            case 0:
                frame[position] = draw.randrange(256)
            case 1:
                del frame[position:]
            case 2:
                frame[position:position] = draw.choices(b"0123456789abcdef", k=draw.randrange(700))
            case 3:
                frame = draw.randbytes(draw.randrange(40))
        yield bytes(frame)


@pytest.mark.parametrize(("protocol", "chunk"), [("2.1", 96), ("1.1", 48)])
@pytest.mark.parametrize(("shares", "size"), [(1, 16), (3, 37)])
def test_no_input_breaks_the_parser(compiler, tmp_path, protocol, chunk, shares, size):
    firmware, program = ROOT / "firmware", tmp_path / "parser"
    settings = {"PROTOCOL": protocol[0], "SHARES": shares, "MASKED": int(shares > 1)}
    settings |= {"TARGET_BLOCK_SIZE": size, "TARGET_KEY_SIZE": size, "TARGET_TWEAK_SIZE": size % 16}
    sources = ["harness/commands.c", "harness/random.c", f"protocol/simpleserial{protocol[0]}.c"]
    subprocess.run(
        [
            *(compiler, *SANITIZE, "-Wall", "-Wextra", "-Werror", "-I.", "-Iinclude"),
            *(f"-D{name}={value}" for name, value in settings.items()),
            *(Path(__file__).with_name("fuzz_parser.c"), *sources, "-o", program),
        ],
        cwd=firmware,
        check=True,
    )
    job = 1 + (min(chunk, 52) if shares == 1 else chunk)
    sizes = {"k": size, "p": size, "t": size % 16, "s": 16, "m": 1, "o": 1, "j": job}
    stream = b"".join(hostile_stream(protocol, sizes, 30_000)) + (b"\0" if chunk == 96 else b"\n")
    key, block = bytes(range(size)), bytes([0xFF] * size)
    finale = request(protocol, "k", key) + request(protocol, "p", block)

    done = subprocess.run([program], input=stream + finale, capture_output=True, env=NO_LEAK_CHECK)
    assert (done.returncode, done.stderr) == (0, b"")
    end = b"\0" if protocol == "2.1" else b"\n"
    frames = done.stdout.split(end)
    assert len(frames) > 10_000
    answer = parse(protocol, end.join(frames[-4:]), (None, size, None))
    assert answer == bytes(byte ^ 0xFF for byte in key)
