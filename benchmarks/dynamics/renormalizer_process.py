"""Renormalizer's TDVP on a tree of Heisenberg spins, as a script for an interpreter with NumPy 1.

It reads a job as JSON, and prints the seconds and each site's <Sz>.
"""

import json
import sys
import time

from renormalizer import BasisHalfSpin, Op
from renormalizer.mps.mps import expand_bond_dimension_general
from renormalizer.tn import TTNO, TTNS, BasisTree, TreeNodeBasis
from renormalizer.utils import CompressConfig, CompressCriteria, EvolveConfig, EvolveMethod


def evolved(couplings, start, duration, bond, steps, two_site_steps, has_charges):
    charge = int(has_charges)
    nodes = [TreeNodeBasis([BasisHalfSpin(site, [0, charge])]) for site in range(len(start))]
    terms = []
    for i, j, strength in couplings:
        nodes[i].add_child(nodes[j])
        terms.append(Op("Z Z", [i, j], strength / 4, [0, 0]))
        terms.append(Op("+ -", [i, j], strength / 2, [-charge, charge]))
        terms.append(Op("- +", [i, j], strength / 2, [charge, -charge]))
    basis = BasisTree(nodes[0])
    H, state = TTNO(basis, terms), TTNS(basis, dict(enumerate(start)))
    state.compress_config = CompressConfig(CompressCriteria.fixed, max_bonddim=bond)
    if not two_site_steps:
        state = expand_bond_dimension_general(state, H)
    for step in range(steps):
        method = EvolveMethod.tdvp_ps2 if step < two_site_steps else EvolveMethod.tdvp_ps
        state.evolve_config = EvolveConfig(method)
        state = state.evolve(H, duration / steps, normalize=False)
    return state


def main():
    job = json.load(sys.stdin)
    evolved(**job | {"couplings": [(0, 1, 1.0), (0, 2, 1.0)], "start": [0, 1, 0]})  # a warm-up
    began = time.perf_counter()
    state = evolved(**job)
    seconds = time.perf_counter() - began
    sites = range(len(job["start"]))
    spins = [state.expectation(TTNO(state.basis, [Op("Z", site, 0.5)])).real for site in sites]
    print(json.dumps([seconds, spins]))


if __name__ == "__main__":
    main()
