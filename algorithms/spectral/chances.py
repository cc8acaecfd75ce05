"""The chances of the next symbol, from an automaton whose weights may be negative."""

import numpy as np

import tngraph as tg
from tngraph.algorithms.spectral.matching import Automaton


class Chances:
    """Negative weights count as zero, and the share `floor` is spread evenly."""

    def __init__(self, model: Automaton, floor: float) -> None:
        if model.final.ndim > 1:
            raise ValueError("the automaton has several outputs, so it is not a distribution")
        self.backend, self.floor = model.backend, floor
        columns = [model.core @ model.futures(), model.final[:, None]]
        self.readout = self.backend.xp.concatenate(columns, 1)
        self.rounding = 1e-9 * floor * float(self.backend.to_host(abs(self.readout).max()))
        self.noise = 1e-6 * floor * float(self.backend.to_host(abs(model.core).max()))
        """Under a floor, a string of no weight goes on. Its state is then rounding, of less than
        this norm, and must be set to zero, or its chances would depend on the batch."""

    def __call__(self, vectors: tg.Array) -> np.ndarray:
        """For each prefix's vector, the chances of each next symbol, and last of the end."""
        weights = self.backend.to_host(vectors @ self.readout).real
        ones = np.ones((self.readout.shape[1], 1))
        signs = np.where(weights @ ones < -1e-9 * abs(weights) @ ones, -1, 1)
        weights = np.maximum(weights * signs - self.rounding, 0)
        totals = weights @ ones
        spread = np.where(totals > 0, self.floor, 1.0)
        scales = (1 - self.floor) / np.where(totals > 0, totals, 1)
        return np.asarray(weights * scales + spread / len(ones))
