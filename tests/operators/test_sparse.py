"""Sparse graded tensors, against dense ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.operators.graded import SITES, dense
from tngraph.sectors.sparse import Sparse

SPACES = [own for space in SITES["parity"] for own in (space, space.dual)]
LEGS = st.lists(st.sampled_from(SPACES), min_size=1, max_size=4)


def random_sparse(random, spaces):
    states = random.permutation(np.argwhere(random.random([s.size for s in spaces]) < 0.6))
    return Sparse(tuple(spaces), states, random.normal(size=len(states)))


@given(LEGS, st.integers(0, 1000))
def test_transposition(spaces, seed):
    random = np.random.default_rng(seed)
    sparse, axes = random_sparse(random, spaces), random.permutation(len(spaces)).tolist()
    expected = dense(range(len(spaces)), sparse).transposed(axes)
    np.testing.assert_array_equal(dense(axes, sparse.transposed(axes)).array, expected.array)


@given(LEGS, LEGS, st.integers(0, 1000))
def test_contraction(ours, theirs, seed):
    random = np.random.default_rng(seed)
    axis, other_axis = random.integers(len(ours)), random.integers(len(theirs) + 1)
    theirs = [*theirs[:other_axis], ours[axis].dual, *theirs[other_axis:]]
    left, right = random_sparse(random, ours), random_sparse(random, theirs)
    names = [axis if at == other_axis else 10 + at for at in range(len(theirs))]
    expected = dense(range(len(ours)), left).times(dense(names, right))
    found = dense(expected.legs, left.contracted(axis, right, other_axis))
    np.testing.assert_allclose(found.array, expected.array, atol=1e-14)


def test_bad_axes_are_refused():
    sparse = random_sparse(np.random.default_rng(0), SPACES[:2])
    with pytest.raises(ValueError, match="no order"):
        sparse.transposed([0, 0])
    with pytest.raises(ValueError, match="dual space"):
        sparse.contracted(0, sparse, 0)
