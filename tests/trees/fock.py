"""Random charged trees, and dense Jordan-Wigner operators on their sites."""

import zlib
from functools import reduce

import networkx as nx
import numpy as np

import tngraph as tg

KINDS = {
    "fermions": [tg.Space({"N": [0, 1]}, odd=[0, 1])],
    "electrons": [tg.sites.electron().space, tg.sites.t_j().space],
    "parity": [tg.Space({}, odd=[0, 1]), tg.Space({}, odd=[1, 0, 1]), tg.Space({}, odd=[0, 0])],
    "spins": [tg.Space({"Sz": [0.5, -0.5]}), tg.Space({"Sz": [1, 0, -1]})],
    "clocks": [tg.Space({"q": [2, 0, 1]}, {"q": 3}), tg.Space({"q": [0, 1]}, {"q": 3}, [0, 1])],
}
SHAPES = "chain", "shuffled", "balanced", "random", "star", "graph"
CASES = [
    (kind, shape, count)
    for at, kind in enumerate(KINDS)
    for shape, count in [
        *[(own, 4 if kind == "electrons" else 5) for own in SHAPES[at % 2 :: 1 + (at > 0)]],
        ("chain", 1 + at % 3),
    ]
]


class Case:
    """Some sites on one topology."""

    def __init__(self, kind, shape, count, seed=0, alike=False):
        self.random = random = np.random.default_rng([zlib.crc32(f"{kind}{shape}".encode()), seed])
        choices = KINDS.get(kind, [kind])[: 1 if alike else None]
        self.spaces = {site: choices[random.integers(len(choices))] for site in range(count)}
        self.dims = [space.size for space in self.spaces.values()]
        self.symmetry = self.spaces[0].symmetry
        self.topology = {
            "shuffled": lambda: random.permutation(count).tolist(),
            "random": lambda: tg.topologies.random(count, seed),
            "star": lambda: nx.star_graph(count - 1),
            "graph": lambda: nx.random_labeled_tree(count, seed=seed),
        }.get(shape, lambda: shape)()
        codes = [space.codes for space in self.spaces.values()]
        self.codes = reduce(lambda a, b: self.symmetry.add(a[..., None], b), codes)
        self.kinds = {
            site: tg.sites.Site({}, odd=own.odd.tolist()) for site, own in self.spaces.items()
        }

    def numbers(self, shape):
        real = self.random.standard_normal(shape)
        return (
            real + 1j * self.random.standard_normal(shape) if self.random.random() < 0.5 else real
        )

    def state(self, code=None, topology=None):
        """A tree in a random gauge, and its entries."""
        code = self.random.choice(self.codes.ravel()) if code is None else code
        array = self.numbers(self.dims) * (self.codes == code)
        tree = tg.Tree.from_dense(tg.ChargedTensor(array, self.spaces), topology or self.topology)
        tree = tree.canonical(self.random.integers(len(self.dims)))
        if self.random.random() < 0.6:
            tree = self.regauged(tree)
        return tree, array

    def regauged(self, tree):
        """With its legs shuffled, and some bonds turned round."""
        tensors = list(tree.tensors)
        for bond in [bond for bond in tree.below if self.random.random() < 0.5]:
            near, far = tree.above[bond], tree.below[bond]
            whole = tg.contract(tensors[near], tensors[far])
            split = tg.factor(whole, [i for i in tensors[near].indices if i is not bond], bond=bond)
            tensors[near], tensors[far] = split.left * 3, split.right / 3
        orders = [
            [t.indices[at] for at in self.random.permutation(len(t.indices))] for t in tensors
        ]
        tensors = [tensor.transpose(order) for tensor, order in zip(tensors, orders, strict=True)]
        return tg.Tree(tensors, tree.sites, int(self.random.integers(len(tensors))), tree.exponent)

    def sites(self, most):
        return self.random.permutation(len(self.dims))[: self.random.integers(1, most + 1)].tolist()

    def matrix(self, sites, kept="charge"):
        """Random, with a definite "charge", a definite "parity", no change, or anything."""
        codes = [self.spaces[site].codes for site in sites]
        codes = reduce(lambda a, b: self.symmetry.add(a[:, None], b).ravel(), codes)
        changes = self.symmetry.add(codes[:, None], self.symmetry.negated(codes))
        chosen = 0 if kept == "neutral" else self.random.choice(changes.ravel())
        masks = {"parity": changes & 1 == chosen & 1, "any": True}
        return self.numbers(changes.shape) * masks.get(kept, changes == chosen)

    def reordered(self, array, order):
        """The entries for another Jordan-Wigner order, with their axes in that order."""
        odd = np.ix_(*[space.odd.astype(int) for space in self.spaces.values()])
        for at, first in enumerate(order):
            for second in order[at + 1 :]:
                if first > second:
                    array = array * (1 - 2 * odd[first] * odd[second])
        return array.transpose(order)

    def acting(self, matrix, sites, array):
        """The matrix's sites are brought to the front, where it needs no string."""
        order = [*sites, *[site for site in self.spaces if site not in sites]]
        moved, signs = self.reordered(array, order), self.reordered(np.ones(self.dims), order)
        image = (matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape)
        return (image * signs).transpose(np.argsort(order))

    def product(self, matrices, array):
        for site in reversed(matrices):
            array = self.acting(matrices[site], [site], array)
        return array

    def operator(self, kept):
        """An OpSum, and the same as a function of dense states."""
        supports = [self.sites(2) for _ in range(2 if kept in ("neutral", "any") else 1)]
        terms = [(self.matrix(sites, kept), sites) for sites in supports]
        operator = tg.OpSum(sites=self.kinds)
        for matrix, sites in terms:
            operator.add_matrix(matrix, sites)
        return operator, lambda array: sum(self.acting(*term, array) for term in terms)


def assert_close(found, wanted, tol=1e-10):
    if isinstance(found, tg.Tree):
        if found.is_canonical:
            assert abs(found.norm() - np.linalg.norm(wanted)) <= tol * (1 + np.linalg.norm(wanted))
        found = found.to("numpy").to_dense()
    np.testing.assert_allclose(
        found, wanted, rtol=0, atol=tol * (1 + np.abs(wanted).max(initial=0))
    )
