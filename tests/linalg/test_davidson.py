import numpy as np
import pytest

import tngraph as tg
from tests.oracles import values


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("size", [3, 40, 400])
@pytest.mark.parametrize("start", ["one", "equal", "eigenvectors"])
def test_a_degenerate_level_is_found_whole(backend, dtype, size, start):
    spectrum = np.r_[-5, -5, -5, -4, np.linspace(0, 1, 396)][:size]
    vectors = np.linalg.qr(values((size, size), dtype)).Q
    matrix = vectors * spectrum @ vectors.conj().T
    guess = values((1, size), dtype, 1)
    starts = {"one": guess, "equal": guess.repeat(4, 0), "eigenvectors": vectors.T[-4:]}[start]
    transposed = backend.from_host(matrix.T.copy())
    found, states = tg.linalg.davidson(
        lambda rows: rows @ transposed, backend.from_host(starts.copy()), 4, 16
    )
    states = backend.to_host(states)
    assert np.allclose(found, spectrum[:4], atol=1e-10)
    assert np.allclose(states @ matrix.T, found[:, None] * states, atol=1e-6)
    assert np.allclose(states.conj() @ states.T, np.eye(len(found)), atol=1e-10)


@pytest.mark.parametrize("levels", [1, 2, 5])
def test_no_value_is_under_the_true_one_after_a_breakdown(levels):
    spectrum = np.resize(np.arange(1.0, levels + 1), 600)
    found, _ = tg.linalg.davidson(lambda rows: rows * spectrum, np.eye(3, 600), 3, 30)
    assert np.allclose(found, 1, rtol=1e-12)


@pytest.mark.parametrize("size", [20, 200])
def test_a_real_start_under_a_complex_operator(backend, size):
    random = np.random.default_rng(0)
    noise = random.standard_normal((size, size)) + 1j * random.standard_normal((size, size))
    matrix = np.diag([1.0, *np.linspace(4, 5, size - 1)]) + (noise + noise.conj().T) / size
    least, held = np.linalg.eigvalsh(matrix)[0], backend.from_host(matrix.T.copy())
    start = backend.from_host(np.ones(size))

    def apply(arrays):
        return (arrays + 0j) @ held

    (value,), (vector,) = tg.linalg.davidson(apply, start.reshape(1, -1), 1, 20)
    for found, state in (value, vector), tg.linalg.lanczos(apply, start):
        assert found == pytest.approx(least)
        assert np.allclose(matrix @ backend.to_host(state), least * backend.to_host(state))
    solution = tg.linalg.conjugate_gradient(apply, start, 40)
    assert np.allclose(matrix @ backend.to_host(solution), 1)
