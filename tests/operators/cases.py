"""Random operators, and their matrices by numpy.kron."""

from functools import reduce

import numpy as np
from hypothesis import strategies as st

DIMS = {"a": 2, (0, 1): 3, 7: 2, None: 1}
X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])


def random_matrix(random, size, dtype=complex):
    parts = random.standard_normal((2, size, size))
    return parts[0] + 1j * parts[1] if dtype is complex else parts[0]


@st.composite
def term_lists(draw):
    """Their matrices repeat and depend on each other, and include identities and projectors."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype, pool = draw(st.sampled_from([float, complex])), {}
    for size in (1, 2, 3):
        a, b = (random_matrix(random, size, dtype) for _ in range(2))
        identity, corner = np.eye(size), np.diag(np.arange(size) == 0)
        pool[size] = [a, b, a + b, 3 * a - identity, identity, corner, np.eye(size, k=1)]
    terms = [(0.0, {site: np.eye(size) for site, size in DIMS.items()})]
    for sites in draw(st.lists(st.lists(st.sampled_from(list(DIMS)), unique=True), max_size=6)):
        matrices = {site: pool[DIMS[site]][random.integers(7)] for site in sites}
        terms.append((random_matrix(random, 1, dtype).item(), matrices))
    return terms


def kron_sum(terms, dims=DIMS):
    total = 0
    for coefficient, matrices in [(0.0, {}), *terms]:
        factors = [matrices.get(site, np.eye(size)) for site, size in dims.items()]
        total = total + coefficient * reduce(np.kron, factors, np.eye(1))
    return total


def assert_is(operator, matrix, dims=DIMS):
    tolerance = 1e-12 * max(abs(matrix).max(), 1)
    np.testing.assert_allclose(kron_sum(operator, dims), matrix, 0, tolerance)
