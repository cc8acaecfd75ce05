"""Compressed products against forming them, and linear systems against torchTT's AMEn."""

import math
import re
from functools import partial
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks import harness
from benchmarks.harness import Table, once, ratio, seconds_of
from tngraph.algorithms import solve

_MOST_SECONDS = 60
_RAISE = np.array([[0.0, 0], [1, 0]])


class Product(NamedTuple):
    sites: int
    bond: int
    decay: float  # of the weights along each bond, from the first to the last, in powers of ten

    def __str__(self):
        return f"{self.sites} sites, bond {self.bond}, weights down to 1e-{self.decay}"

    def factor(self, seed):
        cores = tg.Tree.random([2] * self.sites, self.bond, seed=seed).to_cores()
        weights = np.logspace(0, -self.decay, self.bond)
        return tg.Tree.from_cores([core * weights[: core.shape[2]] for core in cores])


def _formed(a, b, bond):
    return (a * b).compress(bond)


def products(options):
    """Each side has one try, after a product of other sizes."""
    columns = "ours", "error", "reported", "(a * b).compress", "error", "ratio"
    table = Table("Products, compressed to the factors' bond", "chains", *columns)
    bonds = [16] if options.quick else [16, 32, 64]
    harness.warm_kernels()
    other = Product(11, 20, 1).factor(0).to(options.backend)
    other.multiply(other, 5)
    _formed(other, other, 5)
    for case in [Product(22, bond, decay) for bond in bonds for decay in (0, 4)]:
        if not re.search(options.only, str(case)):
            continue
        a, b = (case.factor(seed).to(options.backend) for seed in (1, 2))
        ours, (found, reported) = once(partial(a.multiply, b, case.bond))
        theirs, (_, cut) = once(partial(_formed, a, b, case.bond))
        exact = a.to("numpy").to_dense() * b.to("numpy").to_dense()
        missed = np.linalg.norm(found.to("numpy").to_dense() - exact) / np.linalg.norm(exact)
        errors = [f"{error:.4g}" for error in (missed, reported, cut)]
        table.row(case, ours, *errors[:2], theirs, errors[2], ratio(theirs, ours))
    table.mean()


class System(NamedTuple):
    A: tg.OpSum
    b: tg.Tree
    tol: float


def _shift(bits):
    """By one point of the grid whose index has these bits, the highest first."""
    carries = [
        {bit: _RAISE} | dict.fromkeys(bits[at + 1 :], _RAISE.T) for at, bit in enumerate(bits)
    ]
    return tg.OpSum([(1, carry) for carry in carries])


def _diffusion(axes, bits, drift=0.0, interleaved=False):
    sites = np.arange(axes * bits)
    grid = sites.reshape(bits, axes).T if interleaved else sites.reshape(axes, bits)
    shifts = [_shift(own) for own in grid.tolist()]
    A = sum(2 - (1 + drift) * S - (1 - drift) * S.adjoint() for S in shifts)
    return System(A, tg.Tree.product([[1.0, 1.0]] * len(sites)), 1e-6)


def _many_axes(axes, points):
    second = 2 * np.eye(points) - np.eye(points, k=1) - np.eye(points, k=-1)
    A = tg.OpSum([(1, {axis: second}) for axis in range(axes)])
    return System(A, tg.Tree.product([np.ones(points)] * axes), 1e-6)


def _resolvent(sites):
    """A little under the lowest level."""
    A = tg.models.heisenberg(sites) + 0.5 * sites
    return System(A, tg.Tree.product([[1.0, 0], [0, 1]] * (sites // 2)), 1e-5)


_SYSTEMS = {
    "Poisson, 2 axes of 9 bits": partial(_diffusion, 2, 9),
    "Poisson, interleaved": partial(_diffusion, 2, 9, interleaved=True),
    "Poisson, 3 axes of 7 bits": partial(_diffusion, 3, 7),
    "Poisson, 16 axes of 64 points": partial(_many_axes, 16, 64),
    "drift, 2 axes of 9 bits": partial(_diffusion, 2, 9, drift=0.1),
    "Heisenberg resolvent, 40 sites": partial(_resolvent, 40),
}


def _ours(make, _limit):
    A, b, tol = make()
    run = once(partial(solve, A, b, tol=tol))
    return run._replace(result=run.result.tree.max_bond) if run.result.converged else None


def _matrix_cores(operator, sites):
    """With the axes (left, output, input, right)."""
    fused = [
        tensor.fuse({s: (s, ("input", s))})
        for s, tensor in zip(sites, operator.tensors, strict=True)
    ]
    cores = tg.Tree(fused, sites, exponent=operator.exponent).to_cores()
    return [c.reshape(len(c), *[math.isqrt(c.shape[1])] * 2, -1) for c in cores]


def _torchtt(settings, make, _limit):
    """It is given the operator ready made, and the loosest `eps` that reaches the residual."""
    import torch
    import torchtt

    A, b, tol = make()
    matrix, target = (
        torchtt.TT([torch.tensor(np.array(core)) for core in cores])
        for cores in (_matrix_cores(b.operator(A), b.sites), b.to_cores())
    )
    for eps in tol * np.array([1, 0.3, 0.1]):
        torch.manual_seed(0)
        run = once(partial(torchtt.solvers.amen_solve, matrix, target, 50, eps=eps, **settings))
        x = tg.Tree.from_cores([core.numpy() for core in run.result.cores])
        if (x.apply(A) - b).norm() <= tol * b.norm():
            return run._replace(result=x.max_bond)
    return None


def systems(options):
    columns = "ours", "bond", "torchTT", "bond", "ratio"
    table = Table("Linear systems, to the same true residual", "system", *columns)
    other = partial(_diffusion, 2, 5)
    settings = [{"kickrank": 4}, {"kickrank": 8}, {"kickrank": 8, "preconditioner": "c"}]
    for name, make in list(_SYSTEMS.items())[: 1 if options.quick else None]:
        if not re.search(options.only, name):
            continue
        tools = [partial(_torchtt, own) for own in settings]
        tries = [one for tool in tools for one in harness.peer_tries(tool, other, make)]
        ours, peers = harness.contest(
            harness.our_try(_ours, other, make), {"torchTT": tries}, _MOST_SECONDS
        )
        cells = [cell for run in (ours, peers["torchTT"]) for cell in run or (None, None)]
        table.row(name, *cells, ratio(seconds_of(peers["torchTT"]), seconds_of(ours)))
    table.mean()
