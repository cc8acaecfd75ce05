"""`Distribution` against enumeration."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import tree_array
from tests.processes import printed
from tests.trees.shapes import trees

DIMS = [2, 3, 2, 4, 3, 2]


def random_evidence(dims, count, random, share=0.5):
    """Two sets for each site, and rows that have known values, unknown ones and sets."""
    sets = {
        site: random.random((2, size)) * (random.random((2, size)) < 0.8) + np.eye(1, size) * 1e-3
        for site, size in enumerate(dims)
    }
    sets = {site: weights.clip(0, 1) for site, weights in sets.items()}
    shape = count, len(dims)
    rows = np.where(random.random(shape) < 0.3, random.integers(2, size=shape) + dims, -1)
    rows = np.where(random.random(shape) < share, rows, random.integers(dims, size=shape))
    rows[0], rows[1] = -1, 0
    return sets, rows


def masks(dims, sets, row):
    return [
        np.vstack([np.eye(size), sets.get(site, np.empty((0, size))), np.ones(size)])[code]
        for site, (size, code) in enumerate(zip(dims, row, strict=True))
    ]


def weighted(array, vectors):
    for axis, vector in enumerate(vectors):
        array = array * vector.reshape(-1, *[1] * (array.ndim - axis - 1))
    return array


def along(array, axis):
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1).sum(1)


def joint_of(tree):
    squares = abs(tree_array(tree)) ** 2
    return squares / squares.sum()


def check_amplitudes(tree, sets, rows, summed=(), count=3, tol=1e-9):
    joint, distribution = joint_of(tree.to("numpy")), tg.Distribution(tree, 2, sets)
    logs, marginals = distribution.log_probabilities(rows), distribution.marginals(rows)
    best, best_logs = distribution.likeliest(rows, count, summed)
    only, drawn = distribution.likeliest(rows, summed=summed), distribution.complete(rows, 0)
    unknown, free = (rows < 0) | (rows >= joint.shape), [s for s in tree.sites if s not in summed]
    for site, chances in distribution.conditionals(rows).items():
        np.testing.assert_array_equal(chances, marginals[site][unknown[:, site]])
    for at, row in enumerate(rows):
        table = weighted(joint, masks(joint.shape, sets, row))
        assert math.exp(logs[at]) == pytest.approx(table.sum(), rel=tol, abs=1e-15)
        if table.sum() < 1e-12:
            continue
        for site in tree.sites:
            expected = along(table, site) / table.sum()
            np.testing.assert_allclose(marginals[site][at], expected, atol=tol)
        assert table[tuple(drawn[at])] > 0
        table = table.sum(tuple(summed))
        expected = np.sort(np.append(table, [0] * count))[::-1][:count]
        np.testing.assert_allclose(np.exp(best_logs[at]), expected, rtol=tol, atol=1e-15)
        assert table[tuple(only[at, free])] == pytest.approx(expected[0], rel=tol)
        for found, chance in zip(best[at], expected, strict=True):
            assert table[tuple(found[free])] == pytest.approx(chance or expected[0], abs=tol)
            assert (found[list(summed)] == row[list(summed)]).all()


@given(trees(most=6), st.integers(0, 999))
def test_amplitudes_on_any_tree(made, seed):
    (tree,), random = made, np.random.default_rng(seed)
    sets, rows = random_evidence(list(tree.dims.values()), 8, random)
    check_amplitudes(tree, sets, rows, [site for site in tree.sites if random.random() < 0.2])


@pytest.mark.parametrize(
    ("dims", "bond", "topology"),
    [
        ([5], 1, "chain"),
        ([1], 1, "chain"),
        ([3, 4], 3, "chain"),
        (DIMS, 1, "random"),
        ([2] * 9, 2, nx.star_graph(8)),
        ([2] * 9, 11, "chain"),
        ([7, 9, 2, 4], 17, "random"),
        ([40, 3, 4], 50, "chain"),
    ],
)
def test_awkward_shapes(dims, bond, topology):
    sets, rows = random_evidence(dims, 12, np.random.default_rng(0))
    check_amplitudes(tg.Tree.random(dims, bond, topology), sets, rows)


def test_one_node_with_every_site_and_nodes_with_none():
    random, (a, b, c) = np.random.default_rng(0), (tg.Bond() for _ in range(3))
    tensors = [
        tg.Tensor(random.normal(size=[*DIMS[:-1], 3, 2]), [*range(5), a, c]),
        tg.Tensor(random.normal(size=(3, 3)), [a, b]),
        tg.Tensor(random.normal(size=(2, 3)), [5, b]),
        tg.Tensor(random.normal(size=2), [c]),
    ]
    for centre in range(4):
        tree = tg.Tree(tensors, range(6), centre)
        check_amplitudes(tree, *random_evidence(DIMS, 6, random))
        check_draws(tg.Distribution(tree).sample(20_000, 0), joint_of(tree))


@pytest.mark.parametrize("dtype", [float, complex, np.float32])
def test_every_back_end(backend, dtype):
    tree = tg.Tree.random(DIMS, 3, "random", dtype).to(backend)
    sets, rows = random_evidence(DIMS, 6, np.random.default_rng(0))
    check_amplitudes(tree, sets, rows, tol=1e-4 if dtype is np.float32 else 1e-9)
    check_draws(tg.Distribution(tree).sample(20_000, 0), joint_of(tree.to("numpy")))


def check_draws(rows, weights):
    counts = np.bincount(np.ravel_multi_index(rows.T, weights.shape), minlength=weights.size)
    expected = weights.ravel() / weights.sum() * len(rows)
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("topology", ["chain", "balanced", nx.star_graph(5)])
def test_draws_have_the_right_frequencies(power, topology):
    joint = np.random.default_rng(0).dirichlet(np.ones(288) * 2).reshape(DIMS)
    sets, row = {3: np.array([[0, 1, 0.5, 0]])}, [-1, 2, -1, 4, -1, -1]
    distribution = tg.Distribution(tg.Tree.from_dense(joint ** (1 / power), topology), power, sets)
    check_draws(distribution.sample(50_000, 0), joint)
    drawn = distribution.complete(np.tile(row, (50_000, 1)), 0)
    check_draws(drawn, weighted(joint, masks(DIMS, sets, row)))


def test_a_tree_draws_many_samples_by_the_same_walk():
    tree = tg.Tree.random(DIMS, 3, "random")
    given = weighted(joint_of(tree), masks(DIMS, {}, [-1, 2, -1, -1, -1, -1]))
    check_draws(tree.sample(100_000, {1: 2}, 0), given)


def walk_order(tree, node=None):
    node = tree.centre if node is None else node
    for leg in tree[node].indices:
        if leg is not tree.up[node]:
            yield from walk_order(tree, tree.below[leg]) if leg in tree.below else [leg]


def raised(array, vectors, site):
    """A signed array's conditional at a site, given the weights on all the others."""
    others = [np.ones_like(vector) if at == site else vector for at, vector in enumerate(vectors)]
    weights = along(weighted(array, others), site)
    weights = (weights * np.sign(weights.sum())).clip(0)
    weights = (weights / weights.sum()).clip(1e-4 / len(weights))
    return weights / weights.sum()


def signed_log(tree, array, vectors):
    seen, log = [np.ones_like(vector) for vector in vectors], 0.0
    for site in walk_order(tree):
        log += math.log(raised(array, seen, site) @ vectors[site])
        seen[site] = vectors[site]
    return log


@given(trees(most=5), st.integers(0, 999))
def test_signed_trees_follow_their_raised_conditionals(made, seed):
    (tree,), random = made, np.random.default_rng(seed)
    array = tree_array(tree).real
    sets, rows = random_evidence(array.shape, 5, random)
    distribution = tg.Distribution(tree, 1, sets)
    logs, marginals = distribution.log_probabilities(rows), distribution.marginals(rows)
    best, best_logs = distribution.likeliest(rows, 2)
    for at, row in enumerate(rows):
        vectors = masks(array.shape, sets, row)
        assert logs[at] == pytest.approx(signed_log(tree, array, vectors), abs=1e-7)
        for site in tree.sites:
            expected = raised(array, vectors, site) * vectors[site]
            np.testing.assert_allclose(marginals[site][at], expected / expected.sum(), atol=1e-7)
        options = [np.diag(vector)[vector > 0] for vector in vectors]
        if math.prod(map(len, options)) <= 24:
            every = [signed_log(tree, array, one) for one in itertools.product(*options)]
            assert best_logs[at] == pytest.approx(sorted([*every, -np.inf])[::-1][:2], abs=1e-7)
        chosen = [
            one * vector
            for one, vector in zip(masks(array.shape, {}, best[at, 0]), vectors, strict=True)
        ]
        assert best_logs[at, 0] == pytest.approx(signed_log(tree, array, chosen), abs=1e-7)


def parity(sites, topology="chain"):
    """Uniform on the rows whose sum is even, so that no site has a likeliest value of its own."""
    halves = (tg.Tree.product([[1.0, sign]] * sites, topology) for sign in (1.0, -1.0))
    return sum(halves, 0 * tg.Tree.product([[1.0, 1.0]] * sites, topology)).compress(2)[0]


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_a_search_never_ends_in_an_impossible_row(power, topology):
    random = np.random.default_rng(0)
    rows = np.where(random.random((40, 40)) < 0.7, -1, random.integers(2, size=(40, 40)))
    distribution = tg.Distribution(parity(40, topology), power)
    best, logs = distribution.likeliest(rows, 3)
    assert (
        not (best.sum(2) % 2).any() and (best == rows[:, None]).transpose(0, 2, 1)[rows >= 0].all()
    )
    assert logs == pytest.approx(-39 * math.log(2), abs=1e-3)
    assert all(len(np.unique(own, axis=0)) == 3 for own in best)


def test_a_beam_beats_a_greedy_choice_and_scores_what_it_returns():
    tree, nothing = tg.Tree.random([3] * 9, 4, "random", seed=1), np.full((1, 9), -1)
    best, logs = tg.Distribution(tree).likeliest(nothing, 4)
    joint = joint_of(tree)
    assert np.exp(logs[0]) == pytest.approx(joint[tuple(best[0].T)])
    assert joint[tuple(tg.Distribution(tree).likeliest(nothing)[0])] >= np.sort(joint, None)[-3]


def test_impossible_evidence():
    joint = np.zeros((3, 2, 20))
    joint[0, 0, 0] = joint[1, 1, 1] = 1
    tree = tg.Tree([tg.Tensor(joint, range(3))], range(3))
    distribution = tg.Distribution(tree, sets={2: [np.zeros(20), np.arange(20) > 17]})
    rows = np.array([[2, -1, -1], [0, 1, 0], [-1, 0, 20], [0, -1, 21]])
    assert (distribution.log_probabilities(rows) < -60).all()
    for chances in distribution.marginals(rows).values():
        assert chances.sum(1) == pytest.approx(1)
    for filled in (distribution.complete(rows, 0), distribution.likeliest(rows)):
        assert (filled >= 0).all() and (filled < joint.shape).all() and filled[3, 2] > 17
    assert (distribution.likeliest(rows, 2)[1] < -60).all()


@pytest.mark.parametrize("power", [1, 2])
def test_no_rows(power):
    distribution, rows = tg.Distribution(tg.Tree.random(DIMS, 2), power), np.empty((0, 6), int)
    assert distribution.log_probabilities(rows).shape == (0,)
    assert distribution.sample(0).shape == distribution.complete(rows).shape == (0, 6)
    assert distribution.marginals(rows)[3].shape == distribution.conditionals(rows)[3].shape
    assert distribution.likeliest(rows).shape == (0, 6)
    assert distribution.likeliest(rows, 2)[0].shape == (0, 2, 6)


@pytest.mark.parametrize(("power", "topology"), [(1, "chain"), (2, "chain"), (2, "balanced")])
def test_thousands_of_sites(power, topology):
    chances, random = np.array([0.36, 0.64]), np.random.default_rng(0)
    distribution = tg.Distribution(
        tg.Tree.product([chances ** (1 / power)] * 4096, topology), power
    )
    rows = random.integers(2, size=(3, 4096))
    rows[1:][random.random((2, 4096)) < [[0.5], [1]]] = -1
    logs, filled = np.log([*chances, 1]), np.where(rows < 0, 1, rows)
    assert distribution.log_probabilities(rows) == pytest.approx(logs[rows].sum(1), abs=1e-8)
    best, best_logs = distribution.likeliest(rows, 1)
    assert (best[:, 0] == filled).all() and best_logs[:, 0] == pytest.approx(logs[filled].sum(1))
    assert np.vstack(list(distribution.conditionals(rows).values()))[:, 1] == pytest.approx(0.64)
    assert distribution.complete(rows, 0)[rows < 0].mean() == pytest.approx(0.64, abs=0.03)
    assert distribution.sample(3, 0).mean() == pytest.approx(0.64, abs=0.03)


def test_a_term_that_sinks_out_of_range_and_rises_again():
    rare = 1e-30
    first, second = [[1, rare]] * 26, [[rare, 1]] * 26
    cores = [np.einsum("ab,av->avb", np.eye(2), pair) for pair in zip(first, second, strict=True)]
    cores[0], cores[-1] = cores[0].sum(0, keepdims=True), cores[-1].sum(2, keepdims=True)
    tree, rows = tg.Tree.from_cores(cores).normalised(), np.arange(26) < np.array([[12], [14]])
    values, log_scales = tree.log_evaluate(rows)
    expected = 2 * (np.log(abs(values)) + log_scales)
    assert tg.Distribution(tree).log_probabilities(rows) == pytest.approx(expected)


QUERIES = """
    import numpy as np
    import tngraph as tg

    for power in (1, 2):
        distribution = tg.Distribution(tg.Tree.random([2, 3, 2, 20], 3, "random", seed=0), power)
        rows = distribution.sample({count}, 0)
        rows[np.random.default_rng(0).random(rows.shape) < 0.4] = -1
        weights = np.arange(len(rows))
        print(weights @ distribution.complete(rows, 0), weights @ distribution.likeliest(rows))
        print(distribution.log_probabilities(rows).sum().round(6))
        print((weights @ distribution.marginals(rows)[1]).round(4))
"""


def test_a_seed_gives_the_same_on_any_number_of_threads():
    script = QUERIES.format(count=20_000)
    assert printed(script, TNGRAPH_THREADS="1") == printed(script, TNGRAPH_THREADS="3")


def test_without_numbas_compiler():
    script = QUERIES.format(count=12)
    assert printed(script, NUMBA_DISABLE_JIT="1") == printed(script)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: tg.Distribution(t, sets={9: [[1, 1]]}), "no site 9"),
        (lambda t: tg.Distribution(t, sets={0: [1, 1]}), r"shape \(k, 2\)"),
        (lambda t: tg.Distribution(t, sets={0: [[1, np.nan]]}), "from 0 to 1"),
        (lambda t: tg.Distribution(t, sets={0: [[1, 1]]}).complete([[3, 0]]), "the value 3"),
        (lambda t: tg.Distribution(t).likeliest([[0, 0]], 0), "at least 1"),
        (lambda t: tg.Distribution(t).likeliest([[0, 0]], summed=[5]), "no site 5"),
        (lambda t: tg.Distribution(t).sample(-1), ">= 0"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(tg.Tree.random([2, 2], 2))
