"""The options and the `fit` of the models that are trained by sweeps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.generative.density import Density, Seed
from tngraph.algorithms.generative.rows import Rows
from tngraph.algorithms.generative.sweeper import Sweeper
from tngraph.algorithms.generative.training import Training
from tngraph.algorithms.tables.schema import Declared


@dataclass(eq=False, repr=False)
class SweptDensity(Density):
    """The options of the models that are trained by sweeps.

    Args:
        max_bond: of `tree_`. `hidden_` has at most twice as many states, or four times if a column
            is continuous.
        topology: "chain", "balanced", "random", "data" for a tree built from the columns'
            mutual information, or what `Tree` takes.
        categories: all the values that columns can have, as a list for each or by name. Any other
            is then an error. It also makes a column of numbers one of unordered codes.
        start: a fitted model or a tree of amplitudes, to begin from.
        early_stopping: hold out `validation_fraction` of the rows, and fit only what holds on
            them. False fits the rows as closely as it can. So does "auto", if there is only one
            row, or if the table lists every possible row with its probability as its weight.
        tol: it stops after three sweeps that improve the loss by less than this share.
        warm_start: `fit` goes on from the last fit.
    """

    max_bond: int = 16
    topology: Any = "chain"
    categories: Declared = None
    start: "Density | tg.Tree | None" = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    max_sweeps: int = 40
    tol: float = 3e-4
    warm_start: bool = False
    random_state: Seed = 0
    backend: str | tg.Backend | None = None
    callback: tg.Callback | None = None

    _regroups = False

    def _start(
        self,
        rows: Rows,
        marginals: list[np.ndarray],
        shape: tg.Topology,
        random: np.random.Generator,
    ) -> tg.Tree:
        raise NotImplementedError

    def _sweeper(self, tree: tg.Tree, cautious: bool, fresh: bool) -> Sweeper:
        """If `cautious`, the fit is to hold on new rows. Unless `fresh`, it is near its end."""
        raise NotImplementedError

    @atomic
    def fit(
        self, X: tg.Array, y: None = None, sample_weight: tg.Array = None, X_val: tg.Array = None
    ) -> Self:
        """`X_val` are rows to stop early on, in place of a share of `X`."""
        tg.linalg.check_limits(self.max_bond, self.tol)
        if self.early_stopping not in (True, False, "auto"):
            raise ValueError(
                f"early_stopping is True, False or 'auto', not {self.early_stopping!r}"
            )
        if X_val is not None and not self.early_stopping:
            raise ValueError("X_val is for stopping early, but early_stopping is False")
        warm = self.warm_start and hasattr(self, "tree_")
        start = self.tree_ if warm else self.start
        codes, observed = self._observed(X, sample_weight, fresh=not warm)
        with tg.serial_blas:
            Training(self, codes.cells, observed.merged(codes.cells), X_val).run(start)
        return self
