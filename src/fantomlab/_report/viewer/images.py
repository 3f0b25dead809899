"""Finds the image that gave some emulated traces, and the source text that belongs to it."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fantomlab._capture import (
    EmulatedBench,
    TargetName,
    load_image,
    recently_loaded,
    reopen_emulator,
)
from fantomlab._core import FantomlabError, InputError, Site, resource
from fantomlab._firmware import is_target_file, list_targets
from fantomlab._options import BuildOptions, declared
from fantomlab._target import Image


class NoLineError(FantomlabError):
    """Says why a sample's line cannot be known."""


@dataclass
class ImageListing:
    """An image, with the text of those source files that are still as it knew them."""

    image: Image
    built: float
    """A file that was changed after this time may have other lines."""
    _texts: dict[str | None, list[str]] = field(default_factory=dict)

    @classmethod
    def load(cls, target: TargetName, options: Mapping[str, Any]) -> "ImageListing":
        started = time.time()
        image = load_image(target, options)
        prebuilt = "flags" not in image.provenance  # only a build knows those
        return cls(image, Path(target).expanduser().stat().st_mtime if prebuilt else started)

    def text(self, site: Site) -> str | None:
        if site.file not in self._texts:
            self._texts[site.file] = self._read(site)
        lines = self._texts[site.file]
        return lines[site.line - 1].strip() if site.line and site.line <= len(lines) else None

    def _read(self, site: Site) -> list[str]:
        if (content := site.file_content()) is None:
            return []
        path = (resource("firmware").parent if site.shipped else Path()) / str(site.file)
        if path.stat().st_mtime > self.built:
            return []
        return [line.decode("utf-8", "replace") for line in content.splitlines()]


def find_listing(facts: Mapping[str, Any], target: TargetName | None) -> ImageListing:
    """`facts` are an image's provenance. Only an image of the same hash is accepted.

    The target is always loaded again: a new comment moves lines, and leaves the hash alone.
    """
    for name, options in _candidates(facts, target):
        try:
            listing = ImageListing.load(name, options)
        except FantomlabError:
            if target is not None:
                raise
            continue
        if listing.image.sha256 == facts["sha256"]:
            return listing
    if target is not None:
        raise InputError(
            f"target {target} does not give the image of these traces, {facts['target']} with "
            f"SHA-256 {facts['sha256'][:12]}...; give the source as it was, or the .elf file"
        )
    if recent := recently_loaded(facts["sha256"]):
        return ImageListing(recent.image, -math.inf)
    raise NoLineError(
        f"the image of {facts['target']} was not found, or has changed since; "
        "give its source as it was, or its .elf file, with target="
    )


def build_options(facts: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: facts[name] for name in declared(BuildOptions) if name in facts}
    if options.get("shares") == 1:
        del options["shares"]
    return options


def _candidates(
    facts: Mapping[str, Any], target: TargetName | None
) -> Iterator[tuple[TargetName, Mapping[str, Any]]]:
    options = build_options(facts)
    if target is not None:
        yield target, options
        return
    if recent := recently_loaded(facts["sha256"]):
        yield recent.target, recent.build
    # The traces may be a stranger's, so no path of theirs is followed.
    name = str(facts["target"])
    if name in list_targets() or (is_target_file(name) and name == Path(name).name):
        yield name, options


def reopen(
    provenance: Mapping[str, Any], target: TargetName | None
) -> tuple[ImageListing, EmulatedBench]:
    """The emulator, in its revision then, as it was when it gave traces of this provenance."""
    try:
        # Each trace is checked against its replay, so the first of several parts is worth a try.
        provenance = provenance["joined"][0] if "joined" in provenance else provenance
        facts, settings = dict(provenance["image"]), dict(provenance["bench"])
        facts |= {name: str(facts[name]) for name in ("sha256", "target")}
    except (LookupError, TypeError, ValueError):
        raise NoLineError("these traces do not say which image and settings gave them") from None
    listing = find_listing(facts, target)
    try:
        return listing, reopen_emulator(listing.image, settings)
    except FantomlabError as error:
        raise NoLineError(f"the emulator cannot be set up as it was: {error}") from None
