import numpy as np
import pytest

from benchmarks.integrals import integrands
from tngraph.algorithms import integrate


@pytest.mark.parametrize("count", [1, 10, 40])
def test_integrals(count):
    for f, exact in integrands(count).values():
        found = integrate(f, [(0, 1)] * count)
        assert found.converged and abs(found.value / exact - 1) < 1e-10


def test_a_rough_integral_says_so():
    found = integrate(lambda x: abs(x - 0.3).sum(1), [(0, 1)] * 2)
    assert not found.converged and abs(found.value - 0.58) < 1e-4
    assert integrate(lambda x: np.sin(x.sum(1)), [(-1, 1)] * 3).converged
