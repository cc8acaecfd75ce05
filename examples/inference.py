"""Marginals and the likeliest path of a hidden Markov model, checked by enumeration."""

import itertools

import numpy as np

import tngraph as tg

moves = np.array([[0.9, 0.1], [0.2, 0.8]])  # between a fair die and a loaded one
rolls = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
seen = [0, 2, 1, 3, 5, 5, 4, 5, 5, 5, 1, 0]
days = range(len(seen))

model = tg.Network(
    [tg.Tensor([0.5, 0.5], [0])]
    + [tg.Tensor(moves, [day, day + 1]) for day in days[:-1]]
    + [tg.Tensor(rolls, [day, ("roll", day)]) for day in days]
)
observed = model.select({("roll", day): seen[day] for day in days})
evidence, marginals, best = observed.contract(), observed.marginals(), observed.max_product()
loaded, path = [marginals[day][1] for day in days], [best.assignment[day] for day in days]
print(f"p(rolls) = {evidence.item():.4e}\np(loaded): {np.round(loaded, 2)}\nlikeliest: {path}")

paths = np.array(list(itertools.product((0, 1), repeat=len(seen))))
joint = 0.5 * moves[paths[:, :-1], paths[:, 1:]].prod(1) * rolls[paths, seen].prod(1)
assert np.isclose(evidence.item() / joint.sum(), 1)
assert np.allclose(loaded, joint @ paths / joint.sum())
assert path == paths[joint.argmax()].tolist()
