"""Gauss-Legendre rules on a panel's own coordinate t, from 0 to 1.

Values at the nodes have the shape (panels, order, functions).
"""

import numpy as np
from numpy.polynomial import legendre

_ROUNDING = 16 * np.finfo(float).eps  # of a Legendre coefficient, relative to the values


class Rule:
    def __init__(self, order: int) -> None:
        roots, weights = legendre.leggauss(order)
        self.order, self.nodes, self.weights = order, (roots + 1) / 2, weights / 2
        self._to_legendre = np.linalg.inv(legendre.legvander(roots, order - 1))
        self.to_ends = self.lagrange(np.array([0.0, 1.0]))

    def lagrange(self, t: np.ndarray) -> np.ndarray:
        """The weights of the nodes in the interpolant at each t."""
        return np.asarray(legendre.legvander(2 * t - 1, self.order - 1) @ self._to_legendre)

    def interpolation_errors(self, values: np.ndarray) -> np.ndarray:
        """By the last Legendre coefficients, each of which is the gap between two nested rules."""
        coefficients = abs(self._to_legendre[-6:] @ values)
        # In pairs, since symmetry can make every other one zero.
        early, middle, last = (coefficients[:, at] + coefficients[:, at + 1] for at in (0, 2, 4))
        # The last pair can be small by chance, so add what the others predict for it.
        decay = np.divide(middle, early, out=np.ones_like(early), where=middle < early)
        return np.asarray(last + middle * decay)


def rounding_errors(values: np.ndarray) -> np.ndarray:
    """What `interpolation_errors` may give for a polynomial."""
    return np.asarray(_ROUNDING * abs(values).max(1))


# The orders are even, so that no node lies at a panel's middle, where poles often are.
RULE = Rule(16)
CHEAPER_RULES = Rule(8), Rule(12)
