"""A JupyterLab of the tests' own on localhost, and the mouse on a viewer in it."""

import contextlib
import json
import os
import subprocess
import sys
import time

import nbformat

from support.browser import screenshot

PLOT = ".fantomlab-viewer .js-plotly-plot"
_PATIENCE = 90
_SETTINGS = {
    "ServerApp": {"ip": "127.0.0.1", "port": 0, "allow_root": True, "open_browser": False},
    "LabApp": {
        "expose_app_in_browser": True,
        # Each of these would otherwise ask the internet.
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
    },
}


@contextlib.contextmanager
def notebook_in_lab(page, folder, cells):
    """Open a notebook of these cells, and wait for its kernel. No user's settings are read."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "test.ipynb")
    home = folder / ".jupyter"
    home.mkdir()
    servers = {"jpserver_extensions": {"jupyter_lsp": False, "jupyter_server_terminals": False}}
    settings = _SETTINGS | {"ServerApp": _SETTINGS["ServerApp"] | servers}
    (home / "jupyter_lab_config.json").write_text(json.dumps(settings))
    news = home / "lab/user-settings/@jupyterlab/apputils-extension"
    news.mkdir(parents=True)
    (news / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(names, str(home))
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab"]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        page.set_default_timeout(_PATIENCE * 1000)
        address = _address(server, home)
        page.goto(f"{address['url']}doc/tree/test.ipynb?token={address['token']}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " == 'idle'"
        )
        try:
            yield
        finally:
            screenshot(page, "jupyter-at-the-end")
    finally:
        server.terminate()  # It ends its kernels.
        server.wait(_PATIENCE)


def _address(server, home):
    for _ in range(10 * _PATIENCE):
        assert server.poll() is None, (home / "log").read_text()
        if "is running at" in (home / "log").read_text():
            return json.loads((home / f"jpserver-{server.pid}.json").read_text())
        time.sleep(0.1)
    raise TimeoutError((home / "log").read_text())


def command_in(page, name):
    page.evaluate("name => { jupyterapp.commands.execute(name) }", name)


def run_cell(page, number):
    page.evaluate("n => { jupyterapp.shell.currentWidget.content.activeCellIndex = n }", number)
    command_in(page, "notebook:run-cell")


def pixel(page, sample, value=None, panel=0):
    """Where a point of a panel is on the screen; without a value, at half the panel's height."""
    return page.locator(PLOT).evaluate(
        """(plot, [sample, value, panel]) => {
            const box = plot.querySelector('.main-svg').getBoundingClientRect();
            const x = plot._fullLayout.xaxis, y = plot._fullLayout['yaxis' + (panel + 2)];
            const down = value === null ? y._length / 2 : y.l2p(value);
            return [box.left + x._offset + x.l2p(sample), box.top + y._offset + down];
        }""",
        [sample, value, panel],
    )


def drag(page, start, stop):
    page.mouse.move(*pixel(page, start))
    page.mouse.down()
    page.mouse.move(*pixel(page, stop), steps=3)
    page.mouse.up()
