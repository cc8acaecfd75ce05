"""Sparse graded cores, against Jordan-Wigner matrices."""

from functools import reduce
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    widths,
)
from tngraph.graph.tensor import Bond, primed
from tngraph.operators.cores import Cores
from tngraph.operators.resolved import Resolution
from tngraph.sectors.space import Space

SPIN, MODE = SITES["spins"][0], SITES["fermions"][0]
X, Y, Z = np.array([[0, 1.0], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1.0, -1])
LOWER, RAISE = np.eye(2, k=1), np.eye(2, k=-1)


def heisenberg(size, coupling, reach=None):
    pairs = [(i, j) for i in range(size) for j in range(i + 1, size)[:reach]]
    terms = [(coupling(i, j), {i: m, j: m}) for i, j in pairs for m in (X, Y, Z)]
    return terms, dict.fromkeys(range(size), SPIN)


def compiled(terms, spaces, shape="chain"):
    nodes = tree_of(None, shape, spaces)
    return Cores(*operator_of(terms, spaces), nodes), nodes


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


@given(st.integers(0, 2**32), st.sampled_from(list(SITES)), st.sampled_from(SHAPES))
def test_any_operator_survives_regrouping(seed, kind, shape):
    check_random(seed, kind, shape, regroupings=seed % 7)


@pytest.mark.parametrize("shape", ["chain", "balanced", "random"])
@pytest.mark.parametrize("kind", ["fermions", "clocks"])
def test_cuts_elsewhere_stay_true_after_a_regrouping(kind, shape):
    random = np.random.default_rng(1)
    terms, spaces = random_terms(random, kind, 60, 5)
    nodes = tree_of(random, shape, list(spaces))
    cores, expected = Cores(*operator_of(terms, spaces), nodes), jordan_wigner(terms, spaces)
    for _ in range(15):
        before, known = [list(legs) for legs in nodes], {}
        pair = regrouped(random, nodes)
        cuts_towards(cores, before, pair[0], known)
        known = {(node, up): cut for (node, up), cut in known.items() if node not in pair}
        for root in pair:
            check(cuts_towards(cores, nodes, root, known), expected, spaces)


def test_both_directions_share_cores_and_channels():
    cores, nodes = compiled(*heisenberg(6, lambda i, j: 1 + i, reach=1))
    left, right = cuts_towards(cores, nodes, 5), cuts_towards(cores, nodes, 0)
    assert [cut.cores for cut in left] == [cut.cores for cut in right[::-1]]
    assert [cut.index for cut in left[:-1]] == [cut.index for cut in right[-2::-1]]
    assert cuts_towards(cores, nodes, 5) == left
    assert widths(left) == [4, 5, 5, 5, 4]
    assert cores.dtype == float
    (core,) = left[2].cores
    assert set(core.legs) == {left[1].index, primed(2), 2, left[2].index}
    assert core.sparse.spaces[core.legs.index(primed(2))] is SPIN
    assert core.sparse.spaces[core.legs.index(left[2].index)].order is None
    assert cores.join([left[2], right[2]], closing=True).cores == ()
    assert cores.join([left[2]]).index is left[2].index


def test_identity_channels_stay_pure():
    random = np.random.default_rng(0)
    cores, nodes = compiled(*heisenberg(7, lambda i, j: 0.5 ** (j - i)))
    for _ in range(30):
        cuts = cuts_towards(cores, nodes, regrouped(random, nodes, keep_degrees=True)[0])
        for cut, core in [(c, core) for c in cuts if c.identity is not None for core in c.cores]:
            identities = {c.index: c.identity for c in cuts if not c.sites & ~cut.sites}
            array = dense(core.legs, core.sparse).array
            expected = np.zeros_like(array)
            bonds = tuple(identities.get(leg, slice(None)) for leg in core.legs)
            sites = sum(leg in range(7) for leg in core.legs)
            expected[bonds] = reduce(np.multiply.outer, [np.eye(2)] * sites, 1)
            axis = core.legs.index(cut.index)
            assert (array.take(cut.identity, axis) == expected.take(cut.identity, axis)).all()


def test_two_body_terms_take_quadratically_many_channels():
    random, size = np.random.default_rng(0), 14
    terms = [
        (random.normal(), {site: RAISE if site in raised else LOWER for site in four})
        for four in combinations(range(size), 4)
        for raised in combinations(four, 2)
    ]
    cores, nodes = compiled(terms, dict.fromkeys(range(size), MODE))
    half = size // 2
    assert max(widths(cuts_towards(cores, nodes, 0))) == 2 * half * (half - 1) + 2 * size + 2


@pytest.mark.parametrize(
    ("shape", "decay"), [("chain", 1), ("chain", 0.5), ("balanced", 1), ("star", 1)]
)
def test_couplings_of_rank_one_take_one_channel(shape, decay):
    cores, nodes = compiled(*heisenberg(16, lambda i, j: decay ** (j - i)), shape)
    cuts = cuts_towards(cores, nodes, 0)
    assert max(max(core.sparse.shape) for cut in cuts for core in cut.cores) == 5
    terms, spaces = heisenberg(6, lambda i, j: decay ** (j - i))
    check(cuts_towards(*compiled(terms, spaces, shape), 0), jordan_wigner(terms, spaces), spaces)


@pytest.mark.parametrize("weak", [1e-9, 1e-30, 1e-200])
def test_a_weak_coupling_stays_beside_strong_ones(weak):
    random, spaces = np.random.default_rng(0), dict.fromkeys(range(6), MODE)
    hops = dict.fromkeys(combinations(spaces, 2), 1.0)
    hops[1, 4] = weak
    hops |= {(0, j): weak * j for j in range(1, 6)}
    terms = [(weight, {i: RAISE, j: LOWER}) for (i, j), weight in hops.items()]
    cores, nodes = compiled(terms, spaces)
    for _ in range(2):
        cuts = cuts_towards(cores, nodes, 0)
        found = matrix_of([dense(c.legs, c.sparse) for cut in cuts for c in cut.cores], spaces)
        expected = jordan_wigner(terms, spaces)
        # The hops from site 0 are all weak. The one among strong hops is kept to their rounding.
        np.testing.assert_allclose(found[32:, :32], expected[32:, :32], rtol=1e-12, atol=0)
        np.testing.assert_allclose(found, expected, atol=1e-13, rtol=0)
        for _ in range(20):
            cuts_towards(cores, nodes, regrouped(random, nodes, keep_degrees=True)[0])


@pytest.mark.parametrize("decay", [1, 0.6])
def test_widths_do_not_creep(decay):
    random, (terms, spaces) = (
        np.random.default_rng(0),
        heisenberg(10, lambda i, j: decay ** (j - i)),
    )
    cores, nodes = compiled(terms, spaces, "balanced")
    for _ in range(300):
        cuts = cuts_towards(cores, nodes, regrouped(random, nodes, keep_degrees=True)[0])
    couplings = decay ** abs(np.subtract.outer(range(10), range(10)))
    for cut in cuts:
        inside = np.array([cut.sites >> site & 1 for site in range(10)], bool)
        for width in widths([cut]):
            assert width <= 2 + 3 * np.linalg.matrix_rank(couplings[inside][:, ~inside])


def test_a_hub_is_a_chain_of_small_cores():
    cores, nodes = compiled(*heisenberg(200, lambda i, j: 1, reach=1), "single")
    (cut,) = cuts_towards(cores, nodes, 0)
    assert max(len(core.sparse.values) for core in cut.cores) < 50


@pytest.mark.parametrize("terms", [[], [(2.5, {})], [(1, {1: X})], [(1j, {2: Z})]])
@pytest.mark.parametrize("shape", SHAPES)
def test_trivial_operators(terms, shape):
    spaces = dict.fromkeys(range(4), SPIN)
    flat, matrices, numbers, _ = operator_of(terms, spaces)
    nodes = tree_of(np.random.default_rng(0), shape, list(spaces))
    del numbers[0], numbers[3]  # the tree has sites that the operator lacks
    cores = Cores(flat, matrices, numbers, spaces, nodes)
    check(cuts_towards(cores, nodes, 0), jordan_wigner(terms, spaces), spaces)


def test_bad_input_is_named():
    terms, spaces = heisenberg(4, lambda i, j: 1)
    operator, (cores, nodes) = operator_of(terms, spaces), compiled(terms, spaces)
    with pytest.raises(ValueError, match="site 3 is not in the tree"):
        Cores(*operator[:3], dict.fromkeys(range(3), SPIN), [(0, 1, 2)])
    with pytest.raises(ValueError, match="size 2, but has size 3"):
        Cores(*operator[:3], spaces | {1: SITES["spins"][1]}, nodes)
    with pytest.raises(ValueError, match="the same charges"):
        Cores(*operator[:3], spaces | {1: Space({"N": [0, 1]})}, nodes)
    with pytest.raises(ValueError, match="neither a site"):
        Cores(*operator, [(0, 1, 2, 3, Bond())])
    with pytest.raises(ValueError, match="do not form a tree"):
        Cores(*operator, [(0, 1), (2, 3)])
    cuts = cuts_towards(cores, nodes, 3)
    with pytest.raises(ValueError, match="in common"):
        cores.join([cuts[1], cores.leaf(0)])
    with pytest.raises(ValueError, match="all its sites"):
        cores.join(cuts[:1], closing=True)
    with pytest.raises(ValueError, match="another operator"):
        compiled(terms, spaces)[0].join(cuts[:1])
    cores.join([cuts[0], cores.leaf(2)])
    with pytest.raises(ValueError, match="regrouping has removed"):
        cores.join([cuts[1], cores.leaf(2)])
