"""Calls into ELF files that other build systems have linked."""

import json
import subprocess

import numpy as np
import pytest

from fantomlab import FantomlabError, InputError, assess
from fantomlab._capture.setup import open_bench
from fantomlab._emulator import NO_LEAKAGE, CountingEngine, Machine, model_weights
from fantomlab._firmware import load_target
from fantomlab._isa import Timing
from fantomlab._target.functions import demangled
from support.targets import need_toolchain

LIBRARY = """\
#include <stdint.h>
#include <string.h>
const uint8_t table[4] = {3, 1, 4, 1};
uint8_t offset = 7, cleared, constructed;
__attribute__((section(".other"))) uint8_t far = 32;
__attribute__((constructor)) static void construct(void) { constructed = 64; }
__attribute__((noinline, long_call, section(".fast"))) int twice(int x) { return 2 * x; }
int mix(uint8_t *out, const uint8_t *key, int n, uint8_t *state, unsigned word, int last)
{
    for (int i = 0; i < n; i++) {
        out[i] = twice(key[i]) + table[key[i] & 3] + offset + cleared + constructed + far;
        state[i] ^= key[i];
    }
    cleared++;
    return word + last;
}
void expand(uint32_t *context, const uint32_t *key, int rounds)
{
    for (int i = 0; i < rounds; i++)
        *(volatile uint32_t *)context = *key + *(volatile uint32_t *)0x50060808 * 0;
}
void use(uint32_t *out, const uint32_t *context) { *out = ~*context; }
void copy(uint8_t *out, const uint8_t *from, int n) { memmove(out, from, n); out[0]++; }
int deep(volatile uint8_t *in) { volatile uint8_t a[1000]; a[0] = *in; return deep(a) + a[1]; }
void hang(const volatile uint8_t *in) { while (*in | 1); }
unsigned slow(const uint8_t *in)
{
    unsigned n = *in == 0 ? 1500000 : 1, sum = 0;
    for (unsigned i = 0; i < n; i++)
        __asm__ volatile("add %0, %1" : "+r"(sum) : "r"(3));
    return sum;
}
__attribute__((used)) static int twin(const uint8_t *in) { return *in + 1; }
int main(void) { for (;;); }
"""
SECOND = "__attribute__((used)) static int twin(const char *in) { return *in + 2; }\n"
MIX = {
    "call": "mix",
    "arg": [
        *("out:out:6", "key:secret:6", "n=6", "state:public:6:in_place"),
        *("word:secret:2:by_value", "last=5", "return:out:4"),
    ],
}


def script(code, data, other, fast):
    places = {".text": code, ".data": data, ".other": other, ".fast": fast}
    starts = {name: "" if at is None else hex(at) for name, at in places.items()}
    return f"""SECTIONS {{
        .text {starts[".text"]} : {{ *(.text*) *(.rodata*) }}
        .init_array : {{ KEEP(*(.init_array)) }}
        .fast {starts[".fast"]} : {{ *(.fast) }}
        .other {starts[".other"]} : {{ *(.other) }}
        .data {starts[".data"]} : AT(LOADADDR(.other) + 16) {{ *(.data*) }}
        .bss : {{ *(.bss*) }}
    }}"""


LAYOUTS = {
    "gcc's own": None,
    "flash at 0": script(0, 0x2000_0000, 0x1FFF_0000, None),
    "code in three memories": script(0x0800_0000, 0x2400_0000, 0x3000_0000, 0x100),
    "all in RAM": script(0x2000_0000, None, None, None),
    "external memory": script(0x1000_0000, 0x2000_0000, 0x6000_0000, None),
}


def link(folder, *flags, layout=None, cpu="cortex-m4", source=LIBRARY, name="app"):
    need_toolchain("gcc")
    (folder / "library.c").write_text(source)
    (folder / "second-file.c").write_text(SECOND)
    if layout:
        (folder / "app.ld").write_text(layout)
        flags += ("-Tapp.ld", "-nostartfiles")
    machine = [f"-mcpu={cpu}", "-mthumb"] if cpu else []
    command = ["arm-none-eabi-gcc", *machine, "-O1", "-g", "--specs=nosys.specs", *flags]
    command += ["library.c", "second-file.c", "-o", name]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / name


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return link(tmp_path_factory.mktemp("app"))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Lines, but no prototypes."""
    return link(tmp_path_factory.mktemp("bare"), "-g1")


def machine_for(path, call, *arg, batch=True, max_cycles=None, **options):
    image = load_target(path, call=call, arg=arg, **options)
    return Machine(image, Timing(image.core), batch=batch, max_cycles=max_cycles)


def check_mix(image):
    calls, weights = image.signature.trial_calls(3), model_weights("pipeline")
    machine = Machine(image, Timing(image.core))
    run = machine.run(calls, weights)
    assert machine.is_batch
    found = {name: x[:, 0] for name, x in image.signature.unpack(run.outputs).items()}
    key, state, word = (calls.values[name] for name in ("key", "state", "word"))
    assert (found["out"] == 2 * key + np.array([3, 1, 4, 1], np.uint8)[key & 3] + 103).all()
    assert (found["state_out"] == state ^ key).all()
    assert (found["return"].view("<u4") == word.view("<u2").astype(int) + 5).all()
    reference = Machine(image, Timing(image.core), batch=False).run(calls, weights)
    assert np.array_equal(run.traces, reference.traces)
    assert CountingEngine(machine.launch).run(machine.jobs(calls)[0]).cycles == run.cycles[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_function_runs_wherever_it_is_linked(tmp_path, layout):
    check_mix(load_target(link(tmp_path, layout=LAYOUTS[layout]), **MIX))


@pytest.mark.parametrize(("cpu", "core"), [("cortex-m0plus", "m0"), ("cortex-m3", "m3")])
def test_the_file_names_its_core(tmp_path, cpu, core):
    image = load_target(link(tmp_path, cpu=cpu), **MIX)
    assert image.core == core
    check_mix(image)


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4"])
def test_set_up_gives_neither_samples_nor_cycles(tmp_path, cpu):
    path, runs = link(tmp_path, cpu=cpu), []
    for rounds, batch in ((1, True), (50, True), (50, False)):
        setup = {"setup_call": "expand", "setup_arg": ["ctx", "key:secret:4", f"rounds={rounds}"]}
        machine = machine_for(path, "use", "out:out:4", "ctx:out:4", batch=batch, **setup)
        calls = machine.image.signature.trial_calls(3)
        runs.append(run := machine.run(calls, model_weights("value")))
        assert (run.outputs[:, :4] == ~calls.values["key"]).all()
        assert machine.is_batch == batch
        usage = CountingEngine(machine.launch).run(machine.jobs(calls)[0])
        assert (usage.cycles, usage.rng_reads) == (run.cycles[0], 0)
    assert all(np.array_equal(run.traces, runs[0].traces) for run in runs)


def test_variables_carry_over_between_calls_in_a_row(app):
    image = load_target(app, **MIX)
    calls = image.signature.trial_calls(2)
    first, second = Machine(image, Timing("m4")).outputs_in_a_row([calls, calls])
    assert (second[:, :6] == first[:, :6] + 1).all()


def test_the_hash_covers_data_and_roles(tmp_path, app):
    def digest(path, role="secret"):
        return load_target(path, call="slow", arg=[f"in:{role}:1"]).sha256

    assert digest(link(tmp_path)) == digest(app) != digest(app, "public")
    assert digest(link(tmp_path, source=LIBRARY.replace("= 7", "= 8"))) != digest(app)


def test_static_functions_and_addresses(tmp_path, app, caplog):
    def result(path, name):
        machine = machine_for(path, name, "in:public:1:fixed=10", "return:out:1")
        return machine.run(machine.image.signature.trial_calls(1), NO_LEAKAGE).outputs[0, 0]

    with pytest.raises(InputError, match=r"among library.c:twin, second-file.c:twin"):
        result(app, "twin")
    assert (result(app, "library.c:twin"), result(app, "second-file.c:twin")) == (0x11, 0x12)
    assert "is local to its file" in caplog.text
    stripped, address = link(tmp_path, "-s"), load_target(app, **MIX).symbols["slow"]
    with pytest.raises(InputError, match="has no symbols"):
        result(stripped, "slow")
    assert result(stripped, hex(address)) == 3


@pytest.mark.parametrize(
    ("symbol", "path"),
    [
        ("_Z7encryptPhPK3Key", "encrypt"),
        ("_ZN3aes3Key6expandEPKh", "aes::Key::expand"),
        ("_ZN4demo6cipher5round17h0123456789abcdefE", "demo::cipher::round"),
        ("_RNvNtCs4fqI2P2rA04_4demo6cipher5round", "demo::cipher::round"),
        ("_Reset", ""),
    ],
)
def test_mangled_names(symbol, path):
    assert "::".join(demangled(symbol)) == path


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("expnad", "has no function expnad; did you mean expand"),
        ("table", "is a variable"),
        ("0x100", "no code at 0x00000100"),
        ("use", r"takes 2 argument\(s\), and arg gives 1"),
    ],
)
def test_a_wrong_function_is_refused(app, call, message):
    with pytest.raises(InputError, match=message):
        load_target(app, call=call, arg=["in:secret:4"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("use", "in:secret:4"), r"use \(.*library.c:22\); it uses argument 2, which was not"),
        (("use", "in:secret:4", "ctx=16"), r"ctx is passed as a word in use\(in, ctx\)"),
        (("copy", "in:secret:4", "from=0", "n=4"), r"memmove.*called from copy \(.*library.c:23"),
        (("deep", "in:secret:1"), r"stack overflow.*library.c:24"),
        (("hang", "in:secret:1"), r"endless loop: it repeats.*library.c:25"),
    ],
)
def test_faults_name_the_line_and_the_argument(bare, call, message):
    with pytest.raises(FantomlabError, match=message):
        machine_for(bare, *call)


def test_the_limit_grows_with_the_calls_unless_it_is_given(app):
    machine = machine_for(app, "slow", "in:secret:1", "return:out:4")
    calls = machine.image.signature.trial_calls(1)
    zero = calls.with_buffers(**{"in": np.zeros((1, 1, 1), np.uint8)})
    before = machine.launch.max_cycles
    run = machine.run(zero, NO_LEAKAGE)
    assert run.cycles[0] > before
    assert run.outputs.view("<u4")[0, 0] == 4_500_000
    with pytest.raises(FantomlabError, match="limit of 1,000 "):
        machine_for(app, "slow", "in:secret:1", max_cycles=1000).run(zero, NO_LEAKAGE)


def test_other_instruction_sets(tmp_path, caplog):
    source = "int f(const int *p) { return __atomic_load_n(p, 2); }\nint main(void) {}"
    with pytest.raises(InputError, match=r"A32 code.*-mthumb"):
        machine_for(link(tmp_path, cpu=None), "slow", "p:secret:4")
    with pytest.raises(FantomlabError, match="may be one of ARMv8-M Mainline"):
        machine_for(link(tmp_path, cpu="cortex-m33", source=source), "f", "p:secret:4")
    assert "runs as on a Cortex-M4" in caplog.text


def test_a_fall_back_says_how_long_it_takes(tmp_path, caplog):
    source = "void f(float *x) { x[0] *= x[1]; }\nint main(void) {}"
    path = link(tmp_path, "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", source=source)
    machine = machine_for(path, "f", "x:secret:8:in_place")
    assert "for 1,000 traces" in caplog.text
    machine.announce(10**10)
    assert "10,000,000,000 traces will take about" in caplog.text


def test_a_constructor_that_needs_hardware_is_left_out(tmp_path, caplog):
    source = LIBRARY + "__attribute__((constructor)) void clocks(void) { *(int *)0x70000000 = 1; }"
    check_mix(load_target(link(tmp_path, source=source), **MIX))
    assert "the constructor clocks is left out" in caplog.text


def test_no_real_board_takes_it(app):
    with pytest.raises(InputError, match="only the emulator can make"):
        open_bench(load_target(app, **MIX), {"bench": "chipwhisperer"})


def test_firmware_without_a_uart_is_told_of_call(tmp_path, app):
    with pytest.raises(InputError, match=r"outside a board's flash.*--call"):
        load_target(app)
    source = (
        "void reset(void) { for (;;); }\n"
        '__attribute__((section(".vectors"))) void *const v[] = {(void *)0x20001000, reset};'
    )
    layout = "SECTIONS { .text 0x08000000 : { *(.vectors) *(.text*) } }"
    image = load_target(link(tmp_path, layout=layout, source=source))
    with pytest.raises(FantomlabError, match=r"never polls its UART.* reset \(.*--call"):
        Machine(image, Timing("m4"))


def test_damaged_files_are_refused(tmp_path, app):
    content, random = app.read_bytes(), np.random.default_rng(0)
    headers = int.from_bytes(content[32:36], "little")
    refused = 0
    for _ in range(15):
        damaged = bytearray(content)
        for position in random.integers(headers, headers + 12 * 40, 3):
            damaged[position] = random.integers(256)
        (tmp_path / "app.elf").write_bytes(damaged)
        try:
            load_target(tmp_path / "app.elf", **MIX)
        except InputError:
            refused += 1
    assert refused


def test_a_plan_finds_the_leak_in_a_file_of_any_name(tmp_path):
    link(tmp_path, layout=LAYOUTS["flash at 0"])
    plan = tmp_path / "plan.toml"
    arguments = json.dumps(MIX["arg"])
    plan.write_text(f'version = 1\ntarget = "app"\n[setup]\ncall = "mix"\narg = {arguments}\n')
    result = assess(plan, traces=500)
    assert result.verdict == "leak"
    assert "library.c:11" in str(result)


def test_sources_and_an_elf_file_give_the_same_outputs_and_leaks(tmp_path):
    source = """\
int f(int *out, const int *mask, int a, int b, signed char small)
{
    *out = *mask ^ a ^ b;
    return small >> 4;
}
int main(void) {}
"""
    arg = [
        "out:out:4",
        "mask:random:4",
        "a=1",
        "b=2",
        "small:secret:1:by_value:modulus=251:element=1:signed",
    ]
    options = {"call": "f", "arg": [*arg, "return:out:4"]}
    elf, outputs = link(tmp_path, source=source), []
    for target, more in ((elf, {}), (tmp_path / "library.c", {"toolchain": "gcc", "opt": 1})):
        image = load_target(target, **options, **more)
        calls = image.signature.trial_calls(16)
        outputs.append(Machine(image, Timing("m4")).run(calls, NO_LEAKAGE).outputs)
        assert assess(target, traces=500, **options, **more).verdict == "leak"
    assert np.array_equal(*outputs)
    assert (outputs[0].view("<i4")[:, 1] < 0).any()
