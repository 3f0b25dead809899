"""What each Python and each system is asked to install. `.ci/check-wheels` resolves it."""

import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from fantomlab import FantomlabError
from fantomlab._core import import_extra
from support import ROOT, require_program

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def applying(requirements, **environment):
    parsed = map(Requirement, requirements)
    return {
        f"{each.name}{each.specifier}"
        for each in parsed
        if not each.marker or each.marker.evaluate(environment)
    }


def test_all_has_the_hardware_extra_only_where_it_installs():
    extras = PROJECT["optional-dependencies"]
    assert applying(extras["hardware"]) <= applying(extras["all"], python_version="3.12")
    assert applying(extras["all"], python_version="3.13") == {"fantomlab"}
    assert "hardware" not in Requirement(extras["all"][0]).extras


@pytest.mark.parametrize(("version", "named"), [((3, 12, 1), False), ((3, 13, 0), True)])
def test_a_missing_hardware_extra_names_the_pythons_that_can_have_it(monkeypatch, version, named):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        with pytest.raises(FantomlabError, match=r"\[hardware\]") as caught:
            import_extra("absent_library", "hardware")
    assert ("Python 3.11 or 3.12" in str(caught.value)) == named


# Gives the version that it is told to. Its environments have a pip that installs nothing.
PYTHON = """#!/bin/sh
[ "$1" = -c ] && exec {real} -S -c "import sys; sys.version_info = (3, {minor}); $2"
/bin/mkdir -p .venv/bin && /bin/cp "$0" .venv/bin/python
for name in pip fantomlab; do
    echo '#!/bin/sh\necho ran with 3.{minor}' >.venv/bin/$name && /bin/chmod +x .venv/bin/$name
done
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the Makefile is not for Windows")
@pytest.mark.parametrize(
    ("minors", "used", "notice"),
    [
        ({"python3": 13}, 13, "without the hardware extra"),
        ({"python3": 9, "python3.14": 14}, 14, "without the hardware extra"),
        ({"python3": 14, "python3.13": 13}, 13, "without the hardware extra"),
        ({"python3": 15, "python3.14": 14}, 14, "without the hardware extra"),
        ({"python3": 13, "python3.12": 12}, 12, ""),
        ({"python3": 10}, None, "Python 3.11 or later is needed"),
    ],
)
def test_make_takes_a_new_python_if_it_must_and_says_so(tmp_path, minors, used, notice):
    for name, minor in minors.items():
        (tmp_path / name).write_text(PYTHON.format(real=sys.executable, minor=minor))
        (tmp_path / name).chmod(0o700)
    (tmp_path / "touch").symlink_to(require_program("touch"))
    (tmp_path / "pyproject.toml").touch()
    command = [require_program("make"), "-f", ROOT / "Makefile", "demo"]
    environment = {"PATH": os.fspath(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == bool(used), done.stderr
    assert not used or done.stdout.endswith(f"ran with 3.{used}\n")
    assert notice in done.stderr if notice else not done.stderr
