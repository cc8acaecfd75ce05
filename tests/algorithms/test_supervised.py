import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import tngraph as tg
from tests.oracles import assert_close, values
from tngraph.algorithms import Classifier, OverlapClassifier, Regressor, features
from tngraph.backends.host import NumpyBackend

DIGITS = train_test_split(*load_digits(return_X_y=True), random_state=0)
WINE = train_test_split(*load_wine(return_X_y=True), random_state=0)


def accuracy(model, data):
    return model.fit(data[0], data[2]).score(data[1], data[3])


FULL_CORES = [Classifier(4, max_sweeps=3), Regressor(4, max_sweeps=3)]


@parametrize_with_checks([Classifier(), Regressor(), OverlapClassifier(), *FULL_CORES])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("topology", ["chain", "balanced"])
@pytest.mark.parametrize("columns", [1, 2, 3, 5])
def test_full_rank_is_kernel_ridge_regression(topology, columns):
    X, y = values((60, columns)), values((60, 2), seed=1)
    X, y = X / 2, y - y[:40].mean(0)
    kernel = np.cos(X[:, None] - X[:40]).prod(2)
    expected = KernelRidge(0.1, kernel="precomputed").fit(kernel[:40], y[:40]).predict(kernel[40:])
    own = {"features": lambda rows: np.stack([np.cos(rows), np.sin(rows)], 2), "tol": 0}
    model = Regressor(topology=topology, alpha=0.1, max_sweeps=30, **own).fit(X[:40], y[:40])
    assert_close(model.predict(X[40:]), expected, 1e-8)


@pytest.mark.parametrize("solver", ["sweeps", "descent"])
@pytest.mark.parametrize("topology", ["chain", "random"])
def test_every_back_end(backend, solver, topology):
    assert (
        accuracy(Classifier(4, topology, solver=solver, backend=backend, max_sweeps=8), WINE) > 0.85
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "polynomial",
        "one-hot",
        "amplitude",
        features.Amplitude(max_bond=3, copies=2),
        features.Stacked(3),
        features.Patches((8, 8), 3),
        features.Patches((8, 8), 4, max_bond=2),
    ],
    ids=str,
)
def test_feature_maps(kind, tmp_path):
    shape = "image" if isinstance(kind, features.Patches) else "chain"
    model = Classifier(10, shape, kind, solver="descent", max_sweeps=12)
    assert accuracy(model, DIGITS) > 0.88
    model.save(tmp_path / "model")
    assert_close(
        Classifier.load(tmp_path / "model").predict_proba(DIGITS[1]), model.predict_proba(DIGITS[1])
    )


def test_encodings_have_their_kernels():
    X = values((6, 16))
    for encoding, kernel in (
        (features.Cosine(4), lambda z: np.cos((z[:, None] - z) / 3**0.5).prod(2) ** 3),
        (features.Stacked(3), lambda z: (1 + z @ z.T / 3) ** 3),
        (features.Patches((4, 4)), lambda z: np.cos(4 * (z[:, None] - z)).mean(2)),
    ):
        vectors = encoding.fit(X)(X)
        assert_close(
            (vectors.mT @ vectors).prod(0), kernel((X - encoding.centre_) * encoding.scale_)
        )
    for row, found in zip(X, features.Amplitude(1)(X)[0].T, strict=True):
        assert (
            tg.Tree.from_dense(found.reshape([2] * 4), tol=1e-9).max_bond == 1 and found @ row > 0
        )
    assert not features.Amplitude(2)(0 * X).any()


def test_raw_tables_and_searches():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert Regressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.45
    table, names = pd.DataFrame(WINE[0] * 1e9).add_prefix("c"), np.array(["x", "y", "z"])[WINE[2]]
    model = Classifier(4, features=features.Cosine(), max_sweeps=2)
    search = GridSearchCV(model, {"features__dimension": [2, 3]}, cv=2).fit(table, names)
    assert search.best_score_ > 0.9 and set(search.predict(table)) == {"x", "y", "z"}


@pytest.mark.parametrize("solver", ["sweeps", "descent"])
def test_warm_starts_and_early_stopping(solver):
    model = Classifier(4, solver=solver, max_sweeps=1, warm_start=True).fit(WINE[0], WINE[2])
    assert model.history_[0]["loss"] > model.fit(WINE[0], WINE[2]).history_[0]["loss"]
    model = Classifier(4, solver=solver, early_stopping=True, callback=lambda r: r["sweep"] == 2)
    assert [*model.fit(WINE[0], WINE[2]).history_[1]].count("validation_loss") == 1
    assert len(model.history_) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "passes"), [("sweeps", 1), ("descent", 6)])
def test_hundreds_of_sites_in_single_precision(solver, passes):
    random = np.random.default_rng(0)
    y = random.integers(2, size=700)
    X = (random.random((700, 784)) < 0.4 + 0.2 * y[:, None]).astype(np.uint8)
    X[0], X[1], X[:, :99] = 0, 1, 0
    model = Classifier(4, solver=solver, max_sweeps=passes).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.9


def test_memory_is_estimated_first(monkeypatch):
    monkeypatch.setattr(NumpyBackend, "free_bytes", lambda _: 10**6)
    with pytest.raises(tg.TooLargeError, match="descent"):
        Classifier().fit(DIGITS[0], DIGITS[2])


def test_generated_inputs_have_their_label():
    model = Classifier(4).fit(WINE[0], WINE[2])
    rows = model.sample(2, 40, random_state=0)
    assert (model.predict(rows) == 2).all() and len(np.unique(rows, axis=0)) == 40
    assert (abs(rows.mean(0) - WINE[0][WINE[2] == 2].mean(0)) < WINE[0].std(0)).all()


def test_the_classifier_of_overlaps(backend):
    plain = OverlapClassifier(64, copies=1, backend=backend)
    assert 0.88 < accuracy(plain, DIGITS) <= accuracy(OverlapClassifier(backend=backend), DIGITS)
    units = DIGITS[0] / np.linalg.norm(DIGITS[0], axis=1, keepdims=True)
    sums = np.eye(10)[DIGITS[2]].T @ units
    left, _, right = np.linalg.svd(sums / np.linalg.norm(sums, axis=1, keepdims=True), False)
    assert_close(plain.tree_.to_dense().reshape(10, 64), left @ right, 1e-9)
