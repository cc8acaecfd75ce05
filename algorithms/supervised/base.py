"""What the classifier and the regressor share: their options, and the choice of a solver."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import Estimator
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.supervised import completion, kinds, products, weights
from tngraph.algorithms.supervised.ensemble import Ensemble
from tngraph.algorithms.supervised.feature_map import Features
from tngraph.algorithms.supervised.features import NAMED, Custom
from tngraph.algorithms.supervised.full_cores import MANY_ROWS, FullCores
from tngraph.algorithms.supervised.hats import Hats, OneHot, Tabular
from tngraph.algorithms.supervised.losses import Objective
from tngraph.algorithms.supervised.training import (
    FEW_ROWS,
    MAX_SWEEPS,
    Model,
    Progress,
    Settings,
    Solver,
    Task,
    better_of,
)
from tngraph.algorithms.tables import reading

if TYPE_CHECKING:
    import networkx as nx

_SOLVERS = "auto", "products", "sweeps", "descent", "als"
_MAX_ALS_SWEEPS = 120
_FEWEST_PRODUCTS = 4  # for which a bond must have room, or full cores make better use of it
_FULL_CORES_KNOTS = 6


@dataclass(eq=False, repr=False)
class Supervised(Estimator):
    """The options of `Classifier` and `Regressor`. For one that is None, the solver chooses.

    Args:
        max_bond: the most for a bond of `tree_`. By default 20, and about 128 for products.
        topology: as `Tree` takes it, over the features' sites; or "image", for `Patches`.
        features: "hats", "cosine", "polynomial", "one-hot", "amplitude", one of `features`, or a
            function from (n, columns) rows to (n, sites, size) vectors. "auto" takes cosines for
            images, and for plain numbers under another solver than products; else hats.
        solver: "products", "sweeps", "descent" or "als". "auto" takes products for hats on a chain,
            tries als for a regressor's one-hot features, and else takes sweeps, or descent from
            5,000 rows on.
        alpha: the penalty on the weights. For sweeps it is that of kernel ridge regression, and by
            default it is chosen by leaving rows out, like the spread of named features.
        dropout: the share of the features that products and descent hide from each sample.
        early_stopping: hold out `validation_fraction` of the rows, keep the model that is best on
            them, and calibrate it there. "auto" does so except for sweeps on under 5,000 rows.
        max_sweeps: of sweeps, or of passes over the rows. By default 20, and 120 for als.
        tol: it stops after a few sweeps that improve the loss by less than this share.
        warm_start: `fit` goes on from the last fit, with its features.
        backend: where `tree_` lies, and where sweeps and descent run. The others run on the CPU.
    """

    max_bond: int | None = None
    topology: "str | tg.Topology | nx.Graph[Hashable] | Sequence[int] | None" = "chain"
    features: str | Features | Callable[[np.ndarray], tg.Array] = "auto"
    solver: str = "auto"
    alpha: float | None = None
    dropout: float | None = None
    early_stopping: bool | str = "auto"
    validation_fraction: float | None = None
    max_sweeps: int | None = None
    tol: float | None = None
    warm_start: bool = False
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    backend: str | tg.Backend | None = None
    callback: tg.Callback | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags

    @property
    def tree_(self) -> tg.Tree:
        """The weights. Their overlap with a row's feature vectors gives its scores."""
        check_is_fitted(self, "_model")
        if isinstance(self._model, tg.Tree):
            return self._model
        assert isinstance(self.features_, Tabular)
        return self._model.tree(self.features_).to(self.backend)

    @tree_.setter
    def tree_(self, tree: tg.Tree) -> None:
        self._model: Model = tree

    @property
    def _warm(self) -> bool:
        return self.warm_start and hasattr(self, "_model")

    def _fit(
        self,
        table: tg.Array,
        objective: Objective,
        observations: Observations,
        emphasis: np.ndarray | None = None,
    ) -> Self:
        """Every row of the table must be among the observations."""
        settings = self._settings()
        takes_products = self._takes_products(objective)
        if self._warm:
            rows = self.features_.read(table)
        else:
            self.features_: Features = self._features(table, takes_products)
            is_weighted = (observations.weights != 1).any()
            rows = self.features_.learn(table, observations.weights if is_weighted else None)
        random = self._generator()
        task = Task(self.features_, rows, objective, observations, emphasis, settings, random)
        name, rival = self._solvers(task, takes_products)
        self._prepare(table, task)
        most = _MAX_ALS_SWEEPS if name == "als" and self.max_sweeps is None else settings.max_sweeps
        steps = self._start(name, task, table)
        if rival is not None:
            # Both are judged on held-out rows, or neither.
            stops = settings.early_stopping is not False and len(rows) >= FEW_ROWS
            task = task._replace(settings=settings._replace(early_stopping=stops))
            steps = better_of(steps, partial(self._start, rival, task, table, is_rival=True), most)
        self._keep(next(steps))
        with tg.Iterations(type(self).__name__, most, self.callback) as run:
            run.result = lambda: self._record(run)
            for _ in run:
                self._keep(progress := next(steps))
                run.record(progress.converged, **progress.figures)
            return self._record(run)

    def _prepare(self, table: tg.Array, task: Task) -> None:
        """For what a subclass must learn, once the features are fitted."""

    def _keep(self, progress: Progress) -> None:
        self.solver_, self._model = progress.solver, progress.model

    def _offsets(self) -> np.ndarray:
        """What was taken from the targets to centre them."""
        raise NotImplementedError

    def _settings(self) -> Settings:
        tg.linalg.check_limits(self.max_bond, self.tol or 0.0)
        if self.solver not in _SOLVERS:
            raise ValueError(f"solver must be one of {_SOLVERS}, not {self.solver!r}")
        if not 0 <= (self.alpha or 0) < math.inf:
            raise ValueError(f"alpha must be a finite number >= 0, not {self.alpha!r}")
        if not 0 <= (self.dropout or 0) < 1:
            raise ValueError(f"dropout must be at least 0 and under 1, not {self.dropout!r}")
        if self.dropout and self.solver in ("sweeps", "als"):
            raise ValueError(f"solver={self.solver!r} has no batches for dropout: give alpha")
        if self.early_stopping not in (True, False, "auto"):
            raise ValueError(f"early_stopping must be a bool or 'auto': {self.early_stopping!r}")
        if self.validation_fraction is not None and not 0 < self.validation_fraction < 1:
            raise ValueError(f"validation_fraction must be in (0, 1): {self.validation_fraction!r}")
        stops = None if self.early_stopping == "auto" else bool(self.early_stopping)
        return Settings(
            max_bond=self.max_bond,
            alpha=self.alpha,
            dropout=self.dropout,
            early_stopping=True if stops is None and self.validation_fraction else stops,
            validation_fraction=self.validation_fraction,
            max_sweeps=MAX_SWEEPS if self.max_sweeps is None else self.max_sweeps,
            tol=self.tol,
            backend=self.backend and tg.get_backend(self.backend),
        )

    def _takes_products(self, objective: Objective) -> bool:
        """Whether the options allow that solver, if the features do."""
        is_chain = self.topology is None or (
            isinstance(self.topology, str) and self.topology == "chain"
        )
        if self.solver == "products" and not is_chain:
            raise ValueError("solver='products' joins all columns alike, so it takes no topology")
        room = (self.max_bond or math.inf) - 1 - products.sums_needed(objective)
        is_suited = self.solver == "auto" and is_chain and room >= _FEWEST_PRODUCTS
        return is_suited or self.solver == "products"

    def _features(self, table: tg.Array, takes_products: bool) -> Features:
        name = self.features
        if isinstance(name, Features):
            return clone(name)  # type: ignore[no-any-return]
        if callable(name):
            return Custom(name)
        if name == "auto":
            if self.solver in ("als", "products"):
                return OneHot() if self.solver == "als" else Hats()
            suits_cosines = kinds.are_images if takes_products else kinds.are_numbers
            name = "cosine" if suits_cosines(table) else "hats"
        if name not in NAMED:
            raise ValueError(f"unknown features {name!r}: use one of {['auto', *NAMED]}")
        return Hats(_FULL_CORES_KNOTS) if name == "hats" and not takes_products else NAMED[name]()

    def _solvers(self, task: Task, takes_products: bool) -> tuple[str, str | None]:
        """The one to use, and perhaps another to try after it."""
        features, objective = self.features_, task.objective
        is_tensor = isinstance(features, OneHot) and not objective.heads
        if self.solver == "products" and not isinstance(features, Tabular):
            raise ValueError("solver='products' needs the features 'hats' or 'one-hot'")
        if self.solver == "als" and not is_tensor:
            raise ValueError("solver='als' needs a Regressor with the features 'one-hot'")
        if self.solver != "auto":
            return self.solver, None
        other = "descent" if len(task.rows) >= MANY_ROWS or self.dropout else "sweeps"
        if self._warm:
            if isinstance(self._model, Ensemble):
                return "products", None
            return "als" if self.solver_ == "als" and not self.dropout else other, None
        if takes_products and (is_tensor or isinstance(features, Hats)):
            other = "products"
        if is_tensor and not self.dropout:
            assert isinstance(features, OneHot)
            if completion.is_worth_trying(features, len(task.rows), len(objective.targets)):
                return "als", other
        return other, None

    def _start(self, name: str, task: Task, table: tg.Array, is_rival: bool = False) -> Solver:
        """A rival shares its features with the first solver, so it may not change them."""
        if name == "products":
            start = self._model if self._warm and not is_rival else None
            if isinstance(start, tg.Tree):
                raise ValueError("a warm start of solver='products' needs a model of that solver")
            return products.solve(task, table, start)
        is_warm, shape = self._warm and not is_rival, partial(self._shape, task.random)
        if name == "als":
            first = self.tree_ if is_warm else shape(self.n_features_in_)
            return completion.solve(task, first, self._offsets())
        solver = FullCores(task, name == "sweeps")
        is_named = isinstance(self.features, str) and hasattr(self.features_, "spread")
        if is_named and not (is_warm or is_rival):
            solver.choose_spread()
        steps = solver.solve(self.tree_ if is_warm else shape)
        self.features_, self.alpha_ = solver.features, solver.alpha or 0.0
        return steps

    def _shape(self, random: np.random.Generator, sites: int) -> tg.Topology:
        shape = self.topology
        if isinstance(shape, str) and shape == "image":
            if (grid := self.features_.grid()) is None:
                raise ValueError("give topologies.image(rows, columns), or features with a shape")
            shape = tg.topologies.image(*grid)
        return tg.topologies.resolve(shape, range(sites), random)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        """Of (outputs, samples), from the rows as the features have read them."""
        if isinstance(self._model, Ensemble):
            return self._model.scores(rows)
        return weights.scores(self._model, self.features_, rows)

    def _outputs(self, X: tg.Array) -> np.ndarray:
        check_is_fitted(self, "_model")
        return self._scores(self.features_.read(reading.checked(self, X, reset=False)))

    def _observed(
        self, X: tg.Array, y: tg.Array, sample_weight: tg.Array
    ) -> tuple[tg.Array, np.ndarray, Observations]:
        """The table and its targets, without the rows of weight zero."""
        table, y = reading.checked(self, X, reset=not self._warm), kinds.targets(self, y)
        if len(y) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(y)}")
        found = Observations.of(sample_weight, len(table))
        if len(found.rows) < len(table):
            table, y = table.take(found.rows, axis=0), y[found.rows]
        return table, y, found._replace(rows=np.arange(len(y)))

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        if "tree_" in fields:  # of release 0.2
            fields["_model"], fields["solver_"] = fields.pop("tree_"), fields["solver"]
        return super()._from_fields(fields)
