"""The compiled sums of products, against their definition in NumPy."""

import numpy as np
import pytest
from scipy.special import log_softmax

from tests.oracles import assert_close
from tests.processes import printed
from tngraph.linalg import lookups

SIZES, TERMS, OUTPUTS, ROWS = [4, 2, 6], 32, 5, 40


def problem():
    random, starts = np.random.default_rng(0), np.cumsum([0, *SIZES])
    table = random.normal(size=(starts[-1] + 1, TERMS)) / 3
    table[starts[1:] - 1] = table[-1] = 0
    readout, bias = random.normal(size=(OUTPUTS, TERMS)) / 3, random.normal(size=OUTPUTS)
    parts = table, readout, bias, np.arange(TERMS)[None] >= 3
    terms = lookups.Terms(*(part.astype(np.float32) for part in parts), starts)
    places = random.random((ROWS, len(SIZES))) * (np.array(SIZES) - 2)
    places[0] = np.array(SIZES) - 1
    return terms, places.astype(np.float32)


def scores_of(terms, places, table):
    states = np.arange(len(table))
    hats = (1 - abs((places + terms.starts[:-1])[..., None] - states)).clip(0)
    found = hats @ table
    joined = np.where(terms.couplings, (1 + found).prod(1) - 1, found.sum(1))
    return joined @ terms.readout.T + terms.bias


@pytest.mark.parametrize("count", [2, 3, 8, 9, 50])
def test_places(count):
    random = np.random.default_rng(count)
    knots = np.sort(random.normal(size=count))
    values = np.r_[knots, 2 * random.normal(size=200), -1e308, 1e308, np.nan]
    lookups.locate(values, knots, 77, places := np.empty(len(values), np.float32))
    assert_close(places, np.nan_to_num(np.interp(values, knots, np.arange(count)), nan=77), 1e-6)


def test_scores():
    terms, places = problem()
    assert_close(lookups.evaluate(terms, places), scores_of(terms, places, terms.table), 1e-5)


@pytest.mark.parametrize("heads", [[], [0, 5], [0, 2, 5]], ids=str)
def test_a_step_follows_the_prior_times_the_gradient(heads):
    (terms, places), random = problem(), np.random.default_rng(1)
    runs = list(map(slice, heads, heads[1:]))
    parts = [np.eye(run.stop - run.start)[np.arange(ROWS) % 2] for run in runs]
    targets = np.hstack(parts) if heads else random.normal(size=(ROWS, OUTPUTS))
    before = terms.table.astype(float)

    def loss(table):
        scores = scores_of(terms, places, table)
        if not heads:
            return ((scores - targets) ** 2).sum(1).mean() / 2
        logs = np.hstack([log_softmax(scores[:, run], 1) for run in runs])
        return -(logs * targets).sum(1).mean()

    own, term = slice(terms.starts[2], terms.starts[3] - 1), 20  # five states, four of them knots
    nudges = np.zeros((5, *before.shape))
    nudges[:, own, term] = 1e-5 * np.eye(5)
    gradient = np.array([loss(before + d) - loss(before - d) for d in nudges]) / 2e-5
    expected_loss = loss(before)
    vectors = random.random((5, terms.starts[-1])).astype(np.float32)
    prior = lookups.Prior(np.array([0, 1, 4]), *vectors)
    line, strides, tails, variances, shares = vectors[:, own]
    on_knots = np.arange(5) < 4
    steps = (np.tri(5) - tails) * np.outer(on_knots, on_knots)
    alone = np.eye(5) - shares
    covariance = np.outer(line * on_knots, line * on_knots) + (steps * strides) @ steps.T
    direction = (covariance + (alone * variances) @ alone.T) @ gradient

    ones = np.ones((len(SIZES) + 1, TERMS), np.float32)
    schedule = lookups.Schedule(ones[1:], ones[1:], ones[1:], ones, ones[1:], 0.0)
    samples = lookups.Samples(places, targets.astype(np.float32), np.array(heads, int))
    draws = lookups.Draws(np.arange(ROWS), ROWS, ones[0], np.zeros(ROWS, int))
    mean, momenta = terms.copy(), lookups.Momenta.zeros(terms)
    found = lookups.descend(terms, mean, momenta, samples, draws, prior, schedule, 1.0)
    assert found == pytest.approx(expected_loss, 1e-4)
    change = (before - mean.table)[own, term]
    assert_close(change / np.linalg.norm(change), direction / np.linalg.norm(direction), 1e-3)


def test_without_numbas_compiler():
    code = """
        import numpy as np
        from tngraph.algorithms import Regressor
        X = np.arange(12.0)[:, None]
        print(Regressor(6, max_sweeps=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99)
    """
    assert printed(code, NUMBA_DISABLE_JIT="1").strip() == "True"
