"""How the solver of products starts its terms, and how fast it changes each column's part of them.

A column moves in proportion to the size that it has reached. So each product settles on a few
columns, and columns of noise stay small.
"""

import math

import numpy as np

from tngraph.algorithms.supervised import pairs
from tngraph.algorithms.supervised.axes import Axis
from tngraph.algorithms.supervised.ensemble import terms_of
from tngraph.algorithms.supervised.losses import Objective
from tngraph.algorithms.supervised.priors import prior_of
from tngraph.linalg import lookups

Members = list[lookups.Terms]
_LOGIT = 2.5  # a usual size of a classifier's scores, where a regressor's is 1
# The lengths of a step, over all the columns together.
_SUMS_RATE, _LATER_SUMS_RATE, _PRODUCTS_RATE, _READOUT_RATE = 0.02, 0.01, 0.065, 0.01
_BIAS_RATE = 0.02
_FIRST_PRODUCTS, _FIRST_READOUT = 0.6, 0.5  # their sizes at the start
_ROUGHNESS = 4.0  # the weight of the prior's walk beside its line, once there are products
_DETAIL = 2.0  # the weight of the states' own values, for each state, if they explain everything
# The least relevance of a column: to the sums, to new products, to all products, and to one.
_SUMS_FLOOR, _FIRST_FLOOR, _PRODUCTS_FLOOR, _OWN_FLOOR = 0.05, 0.15, 0.1, 0.05
_FEW_COLUMNS = 15  # past which the floors fall, or many columns of noise would outweigh the rest
_TELLING_GAIN = 0.05  # a share of the loss: an additive model that gains less ranks no columns


class Scheduler:
    def __init__(
        self,
        axes: list[Axis],
        contrasts: np.ndarray,
        everyone: Objective,
        random: np.random.Generator,
    ) -> None:
        self.prior, self.contrasts, self.random = prior_of(axes, everyone.total), contrasts, random
        self.sizes = np.array([axis.unknown + 1 for axis in axes])
        self.starts = np.cumsum([0, *self.sizes], dtype=np.int64)
        self.sums, self.products = slice(contrasts.shape[1]), slice(contrasts.shape[1], None)
        self.unit = _LOGIT if everyone.heads else 1.0
        self.floor_scale = min(math.sqrt(_FEW_COLUMNS / len(axes)), 1)
        details = np.array([axis.detail * axis.unknown for axis in axes])
        self.own_weights = np.maximum(_DETAIL * details, 1, dtype=np.float32)[:, None]
        """Among many states, each one's own value would be learned too late."""
        self.ranking: np.ndarray | None = None

    def rank_columns(
        self, members: Members, unexplained: float, places: np.ndarray, errors: np.ndarray
    ) -> None:
        """For new products: by their sizes in the additive members, and by those members' errors
        at some places. `unexplained` is the members' loss, as a share of a constant's."""
        trust = min((1 - unexplained) / _TELLING_GAIN, 1)
        lines = self.prior.line.take(places.round().astype(np.intp) + self.starts[:-1])
        paired = pairs.strengths(lines, errors)[:, None]
        relevance = np.maximum(trust * self._relevance(members, self.sums), paired)
        floor = max(1 - relevance.max(), _FIRST_FLOOR * self.floor_scale)
        self.ranking = np.maximum(relevance, floor)

    def with_products(self, members: Members, counts: list[int]) -> Members:
        """Each with so many random products."""
        assert self.ranking is not None
        sums, sizes = self.contrasts.shape[1], self.sizes
        amplitudes = _FIRST_PRODUCTS * _unit(self.ranking)
        is_category = ((self.prior.knots == 0).repeat(sizes) & (self.prior.shares > 0))[:, None]
        shape, grown = (len(sizes), max(counts)), []
        for terms, count in zip(members, counts, strict=True):
            slopes = self.random.normal(size=shape).repeat(sizes, 0)
            effects = self.random.normal(size=slopes.shape) * is_category
            effects -= self._means(effects).repeat(sizes, 0) * is_category
            table = (self.prior.line[:, None] * slopes + effects) * amplitudes.repeat(sizes, 0)
            readout = self.contrasts @ self.random.normal(size=(sums, shape[1]))
            readout *= _FIRST_READOUT * self.unit / math.sqrt(count + sums)
            readout[:, count:] = 0
            table = np.hstack([terms.table[:-1, self.sums], table])
            readout = np.hstack([self.contrasts, readout])
            grown.append(terms_of(table, readout, terms.bias, sums, self.starts))
        return grown

    def of_sums(self, members: Members, has_curves: bool, is_first: bool) -> np.ndarray:
        """The rates of members without products, as an array of (members, sites + 1, terms)."""
        rates = np.zeros((len(members), len(self.starts), members[0].table.shape[1]))
        relevance = np.maximum(np.sqrt(self._relevance(members, self.sums)), _SUMS_FLOOR)
        if is_first and not has_curves:  # the ridge has not seen the categories
            relevance = np.ones_like(relevance)
        rates[:, :-1, self.sums] = _SUMS_RATE * self.unit * _unit(relevance)
        return rates

    def of_products(self, members: Members, is_first: bool) -> np.ndarray:
        """The same with products."""
        rates = self.of_sums(members, has_curves=True, is_first=False)
        rates *= _LATER_SUMS_RATE / _SUMS_RATE
        shared = self.ranking if is_first else None
        if shared is None:
            shared = self._relevance(members, self.products)
            shared = np.maximum(shared, _PRODUCTS_FLOOR * self.floor_scale)
        for terms, own in zip(members, rates, strict=True):
            used = terms.readout[:, self.products].any(0)
            relevance = shared * np.maximum(
                self._sizes(terms.table[:-1, self.products] ** 2), _OWN_FLOOR
            )
            own[:-1, self.products] = _PRODUCTS_RATE * _unit(relevance) * used
            own[-1, self.products] = _READOUT_RATE * self.unit / math.sqrt(used.sum() + 1) * used
        return rates

    def schedule(
        self, rates: np.ndarray, has_curves: bool, has_products: bool, penalty: float
    ) -> lookups.Schedule:
        rates = rates.astype(np.float32)
        line, walk, own = np.ones((3, *rates[:-1].shape), np.float32)
        if has_products:
            walk[:] = own[:, self.sums] = _ROUGHNESS
        elif not has_curves:
            walk[:] = own[self.prior.knots > 0] = 0
        own[:, self.sums] *= self.own_weights
        decays = (1 / (1 + penalty * rates[:-1].astype(float))).astype(np.float32)
        return lookups.Schedule(line, walk, own, rates, decays, _BIAS_RATE * self.unit)

    def _relevance(self, members: Members, terms: slice) -> np.ndarray:
        """Of (sites, 1): their sizes in these terms of all the members together."""
        squares = [np.square(own.table[:-1, terms]).sum(1, keepdims=True) for own in members]
        return self._sizes(np.sum(squares, 0))

    def _sizes(self, squares: np.ndarray) -> np.ndarray:
        """Each site's root mean square, as a share of the largest."""
        sizes = np.sqrt(self._means(squares)) + 1e-9
        return sizes / sizes.max(0)  # type: ignore[no-any-return]

    def _means(self, values: np.ndarray) -> np.ndarray:
        """For each site, the mean over the training rows of what has a row for each state."""
        return np.add.reduceat(self.prior.shares[:, None] * values, self.starts[:-1])


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.linalg.norm(columns, axis=0)  # type: ignore[no-any-return]
