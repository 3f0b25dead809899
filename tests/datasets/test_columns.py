"""Tables that mix samples and metadata. None becomes a sample, and none is lost in silence."""

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab.datasets import import_traces

RANDOM = np.random.default_rng(17)
SAMPLES = RANDOM.normal(0, 1, (20, 12)).round(2)
CODES = RANDOM.integers(130, 150, (20, 12))
BLOCKS = RANDOM.integers(0, 256, (20, 16), np.uint8)
HEX = [row.tobytes().hex() for row in BLOCKS]
GROUPS = RANDOM.integers(0, 2, 20)
S = {f"s{i}": column for i, column in enumerate(SAMPLES.T)}
NUMBERED = {str(i): column for i, column in enumerate(SAMPLES.T)}
same = np.testing.assert_array_equal


def table(columns, heading=True):
    rows = [list(columns)] if heading else []
    rows += zip(*(columns.values() if isinstance(columns, dict) else columns), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def bytes_named(pattern, form=str):
    return {pattern % i: list(map(form, column)) for i, column in enumerate(BLOCKS.T)}


@pytest.mark.parametrize(
    "columns",
    [
        S | {"group": GROUPS},
        {"Group": [("fixed", "random")[g] for g in GROUPS]} | S,
        {"": range(20)} | NUMBERED | {"groups": GROUPS.astype(bool)},
        {f"{i * 1e-9:.1e}": column for i, column in enumerate(SAMPLES.T)} | {"group": GROUPS * 1.0},
        dict(zip("abcdefghklmo", SAMPLES.T, strict=True)) | {"group_id": GROUPS},
        dict(sorted(S.items())) | {"group": GROUPS},
        dict([*list(S.items())[:5], ("group", GROUPS), *list(S.items())[5:]]),
    ],
)
def test_a_column_of_groups_is_no_sample(load, columns):
    data = load(table(columns))
    same(data.traces[:], SAMPLES)
    same(data.groups, GROUPS)
    assert list(data.fields) == ["groups"]


@pytest.mark.parametrize(
    "columns",
    [
        bytes_named("plaintext_%d"),
        bytes_named("PT[%d]", "{:02x}".format),
        dict(sorted(bytes_named("textin%d").items())),
        {"plaintext_hex": HEX},
        {"Plaintext (hex)": [f"0x{text.upper()}" for text in HEX]},
        {"input": [f'"{row.tolist()}"' for row in BLOCKS]},
    ],
)
def test_plaintexts_in_columns(load, columns):
    data = load(table(columns | S))
    same(data.traces[:], SAMPLES)
    same(data.plaintexts, BLOCKS)


def test_every_other_column_is_a_field_or_is_named(load):
    heat = RANDOM.normal(20, 1, 20).round(1)
    columns = {"id": range(100, 120), "Temp. (C)": heat, "label": BLOCKS[:, 0], "nonce": HEX}
    columns |= {"ok": GROUPS == 1, "who": ["me"] * 20, "length": [3] * 20}
    text = table(columns | bytes_named("mask_%d") | S)
    for form in (text, text.replace(",", ";").replace(".", ",")):
        data = load(form)
        same(data.traces[:], SAMPLES)
        expected = {"id": range(100, 120), "temp_c": heat, "label": BLOCKS[:, 0], "nonce": BLOCKS}
        expected |= {"ok": GROUPS == 1, "length": [3] * 20, "mask": BLOCKS}
        assert data.fields.keys() == expected.keys()
        for name, values in expected.items():
            same(data.fields[name], values)
        assert "not imported: who" in data.notices


@pytest.mark.parametrize("samples", [S, NUMBERED])
def test_a_column_of_an_unknown_name_is_a_field(load, samples):
    data = load(table(samples | {"secret": GROUPS}))
    same(data.traces[:], SAMPLES)
    same(data.fields["secret"], GROUPS)


def test_a_narrow_table_with_groups(load):
    text = table({"s0": S["s0"], "s1": S["s1"], "group": GROUPS})
    same(load(text, traces_in="rows").traces[:], SAMPLES[:, :2])
    with pytest.raises(InputError, match="--traces-in rows"):
        load(text)
    assert "not imported: s1, group" in load(text, channel="s0").notices
    with pytest.raises(InputError, match=r"column group .* does not hold samples"):
        load(text, traces_in="columns")


def test_a_row_of_units_under_the_names(load):
    heading, rows = table(S | {"group": GROUPS}).split("\n", 1)
    data = load(f"{heading}\n{'mV,' * 12}-\n{rows}")
    same(data.traces[:], SAMPLES)
    assert data.info.units == "mV"


def test_a_scopes_labels_are_not_fields(load):
    columns = {"TIME": np.arange(20) / 8, "CH1": S["s0"], "Label": ["idle"] * 20}
    data = load("Label,power,note\n" + table(columns))
    same(data.traces[:], [S["s0"]])
    assert "not imported: Label" in data.notices


def test_a_scopes_input_and_output_are_channels(load):
    text = table({"Time": np.arange(20) / 8, "Input": S["s0"], "Output": S["s1"]})
    same(load(text, channel="output").traces[:], [S["s1"]])
    same(load(text, traces_in="columns").traces[:], SAMPLES.T[:2])


@pytest.mark.parametrize(
    ("columns", "layout", "name", "values", "samples"),
    [
        ([BLOCKS[:, 0], *CODES.T], "plaintext:1", "plaintexts", BLOCKS[:, :1], CODES),
        ([*BLOCKS.T, *CODES.T], "key:16,samples:12", "keys", BLOCKS, CODES),
        ([*CODES.T, GROUPS], "samples,group:1", "groups", GROUPS, CODES),
        ([*SAMPLES.T, BLOCKS[:, 0] % 9], "samples,weight:1", "weight", BLOCKS[:, 0] % 9, SAMPLES),
        ([*SAMPLES.T, 2 * GROUPS - 1], "samples,sign:1", "sign", 2 * GROUPS - 1, SAMPLES),
        ([*SAMPLES.T, GROUPS, SAMPLES[:, 0]], "samples,group:1,skip:1", "groups", GROUPS, SAMPLES),
    ],
)
def test_unnamed_metadata_is_refused_until_it_is_named(
    load, columns, layout, name, values, samples
):
    text = table(columns, heading=False)
    with pytest.raises(InputError, match=r"has no name.*--data-layout"):
        load(text)
    np.save("t.npy", np.column_stack(columns))
    for source in (text, "t.npy"):
        data = load(source, data_layout=layout)
        same(data.traces[:], samples)
        same(data.fields[name].reshape(20, -1), values.reshape(20, -1))
    assert load(text, data_layout="samples").samples == len(columns)


def test_unnamed_samples_alone_are_not_refused(load):
    coarse = np.c_[CODES / 2, CODES, CODES / 2]  # On such a grid, some columns are whole.
    for samples in (SAMPLES, CODES, BLOCKS, BLOCKS % 2, coarse):
        same(load(table(list(samples.T), heading=False)).traces[:], samples)


def test_unnamed_hex_gets_a_notice_and_can_be_named(load):
    text = table([HEX, ["x"] * 20, *SAMPLES.T], heading=False)
    assert "column 1 holds text" in load(text).notices
    same(load(text, data_layout="plaintext:1,skip:1").plaintexts, BLOCKS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table(bytes_named("a%d") | bytes_named("b%d") | {"group": GROUPS}), {}, "which columns"),
        (table({"pt": HEX, "plaintext": HEX} | S), {}, "several columns for the plaintexts"),
        (table({"plaintext": [*HEX[:7], "", *HEX[8:]]} | S), {}, "line 9 .* its plaintext"),
        (table({"plaintext": [*HEX[:19], "ab"]} | S), {}, "line 21 .* not 16 bytes"),
        (table(S | {"group": [*GROUPS[:19], "?"]}), {}, "line 21 .* its group"),
        (table(S | {"group": GROUPS}).replace(f"\n{SAMPLES[0, 0]},", "\nlost,"), {}, "line 2 "),
        (table([[*S, "group"], *np.c_[SAMPLES, GROUPS]], False), {"traces_in": "columns"}, "row"),
        (table(S), {"data_layout": "plaintext:12"}, "leaves none"),
        (table(S), {"data_layout": "plaintext:1,samples:4"}, "covers 5 columns"),
        (table(S), {"data_layout": "key:1,key:1"}, "at most once"),
        (table(S), {"data_layout": "key:1", "channel": 1}, "one trace a row"),
        (table({"x": HEX} | S), {"data_layout": "samples"}, "does not hold numbers"),
    ],
)
def test_doubtful_columns_are_refused(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, **options)


def test_pandas_heading_is_no_sample(load):
    same(load(table(NUMBERED), traces_in="columns").traces[:], SAMPLES.T)
    same(load(table(NUMBERED), channel="3").traces[:], [S["s3"]])
    as_floats = {f"{i:.3e}": column for i, column in enumerate(SAMPLES.T)}
    same(load(table(as_floats), traces_in="columns").traces[:], SAMPLES.T)
    assert len(load(table(NUMBERED), header=False)) == 21
    assert len(load(table(S), header=True)) == 20


@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize("values", [SAMPLES, CODES])
def test_a_short_heading_of_numbers_must_be_settled(load, values, width):
    text = table({i: values[:, i] for i in range(width)})
    options = {"traces_in": "columns", "decimal": "."}
    with pytest.raises(InputError, match="--no-header or --header"):
        load(text, **options)
    same(load(text, header=True, **options).traces[:], values.T[:width])
    assert load(text, header=False, **options).samples == 21


def test_a_first_row_that_starts_an_axis_is_data(load):
    same(load("0,1\n1,7.5\n2,3.5\n3,9.5\n").traces[:], [[1, 7.5, 3.5, 9.5]])


@pytest.mark.parametrize(
    ("above", "rate", "units"),
    [
        ("Time (us),CH1 (mV)", 2e6, "mV"),
        ("x-axis,1\nsecond,Volt", 2.0, "V"),
        ("time_ns,CH1", 2e9, None),
        ("Horizontal Units,s\nVertical Units,A\nTIME,CH1", 2.0, "A"),
        ("X,CH1,Start,Increment\nSequence,Volt,0,1e-3", 2e3, "V"),
        ("LECROYWR8254,1,Waveform\nSegments,1,SegmentSize,20\nTime,Ampl", 2.0, None),
        ("Time,CH1", None, None),
    ],
)
def test_the_rate_and_units_of_a_table(load, above, rate, units):
    data = load(f"{above}\n" + table([np.arange(20) / 2, S["s0"]], heading=False))
    same(data.traces[:], [S["s0"]])
    assert (data.info.sample_rate, data.info.units) == (rate, units)


def test_a_column_with_one_early_remark_is_not_lost_in_silence(load):
    remarks = ["", "probe slipped"] + [""] * 18
    assert "column 13 holds text" in load(table([*SAMPLES.T, remarks], heading=False)).notices
    scope = table({"Time (s)": range(20), "CH1": SAMPLES[:, 0], "Marker": remarks})
    assert "not imported: Marker" in load(scope).notices


def from_text(folder, text, **options):
    (folder / "table.csv").write_text(text)
    return import_traces(folder / "table.csv", folder / "out.zarr", **options)


@pytest.mark.parametrize("first", [10**17, 2**64 - 20, -(2**62)])
def test_long_numbers_keep_their_digits(tmp_path, first):
    seeds = list(range(first, first + 20))
    assert from_text(tmp_path, table(S | {"seed": seeds})).fields["seed"].tolist() == seeds


def test_numbers_that_no_type_holds_are_refused(tmp_path):
    with pytest.raises(InputError, match="more than 64 bits"):
        from_text(tmp_path, table(S | {"seed": range(2**70, 2**70 + 20)}))


def test_a_class_under_any_name_is_no_sample(tmp_path):
    columns = dict(zip("abcdefghklmo", SAMPLES.T, strict=True)) | {"is_fixed": GROUPS}
    with pytest.raises(InputError, match=r"is named is_fixed.*--data-layout"):
        from_text(tmp_path, table(columns), traces_in="rows")


@pytest.mark.parametrize("place", [0, 12, None])
def test_groups_in_a_row_get_a_notice(tmp_path, caplog, place):
    traces = SAMPLES if place is None else np.insert(SAMPLES, place, GROUPS, axis=1)
    from_text(tmp_path, table(list(traces), heading=False), traces_in="columns")
    assert ("holds only 0 and 1" in caplog.text) == (place is not None)


def test_two_arrays_for_one_role_get_a_notice(tmp_path, caplog):
    np.savez(tmp_path / "two.npz", traces=SAMPLES, pt=BLOCKS, plaintext=BLOCKS[::-1])
    same(import_traces(tmp_path / "two.npz", tmp_path / "out.zarr").plaintexts, BLOCKS)
    assert "pt was taken for them, and the other is the field plaintext" in caplog.text
