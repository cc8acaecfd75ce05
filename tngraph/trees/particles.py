"""The density matrices of one and of two particles."""

from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from tngraph.graph.tensor import ChargeError, Index
from tngraph.operators.flat import Flat
from tngraph.operators.site import Site
from tngraph.trees import charged_correlators, charges, expectation, measures
from tngraph.trees.skeleton import Skeleton

Kinds = Site | Mapping[Any, Site]
"""One for all the tree's sites, or those of some."""
_ANNIHILATORS = ("c_up", "c_down"), ("c",), ("b",)


class _Modes(NamedTuple):
    """Mode m is on the site of number m % len(sites), and has the spin m // len(sites)."""

    sites: list[Index]
    kinds: list[Site]
    names: tuple[str, ...]
    """Of each spin's annihilator."""

    @property
    def is_fermionic(self) -> bool:
        return self.kinds[0].is_fermionic


def one_particle(tree: Skeleton, kinds: Kinds, by_spin: bool) -> np.ndarray:
    """Of a tree of norm 1, as are the others."""
    modes = _modes(tree, kinds, by_spin)
    count, spins = len(modes.sites), np.arange(len(modes.names))[:, None]
    p, q = np.triu_indices(count)
    ladders = np.stack([p + spins * count, q + spins * count], -1)
    values = _measured(tree, modes, ladders.reshape(-1, 2)).reshape(len(spins), -1)
    found = np.zeros((len(spins), count, count), values.dtype)
    found[:, q, p], found[:, p, q] = values.conj(), values
    return found if by_spin else found.sum(0)


def two_particle(tree: Skeleton, kinds: Kinds, by_spin: bool) -> np.ndarray:
    modes = _modes(tree, kinds, by_spin)
    count, spins = len(modes.sites), len(modes.names)
    entries = 4 * spins**2 * count**4
    measures.require_room(tree, entries, f"the two-particle density matrix of {count} sites")
    # It is a Hermitian matrix on pairs of modes, of which those with the same spins are wanted.
    pairs = np.column_stack(np.triu_indices(spins * count, int(modes.is_fermionic)))
    total_spin = (pairs // count).sum(1)
    created, removed = np.triu(total_spin[:, None] == total_spin).nonzero()
    (p, r), (q, s) = pairs[created].T, pairs[removed].T
    values = _measured(tree, modes, np.column_stack([p, r, s, q]))
    found = np.zeros((spins, spins, *[count] * 4), values.dtype)
    exchange = -1 if modes.is_fermionic else 1
    for a, c, first_sign in (p, r, 1), (r, p, exchange):
        for b, d, second_sign in (q, s, 1), (s, q, exchange):
            kept = a // count == b // count
            own = first_sign * second_sign * values[kept]
            (first, _, second, _), (i, j, k, m) = np.divmod(np.array([a, b, c, d])[:, kept], count)
            found[first, second, j, i, m, k] = own.conj()
            found[first, second, i, j, k, m] = own
    return found if by_spin else found.sum((0, 1))


def _modes(tree: Skeleton, given: Kinds, by_spin: bool) -> _Modes:
    kinds = dict.fromkeys(tree.sites, given) if isinstance(given, Site) else given
    if not (isinstance(kinds, Mapping) and kinds and all(type(k) is Site for k in kinds.values())):
        raise TypeError(
            "give the kind of the sites, such as tngraph.sites.electron(), or a mapping from "
            f"sites to their kinds, not {given!r:.80}"
        )
    for site in measures.distinct_sites(tree, kinds):
        if kinds[site].size != tree.size(site):
            raise ValueError(f"site {site!r} has size {tree.size(site)}, unlike: {kinds[site]}")
    for site in kinds if charges.is_fermionic(tree) else ():
        if kinds[site].odd != tuple(tree.space(site).odd):
            raise ChargeError(f"site {site!r} has other odd states in the tree than in its kind")
    for names in _ANNIHILATORS:
        if all(name in kind for kind in kinds.values() for name in names):
            break
    else:
        raise ValueError('the sites must all have "c", or all "b", or all "c_up" and "c_down"')
    if by_spin and len(names) == 1:
        raise ValueError('by_spin needs sites with the operators "c_up" and "c_down"')
    modes = _Modes(list(kinds), list(kinds.values()), names)
    if any(kind.is_fermionic != modes.is_fermionic for kind in modes.kinds):
        raise ValueError("the sites must be all fermionic, or none")
    if modes.is_fermionic and not charges.is_fermionic(tree):
        _require_whole_strings(tree, kinds)
    return modes


def _require_whole_strings(tree: Skeleton, kinds: Mapping[Any, Site]) -> None:
    places = [at for at, site in enumerate(tree.sites) if site in kinds]
    for site in tree.sites[places[0] : places[-1]]:
        if site not in kinds:
            raise ValueError(
                f"a Jordan-Wigner string passes site {site!r}, whose kind is not given: the tree "
                "does not tell which of its states are odd"
            )


def _measured(tree: Skeleton, modes: _Modes, ladders: np.ndarray) -> np.ndarray:
    """Each row is a product of ladder operators on these modes, whose first half create."""
    place = {site: at for at, site in enumerate(tree.sites)}
    flat, matrices = _terms(modes, ladders, np.array([place[site] for site in modes.sites]))
    if tree.is_charged and (charges.is_fermionic(tree) or not modes.is_fermionic):
        values = charged_correlators.measure(tree, flat, matrices, place)
    else:
        products = _with_strings(tree, modes, flat, matrices)
        values = flat.weights * expectation.of_many(tree, products)
    is_real = np.result_type(tree.dtype, *{own.dtype for own in matrices}).kind != "c"
    return np.asarray(values.real if is_real else values)


def _terms(modes: _Modes, ladders: np.ndarray, places: np.ndarray) -> tuple[Flat, list[np.ndarray]]:
    """With the factors in the order of the tree's sites, and those on one site multiplied."""
    (count, length), kinds = ladders.shape, list(dict.fromkeys(modes.kinds))
    spin, number = np.divmod(ladders, len(modes.sites))
    site, kind = places[number], np.array([kinds.index(own) for own in modes.kinds])[number]
    exchanges = np.triu(site[:, :, None] > site[:, None, :]).sum((1, 2)) * modes.is_fermionic
    # A site's factor is known by a digit for each of the product's ladders: 0, or 1 + its spin.
    digits = (1 + spin) * 3 ** np.arange(length)
    keys = np.arange(count)[:, None] * (places.max() + 1) + site
    _, first, factor = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    words = np.bincount(factor, digits.ravel()).astype(int) * len(kinds) + kind.ravel()[first]
    distinct, matrix = np.unique(words, return_inverse=True)
    matrices = []
    for word, own in zip(*np.divmod(distinct, len(kinds)), strict=True):
        steps = [(at, word // 3**at % 3 - 1) for at in range(length) if word // 3**at % 3]
        lowering = [(at, kinds[own][modes.names[which]]) for at, which in steps]
        matrices.append(
            reduce(np.matmul, [a.conj().T if 2 * at < length else a for at, a in lowering])
        )
    flat = Flat((-1.0) ** exchanges + 0j, first // length, site.ravel()[first], matrix)
    return flat, matrices


def _with_strings(
    tree: Skeleton, modes: _Modes, flat: Flat, matrices: list[np.ndarray]
) -> list[dict[Index, np.ndarray]]:
    """The plain products, without their weights."""
    kinds = dict(zip(modes.sites, modes.kinds, strict=True))

    @cache
    def factor(at: int, matrix: int | None, has_string: bool) -> tuple[np.ndarray, bool]:
        """With whether it is odd."""
        odd = np.array(kinds[tree.sites[at]].odd)
        array = np.eye(len(odd)) if matrix is None else matrices[matrix]
        is_odd = bool(array[odd[:, None] != odd].any())
        return array * np.where(odd & has_string, -1, 1), is_odd

    products: list[dict[Index, np.ndarray]] = [{} for _ in flat.weights]
    string_ends = [0] * len(products)  # of a string that is open towards the first site
    for term, at, matrix in zip(*[column[::-1].tolist() for column in flat[1:]], strict=True):
        has_string = string_ends[term] > 0
        for between in range(at + 1, string_ends[term]):
            products[term][tree.sites[between]] = factor(between, None, True)[0]
        products[term][tree.sites[at]], is_odd = factor(at, matrix, has_string)
        string_ends[term] = at if has_string != is_odd else 0
    return products
