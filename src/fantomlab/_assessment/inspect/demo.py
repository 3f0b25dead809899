"""The demonstration: three Fantomas variants, from source to a report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from fantomlab._assessment.attacks.cpa import cpa
from fantomlab._assessment.constant_time.timing import timing
from fantomlab._assessment.inspect.explain import explain
from fantomlab._assessment.leakage.tvla import tvla
from fantomlab._capture import choose_seed, encrypt_over_uart, record
from fantomlab._core import (
    MODEL_REVISION,
    Axes,
    FantomlabError,
    InputError,
    Verdict,
    progress_bar,
    render,
)
from fantomlab._datasets import Dataset
from fantomlab._firmware import load_target
from fantomlab._target import BOARDS

_VARIANTS = ("table", "ct", "masked")
_TRACES = 4_000
# Key, plaintext and ciphertext, from the FELICS test vectors.
_KNOWN_ANSWERS = (
    (
        "00112233445566778899aabbccddeeff",
        "000102030405060708090a0b0c0d0e0f",
        "10219a0486518afe60d262b883491356",
    ),
    ("ff" * 16, "00" * 16, "3c32bf7c318d95bd95b7b67f2ac02ca3"),
)


@dataclass(frozen=True)
class DemoRow:
    target: str
    test: str
    outcome: str
    detail: str
    draw: Callable[[Axes], object] | None = None


@dataclass(frozen=True)
class Demo:
    seed: int
    findings: list[DemoRow]
    report: Path

    def to_json(self) -> dict[str, Any]:
        names = ("target", "test", "outcome", "detail")
        findings = [{name: getattr(finding, name) for name in names} for finding in self.findings]
        return {
            "report": str(self.report),
            "source": "emulated",
            "model_revision": MODEL_REVISION,
            "seed": self.seed,
            "findings": findings,
        }

    def __str__(self) -> str:
        rows = [("Target", "Test", "Result", "Detail")]
        rows += [(f.target, f.test, f.outcome, f.detail) for f in self.findings]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = (
            f"Emulated STM32F303, seed {self.seed}. An emulated pass does not clear a real chip."
        )
        return "\n".join([title, "", *table, "", f"Report: {self.report}"])


def run_demo(out: Path, *, seed: int | None = None, progress: bool = True) -> Demo:
    """Datasets and report go into `out`, or into a new folder inside it if that is in use."""
    seed = choose_seed(seed)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; the demo needs a folder")
    if out.exists() and any(out.iterdir()):
        out = next(path for n in count(2) if not (path := out / f"run-{n}").exists())
    out.mkdir(parents=True, exist_ok=True)
    findings = []
    with progress_bar(progress, "build and boot", len(_VARIANTS), unit="images") as bar:
        for variant in _VARIANTS:
            findings.append(_known_answers(f"fantomas/{variant}"))
            bar.update()
    for variant in _VARIANTS:
        findings += _evaluate(variant, out, seed, progress)
    findings.sort(key=lambda finding: _VARIANTS.index(finding.target.partition("/")[2]))

    demo = Demo(seed, findings, out / "report.html")
    with progress_bar(progress, "report", len(findings), unit="findings") as bar:
        demo.report.write_text(render("demo_html", demo, bar.update), encoding="utf-8")
    return demo


def _known_answers(target: str) -> DemoRow:
    image = load_target(target)
    for key, plaintext, expected in _KNOWN_ANSWERS:
        if (found := encrypt_over_uart(image, plaintext, key).tobytes().hex()) != expected:
            raise FantomlabError(f"{target} answers {found} over its UART, not {expected}")
    detail = f"{len(_KNOWN_ANSWERS)} vectors over the UART, {len(image.flash):,}-byte image"
    return DemoRow(target, "known answers", "correct", detail)


def _evaluate(variant: str, out: Path, seed: int, progress: bool) -> Iterator[DemoRow]:
    target = f"fantomas/{variant}"
    rounds = explain(target, bytes(16), bytes(16), seed=seed).regions()

    def capture(name: str, inputs: str, **options: Any) -> Dataset:
        path = out / f"{variant}-{name}.zarr"
        return record(
            target, path, inputs=inputs, traces=_TRACES, seed=seed, progress=progress, **options
        )

    for model in ("value", "pipeline") if variant == "masked" else ("pipeline",):
        data = capture(f"tvla-{model}", "fixed-vs-random", model=model)
        result = tvla(data, progress=progress)
        detail = (
            f"max |t| {result.max_abs_t:.1f}, threshold {result.threshold:.1f}, "
            f"{len(data):,} traces"
        )
        yield DemoRow(
            target,
            f"TVLA, {model} model",
            result.verdict,
            detail,
            partial(result.plot, regions=rounds),
        )

    if variant != "masked":
        attack = cpa(capture("cpa", "random"), progress=progress)
        outcome = "key recovered" if attack.verified else "key not found"
        detail = attack.key.hex() + (", fits the ciphertext" if attack.verified else "")
        yield DemoRow(target, "CPA", outcome, detail, partial(attack.plot, regions=rounds))

    yield _timing(target, "timing", seed=seed, progress=progress)
    if variant == "table":
        # The same code on a chip with a cache, where the secret addresses show in the time.
        cached = next(name for name, board in BOARDS.items() if board.has_flash_cache)
        options = {"board": cached, "wait_states": 5, "data_cache": True}
        yield _timing(target, "timing, F4 with cache", seed=seed, progress=progress, **options)


def _timing(target: str, test: str, **options: Any) -> DemoRow:
    result = timing(target, measurements=_TRACES, **options)
    assert result.times is not None  # the emulator counts cycles
    least, most = int(result.times.values[0]), int(result.times.values[-1])
    detail = f"always {least:,} cycles" if least == most else f"{least:,} to {most:,} cycles"
    if result.secrets and result.secrets.verdict != Verdict.NO_LEAK_FOUND:
        detail += f"; {result.secrets.reason}"
    return DemoRow(target, test, result.verdict, detail, None if least == most else result.plot)
