"""A user's file of classes and times, with the inputs on which other tools have failed."""

import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._datasets.exchange.timing_csv import read_timings


@pytest.fixture
def csv(tmp_path):
    def write(rows, heading="class,cycles", encoding="utf-8"):
        lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
        path = tmp_path / "times.csv"
        path.write_text("\n".join([heading, *lines] if heading else lines) + "\n", encoding)
        return path

    return write


def test_every_timing_1000(cli, csv):
    outcome = cli("timing", csv([(0, 1000), (1, 1000)] * 500), "--json")
    assert (outcome.status, outcome.json["cycles_constant"]) == (0, True)
    assert outcome.json["reason"] == "no variation observed: always 1000 cycles"
    assert outcome.json["secret_addresses"] is None


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 1000), (1, 1100)] * 4500,
        [(0, 1000), (1, 998), (0, 1000), (1, 1002)] * 3750,
        [(0, 100), (1, 101)] * 50,
    ],
    ids=["1000 against 1100", "1000 against 998 and 1002", "100 against 101"],
)
def test_noise_free_differences_leak(cli, csv, rows):
    assert cli("timing", csv(rows)).status == 3


def test_only_one_class_is_refused(cli, csv):
    outcome = cli("timing", csv([(1, 1000), (1, 1003)] * 50))
    assert outcome.status == 2
    assert "only one class" in outcome.err


@pytest.mark.parametrize("count", [3, 200])
def test_a_counter_that_runs_on_is_a_fault_and_never_a_leak(csv, count):
    result = fantomlab.timing(csv([(2 * i // count, 1000 * (i + 1)) for i in range(count)]))
    assert (result.verdict, result.cycles_constant) == ("inconclusive", None)
    assert "counter fault" in result.reason


def test_times_of_zero_are_not_constant_time(csv):
    result = fantomlab.timing(csv([(0, 0), (1, 0)] * 50))
    assert (result.verdict, result.cycles_constant) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("heading", "row", "unit"),
    [
        ("", "{c},{t}", "units"),
        ("", "{t},{c}", "units"),
        ("", "{i} {c} {t}", "units"),
        ("run,timestamp,Time (ns),Group", "{i},{i}77,{t},{c}", "ns"),
        ("Measured on Monday\n\nclass;duration_us", "{c};{t},0", "us"),
        ("label\tticks", "{word}\t{t}", "ticks"),
        ("", "{word},{t}", "units"),
        ("class,time", "{plus},{t}", "units"),
    ],
)
def test_layouts(csv, heading, row, unit):
    classes, times = [0, 1, 1, 0, 1, 0], [1200, 1210, 987, 1200, 1333, 1100]
    rows = [
        row.format(i=i + 1, c=c, t=t, word=("Fixed", "random")[c], plus=c + 1)
        for i, (c, t) in enumerate(zip(classes, times, strict=True))
    ]
    found = read_timings(csv(rows, heading, "utf-16" if "\t" in row else "utf-8"))
    assert (found.classes.tolist(), found.times.tolist(), found.unit) == (classes, times, unit)


@pytest.mark.parametrize(
    ("rows", "heading", "message"),
    [
        (["0,5", "1,6", "2,7"], "class,time", "the classes 0, 1, 2"),
        (["0,5", "1,-6", "0,7"], "class,time", "row 2 .* -6"),
        (["0,5", "1,6", "0,", "1,7", "0,7"], "class,time", r"times\.csv.* line 4"),
        (["0,5,9", "1,9,4", "0,7,7"], "class,a,b", "2 columns that could hold the time"),
        (["about 0,5", "1,6", "0,7", "1,7", "0,8"], "class,time", "line 2 .* correct that line"),
        (["5", "6", "7"], "time", "one column of numbers"),
        ([], "", "no table of numbers"),
    ],
)
def test_faults_are_named(csv, rows, heading, message):
    with pytest.raises(InputError, match=message):
        read_timings(csv(rows, heading))


def test_classes_measured_one_after_the_other_get_a_notice(csv, caplog):
    read_timings(csv([(0, 10)] * 20 + [(1, 10)] * 20))
    assert "drift" in caplog.text
