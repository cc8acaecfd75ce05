"""Raw tables, as `read_csv` gives them, against gradient boosting and a linear model."""

import re
import time
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import tngraph as tg
from benchmarks.harness import Ratio, Seconds, Table
from tngraph.algorithms import Classifier, Regressor

NAMES = "adult", "titanic", "penguins", "abalone", "california", "mammography", "phoneme"
REGRESSIONS = "abalone", "california"
_SEED = 2027  # of the folds; the defaults were chosen on others
_NUMBERS = ["number"]
_ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)
_ABALONE = "sex length diameter height whole shucked viscera shell rings"
_TARGETS = {"titanic": "survived", "penguins": "species", "california": "median_house_value"}


def whole(data, name):
    """A table with its target among its columns, or None if `data` lacks data/tables/."""
    folder = Path(data, "data", "tables")
    if not folder.is_dir():
        return None
    if name == "adult":
        options = {"names": _ADULT.split(), "na_values": "?", "skipinitialspace": True}
        parts = [pd.read_csv(folder / f"adult-{p}.csv.gz", **options) for p in ("train", "test")]
        table = pd.concat(parts, ignore_index=True)
        return table.assign(income=table["income"].str.rstrip("."))
    path = folder / f"{name}.csv"
    if name in _TARGETS:
        return pd.read_csv(path).drop(columns="alive", errors="ignore")
    if name == "abalone":
        return pd.read_csv(path, names=_ABALONE.split())
    return pd.read_csv(path, header=None).add_prefix("x")


def load(data, name):
    """The columns and the target, or None."""
    if (table := whole(data, name)) is None:
        return None
    target = _TARGETS.get(name, table.columns[-1])
    return table.drop(columns=target), table[target]


def generated():
    """Tables that need no files: each name's columns, target, and whether that is a number."""
    made = partial(datasets.make_classification, random_state=7)
    random = np.random.default_rng(7)
    return {
        "friedman1, 2,000 x 10": (*datasets.make_friedman1(2000, noise=1, random_state=7), True),
        "friedman2, 1,000 x 4": (*datasets.make_friedman2(1000, noise=50, random_state=7), True),
        "friedman3, 1,000 x 4": (*datasets.make_friedman3(1000, noise=0.1, random_state=7), True),
        "linear, 60 x 8": (*datasets.make_regression(60, 8, noise=30, random_state=7), True),
        "pure noise, 1,500 x 20": (random.random((1500, 20)), random.random(1500) < 0.5, False),
        "3% positive, 6,000 x 15": (*made(6000, 15, n_informative=5, weights=[0.97]), False),
        "clusters, 3,000 x 300": (*made(3000, 300, n_informative=10), False),
        "clusters, 200,000 x 20": (*made(200_000, n_informative=10, n_clusters_per_class=4), False),
    }


def _boosting(is_regression):
    def typed(table):
        return table.astype(dict.fromkeys(table.select_dtypes(exclude=_NUMBERS), "category"))

    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return make_pipeline(FunctionTransformer(typed), kind(random_state=0))


def _linear(is_regression):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    prepared = make_column_transformer(
        (numbers, make_column_selector(dtype_include=_NUMBERS)),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude=_NUMBERS)),
    )
    return make_pipeline(prepared, RidgeCV() if is_regression else LogisticRegression(max_iter=999))


def _cpu_seconds(function):
    start = time.process_time()
    function()
    return Seconds(time.process_time() - start)


def _folds(model, X, y, splits):
    """The means of R^2 or AUC, of the log loss, and of a fit's time."""
    found = []
    for train, test in splits:
        taken = _cpu_seconds(partial(model.fit, X.iloc[train], y[train]))
        if not is_classifier(model):
            found.append((model.score(X.iloc[test], y[test]), np.nan, taken))
            continue
        chances = model.predict_proba(X.iloc[test])
        ranked = chances[:, 1] if chances.shape[1] == 2 else chances
        area = roc_auc_score(y[test], ranked, multi_class="ovr")
        found.append((area, log_loss(y[test], chances), taken))
    return np.mean(found, 0)


def _compare(title, cases, options):
    table = Table(
        f"{title}: five folds, defaults, one thread",
        *("table", "R^2 or AUC", "boosting", "linear", "log loss", "boosting", "linear"),
        *("a fit", "boosting", "ratio"),
    )
    Classifier().fit(np.arange(20)[:, None], np.arange(20) % 2).predict([[0]])  # loads the loops
    for name, (X, y, is_regression) in cases.items():
        if not re.search(options.only, name) or (options.quick and np.size(X) > 20_000):
            continue
        X, y = pd.DataFrame(X), np.asarray(y)
        folding = KFold if is_regression else StratifiedKFold
        splits = list(folding(5, shuffle=True, random_state=_SEED).split(X, y))
        ours = (Regressor if is_regression else Classifier)(backend=options.backend)
        with threadpool_limits(1):
            models = ours, _boosting(is_regression), _linear(is_regression)
            scores, losses, times = zip(*(_folds(m, X, y, splits) for m in models), strict=True)
        figures = [None if np.isnan(value) else f"{value:.3f}" for value in (*scores, *losses)]
        table.row(name, *figures, *map(Seconds, times[:2]), Ratio(times[1] / times[0]))
    table.mean()


def raw_tables(options):
    found = {name: load(options.data, name) for name in NAMES}
    cases = {name: (*own, name in REGRESSIONS) for name, own in found.items() if own is not None}
    _compare("Raw tables", cases, options)


def generated_tables(options):
    _compare("Generated tables", generated(), options)


def _entries(kind, seed):
    """Of a random tensor of rank 3 and the shape 8^6: 12,000 distinct points, and their values."""
    random = np.random.default_rng(seed)
    points = np.column_stack(np.unravel_index(random.choice(8**6, 12_000, replace=False), [8] * 6))
    if kind == "CP":
        return points, random.normal(size=(6, 8, 3))[np.arange(6), points].prod(1).sum(1)
    cores = [random.normal(size=(3 if at else 1, 8, 3 if at < 5 else 1)) for at in range(6)]
    return points, tg.Tree.from_cores(cores).evaluate(points)


def _by_teneva(points, values):
    import teneva

    return partial(teneva.get_many, teneva.als(points, values, teneva.rand([8] * 6, 3, seed=0)))


def _by_tngraph(max_bond, points, values):
    return Regressor(max_bond, features="one-hot").fit(points, values).predict


def completion(options):
    seeds = range(1000, 1002 if options.quick else 1020)
    table = Table(
        f"A tensor of rank 3 and the shape 8^6, from 8,000 entries: {len(seeds)} seeds",
        *("tensor", "method", "under 1e-4", "median error", "worst", "median time", "longest"),
    )
    methods = {f"max_bond={bond}": partial(_by_tngraph, bond) for bond in (None, 3, 4)}
    if find_spec("teneva"):
        methods["teneva.als, given the rank"] = _by_teneva
    for kind, (name, method) in product(("TT", "CP"), methods.items()):
        errors, times = [], []
        for points, values in map(partial(_entries, kind), seeds):
            start = time.process_time()
            with threadpool_limits(1):
                predict = method(points[:8000], values[:8000])
            times.append(time.process_time() - start)
            missed = predict(points[8000:]) - values[8000:]
            errors.append(np.linalg.norm(missed) / np.linalg.norm(values[8000:]))
        figures = sum(e < 1e-4 for e in errors), f"{np.median(errors):.0e}", f"{max(errors):.0e}"
        table.row(kind, name, *figures, Seconds(np.median(times)), Seconds(max(times)))


def predictions(options):
    table = Table("predict on 50,000 rows, one thread", "table", "tngraph", "boosting", "ratio")
    X = np.random.default_rng(0).normal(size=(6000, 60))
    cases = {"60 numbers": (pd.DataFrame(X), X[:, 0] * X[:, 1] + X[:, 2] > 0)}
    cases |= {name: load(options.data, name) for name in ("california", "adult")}
    for name, case in cases.items():
        if case is not None and not (options.quick and name in NAMES):
            is_regression, (X, y) = name in REGRESSIONS, case
            rows = X.iloc[np.arange(50_000) % len(X)]
            models = (Regressor if is_regression else Classifier)(), _boosting(is_regression)
            with threadpool_limits(1):
                calls = [partial(model.fit(X, y).predict, rows) for model in models]
                ours, theirs = (min(map(_cpu_seconds, [call] * 3)) for call in calls)
            table.row(name, ours, theirs, Ratio(theirs / ours))
