"""Hidden Markov trees, against the table of all their states and values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import all_points, assert_close, assert_frequencies


def random_tree(seed, nodes, sites, states):
    """With the table of its probabilities: the nodes' axes, and then the sites'."""
    random = np.random.default_rng(seed)
    parents = np.array([-1, *(random.integers(node) for node in range(1, nodes))])
    holders = random.integers(nodes, size=sites)
    transitions = random.dirichlet(np.ones(states), (nodes, states))
    transitions[0] = transitions[0, 0]
    sizes = random.integers(1, 4, sites)
    emissions = [random.dirichlet(np.ones(size), states).T for size in sizes]
    factors = [transitions[0, 0], [0]]
    for node in range(1, nodes):
        factors += [transitions[node], [int(parents[node]), node]]
    for site in range(sites):
        factors += [emissions[site], [nodes + site, int(holders[site])]]
    sets = {0: random.random((2, sizes[0]))}
    tree = tg.HiddenTree(parents, holders, transitions, emissions, sets)
    return tree, np.einsum(*factors, range(nodes + sites))


def weighted(tree, joint, row):
    for site, value in enumerate(row):
        size = len(tree.emissions[site])
        masks = [*np.eye(size), *tree.sets.get(site, []), np.ones(size)]
        joint = joint * masks[value].reshape(-1, *[1] * (len(row) - site - 1))
    return joint


def summed_to(joint, *axes):
    return np.einsum(joint, range(joint.ndim), axes)


TREES = st.tuples(st.integers(0, 999), st.integers(1, 4), st.integers(1, 5), st.integers(1, 3))


@given(TREES)
def test_scores_conditionals_and_counts(shape):
    tree, joint = random_tree(*shape)
    nodes, random = len(tree.parents), np.random.default_rng(0)
    sizes = np.array(joint.shape[nodes:])
    rows = random.integers(-1, sizes, (6, len(sizes)))
    weights = random.random(len(rows))
    posteriors = [weighted(tree, joint, row) / weighted(tree, joint, row).sum() for row in rows]
    counts = tree.expected_counts(rows, weights)
    total = np.tensordot(weights, posteriors, 1)
    assert_close(counts.transitions[0].sum(0), summed_to(total, 0))
    for node in range(1, nodes):
        assert_close(counts.transitions[node], summed_to(total, int(tree.parents[node]), node))
    for site, found in enumerate(counts.emissions):
        seen = np.tensordot(weights * (rows[:, site] >= 0), posteriors, 1)
        assert_close(found, summed_to(seen, nodes + site, int(tree.holders[site])))

    rows[:2, 0] = sizes[0], sizes[0] + 1
    allowed = [weighted(tree, joint, row) for row in rows]
    logs, chances = tree.conditionals(rows)
    assert_close(np.exp(logs), np.array([table.sum() for table in allowed]))
    assert_close(np.exp(tree.log_probabilities(rows)), np.exp(logs))
    assert_close(np.exp(tree.log_probabilities(np.tile(rows, (700, 1)))[-6:]), np.exp(logs))
    for site, found in chances.items():
        unknown = np.flatnonzero((rows[:, site] < 0) | (rows[:, site] >= sizes[site]))
        for at, own in zip(unknown, found, strict=True):
            assert_close(own, summed_to(allowed[at], nodes + site) / allowed[at].sum())


@pytest.mark.parametrize("seed", range(4))
def test_samples_and_completions(seed):
    tree, joint = random_tree(seed, 4, 4, 3)
    sizes, sites = joint.shape[4:], range(4, 8)
    row = np.array([sizes[0] + 1, -1, 0, -1])
    for rows, table in (
        (tree.sample(20_000, seed), joint),
        (tree.complete(np.tile(row, (20_000, 1)), seed), weighted(tree, joint, row)),
    ):
        counts = np.bincount(np.ravel_multi_index(rows.T, sizes), minlength=len(all_points(sizes)))
        assert_frequencies(counts, summed_to(table, *sites).ravel() / table.sum())


@pytest.mark.parametrize("nodes", [1, 3000])
def test_thousands_of_sites_do_not_underflow(nodes):
    emissions = [np.array([[1e-9] * 2, [1 - 1e-9] * 2])] * 3000
    tree = tg.HiddenTree(
        np.arange(nodes) - 1, np.arange(3000) % nodes, np.full((nodes, 2, 2), 0.5), emissions
    )
    for rows in (1, 4096):
        logs = tree.log_probabilities(np.zeros((rows, 3000), np.int8))
        assert logs == pytest.approx(3000 * np.log(1e-9))
