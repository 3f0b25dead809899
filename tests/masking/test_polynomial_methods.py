import numpy as np
import pytest

from fantomlab import FantomlabError, InputError
from fantomlab._masking.polynomial.ciphers import aes128, present80
from fantomlab._masking.polynomial.crv import crv
from fantomlab._masking.polynomial.decomposition import decomposition
from fantomlab._masking.polynomial.field import degree, get_field
from fantomlab._masking.polynomial.scheme import Scheme
from fantomlab.masking import emit_sbox

MODULI = {4: 0b10011, 5: 0b100101, 6: 0b1000011, 7: 0b10000011, 8: 0b100011011}
GADGETS = ("isw", "cprr", "refresh")


def times(a, b, bits):
    product = 0
    for bit in range(bits):
        product ^= (a << bit) * (b >> bit & 1)
    while product >> bits:
        product ^= MODULI[bits] << product.bit_length() - 1 - bits
    return product


def run(scheme, x):
    """One input through the steps, without the truth tables that the scheme keeps."""
    values = {scheme.inputs[0]: x}
    for step in scheme.steps:
        operands = [values[operand] for operand in step.operands]
        if step.operation == "isw":
            values[step] = times(*operands, scheme.field.bits)
        elif step.operation == "refresh":
            values[step] = operands[0]
        else:
            values[step] = step.constant
            for table, operand in zip(step.tables, operands, strict=True):
                values[step] ^= int(table[operand])
    return values[scheme.outputs[0]]


def solved(method, table):
    scheme = method(np.array(table, np.uint8))
    assert [run(scheme, x) for x in range(len(table))] == list(table)
    return scheme


@pytest.mark.parametrize("bits", MODULI)
def test_fields(bits):
    field, elements = get_field(bits), range(1 << bits)
    assert field.products.tolist() == [[times(a, b, bits) for b in elements] for a in elements]
    assert all(times(a, int(field.inverses[a]), bits) == 1 for a in elements[1:])
    assert [degree(table) for table in field.powers] == [e.bit_count() for e in elements]


@pytest.mark.parametrize("method", [crv, decomposition])
@pytest.mark.parametrize(
    ("bits", "most"), [(4, (2, 3)), (5, (4, 4)), (6, (5, 5)), (7, (7, 8)), (8, (10, 11))]
)
def test_any_table_is_solved_with_few_gadgets(method, bits, most):
    random = np.random.default_rng(bits)
    highest_degree = random.integers(0, 1 << bits, 1 << bits)
    highest_degree[0] ^= np.bitwise_xor.reduce(highest_degree) ^ 1
    for table in random.permutation(1 << bits), highest_degree:
        scheme = solved(method, table.tolist())
        assert scheme.count("isw") + scheme.count("cprr") <= most[method is decomposition]


@pytest.mark.parametrize("method", [crv, decomposition])
@pytest.mark.parametrize("table", [[0] * 16, [9] * 32, range(64), [1] + [0] * 15], ids=len)
def test_degenerate_tables(method, table):
    solved(method, table)


def test_a_quadratic_table_is_one_gadget():
    cube = [times(x, times(x, x, 5), 5) ^ 7 for x in range(32)]
    assert solved(decomposition, cube).count("cprr") == 1


@pytest.mark.parametrize(
    ("make", "counts"),
    [
        (aes128.rivain_prouff, [1, 3, 0]),
        (aes128.kim_hong_lim, [4, 1, 1]),
        (present80.f_after_g, [0, 2, 0]),
        (present80.original_crv, [2, 0, 2]),
    ],
)
def test_gadgets_of_the_specific_methods(make, counts):
    assert list(map(make().count, GADGETS)) == counts


def test_only_related_operands_are_refreshed():
    scheme = Scheme(get_field(4))
    (x,), power = scheme.inputs, scheme.field.powers
    cube = scheme.quadratic(power[3], x)
    scheme.product(x, cube)
    assert scheme.count("refresh") == 0
    scheme.product(scheme.linear(x, (power[2], cube)), scheme.linear(scheme.linear(cube)))
    assert scheme.count("refresh") == 1


def test_wrong_programs_are_refused():
    scheme = Scheme(get_field(4))
    (x,), power = scheme.inputs, scheme.field.powers
    with pytest.raises(FantomlabError, match="not linear"):
        scheme.linear((power[3], x))
    with pytest.raises(FantomlabError, match="not quadratic"):
        scheme.quadratic(power[7], x)
    with pytest.raises(FantomlabError, match="another table"):
        scheme.finish(power[5], scheme.quadratic(power[3], x))


def test_the_source_depends_on_the_table_alone():
    table = np.random.default_rng(1).permutation(64)
    assert emit_sbox(table) == emit_sbox(table.tolist()) == emit_sbox(bytes(table.tolist()))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (range(8), {}, "16, 32, 64, 128 or 256 entries, not 8"),
        (range(1, 17), {}, "entry 15 of the table .* from 0 to 15"),
        ([0.5] * 16, {}, "entry 0"),
        ("c56b90ad3ef84712", {}, "list of numbers"),
        (dict.fromkeys(range(16), 1), {}, "list of numbers"),
        (None, {}, "list of numbers"),
        (range(16), {"method": "rp"}, "crv, decomposition"),
        (range(16), {"multiplication": "table"}, "halftable"),
        (range(16), {"method": "decomposition", "multiplication": "binary"}, "leave"),
        (range(16), {"parallel": "no"}, "true or false"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(InputError, match=message):
        emit_sbox(table, **options)


@pytest.mark.parametrize(
    "text",
    [
        "C56b90ad3ef84712",
        "0c05060b09000a0d030e0f0804070102",
        "[12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2]",
        "{\r\n 0xC,0x5,0x6,0xB,0x9,0x0,0xA,0xD,\r\n 0x3,0xE,0xF,0x8,0x4,0x7,0x1,0x02,\r\n}\r\n",
        "12 5 6 11 9 0 10 13\t3 14 15 8 4 7 1 2",
    ],
)
def test_command(cli, tmp_path, text):
    out = tmp_path / "own.c"
    assert cli("mask-sbox", text, "--out", out, "--method", "decomposition", "--serial").status == 0
    assert out.read_text() == emit_sbox(present80.SBOX, method="decomposition", parallel=False)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("c 5 6 b 9 0 a d 3 e f 8 4 7 1 2", "new.c", "cannot read 'c'"),
        ("12,,5", "new.c", "cannot read ''"),
        ("010,5", "new.c", "cannot read '010'"),
        ("1,2,3", "new.c", "not 3"),
        ("c56b90ad3ef84712", "new.S", "must end in .c"),
        ("c56b90ad3ef84712", "mine.c", "--overwrite"),
    ],
)
def test_command_refuses(cli, tmp_path, text, name, message):
    (tmp_path / "mine.c").write_text("int mine;\n")
    outcome = cli("mask-sbox", text, "--out", tmp_path / name)
    assert outcome.status == 2
    assert message in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["int mine;\n"]
