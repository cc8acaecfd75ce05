"""The factorisations of hard sectors, against NumPy's SVD."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

import tngraph as tg
from tngraph.graph.factoring import singular_values


def with_values(random, shape, values):
    left, right = (np.linalg.qr(random.standard_normal((n, min(shape))))[0] for n in shape)
    return left * values @ right.T


def bidiagonal(random, shape):
    """With zeros on both diagonals, and entries of all sizes."""
    entries = random.choice([0, 1, 1, -1, 1e-8, 1e-17, 1e-150], shape)
    return np.triu(np.tril(entries, random.integers(2)), -random.integers(2))


KINDS = {
    "random": lambda r, s: r.standard_normal(s),
    "graded": lambda r, s: with_values(r, s, np.logspace(0, -20, min(s))),
    "graded rows": lambda r, s: r.standard_normal(s) * np.logspace(-30, 0, s[0])[:, None],
    "deficient": lambda r, s: with_values(r, s, np.arange(min(s)) % 3 == 0),
    "degenerate": lambda r, s: with_values(r, s, r.choice([1, 0.5, 1e-9], min(s))),
    "clustered": lambda r, s: with_values(r, s, 1 + 1e-14 * np.arange(min(s))),
    "sparse": lambda r, s: 1.0 * (r.random(s) < 2 / max(s)),
    "bidiagonal": bidiagonal,
    "ones": lambda _, s: np.ones(s),
    "identity": lambda _, s: np.eye(*s),
    "zero": lambda _, s: np.zeros(s),
}


def as_tensor(sectors):
    sizes = np.array([sector.shape for sector in sectors]).T
    rows, columns = (tg.Space({"N": np.repeat(np.arange(len(own)), own)}) for own in sizes)
    return tg.ChargedTensor(block_diag(*sectors), {"a": rows, "b": columns.dual}, {"N": 0})


def checked_loss(tensor, split):
    left, right = np.asarray(split.left), np.asarray(split.right)
    assert abs(left.conj().T @ left - np.eye(split.rank)).max() < 1e-14
    return np.linalg.norm(left @ right - np.asarray(tensor))


def check(sectors):
    tensor, exact = as_tensor(sectors), [np.linalg.svd(s, compute_uv=False) for s in sectors]
    values = np.sort(np.concatenate(exact))[::-1]
    norm = np.linalg.norm(values)
    assert checked_loss(tensor, tg.factor(tensor, ["a"], tg.linalg.qr)) <= 1e-14 * norm

    whole = tg.factor(tensor, ["a"])
    assert abs(whole.values - values).max() <= 3e-14 * values[0]
    assert checked_loss(tensor, whole) <= (whole.error + 1e-14) * norm
    right = np.asarray(whole.right)
    assert abs(np.triu(right @ right.conj().T, 1)).max() <= 3e-14 * values[0] ** 2

    for truncation in tg.Truncation(tol=2e-7, spare=2), tg.Truncation(len(values) // 2 + 1):
        cut = truncation.split(tensor, ["a"])
        least = np.sum(values[cut.rank :] ** 2)
        assert abs(checked_loss(tensor, cut) ** 2 - least) <= 1e-14 * norm**2
        assert abs((cut.error * norm) ** 2 - least) <= 1e-14 * norm**2


@pytest.mark.parametrize("kind", KINDS)
def test_hard_sectors(kind):
    random = np.random.default_rng(0)
    shapes = (1, 1), (1, 9), (9, 1), (2, 2), (32, 32), (33, 31), (40, 97), (130, 65), (120, 104)
    check([KINDS[kind](random, shape) for shape in shapes])


@given(st.integers(0, 2**32), st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=4))
def test_any_sectors(seed, kinds):
    random = np.random.default_rng(seed)
    check([KINDS[kind](random, tuple(random.integers(1, 45, 2))) for kind in kinds])


def test_a_large_sector():
    check([np.random.default_rng(0).standard_normal((330, 320))])


@pytest.mark.parametrize("phase", [1, 1j])
def test_a_sector_that_is_left_to_lapack(phase):
    random = np.random.default_rng(0)
    check([phase * random.standard_normal(shape) for shape in [(3, 9000), (7, 5)]])


@pytest.mark.parametrize("shape", [(30, 25), (30, 10), (25, 30)])
def test_a_coarse_split_that_discards_nothing_is_exact(shape):
    tensor = as_tensor(
        [with_values(np.random.default_rng(0), shape, np.logspace(0, -6, min(shape)))]
    )
    assert checked_loss(tensor, tg.Truncation(tol=2e-7).split(tensor, ["a"])) < 1e-14


def test_a_sector_far_under_another_keeps_its_digits():
    large, small = np.random.default_rng(0).standard_normal((2, 9, 4))
    tensor = as_tensor([large, 1e-200 * small])
    exact = np.linalg.svd(small, compute_uv=False)
    np.testing.assert_allclose(1e200 * singular_values(tensor, ["a"])[4:], exact, 1e-13)
    split = tg.factor(tensor, ["a"], tg.linalg.qr)
    product = np.asarray(split.left) @ np.asarray(split.right)
    np.testing.assert_allclose(1e200 * product[9:, 4:], small, atol=1e-14)


def test_a_split_is_as_accurate_at_the_smallest_weights_of_a_sweep():
    random = np.random.default_rng(0)
    spectrum = np.logspace(0, -10, 90)
    tensor = as_tensor([with_values(random, (rows, 90), spectrum) for rows in (90, 110, 200)])
    cut, weights = tg.Truncation(tol=2e-7).split(tensor, ["a"]), spectrum.repeat(3) ** 2
    least = weights[cut.rank :].sum() / weights.sum()
    assert 2e-14 < least < 4.2e-14
    assert cut.error**2 == pytest.approx(least, rel=0.05, abs=0)
    assert checked_loss(tensor, cut) ** 2 / weights.sum() == pytest.approx(least, rel=0.01, abs=0)
