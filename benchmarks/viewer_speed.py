"""How long the viewer takes to redraw stored traces of 10 million samples.

In the kernel: from `zoom` until the points are handed to the widget. In the browser: from the
release of the mouse in JupyterLab, in headless Chromium, until the new points are painted.
"""

import argparse
import importlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import fantomlab

TARGET_MS = 200

STOPWATCH = """plot => {
    const shown = () => plot._fullData[0].x[1] + ':' + plot._fullData[0].x.at(-2);
    const before = shown();
    window.redrawn = new Promise(resolve => {
        let start;
        addEventListener('mouseup', e => { start = e.timeStamp }, {capture: true, once: true});
        const look = () => {
            if (shown() == before) return;
            plot.removeListener('plotly_afterplot', look);
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
        };
        plot.on('plotly_afterplot', look);
    });
}"""


def report(name: str, milliseconds: list[float]) -> None:
    median, worst = np.median(milliseconds), max(milliseconds)
    print(
        f"{name}: median {median:.0f} ms, slowest {worst:.0f} ms of {len(milliseconds)} "
        f"({worst / TARGET_MS:.2f} of the {TARGET_MS} ms allowed)"
    )


def in_kernel(path: Path, samples: int) -> None:
    fantomlab.view(fantomlab.from_arrays(np.zeros((1, 9))))  # loads the libraries
    start = time.perf_counter()
    viewer = fantomlab.view(path)
    print(f"opening: {time.perf_counter() - start:.2f} s")
    random, times = np.random.default_rng(1), []
    for width in np.geomspace(100, samples, 60).astype(int).tolist():
        first = int(random.integers(samples - width + 1))
        start = time.perf_counter()
        viewer.zoom((first, first + width))
        times.append(1000 * (time.perf_counter() - start))
    report("redraw, in the kernel", times)


def in_browser(path: Path) -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    browser, lab = map(importlib.import_module, ("support.browser", "support.jupyter"))
    cell, times = f"import fantomlab; fantomlab.view({path.name!r})", []

    def timed(page: Any, action: Any, *arguments: Any) -> None:
        page.wait_for_timeout(600)  # or two drags count as a double click
        page.locator(lab.PLOT).evaluate(STOPWATCH)
        action(*arguments)
        times.append(page.evaluate("redrawn"))

    with browser.open_page() as page, lab.notebook_in_lab(page, path.parent, [cell]):
        lab.run_cell(page, 0)
        page.wait_for_selector(f"{lab.PLOT} .js-line")
        page.wait_for_timeout(2000)
        for _ in range(2):
            for _ in range(5):
                left, right = page.locator(lab.PLOT).evaluate("p => p._fullLayout.xaxis.range")
                timed(page, lab.drag, page, 0.6 * left + 0.4 * right, 0.4 * left + 0.6 * right)
            for name in ("Zoom out", "Show all"):
                timed(page, page.get_by_role("button", name=name).click)
    report("redraw, end to end in the browser", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10_000_000)
    parser.add_argument("--no-browser", action="store_true")
    arguments = parser.parse_args()
    noise = np.random.default_rng(0).integers(-500, 500, (3, arguments.samples), np.int16)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.zarr")
        fantomlab.from_arrays(noise).save(path)
        print(f"3 stored traces of {arguments.samples:,} samples of white noise")
        in_kernel(path, arguments.samples)
        if not arguments.no_browser:
            in_browser(path)


if __name__ == "__main__":
    main()
