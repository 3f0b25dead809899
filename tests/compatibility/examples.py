"""One small use of every public class, function and command, and ways to look at the outcome."""

import inspect
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np

import fantomlab
from fantomlab import analysis, masking
from fantomlab.capture import EmulatedScope
from fantomlab.ciphers import get_cipher
from fantomlab.firmware import HostCipher

RELEASED = Path(__file__).parent / "released"
STORED = Path(__file__).parent / "stored"
IMAGE = STORED / "own.hex"
TABLE = "fantomas/table"
KEY = bytes(range(16))
COMPARED = {"traces": 100, "keys": 1, "noise": (0.5,), "seed": 1}
SBOX = [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2]


def released(name):
    return tomllib.loads((RELEASED / name).read_text(encoding="utf-8"))


def blocks(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 16), dtype=np.uint8)


def parameters(text):
    """The parameters that a text such as "(a, *, b=1)" declares."""
    names = {name: getattr(analysis, name) for name in ("hamming_weight", "peak_correlation")}
    return inspect.signature(eval(f"lambda {text[1:-1]}: None", names)).parameters


def broken_calls(text, function):
    """The ways in which a call that fits the parameters in `text` would now bind differently."""
    before, now = parameters(text), inspect.signature(function).parameters
    kinds = {parameter.kind for parameter in now.values()}
    faults = []
    for position, old in enumerate(before.values()):
        new = now.get(old.name)
        if old.kind is old.VAR_KEYWORD:
            continue  # test_keywords.py tries what it stood for
        if old.kind is old.VAR_POSITIONAL:
            if old.kind not in kinds:
                faults.append(f"*{old.name} is gone")
        elif new is None:
            if old.kind is not old.KEYWORD_ONLY or old.VAR_KEYWORD not in kinds:
                faults.append(f"{old.name} is gone")
        elif new.kind not in (old.kind, old.POSITIONAL_OR_KEYWORD):
            faults.append(f"{old.name} has become {new.kind.description}")
        elif old.kind is not old.KEYWORD_ONLY and list(now).index(old.name) != position:
            faults.append(f"{old.name} has moved")
        elif old.default is not old.empty and new.default != old.default:
            faults.append(f"the default of {old.name} is {new.default!r}, not {old.default!r}")
    for new in now.values():
        variadic = new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
        if new.name not in before and new.default is new.empty and not variadic:
            faults.append(f"{new.name} is new and required")
    return faults


def read_help(text):
    """A command's arguments, and for each flag its choices, default and other traits."""
    usage = text.split("\n\n")[0].split("[OPTIONS]")[1].split()
    arguments = [
        ("optional" if word.startswith("[") else "required") + (" many" if "..." in word else "")
        for word in usage
    ]
    flags = {}
    for entry in re.findall(r"^  (-.*(?:\n   .*)*)", text.split("\n\n", 1)[1], re.MULTILINE):
        head = re.split(r"\s{2,}", entry)[0]
        words = [word for word in head.replace(", ", " ").split() if word != "/"]
        value = " ".join(word for word in words if not word.startswith("-"))
        entry, traits = " ".join(entry.split()), {}
        if re.fullmatch(r"\[.*\]", value):
            traits["choices"] = value[1:-1].split("|")
        elif value:
            traits["value"] = True
        if default := re.search(r"\[default: ([\w.-]+)[];]", entry):
            traits["default"] = default[1]
        if "required]" in entry:
            traits["required"] = True
        flags |= {word: traits for word in words if word.startswith("-")}
    return arguments, flags


def json_fields(value, path="", found=None):
    """For the path of each object within `value`, the names of its fields."""
    found = {} if found is None else found
    if isinstance(value, dict):
        found.setdefault(path or ".", set()).update(value)
        for name, item in value.items():
            json_fields(item, f"{path}.{name}", found)
    elif isinstance(value, list):
        for item in value:
            json_fields(item, f"{path}[]", found)
    return found


def make_objects(folder):
    """Public objects by how they are obtained. Leaves the datasets `fixed` and `random` there."""
    quiet = {"seed": 1, "progress": False}
    found = {"LivePlot": fantomlab.LivePlot()}
    fixed = fantomlab.record(IMAGE, folder / "fixed", traces=600, inputs="fixed-vs-random", **quiet)
    random = fantomlab.record(TABLE, folder / "random", traces=300, **quiet)
    batch = fantomlab.simulate(TABLE, blocks(300), KEY, seed=1)
    short = replace(batch, traces=batch.traces[:, :120], lengths=np.full(300, 120))
    found |= {"Dataset": fixed, "Dataset.traces": fixed.traces, "simulate()": batch}
    found["Dataset.batches()[]"] = next(iter(random.batches()))
    found["preprocess()"] = fantomlab.preprocess(batch, [analysis.Crop(0, 9)])

    assessment = found["assess()"] = fantomlab.assess(STORED / "own.c", traces=600, **quiet)
    found["assess().leaks[]"] = assessment.leaks[0]
    found["assess().runs[]"] = assessment.runs[0]
    found["assess().runs[].timing"] = assessment.runs[0].timing
    found["assess().controls[]"] = assessment.controls[0]
    explanation = found["explain()"] = fantomlab.explain(TABLE, KEY, KEY, seed=1)
    found["explain()[]"] = explanation[50]
    found["explain().regions()[]"] = explanation.regions()[0]
    found["cost()"] = fantomlab.cost(TABLE)
    timing = found["timing()"] = fantomlab.timing(TABLE, measurements=100, **quiet)
    found["timing().secrets"] = timing.secrets
    found["timing().secrets.uses[]"] = timing.secrets.uses[0]
    found["cache_attack()"] = fantomlab.cache_attack(TABLE, seed=1)
    comparison = found["compare()"] = fantomlab.compare([TABLE], **COMPARED, progress=False)
    found["compare().rows[]"] = comparison.rows[0]

    found["tvla()"] = fantomlab.tvla(fixed)
    found["tvla().strongest"] = found["tvla()"].strongest
    found["snr()"] = fantomlab.snr(short, weights=True)
    found["cpa()"] = fantomlab.cpa(short, search=1)
    found["profile()"] = fantomlab.profile(short)
    found["profile().attack()"] = found["profile()"].attack(short, search=1)
    found["success_rate()"] = fantomlab.success_rate(short, [200])

    traces, labels = short.traces[:, :6], blocks(300)[:, 0] & 1
    for name, arguments, known in (
        ("TTest", (), labels),
        ("PairTTest", [(0, 6)], labels),
        ("TupleTTest", [[(0, 1, 2)]], labels),
        ("ChiSquared", (), labels),
        ("SNR", (), labels),
        ("CPA", [analysis.sbox_output(np.array(SBOX))], blocks(300)[:, :1] & 15),
    ):
        accumulator = found[name] = getattr(analysis, name)(*arguments)
        accumulator.update(traces, known)
        found[f"{name}.compute()"] = accumulator.compute()
    templates = found["Templates"] = analysis.Templates([[4, 5]], classes=2)
    templates.update(short.traces, labels[:, None])
    found["Templates.compute()"] = templates.compute()
    found["TimingTest"] = analysis.TimingTest()
    found["timing_test()"] = analysis.timing_test(traces[:, 0], labels)
    found["decide()"] = analysis.decide([found["TTest.compute()"]])
    found["key_rank()"] = analysis.key_rank(np.eye(4), [0, 1, 2, 3])
    found["Align"], found["Crop"] = analysis.Align(), analysis.Crop(0, 9)
    found["Filter"], found["Integrate"] = analysis.Filter("lowpass", 0.1), analysis.Integrate(2)
    found["RejectOutliers"] = analysis.RejectOutliers()

    @masking.circuit(bits=32, words={"block": 1, "key": 1})
    def flawed(block, key):
        x = found["Word"] = block[0] ^ key[0]
        return [x & x.rotate_left(1)]

    found["Circuit"] = flawed
    found["prove()"] = masking.prove(flawed)
    found["criteria()"] = masking.criteria("present80")
    found["get_cipher('fantomas')"] = get_cipher("fantomas")
    found["get_cipher('aes128')"] = get_cipher("aes128")
    found["HostCipher"] = HostCipher(TABLE)
    found["EmulatedScope"] = EmulatedScope(IMAGE)
    return found


COMMAND_LINES = {
    "assess": "assess fantomas/table --out out --traces 200 --seed 1 --noise 1 --window 0:150",
    "build": "build fantomas/table --out built",
    "cache-attack": "cache-attack fantomas/table --seed 1",
    "capture": "capture {stored}/own.hex --traces 9 --out captured --seed 1",
    "cost": "cost fantomas/table",
    "cost, on the host": "cost fantomas/table --board host",
    "cpa": "cpa {data}/random --window 0:100 --search 1 --rank --align --reject-outliers",
    "datasets fetch": "datasets fetch tiny --catalogue {catalogue} --out fetched",
    "datasets list": "datasets list",
    "doctor": "doctor",
    "encrypt": f"encrypt fantomas --block {KEY.hex()}",
    "encrypt, emulated": f"encrypt fantomas/table --block {KEY.hex()}",
    "explain": "explain fantomas/table --sample 50 --seed 1",
    "export": "export {data}/fixed --out exported.npz",
    "import": "import traces.npy --out imported",
    "info": "info {data}/fixed",
    "list": "list",
    "mask": "mask circuit.py --out masked.c",
    "mask-sbox": f"mask-sbox {','.join(map(str, SBOX))} --out sbox.c",
    "notebooks": "notebooks copied",
    "plan": "plan --effect 0.1",
    "profile": "profile {data}/random {data}/random --window 0:100 --search 1 --rank",
    "prove": "prove circuit.py",
    "snr": "snr {data}/random --window 0:100",
    "success-rate": "success-rate {data}/random --counts 200 --window 0:100",
    "timing": "timing fantomas/table --measurements 100 --seed 1",
    "timing, of a file": "timing timings.csv",
    "tvla": "tvla {data}/fixed --pairs --chi-squared --tuple 1,2,3 --tuple 4,5",
}


def write_inputs(folder):
    """The files that `COMMAND_LINES` read."""
    np.save(folder / "traces.npy", blocks(30).astype(float))
    rows = (f"{row[0] & 1},{1000 + int(row[1])}\n" for row in blocks(500))
    (folder / "timings.csv").write_text("".join(rows))
    (folder / "circuit.py").write_text(
        "from fantomlab.masking import circuit\n"
        "@circuit(bits=32, words={'block': 1, 'key': 1})\n"
        "def flawed(block, key):\n"
        "    x = block[0] ^ key[0]\n"
        "    return [x & x.rotate_left(1)]\n"
    )
