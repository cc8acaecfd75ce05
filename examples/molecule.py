"""Water from its integrals: the ground state, its natural orbitals, and the lowest triplet.

water.FCIDUMP and the energy of its full configuration interaction were computed with PySCF 2.15:
STO-3G, with O at (0, 0, 0.1173) and H at (0, +-0.7572, -0.4692) angstrom.
"""

from pathlib import Path

import numpy as np

import tngraph as tg
from tngraph.algorithms import dmrg

FULL_CI = -75.0125782411

H = tg.io.read_fcidump(Path(__file__).with_name("water.FCIDUMP"))
print(H, "in the sector", H.sector, "with the orbitals in the order", H.chain_order())

ground = dmrg(H, max_bond=100, sector=H.sector)
print(f"energy {ground.energy:.10f} +- {ground.error:.0e}; full CI {FULL_CI:.10f}")
assert abs(ground.energy - FULL_CI) < 1e-9

one = ground.state.one_particle_density(H.declared)
two = ground.state.two_particle_density(H.declared)
print("natural occupations", np.linalg.eigvalsh(one)[::-1].round(4))
electrons = H.sector["N"]
assert np.allclose(np.einsum("pqrr", two), (electrons - 1) * one)

# With no "irrep" in the sector, it is the lowest state of any symmetry.
triplet = dmrg(H, max_bond=100, sector={"N": electrons, "Sz": 1})
print(f"the lowest triplet lies {triplet.energy - ground.energy:.6f} hartree higher")
