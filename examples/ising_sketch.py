"""Sketch Ising models from samples in one pass, and refine a sketch by likelihood."""

import networkx as nx
import numpy as np

import tngraph as tg
from tngraph.algorithms import BornMachine, SketchedDensity


def chain_samples(couplings, count, random):
    """Neighbours disagree independently of each other."""
    flips = random.random((count, len(couplings) + 1), "f") < 1 / (
        1 + np.exp(2 * np.r_[0, couplings])
    )
    return np.logical_xor.accumulate(flips, 1).astype(np.uint8)


def chain_tree(couplings):
    agree = 1 / (1 + np.exp(-2 * couplings))
    steps = [np.array([[p, 1 - p], [1 - p, p]])[:, :, None] * np.eye(2) for p in agree]
    return tg.Tree.from_cores([np.eye(2)[None] / 2, *steps[:-1], steps[-1].sum(2, keepdims=True)])


def lattice_samples(side, beta, count, random):
    """Exact samples, a row of spins at a time, and their log-probabilities."""
    spins = 1 - 2 * (np.arange(2**side)[:, None] >> np.arange(side) & 1)
    within = np.exp(beta * (spins[:, 1:] * spins[:, :-1]).sum(1))
    transfer = np.exp(beta * spins @ spins.T) * within
    ahead = [np.linalg.matrix_power(transfer, side - 1 - row).sum(1) for row in range(side)]
    rows = [random.choice(len(spins), count, p=within * ahead[0] / (within @ ahead[0]))]
    for rest in ahead[1:]:
        sums = (transfer * rest).cumsum(1)
        stacked = (sums / sums[:, -1:] + np.arange(len(spins))[:, None]).ravel()
        rows.append(np.searchsorted(stacked, rows[-1] + random.random(count)) % len(spins))
    drawn = spins.astype(np.int8)[np.stack(rows, 1)].reshape(count, -1)
    edges = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)).edges)
    energies = (drawn[:, edges[:, 0]] * drawn[:, edges[:, 1]]).sum(1)
    return drawn, beta * energies - np.log(within @ ahead[0])


if __name__ == "__main__":
    random = np.random.default_rng(0)
    exact, errors = chain_tree(couplings := random.uniform(-1, 1, 99)), []
    for count in (10_000, 160_000):
        chunks = (chain_samples(couplings, 10_000, random) for _ in range(count // 10_000))
        errors.append((SketchedDensity().fit(chunks).tree_ - exact).norm() / exact.norm())
        print(f"a chain of 100 sites, {count} samples: relative error {errors[-1]:.3f}")
    assert errors[1] < errors[0] / 3

    rows, logs = lattice_samples(4, 0.3, 30_000, random)
    sketch = SketchedDensity(8, tg.topologies.image(4, 4)).fit(rows[10_000:])
    refined = BornMachine(8, start=sketch).fit(rows[10_000:])
    for model in (sketch, refined):
        lost = logs[:10_000].mean() - model.score(rows[:10_000])
        print(f"a 4x4 lattice, {type(model).__name__}: {lost:.3f} nat above the true model")
        assert lost < 0.2
