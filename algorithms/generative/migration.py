"""The fields of a density model that version 0.2.0 saved, as today's."""

from collections.abc import Hashable
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.tables.categories import Categories
from tngraph.algorithms.tables.columns import Column
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Schema

_ROWS = 1e15  # of which those models kept only the frequencies: so many that no prior moves them


def migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """Such a model was mixed with independent columns, and had no reserved share."""
    fields = dict(fields)
    layout, marginals = fields.pop("_layout"), fields.pop("_alone")
    columns: list[Column] = [
        (_continuous if continuous else _categorical)(name, values, chances * _ROWS)
        for (name, values, continuous), chances in zip(layout, marginals, strict=True)
    ]
    fields["_schema"] = Schema(columns, fields.pop("_frame"))
    fields["_gaussian"] = None
    fields["hidden_"] = tg.HiddenTree.independent(marginals)
    if "_least_weight" in fields:  # a sketch
        fields["_observations"] = fields["_counts"][0].sum() / fields.pop("_least_weight")
        bins = fields.pop("_bins")
        fields["_groups"] = [bins.get(at, np.arange(c.size)) for at, c in enumerate(columns)]
        fields["_sizes"] = [16 if at in bins else c.size for at, c in enumerate(columns)]
        fields["_set_aside"] = None
        fields.setdefault("history_", [])
    return fields


def _categorical(name: Hashable, values: np.ndarray, counts: np.ndarray) -> Column:
    if values.dtype.kind in "mM":  # finer units would become bare integers
        values = values.astype(f"{values.dtype.kind}8[us]")
    cells, shares = np.arange(len(values)), np.ones(len(values))
    return Categories(name, str(values.dtype), counts, values.tolist(), cells, shares, 0.0)


def _continuous(name: Hashable, edges: np.ndarray, counts: np.ndarray) -> Column:
    """Equal cells that hold their upper edges, of which the outer two are exponential tails."""
    inner = np.nextafter(edges[1:-1], np.inf)
    reserved = np.zeros((2, len(counts)))
    reserved[0, 0] = reserved[1, -1] = 1
    return Numbers(
        name,
        "float64",
        counts,
        low=np.append(inner[0], inner),
        high=np.append(inner, inner[-1]),
        reserved=reserved,
        tail_scales=np.full(len(counts), edges[1] - edges[0]),
        tail_shape=0.0,
        least=float(edges[0]),
        most=float(edges[-1]),
        step=0.0,
    )
