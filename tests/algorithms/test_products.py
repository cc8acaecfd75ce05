"""The solver of products resolves each column, and learns each target, as the data allow."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score

from tngraph.algorithms import Classifier, Regressor, features

SEEDS = pytest.mark.parametrize("seed", range(2))
FRESH = 2000


def shortfall(X, signal, noise, random):
    """Of R^2 on the last rows, beside that of the signal itself."""
    y = signal + noise * random.normal(size=len(signal))
    model = Regressor().fit(X[:-FRESH], y[:-FRESH])
    return r2_score(y[-FRESH:], signal[-FRESH:]) - model.score(X[-FRESH:], y[-FRESH:])


@SEEDS
@pytest.mark.parametrize(("count", "rows"), [(16, 750), (24, 750), (30, 5000), (60, 2000)])
def test_integer_codes_take_any_function(count, rows, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(count, size=rows + FRESH)
    X = np.column_stack([codes, random.normal(size=len(codes))])
    assert shortfall(X, random.normal(size=count)[codes] + X[:, 1] / 2, 0.3, random) < 0.03


@SEEDS
def test_a_classifier_learns_codes_beside_missing_values(seed):
    random = np.random.default_rng(seed)
    codes = random.integers(50, size=2000 + FRESH)
    X, y = np.where(codes, codes, np.nan)[:, None], random.permutation(50)[codes] < 25
    assert Classifier().fit(X[:-FRESH], y[:-FRESH]).score(X[-FRESH:], y[-FRESH:]) > 0.99


@SEEDS
def test_a_smooth_function_of_few_values_stays_smooth(seed):
    random = np.random.default_rng(seed)
    X = random.integers(30, size=(200 + FRESH, 1))
    # A mean for each value would fall short by 0.09.
    assert shortfall(X, X[:, 0] / 9, 1.0, random) < 0.05


@SEEDS
@pytest.mark.parametrize(("periods", "rows"), [(5, 600), (20, 8000)])
def test_a_curve_of_many_periods_is_resolved(periods, rows, seed):
    random = np.random.default_rng(seed)
    X = random.random((rows + FRESH, 3))
    assert shortfall(X, np.sin(2 * np.pi * periods * X[:, 0]), 0.15, random) < 0.03


def test_the_seasons_of_ten_years_are_resolved_and_saved(tmp_path):
    random = np.random.default_rng(0)
    days = pd.date_range("2015", periods=3650)[random.permutation(3650)]
    X = pd.DataFrame({"day": days})
    y = 10 * np.sin(2 * np.pi * days.day_of_year.to_numpy() / 365) + random.normal(size=3650)
    model = Regressor().fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.96
    model.save(tmp_path / "model.tng")
    assert np.array_equal(Regressor.load(tmp_path / "model.tng").predict(X), model.predict(X))


@SEEDS
def test_noise_asks_for_no_knots_even_if_its_rows_are_copied(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(500, 10))
    y = random.normal(size=500) * np.exp(X[:, 0])
    rows = np.arange(500).repeat(random.integers(1, 9, 500))
    axes = Regressor(max_sweeps=0).fit(X[rows], y[rows]).features_.axes_
    assert not any(axis.detail for axis in axes)


def test_knots_that_are_given_are_kept():
    X = np.random.default_rng(0).random((2000, 1))
    model = Regressor(features=features.Hats(8), max_sweeps=0).fit(X, np.sin(60 * X[:, 0]))
    assert len(model.features_.axes_[0].knots) == 8 + 2


def test_weights_are_repeats_where_knots_are_added():
    random = np.random.default_rng(0)
    X, weights = random.random((800, 2)), random.integers(4, size=800)
    y, rows = np.sin(50 * X[:, 0]), np.arange(800).repeat(weights)
    weighted = Regressor().fit(X, y, sample_weight=weights)
    assert weighted.features_.axes_[0].detail
    assert np.allclose(weighted.predict(X), Regressor().fit(X[rows], y[rows]).predict(X))


def test_a_thousand_categories_that_repeat_are_told_apart():
    random = np.random.default_rng(0)
    codes = random.integers(1000, size=10_000 + FRESH)
    X = pd.DataFrame({"shop": pd.Categorical(codes)})
    assert shortfall(X, random.normal(size=1000)[codes], 0.3, random) < 0.03


def _predictable(random):
    X = random.normal(size=(600 + FRESH, 5))
    return X, 2 * X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * random.normal(size=len(X))


@SEEDS
@pytest.mark.parametrize("count", [1, 3, 30])
def test_targets_of_noise_do_not_harm_another(count, seed):
    random = np.random.default_rng(seed)
    X, y = _predictable(random)
    alone = Regressor().fit(X[:600], y[:600]).score(X[600:], y[600:])
    targets = np.column_stack([y[:600], random.normal(size=(600, count))])
    found = Regressor().fit(X[:600], targets).predict(X[600:])
    assert r2_score(y[600:], found[:, 0]) > alone - 0.025
    assert np.mean(found[:, 1:] ** 2) < 0.03


@SEEDS
def test_labels_of_noise_do_not_harm_another(seed):
    random = np.random.default_rng(seed)
    X, y = _predictable(random)
    alone = Classifier().fit(X[:600], y[:600] > 0).predict_proba(X[600:])[:, 1]
    labels = np.column_stack([y[:600], random.normal(size=(600, 10))]) > 0
    found = Classifier().fit(X[:600], labels).predict_proba(X[600:])[:, 0]
    assert log_loss(y[600:] > 0, found) < log_loss(y[600:] > 0, alone) + 0.05


@SEEDS
def test_a_target_that_only_products_explain_is_learned_beside_an_easy_one(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(600 + FRESH, 5))
    y = np.column_stack([X[:, 0], X[:, 1] * X[:, 2]]) + 0.2 * random.normal(size=(len(X), 2))
    found = Regressor().fit(X[:600], y[:600]).predict(X[600:])
    assert r2_score(y[600:], found, multioutput="raw_values").min() > 0.92
