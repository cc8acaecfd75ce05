"""DMRG against tuned peers: the time until each first reaches the same energy."""

import logging
import math
import tempfile
import warnings
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import networkx as nx

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import Clock, Ratio, Run, Seconds, Table, ratio, seconds_of
from benchmarks.networks import chosen
from tngraph.algorithms import dmrg

_MOST_SWEEPS = 28
_MOST_SECONDS = 90
_DENSE_BOND = 32  # past which quimb, with no symmetry, takes over twice as long as TeNPy


class Tenpy(NamedTuple):
    """A bond for each sweep, which is there and back; the last holds from then on."""

    bonds: tuple
    lanczos_steps: int
    mixed_sweeps: int = 0


class Block2(NamedTuple):
    """A bond, a solver's threshold and a noise for each sweep, which is one way."""

    bonds: tuple
    threshold_digits: tuple
    noises: tuple = (0.0,)


class Case(NamedTuple):
    name: str
    length: int
    width: int
    spin: float
    bond: int
    energy: float  # to reach
    tenpy: Tenpy
    block2: Block2

    @property
    def graph(self):
        lattice = nx.grid_2d_graph(self.length, self.width, periodic=(False, self.width > 2))
        return nx.convert_node_labels_to_integers(lattice, ordering="sorted")


_FADING = 1e-4, 1e-4, 1e-5, 0.0
CASES = [
    Case(
        *("spin 1/2, 20 sites", 20, 1, 0.5, 16, -8.682468),
        Tenpy((16,), 4),
        Block2((16,), (5, 6, 7, 8)),
    ),
    Case(
        *("spin 1/2, 4x8 cylinder, roughly", 8, 4, 0.5, 128, -21.1941),
        Tenpy((32, 64, 128), 4, 2),
        Block2((32, 32, 64, 128), (4, 4, 5, 6), _FADING),
    ),
    Case(
        *("spin 1/2, 4x8 cylinder", 8, 4, 0.5, 512, -21.1941883),
        Tenpy((32, 64, 128, 256, 512), 4, 2),
        Block2((32, 32, 64, 128, 256, 256, 512), (4, 4, 5, 6, 7, 7, 8), _FADING),
    ),
    Case(
        *("spin 1/2, 100 sites", 100, 1, 0.5, 128, -44.12773989),
        Tenpy((16, 32, 64, 128), 6),
        Block2((16, 16, 16, 32, 32, 64, 64, 128), (5, 6, 7, 8, 9, 10, 11, 12)),
    ),
    Case(
        *("spin 1, 100 sites", 100, 1, 1, 200, -138.9400861),
        Tenpy((16, 32, 64, 128, 200), 6),
        Block2((16, 16, 32, 64, 128, 200), (5, 6, 7, 8, 9, 10)),
    ),
]
# No case has its spin or its bonds, so it leaves no operator or plan that one could use.
_WARM_UP = Case(
    *("spin 3/2, 6 sites", 6, 1, 1.5, 22, -math.inf),
    Tenpy((11, 22), 4, 1),
    Block2((11, 22), (5, 6), _FADING),
)


def _padded(schedule):
    return [*schedule, *schedule[-1:] * (_MOST_SWEEPS - len(schedule))]


def _ours(backend, case, limit):
    def stop(record):
        return record["energy"] <= case.energy or clock.seconds > limit

    clock = Clock()
    operator = tg.models.heisenberg(case.graph, case.spin)
    result = dmrg(operator, case.bond, backend=backend, callback=stop)
    return Run(clock.seconds) if result.energy <= case.energy else None


def _to_our_end(backend, case, limit):
    return harness.once(
        lambda: dmrg(tg.models.heisenberg(case.graph, case.spin), case.bond, backend=backend).energy
    )


# Each peer builds its operator, and after each sweep yields a function for its state's energy.


def _tenpy(case):
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.models.spins import SpinModel
    from tenpy.networks.mps import MPS
    from tenpy.tools import optimization

    logging.disable(logging.CRITICAL)
    optimization.set_level("skip_arg_checks")
    lattice = {"lattice": "Square", "Lx": case.length, "Ly": case.width, "bc_y": "cylinder"}
    lattice = lattice if case.width > 1 else {"L": case.length}
    couplings = {"S": case.spin, "Jx": 1, "Jy": 1, "Jz": 1}
    storage = {"conserve": "Sz", "bc_MPS": "finite", "sort_mpo_legs": True}
    model = SpinModel(lattice | couplings | storage)
    neel = [["up", "down"][sum(divmod(site, case.width)) % 2] for site in case.graph]
    state = MPS.from_product_state(model.lat.mps_sites(), neel, unit_cell_width=case.length)
    options = {
        "trunc_params": {"chi_max": case.bond, "svd_min": 1e-8},
        "chi_list": dict(enumerate(case.tenpy.bonds)),
        "chi_list_reactivates_mixer": False,
        "mixer": case.tenpy.mixed_sweeps > 0,
        "mixer_params": {"disable_after": max(case.tenpy.mixed_sweeps, 1)},
        "lanczos_params": {"N_max": case.tenpy.lanczos_steps},
        "max_N_for_ED": 0,
        "combine": True,
    }
    engine = TwoSiteDMRGEngine(state, model, options)
    engine.pre_run_initialize()
    for _ in range(_MOST_SWEEPS // 2):
        engine.run_iteration()
        yield partial(model.H_MPO.expectation_value, state)


def _quimb(case):
    import quimb.tensor as qtn

    operator = qtn.MPO_ham_heis(case.length, S=case.spin)
    solver = qtn.DMRG2(operator, bond_dims=case.bond, cutoffs=1e-13)
    cut = {"max_bond": case.bond, "cutoff": 1e-13, "cutoff_mode": "sum2", "method": "svd"}
    for sweep in range(_MOST_SWEEPS):
        energy = solver.sweep("RL"[sweep % 2], canonize=not sweep, **cut)
        yield partial(float, energy.real)


def _block2(threads, case):
    from pyblock2.driver.core import DMRGDriver, SymmetryTypes

    memory = Path("/dev/shm")  # it writes every environment to a file
    with tempfile.TemporaryDirectory(dir=memory if memory.is_dir() else None) as scratch:
        driver = DMRGDriver(
            stack_mem=3 * 2**30,
            scratch=scratch,
            symm_type=SymmetryTypes.SGB,  # conserves Sz
            n_threads=threads,
            fp_codec_cutoff=-1,  # compressing those files would only cost time
        )
        driver.bw.b.Random.rand_seed(1)
        graph = case.graph
        driver.initialize_system(len(graph), heis_twos=round(2 * case.spin), heis_twosz=0)
        terms = driver.expr_builder()
        for edge in graph.edges:
            for operators, weight in (("PM", 0.5), ("MP", 0.5), ("ZZ", 1.0)):
                terms.add_term(operators, sorted(edge), weight)
        operator = driver.get_mpo(terms.finalize(), iprint=0)
        state = driver.get_random_mps("state", case.block2.bonds[0])
        schedule = {
            "bond_dims": _padded(case.block2.bonds),
            "thrds": _padded([10.0**-digits for digits in case.block2.threshold_digits]),
            "noises": _padded(case.block2.noises),
        }
        # With -1 sweeps it only makes the solver, whose environments then last between sweeps.
        driver.dmrg(operator, state, n_sweeps=-1, cutoff=1e-20, store_wfn_spectra=False, **schedule)
        solver = driver._dmrg
        solver.me.init_environments(False)
        for sweep in range(_MOST_SWEEPS):
            solver.solve(sweep + 1, state.center == 0, 0, sweep)
            # At the chain's end nothing is truncated, so this is the state's own energy.
            yield lambda: solver.sweep_energies[-1][0]


def _until(sweeps, case, limit):
    warnings.simplefilter("ignore")
    clock = Clock()
    with closing(sweeps(case)) as energies:
        for energy in energies:
            if (taken := clock.seconds) > limit:
                return None
            with clock.paused():
                if energy() <= case.energy:
                    return Run(taken)
    return None


def _peers(case):
    """block2 is optional. Only its own processes load it, and the MKL that it brings."""
    peers = {"TeNPy": harness.peer_tries(partial(_until, _tenpy), _WARM_UP, case)}
    if case.bond <= _DENSE_BOND:
        peers["quimb"] = harness.peer_tries(partial(_until, _quimb), _WARM_UP, case)
    if find_spec("pyblock2"):
        peers["block2"] = []
        for count in harness.THREADS:
            tool = partial(_until, partial(_block2, count))
            # It sets its own threads, and MKL's within them.
            peers["block2"] += harness.peer_tries(tool, _WARM_UP, case, [None])
    return peers


def heisenberg(options):
    table = Table(
        "DMRG of Heisenberg models: the time to an energy, building the operator included",
        *("model", "bond", "energy", "tngraph", "TeNPy, Sz conserved", "block2, Sz conserved"),
        "quimb",
        *("ratio to TeNPy", "to block2", "to the fastest", "tngraph, to its end"),
    )
    for case in chosen(options, CASES):
        ours = harness.our_try(partial(_ours, options.backend), _WARM_UP, case)
        peers = _peers(case) if options.backend == "numpy" else {}
        # Each peer has its own column, so it keeps its tries however far behind another it is.
        run, runs = harness.contest(ours, peers, _MOST_SECONDS, hopeless=math.inf)
        taken = seconds_of(run)
        theirs = [seconds_of(runs.get(name)) for name in ("TeNPy", "block2", "quimb")]
        least = seconds_of(harness.quickest(runs.values()))
        ratios = [ratio(other, taken) for other in (*theirs[:2], least)]
        unstopped = harness.our_try(partial(_to_our_end, options.backend), _WARM_UP, case)
        whole = seconds_of(unstopped(_MOST_SECONDS))
        table.row(case.name, case.bond, case.energy, taken, *theirs, *ratios, whole)
    table.mean()


def length(options):
    table = Table("DMRG: the time of a sweep at bond 32", "100 sites", "1,000 sites", "ratio")
    harness.warm_kernels()
    times = []
    for sites in (100, 1000):
        result = dmrg(
            tg.models.heisenberg(sites), [32] * 4, nodes=2, max_sweeps=4, backend=options.backend
        )
        times.append(Seconds(result.history[-1]["seconds"] - result.history[-2]["seconds"]))
    table.row(*times, Ratio(times[1] / times[0]))
