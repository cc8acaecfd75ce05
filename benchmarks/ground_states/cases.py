"""The models, the energies to reach, and each peer's tuned schedule for them."""

import math
from pathlib import Path
from typing import NamedTuple

import networkx as nx

import tngraph as tg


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


class Lattice(NamedTuple):
    """Of Heisenberg spins; or with no spin, a half-filled Hubbard model with U = 4."""

    length: int
    width: int = 1
    spin: float | None = None

    @property
    def graph(self):
        lattice = nx.grid_2d_graph(self.length, self.width, periodic=(False, self.width > 2))
        return nx.convert_node_labels_to_integers(lattice, ordering="sorted")

    def operator_and_sector(self):
        if self.spin:
            return tg.models.heisenberg(self.graph, self.spin), {"Sz": 0}
        return tg.models.hubbard(self.graph, U=4.0), {"N": self.length * self.width, "Sz": 0}


class Molecule(NamedTuple):
    path: Path
    point_group: str
    is_reordered: bool
    """By block2, which is faster so."""

    def operator_and_sector(self):
        H = tg.io.read_fcidump(self.path)
        return H, H.sector


class Case(NamedTuple):
    name: str
    model: Lattice | Molecule
    bond: int
    energy: float  # to reach
    block2: Block2
    tenpy: Tenpy | None = None
    su2: Block2 | None = None


_FADING = 1e-4, 1e-4, 1e-5, 0.0
CHAIN, CYLINDER, HUBBARD = Lattice(100, spin=0.5), Lattice(8, 4, 0.5), Lattice(32)
_LATTICES = [
    Case(
        *("chain", CHAIN, 128, -44.12773989),
        Block2((16, 16, 16, 32, 32, 64, 64, 128), (5, 6, 7, 8, 9, 10, 11, 12)),
        Tenpy((16, 32, 64, 128), 6),
        Block2((8, 8, 16, 16, 32, 32, 48), (5, 6, 7, 8, 9, 10, 12)),
    ),
    Case(
        *("cyl", CYLINDER, 512, -21.1941883),
        Block2((32, 32, 64, 128, 256, 256, 512), (4, 4, 5, 6, 7, 7, 8), _FADING),
        Tenpy((32, 64, 128, 256, 512), 4, 2),
        Block2((16, 16, 32, 64, 128, 160), (4, 4, 5, 6, 7, 8), _FADING),
    ),
    Case(
        *("hub", HUBBARD, 256, -17.9945783),
        Block2((32, 32, 32, 64, 64, 128, 256), (4, 4, 5, 6, 7, 8, 9), (1e-3, 1e-3, 1e-4, 0.0)),
        Tenpy((16, 32, 64, 128, 256), 6),
        Block2((16, 16, 16, 16, 32, 64, 128), (4, 4, 5, 5, 7, 8, 9), (1e-3, 1e-3, 1e-4, 1e-4, 0.0)),
    ),
]
FURTHER = [
    Case(
        *("spin 1/2, 20 sites", Lattice(20, spin=0.5), 16, -8.682468),
        Block2((16,), (5, 6, 7, 8)),
        Tenpy((16,), 4),
    ),
    Case(
        *("cyl, roughly", CYLINDER, 128, -21.1941),
        Block2((32, 32, 64, 128), (4, 4, 5, 6), _FADING),
        Tenpy((32, 64, 128), 4, 2),
    ),
    Case(
        *("spin 1, 100 sites", Lattice(100, spin=1), 200, -138.9400861),
        Block2((16, 16, 32, 64, 128, 200), (5, 6, 7, 8, 9, 10)),
        Tenpy((16, 32, 64, 128, 200), 6),
    ),
]
# No case has its spin or its bonds, so it leaves no operator or plan that one could use.
_SHORT = Block2((11, 22), (5, 6), _FADING)
WARM_UP = Case(
    "spin 3/2", Lattice(6, spin=1.5), 22, -math.inf, _SHORT, Tenpy((11, 22), 4, 1), _SHORT
)


def main_cases(data):
    """The molecules are left out if their files are missing."""

    def molecule(name, group, energy, schedule, is_reordered=True):
        model = Molecule(data / f"data/molecules/{name}.FCIDUMP", group, is_reordered)
        return Case(name, model, 250, energy, schedule, su2=schedule)

    molecules = [
        molecule("n2", "d2h", -107.65412244, Block2((30, 60, 250), (5, 7, 9), (1e-4, 1e-5, 0.0))),
        molecule(
            *("h10", "c1", -5.42438537),
            Block2((32, 32, 64, 128, 250), (4, 5, 6, 7, 8.3), _FADING),
            is_reordered=False,
        ),
        molecule(
            *("h2o", "c2v", -76.120872),
            Block2((50, 50, 100, 100, 250), (4, 5, 6, 6, 7), (1e-4, 1e-4, 1e-5, 1e-5, 1e-5, 0.0)),
        ),
    ]
    return _LATTICES + [case for case in molecules if case.model.path.exists()]
