"""The model that the solver of products fits: a mean of sums of products, one for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved
from tngraph.algorithms.supervised.hats import Tabular
from tngraph.algorithms.supervised.weights import LABEL
from tngraph.linalg import lookups

_LEAST_SHARE = 0.01  # of a blend, under which products are not worth their time


@dataclass(eq=False, repr=False)
class Ensemble(Saved):
    """A chain whose bonds carry a constant, the sums, and each product, which never mix.

    Its tensors are nearly diagonal, so only their diagonals are kept.
    """

    tables: np.ndarray
    """With a first axis for the members, as have the next two. See `lookups.Terms`."""
    readouts: np.ndarray
    biases: np.ndarray
    starts: np.ndarray
    sums: int
    """How many of the first terms are sums. The members read them out alike."""

    @classmethod
    def of(cls, members: Sequence[lookups.Terms]) -> Self:
        tables = np.array([terms.table[:-1] for terms in members])
        readouts = np.array([terms.readout for terms in members])
        biases = np.array([terms.bias for terms in members])
        sums = int((members[0].couplings == 0).sum())
        return cls(tables, readouts, biases, members[0].starts, sums)

    @classmethod
    def blend(cls, models: Sequence["Ensemble"], shares: np.ndarray, base: np.ndarray) -> Self:
        """Whose scores are `base`, plus these shares of the models' distances from it. The shares
        are of (models, outputs), and alike for outputs that have a sum in common.

        There is room for the products of only one, so the others with products give it their share.
        """
        pairs = list(zip(models, shares, strict=True))
        with_products = [pair for pair in pairs if pair[0].products]
        pairs = [pair for pair in pairs if not pair[0].products]
        if with_products:
            best, _ = max(with_products, key=lambda pair: pair[1].sum())
            pairs.append((best, sum(share for _, share in with_products)))
        last, share = pairs[-1]
        tables, readouts, sums = last.tables.copy(), last.readouts.copy(), last.sums
        outputs = readers(readouts[0, :, :sums])
        tables[..., :sums] = sum(own[outputs] * model.tables[..., :sums] for model, own in pairs)
        readouts[..., sums:] *= np.where(share > _LEAST_SHARE, share, 0)[:, None]
        biases = base + sum(share * (model.biases - base) for model, share in pairs)
        return cls(tables, readouts, biases, last.starts, sums)

    def members(self) -> list[lookups.Terms]:
        parts = zip(self.tables, self.readouts, self.biases, strict=True)
        return [terms_of(table, out, bias, self.sums, self.starts) for table, out, bias in parts]

    @cached_property
    def terms(self) -> lookups.Terms:
        """Of all the members as one."""
        tables = [self.tables[..., : self.sums].mean(0)]
        readouts = [self.readouts[0, :, : self.sums]]
        for table, readout in zip(self.tables, self.readouts, strict=True):
            used = self.sums + np.flatnonzero(readout[:, self.sums :].any(0))
            tables.append(table[:, used])
            readouts.append(readout[:, used] / len(self.tables))
        bias = self.biases.mean(0)
        return terms_of(np.hstack(tables), np.hstack(readouts), bias, self.sums, self.starts)

    @cached_property
    def products(self) -> int:
        """Of all the members."""
        return int(self.readouts[..., self.sums :].any(1).sum())

    @property
    def max_bond(self) -> int:
        return 1 + self.sums + self.products

    def scores(self, places: np.ndarray) -> np.ndarray:
        """Of (outputs, samples)."""
        return lookups.evaluate(self.terms, places).T.astype(float, order="C")

    def tree(self, features: Tabular) -> tg.Tree:
        """With the label on its last node."""
        table, readout, bias, couplings, starts = self.terms
        bond, converters = self.max_bond, features.converters()
        terms, each = slice(bond - 1), np.arange(1, bond)
        closing = np.column_stack([bias, readout[:, terms]]).T
        legs: list[Any] = [*(tg.Bond() for _ in starts[1:]), LABEL]
        tensors = []
        for site, (first, stop) in enumerate(pairwise(starts)):
            size = stop - first  # the rest of the site is padding, whose pages stay untouched
            found = converters[site, :size, : size - 1] @ table[first : stop - 1, terms]
            core = np.zeros((converters.shape[1], bond, bond))
            core[0] = np.eye(bond)
            core[:size, 0, 1:] = found
            core[:size, each, each] += couplings[:, terms] * found
            if legs[site + 1] == LABEL:
                core = core @ closing
            if site:
                tensors.append(tg.Tensor(core, (site, legs[site], legs[site + 1])))
            else:
                tensors.append(tg.Tensor(core[:, 0].copy(), (site, legs[1])))
        return tg.Tree(tensors, (*range(len(tensors)), LABEL), len(tensors) - 1)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle's arrays may come back read-only, which the loops do not take."""
        return self._fields()


def readers(contrasts: np.ndarray) -> np.ndarray:
    """For each sum, an output that reads it."""
    return abs(contrasts).argmax(0)  # type: ignore[no-any-return]


def terms_of(
    table: np.ndarray, readout: np.ndarray, bias: np.ndarray, sums: int, starts: np.ndarray
) -> lookups.Terms:
    """In which the first terms are sums. They are copied, and padded as the loops need."""
    states, count = table.shape
    width = count + -count % lookups.LANES
    shapes = (states + 1, width), (len(bias), width), len(bias), (1, width)
    terms = lookups.Terms._make([*(np.zeros(shape, np.float32) for shape in shapes), starts]).copy()
    terms.table[:-1, :count], terms.readout[:, :count], terms.bias[:] = table, readout, bias
    terms.couplings[:, sums:] = 1
    return terms
