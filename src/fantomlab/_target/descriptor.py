"""The record in flash by which our images describe themselves: firmware/harness/descriptor.c."""

import hashlib
import json
import struct
from dataclasses import dataclass, replace

from fantomlab._core import InputError
from fantomlab._target.declaration import declaration_of, signature_of
from fantomlab._target.formats import Executable
from fantomlab._target.signature import Setup, Signature, block_cipher

VERSION = 2
"""Version 1 has only a block cipher's sizes. It is still written where those say all."""
SETUP_FUNCTION = "target_setup"
BUILD_ID_SIZE = 8
NAME_SIZE = 32

_MAGIC = b"fantomlab image\0"
_COMPILED = struct.Struct("<16s6H3I")
_STAMP = struct.Struct(f"<{BUILD_ID_SIZE}s{NAME_SIZE}s24s16s4s4s4s4s")
_SINCE_VERSION_2 = struct.Struct("<3I")
_PLACEHOLDER = b"fantomlab signature"


@dataclass(frozen=True)
class Descriptor:
    signature: Signature
    job_address: int
    output_address: int
    stack_limit: int
    start_address: int | None
    """Of `harness_start`. None in version 1, where nothing before the trigger reads the job."""
    build_id: bytes
    name: str
    cipher: str
    board: str
    core: str
    toolchain: str
    opt: str
    protocol: str


def read_descriptor(program: Executable) -> Descriptor | None:
    """None for a foreign image."""
    flash = program.flash
    start = flash.find(_MAGIC)
    if start < 0:
        return None
    if start + _COMPILED.size + _STAMP.size > len(flash):
        raise InputError("the image is cut short; build it again")
    _, version, block, key, tweak, shares, _masked, job, output, limit = _COMPILED.unpack_from(
        flash, start
    )
    if not 1 <= version <= VERSION:
        raise InputError(
            f"the image has harness version {version}, and this fantomlab knows up to {VERSION}; "
            "build it again"
        )
    start += _COMPILED.size
    build_id, *labels = _STAMP.unpack_from(flash, start)
    if build_id != _build_id(flash, start):
        raise InputError("the image does not match its own build hash; build it again")
    if version == 1:
        signature, entry = block_cipher(block, key, tweak, shares), None
    else:
        signature, entry = _read_signature(program, start + _STAMP.size)
    texts = [label.rstrip(b"\0").decode("utf-8", "ignore") for label in labels]
    return Descriptor(signature, job, output, limit, entry, build_id, *texts)


def _read_signature(program: Executable, position: int) -> tuple[Signature, int]:
    try:
        entry, address, size = _SINCE_VERSION_2.unpack_from(program.flash, position)
        stored = json.loads(program.flash[address - program.base :][:size])
        if "block_cipher" in stored:
            return with_setup(block_cipher(*map(int, stored["block_cipher"]))), entry & ~1
        if signature := signature_of(stored):
            return signature, entry & ~1
    except (struct.error, ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise InputError("the image's signature is unreadable; build it again")


def with_setup(cipher: Signature) -> Signature:
    """A block cipher that defines `target_setup`."""
    return replace(cipher, setup=Setup(SETUP_FUNCTION, (cipher["key"],)))


def signature_text(signature: Signature) -> bytes:
    """As version 2 stores it. Empty if version 1 will do."""
    if signature.is_block_cipher and not signature.setup:
        return b""
    if signature.is_block_cipher and signature == with_setup(signature):
        sizes = map(signature.size_of, ("plaintext", "key", "tweak"))
        stored = {"block_cipher": [*sizes, signature.shares]}
    else:
        stored = declaration_of(signature)
    return json.dumps(stored, separators=(",", ":")).encode().ljust(len(_PLACEHOLDER) + 1)


def stamp(elf: bytes, flash: bytes, labels: list[str], signature: Signature) -> bytes:
    """The ELF file with build hash, labels (`Descriptor.name` onwards) and signature filled in."""
    if text := signature_text(signature):
        blank = _PLACEHOLDER.ljust(len(text), b"\0")
        elf, flash = elf.replace(blank, text), flash.replace(blank, text)
    header = flash[flash.index(_MAGIC) :][: _COMPILED.size]
    texts = [label.encode("utf-8", "replace") for label in labels]

    def write(content: bytes, build_id: bytes) -> bytes:
        start = content.index(header) + len(header)
        return content[:start] + _STAMP.pack(build_id, *texts) + content[start + _STAMP.size :]

    return write(elf, _build_id(write(flash, b""), flash.index(header) + len(header)))


def unstamped(flash: bytes) -> bytes:
    """Without the build hash and the labels, so that builds of the same code are equal."""
    if (start := flash.find(_MAGIC)) < 0:
        return flash
    return flash[: start + _COMPILED.size] + flash[start + _COMPILED.size + _STAMP.size :]


def _build_id(flash: bytes, position: int) -> bytes:
    """A hash of all of flash but the hash itself."""
    rest = flash[:position] + flash[position + BUILD_ID_SIZE :]
    return hashlib.sha256(rest).digest()[:BUILD_ID_SIZE]
