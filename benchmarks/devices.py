"""The same jobs on the CPU and on another back end."""

import re
from functools import partial

import networkx as nx
import numpy as np

import tngraph as tg
from benchmarks import networks
from benchmarks.harness import Table, agree, once, ratio
from tngraph.algorithms import BornMachine, Classifier, SpectralLearner, dmrg


def _jobs():
    random, lattice = np.random.default_rng(0), networks.lattice(8, 8).network()
    bits = np.logical_xor.accumulate(random.random((50_000, 40)) < 0.3, 1)
    cylinder = tg.models.heisenberg(nx.grid_2d_graph(6, 4, periodic=(False, True)))
    plan, state = lattice.plan(seconds=1), tg.Tree.random(cylinder.dims, 384)
    fit = {"max_sweeps": 1, "early_stopping": False}
    return {
        "lattice 8x8, bond 8": lambda on: lattice.contract(plan, backend=on).item(),
        "its marginals": lambda on: len(lattice.to(on).marginals(plan)),
        "DMRG, 24 sites, bond 384, 2 sweeps": lambda on: (
            dmrg(cylinder, [384] * 2, start=state, max_sweeps=2, backend=on).energy
        ),
        "Born machine, 50,000 x 40, bond 32": lambda on: (
            BornMachine(32, backend=on, **fit).fit(bits).score(bits[:500])
        ),
        "classifier by sweeps, bond 20": lambda on: (
            Classifier(features="one-hot", solver="sweeps", backend=on, **fit)
            .fit(bits[:, 1:], bits[:, 0])
            .score(bits[:500, 1:], bits[:500, 0])
        ),
        "classifier by descent, bond 20": lambda on: (
            Classifier(features="one-hot", backend=on, **fit)
            .fit(bits[:, 1:], bits[:, 0])
            .score(bits[:500, 1:], bits[:500, 0])
        ),
        "spectral learning, 5,000 strings": lambda on: (
            SpectralLearner(4, 60, max_sweeps=5, backend=on).fit(bits[:5000]).score(bits[:500])
        ),
    }


def against_the_cpu(options):
    if options.backend == "numpy":
        return
    table = Table("The second run of each job", "job", options.backend, "CPU", "ratio")
    for name, job in _jobs().items():
        if re.search(options.only, name):
            (ours, found), (cpu, expected) = (
                [once(partial(job, on)) for _ in range(2)][1] for on in (options.backend, "numpy")
            )
            agree(np.array(found), np.array(expected), 0.05)
            table.row(name, ours, cpu, ratio(cpu, ours))
