"""What the estimators on strings share: their alphabet, held-out strings and scores."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from tngraph.algorithms.estimator import Estimator, checked_weights, held_out
from tngraph.algorithms.spectral import strings, unseen
from tngraph.algorithms.spectral.strings import Strings
from tngraph.algorithms.spectral.uniform import UniformMPS
from tngraph.algorithms.symbols import in_order

_FEW_HELD_OUT, _MOST_HELD_OUT, _MOST_SYMBOLS = 50, 3000, 10_000
Sample = tuple[Strings, np.ndarray]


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

    def score(self, X: Iterable[Any], y: Any = None) -> float:
        """The mean log-probability."""
        return float(self.score_samples(X).mean())

    def _log_probabilities(self, batch: list[Any]) -> np.ndarray:
        """Among the strings on the model's alphabet."""
        raise NotImplementedError

    def _encoded(self, X: Iterable[Any], sample_weight: Any) -> Sample:
        """Sets the alphabet. Returns the strings that have weight."""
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
        self.alphabet_, weights = alphabet, checked_weights(sample_weight, len(X))
        encoded, weights = strings.encode(X, alphabet).take(weights > 0), weights[weights > 0]
        share = unseen.estimated_share(encoded.symbols, len(weights))
        self.unseen_share_ = share if self.alphabet is None else 0.0
        return encoded, weights / weights.min()


def split(rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows to train on, and of those to choose by. A lone row must serve for both."""
    if rows == 1:
        return np.ones(1, bool), np.ones(1, bool)
    share = min(max(0.1, _FEW_HELD_OUT / rows), 0.25, _MOST_HELD_OUT / rows)
    out = held_out(rows, share, random)
    return ~out, out


def check_sampling(n_samples: int, length: int | None) -> None:
    for name, value in (("n_samples", n_samples), ("length", 0 if length is None else length)):
        if not hasattr(value, "__index__") or value < 0:
            raise ValueError(f"{name} must be an integer >= 0, not {value!r}")
