"""Exact levels, of terms given as (coefficient, {site: matrix}) on the sites 0, 1, ..."""

import heapq
import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

_MOST_DENSE = 1100  # states of a sector


def dims_of(terms):
    sizes = {site: len(matrix) for _, matrices in terms for site, matrix in matrices.items()}
    return [sizes[site] for site in range(len(sizes))]


def scale_of(terms):
    """The sum of the terms' norms, without constants."""
    return sum(
        abs(weight) * math.prod(np.linalg.norm(matrix, 2) for matrix in matrices.values())
        for weight, matrices in terms
        if matrices
    )


def matrix_of(terms):
    total, dims = 0, dims_of(terms)
    for weight, matrices in terms:
        product, done = sparse.identity(1), 0
        for site in sorted(matrices):
            product = sparse.kron(product, sparse.identity(math.prod(dims[done:site])), "coo")
            product, done = sparse.kron(product, sparse.coo_matrix(matrices[site]), "coo"), site + 1
        total = total + weight * sparse.kron(
            product, sparse.identity(math.prod(dims[done:])), "csr"
        )
    total.eliminate_zeros()
    return total if total.imag.count_nonzero() else total.real


def diagonalised(matrix, count):
    """The lowest levels and their vectors. Each sector is solved alone, so none is missed."""
    _, labels = connected_components(abs(matrix), directed=False)
    order = np.argsort(labels, kind="stable")
    found = []
    for states in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        block = matrix[states][:, states]
        if len(states) <= _MOST_DENSE:
            values, vectors = np.linalg.eigh(block.toarray())
        else:
            start = np.random.default_rng(0).standard_normal(len(states))
            values, vectors = eigsh(block, count + 1, which="SA", v0=start, ncv=40, tol=1e-12)
        found += [(values[at], states, vectors[:, at]) for at in np.argsort(values)[:count]]
    found = sorted(found, key=lambda level: level[0])[:count]
    vectors = np.zeros((count, matrix.shape[0]), matrix.dtype)
    for vector, (_, states, entries) in zip(vectors, found, strict=True):
        vector[states] = entries
    return np.array([level[0] for level in found]), vectors


def truncated(vector, dims, splits, bond):
    """After an SVD across each split of the sites, cut to this bond, and normalised."""
    state = vector.reshape(dims)
    for sites in map(sorted, splits):
        moved = np.moveaxis(state, sites, range(len(sites)))
        matrix = moved.reshape(math.prod(dims[site] for site in sites), -1)
        if min(matrix.shape) > bond:
            left, values, right = np.linalg.svd(matrix, full_matrices=False)
            moved = (left[:, :bond] * values[:bond] @ right[:bond]).reshape(moved.shape)
            state = np.moveaxis(moved, range(len(sites)), sites)
    return state.ravel() / np.linalg.norm(state)


def _with_modes(ground, costs, count):
    """The lowest levels of free modes, each of which costs so much to excite."""
    levels = [ground]
    for cost in costs:
        levels = heapq.nsmallest(count, levels + [level + cost for level in levels])
    return np.array(levels)


def free_fermions(hoppings, count):
    """Over all numbers of particles, from the matrix of one."""
    modes = np.linalg.eigvalsh(hoppings)
    return _with_modes(modes[modes < 0].sum(), abs(modes), count)


def transverse_ising(couplings, fields, count):
    """Of an open chain, in Pauli matrices."""
    modes = np.linalg.svd(np.diag(fields) + np.diag(couplings, 1), compute_uv=False)
    return _with_modes(-modes.sum(), 2 * modes, count)


def classical(terms, count):
    """Of diagonal terms, by dynamic programming over the sites that later terms still need."""
    dims, ending, last_use = dims_of(terms), {}, {}
    for weight, matrices in terms:
        ending.setdefault(end := max(matrices, default=0), []).append((weight, matrices))
        last_use.update({site: max(end, last_use.get(site, 0)) for site in matrices})
    best = {(): [0.0]}
    for site, size in enumerate(dims):
        grown = {}
        for held, energies in best.items():
            for value in range(size):
                state = dict(held) | {site: value}
                cost = sum(
                    weight * math.prod(m[state[at], state[at]] for at, m in matrices.items())
                    for weight, matrices in ending.get(site, ())
                )
                needed = tuple(item for item in state.items() if last_use[item[0]] > site)
                grown.setdefault(needed, []).extend(energy + cost for energy in energies)
        best = {held: heapq.nsmallest(count, energies) for held, energies in grown.items()}
    return np.array(best[()])
