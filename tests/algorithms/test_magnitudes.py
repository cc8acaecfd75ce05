"""A change of units changes no fit, even where squares leave the range of float64."""

import numpy as np
import pytest

from tests.oracles import assert_close, values
from tngraph.algorithms import Classifier, OverlapClassifier, Regressor, features, learn_rnn

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X = np.random.default_rng(0).random((60, 3))
Y = np.c_[X.sum(1), X[:, 0] * X[:, 1]]
# Powers of two, near 1e200, 1e-200 and 1e307, so that the rounding is the same.
SCALES = [2.0**665, 2.0**-665, 2.0**1020]


@pytest.mark.parametrize("solver", ["products", "sweeps", "descent"])
@pytest.mark.parametrize("scale", SCALES)
def test_targets(solver, scale):
    model = Regressor(4, solver=solver, max_sweeps=3)
    expected = model.fit(X, Y).predict(X)
    r_squared = 1 - ((expected - Y) ** 2).mean(0) / Y.var(0)
    units = np.array([scale, 1.0])
    assert_close(model.fit(X, Y * units).predict(X) / units, expected, 1e-4)
    assert model.score(X, Y * units) == pytest.approx(r_squared.mean(), abs=1e-4)


@pytest.mark.parametrize("scale", SCALES)
def test_constant_targets(scale):
    assert_close(Regressor(4).fit(X, np.full(60, scale)).predict(X) / scale, np.ones(60), 1e-3)


@pytest.mark.parametrize("solver", ["sweeps", "descent"])
@pytest.mark.parametrize(
    "kind",
    ["cosine", "polynomial", features.Amplitude(1), features.Stacked(), features.Patches((1, 3))],
    ids=str,
)
def test_columns(solver, kind):
    model = Regressor(4, features=kind, solver=solver, max_sweeps=2)
    expected = model.fit(X, Y).predict(X)
    for scale in SCALES:
        assert_close(model.fit(X * scale, Y).predict(X * scale), expected, 1e-4)


@pytest.mark.parametrize("scale", SCALES[:2])
def test_hats(scale):
    expected = Regressor().fit(X, Y).predict(X)
    assert_close(Regressor().fit(X * scale, Y).predict(X * scale), expected, 1e-4)


@pytest.mark.parametrize("model", [Classifier(4, max_sweeps=2), OverlapClassifier()], ids=str)
def test_classifiers(model):
    labels = X[:, 0] > X[:, 1]
    expected = model.fit(X, labels).predict_proba(X)
    for scale in SCALES:
        assert_close(model.fit(X * scale, labels).predict_proba(X * scale), expected, 1e-4)


@pytest.mark.parametrize("scale", [1e200, 1e100, 1e-200])
def test_a_users_features_out_of_range_are_refused(scale):
    model = Regressor(features=lambda rows: np.stack([np.cos(rows), np.sin(rows)], 2) * scale)
    with pytest.raises(ValueError, match="scale them"):
        model.fit(X, Y)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1e200), (1, 1e-200), (1e200, 1), (1e-200, 1)])
def test_learn_rnn(inputs, outputs):
    start, core, final = values(2), values((2, 2, 2)), values(2, seed=1)
    sequences = [values((length, 2), seed=at) for at, length in enumerate([1, 2, 3] * 20)]
    expected = [np.linalg.multi_dot([start, *(x @ core for x in own), final]) for own in sequences]
    sequences = [own * inputs for own in sequences]
    model = learn_rnn(sequences, np.multiply(expected, outputs), 2)
    assert_close(model.evaluate(sequences) / outputs, expected, 1e-5)
