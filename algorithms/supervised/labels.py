"""A classifier's columns of labels: their classes, and the weights of those."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Number

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

ClassWeight = str | Mapping[Hashable, float] | Sequence[Mapping[Hashable, float]] | None


def columns(y: np.ndarray) -> list[np.ndarray]:
    return [column_or_1d(y, warn=True)] if y.ndim == 1 or y.shape[1] == 1 else list(y.T)


def classes(given: list[np.ndarray]) -> list[np.ndarray]:
    """Sorted, for each column. Among several columns, one of zeros and ones always has both."""
    found = []
    for column in given:
        if column.dtype.kind == "O":  # NumPy would sort all the rows, with Python's comparisons
            distinct = set(column.tolist())
            if None in distinct:
                raise ValueError("y has missing labels: drop those rows")
            texts = sum(isinstance(label, str) for label in distinct)
            if 0 < texts < len(distinct):
                raise ValueError("y mixes strings with other labels: make them all strings")
            if all(isinstance(label, Number | np.bool_) for label in distinct):
                check_classification_targets(column := np.array(list(distinct)))
            else:  # such as strings, intervals or dates
                column = np.fromiter(distinct, object, len(distinct))
        else:
            check_classification_targets(column)
        own = np.unique(column)
        if len(given) > 1 and own.dtype.kind in "biuf" and set(own) <= {0, 1}:
            own = np.array([0, 1], own.dtype)
        found.append(own)
    if all(len(own) < 2 for own in found):
        raise ValueError(f"a classifier needs 2 classes, but got 1 class: {given[0][0]!r}")
    return found


def codes(given: list[np.ndarray], known: list[np.ndarray]) -> list[np.ndarray]:
    """Each label's place among its column's classes."""
    if len(given) != len(known):
        raise ValueError(f"a warm start cannot change y's {len(known)} columns to {len(given)}")
    found = []
    for column, own in zip(given, known, strict=True):
        places = {label: at for at, label in enumerate(own.tolist())}
        try:
            found.append(np.fromiter(map(places.__getitem__, column.tolist()), int, len(column)))
        except KeyError as error:
            raise ValueError(f"a warm start cannot add the class {error}") from None
    return found


def emphasis(
    class_weight: ClassWeight, known: list[np.ndarray], given: list[np.ndarray], weights: np.ndarray
) -> np.ndarray | None:
    """For each row, the product of its classes' weights. `given` are the codes."""
    if class_weight is None:
        return None
    is_one = isinstance(class_weight, str | Mapping)
    rules = [class_weight] * len(known) if is_one else list(class_weight)
    if len(rules) != len(known):
        raise ValueError(f"class_weight has {len(rules)} mappings, for {len(known)} columns of y")
    found = np.ones(len(weights))
    for rule, own, column in zip(rules, known, given, strict=True):
        if isinstance(rule, Mapping):
            each = np.array([rule.get(label, 1.0) for label in own.tolist()], float)
            # A fold may lack a class. But if a class also lacks a weight, a label was mistyped.
            if (unknown := rule.keys() - set(own.tolist())) and len(rule) - len(unknown) < len(own):
                raise ValueError(f"class_weight has the label {unknown.pop()!r}, which y lacks")
        elif rule == "balanced":
            totals = np.bincount(column, weights, len(own))
            each = weights.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        else:
            raise ValueError(f"class_weight must be 'balanced' or a mapping, not {rule!r}")
        found *= each[column]
    if not (np.isfinite(found).all() and found.min() >= 0 and found.any()):
        raise ValueError("class weights must be finite and >= 0, with some weight above zero")
    return found


def accuracy(found: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None) -> float:
    """The share of the rows whose labels all agree."""
    found, y = found.reshape(len(found), -1), y.reshape(len(y), -1)
    if found.shape != y.shape:
        raise ValueError(f"the labels have the shape {y.shape}, not {found.shape}")
    if isinstance(found.flat[0], str) != isinstance(y.flat[0], str):
        raise ValueError(
            f"the labels are like {y.flat[0]!r}, but the classes like {found.flat[0]!r}"
        )
    return float(np.average((found == y).all(1), weights=sample_weight))
