"""What every fitted distribution offers: scores, samples, imputation, marginals and a picture."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, checked_weights
from tngraph.algorithms.generative import columns
from tngraph.algorithms.generative.columns import Column

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LEAST_SMOOTHING = 1e-7


class Density(DensityMixin, Estimator):  # type: ignore[misc]
    """The distribution is that of `tree_`, mixed with the share `smoothing_` of one in which the
    columns are independent, so that no row is impossible. Site k of the tree is column k.

    Tables are arrays or DataFrames. NaN and None are missing values, except in `fit`.
    """

    power = 2
    """2 if `tree_` holds amplitudes, and 1 if probabilities."""
    tree_: tg.Tree

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @property
    def categories_(self) -> list[np.ndarray]:
        """Each column's values, by the tree's index for them."""
        return [column.values for column in self._columns]

    def score_samples(self, X: Any) -> np.ndarray:
        """Natural-log probabilities, with missing values summed out."""
        codes, table = self._codes(X)
        logs = np.logaddexp(*self._parts(codes))
        if any(column.continuous for column in self._columns):
            for column, values in zip(self._columns, columns.split(table)[1], strict=True):
                logs += column.log_density(values) if column.continuous else 0
        return logs  # type: ignore[no-any-return]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-probability."""
        logs = self.score_samples(X)
        return float(np.average(logs, weights=checked_weights(sample_weight, len(logs))))

    def sample(
        self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None
    ) -> Any:
        """Rows drawn exactly, given the values of any columns. They come as `fit`'s table did."""
        row = self._row(given or {})
        random = self._sampler(random_state)
        if self.power == 2 and np.isfinite(self._parts(row)[0][0]):
            known = {site: int(code) for site, code in enumerate(row[0]) if code >= 0}
            codes = self.tree_.sample(n_samples, known, random)
        else:
            codes = self._distribution().complete(row.repeat(n_samples, 0), random)
        self._redraw(codes, row.repeat(n_samples, 0), self._independent_share(row), random)
        drawn = [c.decode(values, random) for c, values in zip(self._columns, codes.T, strict=True)]
        for at, column in enumerate(self._columns):
            if column.continuous and row[0, at] >= 0:
                drawn[at][:] = (given or {})[column.name]
        return self._table(drawn)

    def impute(self, X: Any, draw: bool = False, random_state: Any = None) -> Any:
        """The table with each missing value replaced by its likeliest, given the row's known
        values; or with `draw`, with each row completed by an exact sample."""
        (known, table), random = self._codes(X), None
        codes, gaps = known.copy(), (known < 0).any(axis=1)
        if draw:
            random = self._sampler(random_state)
            codes = self._distribution().complete(known, random)
            self._redraw(codes, known, self._independent_share(known), random)
        else:
            codes[gaps] = np.stack(
                [chances.argmax(1) for chances in self._marginals(known[gaps])], 1
            )
        filled = [
            c.decode(values, random) for c, values in zip(self._columns, codes.T, strict=True)
        ]
        for at, values in enumerate(columns.split(table)[1]):
            if self._columns[at].continuous:
                filled[at][known[:, at] >= 0] = values[known[:, at] >= 0]
        return self._table(filled, getattr(X, "index", None) if hasattr(X, "iloc") else None)

    def marginals(self, given: Mapping[Any, Any] | None = None) -> dict[Any, dict[Any, float]]:
        """For each column, the probability of each category, given the values of any columns."""
        found = self._marginals(self._row(given or {}))
        return {
            column.name: dict(
                zip(
                    column.decode(np.arange(column.size)).tolist(), chances[0].tolist(), strict=True
                )
            )
            for column, chances in zip(self._columns, found, strict=True)
        }

    def mutual_information(self, X: Any = None) -> dict[frozenset[Any], float]:
        """For each bond, by the columns on one side of it: the mutual information across it, in
        nats, estimated on these rows or else on 2,000 of the model's own."""
        check_is_fitted(self)
        distribution = self._distribution()
        codes = distribution.sample(2000, 0) if X is None else self._codes(X, complete=True)[0]
        names: dict[Any, Any] = {site: column.name for site, column in enumerate(self._columns)}
        sides = (frozenset(map(names.get, side)) for side in self.tree_.splits())
        return dict(zip(sides, distribution.bond_information(codes).tolist(), strict=True))

    def draw(self, groups: Mapping[Any, Any] | None = None, axes: "Axes | None" = None) -> "Figure":
        """The tree, with columns coloured by `groups`, and bonds by mutual information."""
        weights = list(self.mutual_information().values())
        names = {site: column.name for site, column in enumerate(self._columns)}
        return self.tree_.rename(names).draw(axes, groups, weights, "mutual information (nats)")

    # Tables and codes

    @property
    def _columns(self) -> list[Column]:
        check_is_fitted(self, "_layout")
        return [Column(*fields) for fields in self._layout]

    def _checked(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "iloc") and X.ndim == 2:
            if 0 in X.shape:
                raise ValueError(f"the table is empty: it has {len(X)} rows of {list(X.columns)}")
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, object)  # or numbers and NaN beside strings would become strings
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)

    def _first_codes(self, X: Any, continuous: bool = False) -> np.ndarray:
        """Learn the columns, and encode them."""
        self.__dict__.pop("tree_", None)
        table = self._checked(X, reset=True)
        self._layout: list[Any] = list(
            map(tuple, columns.learn(table, self.categories, continuous))
        )
        self._frame = hasattr(table, "iloc")
        return self._codes(X, complete=True)[0]

    def _codes(self, X: Any, complete: bool = False) -> tuple[np.ndarray, Any]:
        known, table = self._columns, self._checked(X, reset=False)
        dtype = np.min_scalar_type(-max(column.size for column in known) - 1)
        codes = np.empty(table.shape, dtype, "F")
        for column, values, own in zip(known, columns.split(table)[1], codes.T, strict=True):
            own[:] = column.encode(values)
            if complete and own.min() < 0:
                raise ValueError(
                    f"column {column.name!r} has a missing value (NaN) in row {own.argmin()}"
                )
        return codes, table

    def _row(self, given: Mapping[Any, Any]) -> np.ndarray:
        known = {column.name: column for column in self._columns}
        if unknown := given.keys() - known.keys():
            raise ValueError(f"there is no column {unknown.pop()!r}")
        cells = (np.fromiter([given.get(name)], object) for name in known)
        return np.array(
            [[c.encode(cell)[0] for c, cell in zip(known.values(), cells, strict=True)]]
        )

    def _table(self, values: list[np.ndarray], index: Any = None) -> Any:
        if self._frame:
            import pandas

            return pandas.DataFrame(
                dict(zip([c.name for c in self._columns], values, strict=True)), index
            )
        mixed = len({column.dtype.kind in "biuf" for column in values}) > 1
        return np.stack([column.astype(object) for column in values] if mixed else values, 1)

    # The mixture

    def _distribution(self) -> tg.Distribution:
        return tg.Distribution(self.tree_, self.power)

    def _count(self, codes: np.ndarray, weights: np.ndarray) -> None:
        """Fit the independent distribution, with half a row more in each category."""
        weights = weights * (len(weights) / weights.sum())
        counts = (
            np.bincount(own, weights, c.size) + 0.5
            for c, own in zip(self._columns, codes.T, strict=True)
        )
        self._alone: Any = [count / count.sum() for count in counts]
        self.smoothing_ = LEAST_SMOOTHING

    def _parts(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each row and of its coming from the tree; and from the other."""
        check_is_fitted(self, "tree_")
        alone = sum(
            np.log([*chances, 1])[own] for chances, own in zip(self._alone, codes.T, strict=True)
        )
        logs = self._distribution().log_probabilities(codes)
        return logs + np.log1p(-self.smoothing_), alone + np.log(self.smoothing_)

    def _independent_share(self, codes: np.ndarray) -> np.ndarray:
        parts = self._parts(codes)
        return np.exp(parts[1] - np.logaddexp(*parts))  # type: ignore[no-any-return]

    def _redraw(
        self, codes: np.ndarray, known: np.ndarray, share: np.ndarray, random: np.random.Generator
    ) -> None:
        if len(rows := np.flatnonzero(random.random(len(codes)) < share)):
            drawn = np.stack([random.choice(len(p), len(rows), p=p) for p in self._alone], 1)
            codes[rows] = np.where(known[rows] < 0, drawn, known[rows])

    def _marginals(self, codes: np.ndarray) -> list[np.ndarray]:
        share = self._independent_share(codes)[:, None]
        found = self._distribution().marginals(codes)
        return [
            np.where(codes[:, [site]] < 0, (1 - share) * found[site] + share * alone, found[site])
            for site, alone in enumerate(self._alone)
        ]

    def _topology(
        self, codes: np.ndarray, weights: np.ndarray, random: np.random.Generator
    ) -> tg.Topology:
        if isinstance(self.topology, str) and self.topology == "data":
            return tg.topologies.from_data(codes, weights)
        names = [column.name for column in self._columns]
        shape = tg.topologies.resolve(self.topology, names, random)
        return shape.rename({name: site for site, name in enumerate(names)})
