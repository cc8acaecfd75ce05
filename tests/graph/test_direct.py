"""`contract` and `bind`: a known structure runs on new sizes with no planning or lowering."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tngraph as tg
from tests.device import STAND_IN
from tests.oracles import assert_close, dense, filled, host, shapes, terms_size, values
from tngraph.backends import blas
from tngraph.compiler import eager as lowering
from tngraph.planner import search
from tngraph.runtime import launch

PAIR = "asb,btc->astc"
EFFECTIVE = "awb,bstd,wxps,xyqt,cyd->apqc"


def operands(equation, dtype=float, **sizes):
    """Tensors, the output and its value. An index has size 2 unless another is given."""
    *terms, output = equation.replace("->", ",").split(",")
    network = filled(terms, output, {i: sizes.get(i, 2) for i in "".join(terms)}, dtype)
    return list(network.values()), list(output), network


def check(equation, dtype=float, **sizes):
    tensors, output, network = operands(equation, dtype, **sizes)
    expected = np.einsum(equation, *network.arrays, optimize=len(tensors) > 3)
    assert_close(tg.contract(*tensors, output=output), expected)


@pytest.fixture
def prepared(monkeypatch):
    """Counts plannings and lowerings."""
    counts = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, **k: counts.update([name]) or function(*a, **k)
        )

    count(search, "first_order")
    count(lowering, "lower")
    return counts


@settings(max_examples=3 * settings().max_examples)
@given(
    shapes(most_tensors=5, sizes=(0, 1, 1, 2, 2, 2, 4, 4, 4)),
    st.lists(st.sampled_from("ddfDFqb?"), min_size=1, max_size=2),
    st.sampled_from(["numpy", "stand-in"]),
    st.sampled_from([None, "eager", "eager"]),
    st.integers(0, 99),
)
def test_any_structure_is_right_as_its_sizes_change(shape, dtypes, backend, tier, seed):
    (inputs, output, least), random = shape, np.random.default_rng(seed)
    with tg.repeatable(), tg.tier(tier):
        for _ in range(3):
            sizes = {i: n + random.integers(2) * (n > 1) for i, n in least.items()}
            tensors = []
            for at, term in enumerate(inputs):
                array = values([sizes[i] for i in term], dtypes[at % len(dtypes)], at)
                if term and random.integers(2):
                    array = np.flip(np.asfortranarray(array))
                array.flags.writeable = False
                tensors.append(tg.Tensor(array, term))
            network = tg.Network(tensors, output)
            result = tg.contract(*[t.to(backend) for t in tensors], output=output)
            assert (result.indices, result.dtype) == (tuple(output), network.dtype)
            assert_close(host(result.data), dense(network), least=terms_size(network))
            if backend == "numpy":
                assert not any(np.shares_memory(result.data, a) for a in network.arrays)


@pytest.mark.parametrize(
    "equation",
    [
        "asb,ts,bc->atc",  # a product in the middle of a large tensor
        "abcdefgh,hgba,ec->fd",  # axes that travel together
        "nab,nbc,nc->na",
        "ab,c,b->cab",
        "aab,bcc,d->b",
    ],
)
@pytest.mark.parametrize("dtype", "dF")
def test_the_layouts_of_large_tensors_follow_their_sizes(eager, equation, dtype):
    for more in range(3):
        if "h" in equation:
            check(equation, dtype, a=4 + more, b=5, e=6 - more, g=4 + more, h=2 + more % 2)
        else:
            check(equation, dtype, a=16 + more, b=35 - more, c=9 + more, s=8 + 2 * more, n=5)


def test_two_tensors_are_lowered_once_for_all_sizes(eager, prepared):
    check(PAIR)
    prepared.clear()
    for a, b, c in product([2, 3, 9, 40], repeat=3):
        check(PAIR, a=a, b=b, c=c)
        tg.einsum(PAIR, values((a + 1, 2, b)), values((b, 2, c)))
    assert not prepared


def test_more_tensors_are_planned_once_for_like_sizes(eager, prepared):
    check(EFFECTIVE, a=8, b=8, c=8, d=8)
    prepared.clear()
    for a, b, c in product([9, 12, 15], repeat=3):
        check(EFFECTIVE, a=a, b=b, c=c, d=b)
    assert not prepared


def test_shapes_that_come_once_each_stop_looping_and_plan_once(prepared):
    with tg.repeatable(), tg.tier() as ran:
        for a, b, c in product(range(5, 10), repeat=3):
            check(PAIR, a=a, b=b, c=c)
    assert (ran[0], ran[-1]) == ("loop", "eager")
    assert prepared["first_order"] <= 1 and prepared["lower"] <= 1


def test_a_shape_earns_its_own_program_by_its_calls_or_its_work(eager, prepared):
    check("ij,jk->ik")
    prepared.clear()
    tensors, _, _ = operands("ij,jk->ik", i=61, j=62, k=63)
    tg.contract(*tensors)
    assert not prepared
    for _ in range(100):
        tg.contract(*tensors)
    assert prepared["lower"] == 1
    check("ij,jk->ik", i=251, j=252, k=253)
    assert prepared["lower"] == 2


def test_the_order_follows_the_sizes(eager, monkeypatch):
    work, products = [], launch._products(tg.get_backend("numpy"))
    monkeypatch.setitem(products, "dot", lambda a, b: work.append(a.size * b.shape[1]) or a @ b)
    for i, j, k, m in product([2, 7, 60], repeat=4):
        work.clear()
        check("ij,jk,km->im", i=i, j=j, k=k, m=m)
        assert 0 < sum(work) <= 2 * min(i * k * (j + m), j * m * (k + i))


def test_a_known_structure_still_cuts_up_deep_and_long_products(eager, monkeypatch):
    check("i,i->", "f")
    ones = tg.Tensor(np.broadcast_to(np.float32(1), 2**24 + 2**20), "i")
    assert tg.contract(ones, ones).item() == 2**24 + 2**20
    cuts, blocks = [], blas.blocks
    monkeypatch.setattr(blas, "LONGEST_CALL", 1e-3)
    monkeypatch.setattr(blas, "blocks", lambda *shapes: cuts.append(shapes) or blocks(*shapes))
    check("ij,jk->ik", int)
    check("ij,jk->ik", int, i=201, j=202, k=203)
    assert len(cuts) == 1


def test_a_known_structure_refuses_what_does_not_fit(each_tier):
    def matrix(rows, columns, indices):
        return tg.Tensor(np.ones((rows, columns)), indices)

    a = matrix(2, 3, "i j")
    product = tg.bind(a, matrix(3, 4, "j k"))
    assert_close(product(a.data), np.full((2, 4), 3.0))
    for size in (1, 6):
        with pytest.raises(ValueError, match=f"'j' has size 3 on tensor 0, but {size} on tensor 1"):
            tg.contract(a, matrix(size, 2, "j k"))
    with pytest.raises(ValueError, match="mixed devices"):
        tg.contract(a, matrix(3, 4, "j k").to(STAND_IN))
    with pytest.raises(ValueError, match="'x' is not held"):
        tg.contract(a, output="x")
    with pytest.raises(ValueError, match="'i' is listed twice"):
        tg.contract(a, output="i i")
    with pytest.raises(ValueError):
        product(np.ones((3, 2)))
    assert_close(product(np.full((2, 3), 1j)), np.full((2, 4), 3j))
    assert_close(product(np.ones((2, 3), "f")), np.full((2, 4), 3.0))


def test_an_empty_output_is_not_the_default():
    a = tg.Tensor(np.ones((2, 3)), "i j")
    assert [tg.contract(a, output=output).indices for output in (None, (), "j i")] == [
        ("i", "j"),
        (),
        ("j", "i"),
    ]


def test_a_forced_tier_holds_for_new_sizes(each_tier):
    with tg.tier() as ran:
        for size in range(2, 60):
            check(PAIR, b=size)
    assert ran == [each_tier] * 58


def test_autograd_follows_new_sizes():
    torch = pytest.importorskip("torch")

    def chain(a, b, c):
        return tg.contract(tg.Tensor(a, "i j"), tg.Tensor(b.conj(), "j k"), tg.Tensor(c, "k")).data

    for i, j in [(2, 2), (3, 2), (2, 3)]:
        arrays = values((i, j)), values((j, 3), complex), values(3)
        assert torch.autograd.gradcheck(chain, [torch.tensor(a).requires_grad_() for a in arrays])


def test_threads_share_a_structure():
    sizes = [size for size in range(2, 40) for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: check("asb,btc,cs->at", a=size, b=41 - size, c=9), sizes))


def test_other_work_changes_no_bit_of_a_repeatable_block():
    def results(bonds):
        cases = [operands(EFFECTIVE, a=n, b=n, c=n + 1, d=n + 1) for n in bonds]
        return [tg.contract(*given, output=output).data.tobytes() for given, output, _ in cases]

    first = tg.repeatable()(results)([2, 5, 6, 2, 9, 13])
    results([7, 4, 15, 8] * 30)
    assert tg.repeatable()(results)([2, 5, 6, 2, 9, 13]) == first
