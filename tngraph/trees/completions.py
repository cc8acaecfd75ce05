"""The likeliest completions of checked rows."""

import math
from typing import NamedTuple

import numpy as np

from tngraph.trees.kernels.layout import SEARCH, Task
from tngraph.trees.queries import signed_scores
from tngraph.trees.samples import chunks
from tngraph.trees.walks import Walks, by_rows, for_each

_EXACT = 512  # joint values, up to which none is overlooked
_BEAM = 8  # beyond that
_PROPOSALS = 4  # to rescore, for a signed tree
_ROUNDING = 1e-9  # in a log-probability


class Completions(NamedTuple):
    """Each row's likeliest completions, the best first."""

    rows: np.ndarray
    """Of (rows, count, sites). Where a row has fewer, the rest repeat its best."""
    log_probabilities: np.ndarray
    """Of (rows, count), and -inf for those repeats."""


class _Found(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray  # their log-probabilities given the row
    evidence: np.ndarray  # the row's own
    lost: np.ndarray  # the highest score that fell out of the beam


def likeliest(walks: Walks, table: np.ndarray, count: int, summed: np.ndarray) -> Completions:
    """Under a tree of amplitudes. `summed` has a flag for each column."""
    found = _search(walks, table, count, summed)
    return _with_repeats(found.rows, found.scores + found.evidence[:, None])


def signed_likeliest(
    walks: Walks, lockstep: Walks, table: np.ndarray, count: int, summed: np.ndarray
) -> Completions:
    """Under a tree of probabilities.

    Raised conditionals cannot look ahead to the known values, so a few sites' score is no useful
    bound. Whole rows are scored instead: all of them if they are few, or else a search's best.
    """
    opened = ((table < 0) | (table >= walks.sizes)) & ~summed
    log_joint = np.einsum("rc,c", opened, np.log(walks.sizes))
    joint = np.exp(log_joint.clip(None, math.log(_EXACT + 1))).round().astype(int)
    rows, logs = table[:, None].repeat(count, 1), np.full((len(table), count), -math.inf)
    for values in np.unique(joint).tolist():
        alike = np.flatnonzero(joint == values)
        each = values if values <= _EXACT else max(count, _PROPOSALS)
        for part in chunks(len(alike), each * table.shape[1], 2**20 // each):
            places = alike[part]
            if values <= _EXACT:
                tried = _enumerated(table[places], opened[places], walks.sizes, values)
                scores = np.zeros(tried.shape[:2])
            else:
                found = _search(walks, table[places], each, summed)
                tried, scores = found.rows, np.where(found.scores > -math.inf, 0.0, -math.inf)
            scores += signed_scores(lockstep, tried.reshape(-1, table.shape[1])).reshape(-1, each)
            scores += _log_weights(walks, table[places], tried, summed)
            best = np.arange(len(places))[:, None], np.argsort(-scores, 1, "stable")[:, :count]
            rows[places, :each], logs[places, :each] = tried[best], scores[best]
    return _with_repeats(rows, logs)


def _with_repeats(rows: np.ndarray, logs: np.ndarray) -> Completions:
    short, place = np.nonzero(logs == -math.inf)
    rows[short, place] = rows[short, 0]
    return Completions(rows, logs)


def _enumerated(table: np.ndarray, opened: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Every completion of rows that each have `count`."""
    tried, numbers = table[:, None].repeat(count, 1), np.tile(np.arange(count), (len(table), 1))
    for column in np.flatnonzero(opened.any(0)):
        rows = np.flatnonzero(opened[:, column])
        numbers[rows], tried[rows, :, column] = np.divmod(numbers[rows], sizes[column])
    return tried


def _log_weights(
    walks: Walks, table: np.ndarray, tried: np.ndarray, summed: np.ndarray
) -> np.ndarray:
    """Of the completions' values in the rows' sets."""
    logs = np.zeros(tried.shape[:2])
    for column, sets in enumerate(walks.sets):
        if len(sets) and not summed[column]:
            size = sets.shape[1]
            rows = np.flatnonzero(table[:, column] >= size)
            chosen = tried[rows, :, column].clip(0, size - 1)  # a search may leave a set
            with np.errstate(divide="ignore"):
                logs[rows] += np.log(sets[table[rows, column, None] - size, chosen])
    return logs


def _search(walks: Walks, table: np.ndarray, count: int, summed: np.ndarray) -> _Found:
    """A narrow beam, and then a wider one for the rows where that proves nothing.

    The probability of some settled sites bounds that of every completion of them. So a beam is
    exact if all that it lost was less likely than what it found, and a wider one need pursue only
    what is likelier.
    """
    found = _beam(walks, table, count, summed, count, -math.inf)
    unproved = np.flatnonzero((found.lost > found.scores[:, -1]) & (found.evidence > -math.inf))
    few = _log_joint_values(walks, table[unproved], summed) < math.log(_EXACT + 0.5)
    for places, width in ((unproved[few], _EXACT), (unproved[~few], _BEAM)):
        width = min(max(width, 2 * count), walks.widest_beam)
        if width > count and len(places):
            before = found.scores[places] - _ROUNDING
            wider = _beam(walks, table[places], count, summed, width, before[:, -1])
            # A wider beam can still lose what a narrower one kept.
            as_good = (wider.scores >= before).all(1)
            better = as_good | (wider.scores[:, 0] > before[:, 0] + 2 * _ROUNDING)
            found.rows[places[better]] = wider.rows[better]
            found.scores[places[better]] = wider.scores[better]
    return found


def _log_joint_values(walks: Walks, table: np.ndarray, summed: np.ndarray) -> np.ndarray:
    logs = np.zeros(len(table))
    for column in np.flatnonzero(~summed).tolist() if len(table) else ():
        sets = walks.sets[column]
        size = sets.shape[1]
        counts = np.concatenate([np.ones(size), np.count_nonzero(sets, 1).clip(1), [size]])
        logs += np.log(counts)[table[:, column]]
    return logs


def _beam(
    walks: Walks,
    table: np.ndarray,
    count: int,
    summed: np.ndarray,
    width: int,
    floors: np.ndarray | float,
) -> _Found:
    completions = np.empty((len(table), count, table.shape[1]), table.dtype)
    scores = np.full((len(table), count), -math.inf)
    scores[:, 0] = 0.0  # of a row with nothing to fill
    evidence, bounds = np.zeros(len(table)), np.full(len(table), floors)
    run = walks.rowwise(width)

    def search(_: int, block: slice) -> None:
        rows = by_rows(table[block])
        found = rows[:, None].repeat(count, 1)
        task = Task(SEARCH, rows, summed, logs=evidence[block], completions=found)
        run(task._replace(scores=scores[block], bounds=bounds[block]))
        completions[block] = found

    for_each(search, walks.blocks(len(table)))
    return _Found(completions, scores, evidence, bounds)
