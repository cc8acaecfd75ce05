"""Searches that change one or two variables of the best point at a time."""

import math

import numpy as np

from tngraph.algorithms.cross.objective import Objective

_ZOOM = 4  # by which each step narrows a valley
_OFFSETS = np.array(sorted(range(1 - _ZOOM, _ZOOM), key=abs))  # a tie stays where it is
_VALLEYS = 3  # that are followed along each variable, besides the present one
_PROPOSALS = 100  # for each step of a walk
_LEAST_NEW, _MOST_KICKS = 20, 4  # new points in a step; steps in a row that have fewer
_SHORTEST_HOP, _LONGEST_HOP = 2e-3, 0.2  # of a variable's range


def line_search_cost(objective: Objective, scanned: int) -> float:
    """About how many evaluations `search_lines` takes."""
    steps = np.log(np.maximum(objective.sizes / scanned, 1)) / math.log(_ZOOM)
    zooms = (1 + _VALLEYS) * steps
    return float((np.minimum(objective.sizes, scanned) + len(_OFFSETS) * zooms).sum())


def search_lines(objective: Objective, scanned: int, random: np.random.Generator) -> None:
    """Scan each variable at so many positions, and follow its deepest valleys to their floors.

    All variables are searched from the same point, so that they share each call of the function.
    """
    base, sizes = objective.position, objective.sizes[:, None]
    count = int(min(scanned, sizes.max()))
    places = ((np.arange(count) + random.random(sizes.shape)) / count * sizes).astype(int)
    values = _along(objective, base, places)
    walls = np.pad(values, [(0, 0), (1, 1)], constant_values=np.inf)
    is_valley = (values < walls[:, :-2]) & (values <= walls[:, 2:])
    deepest = np.argsort(np.where(is_valley, values, np.inf))[:, :_VALLEYS]
    places = np.column_stack([base, np.take_along_axis(places, deepest, 1)])
    values = _along(objective, base, places)

    reach = -(-sizes // count)
    while reach.max() > 1:
        reach = -(-reach // _ZOOM)
        near = (places[..., None] + reach[..., None] * _OFFSETS).clip(0, sizes[..., None] - 1)
        places, values = _least(near, _along(objective, base, near))

    # Make the moves one by one, the best first. Each stays only if it still gains.
    places, values = _least(places, values)
    for variable in np.argsort(values):
        moved = objective.position
        if moved[variable] != places[variable]:
            moved[variable] = places[variable]
            objective(moved[None])


def _along(objective: Objective, base: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The values with each variable in turn moved to each of its own places."""
    positions = np.tile(base, (len(base), places[0].size, 1))
    variables = np.arange(len(base))
    positions[variables, :, variables] = places.reshape(len(base), -1)
    return objective(positions.reshape(-1, len(base))).reshape(places.shape)


def _least(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis."""
    return np.take_along_axis(places, values.argmin(-1)[..., None], -1)[..., 0], values.min(-1)


def walk(objective: Objective, evaluations: float, random: np.random.Generator) -> np.ndarray:
    """Hop to the best of some random moves, again and again, even if that is uphill.

    Gives the mean position. Where there are ripples on a bowl, it lies nearer the bottom than the
    valleys that were visited.
    """
    sizes, position = objective.sizes, objective.position
    visited, kicks = [position], 0
    for _ in range(int(evaluations // _PROPOSALS)):
        proposals, room = _hops(position, sizes, random), objective.room
        values = objective(proposals)
        if values.min() < math.inf:
            position = proposals[values.argmin()]
        visited.append(position)
        # On a coarse grid a walk comes to tread its own steps. Kick it, harder each time.
        kicks = kicks + 1 if room - objective.room < _LEAST_NEW else 0
        if kicks > _MOST_KICKS:
            break
        if kicks:
            kicked = random.random(len(sizes)) < kicks / _MOST_KICKS
            position = np.where(kicked, random.integers(sizes), position)
    return np.asarray(np.mean(visited[len(visited) // 3 :], 0)).astype(int)


def _hops(position: np.ndarray, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Of every length. A variable moves alone or with the next, its likeliest partner."""
    first = random.integers(len(sizes), size=(_PROPOSALS, 1))
    moved = np.hstack([first, first + random.integers(2, size=first.shape)]) % len(sizes)
    lengths = _SHORTEST_HOP * (_LONGEST_HOP / _SHORTEST_HOP) ** random.random(first.shape)
    hops = random.standard_normal(moved.shape) * lengths * sizes[moved]
    whole_hops = np.copysign(np.ceil(abs(hops)), hops).astype(int)
    proposals = np.tile(position, (_PROPOSALS, 1))
    np.put_along_axis(proposals, moved, (position[moved] + whole_hops) % sizes[moved], 1)
    return proposals
