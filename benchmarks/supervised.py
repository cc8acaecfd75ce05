"""Classifiers and regressors. The settings were chosen on the last 10,000 training images."""

import re
import time
from functools import partial
from itertools import product

import numpy as np
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import images
from benchmarks.harness import CORES, Ratio, Seconds, Table, isolated, once, ratio
from tngraph.algorithms import Classifier, OverlapClassifier, Regressor, features
from tngraph.support.units import bytes_text


def tables(options):
    table = Table(
        "Defaults on scikit-learn's tables, over five folds",
        "data",
        "tngraph",
        "scaled SVM or ridge",
        "a fit",
    )
    for name in ("wine", "breast_cancer", "diabetes", "digits")[: 1 if options.quick else None]:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        ours, peer = (Regressor, RidgeCV) if name == "diabetes" else (Classifier, SVC)
        scores = partial(cross_val_score, X=X, y=y, cv=KFold(5, shuffle=True, random_state=0))
        taken, found = once(partial(scores, ours(backend=options.backend)))
        theirs = scores(make_pipeline(StandardScaler(), peer()))
        table.row(name, f"{found.mean():.3f}", f"{theirs.mean():.3f}", Seconds(taken / 5))


def _flat(pictures):
    return pictures.reshape(len(pictures), -1)


def _report(title, data, cases, options):
    """Each case is a model, how images become rows, and how and how often they are varied."""
    table, random = Table(title, "model", "test error", "time"), np.random.default_rng(0)
    for name, (model, rows, *varied) in cases.items():
        if data and not options.quick and re.search(options.only, name):
            train, labels, test, answers = data
            change, copies = varied or (lambda pictures, _: pictures, 1)
            X = np.concatenate([rows(change(train, random)) for _ in range(copies)])
            model.set_params(backend=options.backend)
            taken = once(partial(model.fit, X, np.tile(labels, copies)))[0]
            table.row(name, f"{1 - model.score(rows(test), answers):.2%}", taken)


def digits(options):
    swept = partial(Classifier, solver="sweeps", alpha=0.01, early_stopping=False, max_sweeps=7)
    cases = {
        "14x14, sweeps, bond 10": (swept(10), images.halved),
        "14x14, sweeps, bond 20": (swept(20), images.halved),
        "14x14, defaults": (Classifier(), images.halved),
        "14x14, bond 32, 30 distorted copies": (
            Classifier(32, max_sweeps=1),
            images.halved,
            images.distorted,
            30,
        ),
        "overlaps, stacked": (OverlapClassifier(), _flat),
    }
    _report("MNIST", images.digits(options.data), cases, options)


def clothes(options):
    edges = Classifier(16, features=features.Patches((56, 56), 8), dropout=0.15, max_sweeps=1)
    cases = {
        "patches, bond 10": (
            Classifier(10, features=features.Patches(), dropout=0.3, max_sweeps=8),
            _flat,
        ),
        "patches with edges, bond 16, 8 jittered copies": (
            edges,
            images.with_edges,
            images.jittered,
            8,
        ),
    }
    _report("Fashion-MNIST", images.fashion(), cases, options)


def _tensorkrowch(X, y, fresh, answers, threads, rate):
    import tensorkrowch as tk
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(threads)
    X, fresh = (tk.embeddings.add_ones(torch.tensor(rows / 255).float()) for rows in (X, fresh))
    y, start, checking = torch.tensor(y).long(), time.perf_counter(), 0.0
    model = tk.models.MPSLayer(197, 2, 10, 20, init_method="randn_eye", std=1e-9)
    model.auto_stack, model.auto_unbind = True, False
    call = partial(model, inline_input=False, inline_mats=True)
    model.trace(X[:1], inline_input=False, inline_mats=True)
    adam = torch.optim.Adam(model.parameters(), rate)
    for step in range(1, 10**6):
        rows = torch.randint(len(X), (128,))
        adam.zero_grad()
        torch.nn.functional.cross_entropy(call(X[rows]), y[rows]).backward()
        adam.step()
        if step % 50 == 0:
            paused = time.perf_counter()
            with torch.no_grad():
                if (call(fresh).argmax(1).numpy() == answers).mean() >= 0.96:
                    return Seconds(paused - start - checking)
            checking += time.perf_counter() - paused
    return None


def race(options):
    table = Table(
        "MNIST at 14x14, bond 20: the time to 96% on held-out images",
        "tngraph",
        "tensorkrowch",
        "ratio",
    )
    if (data := images.digits(options.data)) and not options.quick:
        rows, labels = images.halved(data[0]), data[1]
        parts = rows[:55_000], labels[:55_000], rows[55_000:], labels[55_000:]
        for count in (10_000, 15_000, 20_000, 30_000, 55_000):
            model = Classifier(max_sweeps=1, backend=options.backend)
            ours = once(partial(model.fit, rows[:count], labels[:count]))[0]
            if model.score(*parts[2:]) >= 0.96:
                break
        theirs = None
        for threads, rate in product({CORES, 1}, (1e-3, 3e-4)):
            taken = isolated(_tensorkrowch, *parts, threads, rate, timeout=1.3 * (theirs or 75) + 5)
            theirs = min(filter(None, (theirs, taken)), default=None)
        table.row(ours, theirs, ratio(theirs, ours))


def _within(limit, X, y):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    Classifier(max_sweeps=1).fit(X, y)
    swept = Classifier(solver="sweeps", max_sweeps=1, early_stopping=False).fit(X, y)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, swept.score(X, y)


def growth(options):
    table = Table(
        "Classifier: the time of a pass",
        "solver",
        "2,000 x 30",
        "10x the rows",
        "10x the columns",
    )
    random = np.random.default_rng(0)
    for solver in ("sweeps", "descent") if re.search(options.only, "time") else ():
        times = []
        for shape in ((2000, 30), (20_000, 30), (2000, 300)):
            X = random.normal(size=shape)
            model = Classifier(10, solver=solver, max_sweeps=4, tol=0, early_stopping=False)
            history = model.fit(X, X[:, 0] * X[:, 1] > X[:, 2]).history_
            times.append(Seconds(history[-1]["seconds"] - history[-2]["seconds"]))
        table.row(solver, times[0], *(Ratio(taken / times[0]) for taken in times[1:]))
    if (
        (data := images.digits(options.data))
        and not options.quick
        and re.search(options.only, "memory")
    ):
        peak, _ = isolated(_within, 4 * 10**9, _flat(data[0]), data[1], timeout=900)
        print(
            f"\n60,000 x 784 by both solvers, under a cap of 4 GB: {bytes_text(peak)} at the peak"
        )
