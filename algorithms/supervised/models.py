"""The classifier and the regressor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, atomic, held_out
from tngraph.algorithms.magnitudes import binary_scale, column_deviations, column_means
from tngraph.algorithms.supervised import descent, losses, sweeping, weights
from tngraph.algorithms.supervised.features import NAMED, Custom, Features
from tngraph.algorithms.supervised.kernels import best_ridge

_MANY_ROWS = 5000  # from which descent is the better for its time, and rows can be held out
_SURVEYED_ROWS, _CHUNK_ENTRIES = 600, 2**22
_PATIENCE, _QUANTILES = 2, 32
_FEW_COLUMNS = 128  # past which a survey of a large table says little about its best spread
_LARGEST_FEATURE = 1e150  # whose square is in range
_SPREADS = 2.0, 0.02, 0.15, 0.6, 6.0


@dataclass(eq=False, repr=False)
class Supervised(Estimator):
    """The options of `Classifier` and `Regressor`.

    Args:
        topology: as `Tree` takes it, over the features' sites; or "image", for `Patches`.
        features: "cosine", "polynomial", "one-hot", "amplitude", one of `features`, or a function
            from (n, columns) rows to (n, sites, size) vectors.
        solver: "sweeps", "descent", or "auto" for descent from 5,000 rows on.
        alpha: the sweeps' penalty on the tree's squared norm, as in kernel ridge regression.
            By default it is chosen by leaving rows out, like the spread of named features.
        dropout: the share of the features that descent hides from each sample.
        early_stopping: hold out `validation_fraction` of the rows, and keep the tree that is best
            on them. "auto" does so for sweeps from 5,000 rows on.
        max_sweeps: of sweeps, or of descent's passes over the rows.
        tol: sweeps stop after two that improve the loss by less than this share. A classifier's
            loss counts as at least 0.01.
        warm_start: `fit` goes on from the last fit.
    """

    max_bond: int = 20
    topology: Any = "chain"
    features: Any = "cosine"
    solver: str = "auto"
    alpha: float | None = None
    dropout: float = 0.0
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    max_sweeps: int = 20
    tol: float = 1e-2
    warm_start: bool = False
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None

    _ridge_share = 1.0  # of the penalty that suits least squares
    _least_loss = 1e-9  # under which a fit is as good as exact

    @property
    def _warm(self) -> bool:
        return self.warm_start and hasattr(self, "tree_")

    def _fit(self, X: np.ndarray, targets: np.ndarray, loss: losses.Loss) -> Self:
        tg.linalg.check_limits(self.max_bond, self.tol)
        if self.solver not in ("auto", "sweeps", "descent"):
            raise ValueError(f"solver must be 'auto', 'sweeps' or 'descent', not {self.solver!r}")
        if not 0 <= (self.alpha or 0) < math.inf:
            raise ValueError(f"alpha must be a finite number >= 0, not {self.alpha!r}")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and under 1, not {self.dropout!r}")
        random, many = self._generator(), len(X) >= _MANY_ROWS
        sweeps = self.solver == "sweeps" or (self.solver == "auto" and not many)
        out = np.zeros(len(X), bool)
        if self.early_stopping is True or (self.early_stopping == "auto" and many and sweeps):
            out = held_out(len(X), self.validation_fraction, random)
        rows = np.flatnonzero(~out)
        surveyed = random.permutation(rows)[:_SURVEYED_ROWS]
        ridge = None if self._warm else self._choose_features(X, targets, surveyed, many)
        some = self.features_(X[surveyed])
        _check_magnitudes(some)
        if self._warm:
            tree = self.tree_
        else:
            tree = weights.start(
                self._shape(len(some), random), some, len(targets), self.max_bond, random
            )
        # Single precision is twice as fast, which matters only for a large problem.
        dtype = np.dtype(np.float32 if len(X) * tree.parameters > 1e7 or not sweeps else float)
        tree, backend = (tree := tree.to(self.backend, dtype)), tree.backend
        wanted = targets[:, rows].astype(dtype, order="C")
        if sweeps:
            if (alpha := self.alpha) is None:
                alpha = self._ridge_share * (ridge or best_ridge(some, targets[:, surveyed])[1])
            self.alpha_, vectors = alpha, self._all_vectors(X, rows, some, dtype, backend)
            passes = sweeping.sweeps(
                tree, vectors, backend.from_host(wanted), loss, alpha, self.max_bond
            )
        else:
            passes = descent.epochs(
                tree,
                lambda at: self.features_(X[rows[at]], dtype),
                wanted,
                loss,
                self.max_sweeps,
                self.dropout,
                random,
            )
        self.tree_: tg.Tree = tree.to(dtype=float)
        self._train(passes, sweeps, X[out], targets[:, out], loss)
        return self

    def _train(
        self, passes: Iterator[Any], sweeps: bool, X: np.ndarray, targets: Any, loss: losses.Loss
    ) -> None:
        best = tg.Plateau(self.tree_, self.tol, self._least_loss)
        # Descent gains most at its end, as its rate falls.
        patience = _PATIENCE if sweeps else max(self.max_sweeps // 2, 1) if len(X) else math.inf

        def result() -> Supervised:
            self.tree_ = best.model
            return self._record(run)

        with tg.Iterations(type(self).__name__, self.max_sweeps, self.callback) as run:
            run.result = result
            for _ in run:
                tree, value = next(passes)
                if not math.isfinite(value):
                    raise ValueError("the loss overflowed: the features are too large")
                self.tree_, figures = tree.to(dtype=float), {"loss": value, "bond": tree.max_bond}
                if len(X):
                    value = loss(self._scores(X, tree), targets).value() / len(X)
                    figures["validation_loss"] = value
                best.see(value, self.tree_, 0.0 if len(X) else math.inf)
                run.record(best.stalls >= patience, **figures)
            result()

    def _choose_features(
        self, X: np.ndarray, targets: np.ndarray, surveyed: np.ndarray, many: bool
    ) -> float | None:
        """If that takes a search of the spread, returns the penalty that went with the best."""
        self.features_ = self._features().fit(X)
        named = isinstance(self.features, str) and hasattr(self.features_, "spread")
        if not named or (many and X.shape[1] > _FEW_COLUMNS):
            return None
        tried = [self._features().set_params(spread=spread).fit(X) for spread in _SPREADS]
        fits = [best_ridge(features(X[surveyed]), targets[:, surveyed]) for features in tried]
        self.features_ = tried[fits.index(min(fits))]
        return min(fits)[1]

    def _features(self) -> Features:
        if isinstance(self.features, Features):
            return clone(self.features)  # type: ignore[no-any-return]
        if callable(self.features):
            return Custom(self.features)
        if self.features not in NAMED:
            raise ValueError(f"unknown features {self.features!r}: use one of {[*NAMED]}")
        return NAMED[self.features]()  # type: ignore[no-any-return]

    def _shape(self, sites: int, random: np.random.Generator) -> tg.Topology:
        shape = self.topology
        if isinstance(shape, str) and shape == "image":
            if (grid := self.features_.grid()) is None:
                raise ValueError("give topologies.image(rows, columns), or features with a shape")
            shape = tg.topologies.image(*grid)
        return tg.topologies.resolve(shape, range(sites), random)

    def _all_vectors(
        self, X: np.ndarray, rows: np.ndarray, some: np.ndarray, dtype: Any, backend: tg.Backend
    ) -> tg.Array:
        shape = (*some.shape[:2], len(rows))
        if (need := math.prod(shape) * dtype.itemsize) > backend.free_bytes() / 2:
            raise tg.TooLargeError(
                f"the rows' vectors need {need:,} bytes, over half of what is free: "
                "use solver='descent', which holds one batch at a time"
            )
        vectors = backend.zeros(shape, dtype)
        for part in self._chunks(len(rows)):
            vectors[:, :, part] = backend.from_host(self.features_(X[rows[part]], dtype))
        return vectors

    def _chunks(self, rows: int) -> Iterator[slice]:
        step = max(min(_CHUNK_ENTRIES // self.n_features_in_, 4096), 1)
        return (slice(start, start + step) for start in range(0, rows, step))

    def _scores(self, X: np.ndarray, tree: tg.Tree) -> np.ndarray:
        parts = (self.features_(X[part], tree.dtype) for part in self._chunks(len(X)))
        return np.concatenate([weights.scores(tree, vectors) for vectors in parts], 1)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "tree_")
        return self._scores(validate_data(self, X, reset=False), self.tree_).T


def _check_magnitudes(vectors: np.ndarray) -> None:
    """The named features scale themselves, but a user's function may not."""
    for site, largest in enumerate(abs(vectors).max((1, 2))):
        if largest and not 1 / _LARGEST_FEATURE < largest < _LARGEST_FEATURE:
            raise ValueError(
                f"the features of site {site} reach {largest:.3g}: scale them to about 1"
            )


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, Supervised):  # type: ignore[misc]
    """A softmax of the tree's scores. The options are those of `Supervised`."""

    _ridge_share, _least_loss = 0.02, 1e-2

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, reset=not self._warm)
        check_classification_targets(y)
        if not self._warm:
            self.classes_ = np.unique(y)
            if len(self.classes_) < 2:
                raise ValueError(f"a classifier needs 2 classes, but got 1 class: {y[0]!r}")
            levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
            members = (X[np.flatnonzero(y == label)[:500]] for label in self.classes_)
            self._typical = np.array(
                [np.sort(own, 0)[(levels * len(own)).astype(int)] for own in members]
            )
        targets = self.classes_[:, None] == y
        if not (known := targets.any(0)).all():
            raise ValueError(f"a warm start cannot add the class {y[~known][0]!r}")
        return self._fit(X, targets, losses.CrossEntropy)

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.asarray(log_softmax(self._outputs(X), 1))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: Any) -> np.ndarray:
        best = self._outputs(X).argmax(1)
        return np.asarray(self.classes_[best])

    def sample(self, label: Any, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Inputs for a label, by Metropolis steps. Their distribution is that of independent
        columns with the label's own marginals, times the label's probability to the 8th power."""
        check_is_fitted(self, "tree_")
        if label not in self.classes_.tolist():
            raise ValueError(f"{label!r} is not one of the classes {self.classes_.tolist()}")
        at, shape = self.classes_.tolist().index(label), (n_samples, self.n_features_in_)
        random = self._sampler(random_state)
        rows, logs = np.zeros(shape, self._typical.dtype), np.full(n_samples, -np.inf)
        for step in range(100 * bool(n_samples)):
            drawn = np.take_along_axis(
                self._typical[at], random.integers(_QUANTILES, size=shape), 0
            )
            changed = random.random(shape) < (max(0.1, 1 / shape[1]) if step else 1)
            tried = np.where(changed, drawn, rows)
            found = 8 * log_softmax(self._scores(tried, self.tree_), 0)[at]
            taken = found + random.exponential(size=n_samples) > logs
            rows[taken], logs[taken] = tried[taken], found[taken]
        return rows


@dataclass(eq=False, repr=False)
class Regressor(RegressorMixin, Supervised):  # type: ignore[misc]
    """Least squares, of one or several targets. The options are those of `Supervised`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, reset=not self._warm, multi_output=True, y_numeric=True)
        y = np.asarray(y, float)
        if not self._warm:
            self.intercept_, deviations = column_means(y), column_deviations(y)
            # The fit's own error must not swamp a constant that is tiny.
            self._unit = np.where(deviations > 0, deviations, np.minimum(binary_scale(y, 0), 1))
        elif y.shape[1:] != self._unit.shape:
            raise ValueError(f"a warm start cannot change the targets' shape, to {y.shape}")
        targets = ((y - self.intercept_) / self._unit).reshape(len(y), -1).T
        return self._fit(X, targets, losses.Squared)

    def predict(self, X: Any) -> np.ndarray:
        scores = self._outputs(X).reshape(-1, *self._unit.shape)
        return np.asarray(scores * self._unit + self.intercept_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared, for targets of any magnitude."""
        y = np.asarray(y, float)
        y = y.reshape(len(y), -1)
        found = self.predict(X)
        found = found.reshape(len(found), -1)
        if found.shape != y.shape:
            raise ValueError(f"the targets have the shape {y.shape}, not {found.shape}")
        scale = binary_scale(y, 0)
        return float(r2_score(y / scale, found / scale, sample_weight=sample_weight))
