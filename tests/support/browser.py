"""Chromium, driven by Playwright and kept off the network."""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from support import require_program, unavailable

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def open_page():
    """A page that lists its `requests`, those to the `outside`, and its scripts' `errors`."""
    program = require_program("chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("playwright is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.requests, page.outside, page.errors = [], [], []

        def note(request):
            page.requests.append(request.url)
            if urlsplit(request.url).hostname not in (None, "localhost", "127.0.0.1"):
                page.outside.append(request.url)

        page.context.on("request", note)
        page.on("websocket", note)
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        try:
            yield page
        finally:
            browser.close()


def screenshot(page, name, **options):
    """A PNG of a page or a part of it, kept in the folder FANTOMLAB_SCREENSHOTS if that is set."""
    folder = os.environ.get("FANTOMLAB_SCREENSHOTS")
    return page.screenshot(path=Path(folder) / f"{name}.png" if folder else None, **options)
