"""Terms as products of matrices of definite charge."""

import math

import numpy as np
import pytest

from tests.operators.graded import SITES, jordan_wigner, operator_of
from tngraph.operators.resolved import Resolution
from tngraph.runtime.memory import TooLargeError
from tngraph.sectors.space import Space

X, Y = np.array([[0, 1.0], [1, 0]]), np.array([[0, -1j], [1j, 0]])


def resolution(terms, size, space=SITES["spins"][0]):
    return Resolution(*operator_of(terms, dict.fromkeys(range(size), space)))


@pytest.mark.parametrize("spin", [0.5, 1, 1.5, 3.5])
def test_exchange_becomes_two_real_products(spin):
    m = np.arange(spin, -spin - 1, -1)
    up = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    x, y = (up + up.T) / 2, (up - up.T) / 2j * 0.3
    found = resolution([(0.09, {0: x, 1: x}), (1, {0: y, 1: y})], 2, Space({"Sz": m}))
    assert found.total_codes() == [0]
    assert len(found.parts) == 2
    assert found.products().weights.dtype == float
    np.testing.assert_allclose(found.products().weights, [0.045 * up.max() ** 2] * 2)


def test_a_weak_term_stays_and_is_listed():
    found = resolution([(1, {0: X, 1: X}), (1, {0: Y, 1: Y}), (1e-40, {0: X})], 2)
    charges = [found.symmetry.named(code)["Sz"] for code in found.total_codes()]
    assert sorted(charges) == [-1, 0, 1]
    assert found.products(found.symmetry.encode({"Sz": 1})).weights.tolist() == [1e-40]


def test_a_part_that_is_the_identity_is_no_factor():
    products = resolution([(2, {0: X + np.eye(2)}), (3, {})], 1).products()
    assert products.weights.tolist() == [5]
    assert not len(products.term)


def test_a_pruned_term_is_the_same_operator():
    random, space = np.random.default_rng(0), SITES["mixed"][1]
    terms = [(0.5, {site: random.normal(size=(2, 2)) for site in range(6)}), (1, {0: X, 1: X})]
    found, spaces = resolution(terms, 6, space), dict.fromkeys(range(6), space)
    weights, term, site, part = found.products()
    factors = [
        {at: found.parts[p] for at, p in zip(site[term == t], part[term == t], strict=True)}
        for t in range(len(weights))
    ]
    resolved = jordan_wigner(zip(weights, factors, strict=True), spaces)
    np.testing.assert_allclose(resolved, jordan_wigner(terms, spaces), atol=1e-13)


def test_long_strings_are_pruned_or_refused():
    assert len(resolution([(1, dict.fromkeys(range(12), X))], 12).products().weights) == 924
    found = resolution([(1, dict.fromkeys(range(100), X))], 100)
    assert len(found.total_codes()) == 101
    assert len(found.products(found.symmetry.encode({"Sz": 96})).weights) == math.comb(100, 2)
    assert not len(found.products(found.symmetry.encode({"Sz": 1})).weights)
    with pytest.raises(TooLargeError, match="too many products"):
        found.products()
