"""Classifiers and regressors on tables as users have them, and each option under each solver."""

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import cross_val_predict, train_test_split

import tngraph as tg
from tests.oracles import assert_close
from tests.processes import ROOT
from tngraph.algorithms import Classifier, OverlapClassifier, Regressor, features
from tngraph.algorithms.supervised.weights import LABEL

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def mixed(rows, seed=0):
    """A table with every kind of column, and a number that depends on most of them."""
    random = np.random.default_rng(seed)
    days, size = random.integers(1000, size=rows), random.integers(3, size=rows)
    table = pd.DataFrame(
        {
            "skewed": random.lognormal(0, 2, rows),
            "spike": np.where(random.random(rows) < 0.7, 0, random.normal(size=rows)),
            "colour": random.choice(["red", "green", "blue"], rows),
            "flag": random.random(rows) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "size": pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True),
            "count": pd.array(random.poisson(3, rows), "Int64"),
            "band": pd.cut(random.random(rows), [0, 0.3, 0.6, 1]),
            "id": [f"{seed}-{row}" for row in range(rows)],
            "empty": np.nan,
            "same": 7,
        }
    )
    hidden = random.random(rows) < 0.2
    table.loc[hidden, "count"] = pd.NA
    y = np.log(table["skewed"]) / 2 + (table["spike"] == 0) + days / 500 + 2 * hidden
    return table, (y + (table["colour"] == "red") * (3 * table["flag"] - size)).to_numpy()


TABLE, Y = mixed(1500)
FRESH, TRUTH = mixed(500, 1)


def overlaps(model, X):
    """The scores from the definition: each row's vectors, contracted with the tree."""
    tree, vectors = model.tree_, model.features_.vectors(model.features_.read(X))
    leaves = [tg.Tensor(own, (site, "row")) for site, own in enumerate(vectors)]
    return tg.Network([*tree.tensors, *leaves], ("row", LABEL), tree.exponent).contract().data


def test_every_kind_of_column_is_learned_and_saved(tmp_path):
    model = Regressor().fit(TABLE, Y)
    assert model.solver_ == "products" and model.score(FRESH, TRUTH) > 0.95
    model.save(tmp_path / "model")
    assert np.array_equal(Regressor.load(tmp_path / "model").predict(FRESH), model.predict(FRESH))


@pytest.mark.parametrize("max_bond", [None, 7, 30])
def test_the_tree_gives_the_scores(max_bond):
    model = Classifier(max_bond).fit(TABLE.drop(columns="id"), np.digitize(Y, [1, 3]))
    fresh = FRESH[:40].drop(columns="id").assign(colour=["red", "mauve", None, "blue"] * 10)
    assert_close(overlaps(model, fresh), model.decision_function(fresh), 1e-4)
    assert model.solver_ == "products" and model.tree_.max_bond <= (max_bond or 128)


def test_a_tree_that_is_set_becomes_the_model():
    X, y = make_friedman1(200, 5, random_state=0)
    model = Regressor(8).fit(X, y)
    before = model.predict(X) - model.intercept_
    model.tree_ = model.tree_ * 2
    assert_close(model.predict(X) - model.intercept_, 2 * before, 1e-4)


@pytest.mark.parametrize("options", [{"topology": "balanced"}, {"solver": "descent"}], ids=str)
def test_full_cores_take_such_a_table(options):
    model = Regressor(6, **options).fit(TABLE.drop(columns="id"), Y)
    assert model.score(FRESH.drop(columns="id"), TRUTH) > 0.8


def test_unknown_values_get_the_mean_effect():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.random(900), "kind": random.choice(["a", "b", "b"], 900)})
    y = 4 * table["x"] + 3 * (table["kind"] == "a")
    asked = pd.DataFrame({"x": [np.nan, 0.5, 0.5], "kind": ["a", "new", None]})
    assert Regressor().fit(table, y).predict(asked) == pytest.approx([5, 3, 3], abs=0.2)


def test_whole_numbers_are_numbers_and_lines_go_on():
    X = np.arange(300)[:, None] % 6
    model = Regressor().fit(X, 2.0 * X[:, 0])
    assert model.predict([[2.5], [6.5], [-1]]) == pytest.approx([5, 13, -2], abs=0.05)
    assert np.isfinite(model.predict([[1e300]])).all()


def test_samples_have_the_users_columns():
    model = Classifier().fit(TABLE, np.where(Y > 2, "high", "low"))
    rows = model.sample("high", 50, random_state=0)
    assert rows.dtypes.equals(TABLE.dtypes) and (model.predict(rows) == "high").mean() > 0.9
    assert model.sample("low", 0).shape == (0, TABLE.shape[1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Classifier(features="cosine"), "'colour' has 3 categories"),
        (Classifier(features=features.Stacked()), "'colour' has 3 categories"),
        (Classifier(features="one-hot"), "'skewed' has 1,500 values"),
        (OverlapClassifier(), "'colour' has 3 categories"),
    ],
    ids=str,
)
def test_a_map_names_the_column_that_it_cannot_take(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(TABLE, Y > 2)


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("cosine", ["day", "flag", "size", "count", "empty"]),
        ("one-hot", ["colour", "flag", "size", "count", "band", "empty"]),
    ],
)
def test_named_maps_read_tables(kind, columns, tmp_path):
    labels, answers = (own["flag"] & (own["size"] > "S") for own in (TABLE, FRESH))
    Classifier(4, features=kind, max_sweeps=3).fit(TABLE[columns], labels).save(tmp_path / "m")
    model = Classifier.load(tmp_path / "m")
    assert model.score(FRESH[columns], answers) > 0.98
    assert model.sample(True, 3).dtypes.equals(TABLE[columns].dtypes)


def noisy(rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 12))
    return X, random.random(rows) < 1 / (1 + np.exp(-X[:, 0]))


@pytest.mark.parametrize(
    ("rows", "options", "slack"),
    [
        *[(rows, {}, 0.01) for rows in (500, 4999, 5000)],
        *[(rows, {"features": "cosine", "max_bond": 6}, 0.03) for rows in (4999, 5000)],
        (1000, {"solver": "descent"}, 0.06),
    ],
    ids=str,
)
def test_noisy_labels_at_every_size(rows, options, slack):
    fresh, answers = noisy(5000, 1)
    ours, linear = (
        log_loss(answers, model.fit(*noisy(rows, 0)).predict_proba(fresh))
        for model in (Classifier(**options), LogisticRegression())
    )
    assert ours < linear + slack


@pytest.mark.parametrize("seed", range(3))
def test_it_keeps_up_with_a_linear_model_on_a_difference_of_like_columns(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(2400, 1)) + 0.02 * random.normal(size=(2400, 10))
    y = 50 * (X[:, 0] - X[:, 1]) + random.normal(size=2400)
    ours, linear = (
        model.fit(X[:400], y[:400]).score(X[400:], y[400:])
        for model in (Regressor(), RidgeCV(np.geomspace(1e-6, 1, 7)))
    )
    assert ours > linear - 0.02


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_products_among_columns_of_noise(seed):
    X, y = make_friedman1(2500, 30, noise=1, random_state=seed)
    # No additive model passes 0.89.
    assert Regressor().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.92


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_a_pair_that_matters_only_together_among_many_columns(seed):
    X = np.random.default_rng(seed).normal(size=(2000, 100))
    y = X[:, 17] * X[:, 80] > 0
    assert Classifier(max_sweeps=6).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_it_finds_two_columns_among_more_than_there_are_rows():
    X = np.random.default_rng(0).normal(size=(300, 400))
    y = 2 * X[:, 5] - X[:, 300]
    assert Regressor(max_sweeps=1).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


def test_a_memory_mapped_pickle_predicts(tmp_path):
    model = Regressor(max_sweeps=1).fit(TABLE, Y)
    expected = model.predict(FRESH)
    joblib.dump(model, tmp_path / "model")
    assert_close(joblib.load(tmp_path / "model", mmap_mode="r").predict(FRESH), expected)


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", "object", "string"])
def test_labels_of_any_dtype_come_back(dtype):
    labels = TABLE["flag"].astype(dtype)
    found = Classifier(max_sweeps=0).fit(TABLE, labels).predict(TABLE).tolist()
    assert list(map(repr, found)) == list(map(repr, labels.tolist()))


def test_california_as_read(shared):
    table = pd.read_csv(shared / "data" / "tables" / "california.csv")
    y = table.pop("median_house_value")
    X, fresh, y, answers = train_test_split(table, y, random_state=0)
    typed = {"ocean_proximity": "category"}
    boosted = HistGradientBoostingRegressor(random_state=0).fit(X.astype(typed), y)
    peer = boosted.score(fresh.astype(typed), answers)
    assert Regressor().fit(X, y).score(fresh, answers) > peer - 0.02


def test_images_get_cosines():
    X, y = load_digits(return_X_y=True)
    assert isinstance(Classifier(max_sweeps=0).fit(X, y).features_, features.Cosine)
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    assert isinstance(Classifier(max_sweeps=0).fit(shuffled, y).features_, features.Hats)


# Weights and several outputs

SOLVERS = ["products", "sweeps", "descent"]


@pytest.mark.parametrize("solver", [*SOLVERS, "als"])
def test_weights_choose_between_rows_that_disagree(solver):
    X = np.random.default_rng(0).integers(3, size=(400, 3))
    y = X.sum(1) + 1.0
    weights = np.repeat([0.9, 0.1], 400)
    model = Regressor(6, solver=solver).fit(np.r_[X, X], np.r_[y, -y], weights)
    assert model.score(X, 0.8 * y) > 0.85


@pytest.mark.parametrize("solver", SOLVERS)
def test_class_weights_move_the_threshold(solver):
    random = np.random.default_rng(0)
    y = random.random(1500) < 0.06
    X = random.normal(size=(1500, 3)) + y[:, None] * 0.7
    plain, balanced, named = (
        recall_score(y, Classifier(8, solver=solver, class_weight=weight).fit(X, y).predict(X))
        for weight in (None, "balanced", {True: 16})
    )
    assert plain < 0.35 and min(balanced, named) > 0.55


@pytest.mark.parametrize("solver", SOLVERS)
def test_several_columns_of_labels(solver, tmp_path):
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = np.c_[np.where(X[:, 0] > 0, "yes", "no"), np.array([*"abc"])[np.digitize(X[:, 1], [-1, 1])]]
    Classifier(12, solver=solver).fit(X[:600], y[:600]).save(tmp_path / "model")
    model = Classifier.load(tmp_path / "model")
    assert model.score(X[600:], y[600:]) > 0.85
    assert [own.shape for own in model.predict_proba(X)] == [(900, 2), (900, 3)]
    marks = np.c_[X > 0.5, np.zeros(900)].astype(int)
    chances = cross_val_predict(clone(model), X, marks, cv=2, method="predict_proba")
    assert (chances.round() == marks).mean() > 0.95


@pytest.mark.parametrize(
    ("solver", "option"),
    [
        (solver, option)
        for solver in [*SOLVERS, "als"]
        for option in (
            {"alpha": 1e3},
            {"dropout": 0.3},
            {"tol": 0.9},
            {"max_bond": 2},
            {"max_sweeps": 1},
            {"early_stopping": solver == "sweeps"},
            {"validation_fraction": 0.4},
            {"topology": "balanced"},
        )
    ],
    ids=str,
)
def test_an_option_acts_or_raises(solver, option):
    random = np.random.default_rng(0)
    X = random.integers(4, size=(300, 4))
    y = np.sin(X[:, 0] * X[:, 2]) + X[:, 1] * X[:, 3] / 4 + random.normal(size=300) / 10
    plain = Regressor(9, solver=solver, tol=1e-4, max_sweeps=30).fit(X, y)
    changed = clone(plain).set_params(**option)
    refused = [("sweeps", "dropout"), ("als", "dropout"), ("products", "topology")]
    if (solver, *option) in refused:
        with pytest.raises(ValueError, match=next(iter(option))):
            changed.fit(X, y)
    else:
        moved = abs(changed.fit(X, y).predict(X) - plain.predict(X)).max()
        assert moved > 1e-6 or len(changed.history_) < len(plain.history_)


def test_a_warm_start_of_products_goes_on():
    X, y = make_friedman1(1000, random_state=0)
    model = Regressor(max_sweeps=1, warm_start=True)
    scores = [model.fit(X, y).score(X, y) for _ in range(3)]
    assert scores == sorted(set(scores))


def test_products_on_every_back_end(backend):
    model = Regressor(8, backend=backend).fit(TABLE[["colour", "flag", "day"]], Y)
    expected = model.predict(FRESH[["colour", "flag", "day"]])
    assert model.tree_.backend is backend
    model.tree_ = model.tree_
    assert_close(model.predict(FRESH[["colour", "flag", "day"]]), expected, 1e-4)


CELLS = [
    st.floats(-1e200, 1e200) | st.just(np.nan),
    st.integers(-3, 3),
    st.sampled_from(["a", "b", "", None]),
    st.booleans(),
]


@given(st.data(), st.integers(1, 30), st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
def test_any_small_table_gives_finite_answers_and_weights_are_repeats(data, rows, kinds):
    def column(cells):
        return data.draw(st.lists(cells, min_size=rows, max_size=rows))

    table, fresh = (pd.DataFrame(dict(enumerate(map(column, kinds)))) for _ in range(2))
    y, counts = np.array(column(st.integers(-9, 9))), np.array(column(st.integers(1, 3)))
    counts[0] = 1
    repeats = np.arange(rows).repeat(counts)[::-1]
    found = Regressor(max_sweeps=2).fit(table, y, counts).predict(fresh)
    assert np.isfinite(found).all()
    repeated = Regressor(max_sweeps=2).fit(table.iloc[repeats], y[repeats])
    assert_close(repeated.predict(fresh), found, 1e-9)


# Completion


def low_rank(kind, seed, sites=6, size=8, rank=3):
    random = np.random.default_rng(seed)
    if kind == "cp":
        factors = random.normal(size=(sites, size, rank))
        return sum(tg.Tree.product(factors[..., term]).to_dense() for term in range(rank))
    ranks = [1, *[rank] * (sites - 1), 1]
    cores = [random.normal(size=(ranks[at], size, ranks[at + 1])) for at in range(sites)]
    return tg.Tree.from_cores(cores).to_dense()


def entries(tensor, count, seed):
    flat = np.random.default_rng(seed).choice(tensor.size, count, replace=False)
    return np.column_stack(np.unravel_index(flat, tensor.shape)), tensor.ravel()[flat]


def completion_error(model, points, values, known):
    found = model.fit(points[:known], values[:known]).predict(points[known:])
    return np.linalg.norm(found - values[known:]) / np.linalg.norm(values[known:])


@pytest.mark.parametrize("kind", ["tt", "cp"])
@pytest.mark.parametrize(("seed", "max_bond"), [(0, None), (1, None), (2, 3), (3, 4)])
def test_a_tensor_of_low_rank_is_completed(kind, seed, max_bond):
    model = Regressor(max_bond, features="one-hot")
    assert completion_error(model, *entries(low_rank(kind, seed), 12_000, seed), 8000) < 1e-4
    assert model.converged_ and model.tree_.max_bond <= (max_bond or 20)


@pytest.mark.parametrize("seed", range(4))
def test_the_weak_directions_of_a_positive_tensor_are_completed(seed):
    random = np.random.default_rng(seed)
    cores = [random.random((3 if at else 1, 8, 3 if at < 5 else 1)) for at in range(6)]
    known = entries(tg.Tree.from_cores(cores).to_dense(), 12_000, seed)
    assert completion_error(Regressor(features="one-hot"), *known, 8000) < 1e-4


@pytest.mark.parametrize("topology", ["chain", "balanced"])
def test_completion_of_several_outputs_with_a_mean(topology):
    points, values = entries(low_rank("cp", 0, 4, 7, 2), 2000, 0)
    model = Regressor(features="one-hot", topology=topology)
    assert completion_error(model, points, np.c_[values, 5 - values], 1200) < 1e-4


def test_one_hot_features_of_a_noisy_table():
    random = np.random.default_rng(0)
    X = random.integers(12, size=(2500, 8))
    y = 1000 + random.normal(size=(8, 12))[np.arange(8), X].sum(1) + random.normal(size=2500)
    model = Regressor(features="one-hot").fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.8


@pytest.mark.parametrize("name", ["OneHot", "Patches"])
def test_classifiers_of_release_2_with_other_maps(name):
    folder = ROOT / "tests" / "data" / "supervised1"
    model, (rows, chances) = (
        Classifier.load(folder / f"{name}.tng"),
        tg.load(folder / f"{name}-answers.tng"),
    )
    assert_close(model.predict_proba(rows), chances, 1e-9)
    assert (model.predict(model.sample(1, 20, random_state=0)) == 1).mean() > 0.8


@pytest.mark.parametrize("kind", ["auto", "cosine"])
def test_weights_and_copies_do_not_vouch_for_themselves(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(4500, 6))
    y = random.random(len(X)) < 1 / (1 + np.exp(1 - X[:, 0]))
    constant = log_loss(y[500:], np.full(4000, y.mean()))
    copies = random.integers(500, size=2000)
    for rows, weights in ((np.arange(500), random.integers(1, 101, 500)), (copies, None)):
        model = Classifier(features=kind).fit(X[rows], y[rows], sample_weight=weights)
        assert log_loss(y[500:], model.predict_proba(X[500:])) < constant


@pytest.mark.parametrize(
    "labelled",
    [
        lambda x: pd.qcut(x, 2),
        lambda x: (x > 0).astype(object),
        lambda x: (x > 0).map({False: ("low", 0), True: ("high", 1)}),
        lambda x: (x > 0).map({False: pd.Period("2020-01"), True: pd.Period("2021-01")}),
    ],
)
def test_labels_of_any_type(labelled, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)))
    Classifier().fit(X, y := labelled(X[0])).save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").score(X, y) > 0.95


def test_a_target_of_times_needs_a_unit():
    with pytest.raises(ValueError, match="dates or durations"):
        Regressor().fit(np.eye(9), pd.Series(pd.to_timedelta(range(9), "D")))


def test_overlaps_keep_the_sign_of_a_row():
    X = np.random.default_rng(0).normal(size=(900, 6))
    assert OverlapClassifier().fit(X[:600], X[:600, 0] > 0).score(X[600:], X[600:, 0] > 0) > 0.9


def test_a_tensor_of_twenty_bits_is_completed():
    tensor, bits = (
        tg.Tree.random([2] * 20, 2),
        np.random.default_rng(0).integers(2, size=(9000, 20)),
    )
    model = Regressor(features="one-hot").fit(bits[:8000], tensor.evaluate(bits[:8000]))
    assert model.score(bits[8000:], tensor.evaluate(bits[8000:])) > 0.99
