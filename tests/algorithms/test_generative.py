import math

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import tngraph as tg
from examples import bayesian_networks
from examples.rules import bits_lost
from tests.oracles import all_points, assert_close, assert_frequencies, tree_array
from tngraph.algorithms import AdaptiveTree, BornMachine, ExactDMRG, SketchedDensity

MODELS = [BornMachine, AdaptiveTree, ExactDMRG, SketchedDensity]
DIMS = [2, 3, 2, 3, 2]
POINTS = all_points(DIMS)


def markov_chain(seed=0, copying=0.0):
    """`copying` is the share of the steps that repeat the last value, as far as it fits."""
    random = np.random.default_rng(seed)
    joint = np.ones(len(POINTS)) / 2
    for at in range(4):
        step = random.dirichlet(np.ones(DIMS[at + 1]) * 2, DIMS[at])
        repeat = np.eye(DIMS[at + 1])[np.arange(DIMS[at]) % DIMS[at + 1]]
        step = (1 - copying) * step + copying * repeat
        joint *= step[POINTS[:, at], POINTS[:, at + 1]]
    return joint


def drawn(count=3000):
    return POINTS[np.random.default_rng(1).choice(len(POINTS), count, p=markov_chain())]


def frame():
    rows = drawn(400)
    return pd.DataFrame(
        {
            "wet": rows[:, 0] == 1,
            "sky": np.array(["grey", "blue", "red"])[rows[:, 1]],
            "wind": 10 * rows[:, 2] - 3,
            "day": pd.Categorical.from_codes(rows[:, 3], ["Mon", "Tue", "Wed", "Thu"]),
        }
    )


@pytest.mark.parametrize("kind", MODELS)
def test_exact_weights_give_the_distribution_back(kind, backend):
    for seed in range(3):
        joint = markov_chain(seed, copying=0.8)
        model = kind(max_bond=4, backend=backend, random_state=seed)
        model.fit(POINTS, sample_weight=joint)
        assert model.tree_.backend is backend
        assert_close(np.exp(model.score_samples(POINTS)), joint, 2e-3)
        if kind is SketchedDensity:  # every correlation is far above its noise floor
            assert_close(tree_array(model.tree_).ravel(), joint, 1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_a_sketch_drops_only_what_could_be_noise(seed):
    """It takes the lightest row for one observation, so it may miss weak correlations."""
    joint = markov_chain(seed)
    logs = SketchedDensity(4).fit(POINTS, sample_weight=joint).score_samples(POINTS)
    divergence, observations = joint @ (np.log(joint) - logs), 1 / joint.min()
    # Counting so many observations would itself miss by (entries - 1) / (2 observations).
    assert divergence < (len(POINTS) - 1) / (2 * observations)


@pytest.mark.parametrize("seed", range(4))
def test_a_sketch_nears_the_distribution_of_its_samples(seed):
    joint, random = markov_chain(seed), np.random.default_rng(seed)
    for count in (2_000, 200_000):
        rows = POINTS[random.choice(len(POINTS), count, p=joint)]
        divergence = joint @ (np.log(joint) - SketchedDensity(4).fit(rows).score_samples(POINTS))
        assert divergence < len(POINTS) / count


@pytest.mark.parametrize("topology", ["chain", "random"])
@pytest.mark.parametrize("kind", MODELS)
def test_queries_agree_with_the_table_of_probabilities(kind, topology):
    model = kind(max_bond=3, topology=topology, categories=list(map(range, DIMS))).fit(drawn())
    model.smoothing_ = 0.2
    joint = np.exp(model.score_samples(POINTS)).reshape(DIMS)
    assert joint.sum() == pytest.approx(1, abs=1e-12)
    gaps = np.array([[1, np.nan, 0, np.nan, 1], [np.nan] * 5])
    if kind is SketchedDensity:  # its sums are exact only where no entry had to be raised
        model.tree_ = tg.Tree.from_dense(joint, model.tree_.topology)
        joint = np.exp(model.score_samples(POINTS)).reshape(DIMS)
    assert np.exp(model.score_samples(gaps)) == pytest.approx([joint[1, :, 0, :, 1].sum(), 1])
    given = joint * (POINTS[:, 3] == 2).reshape(DIMS) / joint[:, :, :, 2].sum()
    assert list(model.marginals({3: 2})[1].values()) == pytest.approx(given.sum((0, 2, 3, 4)))
    assert tuple(model.impute(gaps)[0, [1, 3]]) == divmod(joint[1, :, 0, :, 1].argmax(), 3)
    partial = np.tile([np.nan, np.nan, np.nan, 2, np.nan], (8000, 1))
    for rows in (model.sample(8000, {3: 2}, 0), model.impute(partial, True, 0)):
        assert_frequencies(
            np.bincount(np.ravel_multi_index(rows.T, DIMS), minlength=72), given.ravel()
        )


@pytest.mark.parametrize("power", [1, 2])
def test_distributions_on_every_back_end(backend, power):
    joint = np.random.default_rng(0).dirichlet(np.ones(72) * 5).reshape(DIMS)
    tree = tg.Tree.from_dense(joint ** (1 / power), "random").to(backend)
    distribution, rows = tg.Distribution(tree, power), np.array([[1, -1, 0, -1, 1]])
    assert math.exp(distribution.log_probabilities(rows)[0]) == pytest.approx(
        joint[1, :, 0, :, 1].sum()
    )
    assert (distribution.complete(rows, 0)[0, ::2] == [1, 0, 1]).all()
    for side, found in zip(tree.splits(), distribution.bond_information(POINTS[5:9]), strict=True):
        alone = [joint.sum(tuple(axes), keepdims=True) for axes in (side, set(range(5)) - side)]
        assert found == pytest.approx(np.log(joint / alone[0] / alone[1]).ravel()[5:9].mean())


@pytest.mark.parametrize("kind", MODELS)
def test_frames_files_and_searches(kind, tmp_path):
    table = frame()
    model = kind(max_bond=2).fit(table)
    rows = model.sample(50, {"sky": "red"}, 0)
    assert list(rows) == list(table) and set(rows.sky) == {"red"} and set(rows.wind) == {-3, 7}
    assert np.isfinite(model.score_samples(table.assign(day="Thu"))).all()
    assert (
        model.impute(table.assign(sky=None))
        .drop(columns=["sky", "day"])
        .equals(table[["wet", "wind"]])
    )
    model.save(tmp_path / "model.tng")
    assert_close(kind.load(tmp_path / "model.tng").score_samples(table), model.score_samples(table))
    assert_close(clone(model).fit(table).score_samples(table), model.score_samples(table), 1e-5)
    assert GridSearchCV(model, {"max_bond": [1, 3]}, cv=2).fit(table).best_score_ > -math.log(36)
    assert set().union(*model.mutual_information(table)) < set(table)
    assert {text.get_text() for text in model.draw({"sky": "air"}).axes[0].texts} == set(table)
    with pytest.raises(ValueError, match="column 'sky' has the unknown category 'green'"):
        model.sample(given={"sky": "green"})


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("sites", [1, 2, 3, 12])
def test_unseen_rows_are_possible(kind, sites):
    model = kind().fit(np.zeros((5, sites), int))
    logs = model.score_samples(all_points([2] * sites))
    assert np.isfinite(logs).all() and np.exp(logs).sum() == pytest.approx(1) and logs.argmax() == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[:0], "empty"),
        (lambda table: table.assign(wind=np.inf), "'wind' holds infinity"),
        (lambda table: table.assign(wind=1j), "'wind' is complex"),
        (lambda table: table[["sky", "wet", "sky"]], "'sky' occurs twice"),
    ],
)
def test_bad_tables_are_named(change, message):
    for kind in MODELS:
        with pytest.raises(ValueError, match=message):
            kind().fit(change(frame()))


@pytest.mark.parametrize("seed", range(3))
def test_parity(seed):
    lost, model = bits_lost("parity", seed)
    assert lost < 0.05 and model.tree_.parameters <= 336


def test_distant_patterns_are_joined():
    rows = np.random.default_rng(0).integers(0, 2, (10, 128))
    rows[:, 32:96] = 0
    model = AdaptiveTree(topology="chain", early_stopping=False).fit(rows)
    assert -model.score(rows) < math.log(10) + 0.01
    # The middle, which began between the ends, now hangs from one bond.
    middle = [side for side in model.tree_.splits() if not rows[:, list(side)].std(0).any()]
    assert max(map(len, middle)) >= 60


@pytest.mark.slow
@pytest.mark.parametrize("kind", bayesian_networks.PARENTS)
def test_a_hidden_network_is_found(kind):
    assert [bayesian_networks.missed(kind, seed) for seed in range(3)] == [0, 0, 0]


def test_thousands_of_sites():
    rows = np.repeat(np.random.default_rng(0).integers(0, 2, (30, 512)), 8, 1)
    rows[0], rows[1], rows[:, 100:200] = 0, 1, 0
    assert -600 < BornMachine(2, max_sweeps=1, early_stopping=False).fit(rows).score(rows) < 0


def test_early_stopping_and_warm_starts():
    noise = np.random.default_rng(0).integers(0, 2, (2200, 24))
    assert -BornMachine().fit(noise[:1200]).score(noise[1200:]) < 24 * math.log(2) + 0.1
    model = BornMachine(4, max_sweeps=1, warm_start=True, early_stopping=False).fit(noise[:50])
    assert model.score(noise[:50]) < model.fit(noise[:50]).score(noise[:50])


def test_chunks_add_up():
    rows = drawn()
    streamed = SketchedDensity().partial_fit(rows[:1000]).partial_fit(rows[1000:])
    assert_close(
        streamed.score_samples(POINTS), SketchedDensity().fit(rows).score_samples(POINTS), 1e-6
    )


def test_continuous_columns():
    from scipy.stats import multivariate_normal

    truth = multivariate_normal(np.zeros(4), 0.6 ** abs(np.arange(4) - np.arange(4)[:, None]))
    model = SketchedDensity(basis=12).fit(truth.rvs(100_000, 0))
    fresh = truth.rvs(5000, 1)
    assert 0 < truth.logpdf(fresh).mean() - model.score(fresh) < 0.1
    assert_close(np.cov(model.sample(5000, random_state=0).T), truth.cov, 0.15)
    assert np.isfinite(model.score_samples([[50.0, 0, np.nan, 0]]))
