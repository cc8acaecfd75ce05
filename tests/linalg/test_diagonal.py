"""Davidson's method for one vector, against a dense eigensolver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tngraph.linalg import lanczos, preconditioned_lowest


def nearly_diagonal(size, coupling, dtype):
    random = np.random.default_rng(size)
    noise = random.standard_normal((size, size))
    if dtype is complex:
        noise = noise + 1j * random.standard_normal((size, size))
    matrix = np.diag(np.geomspace(1, 1000, size)) + coupling * (noise + noise.conj().T)
    return matrix, np.ones(size, dtype) / np.arange(1, size + 1)


def lowest(matrix, start, steps):
    return preconditioned_lowest(matrix.dot, start, matrix.diagonal().real.copy, steps)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("coupling", [0, 0.01, 100])
@pytest.mark.parametrize("size", [1, 2, 30])
def test_it_finds_the_lowest_pair(size, coupling, dtype):
    matrix, start = nearly_diagonal(size, coupling, dtype)
    value, vector = lowest(matrix, start, 40)
    assert_allclose(value, np.linalg.eigvalsh(matrix)[0], atol=1e-10)
    assert_allclose(matrix @ vector, value * vector, atol=1e-8)
    assert_allclose(np.linalg.norm(vector), 1)


def test_the_diagonal_saves_steps_and_no_value_is_too_low():
    matrix, start = nearly_diagonal(60, 0.01, float)
    least = np.linalg.eigvalsh(matrix)[0]
    errors = [
        value - least for value, _ in (lowest(matrix, start, 8), lanczos(matrix.dot, start, 8))
    ]
    assert 0 <= errors[0] < errors[1] / 10


def test_a_real_start_serves_a_complex_operator():
    matrix, start = nearly_diagonal(12, 1.0, complex)
    assert_allclose(lowest(matrix, start.real, 12)[0], np.linalg.eigvalsh(matrix)[0])


@pytest.mark.parametrize("seed", range(12))
def test_many_steps_from_a_converged_guess_stay_there(seed):
    random = np.random.default_rng(seed)
    noise = random.standard_normal((185, 185))
    matrix = np.diag(np.linspace(-130, -100, 185)) + 0.1 * (noise + noise.T)
    values, vectors = np.linalg.eigh(matrix)
    value, vector = lowest(matrix, vectors[:, 0] + 1e-11 * random.standard_normal(185), 40)
    assert_allclose([value, vector @ matrix @ vector], values[0], rtol=0, atol=1e-10)


def test_a_zero_start_is_refused():
    with pytest.raises(ValueError, match="start vector is zero"):
        lowest(np.eye(3), np.zeros(3), 3)
