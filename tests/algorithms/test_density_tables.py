"""Density models on tables as users have them."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest, multivariate_normal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import tngraph as tg
from tests.algorithms.test_tables import every_type
from tests.oracles import all_points, assert_close, assert_frequencies
from tests.processes import ROOT
from tngraph.algorithms import AdaptiveTree, BornMachine, ExactDMRG, SketchedDensity

MODELS = [BornMachine, AdaptiveTree, ExactDMRG, SketchedDensity]


def holed(table, share, seed=99):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def people(rows, seed=0):
    """`who` repeats `sex` and `age`, and `deck` repeats `grade`."""
    random = np.random.default_rng(seed)
    age, grade = random.integers(1, 80, rows), random.integers(1, 4, rows)
    sex = random.choice(["female", "male"], rows)
    return pd.DataFrame(
        {
            "age": age,
            "sex": sex,
            "who": np.where(age < 28, "child", np.where(sex == "male", "man", "woman")),
            "grade": grade,
            "deck": pd.Categorical.from_codes(3 - grade, ["low", "mid", "top"], ordered=True),
            "fare": np.exp(random.normal(3 - grade, 0.3)),
        },
        index=pd.Index(np.arange(rows)[::-1] * 2, name="ticket"),
    )


@cache
def model_of_people():
    return AdaptiveTree(8).fit(people(1500))


@pytest.mark.slow
@parametrize_with_checks([BornMachine(2, max_sweeps=2), SketchedDensity()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", MODELS)
def test_every_type_with_gaps(kind, tmp_path):
    table = holed(every_type(200), 0.1).set_axis(list("ab" * 100))
    kind(max_bond=2).fit(table).save(tmp_path / "model")
    model = kind.load(tmp_path / "model")
    assert np.isfinite(
        model.score_samples(
            every_type(400, 1).drop(columns=["cut", "cut dates"]).reindex(columns=table.columns)
        )
    ).all()
    assert model.sample(20, random_state=0).dtypes.equals(table.dtypes)
    for filled in (model.transform(table), model.impute(table, draw=True, random_state=0)):
        assert filled.drop(columns="empty").notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.mask(table.isna()), table)


@pytest.mark.parametrize("kind", [AdaptiveTree, SketchedDensity])
def test_skewed_columns_get_their_density(kind):
    truth = multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]])
    logs, fresh = truth.rvs(4000, 0), truth.rvs(4000, 1)
    model = kind(max_bond=8).fit(np.exp(logs))
    assert 0 < (truth.logpdf(fresh) - fresh.sum(1)).mean() - model.score(np.exp(fresh)) < 0.15
    grid = np.linspace(-6, 6, 500)
    points = np.array(list(itertools.product(grid, grid)))
    densities = np.exp(model.score_samples(np.exp(points)) + points.sum(1))
    assert densities.sum() * (grid[1] - grid[0]) ** 2 == pytest.approx(1, abs=0.01)
    drawn = np.log(model.sample(4000, random_state=0))
    assert np.corrcoef(drawn.T)[0, 1] > 0.8 and kstest(drawn[:, 0], logs[:, 0]).statistic < 0.04
    asked = np.array([[0.5, np.nan], [2.0, np.nan]])
    means = np.exp(0.9 * np.log(asked[:, 0]) + 0.19 / 2)
    assert model.impute(asked)[:, 1] == pytest.approx(means, rel=0.15)


@pytest.mark.parametrize("kind", MODELS)
def test_unseen_categories_get_a_small_share(kind):
    table = pd.DataFrame({"a": ["x"] * 60 + ["y"] * 39 + ["z"], "b": ["p", "q"] * 50})
    model = kind().fit(table)
    rows = pd.DataFrame(itertools.product("xyz?", "pq?"), columns=["a", "b"])
    chances = np.exp(model.score_samples(rows))
    assert chances.sum() == pytest.approx(1) and chances.min() > 0
    assert chances[(rows == "?").any(axis=1)].sum() < 0.02
    assert model.impute(pd.DataFrame({"a": ["?"], "b": [None]})).a.tolist() == ["?"]
    assert np.isfinite(cross_val_score(model, table, cv=2)).all()
    with pytest.raises(ValueError, match="'a' has the unknown category '\\?'"):
        kind(categories={"a": "xyz"}).fit(table).score(rows)


@pytest.mark.parametrize("rows", [2, 10, 60, 400])
@pytest.mark.parametrize("kind", MODELS)
def test_noise_is_not_learned_at_any_size(kind, rows):
    noise = np.random.default_rng(rows).integers(2, size=(rows + 500, 12))
    model = kind().fit(noise[:rows])
    independent = (noise[:rows].sum(0) + 0.5) / (rows + 1)
    floor = np.log(np.where(noise[rows:], independent, 1 - independent)).sum(1).mean()
    assert model.score(noise[rows:]) > floor - 0.1 - 6 / rows**0.5


def test_the_closest_fit_is_still_on_offer():
    rows = np.unique(np.random.default_rng(0).integers(2, size=(12, 20)), axis=0)
    model = BornMachine(early_stopping=False).fit(rows)
    assert model.score(rows) == pytest.approx(-np.log(len(rows)), abs=1e-3)


@pytest.mark.parametrize("kind", [BornMachine, AdaptiveTree, SketchedDensity])
def test_gaps_cost_little(kind):
    flips = np.random.default_rng(0).random((6000, 8)) < [0.5, *[0.15] * 7]
    table = pd.DataFrame(np.logical_xor.accumulate(flips, 1).astype(float))
    ideal = np.log(np.where(flips[3000:, 1:], 0.15, 0.85)).sum(1).mean() - np.log(2)
    assert kind(max_bond=4).fit(holed(table[:3000], 0.3)).score(table[3000:]) > 1.02 * ideal


def test_gaps_that_depend_on_known_values_do_not_bias():
    random = np.random.default_rng(0)
    cause = random.random(4000) < 0.5
    table = pd.DataFrame({"cause": cause, "effect": (cause ^ (random.random(4000) < 0.1)) * 1.0})
    table.loc[cause & (random.random(4000) < 0.8), "effect"] = np.nan
    for kind in MODELS:
        assert kind().fit(table).marginals()["effect"][1] == pytest.approx(0.5, abs=0.04)


def test_imputed_rows_do_not_contradict_themselves():
    gaps = holed(people(600, 1), 0.4)
    filled = model_of_people().impute(gaps)
    assert filled.index.equals(gaps.index) and filled.dtypes.equals(gaps.dtypes)
    assert (filled.deck.cat.codes == 3 - filled.grade).all()
    assert set(zip(filled.who, filled.sex, strict=True)).isdisjoint(
        {("man", "female"), ("woman", "male")}
    )


@pytest.mark.parametrize("share", [1e-7, 0.4, 1.0])
@pytest.mark.parametrize("kind", [BornMachine, SketchedDensity])
def test_imputation_is_the_jointly_likeliest(kind, share):
    random, sizes = np.random.default_rng(0), [2, 3, 2, 2, 3, 2]
    points = all_points(sizes)
    rows = points[random.choice(len(points), 3000, p=random.dirichlet(np.full(len(points), 0.3)))]
    model = kind(max_bond=4, categories=list(map(range, sizes))).fit(
        holed(pd.DataFrame(rows), 0.02)
    )
    model.smoothing_ = share
    gaps = holed(pd.DataFrame(rows[:200]), 0.5)
    gaps = gaps[(gaps.isna() * np.log(sizes)).sum(axis=1) < np.log(64)]
    agree = ((gaps.to_numpy()[:, None] == points) | gaps.isna().to_numpy()[:, None]).all(2)
    best = np.where(agree, model.score_samples(points), -np.inf).max(1)
    assert_close(model.score_samples(model.impute(gaps)), best, 1e-8)


def test_half_a_memorised_pattern_gives_a_whole_one():
    rows = np.random.default_rng(0).integers(2, size=(8, 30)).astype(float)
    rows[:, :10] = np.arange(8)[:, None] // 4
    gaps = np.where(np.arange(30) < 10, rows, np.nan)
    filled = BornMachine(early_stopping=False).fit(rows).impute(gaps)
    assert (filled[:, None] == rows).all(2).any(1).all()


@pytest.mark.parametrize(
    ("given", "meets"),
    [
        ({"who": {"man", "child"}}, lambda t: t.who != "woman"),
        ({"age": slice(20, 31)}, lambda t: t.age.between(20, 31)),
        ({"age": range(20, 31)}, lambda t: t.age.between(20, 30)),
        ({"age": {5, 6, 60}}, lambda t: t.age.isin([5, 6, 60])),
        ({"fare": slice(3.3, None), "sex": "male"}, lambda t: (t.fare >= 3.3) & (t.sex == "male")),
        ({"grade": pd.Interval(1, 3)}, lambda t: t.grade > 1),
        ({"deck": slice("mid", None)}, lambda t: t.deck >= "mid"),
    ],
)
def test_sets_and_ranges_are_what_rejection_gives(given, meets):
    model = model_of_people()
    everyone, drawn = model.sample(200_000, random_state=0), model.sample(4000, given, 1)
    assert meets(drawn).all() and drawn.dtypes.equals(everyone.dtypes)
    kept, marginals = everyone[meets(everyone)], model.marginals(given)
    for name in ("who", "grade"):
        chances = pd.Series(marginals[name])
        for rows in (kept, drawn):
            counts = rows[name].value_counts().reindex(chances.index, fill_value=0)
            assert_frequencies(counts.to_numpy(), chances.to_numpy())
    assert kstest(drawn.fare, kept.fare).pvalue > 1e-4


def test_conditions_differ_by_row():
    model, table = model_of_people(), people(300, 1)[["age", "grade"]]
    drawn = model.sample(given=table, random_state=0)
    pd.testing.assert_frame_equal(drawn[["age", "grade"]], table)
    assert (drawn.deck.cat.codes == 3 - table.grade).mean() > 0.95
    wishes = [slice(None, 10), 70, None, {40, 41}] * 50
    ages = model.sample(given={"age": wishes, "sex": "male"}, random_state=0).age.to_numpy()
    assert ages[::4].max() <= 10 and set(ages[1::4]) == {70} and set(ages[3::4]) == {40, 41}
    assert len(set(ages[2::4])) > 20
    children = model.marginals({"age": wishes[:4]})["who"]["child"]
    assert_close(
        children, np.array([model.marginals({"age": w})["who"]["child"] for w in wishes[:4]])
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"height": 3}, "no column 'height'"),
        ({"who": {"man", "men"}}, "unknown category 'men'"),
        ({"age": (20, 30)}, "'age' must hold numbers"),
        ({"who": set()}, "no value of column 'who'"),
        ({"age": slice(200, 300)}, "no value of column 'age'"),
        ({"age": slice(30, 20)}, "no value of column 'age'"),
        ({"age": slice(1, 9, 2)}, "cannot have a step"),
        ({"who": ["man", "child"]}, "a set names values for all"),
        ({"who": ["man"], "age": [1, 2]}, "one length"),
    ],
)
def test_bad_conditions_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        model_of_people().sample(5, given)


@pytest.mark.parametrize("share", [0, 0.3])
def test_proportional_columns_are_imputed_as_a_regression_would(share):
    random = np.random.default_rng(0)
    size = np.exp(random.normal(size=2000))
    table = pd.DataFrame({"a": size, "b": 3 * size + 0.01 * random.normal(size=2000)})
    model, fresh = BornMachine(4).fit(holed(table[:1500], share)), table[1500:]
    fresh = fresh[fresh.a.between(*table.a[:1500].quantile([0.01, 0.99]))]
    assert (model.impute(fresh.assign(b=np.nan)).b - fresh.b).std() < 0.03


def test_imputed_numbers_are_ones_that_the_column_can_have():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"gain": random.uniform(50, 99, 900) * (random.random(900) < 0.2)})
    table["apart"] = random.random(900) + 10 * (random.random(900) < 0.4)
    filled = AdaptiveTree(4).fit(table).impute(table[:1] * np.nan)
    assert filled.gain[0] == 0 and filled.apart[0] < 1.1


def test_a_pipeline_imputes():
    table = people(600)
    X, y = holed(table[["age", "grade", "fare"]], 0.2), table.grade == 1
    pipeline = make_pipeline(AdaptiveTree(4), LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


@pytest.mark.parametrize("kind", [BornMachine, SketchedDensity])
def test_weights_are_counts_or_have_no_scale(kind):
    flips = np.random.default_rng(0).random((900, 6)) < [0.5, *[0.2] * 5]
    rows, points = np.logical_xor.accumulate(flips, 1), all_points([2] * 6).astype(bool)
    expected = kind().fit(rows).score(rows)
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    assert kind().fit(distinct, sample_weight=counts).score(rows) == pytest.approx(
        expected, abs=0.03
    )
    weights = np.append(1e-9, np.random.default_rng(0).uniform(0.5, 1, 899))
    small, large = (kind().fit(rows, sample_weight=s * weights) for s in (2.0**-20, 2.0**20))
    assert_close(small.score_samples(points), large.score_samples(points), 1e-6)
    assert small.score(rows) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", MODELS)
def test_large_counts_are_counts(kind):
    table = pd.DataFrame(
        {"land": ["US", "US", "FR", "FR", "DE"], "speech": "en es fr en de".split()}
    )
    counts = np.array([250_000, 40_000, 60_000, 5000, 80_000])
    chances = np.exp(kind().fit(table, sample_weight=counts).score_samples(table))
    assert chances == pytest.approx(counts / counts.sum(), abs=0.005)


def test_survey_weights_and_copies_are_no_more_evidence():
    table, fresh = people(250), people(2000, 1)
    expected = AdaptiveTree(4).fit(table).score(fresh)
    weights = np.random.default_rng(0).integers(50, 3000, len(table))
    assert AdaptiveTree(4).fit(table, sample_weight=weights).score(fresh) > expected - 0.4
    assert AdaptiveTree(4).fit(pd.concat([table] * 5)).score(fresh) > expected - 0.4


def test_a_sketch_of_fifteen_rows():
    rows = np.random.RandomState(6).randint(0, 5, (15, 4))
    model = SketchedDensity(categories=[range(5)] * 4).fit(rows)
    assert np.exp(model.score_samples(all_points([5] * 4))).sum() == pytest.approx(1)


def test_a_stream_loses_no_category():
    first = pd.DataFrame({"a": ["x", "y"] * 250, "b": np.nan})
    for later in (first.assign(b=1.0), first.assign(a=["x", "y"] * 240 + ["z"] * 20)):
        with pytest.raises(ValueError, match="unlike those that the model first saw"):
            SketchedDensity().fit(iter([first, later]))


def test_digits_that_were_read_as_numbers_are_filled_with_text():
    model = AdaptiveTree().fit(pd.DataFrame({"k": ["01", "02", "X"] * 50, "y": [10, 20, 30] * 50}))
    filled = model.impute(pd.DataFrame({"k": [2, np.nan], "y": [np.nan, 30]}))
    assert filled.to_numpy().tolist() == [[2, 20], ["X", 30]]


def test_a_sorted_stream_is_refused():
    table = people(400).sort_values("age")
    model = SketchedDensity().partial_fit(table[:200])
    expected = model.score(table)
    with pytest.raises(ValueError, match="column 'age' are unlike those"):
        model.partial_fit(table[200:])
    assert model.score(table) == expected


def test_warm_starts_and_starts_with_continuous_columns():
    table = people(500)
    model = BornMachine(4, warm_start=True, start=SketchedDensity().fit(table)).fit(table)
    for start in (BornMachine(2).fit(table[:250]), SketchedDensity()):
        assert BornMachine(4, start=start).fit(table).score(table) > model.score(table) - 0.3
    with pytest.raises(ValueError, match="column 'fare' are unlike those"):
        model.fit(table.assign(fare=table.fare + 100))
    nodes, score = len(model.tree_), model.score(table)
    assert len(model.fit(table).tree_) == nodes and model.score(table) > score - 0.1


def test_a_released_model_of_a_frame_with_a_continuous_column():
    folder = ROOT / "tests" / "data" / "models1"
    model, saved = (
        SketchedDensity.load(folder / "SketchedFrame.tng"),
        tg.load(folder / "SketchedFrame.answers"),
    )
    table = pd.DataFrame(saved["rows"])
    assert_close(model.score_samples(table), saved["scores"])
    assert model.marginals({"x": 0.25})["sky"] == pytest.approx(saved["sky"])
    assert model.partial_fit(model.sample(50, random_state=0)).score(table) < 0
