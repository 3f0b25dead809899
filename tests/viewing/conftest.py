import numpy as np
import pytest

import fantomlab

SOURCE = """#include "fantomlab.h"
void target_encrypt(uint8_t *out, const uint8_t *in, const uint8_t *key)
{
    volatile uint8_t *to = out;
    for (int i = 0; i < 16; i++)
        to[i] = in[i] ^ key[i]; /* <img src=x onerror=alert(1)> $a$ */
    to[1] = to[2] * to[3];
    BRANCH
}
"""


@pytest.fixture
def own(tmp_path):
    """Only line 7 multiplies."""
    path = tmp_path / "own.c"
    path.write_text(SOURCE.replace("BRANCH", ""))
    return path


@pytest.fixture
def branching(tmp_path):
    path = tmp_path / "branching.c"
    path.write_text(SOURCE.replace("BRANCH", "for (int n = in[0] & 7; n; n--) to[4] += n;"))
    return path


@pytest.fixture
def simulate():
    def run(target, count=40, **options):
        blocks = np.random.default_rng(0).integers(0, 256, (count, 16), np.uint8)
        data = fantomlab.simulate(target, blocks, bytes(range(16)), seed=1, **options)
        return data.with_(groups=blocks[:, 0] & 1)

    return run
