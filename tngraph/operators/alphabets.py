"""The matrices that an operator puts on a site, as the states of one leg."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators.resolved import Products, Resolution, distinct_numbers
from tngraph.sectors.space import Space, of_codes
from tngraph.sectors.sparse import Sparse, equal_states, runs, sums


class Alphabet:
    """Letter 0 is the identity. The matrices' entries lie end to end."""

    def __init__(self, site: Space, parts: Sequence[int], resolution: Resolution) -> None:
        self.site = site
        self.space = of_codes(
            site.symmetry, np.array([0, *resolution.codes[list(parts)]], np.int64)
        )
        matrices = np.array([np.eye(site.size), *[resolution.parts[part] for part in parts]])
        letter, *states = matrices.nonzero()
        self.counts = np.bincount(letter)
        self.states, self.values = np.column_stack(states), matrices[matrices != 0]


class Letters(NamedTuple):
    """The terms that have a factor on a site, and the letter of each."""

    alphabet: Alphabet
    terms: np.ndarray
    letters: np.ndarray


class Spelling(NamedTuple):
    """A core with a ket and a bra for each leg of letters, as a linear map of its values."""

    spaces: tuple[Space, ...]
    states: np.ndarray
    source: np.ndarray
    target: np.ndarray
    factor: np.ndarray
    """Each source entry, times the factor, is added to the target entry."""

    def of(self, values: np.ndarray) -> Sparse:
        summed = sums(self.target, values[self.source] * self.factor, len(self.states))
        return Sparse(self.spaces, self.states, summed)


def spelling(core: Sparse, alphabets: Sequence[Alphabet | None]) -> Spelling:
    """With an alphabet for each leg that is a site's."""
    source, factor = np.arange(len(core.values)), np.ones(len(core.values))
    places: dict[int, np.ndarray] = {}
    for axis, alphabet in enumerate(alphabets):
        if alphabet is not None:
            entry, place = runs(alphabet.counts, core.states[:, axis][source])
            source, factor = source[entry], factor[entry] * alphabet.values[place]
            places = {**{earlier: own[entry] for earlier, own in places.items()}, axis: place}
    spaces, columns = list[Space](), []
    for axis, alphabet in enumerate(alphabets):
        if alphabet is None:
            spaces.append(core.spaces[axis])
            columns.append(core.states[:, axis][source, None])
        else:
            spaces += alphabet.site, alphabet.site.dual
            columns.append(alphabet.states.take(places[axis], 0))
    states = np.concatenate(columns, axis=1)
    target, first = equal_states(spaces, states)
    return Spelling(tuple(spaces), states.take(first, 0), source, target, factor)


def letters_by_site(
    products: Products,
    resolution: Resolution,
    numbers: Mapping[Index, int],
    spaces: Mapping[Index, Space],
) -> dict[Index, Letters]:
    """Sites with the same space and matrices share an alphabet."""
    keys = products.site * len(resolution.parts) + products.matrix
    pair, places = distinct_numbers(keys)
    count = max(numbers.values(), default=0) + 2  # the last stands for sites with no number
    pair_starts = products.site[places].searchsorted(np.arange(count + 1))
    order = np.sort(products.site << 40 | np.arange(len(pair))) & (2**40 - 1)
    terms, letters = products.term[order], (pair - pair_starts[products.site] + 1)[order]
    starts = [0, *np.bincount(products.site, minlength=count).cumsum().tolist()]
    parts, bounds = products.matrix[places].tolist(), pair_starts.tolist()
    found, alphabets = {}, dict[tuple[Space, tuple[int, ...]], Alphabet]()
    for site, space in spaces.items():
        number = numbers.get(site, count - 1)
        key = space, tuple(parts[bounds[number] : bounds[number + 1]])
        if key not in alphabets:
            alphabets[key] = Alphabet(*key, resolution)
        own = slice(starts[number], starts[number + 1])
        found[site] = Letters(alphabets[key], terms[own], letters[own])
    return found
