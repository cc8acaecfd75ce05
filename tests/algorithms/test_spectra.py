"""The quick part of the hard cases for DMRG: one of each family, against exact levels."""

import numpy as np
import pytest

from benchmarks.spectra import oracles, terms, verdicts
from benchmarks.spectra.cases import drawn

QUICK = [
    "ordered Ising, gap", "level crossing", "clock", "multiplets", "cluster state",
    "ferromagnet, weak field", "forced wall", "classical chain, no field", "random fields, levels",
    "glass, square", "glass, rotated", "knapsack", "random hopping, over decades", "Wilson chain",
    "gauge chain", "Hubbard, strong", "Bose-Hubbard, bond 8", "double wells", "nested singlets",
    "free spins", "power law, bond 6", "toric code", "on its tree, bond 4", "classical tree",
    "start all up", "start of broken symmetry", "false vacuum, cylinder",
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("kind", QUICK)
def test_it_is_solved_and_says_so(kind):
    verdict = verdicts.judged(kind, 0, verdicts.ours(drawn(kind, 0)))
    assert verdict.solved and verdict.converged and verdict.understatement <= 10


def test_the_oracles_agree():
    random = np.random.default_rng(0)
    couplings, strengths = random.normal(size=5), random.normal(size=6)
    hoppings = random.normal(size=(6, 12)).view(complex)
    hoppings += hoppings.conj().T
    bonds = terms.pairs(terms.chain(6), couplings)
    glass = [*bonds, (0.7, {0: terms.Z, 4: terms.Z}), *terms.fields(strengths, terms.Z)]
    for listed, levels in [
        (
            bonds + terms.fields(strengths, terms.X),
            oracles.transverse_ising(couplings, strengths, 7),
        ),
        (terms.hopping(hoppings), oracles.free_fermions(hoppings, 7)),
        (glass, oracles.classical(glass, 7)),
    ]:
        assert np.allclose(oracles.diagonalised(oracles.matrix_of(listed), 7)[0], levels)
