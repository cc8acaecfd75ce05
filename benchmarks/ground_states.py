"""DMRG against quimb and TeNPy: the time until each first reaches the same energy."""

import logging
import time
import warnings
from typing import NamedTuple

import networkx as nx
from threadpoolctl import threadpool_limits

import tngraph as tg
from benchmarks.harness import CORES, Ratio, Seconds, Table, once, ratio
from benchmarks.networks import chosen
from tngraph.algorithms import dmrg

_MOST_SWEEPS = 14


class Case(NamedTuple):
    name: str
    length: int
    width: int
    spin: float
    bond: int
    energy: float  # to reach

    @property
    def graph(self):
        lattice = nx.grid_2d_graph(self.length, self.width, periodic=(False, self.width > 2))
        return nx.convert_node_labels_to_integers(lattice, ordering="sorted")

    @property
    def schedule(self):
        return [min(16 * 2**sweep, self.bond) for sweep in range(6)]


CASES = [
    Case("spin 1/2, 20 sites", 20, 1, 0.5, 16, -8.682468),
    Case("spin 1/2, 4x8 cylinder", 8, 4, 0.5, 128, -21.1941),
    Case("spin 1/2, 100 sites", 100, 1, 0.5, 128, -44.127739885),
    Case("spin 1, 100 sites", 100, 1, 1, 200, -138.94008610),
]


def _quimb(case):
    import quimb.tensor as qtn

    if case.width == 1:
        operator = qtn.MPO_ham_heis(case.length, S=case.spin)
    else:  # it has no builder for a cylinder, so it is given our operator, whose bond is least
        terms = tg.models.heisenberg(case.graph)
        tensors = tg.Tree.product([[1.0, 0.0]] * len(case.graph)).operator(terms).tensors
        bonds = [
            set(a.indices) & set(b.indices) for a, b in zip(tensors, tensors[1:], strict=False)
        ]
        bonds = [(), *bonds, ()]
        operator = qtn.MatrixProductOperator(
            [
                t.transpose([*bonds[at], *bonds[at + 1], at, ("input", at)]).data
                for at, t in enumerate(tensors)
            ]
        )
    solver = qtn.DMRG2(operator, bond_dims=case.schedule, cutoffs=1e-13)
    for sweep in range(2 * _MOST_SWEEPS):
        bond = case.schedule[min(sweep, 5)]
        yield solver.sweep(
            "RL"[sweep % 2],
            canonize=not sweep,
            max_bond=bond,
            cutoff=1e-13,
            cutoff_mode="sum2",
            method="svd",
        ).real


def _tenpy(case):
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.models.spins import SpinModel
    from tenpy.networks.mps import MPS

    logging.disable(logging.CRITICAL)
    lattice = {"lattice": "Square", "Lx": case.length, "Ly": case.width, "bc_y": "cylinder"}
    lattice = lattice if case.width > 1 else {"L": case.length}
    model = SpinModel(
        {**lattice, "S": case.spin, "Jx": 1, "Jy": 1, "Jz": 1, "conserve": "Sz", "bc_MPS": "finite"}
    )
    neel = [["up", "down"][(site // case.width + site % case.width) % 2] for site in case.graph]
    state = MPS.from_product_state(model.lat.mps_sites(), neel, unit_cell_width=case.length)
    options = {
        "trunc_params": {"chi_max": case.bond, "svd_min": 1e-7},
        "chi_list": dict(enumerate(case.schedule[1::2])),  # its sweep is there and back
        "mixer": case.width > 1,
        "mixer_params": {"disable_after": 3},
        "combine": True,
    }
    engine = TwoSiteDMRGEngine(state, model, options)
    engine.pre_run_initialize()
    for _ in range(_MOST_SWEEPS):
        engine.run_iteration()
        yield model.H_MPO.expectation_value(state)


def _until(case, energies, most_seconds):
    start = time.perf_counter()
    for energy in energies:
        if (taken := time.perf_counter() - start) > most_seconds:
            return None
        if energy <= case.energy:
            return Seconds(taken)
    return None


def heisenberg(options):
    warnings.simplefilter("ignore")
    table = Table(
        "DMRG of Heisenberg models: the time to an energy",
        *(
            "model",
            "bond",
            "energy",
            "tngraph",
            "quimb",
            "TeNPy, Sz conserved",
            "ratio",
            "tngraph, to its end",
        ),
    )
    for case in chosen(options, CASES):
        operator = tg.models.heisenberg(case.graph, case.spin)

        def ours(callback=None, operator=operator, case=case):
            return once(
                lambda: dmrg(operator, case.bond, backend=options.backend, callback=callback)
            )

        def to_the_energy(ours=ours, case=case):
            taken, result = ours(lambda record: record["energy"] <= case.energy)
            assert result.energy <= case.energy
            return taken

        to_the_energy()  # to import and compile
        whole, taken = ours()[0], to_the_energy()
        theirs = []
        for peer in (_quimb, _tenpy) if options.backend == "numpy" else ():
            next(peer(CASES[0]))  # to import and compile
            times = []
            for threads in dict.fromkeys([1, CORES]):
                with threadpool_limits(threads):
                    times += filter(None, [_until(case, peer(case), min(times, default=90))])
            theirs.append(min(times, default=None))
        taken = min(taken, to_the_energy())  # a second try, as each peer has
        faster = min(filter(None, theirs), default=None)
        table.row(
            case.name,
            case.bond,
            case.energy,
            taken,
            *theirs or [None] * 2,
            ratio(faster, taken),
            whole,
        )


def length(options):
    table = Table("DMRG: the time of a sweep at bond 32", "100 sites", "1,000 sites", "ratio")
    times = []
    for sites in (100, 1000):
        result = dmrg(
            tg.models.heisenberg(sites), 32, nodes=2, max_sweeps=4, backend=options.backend
        )
        times.append(Seconds(result.history[-1]["seconds"] - result.history[-2]["seconds"]))
    table.row(*times, Ratio(times[1] / times[0]))
