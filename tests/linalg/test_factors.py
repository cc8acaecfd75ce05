import numpy as np
import pytest

import tngraph as tg
from tests.oracles import values
from tngraph.linalg.bases import Bases

DTYPES = ["float64", "complex128", "float32", "complex64"]


def conditioned(shape, dtype, decades):
    side = min(shape)
    u, v = (np.linalg.qr(values((length, side), dtype, length + 1))[0] for length in shape)
    return (u * np.geomspace(1, 10.0**-decades, side) @ v.T).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (50, 25), (130, 60), (60, 130), (300, 270)])
def test_bases_are_orthonormal_at_any_condition(dtype, shape):
    eps, lengths = np.finfo(dtype).eps, np.geomspace(1, 1e-12, shape[1]).astype(dtype)
    for decades in (0, 0.6, 1.2, 2, 4, 20):
        plain = conditioned(shape, dtype, decades)
        for matrix in (plain, np.asfortranarray(plain), plain * lengths, plain * lengths**2):
            before, columns = matrix.copy(), np.linalg.norm(matrix.astype(complex), axis=0)
            for q, r in (Bases().qr(matrix), tg.linalg.qr(matrix)[:2]):
                assert q.dtype == r.dtype == matrix.dtype
                assert abs(q.conj().T @ q - np.eye(min(shape))).max() < 200 * eps
                assert (abs(q @ r - matrix) <= 200 * eps * columns).all()
            assert not np.tril(r, -1).any()
            # The triangle alone gives the length of any mixture of the columns.
            weakest = np.linalg.svd(plain)[2][-1].conj()
            found = np.linalg.norm(Bases().triangle(matrix) @ weakest)
            assert abs(found - np.linalg.norm(matrix @ weakest)) < 200 * eps
            np.testing.assert_array_equal(matrix, before)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(70, 90), (90, 70), (64, 64)])
@pytest.mark.parametrize("order", "CF")
def test_a_large_truncation_is_the_best(dtype, shape, order):
    matrix = np.asarray(values(shape, dtype), order=order)
    u, spectrum, vh = np.linalg.svd(matrix.astype(complex), full_matrices=False)
    for rank in (1, 30, min(shape) - 1):
        left, right, *_ = tg.linalg.truncated_svd(matrix, rank)
        best = u[:, :rank] * spectrum[:rank] @ vh[:rank]
        np.testing.assert_allclose(left @ right, best, atol=3e4 * np.finfo(dtype).eps)
