"""Krylov exponentials, against dense ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

import tngraph as tg


@given(
    st.integers(1, 80),
    st.sampled_from([0.0, 1e-9, -0.3, 20.0, 0.5j, -60j, 1 + 4j]),
    st.booleans(),
    st.booleans(),
    st.integers(3, 12),
)
def test_any_matrix(side, factor, is_hermitian, is_complex, digits):
    random = np.random.default_rng(side)
    matrix = random.normal(size=(side, side))
    matrix = (matrix + 1j * random.normal(size=matrix.shape) if is_complex else matrix) / side**0.5
    matrix = matrix + matrix.conj().T if is_hermitian else matrix
    start, tol = random.normal(size=side), 10.0**-digits
    found = tg.linalg.exponential(matrix.dot, start, factor, tol)
    expected = expm(factor * matrix) @ start
    error = np.linalg.norm(found.vector * np.exp(found.log_norm) - expected)
    assert error <= max(100 * tol, 1e-10) * np.linalg.norm(expected) and found.error <= tol
    assert np.iscomplexobj(found.vector) == (is_complex or bool(factor.imag))


def test_a_result_out_of_the_range_of_floats(backend):
    backend, levels = tg.get_backend(backend), np.linspace(1e3, 3e3, 50)
    matrix, start = backend.from_host(np.diag(levels)), backend.from_host(np.ones(50))
    found = tg.linalg.exponential(lambda vector: matrix @ vector, start, 1.0, 1e-10)
    assert found.log_norm == pytest.approx(3e3, abs=1e-8)
    assert np.allclose(backend.to_host(found.vector), np.eye(50)[-1])


def test_bad_input():
    with pytest.raises(ValueError, match="zero"):
        tg.linalg.exponential(lambda vector: vector, np.zeros(3), 1.0)
    with pytest.raises(ValueError, match="finite"):
        tg.linalg.exponential(lambda vector: vector, np.ones(3), np.nan)
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        tg.linalg.exponential(lambda vector: vector * np.nan, np.ones(3), 1.0)
