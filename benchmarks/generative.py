"""The generative models on published tasks. Their references are not run here, but quoted."""

import math
import re
from functools import partial
from graphlib import TopologicalSorter

import numpy as np

import tngraph as tg
from benchmarks.harness import Seconds, Table, once
from examples import bayesian_networks
from examples.ising_sketch import chain_samples, chain_tree, lattice_samples
from examples.rules import bars_and_stripes, bits_lost
from tngraph.algorithms import AdaptiveTree, BornMachine, SketchedDensity

# Test losses of a Chow-Liu tree, and of HCLT (Liu and Van den Broeck, 2021).
DENSITIES = {
    "nltcs": (6.759, 6.00),
    "plants": (16.524, 14.26),
    "baudio": (44.375, 39.77),
    "bnetflix": (60.250, 56.28),
    "pumsb_star": (30.807, 23.65),
    "dna": (87.735, 79.06),
    "bbc": (261.856, 251.05),
}
# Training losses in the logs of Han and others, and of Glasser and others' Born machine.
HAN = {20: 77.1, 100: 39.9}
GLASSER = {
    "biofam": 5.6,
    "lymphography": 9.0,
    "spect": 8.1,
    "votes": 7.7,
    "tumor": 6.7,
    "flare": 5.45,
}


def data_file(options, name, case=""):
    path = options.data / "data" / name
    return (
        path
        if path.exists() and not options.quick and re.search(options.only, name + case)
        else None
    )


def rules(options):
    table = Table(
        "Rules: the loss above the ideal, the worst of five seeds", "task", "loss", "time"
    )
    for name in ("parity", "sevens"):
        taken, lost = once(lambda name=name: [bits_lost(name, seed)[0] for seed in range(5)])
        table.row(name, f"{max(lost):.4f} bit", Seconds(taken / 5))
    rows, closest = bars_and_stripes(), partial(BornMachine, early_stopping=False)
    taken, lost = once(lambda: [-closest(random_state=s).fit(rows).score(rows) for s in range(5)])
    table.row("bars and stripes", f"{max(lost) - math.log(30):.1e} nat", Seconds(taken / 5))


def capacity(options):
    table = Table(
        "Born machines on a chain: training loss",
        "data",
        "bond",
        "tngraph",
        "published",
        "time",
        "to 93.2",
    )
    for bond, published in HAN.items():
        if path := data_file(options, "mnist_han1000/mnist_han1000.npz", f"bond {bond}"):
            rows = np.load(path)["train"]
            fit = partial(BornMachine, early_stopping=False, tol=0, backend=options.backend)
            # They ran for 200 sweeps and more. This stops once it has passed them.
            model = fit(bond, max_sweeps=100, callback=lambda r, p=published: r["loss"] < p - 0.02)
            name, taken, early = "1,000 digits", 0.0, None
            if bond > 20:
                taken, model.start = once(partial(fit(bond * 13 // 10, max_sweeps=14).fit, rows))
                name += f", from a fit at bond {model.start.max_bond}"
            taken = Seconds(taken + once(partial(model.fit, rows))[0])
            if model.start is None:
                early = next(Seconds(r["seconds"]) for r in model.history_ if r["loss"] <= 93.2)
            table.row(name, bond, f"{-model.score(rows):.2f}", published, taken, early)
    for name, published in GLASSER.items():
        if path := data_file(options, f"glasser2019/{name}.csv"):
            rows = np.loadtxt(path, int, delimiter=",")
            model = BornMachine(12, early_stopping=False)
            taken = once(lambda model=model, rows=rows: model.fit(rows))[0]
            table.row(name, 12, f"{-model.score(rows):.2f}", published, taken, None)


def densities(options):
    table = Table(
        "AdaptiveTree with defaults: test loss",
        "data",
        "tngraph",
        "Chow-Liu",
        "HCLT",
        "share of the way",
        "time",
    )
    for name, (tree, circuit) in DENSITIES.items():
        if path := data_file(options, f"debd/{name}.npz"):
            data, model = np.load(path), AdaptiveTree(backend=options.backend)
            taken = once(lambda model=model, data=data: model.fit(data["train"]))[0]
            loss = -model.score(data["test"])
            table.row(
                name, f"{loss:.2f}", tree, circuit, f"{(tree - loss) / (tree - circuit):.0%}", taken
            )


def _bif_samples(text, count):
    """Rows of a Bayesian network in the interchange format, and their log-probabilities."""
    names = partial(re.findall, r"[^\s,|]+")
    declared = re.findall(r"variable (\S+) \{[^{]*\{([^}]*)", text)
    states, tables = {name: names(values) for name, values in declared}, {}
    for head, body in re.findall(r"probability \(([^)]*)\) \{([^}]*)", text):
        child, *parents = names(head)
        chances = np.zeros([len(states[name]) for name in (*parents, child)])
        for given, numbers in re.findall(r"(?:table|\(([^)]*)\))([^;]*);", body):
            where = (states[p].index(v) for p, v in zip(parents, names(given), strict=True))
            chances[tuple(where)] = list(map(float, names(numbers)))
        tables[child] = parents, chances / chances.sum(-1, keepdims=True)
    random, columns, logs = np.random.default_rng(0), {}, 0
    for name in TopologicalSorter({k: table[0] for k, table in tables.items()}).static_order():
        parents, chances = tables[name]
        chances = chances[tuple(columns[p] for p in parents)] * np.ones((count, 1))
        columns[name] = (chances.cumsum(1) < random.random((count, 1))).sum(1)
        logs += np.log(chances[np.arange(count), columns[name]])
    return np.stack([columns[name] for name in states], 1), logs


def structure(options):
    table = Table("Adaptive trees", "task", "result", "time")
    for kind in bayesian_networks.PARENTS if re.search(options.only, "networks") else ():
        taken, missed = once(lambda k=kind: [bayesian_networks.missed(k, s) for s in range(20)])
        table.row(kind, f"the true splits in {missed.count(0)} of 20 seeds", Seconds(taken / 20))
    for name in ("asia", "sachs", "child", "insurance", "alarm", "hailfinder", "win95pts"):
        if path := data_file(options, f"bnlearn/{name}.bif"):
            rows, logs = _bif_samples(path.read_text(), 22_000)
            model = AdaptiveTree(categories=[range(top + 1) for top in rows.max(0)])
            taken = once(lambda model=model, rows=rows: model.fit(rows[2000:]))[0]
            lost = logs[:2000].mean() - model.score(rows[:2000])
            table.row(f"{name}, 20,000 rows", f"{lost:.3f} nat above the true network", taken)
    if path := data_file(options, "debd/plants.npz"):
        rows = np.unique(np.load(path)["train"], axis=0)[:4000]
        start = BornMachine(8, "balanced", early_stopping=False, max_sweeps=4).fit(rows)
        model = AdaptiveTree(8, start=start, early_stopping=False, max_sweeps=2, tol=0).fit(rows)
        taken = model.history_[1]["seconds"] - model.history_[0]["seconds"]
        table.row(
            "a move on 4,000 rows at bond 8, at most", "", Seconds(taken / len(model.tree_.below))
        )
    if path := data_file(options, "mnist/mnist.npz"):
        data, order = np.load(path), np.random.default_rng(0).permutation(784)
        train, test = (data[name][:10_000].reshape(-1, 784) > 127 for name in ("x_train", "x_test"))
        for name, model, columns in (
            ("adaptive tree, shuffled pixels", AdaptiveTree(8), order),
            ("fixed 2-D tree", BornMachine(8, tg.topologies.image(28, 28)), slice(None)),
            ("fixed random tree", BornMachine(8, "random"), order),
        ):
            model.set_params(max_sweeps=8, backend=options.backend)
            taken = once(lambda model=model, columns=columns: model.fit(train[:, columns]))[0]
            table.row(
                f"10,000 digits, {name}", f"test loss {-model.score(test[:, columns]):.2f}", taken
            )


def sketching(options):
    table = Table("Sketching Ising models", "model", "samples", "error", "time")
    random = np.random.default_rng(0)
    exact = chain_tree(couplings := random.uniform(-1, 1, 99))
    for count in (10**4, 10**5) if options.quick else (10**4, 10**5, 10**6):
        rows = chain_samples(couplings, count, random)
        model = SketchedDensity(backend=options.backend)
        taken = once(lambda model=model, rows=rows: model.fit(rows))[0]
        error = (model.tree_.to("numpy") - exact).norm() / exact.norm()
        table.row("disordered chain of 100", count, f"{error:.3f} relative", taken)
    rows, logs = lattice_samples(8, 0.3, 220_000, random)
    for name, shape in (("hierarchical", tg.topologies.image(8, 8)), ("chain", "chain")):
        model = SketchedDensity(16, shape)
        taken = once(lambda model=model: model.fit(rows[20_000:]))[0]
        lost = logs[:20_000].mean() - model.score(rows[:20_000])
        table.row(f"8x8 lattice, {name}", 200_000, f"{lost:.3f} nat", taken)
