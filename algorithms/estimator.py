"""What the scikit-learn estimators share: seeds, held-out rows and files."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

import tngraph as tg

_KINDS: dict[str, Any] = {}


class Estimator(BaseEstimator):  # type: ignore[misc]
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _KINDS[cls.__name__] = cls

    def _generator(self, random_state: Any = None) -> np.random.Generator:
        state = self.random_state if random_state is None else random_state
        if state is None or isinstance(state, np.random.Generator):
            return np.random.default_rng(state)
        return np.random.default_rng(check_random_state(state).randint(2**31))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and the fit, without pickle. A callback or start is left out."""
        check_is_fitted(self)
        tg.save(_plain("model", self), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """What `save` wrote, with its arrays on NumPy."""
        if not isinstance(model := _restored(tg.load(path)), cls):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a {cls.__name__}")
        return model


def _plain(name: str, value: Any) -> Any:
    """A fit is whole without its callback, back end, start, generator and networkx topology."""
    generator = isinstance(value, np.random.RandomState | np.random.Generator)
    if name in ("callback", "backend", "start") or generator or hasattr(value, "adj"):
        return None
    if isinstance(value, Estimator):
        state = {key: _plain(key, part) for key, part in vars(value).items()}
        return {"estimator": type(value).__name__, "state": state}
    if callable(value):
        raise TypeError(f"{name} is a function, and a file holds no code: save tree_ with tg.save")
    return value


def _restored(value: Any) -> Any:
    if not isinstance(value, dict) or value.keys() != {"estimator", "state"}:
        return value
    if value["estimator"] not in _KINDS:
        raise ValueError(f"the file holds a {value['estimator']}: load it with that class")
    model = _KINDS[value["estimator"]]()
    vars(model).update({key: _restored(part) for key, part in value["state"].items()})
    return model


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample weights must be finite and >= 0, with some weight above zero")
    return weights


def held_out(rows: int, share: float, random: np.random.Generator) -> np.ndarray:
    """A mask of rows to validate on, which leaves some on each side."""
    if not 0 < share < 1 or rows < 2:
        raise ValueError(f"cannot hold out a share {share} of {rows} rows, with 1 sample a side")
    return random.permutation(rows) < min(max(round(share * rows), 1), rows - 1)
