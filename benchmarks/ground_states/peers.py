"""Each peer builds its operator, and after each sweep yields a function for its state's energy."""

import logging
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.ground_states.cases import Molecule

MOST_SWEEPS = 28


def _padded(schedule):
    return [*schedule, *schedule[-1:] * (MOST_SWEEPS - len(schedule))]


def tenpy(case):
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.models.hubbard import FermiHubbardModel
    from tenpy.models.spins import SpinModel
    from tenpy.networks.mps import MPS
    from tenpy.tools import optimization

    logging.disable(logging.CRITICAL)
    optimization.set_level("skip_arg_checks")
    length, width, spin = case.model
    lattice = {"lattice": "Square", "Lx": length, "Ly": width, "bc_y": "cylinder"}
    shared = (lattice if width > 1 else {"L": length}) | {"bc_MPS": "finite", "sort_mpo_legs": True}
    if spin:
        model = SpinModel(shared | {"S": spin, "Jx": 1, "Jy": 1, "Jz": 1, "conserve": "Sz"})
    else:
        model = FermiHubbardModel(shared | {"t": 1, "U": 4, "cons_N": "N", "cons_Sz": "Sz"})
    neel = [["up", "down"][sum(divmod(site, width)) % 2] for site in range(length * width)]
    state = MPS.from_product_state(model.lat.mps_sites(), neel, unit_cell_width=length)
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
    for _ in range(MOST_SWEEPS // 2):
        engine.run_iteration()
        yield partial(model.H_MPO.expectation_value, state)


def block2(threads, has_su2, case, folder=Path("/dev/shm")):
    """It writes every environment to a file, in memory unless another folder is given."""
    from pyblock2.driver.core import DMRGDriver, SymmetryTypes

    model, (bonds, digits, noises) = case.model, case.su2 if has_su2 else case.block2
    is_molecule = isinstance(model, Molecule)
    has_electrons = is_molecule or not model.spin
    abelian = SymmetryTypes.SZ if has_electrons else SymmetryTypes.SGB
    with tempfile.TemporaryDirectory(dir=folder if folder.is_dir() else None) as scratch:
        driver = DMRGDriver(
            stack_mem=3 * 2**30,
            scratch=scratch,
            symm_type=SymmetryTypes.SU2 if has_su2 else abelian,
            n_threads=threads,
            fp_codec_cutoff=-1,  # compressing those files would only cost time
        )
        driver.bw.b.Random.rand_seed(1)
        build = _molecule if is_molecule else _hubbard if has_electrons else _heisenberg
        operator = build(driver, model, has_su2)
        # From any other start, its Hubbard chain stays far above the ground state.
        filling = [1.0] * driver.n_sites if build is _hubbard else None
        state = driver.get_random_mps("state", bonds[0], occs=filling)
        schedule = {
            "bond_dims": _padded(bonds),
            "thrds": _padded([10.0**-own for own in digits]),
            "noises": _padded(noises),
        }
        # With -1 sweeps it only makes the solver, whose environments then last between sweeps.
        driver.dmrg(operator, state, n_sweeps=-1, cutoff=1e-20, store_wfn_spectra=False, **schedule)
        solver = driver._dmrg
        solver.me.init_environments(False)
        for sweep in range(MOST_SWEEPS):
            solver.solve(sweep + 1, state.center == 0, 0, sweep)
            # At the chain's end nothing is truncated, so this is the state's own energy.
            yield lambda: solver.sweep_energies[-1][0]


def _heisenberg(driver, model, has_su2):
    graph = model.graph
    driver.initialize_system(len(graph), heis_twos=round(2 * model.spin), heis_twosz=0)
    terms = driver.expr_builder()
    scalar = {"(T+T)0": -(3**0.5) * model.spin}
    for edge in graph.edges:
        for operators, weight in (scalar if has_su2 else {"PM": 0.5, "MP": 0.5, "ZZ": 1.0}).items():
            terms.add_term(operators, sorted(edge), weight)
    return driver.get_mpo(terms.finalize(adjust_order=not has_su2), iprint=0)


def _hubbard(driver, model, has_su2):
    graph = model.graph
    driver.initialize_system(len(graph), n_elec=len(graph))
    terms = driver.expr_builder()
    hops = [site for a, b in graph.edges for site in (a, b, b, a)]
    for operators, weight in ({"(C+D)0": -(2**0.5)} if has_su2 else {"cd": -1, "CD": -1}).items():
        terms.add_term(operators, hops, weight)
    fourfold = [site for site in graph for _ in range(4)]
    terms.add_term("((C+(C+D)0)1+D)0" if has_su2 else "cdCD", fourfold, 4.0)
    return driver.get_mpo(terms.finalize(), iprint=0)


def _molecule(driver, model, _has_su2):
    from pyblock2.driver.core import MPOAlgorithmTypes

    driver.read_fcidump(str(model.path), pg=model.point_group, iprint=0)
    driver.initialize_system(driver.n_sites, n_elec=driver.n_elec, orb_sym=driver.orb_sym)
    return driver.get_qc_mpo(
        *(driver.h1e, driver.g2e, driver.ecore),
        reorder="fiedler" if model.is_reordered else None,
        algo_type=MPOAlgorithmTypes.Conventional,
        iprint=0,
    )
