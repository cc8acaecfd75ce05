"""TeNPy and quimb on a case, with the settings of their manuals. Both need a chain."""

import logging
import warnings

import numpy as np

import tngraph as tg
from benchmarks.spectra import oracles
from benchmarks.spectra.verdicts import Answer

_MOST_SWEEPS = 100  # each one way, as many as tngraph has
_TOL = 1e-10


def _chain_splits(sites):
    return [range(cut) for cut in range(1, sites)]


def tenpy(case, seed):
    """Two sites and a mixer, from a random state; each higher level is orthogonal to the lower."""
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.networks.mps import MPS

    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    random, dims = np.random.default_rng(seed), oracles.dims_of(case.terms)
    # Its orthogonality needs negative levels.
    shift = oracles.scale_of(case.terms) + sum(w for w, matrices in case.terms if not matrices)
    model = _tenpy_model([*case.terms, (-shift * (case.count > 1), {})], dims)
    states, converged = [], True
    for level in range(case.count):
        vectors = [random.normal(size=size) for size in dims]
        vectors = case.start if case.start and not level else vectors
        units = [vector / np.linalg.norm(vector) for vector in vectors]
        sites, dtype = model.lat.mps_sites(), model.H_MPO.dtype
        state = MPS.from_product_state(sites, units, dtype=dtype, unit_cell_width=1)
        options = {
            "trunc_params": {"chi_max": case.bond, "svd_min": 1e-10},
            "mixer": True,
            "max_E_err": _TOL,
            "max_sweeps": _MOST_SWEEPS // 2,
            "max_trunc_err": None,
            "max_N_sites_per_ring": None,
        }
        engine = TwoSiteDMRGEngine(state, model, options, orthogonal_to=states.copy())
        engine.run()
        converged &= engine.sweeps <= options["max_sweeps"]
        states.append(state)
    energies = [model.H_MPO.expectation_value(s).real + shift * (case.count > 1) for s in states]
    return Answer(energies, _chain_splits(len(dims)), converged)


def _tenpy_model(terms, dims):
    from tenpy.linalg.charges import LegCharge
    from tenpy.models.lattice import TrivialLattice
    from tenpy.models.model import MPOModel
    from tenpy.networks.mpo import MPOGraph
    from tenpy.networks.site import Site
    from tenpy.networks.terms import TermList

    sites, products = [Site(LegCharge.from_trivial(size), sort_charge=False) for size in dims], []
    names = [{} for _ in dims]
    for _, matrices in terms:
        product = []
        for at, matrix in sorted(matrices.items()):
            if (key := np.asarray(matrix, complex).tobytes()) not in names[at]:
                names[at][key] = f"op{len(names[at])}"
                sites[at].add_op(names[at][key], matrix, hc=False)
            product.append((names[at][key], at))
        products.append(product or [("Id", 0)])
    listed = TermList(products, [weight for weight, _ in terms])
    graph = MPOGraph.from_term_list(listed, sites, "finite", unit_cell_width=1)
    return MPOModel(TrivialLattice(sites), graph.build_MPO())


def quimb(case, seed):
    """`DMRG2` with growing bonds. It finds no excited states."""
    import quimb as qu
    import quimb.tensor as qtn

    warnings.simplefilter("ignore")
    qu.seed_rand(seed)
    H, dims = tg.OpSum(case.terms), oracles.dims_of(case.terms)
    operator = tg.io.to_quimb_mpo(tg.Tree.random(dims, 1, dtype=H.dtype).operator(H))
    start = qtn.MPS_product_state(case.start) if case.start else None
    bonds = [bond for bond in (10, 20, 40) if bond < case.bond] + [case.bond]
    solver = qtn.DMRG2(operator, bond_dims=bonds, cutoffs=1e-12, p0=start)
    converged = solver.solve(tol=_TOL * oracles.scale_of(case.terms), max_sweeps=_MOST_SWEEPS)
    ket = tg.io.from_quimb_mps(solver.state)
    # Its DMRG takes the operator's legs the other way round, so it gives the conjugate state.
    return Answer([ket.conj().expectation(H).real], _chain_splits(len(dims)), converged)
