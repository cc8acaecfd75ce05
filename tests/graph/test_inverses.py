import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, values


def low_rank(spectrum, shape, dtype=float):
    u, v = (np.linalg.qr(values((n, len(spectrum)), dtype, n))[0] for n in shape)
    return (u * spectrum @ v.T).astype(dtype)


@pytest.mark.parametrize("kind", [tg.Truncation, tg.RandomisedSVD])
@pytest.mark.parametrize(
    ("dtype", "scale"), [(float, 1e-250), (complex, 1e250), (complex, 1), (np.float32, 1)]
)
def test_the_pseudo_inverse_and_the_error(kind, dtype, scale, backend):
    matrix = low_rank([4, 3, 2, 1], (60, 70), dtype)
    tensor = tg.Tensor((matrix * scale).reshape(6, 10, 7, 10), "a b c d").to(backend)
    split = tg.factor(tensor, "a b", kind(3))
    assert split.error == pytest.approx(30**-0.5, 1e-4)
    inverse = tg.contract(*tg.inverse_factors(split), output="c d a b")
    assert_close(inverse.matrix("c d") * scale, np.linalg.pinv(matrix, 0.4))


@pytest.mark.parametrize("rank", [None, 4, 1000])
def test_noise_is_not_inverted(rank):
    split = tg.factor(
        tg.Tensor(low_rank([1, 1e-6], (50, 60)), "a b"), "a", tg.RandomisedSVD(rank, 1e-9)
    )
    assert split.rank == 2 and split.error < 1e-7


@pytest.mark.parametrize("kind", [tg.Truncation, tg.RandomisedSVD])
def test_zeros_give_zeros(kind):
    split = tg.factor(tg.Tensor(np.zeros((40, 40)), "a b"), "a", kind(1))
    assert_close(tg.contract(*tg.inverse_factors(split)), np.zeros((40, 40)))


def test_other_splits_are_refused():
    with pytest.raises(ValueError, match="singular values"):
        tg.inverse_factors(tg.factor(tg.Tensor(np.eye(2), "a b"), "a", tg.linalg.qr))
    with pytest.raises(ValueError, match="max_bond"):
        tg.RandomisedSVD(0)


def test_autograd_is_refused():
    tensor = tg.Tensor(pytest.importorskip("torch").eye(2).requires_grad_(), "a b")
    with pytest.raises(tg.linalg.GradientError):
        tg.inverse_factors(tg.factor(tensor, "a"))
    with pytest.raises(tg.linalg.GradientError):
        tg.factor(tensor, "a", tg.RandomisedSVD())
