"""What every fitted distribution offers: scores, samples, imputation, marginals and a picture."""

import operator
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import DensityMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, checked_weights
from tngraph.algorithms.generative import rows as training_rows
from tngraph.algorithms.generative.conditions import Conditions, Given
from tngraph.algorithms.generative.imputation import best_guesses, continuous_values
from tngraph.algorithms.generative.linear import Gaussian
from tngraph.algorithms.generative.migration import migrated
from tngraph.algorithms.generative.mixture import LEAST_SHARE, Mixture
from tngraph.algorithms.generative.weights import weighed
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.tables import reading, writing
from tngraph.algorithms.tables.schema import Codes, Schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Seed = int | np.random.Generator | np.random.RandomState | None
_HIDDEN_FIELDS = "parents", "holders", "transitions", "emissions"
# Apart from the estimators, which scikit-learn does not allow a query to change.
_mixtures: WeakKeyDictionary[object, tuple[tuple[object, ...], Mixture]] = WeakKeyDictionary()


class Density(DensityMixin, OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """The distribution is that of `tree_`, mixed with the share `smoothing_` of the hidden Markov
    tree `hidden_`, so that no row is impossible. Site k of each is column k.

    Tables are arrays or DataFrames. NaN, None, NaT and NA are missing values.
    """

    power = 2
    """2 if `tree_` holds amplitudes, and 1 if probabilities."""
    tree_: tg.Tree
    hidden_: tg.HiddenTree
    smoothing_: float
    _schema: Schema
    _gaussian: Gaussian | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    @property
    def categories_(self) -> list[np.ndarray]:
        """Each column's values, by the tree's index for them; for a range, its middle."""
        check_is_fitted(self)
        return [column.states for column in self._schema.columns]

    def score_samples(self, X: tg.Array) -> np.ndarray:
        """Each row's natural-log probability, with missing values summed out.

        In a continuous column it is a density, except at a spike, which has a probability.
        """
        codes = self._encoded(X, shares=True)
        return np.asarray(self._mixture().log_probabilities(codes.cells) + codes.log_shares)

    def score(self, X: tg.Array, y: None = None, sample_weight: tg.Array = None) -> float:
        """The mean of `score_samples`."""
        logs = self.score_samples(X)
        return float(np.average(logs, weights=checked_weights(sample_weight, len(logs))))

    def sample(
        self, n_samples: int | None = None, given: Given = None, random_state: Seed = None
    ) -> tg.Array:
        """Rows drawn exactly, in a table like that of `fit`.

        Args:
            n_samples: by default 1, or one for each row of conditions.
            given: for any columns, a value; a set of values; or a range, as a `slice` that holds
                both its ends or as a pandas `Interval`. A list, array or Series has a condition
                for each row, as has a DataFrame in place of the mapping. A missing value is none.
        """
        check_is_fitted(self)
        conditions, random = Conditions(self._schema, given), self._sampler(random_state)
        count = len(conditions.rows) if n_samples is None else n_samples
        if not hasattr(count, "__index__") or count < 0:
            raise ValueError(f"the number of samples must be an integer >= 0, not {count!r}")
        if conditions.by_row and count != len(conditions.rows):
            raise ValueError(
                f"there are conditions for {len(conditions.rows)} rows, not for {count}: "
                "a list has a value for each row, and a set names values for all"
            )
        mixture = self._mixture(conditions.sets)
        if (conditions.rows < 0).all():
            cells = mixture.sample(count, random)
        else:
            cells = mixture.complete(conditions.rows, random, count // len(conditions.rows))
        values = [conditions.decode(site, own, random) for site, own in enumerate(cells.T)]
        return self._schema.table(values, conditions.index)

    def impute(self, X: tg.Array, draw: bool = False, random_state: Seed = None) -> tg.Array:
        """A copy of the table, with its missing values filled in given each row's known ones.

        Categories get their jointly likeliest values, and continuous columns then get their
        means, or a spike that is likelier than not. With `draw`, each row is completed by an
        exact sample instead.
        """
        check_is_fitted(self)
        table, columns = reading.checked(self, X, reset=False), self._schema.columns
        cells, missing, _ = codes = self._schema.encode(table)
        if draw:
            random, gaps = self._sampler(random_state), np.flatnonzero((cells < 0).any(1))
            cells[gaps] = self._mixture().complete(cells[gaps], random)
            values = {s: columns[s].decode(cells[rows, s], random) for s, rows in missing.items()}
        else:
            values = best_guesses(self._schema, self._mixture(), self._gaussian, table, codes)
        fillings = {site: writing.Filling(missing[site], own) for site, own in values.items()}
        return writing.filled(table, columns, fillings)

    def transform(self, X: tg.Array) -> tg.Array:
        """`impute`, as a step of a pipeline."""
        return self.impute(X)

    def marginals(self, given: Given = None) -> dict[Hashable, dict[Hashable, Any]]:
        """For each column, the probability of each of its `categories_`, `given` what `sample`
        takes. If the conditions differ by row, each probability is an array over the rows."""
        check_is_fitted(self)
        conditions = Conditions(self._schema, given)
        mixture, rows = self._mixture(conditions.sets), conditions.rows
        unknown, found = mixture.is_unknown(rows), mixture.conditionals(rows).chances
        result = {}
        for site, column in enumerate(self._schema.columns):
            chances = (np.arange(column.size) == rows[:, [site]]).astype(float)
            chances[unknown[:, site]] = found[site]
            each = chances.T if conditions.by_row else chances[0].tolist()
            result[column.name] = dict(zip(column.states.tolist(), each, strict=True))
        return result

    def mutual_information(self, X: tg.Array = None) -> dict[frozenset[Hashable], float]:
        """For each bond of `tree_`, by the columns on one side of it: the mutual information across
        it, in nats, estimated on these rows or else on 2,000 of the tree's own."""
        check_is_fitted(self)
        distribution = tg.Distribution(self.tree_, self.power)
        if X is None:
            cells = distribution.sample(2000, 0)
        elif (cells := self._encoded(X).cells).min() < 0:
            cells = self._mixture().complete(cells, np.random.default_rng(0))
        names: dict[Hashable, Hashable] = dict(enumerate(self._schema.names))
        sides = (frozenset(names[site] for site in side) for side in self.tree_.splits())
        return dict(zip(sides, distribution.bond_information(cells).tolist(), strict=True))

    def draw(
        self, groups: Mapping[Hashable, Hashable] | None = None, axes: "Axes | None" = None
    ) -> "Figure":
        """`tree_`, with columns coloured by `groups`, and bonds by mutual information."""
        weights = list(self.mutual_information().values())
        names = dict(enumerate(self._schema.names))
        return self.tree_.rename(names).draw(axes, groups, weights, "mutual information (nats)")

    def _mixture(self, sets: Mapping[int, np.ndarray] | None = None) -> Mixture:
        """The last one is kept, with the tables that it has made, while the model is the same."""
        parts = self.tree_, self.power, self.hidden_, self.smoothing_
        if sets:
            return Mixture(*parts, sets)
        sources = (*self.tree_.tensors, *parts)
        kept_sources, mixture = _mixtures.get(self, ((), None))
        is_same = len(sources) == len(kept_sources) and all(
            map(operator.is_, sources, kept_sources)
        )
        if mixture is None or not is_same:
            _mixtures[self] = sources, (mixture := Mixture(*parts))
        return mixture

    def _encoded(self, X: tg.Array, shares: bool = False) -> Codes:
        check_is_fitted(self)
        return self._schema.encode(reading.checked(self, X, reset=False), shares)

    # For the fits

    def _observed(
        self, X: tg.Array, sample_weight: tg.Array, schema: Schema | None
    ) -> tuple[np.ndarray, Observations]:
        """A training table's cells and weights. Without a `schema` to keep, it sets the columns."""
        is_fresh = schema is None or schema is not getattr(self, "_schema", None)
        table = reading.checked(self, X, reset=is_fresh)
        observed, weights = Observations.of(None, len(table)), None
        if sample_weight is not None:
            observed = weighed(table, sample_weight, self.categories)
            weights = observed.dense(len(table))
        if schema is None:
            self._schema = Schema.learn(table, weights, self.categories)
            self._mix_with_independent()
        else:
            schema.require_alike(table)
            self._schema = schema
        if is_fresh:
            self.__dict__.pop("tree_", None)
            values = continuous_values(self._schema, table)
            self._gaussian = Gaussian.learn(values, observed.dense(len(table)))
        return self._schema.encode(table).cells, observed

    def _set(self, **attributes: object) -> None:
        """In one step, so that Ctrl-C never leaves parts of two models."""
        self.__dict__.update(attributes)

    def _independent(self) -> tg.HiddenTree:
        return tg.HiddenTree.independent(list(map(training_rows.chances, self._schema.columns)))

    def _mix_with_independent(self) -> None:
        self._set(hidden_=self._independent(), smoothing_=LEAST_SHARE)

    def _shape_of(
        self, topology: object, rows: training_rows.Rows, random: np.random.Generator
    ) -> tg.Topology:
        if isinstance(topology, str) and topology == "data":
            codes, weights, _ = training_rows.surveyed(rows, self._schema.columns, random)
            return tg.topologies.from_data(codes, weights)
        names = self._schema.names
        shape = tg.topologies.resolve(topology, names, random)
        return shape.rename({name: site for site, name in enumerate(names)})

    # Files

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        if "hidden_" in fields:
            fields["hidden_"] = {name: getattr(self.hidden_, name) for name in _HIDDEN_FIELDS}
        return fields

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        if "_layout" in fields:
            fields = migrated(fields)
        elif "hidden_" in fields:
            fields = {**fields, "hidden_": tg.HiddenTree(**fields["hidden_"])}
        return super()._from_fields(fields)
