"""Columns of numbers, dates and durations."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.stats import genpareto

import tngraph as tg
from tngraph.algorithms.tables import cells
from tngraph.algorithms.tables.columns import MISSING, Column, Encoded, Range, code_dtype, novelty
from tngraph.algorithms.tables.forms import Form

_BELOW, _ABOVE = 0, 1
_NOVELTY_OF_BITS = 1e-13
_SINGLE = float(np.finfo(np.float32).eps)
_LARGEST = 1e300  # so that differences are in range


@dataclass(eq=False)
class Numbers(Column):
    """A value is uniform within its cell. Where the next cell does not touch, a cell also has a
    margin, which reaches half way there, and in which its reserved share falls off as a tail."""

    low: np.ndarray = field(repr=False)
    high: np.ndarray = field(repr=False)
    reserved: np.ndarray = field(repr=False)
    """Of (2, cells): each cell's share for its margin below, and for that above."""
    tail_scales: np.ndarray = field(repr=False)
    tail_shape: float
    """Of a generalised Pareto distribution: 0 for exponential tails, 1 for inverse squares."""
    least: float
    most: float
    step: float
    """What all values were multiples of, or 0. It rounds the results, and changes no score."""
    form: Form = field(default_factory=Form)

    @classmethod
    def learn(
        cls,
        name: Hashable,
        column: tg.Array,
        weights: np.ndarray | None,
        form: Form,
    ) -> Self:
        values, counts = _distinct(form.numbers(name, column), weights)
        if max(-values[0], values[-1]) > _LARGEST:
            raise ValueError(f"column {name!r} has numbers past {_LARGEST:g}: scale it")
        is_bit = len(values) <= 2 and set(values) <= {0, 1}
        if is_bit:  # which may have been constant by chance
            counts = np.bincount(values.astype(int), counts, 2)
            values = np.array([0.0, 1.0])
        low, high, first = cells.cut(values, counts)
        in_cells = np.add.reduceat(counts, first)
        outermost = np.array([counts[first], counts[np.append(first[1:], len(values)) - 1]])
        reaches = _reaches(low, high)
        # A value that many rows have hardly ever has an unseen one beside it.
        novel = (reaches > 0) * (_NOVELTY_OF_BITS if is_bit else novelty(outermost**2))
        scales = np.where(high > low, high - low, reaches.min(0))
        steps = [step for step in form.steps if not (values % step).any()]
        return cls(
            name,
            str(column.dtype),
            in_cells,
            low,
            high,
            novel / (np.maximum(in_cells, 1) + novel.sum(0)),
            np.where(np.isfinite(scales), scales, abs(low) + (low == 0)),
            1.0,
            float(values[0]),
            float(values[-1]),
            max(steps, default=0.0),
            form,
        )

    @cached_property
    def continuous(self) -> bool:
        return bool((self.high > self.low).any())

    @cached_property
    def centres(self) -> np.ndarray:
        return np.asarray(self.low + (self.high - self.low) / 2)

    def numbers(self, column: tg.Array) -> np.ndarray:
        """The values, with NaN where they are missing. Times are in seconds."""
        return self.form.numbers(self.name, column)

    @property
    def reserved_share(self) -> float:
        return float(np.average(self.reserved.sum(0), weights=self.counts))

    def novel(self, column: tg.Array) -> int:
        values = self.numbers(column)
        return int((self._distances(values, self.cell_of(values)) > 0).sum())

    def encode(self, column: tg.Array, shares: bool = False) -> Encoded:
        values = self.numbers(column)
        with np.errstate(invalid="ignore"):
            codes = values.astype(code_dtype(self.size))
        are_codes = self._are_codes and codes.min() >= 0 and codes.max() < self.size
        if are_codes and (codes == values).all():
            are_alike = not shares or np.ptp(self._log_inside) < 1e-12
            return Encoded(
                codes, None, self._log_inside[0] if are_alike else self._log_inside.take(codes)
            )
        codes = self.cell_of(values)
        missing = np.isnan(values)
        log_shares = np.where(missing, 0, self._log_shares(values, codes)) if shares else 0.0
        codes[missing] = MISSING
        return Encoded(codes, missing if missing.any() else None, log_shares)

    def cell_of(self, values: np.ndarray) -> np.ndarray:
        """The cell that holds each number, or is nearest to it."""
        if self.size > 8:
            return np.searchsorted(self._borders, values, "right").astype(code_dtype(self.size))
        codes = np.zeros(len(values), np.int8)
        for border in self._borders:  # faster than a search
            codes += values >= border
        return codes

    def decode(self, codes: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        if self.continuous:
            return super().decode(codes, random)
        atoms = self.shown(self.low)
        return codes if self._are_codes and atoms.dtype.kind == "i" else atoms.take(codes)

    def drawn(
        self,
        codes: np.ndarray,
        random: np.random.Generator | None = None,
        start: float = -np.inf,
        stop: float = np.inf,
    ) -> np.ndarray:
        """From the part of each cell that lies between `start` and `stop`."""
        low, high = self.low.clip(start, stop), self.high.clip(start, stop)
        within = 0.5 if random is None else random.random(len(codes))
        return self._rounded(low.take(codes) + (high - low).take(codes) * within)

    def plain(self, column: tg.Array) -> np.ndarray:
        return self.numbers(column).astype(float)

    def shown(self, plain: np.ndarray) -> np.ndarray:
        if "int" in self.dtype.lower() and abs(plain).max(initial=0) < 2**63:
            whole = plain.astype(int)
            return whole if (whole == plain).all() else plain
        return self.form.shown(plain)

    def restored(self, values: np.ndarray) -> np.ndarray:
        """Numbers as the user has them: within the training range, and rounded like its values."""
        return self.shown(self._rounded(values))

    def groups(self, most: int) -> np.ndarray:
        if self.size <= most:
            return np.arange(self.size)
        positions = cells.positions(self.counts + 0.5)
        return np.unique((positions * most).astype(int), return_inverse=True)[1]

    def limits(self, span: Range) -> tuple[float, float]:
        """The least and the greatest number that `restored` puts within the range."""
        ends = np.fromiter([span.start, span.stop], object)
        ends[[end in (np.inf, -np.inf) for end in ends]] = None
        numbers = self.numbers(ends)
        start, stop = np.where(np.isnan(numbers), [-np.inf, np.inf], numbers)
        start = start if span.holds_start else np.nextafter(start, np.inf)
        stop = stop if span.holds_stop else np.nextafter(stop, -np.inf)
        if start > self.most or stop < self.least:
            return np.inf, -np.inf
        if self.step:
            start = (np.ceil(start / self.step) - 0.5) * self.step
            stop = (np.floor(stop / self.step) + 0.4999) * self.step
        return float(start), float(stop)

    def overlaps(self, start: float, stop: float) -> np.ndarray:
        """The share of each cell that lies between two numbers."""
        lengths = np.minimum(self.high, stop) - np.maximum(self.low, start)
        widths = self.high - self.low
        return np.asarray(
            np.where(widths > 0, lengths.clip(0) / np.where(widths > 0, widths, 1), lengths >= 0)
        )

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        if self.step:
            values = np.floor(values / self.step + 0.5) * self.step
        return values.clip(self.least, self.most)

    @cached_property
    def _are_codes(self) -> bool:
        return not self.continuous and np.array_equal(self.low, np.arange(self.size))

    @cached_property
    def _borders(self) -> np.ndarray:
        """The least number of each cell but the first, with its margin."""
        borders = self.high[:-1] + (self.low[1:] - self.high[:-1]) / 2
        is_atom = self.low[:-1] == borders  # rounding has put the border on it
        return np.asarray(np.where(is_atom, np.nextafter(borders, np.inf), borders))

    @cached_property
    def _log_inside(self) -> np.ndarray:
        widths = self.high - self.low
        with np.errstate(divide="ignore"):  # a cell may be all tail
            return np.asarray(
                np.log1p(-self.reserved.sum(0)) - np.log(np.where(widths > 0, widths, 1))
            )

    def _distances(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """How far each value lies outside its cell."""
        distances = np.maximum(self.low.take(codes) - values, values - self.high.take(codes))
        # A fraction such as 0.1 is the same atom in single precision and in double.
        slack = _SINGLE * abs(self.low) * (self.low == self.high) * (not self.step)
        return np.where(distances > slack.take(codes), distances, 0.0)

    def _log_shares(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        logs: np.ndarray = self._log_inside.take(codes)
        distances = self._distances(values, codes)
        outside = np.flatnonzero((distances > 0) | (logs == -np.inf))
        if len(outside):
            cell, distances = codes[outside], distances[outside]
            is_below = (values[outside] <= self.low[cell]) & (self.reserved[_BELOW, cell] > 0)
            side = np.where(is_below, _BELOW, _ABOVE)
            tail = self.tail_shape, 0, self.tail_scales[cell]
            in_margin = genpareto.cdf(_reaches(self.low, self.high)[side, cell], *tail)
            logs[outside] = np.log(self.reserved[side, cell] / in_margin)
            logs[outside] += genpareto.logpdf(distances, *tail)
        return logs


def _distinct(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The values that occur, sorted, and their weights."""
    if values.dtype.kind != "f" and values.min() >= 0 and values.max() < 2**12:
        counts = np.bincount(values.astype(np.intp), weights)
        return np.flatnonzero(counts).astype(float), counts[counts > 0].astype(float)
    values = values.astype(float)
    present = ~np.isnan(values)
    if weights is None:
        distinct, counts = np.unique(values[present], return_counts=True)
        return distinct, counts.astype(float)
    distinct, places = np.unique(values[present], return_inverse=True)
    return distinct, np.bincount(places, weights[present])


def _reaches(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The widths of the margins below and above each cell."""
    halves = (low[1:] - high[:-1]) / 2
    return np.array([np.append(np.inf, halves), np.append(halves, np.inf)])
