"""Each peer is a tuned setting. Called with a case, it builds the model and does the work.

It gives a function for its answer, since measuring the last state is not timed.
"""

import json
import logging
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.dynamics.models import UP

RENORMALIZER = "RENORMALIZER_PYTHON"  # the variable that names an interpreter which has it


class Quimb(NamedTuple):
    """TEBD. It has no charges."""

    order: int
    steps: int
    cutoff: float
    method: str = "svd"

    def __call__(self, case):
        import quimb
        import quimb.tensor as qtn

        model, spins = case.model, [np.asarray(quimb.spin_operator(axis)) for axis in "xyz"]
        exchange = sum(a * np.kron(s, s) for a, s in zip(model.axes, spins, strict=True)).real
        pairs = {(i, j): strength * exchange for i, j, strength in model.couplings}
        fields = {i: field * spins[2].real for i, field in enumerate(model.fields) if field}
        engine = qtn.TEBD(
            qtn.MPS_computational_state(model.start),
            qtn.LocalHam1D(model.length, pairs, fields or None),
            dt=case.time / self.steps,
            progbar=False,
            split_opts={
                "max_bond": case.bond,
                "cutoff": self.cutoff,
                "cutoff_mode": "abs",
                "method": self.method,
            },
        )
        engine.update_to(case.time, order=self.order)

        def answer():
            state = engine.pt
            state.normalize()
            return [state.magnetization(site).real for site in range(model.length)]

        return answer


class TenpyTebd(NamedTuple):
    order: int | str
    steps: int
    cutoff: float
    has_charges: bool = True
    qr_expansion: float | None = None
    """The share by which a bond may grow in the variant that takes QR in place of the SVD."""

    def __call__(self, case):
        from tenpy.algorithms import tebd

        couplings = _tenpy_couplings(case.model, self.has_charges)
        state = _tenpy_start(case.model, couplings)
        options = _tenpy_options(case, self) | {"order": self.order}
        if self.qr_expansion:
            options |= {"cbe_expand": self.qr_expansion, "cbe_min_block_increase": 2}
            options |= {"use_eig_based_svd": True, "compute_err": False}
        engine = tebd.QRBasedTEBDEngine if self.qr_expansion else tebd.TEBDEngine
        engine(state, _tenpy_bonds(couplings), options).run()
        return lambda: state.expectation_value("Sz")


class TenpyTdvp(NamedTuple):
    """On two sites, for a power law, which becomes a sum of so many `exponentials`."""

    steps: int
    cutoff: float
    lanczos_tol: float
    exponentials: int
    krylov_vectors: int = 2
    """They expand the start, whose bonds lack the directions that distant couplings need."""

    def __call__(self, case):
        from tenpy.algorithms.tdvp import TwoSiteTDVPEngine
        from tenpy.models.model import MPOModel

        couplings = _tenpy_power_law(case.model, self.exponentials)
        state = _tenpy_start(case.model, couplings)
        options = _tenpy_options(case, self) | {"max_N_for_ED": 0}
        options["lanczos_params"] = {"P_tol": self.lanczos_tol, "N_max": 40}
        operator = couplings.calc_H_MPO()
        operator.sort_legcharges()
        engine = TwoSiteTDVPEngine(state, MPOModel(couplings.lat, operator), options)
        step = case.time / self.steps
        engine.Krylov_options = expansion = engine.Krylov_params  # version 1.1 reads both names
        truncation = {"chi_max": 32, "svd_min": 1e-7}
        expansion["apply_mpo_options"] = {"compression_method": "SVD", "trunc_params": truncation}
        expansion["trunc_params"], expansion["expansion_dim"] = truncation, self.krylov_vectors
        engine.run_evolution(1, step)
        expansion["expansion_dim"] = 0
        engine.run_evolution(self.steps - 1, step)
        return lambda: state.expectation_value("dN" if case.model.is_fermionic else "Sz")


class TenpyPurification(NamedTuple):
    """TEBD with Sz. Its own `run_imaginary` has only the second order, which is far slower."""

    order: int | str
    steps: tuple
    """Up to each beta, from the one before."""
    cutoff: float

    def __call__(self, case):
        from tenpy.algorithms.purification import PurificationTEBD
        from tenpy.networks.purification_mps import PurificationMPS

        model = _tenpy_bonds(_tenpy_couplings(case.model, has_charges=True))
        state = PurificationMPS.from_infiniteT(
            model.lat.mps_sites(), unit_cell_width=model.lat.N_sites
        )
        engine = PurificationTEBD(state, model, _tenpy_limits(case, self))
        energies = []
        for gap, steps in zip(np.diff(case.betas, prepend=0), self.steps, strict=True):
            step = gap / 2 / steps
            engine.calc_U(self.order, step, type_evo="imag")
            engine.evolve(steps, step)
            state.canonical_form()  # which gates that are not unitary have spoilt
            energies.append(model.bond_energies(state).sum())
        return lambda: energies


class Renormalizer(NamedTuple):
    """TDVP on a tree: a few steps on two sites, or else an expansion, and then steps on one."""

    steps: int
    two_site_steps: int
    has_charges: bool

    def timed(self, case, threads, limit):
        """The seconds and the answer. It needs NumPy 1, and so a process of its own."""
        model = case.model
        job = {"couplings": model.couplings, "start": model.start, "duration": case.time}
        job["bond"] = case.bond
        script = Path(__file__).with_name("renormalizer_process.py")
        settings = {"OPENBLAS_NUM_THREADS": str(threads), "RENO_LOG_LEVEL": str(logging.ERROR)}
        printed = subprocess.check_output(
            [os.environ[RENORMALIZER], "-W", "ignore", script],
            input=json.dumps(job | self._asdict()),
            env=os.environ | settings,
            text=True,
            timeout=limit,
        )
        return json.loads(printed)


def _tenpy_limits(case, setting):
    truncation = {"chi_max": case.bond, "svd_min": setting.cutoff, "trunc_cut": None}
    unchecked = dict.fromkeys(["max_trunc_err", "max_delta_t", "max_dt"])
    return {"trunc_params": truncation, **unchecked}


def _tenpy_options(case, setting):
    return _tenpy_limits(case, setting) | {
        "dt": case.time / setting.steps,
        "N_steps": setting.steps,
    }


def _tenpy_chain(model, has_charges=True):
    """A model with no terms yet."""
    from tenpy.models.lattice import Chain
    from tenpy.models.model import CouplingModel
    from tenpy.networks.site import FermionSite, SpinHalfSite
    from tenpy.tools import optimization

    logging.disable(logging.CRITICAL)
    optimization.set_level("skip_arg_checks")
    charge = "Sz" if model.axes[0] == model.axes[1] else "parity"
    site = FermionSite("N") if model.is_fermionic else SpinHalfSite(charge if has_charges else None)
    return CouplingModel(Chain(model.length, site))


def _tenpy_products(model):
    """What each coupling multiplies: a weight, two operators, and whether to add the adjoint."""
    x, y, z = model.axes
    hop = ("Cd", "C") if model.is_fermionic else ("Sp", "Sm")
    products = [((x + y) / 4, *hop, True), ((x - y) / 4, "Sp", "Sp", True), (z, "Sz", "Sz", False)]
    return [product for product in products if product[0]]


def _tenpy_couplings(model, has_charges):
    chain, strengths = _tenpy_chain(model, has_charges), np.array(model.couplings)[:, 2]
    for weight, first, second, plus_hc in _tenpy_products(model):
        chain.add_coupling(weight * strengths, 0, first, 0, second, 1, plus_hc=plus_hc)
    if any(model.fields):
        chain.add_onsite(np.array(model.fields), 0, "Sz")
    return chain


def _tenpy_power_law(model, exponentials):
    from tenpy.tools.fit import fit_with_sum_of_exp

    chain = _tenpy_chain(model)
    by_distance = np.array([strength for i, _, strength in model.couplings if i == 0])
    fit = fit_with_sum_of_exp(lambda r: by_distance[r - 1], exponentials, len(by_distance))
    for decay, share in zip(*fit, strict=True):
        for weight, first, second, plus_hc in _tenpy_products(model):
            chain.add_exponentially_decaying_coupling(
                weight * share, decay, first, second, plus_hc=plus_hc
            )
    return chain


def _tenpy_bonds(couplings):
    """Gates need no matrix product operator, so none is made."""
    from tenpy.models.model import NearestNeighborModel

    return NearestNeighborModel(couplings.lat, couplings.calc_H_bond())


def _tenpy_start(model, couplings):
    from tenpy.networks.mps import MPS

    up, down = ("full", "empty") if model.is_fermionic else ("up", "down")
    labels = [up if spin == UP else down for spin in model.start]
    return MPS.from_product_state(couplings.lat.mps_sites(), labels, unit_cell_width=model.length)
