"""Exact answers, from NumPy and SciPy alone."""

from functools import cache

import numpy as np
from scipy import linalg, sparse, special
from scipy.sparse.linalg import expm_multiply

from benchmarks.dynamics.models import UP


@cache
def magnetisations(model, time):
    """<Sz> on each site, at a time after the start."""
    return (_in_a_sector if model.axes[2] else _of_free_fermions)(model, time)


def thermal_energies(model, betas):
    """Of an XX chain without fields."""
    hopping, _ = _quadratic_form(model)
    modes = np.linalg.eigvalsh(hopping)
    return special.expit(-np.outer(betas, modes)) @ modes


def _quadratic_form(model):
    """A and B of H = cdag A c + (cdag B cdag + h.c.) / 2, up to a constant."""
    upper = np.zeros((model.length, model.length))
    for i, j, strength in model.couplings:
        upper[i, j] = strength
    x, y, _ = model.axes
    return (x + y) / 4 * (upper + upper.T) + np.diag(model.fields), (x - y) / 4 * (upper - upper.T)


def _of_free_fermions(model, time):
    hopping, pairing = _quadratic_form(model)
    bogoliubov = linalg.expm(-1j * time * np.block([[hopping, pairing], [-pairing, -hopping]]))
    is_full = np.equal(model.start, UP)
    return abs(bogoliubov[: model.length]) ** 2 @ np.concatenate([is_full, ~is_full]) - 0.5


def _in_a_sector(model, time):
    """For x = y and no fields. A state is a number, whose bit i is set if spin i is down."""
    start = sum(spin << site for site, spin in enumerate(model.start))
    states = np.arange(2**model.length, dtype=np.int32)
    states = states[np.bitwise_count(states) == start.bit_count()]
    spins = np.array([0.5 - (states >> site & 1) for site in range(model.length)])
    flip, _, z = model.axes
    diagonal = sum(z * strength * spins[i] * spins[j] for i, j, strength in model.couplings)
    rows, columns, entries = [], [], []
    for i, j, strength in model.couplings:
        movable = np.flatnonzero(spins[i] > spins[j])
        rows.append(movable)
        columns.append(np.searchsorted(states, states[movable] ^ (1 << i | 1 << j)))
        entries.append(np.full(len(movable), flip * strength / 2))
    places = np.concatenate(rows), np.concatenate(columns)
    flips = sparse.csr_array((np.concatenate(entries), places), (len(states),) * 2)
    H = flips + flips.T + sparse.diags_array(diagonal)
    return spins @ abs(expm_multiply(-1j * time * H, (states == start) + 0j)) ** 2
