"""Density models on real tables, by cross-validation, beside scikit-learn and a Chow-Liu tree.

The defaults were chosen on other splits, and on the density benchmarks' validation rows.
"""

import re
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import mutual_info_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold

from benchmarks.generative import GLASSER, data_file
from benchmarks.harness import Seconds, Table, once
from tngraph.algorithms import AdaptiveTree, BornMachine, SketchedDensity

SEED = 1
_PSEUDOCOUNTS = 0.03, 0.1, 0.3, 1.0
_PARTS = 10, 20, 30, 40


def _folds(rows, count=5):
    for train, test in KFold(count, shuffle=True, random_state=SEED).split(rows):
        yield rows[train], rows[test]


def _forest_score(train, test, sizes, parents, pseudocount):
    """The mean log-probability, if each column depends on its parent alone; -1 is none."""
    total = 0.0
    for column, parent in enumerate(parents):
        given, asked = (rows[:, parent] * (parent >= 0) for rows in (train, test))
        counts = np.full((sizes[parent], sizes[column]), pseudocount)
        np.add.at(counts, (given, train[:, column]), 1)
        total += np.log(counts / counts.sum(1, keepdims=True))[asked, test[:, column]].mean()
    return total


def _chow_liu(train):
    columns = range(train.shape[1])
    ties = np.array(
        [[mutual_info_score(train[:, a], train[:, b]) for a in columns] for b in columns]
    )
    tree = minimum_spanning_tree(np.triu(ties.max() + 1 - ties, 1))
    return breadth_first_order(tree, 0, directed=False)[1].clip(-1)


def small_tables(options):
    table = Table(
        "Held-out loss over five folds. The baselines get the pseudocount that is best on them",
        *("data", "AdaptiveTree", "BornMachine", "SketchedDensity", "Chow-Liu", "independent"),
        "an adaptive fit",
    )
    for name in GLASSER:
        if not (path := data_file(options, f"glasser2019/{name}.csv")):
            continue
        rows = np.loadtxt(path, int, delimiter=",")
        rows = np.stack([np.unique(column, return_inverse=True)[1] for column in rows.T], 1)
        sizes, folds = rows.max(0) + 1, list(_folds(rows))
        losses, times = [], []
        for kind in (AdaptiveTree, BornMachine, SketchedDensity):
            model = kind(categories=list(map(range, sizes)))
            taken, scores = once(lambda m=model, f=folds: [m.fit(a).score(b) for a, b in f])
            losses.append(-np.mean(scores))
            times.append(Seconds(taken / len(folds)))
        for shape in (_chow_liu, lambda train: [-1] * train.shape[1]):
            fitted = [partial(_forest_score, a, b, sizes, shape(a)) for a, b in folds]
            losses.append(-max(np.mean([fit(count) for fit in fitted]) for count in _PSEUDOCOUNTS))
        table.row(name, *(f"{loss:.2f}" for loss in losses), times[0])


def _mixture_score(train, test, parts):
    units = train.std(0)
    mixture = GaussianMixture(parts, random_state=0).fit(train / units)
    return mixture.score(test / units) - np.log(units).sum()


def _measurements(options):
    """California's numeric columns, or else skewed and correlated ones."""
    if path := data_file(options, "tables/california.csv"):
        return "california", pd.read_csv(path).select_dtypes("number").dropna().to_numpy()
    steps = np.random.default_rng(SEED).normal(size=(2000, 4))
    return "generated", np.exp(steps.cumsum(1) / 2)


def continuous(options):
    table = Table(
        "Continuous columns, over three folds", "data", "task", "tngraph", "peer", "a fit"
    )
    name, rows = _measurements(options)
    random = np.random.default_rng(SEED)
    # A spike has a probability with us, which no Gaussian can match. Noise takes the spikes away.
    blurred = rows + 0.01 * rows.std(0) * random.normal(size=rows.shape)
    for title, own in ((name, rows), (f"{name} with 1% noise", blurred)):
        folds = list(_folds(own, 3))
        taken, models = once(lambda folds=folds: [AdaptiveTree().fit(train) for train, _ in folds])
        ours = np.mean([model.score(test) for model, (_, test) in zip(models, folds, strict=True)])
        theirs = max(np.mean([_mixture_score(*fold, parts) for fold in folds]) for parts in _PARTS)
        task = "log-density; the best Gaussian mixture"
        table.row(title, task, f"{ours:.2f}", f"{theirs:.2f}", Seconds(taken / 3))
        for share in (0.02, 0.1, 0.3) if own is rows else ():
            squares = []
            for model, (train, test) in zip(models, folds, strict=True):
                gaps = random.random(test.shape) < share
                holed, peer = np.where(gaps, np.nan, test), IterativeImputer().fit(train)
                errors = [(m.transform(holed) - test) / train.std(0) for m in (model, peer)]
                squares.append([np.mean(error[gaps] ** 2) for error in errors])
            task = f"RMSE with {share:.0%} missing; IterativeImputer"
            table.row(title, task, *(f"{s**0.5:.3f}" for s in np.mean(squares, 0)), None)


def _whole_tables(options):
    """Each with rows to fit and rows to score."""
    for name in ("nltcs", "plants"):
        if path := data_file(options, f"debd/{name}.npz"):
            yield name, *(pd.DataFrame(np.load(path)[part]) for part in ("train", "test"))
    frames = {}
    if re.search(options.only, "california"):
        name, rows = _measurements(options)
        frames[name] = pd.DataFrame(rows)
    if path := data_file(options, "tables/adult-train.csv.gz"):
        frames["adult"] = pd.read_csv(path, header=None)
    for name in ("votes", "biofam"):
        if path := data_file(options, f"glasser2019/{name}.csv"):
            frames[name] = pd.read_csv(path, header=None)
    for name, frame in frames.items():
        train = frame.sample(frac=0.8, random_state=SEED)
        yield name, train, frame.drop(train.index)


def gaps(options):
    table = Table(
        "AdaptiveTree with 30% of the training cells missing: the loss of whole held-out rows",
        *("data", "fitted whole", "with gaps", "worse by", "time, whole", "with gaps"),
    )
    for name, train, test in _whole_tables(options):
        holed = train.mask(np.random.default_rng(SEED).random(train.shape) < 0.3)
        fits = [once(partial(AdaptiveTree().fit, rows)) for rows in (train, holed)]
        whole, partly = (-model.score(test) for _, model in fits)
        worse = f"{(partly - whole) / abs(whole):.1%}"
        table.row(name, f"{whole:.2f}", f"{partly:.2f}", worse, *(taken for taken, _ in fits))
