"""What the estimators on strings share: their alphabet, sample and scores."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from tngraph.algorithms.estimator import Estimator
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.spectral import counting, strings, unseen
from tngraph.algorithms.spectral.strings import Strings
from tngraph.algorithms.spectral.uniform import UniformMPS
from tngraph.algorithms.symbols import in_order

_MOST_SYMBOLS = 10_000


class Sample(NamedTuple):
    """Distinct strings, with the weights and counts of their `Observations`."""

    strings: Strings
    weights: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, strings: Strings, observed: Observations) -> "Sample":
        return cls(strings.take(observed.rows), observed.weights, observed.counts)


class StringModel(DensityMixin, Estimator):  # type: ignore[misc]
    """A string is text, or a sequence of any tokens."""

    automaton_: UniformMPS
    unseen_share_ = 0.0  # for files that lack it

    def score_samples(self, X: Iterable[Any]) -> np.ndarray:
        """Natural-log probabilities: finite, normalised, and independent of the batch.

        Args:
            X: strings, or a pandas column of them. A symbol that training never had is an error
                only if `alphabet` was given.

        Returns:
            One for each string, among the strings of every length.
        """
        check_is_fitted(self, "automaton_")
        return unseen.string_logs(X, self.alphabet_, self.unseen_share_, self._log_probabilities)

    def score(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-probability, by the weights, or by a mapping's values."""
        return counting.mean_score(self.score_samples(X), X, sample_weight)

    def _log_probabilities(self, batch: list[Any]) -> np.ndarray:
        """Among the strings on the model's alphabet."""
        raise NotImplementedError

    def _encoded(self, X: Iterable[Any], sample_weight: Any, random: np.random.Generator) -> Sample:
        """Sets the alphabet. Returns the strings that have weight."""
        sample_weight = counting.weights_of(X, sample_weight)
        if not (X := strings.listed(X)):
            raise ValueError("there are no strings")
        given = (
            strings.alphabet_of(chain.from_iterable(X)) if self.alphabet is None else self.alphabet
        )
        if not (alphabet := in_order(given)):
            raise ValueError("every string is empty, so there is no alphabet")
        if len(alphabet) > _MOST_SYMBOLS:
            raise ValueError(
                f"there are {len(alphabet):,} distinct symbols; at most {_MOST_SYMBOLS:,}"
            )
        self.alphabet_, encoded = alphabet, strings.encode(X, alphabet)
        sample = Sample.of(encoded, counting.tallied(encoded.codes(), sample_weight, random))
        repeats = np.repeat(sample.counts, sample.strings.lengths)
        share = unseen.estimated_share(sample.strings.symbols, repeats, sample.counts.sum())
        self.unseen_share_ = share if self.alphabet is None else 0.0
        return sample


def check_sampling(n_samples: int, length: int | None) -> None:
    for name, value in (("n_samples", n_samples), ("length", 0 if length is None else length)):
        if not hasattr(value, "__index__") or value < 0:
            raise ValueError(f"{name} must be an integer >= 0, not {value!r}")
