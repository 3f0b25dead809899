"""Downloads come only from a loopback server that the test starts."""

import functools
import hashlib
import http.server
import re
import shlex
import threading

import numpy as np
import pytest

from fantomlab._datasets.exchange.downloads import read_catalogue
from support import public_data


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The served folder, the paths asked for, and the arguments that fetch from it."""
    monkeypatch.setenv("no_proxy", "*")
    root, asked = tmp_path / "served", []
    (root / "a b").mkdir(parents=True)
    np.save(root / "a b/traces.npy", np.ones((3, 4)))
    content = (root / "a b/traces.npy").read_bytes()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root))
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    (tmp_path / "catalogue.toml").write_text(
        'version = 1\n[sets.tiny]\ndescription = "Ones."\ncredit = "The tests"\nlicence = "MIT"\n'
        f'address = "http://127.0.0.1:{server.server_port}"\nimport_arguments = ["{{}}/a b"]\n'
        f'files = [{{ path = "a b/traces.npy", bytes = {len(content)}, '
        f'sha256 = "{hashlib.sha256(content).hexdigest()}" }}]\n'
    )
    options = ("--catalogue", tmp_path / "catalogue.toml", "--out", tmp_path / "got")
    yield root / "a b/traces.npy", asked, ("datasets", "fetch", "tiny", *options)
    server.shutdown()
    server.server_close()
    thread.join()


def test_fetch_downloads_once_and_says_how_to_import(cli, served):
    _, asked, arguments = served
    fields = cli(*arguments, "--json").json
    assert (fields["credit"], fields["licence"]) == ("The tests", "MIT")
    assert cli(*shlex.split(fields["import"])[1:], "--json").json["traces"] == 3
    assert cli(*arguments).status == 0
    assert asked == ["/a%20b/traces.npy"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-1] + b"x"), "fails its checksum"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "fails its checksum"),
        (lambda file: file.write_bytes(file.read_bytes() * 9), "got more"),
        (lambda file: file.unlink(), "404"),
    ],
)
def test_a_bad_download_is_discarded(cli, served, tmp_path, change, message):
    change(served[0])
    outcome = cli(*served[2])
    assert outcome.status == 1
    assert message in outcome.err
    assert not any(path.is_file() for path in (tmp_path / "got").rglob("*"))


def test_a_changed_local_file_is_kept(cli, served, tmp_path):
    (tmp_path / "got/a b").mkdir(parents=True)
    (tmp_path / "got/a b/traces.npy").write_text("mine")
    assert "never overwritten" in cli(*served[2]).err
    assert (tmp_path / "got/a b/traces.npy").read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"a b/traces', '"../traces', "plain relative path"),
        ('"http:', '"gopher:', "must start with https"),
        ("version = 1", "version = 2", "version 2"),
        ("licence =", "license =", "license"),
        ("import_arguments", "import_argument", "did you mean import_arguments"),
        ('credit = "The tests"', "", "set tiny: .* missing required field `credit`"),
        ('credit = "The tests"', "credit = 3", "Expected `str`, got `int` .*credit"),
        ('sha256 = "', 'sha256 = "0', r"set tiny: .*files\[0\]\.sha256"),
        ("version = 1", "version 1", "line 1"),
        ("sets.tiny", "sets.other", "unknown set 'tiny'; choose from other"),
    ],
)
def test_a_bad_catalogue_is_refused_before_any_request(cli, served, tmp_path, old, new, message):
    path = tmp_path / "catalogue.toml"
    path.write_text(path.read_text().replace(old, new))
    outcome = cli(*served[2])
    assert (outcome.status, served[1]) == (2, [])
    assert re.search(message, outcome.err)


def test_every_listed_set_has_credit_and_licence(cli):
    sets = cli("datasets", "list", "--json").json["datasets"]
    assert len(sets) >= 9
    assert all(s["credit"] and s["licence"] and s["address"].startswith("https://") for s in sets)


@pytest.mark.parametrize(
    ("name", "folder", "count"),
    [
        ("stm32f3-tinyaes", "stm32f3-tinyaes/premade", 100),
        ("stm32f3-tinyaes-exercise-1", "stm32f3-tinyaes/exercise-1", 100),
        ("stm32f3-tinyaes-exercise-2", "stm32f3-tinyaes/exercise-2", 20),
        ("chipwhisperer-aes", "cw-project-aes", 50),
        ("chipwhisperer-aes-jitter", "cw-project-jitter", 50),
        ("stm32f3-two-class", "stm32f3-two-class", 100),
        ("stm32f3-mbedtls", "stm32f3-mbedtls", 100),
        ("dpa-contest-v2", "dpa-contest-v2", 20000),
        ("opentitan-kmac", "opentitan-kmac-fvsr", 50),
    ],
)
def test_the_listed_files_match_and_suffice(imported, tmp_path, name, folder, count):
    pytest.importorskip("h5py")
    public = read_catalogue()[name]
    for file in public.files:
        content = (public_data(folder) / file.path).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (file.bytes, file.sha256)
        (tmp_path / file.path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file.path).write_bytes(content)
    data = imported(*(part.replace("{}", str(tmp_path)) for part in public.import_arguments))
    assert (len(data), len(data.plaintexts)) == (count, count)
