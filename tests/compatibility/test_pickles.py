import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from compatibility import pickled
from compatibility.examples import STORED


def released(name):
    with zipfile.ZipFile(STORED / "pickles.zip") as archive:
        return archive.read(name)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        return [value]
    if isinstance(value, list | tuple):
        return [array for part in value for array in arrays_in(part)]
    return arrays_in(list(vars(value).values())) if hasattr(value, "__dataclass_fields__") else []


@pytest.mark.parametrize("name", pickled.accumulators())
def test_a_pickled_accumulator_carries_on(name):
    loaded = pickled.feed(name, pickle.loads(released(name)), 2)
    fresh = pickled.feed(name, pickled.feed(name, pickled.accumulators()[name], 1), 2)
    found, expected = (arrays_in(list(vars(each.compute()).values())) for each in (loaded, fresh))
    assert expected
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_a_pickled_profile_attacks():
    assert (
        pickle.loads(released("profile")).attack(pickled.aes_traces(2, pickled.KEY)).key
        == pickled.KEY
    )


@pytest.mark.parametrize("name", ["ttest", "profile"])
def test_a_pickle_loads_before_the_library_is_imported(name):
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    printed = subprocess.check_output([sys.executable, "-c", code], input=released(name))
    assert printed.strip().lower() == name.encode()
