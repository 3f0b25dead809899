import functools
import hashlib
import http.server
import sys
import threading

import pytest
from compatibility.examples import COMMAND_LINES, STORED, make_objects, write_inputs


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("released")


@pytest.fixture(scope="package")
def objects(data):
    return make_objects(data)


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    """A catalogue of one file, on a loopback server that the test starts."""
    monkeypatch.setenv("no_proxy", "*")
    content = (STORED / "own.c").read_bytes()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=STORED)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        (tmp_path / "catalogue.toml").write_text(
            'version = 1\n[sets.tiny]\ndescription = "A file."\ncredit = "Tests"\nlicence = "MIT"\n'
            f'address = "http://127.0.0.1:{server.server_port}"\nimport_arguments = ["{{}}"]\n'
            f'files = [{{ path = "own.c", bytes = {len(content)}, '
            f'sha256 = "{hashlib.sha256(content).hexdigest()}" }}]\n'
        )
        yield tmp_path / "catalogue.toml"
        server.shutdown()
        thread.join()


@pytest.fixture
def run_example(cli, data, objects, catalogue, tmp_path, monkeypatch):
    """The JSON of one of `COMMAND_LINES`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "chipwhisperer", None)  # `doctor` must not open a real scope
    write_inputs(tmp_path)

    def run(name):
        places = {"stored": STORED, "data": data, "catalogue": catalogue}
        outcome = cli(*(word.format(**places) for word in COMMAND_LINES[name].split()), "--json")
        assert outcome.status in (0, 3, 4), outcome.err
        return outcome.json

    return run
