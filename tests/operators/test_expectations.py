"""Many expectations from one operator's derivatives, against Jordan-Wigner matrices."""

from itertools import combinations

import numpy as np
import pytest

from tests.operators.graded import (
    SHAPES,
    SITES,
    cuts_towards,
    dense,
    jordan_wigner,
    matrix_of,
    operator_of,
    random_terms,
    tree_of,
    widths,
)
from tngraph.operators.expectations import Expectations
from tngraph.sectors.sparse import Sparse


def derivatives(cores, core, density, spaces):
    """The contraction is linear in each core, so a derivative has one entry in its place."""
    others = [dense(other.legs, other.sparse) for other in cores if other is not core]
    found = []
    for state in core.sparse.states:
        unit = dense(core.legs, Sparse(core.sparse.spaces, state[None], np.ones(1)))
        found.append(np.sum(density * matrix_of([unit, *others], spaces)))
    return np.array(found)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["fermions", "parity", "mixed"])
def test_derivatives_give_each_term(kind, shape):
    random = np.random.default_rng(SHAPES.index(shape))
    terms, spaces = random_terms(random, kind, 25, 4, is_complex=kind == "mixed")
    terms += [(2.0, factors) for _, factors in terms[:5]]
    nodes, flux = tree_of(random, shape, list(spaces)), int(kind == "parity")
    measure = Expectations(*operator_of(terms, spaces), nodes, flux)
    cores = [core for cut in cuts_towards(measure, nodes, 0) for core in cut.cores]
    assert set(cores) == set(measure.cores)
    matrices = [jordan_wigner([term], spaces, flux) for term in terms]
    density = random.normal(size=matrices[0].shape) + 1j * random.normal(size=matrices[0].shape)
    found = measure.values({core: derivatives(cores, core, density, spaces) for core in cores})
    np.testing.assert_allclose(found, [np.sum(density * m) for m in matrices], atol=1e-12)


def test_a_two_particle_density_matrix_takes_quadratically_many_channels():
    size, lower, raising = 12, np.eye(2, k=1), np.eye(2, k=-1)
    terms = [
        (1, {site: raising if site in raised else lower for site in four})
        for four in combinations(range(size), 4)
        for raised in combinations(four, 2)
    ]
    spaces = dict.fromkeys(range(size), SITES["fermions"][0])
    nodes = tree_of(None, "chain", spaces)
    measure = Expectations(*operator_of(terms, spaces), nodes)
    assert max(widths(cuts_towards(measure, nodes, 0))) <= size**2 // 2 + size + 2
    assert measure.readout.shape[0] == len(terms)
    with pytest.raises(ValueError, match="compiled for"):
        measure.join([measure.leaf(0), measure.leaf(5)])


def test_products_that_vanish_by_charge():
    spaces = dict.fromkeys(range(2), SITES["fermions"][0])
    operator = operator_of([(1, {0: np.eye(2, k=1)})], spaces)
    measure = Expectations(*operator, tree_of(None, "chain", spaces))
    ones = {core: np.ones(len(core.sparse.values)) for core in measure.cores}
    assert measure.values(ones).tolist() == [0]
