"""Tensors with charges, against dense arrays with their signs written out."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tngraph as tg
from tests.sectors import graded
from tests.sectors.graded import KINDS, random_network, random_space, random_tensor

seeds, kinds = st.integers(0, 2**32), st.sampled_from(KINDS)
dtypes = st.sampled_from([float, complex])


def tensor_of(random, kind, count, dtype=float):
    spaces = [random_space(random, kind) for _ in range(count)]
    legs = {at: space.dual if random.random() < 0.5 else space for at, space in enumerate(spaces)}
    return random_tensor(random, legs, dtype)


@given(seeds, kinds, st.integers(1, 5), dtypes)
def test_a_network_has_one_value_in_any_order(seed, kind, count, dtype):
    random = np.random.default_rng(seed)
    tensors, output = random_network(random, kind, count, dtype)
    expected = graded.value(tensors, output)
    assert_allclose(np.asarray(tg.contract(*tensors, output=output)), expected, atol=1e-12)
    while len(tensors) > 1:
        first, second = (tensors.pop(random.integers(len(tensors))) for _ in range(2))
        tensors.append(tg.contract(first, second))
    assert_allclose(np.asarray(tensors[0].transpose(output)), expected, atol=1e-12)


@given(seeds, kinds, dtypes)
def test_the_adjoint_of_a_product_is_the_product_of_the_adjoints(seed, kind, dtype):
    tensors, output = random_network(np.random.default_rng(seed), kind, 3, dtype)
    whole = tg.contract(*tensors, output=output)
    parts = tg.contract(*[tensor.conj() for tensor in tensors], output=output)
    assert_allclose(np.asarray(parts), np.asarray(whole.conj()), atol=1e-12)
    bras = [index for index, space in whole.spaces.items() if space.is_dual]
    square = tg.contract(whole, whole.twisted(bras).conj()).item()
    assert_allclose(square, np.linalg.norm(np.asarray(whole)) ** 2, atol=1e-12)


@given(seeds, kinds, dtypes, st.sampled_from([None, 1, 2, 5]))
def test_a_split_is_the_best_of_its_rank(seed, kind, dtype, max_bond):
    random = np.random.default_rng(seed)
    tensor = tensor_of(random, kind, 4, dtype)
    rows = random.permutation(4)[: random.integers(1, 4)].tolist()
    values = np.linalg.svd(tensor.matrix(rows), compute_uv=False)
    split = tg.factor(tensor, rows, tg.Truncation(max_bond))
    lost = np.linalg.norm(values[split.rank :])
    assert split.rank == min(max_bond or 999, np.count_nonzero(values > 1e-12))
    assert_allclose((tg.contract(split.left, split.right) - tensor).norm(), lost, atol=1e-7)
    assert_allclose(split.error * tensor.norm(), lost, atol=1e-7)
    for left, right, *_ in (split, exact := tg.factor(tensor, rows, tg.linalg.qr)):
        matrix = left.matrix(rows)
        assert_allclose(matrix.conj().T @ matrix, np.eye(right.shape[0]), atol=1e-12)
    assert (tg.contract(exact.left, exact.right) - tensor).norm() < 1e-12


@given(seeds, kinds)
def test_fusing_the_shared_legs_keeps_a_product(seed, kind):
    random = np.random.default_rng(seed)
    first = tensor_of(random, kind, 4)
    second = random_tensor(
        random, {3: first.space(3).dual, "x": first.space(0), 1: first.space(1).dual}
    )
    fused = [tensor.fuse({1: [1, 3]}) for tensor in (first, second)]
    assert (tg.contract(*fused) - tg.contract(first, second)).norm() < 1e-12
    back = fused[0].unfuse(1, {1: first.space(1), 3: first.space(3)})
    assert (back - first).norm() == 0
    assert_allclose(abs(np.asarray(fused[0])), abs(first.to_dense().fuse({1: [1, 3]}).data))


@given(seeds, kinds)
def test_a_direct_sum_is_that_of_the_dense_tensors(seed, kind):
    tensor = tensor_of(np.random.default_rng(seed), kind, 3)
    expected = tensor.to_dense().direct_sum(2 * tensor.to_dense(), [0, 2])
    assert_allclose(np.asarray(tensor.direct_sum(2 * tensor, [0, 2])), expected.data)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("sizes", [(1, 7, 33), (50, 170, 9), (400, 65, 330)])
def test_large_blocks(dtype, sizes):
    a, b, c = (tg.Space({"N": np.arange(size + 3) % 5 // 4}) for size in sizes)
    first = tg.ChargedTensor.random({"b": b.dual, "a": a}, dtype)
    second = tg.ChargedTensor.random({"b": b, "c": c.dual}, dtype, seed=1)
    expected = np.asarray(first, complex).T @ np.asarray(second, complex)
    found = tg.contract(first, second)
    assert found.dtype == dtype
    assert_allclose(np.asarray(found), expected, atol=3000 * np.finfo(dtype).eps)


def test_equal_values_are_parted_only_by_the_cap():
    space = tg.Space({"Sz": [0, 1, 0, -1]})
    tensor = tg.ChargedTensor(np.diag([1, 0.01, 0.01, 0.01]), {"a": space, "b": space.dual})
    assert tg.factor(tensor, "a", tg.Truncation(tol=0.015)).rank == 4
    assert tg.factor(tensor, "a", tg.Truncation(3, tol=0.015)).rank == 3
    assert tg.factor(tensor, "a", tg.Truncation(tol=0.02)).rank == 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_split_at_any_scale(scale):
    tensor = tensor_of(np.random.default_rng(0), "fermions", 4)
    split = tg.factor(tensor * scale, [0, 1], tg.Truncation(tol=1e-6))
    assert (tg.contract(split.left, split.right) / scale - tensor).norm() < 1e-12


def test_a_copy_joins_the_original():
    tensor = tensor_of(np.random.default_rng(1), "fermions", 3)
    assert (pickle.loads(pickle.dumps(tensor)) - tensor).norm() == 0


def test_what_does_not_fit_is_named():
    space = tg.Space({"N": [0, 1]}, odd=[False, True])
    with pytest.raises(tg.ChargeError, match=r"entry \(1, 0\).*'N': 1"):
        tg.ChargedTensor([[1, 0], [1e-9, 0]], {"a": space, "b": space.dual})
    matrix = tg.ChargedTensor(np.eye(2), {"a": space, "b": space.dual})
    with pytest.raises(tg.ChargeError, match="'a' has the same space"):
        tg.contract(matrix, matrix.rename({"b": "c"}))
    with pytest.raises(tg.ChargeError, match="'a' is a hyperedge"):
        tg.contract(matrix, matrix.conj(), output="a")
    with pytest.raises(tg.ChargeError, match="to_dense"):
        matrix.data  # noqa: B018
    odd = tg.ChargedTensor([0, 1], {"a": space})
    with pytest.raises(ValueError, match="same label"):
        tg.contract(odd, odd.rename({"a": "b"}))
