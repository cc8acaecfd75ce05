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
