"""Sparse graded cores, against Jordan-Wigner matrices."""

from functools import reduce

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
    regrouped,
    tree_of,
)
from tngraph.operators.cores import Cores
from tngraph.operators.resolved import Resolution


def check(cuts, expected, spaces, flux=0):
    cores = [core for cut in cuts for core in cut.cores]
    found = matrix_of([dense(core.legs, core.sparse) for core in cores], spaces)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12 * abs(expected).max())
    fluxes = []
    for sparse in (core.sparse for core in cores):
        codes = [s.codes[own] for s, own in zip(sparse.spaces, sparse.states.T, strict=True)]
        fluxes += set(reduce(sparse.spaces[0].symmetry.add, codes).tolist()) - {0}
    assert fluxes == ([flux] if flux and expected.any() else [])


def check_random(seed, kind, shape, regroupings):
    random = np.random.default_rng(seed)
    terms, spaces = random_terms(random, kind, random.integers(40), 5, seed % 3 == 0)
    operator, nodes = operator_of(terms, spaces), tree_of(random, shape, list(spaces))
    flux = int(random.choice(Resolution(*operator).total_codes() or [0])) if seed % 2 else 0
    cores, expected = Cores(*operator, nodes, flux), jordan_wigner(terms, spaces, flux)
    for _ in range(2):
        check(cuts_towards(cores, nodes, random.integers(len(nodes))), expected, spaces, flux)
    for _ in range(regroupings if len(nodes) > 1 else 0):
        cuts = cuts_towards(cores, nodes, regrouped(random, nodes)[0])
    if regroupings and len(nodes) > 1:
        check(cuts, expected, spaces, flux)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", SITES)
def test_cores_contract_to_the_operator(kind, shape):
    start = 10 * SHAPES.index(shape) + 100 * list(SITES).index(kind)
    for seed in start, start + 1:
        check_random(seed, kind, shape, regroupings=8)
