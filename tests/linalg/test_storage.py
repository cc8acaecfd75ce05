"""Results do not depend on an array's storage dtype, or on its scale."""

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, host, values


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float16"])
def test_narrow_dtypes(backend, dtype):
    stored = (np.outer(abs(values(40, int)), abs(values(50, int, 1))) * 14).astype(dtype)
    plain, matrix = stored.astype(float), backend.from_host(stored)
    tol = 1e-5 if dtype == "float16" else 1e-12
    assert tg.linalg.dot(matrix, matrix) == pytest.approx((plain**2).sum(), tol)
    for factors in (tg.linalg.qr(matrix), tg.linalg.truncated_svd(matrix)):
        assert_close(factors.left @ factors.right, plain, tol)
    assert tg.linalg.leading_svd(matrix, 1)[1] == pytest.approx(np.linalg.norm(plain, 2), tol)
    assert_close(tg.linalg.conjugate_gradient(lambda x: 4 * x, matrix), plain / 4, tol)
    assert tg.linalg.lanczos(lambda x: 4 * x, matrix)[0] == pytest.approx(4, tol)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_solvers_at_any_scale(backend, scale):
    diagonal = np.array([1.0, 2.0, 5.0])
    weights, vector = backend.from_host(diagonal), backend.from_host(np.full(3, scale))
    solution = tg.linalg.conjugate_gradient(lambda x: weights * x, vector)
    np.testing.assert_allclose(host(solution), scale / diagonal)
    assert tg.linalg.lanczos(lambda x: weights * x, vector)[0] == pytest.approx(1)
