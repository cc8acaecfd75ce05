"""What a density model's sample weights mean: counts, importance or exact probabilities."""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.observations import FEW_ROWS, Observations
from tngraph.algorithms.tables.schema import Declared, Schema

_EXACT = 2.0**60  # the observations that a table of probabilities is taken for
_TELLING_PAIRS = 10


def weighed(table: tg.Array, sample_weight: tg.Array, declared: Declared) -> Observations:
    """The weights of a table that lists each row once, as `value_counts` does, are frequencies."""
    observed = Observations.of(sample_weight, len(table))
    schema = Schema.learn(table, None, declared)
    cells = schema.encode(table).cells
    if len(np.unique(cells, axis=0)) < len(cells):
        return observed
    # Raw rows would have repeated by chance, even if the columns were independent.
    agreements = [((column.counts / len(cells)) ** 2).sum() for column in schema.columns]
    is_tabulated = math.comb(len(cells), 2) * math.prod(agreements) > _TELLING_PAIRS
    is_tabulated |= len(cells) == math.prod(schema.sizes)
    is_short = len(cells) <= FEW_ROWS and not any(column.continuous for column in schema.columns)
    if is_tabulated or is_short:
        observed = Observations.of(sample_weight, len(table), tabulated=True)
    if is_tabulated and observed.are_shares:
        return observed._replace(weights=observed.weights * _EXACT)
    return observed


def are_exact(observations: float) -> bool:
    """Then no new row is to be feared, and none need be held out."""
    return observations >= _EXACT / 2
