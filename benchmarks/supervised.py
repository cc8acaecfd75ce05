"""Classifiers and regressors. The settings were chosen on the last 10,000 training images."""

import re
import warnings
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import harness, images
from benchmarks.harness import Clock, Ratio, Run, Seconds, Table, isolated, once, ratio, seconds_of
from tngraph.algorithms import Classifier, OverlapClassifier, Regressor, features
from tngraph.support.units import bytes_text

_GOAL, _HELD_OUT = 0.96, 5000
_MOST_SECONDS = 90
# tensorkrowch's batch, and the steps over which its rate falls to nothing. The second is safer.
_SCHEDULES = (64, 200), (64, 300)
_RATE, _RISING_STEPS, _PIXEL_SCALE = 1e-3, 20, 8 / 255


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


def _our_race(backend, problem, limit):
    """With defaults, on all the images, until the first pass that meets the goal."""
    X, y, fresh, answers = problem
    scores = []

    def stop(_):
        with clock.paused():
            scores.append(model.score(fresh, answers))
        return scores[-1] >= _GOAL or clock.seconds > limit

    clock = Clock()
    model = Classifier(backend=backend, callback=stop)
    model.fit(X, y)
    return Run(clock.seconds, scores[-1]) if scores[-1] >= _GOAL else None


def _tensorkrowch(batch, steps, problem, limit):
    """Centred pixels, clipped gradients and a falling rate each shorten its training."""
    import tensorkrowch as tk
    import torch

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    X, y, fresh, answers = problem

    def embedded(rows):
        return tk.embeddings.add_ones((torch.from_numpy(rows).float() - centre) * _PIXEL_SCALE)

    def share_of_rate(step):
        return min((step + 1) / _RISING_STEPS, 1) * (1 - step / steps)

    clock = Clock()
    centre = torch.from_numpy(X.mean(0, dtype=np.float32))
    model = tk.models.MPSLayer(X.shape[1] + 1, 2, 10, 20, init_method="randn_eye", std=1e-9)
    model.auto_stack, model.auto_unbind = True, False
    inlining = {"inline_input": False, "inline_mats": True}
    model.trace(embedded(X[:1]), **inlining)
    adam = torch.optim.Adam(model.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, share_of_rate)
    order = np.resize(torch.randperm(len(X)).numpy(), (steps, batch))
    for step, rows in enumerate(order, 1):
        adam.zero_grad()
        scores = model(embedded(X[rows]), **inlining)
        torch.nn.functional.cross_entropy(scores, torch.from_numpy(y[rows]).long()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        schedule.step()
        if (taken := clock.seconds) > limit:
            return None
        if step % 10 == 0 and step > 0.7 * steps:  # it is short of the goal while its rate is high
            with clock.paused(), torch.no_grad():
                parts = np.array_split(fresh, -(-len(fresh) // batch))  # to stay in the cache
                outputs = [model(embedded(part), **inlining) for part in parts]
                guesses = torch.cat(outputs).argmax(1).numpy()
            if (score := (guesses == answers).mean()) >= _GOAL:
                return Run(taken, score)
    return None


def _other_images():
    """To warm up on: few pixels, rows enough for descent, and labels that one pass learns."""
    labels = np.arange(6000) % 3
    rows = np.random.default_rng(0).integers(50, size=(6000, 49)) + 100 * labels[:, None]
    return rows.astype(np.uint8), labels, rows[:99].astype(np.uint8), labels[:99]


def race(options):
    table = Table(
        f"MNIST at 14x14, bond 20: the time to {_GOAL:.0%} on held-out images",
        *("tngraph", "its accuracy", "tensorkrowch", "its accuracy", "ratio"),
    )
    if options.quick or not (data := images.digits(options.data)):
        return
    rows, labels = images.halved(data[0]), data[1]
    problem = rows[:-_HELD_OUT], labels[:-_HELD_OUT], rows[-_HELD_OUT:], labels[-_HELD_OUT:]
    other, tries = _other_images(), []
    for schedule in _SCHEDULES:
        tries += harness.peer_tries(partial(_tensorkrowch, *schedule), other, problem)
    our_try = harness.our_try(partial(_our_race, options.backend), other, problem, "float32")
    ours, runs = harness.contest(our_try, {"tensorkrowch": tries}, _MOST_SECONDS)
    cells = []
    for run in (ours, runs["tensorkrowch"]):
        cells += [run.seconds, f"{run.result:.2%}"] if run else [None, None]
    table.row(*cells, ratio(seconds_of(runs["tensorkrowch"]), seconds_of(ours)))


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
