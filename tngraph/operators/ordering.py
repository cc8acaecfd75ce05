"""Puts an operator's sites on a chain, so that its terms are short."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

Support = Collection[int]
"""The sites of a term, by number."""
_CLEAR_GAIN = 0.8  # a found order must beat the natural ones by this, since users know theirs


def crossings(order: Sequence[int], supports: Iterable[Support]) -> int:
    """How many times a term crosses a bond."""
    place = {site: at for at, site in enumerate(order)}
    spans = ([place[site] for site in support] for support in supports)
    return sum(max(span) - min(span) for span in spans)


def shortest(natural: Sequence[list[int]], supports: Sequence[Support]) -> list[int]:
    """The best of some orders, unless one by the terms' own graph is clearly better."""
    counts = [crossings(order, supports) for order in natural]
    best, fewest = natural[counts.index(min(counts))], min(counts)
    if sum(len(support) - 1 for support in supports) >= _CLEAR_GAIN * fewest:
        return best
    found = _breadth_first(best, supports)
    return found if crossings(found, supports) < _CLEAR_GAIN * fewest else best


def closest(natural: list[int], couplings: np.ndarray) -> list[int]:
    """An order with a low sum of couplings times squared distances; `natural`, if that has one."""
    couplings = couplings[np.ix_(natural, natural)] / couplings.max()
    laplacian = np.diag(couplings.sum(axis=1)) - couplings
    fiedler = np.linalg.eigh(laplacian)[1][:, 1]
    fiedler = fiedler if fiedler[0] <= fiedler[-1] else -fiedler
    order = np.argsort(fiedler.round(9), kind="stable")  # so that rounding decides no tie
    places, given = _improved(np.argsort(order), laplacian), np.arange(len(natural))
    if places @ laplacian @ places >= _CLEAR_GAIN * (given @ laplacian @ given):
        return natural
    return [natural[at] for at in np.argsort(places)]


def _improved(places: np.ndarray, laplacian: np.ndarray) -> np.ndarray:
    """By exchanging two sites at a time, as long as that lowers places L places."""
    degrees = laplacian.diagonal()
    stiffness = degrees[:, None] + degrees - 2 * laplacian
    for _ in range(4 * len(places)):
        forces, steps = laplacian @ places, places - places[:, None]
        changes = 2 * steps * (forces[:, None] - forces) + steps**2 * stiffness
        a, b = divmod(int(changes.round(9).argmin()), len(places))
        if changes[a, b] > -1e-9:
            break
        places[[a, b]] = places[[b, a]]
    return places


def _breadth_first(sites: Sequence[int], supports: Sequence[Support]) -> list[int]:
    """Cuthill and McKee's order: each connected part level by level, from one of its far ends."""
    terms: dict[int, list[frozenset[int]]] = {site: [] for site in sites}
    for support in dict.fromkeys(map(frozenset, supports)):
        for site in support:
            terms[site].append(support)

    def reached(start: int) -> list[int]:
        order, seen, used = [start], {start}, set[frozenset[int]]()
        for site in order:  # which grows
            new = {other for term in terms[site] if term not in used for other in term} - seen
            used.update(terms[site])
            seen |= new
            order += sorted(new, key=lambda other: (len(terms[other]), other))
        return order

    placed: dict[int, None] = {}
    for site in sites:
        if site not in placed:
            far_end = reached(reached(site)[-1])[-1]
            placed.update(dict.fromkeys(reached(far_end)))
    return list(placed)
