"""The tables: the race to an energy, threads, memory, and the cost of a longer chain."""

import math
import os
import tempfile
import warnings
from contextlib import closing
from functools import cache, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import tngraph as tg
from benchmarks import harness
from benchmarks.ground_states import cases, peers
from benchmarks.ground_states.cases import WARM_UP, Block2, Case
from benchmarks.harness import Clock, Ratio, Run, Seconds, Table, ratio, seconds_of
from benchmarks.networks import chosen
from benchmarks.resident import resident_peak
from tngraph.algorithms import dmrg

_MOST_SECONDS = 90


def _ours(backend, case, limit, with_charges=True):
    def stop(record):
        return record["energy"] <= case.energy or clock.seconds > limit

    clock = Clock()
    H, sector = case.model.operator_and_sector()
    sector = sector if with_charges else None
    result = dmrg(H, case.bond, sector=sector, backend=backend, callback=stop)
    return Run(clock.seconds) if result.energy <= case.energy else None


def _to_our_end(backend, case, limit):
    clock = Clock()
    H, sector = case.model.operator_and_sector()
    dmrg(H, case.bond, sector=sector, backend=backend)
    return Run(clock.seconds)


def _warm():
    """A chain long enough for its blocks to wake the threads, and so to load all the kernels."""
    harness.warm_kernels("float32")  # for the corrections of dense sweeps
    dmrg(tg.models.heisenberg(9, spin=2), 50, sector={"Sz": 1}, callback=lambda r: r["bond"] == 50)
    return True


@cache
def _kernels_on_disk():
    harness.isolated(_warm, timeout=900)


def _warmed(tool, case, limit):
    if case == WARM_UP:
        _warm()
    return tool(case, limit)


def _our_try(tool, case):
    _kernels_on_disk()
    return harness.our_try(partial(_warmed, tool), WARM_UP, case)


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
    tries = {}
    if case.tenpy:
        tries["TeNPy"] = harness.peer_tries(partial(_until, peers.tenpy), WARM_UP, case)
    for name, has_su2 in (("block2", False), ("SU(2)", True)) if find_spec("pyblock2") else ():
        for count in harness.THREADS if case.su2 or not has_su2 else ():
            tool = partial(_until, partial(peers.block2, count, has_su2))
            # It sets its own threads, and MKL's within them.
            tries.setdefault(name, []).extend(harness.peer_tries(tool, WARM_UP, case, [None]))
    return tries


def race(options):
    table = Table(
        "DMRG in a sector: the time to an energy, building the operator included",
        *("model", "bond", "energy", "tngraph", "block2", "TeNPy", "block2, SU(2)"),
        *("against block2", "against TeNPy", "against SU(2)", "tngraph, to its end"),
    )
    for group in (cases.main_cases(options.data), [] if options.quick else cases.FURTHER):
        for case in chosen(options, group):
            ours = _our_try(partial(_ours, options.backend), case)
            others = _peers(case) if options.backend == "numpy" else {}
            # Each peer has its own column, so it keeps its tries however far behind another it is.
            run, runs = harness.contest(ours, others, _MOST_SECONDS, hopeless=math.inf)
            theirs = [seconds_of(runs.get(name)) for name in ("block2", "TeNPy", "SU(2)")]
            ratios = [ratio(other, seconds_of(run)) for other in theirs]
            whole = _our_try(partial(_to_our_end, options.backend), case)(_MOST_SECONDS)
            table.row(
                case.name,
                case.bond,
                case.energy,
                seconds_of(run),
                *theirs,
                *ratios,
                seconds_of(whole),
            )
        table.mean()


def without_charges(options):
    table = Table("DMRG with dense tensors: the time to an energy", "model", "dense", "in a sector")
    spins = cases.main_cases(options.data)[:2] + cases.FURTHER
    for case in chosen(options, spins):
        tools = [partial(_ours, options.backend, with_charges=own) for own in (False, True)]
        table.row(case.name, *[seconds_of(_our_try(tool, case)(_MOST_SECONDS)) for tool in tools])


def _large_cases(options, bonds):
    """Each is swept twice at half the bond, and twice at the whole."""
    models = {"6x8 cylinder": cases.Lattice(8, 6, 0.5), "Hubbard 4x6 cylinder": cases.Lattice(6, 4)}
    models |= {
        case.name: case.model for case in cases.main_cases(options.data) if case.name == "h2o"
    }
    found = [
        Case(name, model, bond, -math.inf, Block2(_rising(bond), (6,), (1e-4,) * 4 + (0.0,)))
        for bond in bonds
        for name, model in models.items()
    ]
    return chosen(options, found)


def _rising(bond):
    return bond // 16, bond // 8, bond // 4, bond // 2, bond // 2, bond, bond


def _scheduled(case):
    H, sector = case.model.operator_and_sector()
    bonds = case.block2.bonds
    return dmrg(H, bonds, sector=sector, callback=lambda record: record["sweep"] == len(bonds))


def _last_sweeps(case, threads):
    os.environ["TNGRAPH_THREADS"] = str(threads)
    _warm()
    history = _scheduled(case).history
    return Seconds(history[-1]["seconds"] - history[-3]["seconds"])


def threads(options):
    table = Table("DMRG: two sweeps at a bond", "model", "bond", "one thread", "two", "ratio")
    _kernels_on_disk()
    for case in _large_cases(options, (512, 1024)):
        rounds = [
            [harness.isolated(_last_sweeps, case, n, timeout=900) for n in (1, 2)] for _ in range(2)
        ]
        one, two = map(min, zip(*rounds, strict=True))
        table.row(case.name, case.bond, one, two, ratio(one, two))
    table.mean(named_by=2)


def _our_peak(case):
    _warm()
    return resident_peak(partial(_scheduled, case))[0]


def _block2_peak(case):
    """Of its process, and of its files, which are on a disk here."""
    _until(partial(peers.block2, 2, False), WARM_UP, math.inf)
    sizes = []

    def run():
        with closing(peers.block2(2, False, case, folder)) as sweeps:
            for _ in islice(sweeps, len(case.block2.bonds)):
                sizes.append(sum(path.stat().st_size for path in folder.rglob("*")))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return resident_peak(run)[0], max(sizes)


def memory(options):
    table = Table(
        "DMRG at bond 1,000: the growth of resident memory, in MB",
        *("model", "tngraph", "block2", "block2's files", "against block2", "with its files"),
    )
    _kernels_on_disk()
    for case in _large_cases(options, (1000,)):
        ours = harness.isolated(_our_peak, case, timeout=900)
        if not find_spec("pyblock2"):
            table.row(case.name, ours // 10**6, *[None] * 4)
            continue
        resident, files = harness.isolated(_block2_peak, case, timeout=900)
        megabytes = [size // 10**6 for size in (ours, resident, files)]
        table.row(case.name, *megabytes, ratio(resident, ours), ratio(resident + files, ours))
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
