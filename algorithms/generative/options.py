"""The options of the models that are trained by sweeps, and what each such model must supply."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.generative.density import Density, Seed
from tngraph.algorithms.generative.rows import Rows
from tngraph.algorithms.generative.sweeper import Sweeper
from tngraph.algorithms.tables.schema import Declared


@dataclass(eq=False, repr=False)
class SweepOptions(Density):
    """The options of the models that are trained by sweeps.

    Args:
        max_bond: of `tree_`. `hidden_` has at most twice as many states, or four times if a column
            is continuous.
        topology: "chain", "balanced", "random", "data" for a tree built from the columns'
            mutual information, or what `Tree` takes.
        categories: all the values that columns can have, as a list for each or by name. Any other
            is then an error. It also makes a column of numbers one of unordered codes.
        start: a tree of amplitudes to begin from; or a model, whose cells are then kept, and
            which is fitted first if need be.
        early_stopping: hold out `validation_fraction` of the rows, and fit only what holds on
            them. False fits the rows as closely as it can. So does "auto", if there is only one
            row, or if the weights are the rows' exact probabilities.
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
