"""The record in flash by which our images describe themselves: firmware/harness/descriptor.c."""

import hashlib
import struct
from dataclasses import dataclass

from fantomlab._core import InputError
from fantomlab._target.signature import Signature, block_cipher

VERSION = 1
BUILD_ID_SIZE = 8
NAME_SIZE = 32

_MAGIC = b"fantomlab image\0"
_COMPILED = struct.Struct("<16s6H3I")
_STAMP = struct.Struct(f"<{BUILD_ID_SIZE}s{NAME_SIZE}s24s16s4s4s4s4s")


@dataclass(frozen=True)
class Descriptor:
    signature: Signature
    job_address: int
    output_address: int
    stack_limit: int
    build_id: bytes
    name: str
    cipher: str
    board: str
    core: str
    toolchain: str
    opt: str
    protocol: str


def read_descriptor(flash: bytes) -> Descriptor | None:
    """None for a foreign image."""
    start = flash.find(_MAGIC)
    if start < 0:
        return None
    if start + _COMPILED.size + _STAMP.size > len(flash):
        raise InputError("the image is cut short; build it again")
    _, version, block, key, tweak, shares, _masked, job, output, limit = _COMPILED.unpack_from(
        flash, start
    )
    if version != VERSION:
        raise InputError(
            f"the image has harness version {version}, and this fantomlab knows {VERSION}; "
            "build it again"
        )
    start += _COMPILED.size
    build_id, *labels = _STAMP.unpack_from(flash, start)
    if build_id != _build_id(flash, start):
        raise InputError("the image does not match its own build hash; build it again")
    signature = block_cipher(block, key, tweak, shares)
    texts = [label.rstrip(b"\0").decode("utf-8", "ignore") for label in labels]
    return Descriptor(signature, job, output, limit, build_id, *texts)


def stamp(elf: bytes, flash: bytes, labels: list[str]) -> bytes:
    """The ELF file with its build hash and labels (`Descriptor.name` onwards) filled in."""
    header = flash[flash.index(_MAGIC) :][: _COMPILED.size]
    texts = [label.encode("utf-8", "replace") for label in labels]

    def write(content: bytes, build_id: bytes) -> bytes:
        start = content.index(header) + len(header)
        return content[:start] + _STAMP.pack(build_id, *texts) + content[start + _STAMP.size :]

    return write(elf, _build_id(write(flash, b""), flash.index(header) + len(header)))


def _build_id(flash: bytes, position: int) -> bytes:
    """A hash of all of flash but the hash itself."""
    rest = flash[:position] + flash[position + BUILD_ID_SIZE :]
    return hashlib.sha256(rest).digest()[:BUILD_ID_SIZE]
