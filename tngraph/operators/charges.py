"""The charges that an operator conserves, and its sites' spaces under them."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from tngraph.graph.tensor import Index
from tngraph.operators import moves, search
from tngraph.operators.entries import entries_of
from tngraph.operators.flat import by_runs
from tngraph.operators.relations import Group, Kernel
from tngraph.operators.table import Table, scale_and_unit
from tngraph.sectors.space import Space, of_codes
from tngraph.sectors.symmetry import Modulus, merged, symmetry_of

_CONVENTIONAL = "Sz", "N"
_SHOWN = 4  # sites or factors, in a repr or a message


class Charge(NamedTuple):
    """A charge that adds up over the sites."""

    name: str
    modulus: Modulus
    """0 for U(1), n for Z_n, or a tuple for a product of those."""
    values: Mapping[Index, tuple[float, ...]]
    """For each site, the charge of each state."""

    def __repr__(self) -> str:
        cycles = self.modulus if isinstance(self.modulus, tuple) else (self.modulus,)
        group = " x ".join(f"Z_{n}" if n else "U(1)" for n in cycles)
        held = {site: values for site, values in self.values.items() if any(values)}
        if len(held) == len(self.values) and len(distinct := set(held.values())) == 1:
            return f"{self.name}: {group}, {distinct.pop()} on every site"
        shown = [f"{values} on {site!r}" for site, values in islice(held.items(), _SHOWN)]
        more = f", and on {len(held) - _SHOWN} more" if len(held) > _SHOWN else ""
        return f"{self.name}: {group}, {', '.join(shown) or 'zero'}{more}"


class _Cycle(NamedTuple):
    """One factor of a charge's group, and each state's whole number of steps in it."""

    modulus: int
    steps: np.ndarray


def is_even(table: Table) -> bool:
    if not table.parities:
        return True
    return _breaking_term(table, _Cycle(2, entries_of(table).odd.astype(np.int64))) is None


def spaces(table: Table, names: tuple[str, ...]) -> dict[Index, Space]:
    charges = [_named(table, name) for name in dict.fromkeys(names)]
    symmetry = symmetry_of({charge.name: charge.modulus for charge in charges})
    found, known = {}, dict[object, Space]()
    for number, (site, size) in enumerate(table.dims.items()):
        odd = table.parities.get(number, (False,) * size)
        key = odd, *[charge.values[site] for charge in charges]
        if key not in known:
            values = {charge.name: charge.values[site] for charge in charges}
            known[key] = of_codes(symmetry, symmetry.encode(values, odd))
        found[site] = known[key]
    return found


def conserved(table: Table) -> list[Charge]:
    names = dict.fromkeys(chain(*[kind.charges for kind in table.declared.values()], _CONVENTIONAL))
    readings = (
        (c for c in _readings(table, name) if _breaking(table, c) is None) for name in names
    )
    known = [charge for holding in readings for charge in islice(holding, 1)]
    candidates = [*known, _parity(table)] if table.parities and is_even(table) else known

    entries = entries_of(table)
    cycles = [(charge, cycle) for charge in candidates for cycle in _cycles(charge)]
    first = entries.first_states.repeat(entries.sizes)
    steps = np.array([cycle.steps - cycle.steps[first] for _, cycle in cycles], np.int64)
    group = search.group_of(table, steps.reshape(len(cycles), len(first)).T.tolist())
    kernel, found = Kernel(group), list(known)
    for column, (charge, cycle) in enumerate(cycles):
        values = {at: group.charges[at][column] for at in group.generators}
        if kernel.take(values, cycle.modulus) and charge.name not in [c.name for c in found]:
            found.append(charge)
    further = [at for at in group.generators if kernel.take({at: 1}, group.moduli.get(at, 0))]
    unused = (name for number in count(1) if (name := f"Q{number}") not in names)
    for generator, own in _coordinates(table, group, further).items():
        found.append(Charge(next(unused), group.moduli.get(generator, 0), own))
    return found


def _parity(table: Table) -> Charge:
    values: dict[Index, tuple[float, ...]] = {
        site: tuple(map(int, table.parities.get(number, (0,) * size)))
        for number, (site, size) in enumerate(table.dims.items())
    }
    return Charge("parity", 2, values)


def _coordinates(
    table: Table, group: Group, generators: list[int]
) -> dict[int, ChainMap[Index, tuple[float, ...]]]:
    """For each generator, how often each site's states hold it. They share their zeros, since
    there may be a generator for each site."""
    zeros: dict[Index, tuple[float, ...]] = {site: (0,) * size for site, size in table.dims.items()}
    found, states = {generator: ChainMap({}, zeros) for generator in generators}, count()
    for site, size in table.dims.items() if generators else ():
        vectors = [group.reduced({state: 1}) for state in islice(states, size)]
        for generator in set[int]().union(*vectors):
            if generator in found:
                found[generator][site] = tuple([vector.get(generator, 0) for vector in vectors])
    return found


# A charge by its name


def _named(table: Table, name: str) -> Charge:
    terms = []
    for charge in _readings(table, name):
        if (term := _breaking(table, charge)) is None:
            return charge
        terms.append(term)
    if terms:
        raise ValueError(
            f"the operator does not conserve {name!r}: its term {_written(table, terms[-1])} "
            "breaks it"
        )
    charges = {charge.name: charge for charge in table.derived(conserved)}
    if name not in charges:
        listed = ", ".join(map(repr, islice(charges, 20))) + ", ..." * (len(charges) > 20)
        raise ValueError(f"the operator has no charge {name!r}; it conserves {listed or 'none'}")
    return charges[name]


def _readings(table: Table, name: str) -> Iterator[Charge]:
    """What a name may stand for: the declared charge, and then that with the conventional one on
    the bare sites."""
    kinds = {site: kind for site, kind in table.declared.items() if name in kind.charges}
    values = {
        site: kinds[site].charges[name] if site in kinds else (0,) * size
        for site, size in table.dims.items()
    }
    moduli = {kind.moduli[name] for kind in kinds.values()}
    modulus = merged([symmetry_of({name: n}) for n in moduli]).moduli.get(name, 0)
    if kinds:
        yield Charge(name, modulus, values)
    if name in _CONVENTIONAL and not modulus and len(table.declared) < len(table.dims):
        by_size = {size: _conventional(name, size) for size in set(table.dims.values())}
        bare = {site: by_size[n] for site, n in table.dims.items() if site not in table.declared}
        yield Charge(name, 0, values | bare)


def _conventional(name: str, size: int) -> tuple[float, ...]:
    largest = size // 2 if size % 2 else (size - 1) / 2
    return tuple([state if name == "N" else largest - state for state in range(size)])


# Whether it holds


def _cycles(charge: Charge) -> list[_Cycle]:
    values = np.fromiter(chain.from_iterable(charge.values.values()), float)
    if charge.modulus == 0:
        return [_Cycle(0, (2 * values).astype(np.int64))]
    moduli = charge.modulus if isinstance(charge.modulus, tuple) else (charge.modulus,)
    return list(map(_Cycle, moduli, np.unravel_index(values.astype(np.int64), moduli)))


def _breaking(table: Table, charge: Charge) -> int | None:
    terms = (_breaking_term(table, cycle) for cycle in _cycles(charge))
    return next((term for term in terms if term is not None), None)


def _breaking_term(table: Table, cycle: _Cycle) -> int | None:
    """The first term that changes the charge, and is not made up for by others."""
    entries = entries_of(table)
    if not len(entries.local):
        return None

    def reduced(steps: np.ndarray) -> np.ndarray:
        return steps % cycle.modulus if cycle.modulus else steps

    shifts, starts = reduced(cycle.steps[entries.row] - cycle.steps[entries.column]), entries.starts
    least, most = np.minimum.reduceat(shifts, starts), np.maximum.reduceat(shifts, starts)
    is_suspect = reduced(by_runs(np.add, least[entries.local], entries.lengths)) != 0
    if (least != most).any():
        is_suspect[table.flat.term[(least != most)[entries.local]]] = True
    if not is_suspect.any():
        return None
    pieces = moves.pieces_of(entries, shifts)
    products, too_long = moves.expanded(entries, pieces, np.flatnonzero(is_suspect))
    products = products.chosen(np.flatnonzero(reduced(products.total(np.add, pieces.label))))
    left = moves.uncancelled(entries, pieces, products, table.flat.weights)
    return min([*left.term.tolist(), *too_long.tolist()], default=None)


def _written(table: Table, term: int) -> str:
    """With the names of its operators, where its sites have them."""
    flat, sites = table.flat, list(table.dims)
    factors, weight, words = flat.term == term, complex(flat.weights[term]), []
    held = [sites[number] for number in flat.site[factors]]
    for site, matrix in zip(held[: 2 * _SHOWN], flat.matrix[factors], strict=False):
        operators = table.declared[site].operators if site in table.declared else {}
        name, scale = _name_of(table.matrices[matrix], operators)
        words.append(name)
        weight /= scale
    number = f"{weight if weight.imag else weight.real:.3g}"
    more = f" and {len(held) - len(words)} more" if len(held) > len(words) else ""
    return f"{number} {' '.join(words)} on the sites {held[: len(words)]}{more}"


def _name_of(unit: np.ndarray, operators: Mapping[str, np.ndarray]) -> tuple[str, complex]:
    """And the named operator's scale."""
    for name, matrix in operators.items():
        scale, own = scale_and_unit(matrix)
        if np.array_equal(own, unit):
            return name, scale
    return "(matrix)", 1
