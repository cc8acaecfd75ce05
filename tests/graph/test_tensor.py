import math

import numpy as np
import pytest

import tngraph as tg

STORED = [
    (True, "bool"),
    (-128, "int8"),
    (255, "uint8"),
    (2**62, "int64"),
    (60_000, "float16"),
    (2.0**-24, "float16"),
    (3e38, "float32"),
    (1e-44, "float32"),
    (3e38 + 3e38j, "complex64"),
    (1e300, "float64"),
    (1e-320, "float64"),
    (1e-170j, "complex128"),
    (0, "float64"),
]


@pytest.mark.parametrize(("value", "dtype"), STORED)
def test_a_norm_does_not_depend_on_the_storage(backend, value, dtype):
    array = np.full((3, 3), value, dtype)
    found = tg.Tensor(array, "i j").to(backend).norm()
    assert type(found) is float
    assert found == pytest.approx(3 * abs(array[0, 0].item()), rel=1e-7, abs=0)


def test_norms_at_the_edges():
    assert tg.Tensor(np.zeros((0, 2)), "i j").norm() == 0
    assert tg.Tensor(-3).norm() == 3
    assert tg.Tensor([1, math.inf], "i").norm() == math.inf
    assert math.isnan(tg.Tensor([1, math.nan], "i").norm())
    with pytest.raises(OverflowError):
        tg.Tensor([1.5e308] * 2, "i").norm()


@pytest.mark.parametrize(("value", "dtype"), [*STORED[:3], STORED[4]])
def test_arithmetic_does_not_wrap(backend, value, dtype):
    tensor = tg.Tensor(np.full(1, value, dtype), "i").to(backend)
    assert (tensor + tensor).item() == (2 * tensor).item() == 2 * value
    assert (tensor - tensor * 3).item() == -2 * value
    assert (tensor * 0.1).item() == pytest.approx(value / 10, 1e-7 if dtype == "float16" else 1e-15)
    assert (tensor / 0.5).item() == 2 * value


@pytest.mark.parametrize("value", [1, True, np.True_, np.array(True), np.uint8(1), np.array(1)])
def test_a_selection_takes_integers_and_booleans(backend, value):
    tensor = tg.Tensor([[1, 2], [3, 4]], "i j").to(backend)
    assert np.asarray(tensor.select({"j": value})).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("value", "error"),
    [(2, ValueError), (-1, ValueError), (0.5, TypeError), ("1", TypeError), ([1], TypeError)],
)
def test_a_bad_selection_names_its_index(value, error):
    with pytest.raises(error, match="index 'j'"):
        tg.Tensor([[1, 2], [3, 4]], "i j").select({"j": value})


def test_leg_operations(backend):
    tensor = tg.Tensor.random({"a": 2, "b": 3, "c": 4}, complex)
    x, tensor = tensor.data, tensor.to(backend)
    fused = tensor.fuse({"n": "c a"})
    assert fused.indices == ("b", "n")
    np.testing.assert_array_equal(fused, x.transpose(1, 2, 0).reshape(3, 8))
    np.testing.assert_array_equal(fused.unfuse("n", {"c": 4, "a": 2}).transpose("a b c"), x)
    np.testing.assert_array_equal(tensor.with_vector(2 * tensor.vector()), 2 * x)
    gram = tg.contract(tensor.adjoint(["b"]), tensor, output=[tg.primed("b"), "b"])
    np.testing.assert_allclose(gram, np.einsum("abc,adc->bd", x.conj(), x))
    other = tg.Tensor.random({"c": 1, "b": 3, "a": 5})
    blocks = np.zeros((7, 3, 5), complex)
    blocks[:2, :, :4], blocks[2:, :, 4:] = x, other.data.T
    np.testing.assert_array_equal(tensor.direct_sum(other.to(backend), "a c"), blocks)
    for call in (
        lambda: tensor.fuse({"n": "a a"}),
        lambda: tensor.fuse({"n": "a", "m": "a b"}),
        lambda: tensor.fuse({"n": "a z"}),
        lambda: tensor.fuse({"c": "a b"}),
        lambda: tensor.unfuse("c", {"p": 3}),
        lambda: tensor.direct_sum(other.to(backend), "a"),
    ):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize(
    ("rule", "rank"),
    [
        ({}, 4),
        ({"max_bond": 3}, 3),
        ({"tol": 0.05}, 2),
        ({"floor": 0.5}, 2),
        ({"floor": 99}, 1),
        ({"floor": 0.5, "spare": 1}, 3),
        ({"max_bond": 5, "spare": 5}, 5),
    ],
)
def test_the_truncation_rule_reports_its_error(backend, rule, rank):
    spectrum, random = np.array([8, 2, 0.1, 0.01, 0, 0]), np.random.default_rng(0)
    u, v = (np.linalg.qr(random.standard_normal((side, 6)))[0] for side in (6, 9))
    tensor = tg.Tensor(u * spectrum @ v.T, "i j").to(backend)
    split = tg.factor(tensor, "i", tg.Truncation(**rule))
    lost = (tg.contract(split.left, split.right) - tensor).norm()
    assert split.rank == rank
    assert lost == pytest.approx(np.linalg.norm(spectrum[rank:]), abs=1e-12)
    assert split.error == pytest.approx(lost / tensor.norm(), abs=1e-12)
