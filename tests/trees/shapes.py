"""Random trees of every shape, and dense operators on their sites."""

import networkx as nx
import numpy as np
from hypothesis import strategies as st

import tngraph as tg
from tests.oracles import values


@st.composite
def trees(draw, count=1, least=1, most=7):
    """Of one topology, but each with its own centre, gauge, scale and order of legs."""
    dims = draw(st.lists(st.integers(1, 3), min_size=least, max_size=most))
    seed, sites = draw(st.integers(0, 999)), len(dims)
    graphs = nx.random_labeled_tree(sites, seed=seed), nx.star_graph(sites - 1)
    shape = draw(st.sampled_from(["chain", tg.topologies.random(sites, seed), *graphs]))
    made = []
    for number in range(count):
        dtype = draw(st.sampled_from([float, complex]))
        tree = tg.Tree.random(dims, draw(st.integers(1, 4)), shape, dtype, seed + number)
        if draw(st.booleans()):
            turned = [tensor.indices[:: draw(st.sampled_from([1, -1]))] for tensor in tree.tensors]
            tensors = [
                tg.Tensor(values(tensor.shape, dtype, seed + at), tensor.indices).transpose(legs)
                for at, (tensor, legs) in enumerate(zip(tree.tensors, turned, strict=True))
            ]
            tree = tg.Tree(tensors, tree.sites, draw(st.integers(0, len(tensors) - 1)))
        else:
            tree = tree.canonical(draw(st.integers(0, sites - 1)))
        made.append(tree * draw(st.sampled_from([1, 3, 1e-3])))
    return made


def acting(matrix, axes, array):
    """A matrix in numpy.kron's order of these axes, times a dense state."""
    sizes, count = [array.shape[axis] for axis in axes], len(axes)
    image = np.tensordot(np.reshape(matrix, sizes * 2), array, (range(count, 2 * count), axes))
    return np.moveaxis(image, range(count), axes)


def random_terms(dims, random, count=5):
    chosen = (random.sample(range(len(dims)), random.randint(0, len(dims))) for _ in range(count))
    return [
        (random.random(), {s: values((dims[s],) * 2, complex, random.randrange(3)) for s in sites})
        for sites in chosen
    ]


def assert_honest_gauge(tree):
    """If it claims to be canonical, it is."""
    for node, up in list(tree.downwards())[1:] if tree.is_canonical else ():
        rows = np.asarray(tg.Tensor(tree[node].matrix([up]), "a b"))
        np.testing.assert_allclose(rows @ rows.conj().T, np.eye(len(rows)), atol=1e-11)
