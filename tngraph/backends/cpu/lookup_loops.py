"""The compiled loops of `lookups`. Importing this module imports Numba."""

import math
from typing import Any

import numpy as np

from tngraph.backends.cpu.lanes import inverse_root, load, splat, store, total
from tngraph.backends.cpu.lookups import LANES, Draws, Momenta, Prior, Samples, Schedule, Terms
from tngraph.support.jit import helper

_MEMORY, _LONG_MEMORY, _WARMING = 0.9, 0.99, 10
_TINY = 1e-12  # which keeps the momenta from becoming denormal, and slow
_LARGEST_SCORE = 30.0  # past which a sample is an outlier, and must not steer its batch
_RUN = 64  # values, whose searches overlap in time


def example(name: str) -> tuple[Any, ...]:
    vector, matrix = np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
    whole, double, given = np.zeros(1, np.int64), np.zeros(1), np.zeros(1)
    given.flags.writeable = False
    terms = Terms(matrix, matrix, vector, matrix, whole)
    if name == "locate":
        return given, double, double, 0.0, vector
    if name == "evaluate":
        return terms, matrix, matrix
    return (
        terms,
        terms,
        Momenta(matrix, matrix, vector, matrix, whole),
        Samples(matrix, matrix, whole),
        Draws(whole, 0, vector, whole),
        Prior(whole, vector, vector, vector, vector, vector),
        Schedule(matrix, matrix, matrix, matrix, matrix, 0.0),
        np.float32(0),
        vector,
        (matrix, matrix, matrix),
    )


def locate(
    values: np.ndarray, knots: np.ndarray, widths: np.ndarray, missing: float, places: np.ndarray
) -> None:
    found = np.empty(_RUN, np.uint64)
    for first in range(0, len(values), _RUN):
        run, out = values[first : first + _RUN], places[first : first + _RUN]
        found[:] = 0
        stride = np.uint64(len(knots) // 2)
        while stride:
            for at in range(len(run)):
                found[at] += stride * np.uint64(run[at] >= knots[found[at] + stride])
            stride >>= np.uint64(1)
        for at in range(len(run)):
            part = (run[at] - knots[found[at]]) / widths[found[at]]
            out[at] = found[at] + min(max(part, 0.0), 1.0) if part == part else missing


def evaluate(terms: Terms, places: np.ndarray, scores: np.ndarray) -> None:
    sites, width = places.shape[1], terms.table.shape[1]
    states, parts = np.empty(sites, np.int64), np.empty(sites, np.float32)
    joined = np.empty((1, width), np.float32)
    for row in range(len(places)):
        _split(places, row, terms.starts, states, parts)
        for block in range(width // LANES):
            coupling = load(terms.couplings, 0, block)
            value, product = splat(0), splat(1)
            for site in range(sites):
                found = _blend(terms.table, states[site], block, parts[site])
                value = value + found * product
                product = product * (splat(1) + coupling * found)
            store(joined, 0, block, value)
        for output in range(len(terms.bias)):
            scores[row, output] = terms.bias[output] + _read(terms.readout, output, joined)


def descend(
    terms: Terms,
    mean: Terms,
    momenta: Momenta,
    samples: Samples,
    draws: Draws,
    prior: Prior,
    schedule: Schedule,
    averaging: float,
    emphasis: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> float:
    sites, width = samples.places.shape[1], terms.table.shape[1]
    states, parts = np.empty(sites, np.int64), np.empty(sites, np.float32)
    joined, errors = np.empty((1, width), np.float32), np.empty(len(terms.bias), np.float32)
    before, factors, directions = scratch
    loss = 0.0
    for first in range(0, len(draws.rows), draws.batch):
        for draw in range(first, min(first + draws.batch, len(draws.rows))):
            row, window = draws.rows[draw], np.uint64(draws.windows[draw])
            _split(samples.places, row, terms.starts, states, parts)
            for block in range(width // LANES):
                coupling = load(terms.couplings, 0, block)
                value, product = splat(0), splat(1)
                for site in range(sites):
                    mask = splat(draws.masks[window + np.uint64(site)])
                    found = _blend(terms.table, states[site], block, parts[site]) * mask
                    factor = splat(1) + coupling * found
                    store(before, site, block, product * mask)
                    store(factors, site, block, factor)
                    value = value + found * product
                    product = product * factor
                store(joined, 0, block, value)
            for output in range(len(errors)):
                errors[output] = terms.bias[output] + _read(terms.readout, output, joined)
            weight = _damping(errors) / np.float32(draws.batch)
            if not weight > 0:
                continue
            loss += weight * _to_errors(errors, samples.targets, row, samples.heads)
            for output in range(len(errors)):
                momenta.bias[output] += weight * errors[output]
                errors[output] *= weight * emphasis[output]
            for block in range(width // LANES):
                after = splat(0)
                for output in range(len(errors)):
                    error = splat(errors[output])
                    after = after + error * load(terms.readout, output, block)
                    _add(momenta.readout, output, block, error * load(joined, 0, block))
                for site in range(sites - 1, -1, -1):
                    gradient = after * load(before, site, block)
                    upper = gradient * splat(parts[site])
                    _add(momenta.table, states[site], block, gradient - upper)
                    _add(momenta.table, states[site] + 1, block, upper)
                    after = after * load(factors, site, block)
        momenta.steps[0] += 1
        for block in range(width // LANES):
            for site in range(sites):
                _step_site(terms, momenta, prior, schedule, site, block, directions)
            _step_readout(terms, momenta, schedule, block)
        for output in range(len(terms.bias)):
            terms.bias[output] -= schedule.bias_rate * momenta.bias[output]
            momenta.bias[output] = momenta.bias[output] * _MEMORY + _TINY
            mean.bias[output] += averaging * (terms.bias[output] - mean.bias[output])
        _follow(mean.table, terms.table, averaging)
        _follow(mean.readout, terms.readout, averaging)
    return loss


@helper
def _split(
    places: np.ndarray, row: int, starts: np.ndarray, states: np.ndarray, parts: np.ndarray
) -> None:
    """A sample's places, as the states at or under them and the way on to the next."""
    for site in range(len(states)):
        place = places[np.uint64(row), site]
        state = np.int32(place)
        states[site], parts[site] = starts[site] + state, place - np.float32(state)


@helper
def _blend(table: np.ndarray, state: int, block: int, part: float) -> Any:
    lower = load(table, state, block)
    return lower + splat(part) * (load(table, state + 1, block) - lower)


@helper
def _add(array: np.ndarray, row: int, block: int, value: Any) -> None:
    store(array, row, block, load(array, row, block) + value)


@helper
def _read(readout: np.ndarray, output: int, joined: np.ndarray) -> Any:
    sums = splat(0)
    for block in range(joined.shape[1] // LANES):
        sums = sums + load(readout, output, block) * load(joined, 0, block)
    return total(sums)


@helper
def _damping(scores: np.ndarray) -> Any:
    """Under 1 for an outlier, and not above 0 if its scores have overflowed."""
    size, limit = np.float32(0), np.float32(_LARGEST_SCORE * len(scores))
    for output in range(len(scores)):
        size += abs(scores[output])
    return np.float32(1) if size < limit else (limit / size) * (limit / size)


@helper
def _to_errors(scores: np.ndarray, targets: np.ndarray, row: int, heads: np.ndarray) -> Any:
    """Turn a sample's scores into the gradient of its loss. Returns that loss."""
    loss, one = np.float32(0), np.float32(1)
    for head in range(len(heads) - 1):
        first, last = heads[head], heads[head + 1]
        if last - first == 2:  # one exponential is enough
            scores[first] = one / (one + _exp(scores[first + 1] - scores[first]))
            scores[first + 1] = one - scores[first]
        else:
            _softmax(scores, first, last)
        chance = np.float32(_TINY)
        for output in range(first, last):
            chance += scores[output] * targets[row, output]
        loss -= math.log(chance)
    for output in range(len(scores)):
        scores[output] -= targets[row, output]
        if not len(heads):
            loss += scores[output] * scores[output] / np.float32(2)
    return loss


@helper
def _softmax(scores: np.ndarray, first: int, last: int) -> None:
    largest, odds = scores[first], np.float32(0)
    for output in range(first, last):
        largest = max(largest, scores[output])
    for output in range(first, last):
        scores[output] = _exp(scores[output] - largest)
        odds += scores[output]
    for output in range(first, last):
        scores[output] /= odds


@helper
def _exp(exponent: Any) -> Any:
    return math.exp(min(max(exponent, np.float32(-20)), np.float32(20)))


@helper
def _stride(momenta: Momenta, schedule: Schedule, row: int, block: int, square: Any) -> Any:
    """The rate over the usual length of a direction, whose squared length now is `square`."""
    steps, usual = momenta.steps[0], load(momenta.squares, row, block)
    usual = usual + splat(max(1 - _LONG_MEMORY, 1 / steps)) * (square - usual)
    store(momenta.squares, row, block, usual)
    rate = load(schedule.rates, row, block) * splat(min(steps / _WARMING, 1.0))
    return rate * inverse_root(usual + splat(0.25) * square + splat(_TINY))


@helper
def _follow(mean: np.ndarray, now: np.ndarray, share: float) -> None:
    for row in range(len(now)):
        for block in range(now.shape[1] // LANES):
            _add(mean, row, block, splat(share) * (load(now, row, block) - load(mean, row, block)))


@helper
def _step_site(
    terms: Terms,
    momenta: Momenta,
    prior: Prior,
    schedule: Schedule,
    site: int,
    block: int,
    directions: np.ndarray,
) -> None:
    """Along the prior's covariance times the momentum, which takes three passes over the states."""
    first, unknown = np.uint64(terms.starts[site]), np.uint64(terms.starts[site + 1] - 1)
    past_knots = first + np.uint64(prior.knots[site])
    on_knots, slope = splat(0), splat(0)
    for state in range(first, past_knots):
        on_knots = on_knots + load(momenta.table, state, block)
        slope = slope + splat(prior.line[state]) * load(momenta.table, state, block)
    on_all = on_knots
    for state in range(past_knots, unknown):
        on_all = on_all + load(momenta.table, state, block)
    line, walk = load(schedule.line, site, block) * slope, load(schedule.walk, site, block)
    own = load(schedule.own, site, block)
    square, later = line * slope, on_knots
    height, mean_height, mean_own = splat(0), splat(0), splat(0)
    for state in range(first, unknown):
        gradient, share = load(momenta.table, state, block), splat(prior.shares[state])
        centred = gradient - share * on_all
        direction = own * splat(prior.own[state]) * centred
        square = square + direction * centred
        mean_own = mean_own + share * direction
        if state < past_knots:
            pull = later - splat(prior.tails[state]) * on_knots
            step = walk * splat(prior.strides[state]) * pull
            square = square + step * pull
            height = height + step
            mean_height = mean_height + splat(prior.tails[state]) * step
            later = later - gradient
            direction = direction + height + line * splat(prior.line[state])
        store(directions, state, 0, direction)
    stride, decay = (
        _stride(momenta, schedule, site, block, square),
        load(schedule.decays, site, block),
    )
    for state in range(first, unknown):
        centre = mean_own + mean_height if state < past_knots else mean_own
        change = stride * (load(directions, state, 0) - centre)
        value = (load(terms.table, state, block) - change) * decay
        store(terms.table, state, block, value)
        _fade(momenta.table, state, block)


@helper
def _fade(momentum: np.ndarray, row: int, block: int) -> None:
    store(momentum, row, block, load(momentum, row, block) * splat(_MEMORY) + splat(_TINY))


@helper
def _step_readout(terms: Terms, momenta: Momenta, schedule: Schedule, block: int) -> None:
    square = splat(0)
    for output in range(len(terms.bias)):
        gradient = load(momenta.readout, output, block)
        square = square + gradient * gradient
    stride = _stride(momenta, schedule, len(terms.starts) - 1, block, square)
    for output in range(len(terms.bias)):
        value = load(terms.readout, output, block) - stride * load(momenta.readout, output, block)
        store(terms.readout, output, block, value)
        _fade(momenta.readout, output, block)
