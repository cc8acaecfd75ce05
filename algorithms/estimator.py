"""What the scikit-learn estimators share: seeds, held-out rows, files and Ctrl-C."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

import tngraph as tg
from tngraph.algorithms.saving import Saved

Fit = TypeVar("Fit", bound=Callable[..., Any])


class Estimator(Saved, BaseEstimator):  # type: ignore[misc]
    def _generator(self, random_state: Any = None) -> np.random.Generator:
        state = self.random_state if random_state is None else random_state
        if state is None or isinstance(state, np.random.Generator):
            return np.random.default_rng(state)
        return np.random.default_rng(check_random_state(state).randint(2**31))

    def _sampler(self, random_state: Any) -> np.random.Generator:
        """Without a seed of its own, each call gives new samples."""
        return np.random.default_rng() if random_state is None else self._generator(random_state)

    def _record(self, run: tg.Iterations) -> Self:
        """Keep the run's history, and whether it converged."""
        self.history_, self.converged_ = run.history, run.converged
        return self

    def _fields(self) -> dict[str, Any]:
        """A fit is whole without its callback, back end, start, generator and networkx topology."""
        passing = np.random.RandomState | np.random.Generator
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("callback", "backend", "start")
            and not (isinstance(value, passing) or hasattr(value, "adj"))
        }

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        model = cls()
        model.__dict__.update(fields)
        return model


def atomic(fit: Fit) -> Fit:
    """For a `fit` that must never leave parts of two models. If it raises, the estimator is put
    back as it was, unless the exception is Ctrl-C with the estimator as its result so far.

    So the fit may replace attributes, but not change their values in place. It is
    also made repeatable.
    """
    repeatable_fit = tg.repeatable()(fit)

    @wraps(fit)
    def guarded(model: Estimator, *arguments: Any, **options: Any) -> Any:
        before = vars(model).copy()
        try:
            # The user's code, such as a feature map, may have been in a run of its own.
            with tg.Iterations.interruptible(lambda result: model if result is model else None):
                return repeatable_fit(model, *arguments, **options)
        except BaseException as error:
            if getattr(error, "result", None) is not model:
                model.__dict__ = before
            raise

    return cast(Fit, guarded)


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample weights must be finite and >= 0, with some weight above zero")
    return weights
