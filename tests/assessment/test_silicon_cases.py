"""Short sequences on two shares, each against the evidence that the manual gives for it."""

import pytest

import fantomlab
from fantomlab._isa import STRICT_TERMS, Term

# r4 and r5 are the two shares of a word, and stay at [r1] and [r1, #16]. r6 and r7 are unrelated
# masks, r2 and r3 are zero, and r0 points at the output.
FRAME = """
    .syntax unified
    .thumb
    .macro separate
    ldr r3, [sp]
    str r3, [sp]
    orr r3, r3, r3
    .endm
    .global target_encrypt_masked
    .type target_encrypt_masked, %function
target_encrypt_masked:
    mov.w r2, #0
    mov.w r3, #0
    push {{r2, r4-r7, lr}}
    separate
    ldr r4, [r1]
    separate
    ldr r5, [r1, #16]
    separate
    ldr r6, [r1, #4]
    separate
    ldr r7, [r1, #8]
    separate
{}
    orr r12, r0, r0
    ldr r12, [sp]
    str r12, [sp]
    pop {{r2, r4-r7, pc}}
"""
OPTIONS = {"seed": 1, "progress": False, "unused": ["key", "plaintext"], "randomised": True}
CLEAR = "orr r0, r0, r0"
IN_ONE_WORD = (
    f"and r2, r4, #{{0}}; {CLEAR}; and r3, r5, #{{0}}; {CLEAR}; lsl r3, r3, #{{1}}; {CLEAR}"
)

CLEAN = {
    "00 nothing": "nop",
    "03 A, then B": "eors r4, r6; eors r7, r5",
    "04 A, an addition, A": "eors r4, r6; adds r3, r3, #1; eors r5, r7",
    "05 A, an addition, B": "eors r4, r6; adds r3, r3, #1; eors r7, r5",
}
PIPELINE = {
    "01 A, A": ("eors r4, r6; eors r5, r7", "operand_a"),
    "02 B, B": ("eors r6, r4; eors r7, r5", "operand_b"),
    "06 B, an immediate, B": ("eors r6, r4; adds r3, r3, #1; eors r7, r5", "operand_b"),
    "07 load, load": ("ldr r2, [r1]; eors r3, r3; ldr r3, [r1, #16]", "read_bus"),
    "08 register": ("ldr r2, [r1]; ldr r3, [r1, #4]; ldr r2, [r1, #16]", "register"),
    "09 store, load": ("str r4, [r0]; eors r3, r3; ldr r2, [r1, #16]", "ram_bus"),
    "10 load, store": ("ldr r2, [r1]; eors r3, r3; str r5, [r0]", "ram_bus"),
    "11 load, public store, load": ("ldr r2, [r1]; str r3, [r0]; ldr r3, [r1, #16]", "read_bus"),
    "12 store, store": ("str r4, [r0]; eors r3, r3; str r5, [r0, #4]", "write_bus"),
    "13 other bytes": ("ldrb r2, [r1]; eors r3, r3; ldrb r3, [r1, #17]", "read_bus"),
    "14 NOP": ("eors r4, r6; nop; eors r5, r7", "operand_a"),
    "15 MOV": ("eors r4, r6; mov r2, r3; eors r5, r7", "operand_a"),
    "24 memory": ("str r4, [r0]; str r3, [r0, #4]; str r5, [r0]", "memory"),
}
# The sequence, its term, the instruction that is blamed, its partner, and a mended twin.
STRICT = {
    "16 MOVS": (
        "eors r4, r6; movs r5, #0",
        ("move_destination", "movs r5", "eors r4"),
        "eors r4, r6; mov.w r5, #0",
    ),
    "17 a field that is no source": (
        "eors r4, r6; mov r5, r3",
        ("decode_port", "mov r5", "eors r4"),
        "eors r4, r6; nop; mov r5, r3",
    ),
    "18 a register before its write": (
        "cmp r4, r3; mov r5, r6; eors r5, r7",
        ("decode_port", "mov r5", "cmp r4"),
        "cmp r4, r3; nop; mov r5, r6; eors r5, r7",
    ),
    "18 with no other read": (
        "eor r5, r6, r4; eor r2, r3, r5",
        ("decode_port", "eor.w r2", "eor.w r5"),
        "eor r5, r6, r4; nop; eor r2, r3, r5",
    ),
    "19 a load's destination": (
        "eors r6, r4; ldr r5, [r0]",
        ("load_destination", "ldr r5", "eors r6"),
        f"eors r6, r4; {CLEAR}; ldr r5, [r0]",
    ),
    "20 behind a branch": (
        "eors r4, r6; b 1f; eors r5, r7; 1: eors r2, r3",
        ("branch_shadow", "b #", "eors r4"),
        "eors r4, r6; b 1f; nop; eors r5, r7; 1: eors r2, r3",
    ),
    "CMP": (
        "mov r2, r4; cmp r0, r0; mov r3, r5",
        ("logic_result", "mov r3", "mov r2"),
        f"mov r2, r4; {CLEAR}; mov r3, r5",
    ),
}
# The audit sees the spread of such a word's weight under any model. A first-order t-test does not.
ONE_WORD = {
    "21 bytes": (IN_ONE_WORD.format(0xFF, 8), "str r2, [r0]; ldr r2, [r0]", "byte_pairs"),
    "22 bits": (
        IN_ONE_WORD.format(0x55555555, 1),
        f"{CLEAR}; mov.w r3, #0; lsls.w r3, r2, #8",
        "bit_pairs",
    ),
}


def target(folder, sequence):
    path = folder / "case.S"
    path.write_text(FRAME.format(sequence.replace("; ", "\n")))
    return path


def audit(path, model, **options):
    return fantomlab.audit(path, model=model, runs=4000, **OPTIONS, **options)


def terms(result):
    return {term for leak in result.leaks for term in leak.terms}


def listed(result):
    return [(x.address, x.terms, x.partner and x.partner.address) for x in result.leaks]


@pytest.mark.parametrize("sequence", CLEAN.values(), ids=CLEAN)
def test_what_is_clean_on_a_chip_is_clean_under_both_models(tmp_path, sequence):
    for model in ("pipeline", "strict"):
        assert audit(target(tmp_path, sequence), model).verdict == "no-leak-found"


@pytest.mark.parametrize(("sequence", "term"), PIPELINE.values(), ids=PIPELINE)
def test_strict_lists_a_leak_of_pipeline_as_pipeline_does(tmp_path, sequence, term):
    path = target(tmp_path, sequence)
    found = audit(path, "pipeline")
    assert term in terms(found)
    strict = listed(audit(path, "strict"))
    assert all(leak in strict for leak in listed(found))


@pytest.mark.parametrize(("sequence", "expected", "mended"), STRICT.values(), ids=STRICT)
def test_only_strict_finds_it_and_its_mend_passes(tmp_path, sequence, expected, mended):
    path, (term, blamed, partner) = target(tmp_path, sequence), expected
    assert audit(path, "pipeline").verdict == "no-leak-found"
    (leak,) = audit(path, "strict").leaks
    assert term in leak.terms
    assert leak.instruction.startswith(blamed)
    assert leak.partner.instruction.startswith(partner)
    assert terms(audit(path, "pipeline", weights={term: 1})) == {term}
    assert audit(target(tmp_path, mended), "strict").verdict == "no-leak-found"


@pytest.mark.parametrize(("prepare", "use", "term"), ONE_WORD.values(), ids=ONE_WORD)
def test_two_shares_in_one_word_leak_at_first_order_under_strict(tmp_path, prepare, use, term):
    def first_order(model):
        return fantomlab.assess(path, model=model, traces=4000, order=1, audit=False, **OPTIONS)

    path = target(tmp_path, f"{prepare}; orrs r2, r3; {use}")
    assert not first_order("pipeline").leaks
    assert term in terms(first_order("strict"))
    assert term in terms(audit(path, "strict"))
    apart = target(tmp_path, f"{prepare}; {use}")
    assert audit(apart, "strict").verdict == "no-leak-found"


def test_every_strict_term_has_a_case():
    covered = {case[1][0] for case in STRICT.values()} | {case[2] for case in ONE_WORD.values()}
    assert covered == {term.label for term in STRICT_TERMS}


def test_a_load_from_flash_neither_clears_the_ram_bus_nor_is_the_partner(tmp_path):
    sequence = "str r4, [r0]; eors r3, r3; adr r3, 1f; ldr r3, [r3]; ldr r2, [r1, #16]"
    path = target(tmp_path, f"{sequence}; b 2f; .align 2; 1: .word 0xbf00bf00; 2:")
    (leak,) = audit(path, "pipeline").leaks
    assert (leak.terms, leak.partner.instruction) == (["ram_bus"], "str r4, [r0]")
    assert audit(path, "pipeline", weights={Term.RAM_BUS.label: 0}).verdict == "no-leak-found"


def test_an_unmasked_word_is_not_listed_again_where_a_strict_term_meets_it(tmp_path):
    path = target(tmp_path, "eors r4, r5; nop; mov r2, r4; nop; str r4, [r0]; movs r4, #0")
    assert listed(audit(path, "strict")) == listed(audit(path, "pipeline"))


@pytest.mark.parametrize(
    ("inside", "outside", "term"),
    [
        ("str r4, [r0]", "ldr r2, [r1, #16]", "ram_bus"),
        ("eors r4, r6", "movs r5, #0", "move_destination"),
    ],
)
def test_a_t_test_of_one_function_sees_what_meets_its_last_word(tmp_path, inside, outside, term):
    function = f".type inner, %function; inner: {inside}; bx lr; nop; .size inner, . - inner"
    path = target(tmp_path, f"bl inner; {outside}; b 2f; nop; {function}; 2:")
    options = {"traces": 4000, "audit": False, "only": ["inner"], "weights": {term: 5}}
    assert terms(fantomlab.assess(path, **options, **OPTIONS)) == {term}


@pytest.mark.parametrize(
    ("outside", "expected"),
    [
        ("ldr r3, [r1, #16]", {"ram_bus"}),
        ("mov r2, r5", {"register", "alu"}),
        ("ldr r3, [r1, #8]; mov r2, r6", set()),
    ],
)
def test_an_allowed_byte_does_not_excuse_the_share_beside_it(tmp_path, outside, expected):
    body = f"uxtb r3, r5; {CLEAR}; eor r2, r4, r3; str r2, [r0]; bx lr"
    function = f".type inner, %function; inner: {body}; .size inner, . - inner"
    path = target(tmp_path, f"bl inner; {outside}; b 2f; {function}; 2:")
    allow = [{"function": "inner", "reason": "The low byte is released"}]
    assert terms(audit(path, "pipeline", allow=allow)) == expected


def test_a_branch_that_is_seldom_taken_leaves_strict_conclusive(tmp_path):
    retry = "mov.w r5, #0; 1: bl random_word; tst r0, #0xff; beq 1b"
    assert audit(target(tmp_path, retry), "strict").verdict == "no-leak-found"
