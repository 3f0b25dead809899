"""What the README promises, run as a user would."""

import subprocess
import sys

import pytest

import fantomlab
from fantomlab.masking import prove
from support import ROOT, public_data


def test_demo(tmp_path, cli):
    (tmp_path / "notes.txt").write_text("mine")
    outcome = cli("demo", "--out", tmp_path, "--seed", 7, "--json")
    assert outcome.status == 0
    assert "traces/s" in outcome.err  # progress bars
    found = {(f["target"][9:], f["test"]): f["outcome"] for f in outcome.json["findings"]}
    assert found == {
        ("table", "known answers"): "correct",
        ("table", "TVLA, pipeline model"): "leak",
        ("table", "CPA"): "key recovered",
        ("table", "timing"): "leak",
        ("table", "timing, F4 with cache"): "leak",
        ("ct", "known answers"): "correct",
        ("ct", "TVLA, pipeline model"): "leak",
        ("ct", "CPA"): "key recovered",
        ("ct", "timing"): "no-leak-found",
        ("masked", "known answers"): "correct",
        ("masked", "TVLA, value model"): "no-leak-found",
        ("masked", "TVLA, pipeline model"): "leak",
        ("masked", "timing"): "leak",
    }
    for variant in ("table", "ct", "masked"):
        shown = cli("timing", f"fantomas/{variant}", "--measurements", 500, "--seed", 7, "--json")
        assert shown.json["verdict"] == found[variant, "timing"]
    page = (tmp_path / "run-2" / "report.html").read_text()
    assert outcome.json["report"] == str(tmp_path / "run-2" / "report.html")
    assert page.count("data:image/png") == 7  # a time that never varies has no figure
    assert (
        fantomlab.open_dataset(tmp_path / "run-2" / "ct-cpa.zarr").keys[0].tobytes().hex() in page
    )


def test_the_published_key_of_measured_traces(tmp_path, cli):
    folder = public_data("stm32f3-tinyaes") / "premade"
    files = (folder / "traces.npy", "--plaintexts", folder / "textins.npy")
    assert cli("import", *files, "--cipher", "aes128", "--out", tmp_path / "data").status == 0
    attack = cli("cpa", tmp_path / "data", "--json").json
    assert (bytes.fromhex(attack["key"]), attack["verified"]) == (b"H4ck3rm4n-l33t42", None)


@pytest.mark.parametrize(
    ("script", "expected"),
    [("tvla_campaign.py", "leak: "), ("cpa_campaign.py", "2b7e151628aed2a6abf7158809cf4f3c")],
)
def test_capture_scripts(tmp_path, script, expected):
    command = [sys.executable, ROOT / "capture" / script]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert expected in shown.splitlines()[0]


def test_help_loads_nothing_heavy():
    program = (
        "import sys; from fantomlab.cli import main; main(['--help'])\n"
        "assert not {'numpy', 'numba', 'matplotlib', 'unicorn'} & set(sys.modules)"
    )
    assert (
        b"assess"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    )


def test_every_public_name_loads():
    for name in fantomlab.__all__:
        assert getattr(fantomlab, name).__doc__


def test_results_show_themselves_in_jupyter():
    for result in (
        fantomlab.cost("fantomas/table"),
        fantomlab.explain("fantomas/table", bytes(16), bytes(16)),
        prove("fantomas"),
    ):
        shown = result._repr_mimebundle_()
        assert shown["text/plain"] == str(result) == repr(result)
        assert "data:image/png" in shown["text/html"]


def test_a_comparison_says_what_failed():
    targets = ["fantomas/ct", "fantomas/hardened"]
    result = fantomlab.compare(targets, shares=[3], traces=400, keys=1, seed=1, progress=False)
    plain, masked = result.rows
    assert (plain.timing, plain.cache_bits, plain.key_order) == ("no-leak-found", 0, 1)
    assert plain.first_order <= plain.to_key[0] <= 400
    assert (masked.first_order, masked.second_order, masked.to_key) == (None, None, (None,))
    assert str(result).count("more than 400") == 3
