"""What a fresh process loads, and what it leaves behind. Each test starts one."""

import gc
import subprocess
import sys

KERNEL = """import sys
import numpy as np
from fantomlab._core import cached_kernel

@cached_kernel
def doubled(values):
    if len(values) == 0:
        raise ValueError("none")
    return 2 * values

try:
    doubled(np.arange(0))
except ValueError as error:
    print(error, doubled(np.arange(3)), "numba.np.linalg" in sys.modules)
print(doubled(np.ones(1, sys.argv[1])))
"""

LOGGING_INPUTS = """log = open("log.txt", "w")

def inputs(public, secret):
    log.write("x")
    return {"k": secret.bytes(1)}
"""


def python(*arguments, folder=None):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )
    return done.stdout.splitlines()


def test_a_cached_kernel_runs_without_the_compiler_until_a_new_type_needs_it(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    assert python("kernel.py", "int64", folder=tmp_path) == ["none [0 2 4] True", "[2]"]
    assert python("kernel.py", "float64", folder=tmp_path) == ["none [0 2 4] False", "[2.]"]


def test_assess_starts_without_the_libraries_that_it_may_never_need():
    (loaded,) = python("-c", "import sys; from fantomlab import assess; print(*sys.modules)")
    slow = {f"scipy.{name}" for name in ("stats", "signal", "ndimage", "sparse", "fft")}
    assert "numba" in loaded.split()
    assert not (slow | {"matplotlib", "zarr"}) & set(loaded.split())


def test_a_file_that_the_users_code_leaves_open_is_written_at_the_exit(tmp_path):
    (tmp_path / "own.py").write_text(LOGGING_INPUTS)
    (tmp_path / "f.c").write_text("void f(char *o, const char *k) { *o = *k ^ 1; }")
    command = "cost f.c --call f --arg o:out:1 --arg k:secret:1 --inputs-from own.py:inputs"
    python("-m", "fantomlab", *command.split(), folder=tmp_path)
    assert set((tmp_path / "log.txt").read_text()) == {"x"}


def test_a_command_within_another_program_leaves_its_collector_alone(cli):
    before = gc.get_threshold()
    assert cli("--version").status == 0
    assert gc.get_threshold() == before
