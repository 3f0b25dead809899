import pytest

from fantomlab._assessment.constant_time.controls import check_target
from fantomlab._assessment.constant_time.secrets import track_secrets
from fantomlab._capture import Schedule, load_image, open_emulator
from fantomlab._options import ControlOptions, settle
from support import ROOT
from support.targets import line_of, need_toolchain

CASES = ROOT / "tests" / "timing" / "targets"
BUILDS = [
    {},
    {"toolchain": "gcc"},
    {"board": "stm32f0", "opt": "0"},
    {"board": "stm32f0", "toolchain": "gcc", "opt": "s"},
]
_SOURCE = """{sizes}
#include "fantomlab.h"
#include <string.h>
#define WORD(bytes) (*(const uint32_t *)(bytes))
#define APART static __attribute__((noinline))
static volatile uint32_t sink;
static const volatile uint8_t table[256] = {{1, 2, 3, 5, 8, 13}};
{before}
void target_encrypt{masked}(uint8_t out{shares}[TARGET_BLOCK_SIZE],
    const uint8_t in{shares}[TARGET_BLOCK_SIZE],
    const uint8_t key{shares}[TARGET_KEY_SIZE] TARGET_TWEAK_PARAMETER)
{{
{copy}
{body}
}}
"""
_COPY = "for (int i = 0; i < 4; i++) out[i] = in[i] ^ key[i];"
_COPY_SHARES = "for (int s = 0; s < SHARES; s++) out[s][0] = in[s][0] ^ key[s][0];"


class Subject:
    """A target on the emulator, under one seed."""

    def __init__(self, path, options):
        need_toolchain(options.get("toolchain"))
        self.path = path
        self.bench = open_emulator(load_image(path, options), options)

    def schedule(self, **inputs):
        return Schedule.create(self.bench.image, **{"seed": 1} | inputs)

    def track(self, **inputs):
        return track_secrets(self.bench, self.schedule(**inputs).draw(range(64)))

    def check(self, tweak=None, **waivers):
        return check_target(self.bench, self.schedule(tweak=tweak), settle(ControlOptions, waivers))

    def line(self, marker="// here"):
        return line_of(self.path, marker)

    def place(self, marker="// here"):
        return f"{self.path.name}:{self.line(marker)})"


@pytest.fixture(params=BUILDS, ids=lambda build: "-".join(build.values()) or "default")
def build(request):
    """Both toolchains, on the M4 and on the M0."""
    return request.param


@pytest.fixture
def case():
    """A file of targets/, or any other target."""
    return lambda name, **options: Subject(
        CASES / name if str(name).endswith(".c") else name, options
    )


@pytest.fixture
def written(tmp_path):
    """A target that XORs its inputs, unless `copy` is false, and then runs `body`."""

    def write(body, *, before="", masked=False, copy=True, tweak=0, key=16, **options):
        path = tmp_path / "own.c"
        source = _SOURCE.format(
            sizes=f"#define TARGET_TWEAK_SIZE {tweak}\n#define TARGET_KEY_SIZE {key}",
            before=before,
            masked="_masked" if masked else "",
            shares="[SHARES]" if masked else "",
            copy=(_COPY_SHARES if masked else _COPY) if copy else "",
            body=body,
        )
        path.write_text(source)
        return Subject(path, options)

    return write
