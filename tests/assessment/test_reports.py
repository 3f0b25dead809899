"""The report of a record, and `report`."""

import base64
import html
import io
import re

import numpy as np
import pytest
from matplotlib import image

import fantomlab
from fantomlab._assessment import AttackOutcome
from fantomlab._report.document.sections import section
from support import ROOT, planted
from support.browser import screenshot

HOSTILE = '"><img id=injected src=x><script id=injected>x</script>{{ 7*7 }}`<b id=injected>`'


def text_of(path):
    page = re.sub("<style>.*</style>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def leaking(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaking")
    source = planted.unmasks(folder)
    source.write_text(source.read_text().replace("planted", f"planted {HOSTILE}"))
    result = fantomlab.assess(
        source, traces=1000, seed=1, model="value", out=folder / "out", progress=False
    )
    lines = source.read_text().split("\n")
    source.write_text("edited\n" * 100)
    return result, lines


@pytest.fixture(scope="module")
def results():
    random = np.random.default_rng(1)
    plaintexts, noise = random.integers(0, 256, (400, 16), np.uint8), random.normal(size=(400, 16))
    state = fantomlab.ciphers.get_cipher("aes128").intermediate(
        "round1.sbox_out", plaintexts, bytes(16)
    )
    quiet, loud = (
        fantomlab.from_arrays(traces, plaintexts=plaintexts, cipher="aes128")
        for traces in (noise, noise + np.unpackbits(state[:, :, None], axis=2).sum(axis=2))
    )
    groups = np.arange(400) % 2
    one_byte = noise.copy()
    one_byte[:, 0] = loud.values()[:, 0]
    known = loud.with_(key=bytes(16))
    return {
        "pass": fantomlab.tvla(quiet, groups=groups),
        "few": fantomlab.tvla(quiet[:20], groups=groups[:20]),
        "failed": fantomlab.cpa(quiet),
        "key": fantomlab.cpa(loud),
        "byte": fantomlab.cpa(
            fantomlab.from_arrays(one_byte, plaintexts=plaintexts), cipher="aes128"
        ),
        "profile": fantomlab.profile(known),
        "blank": fantomlab.profile(quiet.with_(key=bytes(16))),
        "rate": fantomlab.success_rate(known, [200]),
        "ranks": fantomlab.cpa(known).rank_curve([400]),
        "snr": fantomlab.snr(loud.with_(key=bytes(16)), weights=True),
    }


def test_a_saved_diff_or_a_comparison_that_shows_a_leak_bars_a_pass(results, tmp_path):
    rows = np.random.default_rng(0).normal(size=(400, 8))
    groups = np.random.default_rng(1).integers(0, 2, 400)
    rows[:, 3] += 2 * groups
    loud = fantomlab.tvla(fantomlab.from_arrays(rows, groups=groups))
    saved = fantomlab.diff(results["pass"], loud).save(tmp_path / "diff")
    assert fantomlab.report([results["pass"], saved], tmp_path / "a.html").verdict == "leak"
    table = fantomlab.compare(["fantomas/table"], traces=100, keys=1, progress=False)
    joined = fantomlab.report([results["pass"], table], tmp_path / "b.html")
    assert joined.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("names", "verdict", "headline"),
    [
        ("pass failed", "no-leak-found", "No leak was found"),
        ("failed", "inconclusive", "is inconclusive"),
        ("pass few", "inconclusive", "is inconclusive"),
        ("pass snr", "inconclusive", "is inconclusive"),
        ("pass byte", "inconclusive", "is inconclusive"),
        ("pass profile", "inconclusive", "is inconclusive"),
        ("pass blank", "no-leak-found", "No leak was found"),
        ("pass ranks", "inconclusive", "is inconclusive"),
        ("pass rate", "leak", "A leak was found"),
        ("pass key", "leak", "A leak was found"),
    ],
)
def test_the_gravest_verdict_opens_the_page(results, tmp_path, names, verdict, headline):
    page = fantomlab.report([results[name] for name in names.split()], tmp_path / "page.html")
    text = text_of(page.path)
    assert page.verdict == verdict
    assert headline in text[:300]
    assert f"{page.date:%Y-%m-%d}" in text[:300]
    assert "mulated" not in text


def test_a_diff_counts_as_its_newer_result(results, leaking, tmp_path):
    changes = fantomlab.diff(leaking[0], leaking[0])
    page = fantomlab.report([results["pass"], changes], tmp_path)
    assert (page.verdict, page.results[1]["source"]) == ("leak", "emulated")


def test_a_lucky_lead_in_one_part_is_no_leak():
    def attack(seed, leak):
        random = np.random.default_rng(seed)
        table = random.normal(size=(64, 200))
        data = fantomlab.from_arrays(
            random.normal(size=(200, 8)) + leak * table[9, :, None], row=np.arange(200)
        )
        return fantomlab.cpa(data, predict=lambda x, guess: table[guess, x["row"]], guesses=64)

    assert not any(AttackOutcome.of(attack(seed, 0)).leak for seed in range(60))
    assert AttackOutcome.of(attack(0, 1)).leak


def test_each_line_is_linked_in_the_run_that_gave_it(tmp_path):
    source = tmp_path / "own.c"
    source.write_text(
        '#include "fantomlab.h"\n'
        "void target_encrypt(uint8_t *out, const uint8_t *in, const uint8_t *key) {\n"
        "    ((volatile uint8_t *)out)[0] = in[0];\n"
        "    ((volatile uint8_t *)out)[1] = key[0] ^ key[1] ^ key[2];\n"
        "}\n"
    )
    options = {"traces": 500, "seed": 1, "model": "value", "audit": False, "progress": False}
    result = fantomlab.assess(source, keep_going=True, **options)
    linked = {
        peak.line.site.line: "random-key" in picture.caption
        for picture in section(result).leading
        for peak in picture.peaks
    }
    assert linked == {3: False, 4: True}


def test_a_record_shows_its_lines_as_they_were(leaking, tmp_path):
    result, lines = leaking
    line = result.leaks[0].line
    for text in (
        text_of(result.report),
        text_of(fantomlab.report(result.report.parent, tmp_path).path),
    ):
        assert all(" ".join(each.split()) in text for each in lines[line - 3 : line + 2])
        assert "edited" not in text
        assert "No chip was measured" in text
        assert "One power trace" in text
        assert result.provenance["image"]["sha256"] in text
        assert '{ "' not in text


def test_the_command_joins_old_and_new_records(results, tmp_path, cli):
    old, new = ROOT / "tests/compatibility/stored/result", results["pass"].save(tmp_path / "new")
    out = tmp_path / "page.html"
    outcome = cli("report", old, new, "--out", out, "--author", "Ada", "--notes", "Cold.", "--json")
    assert (outcome.status, outcome.json["report"]) == (3, str(out))
    assert [each["verdict"] for each in outcome.json["results"]] == ["leak", "no-leak-found"]
    assert all(words in text_of(out) for words in ("Ada", "Cold.", "own.c:", "without its curves"))
    assert cli("report", new, "--out", out).status == 0
    assert cli("report", tmp_path / "missing", "--out", out).status == 2
    assert not out.exists()  # or the old pass would stand for the new run
    assert cli("report", new, "--out", new).status == 2  # the record's own page


@pytest.mark.parametrize(
    ("given", "out", "options", "message"),
    [
        ([], "a.html", {}, "empty"),
        ([{"verdict": "no-leak-found"}], "a.html", {}, "not dict"),
        (None, "a.pdf", {}, "end in .html"),
        (None, "a.html", {"author": 7}, "author"),
        (None, "a.html", {"notes": [7]}, "notes"),
    ],
)
def test_bad_input(results, tmp_path, given, out, options, message):
    with pytest.raises(fantomlab.InputError, match=message):
        fantomlab.report(results["pass"] if given is None else given, tmp_path / out, **options)


def test_one_bar_becomes_a_sentence(tmp_path):
    steady = fantomlab.timing("fantomas/ct", measurements=200, seed=1, progress=False)
    sentence = f"Each of the 200 emulated runs took exactly {int(steady.times.values[0]):,} cycles."
    report = fantomlab.report([steady], tmp_path).path.read_text()
    for page in (report, steady._repr_mimebundle_()["text/html"]):
        assert sentence in page
        assert "<img" not in page
    varying = fantomlab.analysis.TimingTest()
    varying.update(np.arange(200) % 7, np.arange(200) % 2)
    assert "<img" in varying.compute()._repr_mimebundle_()["text/html"]


def test_in_a_browser_a_peak_leads_to_its_line_and_back(leaking, tmp_path, browser_page):
    result, page = leaking[0], browser_page
    texts = {"device": HOSTILE, "author": HOSTILE, "notes": HOSTILE}
    address = fantomlab.report([result], tmp_path, **texts).path.as_uri()
    page.goto(address)
    assert page.locator("h1").inner_text() == HOSTILE
    assert page.locator("#injected, script").count() == 0

    # The link lies where the picture has the curve's highest tip.
    peak, figure = page.locator(".peak").first, page.locator(".plot:has(.peak) img")
    pixels = image.imread(io.BytesIO(base64.b64decode(figure.get_attribute("src").split(",")[1])))
    link, frame = peak.bounding_box(), figure.bounding_box()
    scale = pixels.shape[1] / frame["width"]
    x, y = (
        round((link[a] + link[b] / 2 - frame[a]) * scale)
        for a, b in [("x", "width"), ("y", "height")]
    )
    blue = pixels[..., 2] - pixels[..., 0] > 0.2
    rows = np.flatnonzero(blue[:, : int(0.8 * blue.shape[1])].any(axis=1))
    assert blue[y - 4 : y + 5, x - 4 : x + 5].any()
    assert min(abs(y - rows[0]), abs(y - rows[-1])) <= 4

    peak.click()
    line = page.locator(".line:target")
    assert f":{result.leaks[0].line}" in line.inner_text()
    assert HOSTILE in line.locator(".hit").inner_text()
    assert 0 <= line.bounding_box()["y"] < page.viewport_size["height"]
    screenshot(page, "report-line")
    line.locator(".back").click()
    assert page.locator(".peak:target").inner_text() == "1"
    screenshot(page, "report", full_page=True)

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 670, "height": 1000})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 670
    assert peak.is_visible()
    assert {url for url in page.requests if not url.startswith("data:")} == {address}
    assert page.errors == []
