"""Operations on a chain, against quimb and teneva."""

import numpy as np

import tngraph as tg
from benchmarks.harness import CORES, Table, agree, best, ratio, with_threads

_SITES, _POINTS, _SAMPLES = 50, 2000, 200


class _ScalarChoice:
    """teneva's sampler needs a number where today's NumPy gives an array of one."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.shuffle = self.random.shuffle

    def choice(self, count, size, **options):
        return self.random.choice(count, None if size == 1 else size, **options)


def _cores(bond, seed):
    """In no canonical form, so that no tool can skip that step."""
    cores = tg.Tree.random([2] * _SITES, bond, seed=seed).to_cores()
    random = np.random.default_rng(seed)
    return [core * random.uniform(0.5, 1.5, core.shape) for core in cores]


def _operations(bond, backend):
    """For each: ours, quimb's and teneva's."""
    import quimb.tensor as qtn
    import teneva

    cores = _cores(bond, 0), _cores(bond, 1)
    a, b = (tg.Tree.from_cores(each).to(backend) for each in cores)
    p, q = (qtn.MatrixProductState([c[0][0], *c[1:-1], c[-1][..., 0]], shape="lpr") for c in cores)
    points = np.random.default_rng(0).integers(0, 2, (_POINTS, _SITES))

    def quimb_compress():
        (copy := p.copy()).compress(max_bond=bond // 2, cutoff=0.0)
        return copy

    theirs = tg.Tree.from_cores(teneva.truncate(cores[0], 0.0, bond // 2)).to(backend)
    assert a.compress(bond // 2)[1] <= 1.05 * (a - theirs).norm() / a.norm()
    agree(np.array(a.inner(b)), np.array(p.H @ q), 1e-6)
    agree(a.evaluate(points), teneva.get_many(cores[0], points))
    return {
        "compress to half": (
            lambda: a.compress(bond // 2),
            quimb_compress,
            lambda: teneva.truncate(cores[0], 0.0, bond // 2),
        ),
        "inner product": (lambda: a.inner(b), lambda: p.H @ q, lambda: teneva.mul_scalar(*cores)),
        f"evaluate {_POINTS} points": (
            lambda: a.evaluate(points),
            None,  # one contraction for each point
            lambda: teneva.get_many(cores[0], points),
        ),
        f"draw {_SAMPLES} samples": (
            lambda: a.sample(_SAMPLES, seed=0),
            lambda: list(p.sample(_SAMPLES, seed=0)),
            lambda: teneva.sample_square(cores[0], _SAMPLES, unique=False, seed=_ScalarChoice()),
        ),
    }


def operations(options):
    table = Table(
        f"A chain of {_SITES} sites", "operation", "bond", "tngraph", "quimb", "teneva", "ratio"
    )
    for bond in [8] if options.quick else [8, 128]:
        for name, (ours, *peers) in _operations(bond, options.backend).items():
            if name == "inner product" and bond > 32:
                peers[1] = None  # teneva forms the product's cores, of bond**4 entries
            taken = best(ours)[0]
            theirs = [
                peer and min(with_threads(n, peer, 0.4)[0] for n in {1, CORES}) for peer in peers
            ]
            table.row(name, bond, taken, *theirs, ratio(min(filter(None, theirs)), taken))
