import itertools
from functools import cache, reduce
from operator import and_, xor

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._masking.proof.prover import find_attacks
from fantomlab.masking import circuit, prove, repeat
from support import circuits


@pytest.mark.parametrize(
    ("name", "model", "secure"),
    [
        ("example1", "bit", True),
        ("example2", "bit", False),
        ("example2", "register", False),
        ("example2_repaired", "bit", True),
        ("ace_f", "bit", True),
        ("ace_f", "register", False),
        ("ace_f_left", "register", True),
        ("ace_f_right", "register", True),
    ],
)
def test_published_verdicts(name, model, secure):
    proof = prove(getattr(circuits, name), model=model)
    assert (proof.secure, proof.refreshes) == (secure, 0 if secure else 1)
    assert prove(proof.repaired, model=model).secure


@pytest.mark.parametrize(("name", "products"), [("aes", 32), ("present", 4), ("fantomas", 11)])
@pytest.mark.parametrize(("bits", "model"), [(1, "bit"), (16, "bit"), (16, "register")])
def test_s_boxes_need_no_refresh(name, products, bits, model):
    s_box = circuits.s_box_circuit(name, bits)
    assert s_box.count()["product"] == products
    assert prove(s_box, model=model).secure


@pytest.mark.parametrize("model", ["bit", "register"])
def test_all_of_fantomas_is_secure(model):
    assert prove("fantomas", model=model).to_json()["products"] == 132
    assert prove("fantomas", model=model).secure


def test_witnesses_name_the_target_and_the_products():
    (witness,) = prove(circuits.example2, model="bit").witnesses
    assert witness.startswith("1 secret bit(s) of `b` (circuits.py:")
    assert all(f"`{spare}` is spare" in witness for spare in ("a", "b ^ c", "c"))
    assert prove(circuits.ace_f).witnesses[0].startswith("32 secret bit(s)")


def test_secure_rounds_can_make_an_insecure_cipher():
    for make in (circuits.clyde, circuits.gimli):
        assert [prove(make(rounds)).secure for rounds in (1, 2)] == [True, False]
    assert prove(circuits.clyde(12)).refreshes == 6


def test_a_key_that_is_reused_in_a_loop_is_one_secret():
    def cipher(passes):
        @circuit(bits=8)
        def twice(a, key):
            (x,) = repeat(lambda state: [state[0] ^ key], [a], passes)
            return x & a

        return twice

    assert [prove(cipher(passes)).secure for passes in (1, 2)] == [True, False]


def test_a_product_with_the_tweak_is_refused():
    with pytest.raises(InputError, match="tweak"):
        prove(circuit(bits=8)(lambda block, tweak: block & tweak))


def random_products(seed, count, variables=3):
    """Operands as vectors over the inputs and, now and then, the earlier products."""
    rng = np.random.default_rng(seed)
    return [
        tuple(int(rng.integers(1, 1 << variables + made * (rng.random() < 0.3))) for _ in "ab")
        for made in range(count)
    ]


def chosen(items, vector):
    return [item for index, item in enumerate(items) if vector >> index & 1]


def as_circuit(products, variables=3):
    @circuit(bits=1, words={"x": variables})
    def made(x):
        for a, b in products:
            x.append(reduce(xor, chosen(x, a)) & reduce(xor, chosen(x, b)))
        return x

    return made


def leaks_by_enumeration(products, probes):
    """Run the ISW gadgets on every sharing and every mask, and try every set of wires."""
    shares = probes + 1
    pairs = list(itertools.combinations(range(shares), 2))
    hidden = 3 * probes + len(products) * len(pairs)
    cases = np.arange(8 << hidden)
    columns = (np.packbits(cases >> bit & 1).view(np.uint64) for bit in range(hidden + 3))
    *masks, a, b, c = columns
    values, wires = [], []
    for secret in (a, b, c):
        others = [masks.pop() for _ in range(probes)]
        values.append([reduce(xor, others, secret), *others])
    for vectors in products:
        x, y = ([reduce(xor, s) for s in zip(*chosen(values, v), strict=True)] for v in vectors)
        z = [x[i] & y[i] for i in range(shares)]
        wires += x + y + z
        for i, j in pairs:
            mask, p, q = masks.pop(), x[i] & y[j], x[j] & y[i]
            z[i], z[j] = z[i] ^ mask, z[j] ^ mask ^ p ^ q
            wires += [mask, p, q, mask ^ p, mask ^ p ^ q, z[i], z[j]]
        values.append(z)
    tables = {tuple(int.from_bytes(part) for part in wire.reshape(8, -1)) for wire in wires}
    # Wires are independent of the secrets if the XOR of each subset has one bias for all of them.
    return any(
        len({reduce(xor, parts).bit_count() for parts in zip(*subset, strict=True)}) > 1
        for size in range(1, probes + 1)
        for subset in itertools.combinations(tables, size)
    )


def fewest_probes(products, most):
    """Try every way to spread t probes' operands over t + 1 shares so that all give one vector."""
    operands = sorted({vector for pair in products for vector in pair})
    subsets = list(itertools.product((0, 1), repeat=len(operands)))

    @cache
    def recipes(target):
        return [s for s in subsets if reduce(xor, itertools.compress(operands, s), 0) == target]

    @cache
    def shares_reached(target, supply):
        rests = (tuple(np.subtract(supply, recipe).tolist()) for recipe in recipes(target))
        return max((1 + shares_reached(target, r) for r in rests if min(r) >= 0), default=0)

    for count in range(1, most + 1):
        for probes in itertools.combinations_with_replacement(products, count):
            supply = tuple(sum(pair.count(vector) for pair in probes) for vector in operands)
            if any(shares_reached(target, supply) > count for target in operands):
                return count
    return None


def test_agrees_with_exhaustive_search_of_probe_placements():
    assert fewest_probes([(1, 2), (3, 6), (3, 4)], 6) == 4
    verdicts = []
    for seed in range(60):
        products = random_products(seed, 3)
        verdicts.append(fewest_probes(products, 7) is None)
        for model in ("bit", "register"):
            assert prove(as_circuit(products), model=model).secure == verdicts[-1], products
    assert 15 < sum(verdicts) < 45


def test_agrees_with_the_distributions_of_the_masked_wires():
    outcomes = set()
    for seed in range(40):
        products = random_products(seed, 2)
        leaks = leaks_by_enumeration(products, 2)
        assert prove(as_circuit(products), model="bit").secure == (not leaks), products
        outcomes.add((leaks, fewest_probes(products, 2)))
    assert outcomes == {(False, None), (True, 1), (True, 2)}


def span(vectors):
    return reduce(lambda members, v: members | {m ^ v for m in members}, vectors, {0})


def attack_on_some_vector(pairs):
    """The register model, one target vector at a time, on spans that are written out."""
    pairs = pairs + [(b, a) for a, b in pairs]
    for target in set().union(*(span(a) for a, _ in pairs)) - {0}:
        spare = []
        for _ in pairs:
            spare = [v for a, b in pairs if target in span(a + spare) for v in b]
        if target in span(spare):
            return True
    return False


def products_of_linear_maps(maps):
    @circuit(bits=2, words={"x": 4})
    def made(x):
        def operand(parts):
            return reduce(xor, (word.linear(part) for word, part in zip(x, parts, strict=True)))

        return [operand(a) & operand(b) for a, b in maps]

    return made


def test_the_register_model_agrees_with_a_search_of_every_vector():
    def vectors(parts):
        images = parts.ravel().tolist()
        return [sum((image >> bit & 1) << i for i, image in enumerate(images)) for bit in (0, 1)]

    verdicts = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        maps = rng.integers(0, 4, (4, 2, 4, 2)) * (rng.random((4, 2, 4, 1)) < 0.6)
        verdicts.append(attack_on_some_vector([(vectors(a), vectors(b)) for a, b in maps]))
        assert bool(find_attacks(products_of_linear_maps(maps), "register")) == verdicts[-1], seed
    assert 10 < sum(verdicts) < 70


def moved_operands(seed, combine):
    """Two pairs of sums of shifted, rotated, masked and narrowed words."""

    @circuit(bits=3, words={"x": 3})
    def made(x):
        rng = np.random.default_rng(seed)

        def moved(word):
            n, mask = rng.integers(1, (3, 8))
            ways = (word << n, word >> n, word.rotate_left(n), mask & word, word | mask)
            return (*ways, word.resize(n).resize(3))[rng.integers(6)]

        def operand():
            return reduce(xor, map(moved, chosen(x, rng.integers(1, 8))))

        return [combine(operand(), operand()) for _ in range(2)]

    return made


def test_the_prover_moves_bits_as_the_evaluator_does():
    units = np.array([[(1 << n >> 1) >> 3 * word & 7 for word in range(3)] for n in range(10)])
    verdicts = []
    for seed in range(60):
        offset, *images = moved_operands(seed, lambda a, b: (a, b)).evaluate(units).astype(int)
        a, b, c, d = (
            [sum((int(y) >> bit & 1) << n for n, y in enumerate(column)) for bit in range(3)]
            for column in (images ^ offset).T
        )
        verdicts.append(attack_on_some_vector([(a, b), (c, d)]))
        assert bool(find_attacks(moved_operands(seed, and_), "register")) == verdicts[-1], seed
    assert 10 < sum(verdicts) < 50


def test_one_refreshed_copy_feeds_an_and_and_an_or():
    @circuit(bits=8)
    def both(a):
        return [a & a.rotate_left(1), a | a.rotate_left(2)]

    proof, inputs = prove(both), np.arange(256)[:, None]
    assert proof.refreshes == 1
    assert proof.repaired.count()["not"] == both.count()["not"]
    assert np.array_equal(proof.repaired.evaluate(inputs), both.evaluate(inputs))


def test_a_proof_reports_its_time():
    proof = prove(circuits.ace_f)
    assert proof.seconds > 0
    assert proof.to_json()["seconds"] == round(proof.seconds, 3)
    assert str(proof).endswith(f"took {proof.seconds:.2f} s.")


def test_repair_keeps_the_function_and_ends():
    inputs = np.array(list(itertools.product((0, 1), repeat=3)))
    for seed in range(40):
        given = as_circuit(random_products(seed, 8))
        proof = prove(given, model="bit")
        assert proof.secure == (proof.refreshes == 0)
        assert prove(proof.repaired, model="bit").secure
        assert np.array_equal(proof.repaired.evaluate(inputs), given.evaluate(inputs))
