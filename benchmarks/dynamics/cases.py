"""The problems, the accuracy to reach, and each peer's tuned setting for it.

A setting is the fastest that was found to reach the accuracy, over the order (2, 4 and TeNPy's
"4_opt"), the steps, the cutoff, the charges and the kind of factorisation. Steps of fourth order
won everywhere, and TeNPy's QR variant nowhere. Its charges pay only from bonds of about 100.
"""

from typing import NamedTuple

from benchmarks.dynamics import models, oracles
from benchmarks.dynamics.peers import (
    Quimb,
    Renormalizer,
    TenpyPurification,
    TenpyTdvp,
    TenpyTebd,
)


class Quench(NamedTuple):
    """Its error is the largest in <Sz> of a site, at the end."""

    name: str
    model: models.Model
    time: float
    bond: int
    accuracy: float
    peers: dict
    is_on_its_graph: bool = False
    """Otherwise the state is a chain."""

    def exact(self):
        return oracles.magnetisations(self.model, self.time)


class Cooling(NamedTuple):
    """Its error is the largest in the whole energy, over the inverse temperatures."""

    name: str
    model: models.Model
    betas: tuple
    bond: int
    accuracy: float
    peers: dict

    def exact(self):
        return oracles.thermal_energies(self.model, self.betas)


def _dense_tebd(steps, cutoff):
    return TenpyTebd("4_opt", steps, cutoff, has_charges=False)


_XX = models.xx_chain(50)
QUENCHES = [
    Quench(
        *("XX, t = 4", _XX, 4.0, 128, 1.2e-4),
        {"quimb": Quimb(4, 4, 1e-4), "TeNPy": _dense_tebd(3, 2e-4)},
    ),
    Quench(
        *("XX, t = 4, finely", _XX, 4.0, 128, 4e-7),
        {"quimb": Quimb(4, 17, 5e-7, "svd:eig"), "TeNPy": _dense_tebd(13, 6e-7)},
    ),
    Quench(
        *("XX, t = 8", _XX, 8.0, 128, 1.2e-4),
        # At this bond quimb errs by over 2e-3, with 9 steps and with 11.
        {"quimb": Quimb(4, 9, 5e-5, "svd:eig"), "TeNPy": TenpyTebd("4_opt", 8, 5e-5)},
    ),
]
FURTHER_QUENCHES = [
    Quench(
        *("disordered XX, t = 4", models.xx_chain(50, disorder=1.0), 4.0, 128, 1e-5),
        {"quimb": Quimb(4, 14, 8e-6, "svd:eig"), "TeNPy": _dense_tebd(8, 1e-5)},
    ),
    Quench(
        *("critical Ising, t = 4", models.critical_ising_chain(50), 4.0, 128, 1e-5),
        {"quimb": Quimb(4, 10, 8e-6, "svd:eig"), "TeNPy": _dense_tebd(8, 5e-6)},
    ),
]
LONG_RANGE = [
    Quench(
        *("32 fermion sites, 1/r^3, t = 2", models.long_range_fermions(32, 3), 2.0, 128, 1e-5),
        {"TeNPy": TenpyTdvp(5, 5e-6, 1e-7, exponentials=3, krylov_vectors=1)},
    ),
    Quench(
        *("20 Heisenberg spins, 1/r^2, t = 2", models.long_range_heisenberg(20, 2), 2.0, 128, 1e-4),
        {"TeNPy": TenpyTdvp(8, 3e-5, 1e-7, exponentials=4, krylov_vectors=1)},
    ),
]
TREES = [
    Quench(
        *("15 Heisenberg spins, t = 2", models.heisenberg_tree(15), 2.0, 32, 1e-6),
        {"Renormalizer": Renormalizer(9, two_site_steps=0, has_charges=False)},
        is_on_its_graph=True,
    ),
]
COOLINGS = [
    Cooling(
        *("XX, T = 1 to 0.05", _XX, (1.0, 2.0, 5.0, 10.0, 20.0), 192, 1e-6),
        {"TeNPy": TenpyPurification(4, (3, 3, 6, 6, 7), 4e-8)},
    ),
]


def warm_up(case):
    """A smaller model, with other couplings, which takes the same ways through each tool."""
    model, length = case.model, 8 if isinstance(case, Cooling) else 14
    couplings = tuple((i, j, 0.7 * strength) for i, j, strength in model.couplings if j < length)
    small = model._replace(
        couplings=couplings, fields=model.fields[:length], start=model.start[:length]
    )
    return case._replace(model=small)
