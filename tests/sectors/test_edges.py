"""Charged tensors at their edges: scalars, zeros, legs of one state, bad input and back ends."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tngraph as tg
from tests.sectors import graded
from tests.sectors.graded import KINDS, random_space, random_tensor

MODE = tg.Space({"N": [0, 1]}, odd=[False, True])
SQUARE = {"a": MODE, "b": MODE.dual}


@settings(max_examples=max(settings().max_examples // 2, 1))
@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from("fdD"), st.integers(1, 3))
def test_the_legs_operations(backend, seed, kind, dtype, most):
    """With `most` = 1, every leg has one state."""
    random = np.random.default_rng(seed)
    spaces = [random_space(random, kind, most) for _ in range(4)]
    legs = {at: space.dual if random.random() < 0.5 else space for at, space in enumerate(spaces)}
    on_host = random_tensor(random, legs, dtype)
    tensor, array = on_host.to(backend), np.asarray(on_host)
    order = random.permutation(4).tolist()
    moved = graded.value([on_host], order)
    found = backend.to_host(tensor.matrix(order[:2] + order[2:]))
    assert_array_equal(found.ravel(), moved.ravel())
    fused = tensor.fuse({"x": order[:2], "y": order[2:3]})
    back = fused.unfuse("x", {at: legs[at] for at in order[:2]}).rename({"y": order[2]})
    doubled = tensor.direct_sum(tensor.transpose(order), order[:2])
    again = tg.ChargedTensor(tensor.to_dense().data, legs)
    for same in (back.transpose(range(4)), tensor.conj().conj(), again, (tensor + tensor) / 2):
        assert (same.backend, same.dtype) == (backend, dtype)
        assert_array_equal(np.asarray(same), array)
    assert_array_equal(
        np.asarray(doubled),
        tg.Tensor(array, range(4)).direct_sum(tg.Tensor(array, range(4)), order[:2]).data,
    )
    for state in np.flatnonzero(~legs[2].odd):
        assert_array_equal(np.asarray(tensor.select({2: state, "other": 0})), array[:, :, state])
    assert_allclose(
        tg.contract(*tg.factor(tensor, order[:2])[:2]).transpose(range(4)), array, atol=1e-5
    )


def test_scalars(backend):
    two, matrix = (
        tg.ChargedTensor(2, {}).to(backend),
        tg.ChargedTensor(np.eye(2), SQUARE).to(backend),
    )
    assert float(two) == 2 == two.conj().norm() and repr(two) == "ChargedTensor(2.0)"
    assert tg.Network([two, two, tg.Tensor(3).to(backend)]).contract().item() == 12
    assert tg.Network([two, two]).gradients()[0].item() == 2
    square = tg.contract(matrix, matrix.twisted("b").conj())
    assert_array_equal(np.asarray(tg.contract(square, matrix)), 2 * np.eye(2))


def test_a_tensor_that_its_charge_allows_no_entry(backend):
    creator = tg.ChargedTensor([[0, 0], [1, 0]], SQUARE).to(backend)
    second = creator.rename({"a": "b", "b": "c"}).labelled(10**6)
    network = tg.Network([creator, second])
    empty = network.contract()
    assert (empty.entries, empty.charge, empty.norm()) == (0, {"N": 2}, 0)
    for same in (
        empty.conj(),
        empty.transpose("c a"),
        empty + empty,
        empty.to_dense(),
        network.simplify().contract(),
    ):
        assert_array_equal(np.asarray(same), np.zeros((2, 2)))
    assert empty.fuse({"x": "a c"}).shape == (4,) and empty.select({"a": 0, "c": 0}).item() == 0
    assert empty.direct_sum(empty, "a").shape == (4, 2) and network.contract_scaled()[1] == 0
    assert (
        network.gradients()[0].norm()
        == 0
        == tg.Network([empty.rename({"c": "a"})]).contract().item()
    )
    with pytest.raises(ValueError, match="allow no entry"):
        tg.factor(empty, "a")


def test_zeros():
    zero, creator = (
        tg.ChargedTensor(np.zeros((2, 2)), SQUARE),
        tg.ChargedTensor([[0, 0], [1, 0]], SQUARE),
    )
    assert zero.charge == {"N": 0} and tg.factor(zero, "a").rank == 1
    with pytest.raises(
        tg.ChargeError, match=r"an even one of \{'N': 0\}, and an odd one of \{'N': 1\}"
    ):
        zero + creator
    assert (tg.ChargedTensor(np.zeros((2, 2)), SQUARE, {"N": 1}) + creator).norm() == 1


def test_a_vector_with_gaps(backend):
    tensor = tg.ChargedTensor(np.eye(2), SQUARE).to(backend)
    vector = backend.from_host(np.array([1.0, 9, 2, 9]))[::2]
    assert tensor.with_vector(vector).to("numpy").transpose("b a").norm() == pytest.approx(5**0.5)
    assert_array_equal(backend.to_host(tg.bind(tensor, output="a b")(vector)), [1, 2])


def test_bad_input_is_named():
    tensor = tg.ChargedTensor(np.eye(2), SQUARE)
    spin = tg.Space({"Sz": [0.5, -0.5]})
    foreign = tg.ChargedTensor(np.eye(2), {"a": spin, "b": spin.dual})
    for message, call in {
        "legs must map": lambda: tg.ChargedTensor(np.eye(2), "a b"),
        "'b' needs a Space": lambda: tg.ChargedTensor(np.eye(2), {"a": MODE, "b": 2.0}),
        "'b' has 2 states, but its axis 3": lambda: tg.ChargedTensor(np.eye(2, 3), SQUARE),
        "has the charge": lambda: tg.ChargedTensor.random(SQUARE, charge={"N": 2}),
        "no charge 'Sz'": lambda: tg.ChargedTensor.random(SQUARE, charge={"Sz": 0}),
        "not float16": lambda: tg.ChargedTensor.random(SQUARE, "float16"),
        "not int64": lambda: tensor.to(dtype=int),
        "not object": lambda: tensor * Fraction(1, 2),
        "unsupported|ufunc|dense": lambda: tensor / [[1], [2]],
        "holds 2 entries, not 4": lambda: tensor.with_vector(np.ones(4)),
        "a label is an integer": lambda: tensor.labelled(0),
        "state 1 of index 'a' is odd": lambda: tensor.select({"a": 1}),
        "no value 2": lambda: tensor.select({"a": 2}),
        "groups of distinct indices": lambda: tensor.fuse({"x": "a c"}),
        "was not fused from": lambda: tensor.unfuse("a", {}),
        "is not one of": lambda: tensor.direct_sum(tensor, "c"),
        "different charges or moduli": lambda: tensor.direct_sum(foreign, "a b"),
        "a ket's on one tensor": lambda: tensor.direct_sum(tensor.conj(), "a"),
        "cannot add: index 'a' has 2 states with N": lambda: tensor + tensor.conj(),
        "the other has none": lambda: tensor + tensor.to_dense(),
        "is not an order": lambda: tensor.matrix("c"),
        "give Tensors": lambda: tg.contract(tensor, np.eye(2)),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_any_array_is_made_fit_for_a_buffer():
    space = tg.Space({"N": np.arange(6) % 2})
    tensor = tg.ChargedTensor.random({"a": space, "b": space.dual})
    numbers = np.arange(tensor.entries, dtype=float)
    assert tensor.with_buffer(numbers).buffer is numbers
    awkward = [numbers.repeat(2)[::2], numbers[::-1], np.broadcast_to(1.0, numbers.shape)]
    for array in [*awkward, *[numbers.astype(dtype) for dtype in ("i2", "f2", ">f8")]]:
        expected = np.asarray(tensor.with_buffer(np.array(array, float))).T
        assert_array_equal(tensor.with_buffer(array).transpose("b a"), expected)
        stack = tg.stacked(tensor, array[None], "k")
        assert_array_equal(stack.transpose("k b a"), [expected])
    with pytest.raises(ValueError, match="holds 18 entries, not 17"):
        tensor.with_buffer(numbers[1:])
    with pytest.raises(TypeError, match="holds object"):
        tensor.with_buffer(numbers.astype(object))
    for shape in (2, 19), (18,), (0, 18):
        with pytest.raises(ValueError, match=r"arrays of shape \(18,\)"):
            tg.stacked(tensor, np.zeros(shape), "k")


def test_a_tracked_buffer_stays_the_leaf_that_it_is():
    leaf = pytest.importorskip("torch").ones(2, requires_grad=True)
    space = tg.Space({"N": [0, 1]})
    assert tg.ChargedTensor.random({"a": space, "b": space.dual}).with_buffer(leaf).buffer is leaf


def test_a_labelled_adjoint_is_the_plain_one():
    mode = tg.Space({}, odd=[0, 1])
    matrix = np.array([[0, 2j], [3, 0]])
    odd = tg.ChargedTensor(matrix, {"out": mode, "in": mode.dual})
    adjoint = odd.conj().rename({"out": "in", "in": "out"}).transpose("out in")
    assert_array_equal(adjoint.labelled(1), matrix.conj().T)
    assert_array_equal(odd + adjoint.labelled(1), matrix + matrix.conj().T)
    assert_array_equal(odd.conj().conj().labelled(1), matrix)
    with pytest.raises(tg.ChargeError, match="the adjoint of one"):
        odd + adjoint


@pytest.mark.parametrize("columns", [2, 12])
def test_a_split_is_widened_by_any_directions_on_its_spaces(columns):
    def tensor(rows, name, size, dtype=float):
        ket, bra = (tg.Space({"N": np.arange(count) % 2}) for count in (rows, size))
        return tg.ChargedTensor.random({"a": ket, name: bra.dual}, dtype, size)

    whole, more = tensor(8, "b", 2), tensor(8, "k", columns, complex)
    split = tg.factor(whole, "a")
    wider = split.widened(more)
    basis = np.asarray(wider.left)
    assert_allclose(basis @ basis.conj().T @ np.asarray(more), more, atol=1e-13)
    assert_allclose(basis @ np.asarray(wider.right), whole, atol=1e-13)
    assert_allclose(np.asarray(split.widened(more, 0).left), split.left)
    with pytest.raises(ValueError, match="at least 0"):
        split.widened(more, -1)
    with pytest.raises(tg.ChargeError, match="the split's spaces"):
        split.widened(tensor(200, "k", 2))
