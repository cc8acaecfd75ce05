"""Prepares one side of a sandwich: a message's channels, joined with a site by a sparse core."""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import item_bytes
from tngraph.sectors.kernels.board import share
from tngraph.sectors.kernels.calls import address_of, entry_of, keep, start_of
from tngraph.sectors.kernels.operands import find
from tngraph.sectors.records import Table, empty_table
from tngraph.sectors.sandwich_records import STRIP, Terms, empty_terms
from tngraph.support.jit import general_helper as helper

Array = Any
_CACHED = 2048  # entries of a sum that are formed together
_ENTRY_WORK = 6  # multiplications in a product that take as long as one here


def example(function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    if function == "strips":
        return empty_table(), True, True
    return np.empty(1, np.int64), empty_terms(dtype), empty_table(), np.empty(1, dtype), 0.0


def operators(
    board: Array, terms: Terms, table: Table, buffer: Array, rounding: float
) -> tuple[Array, ...]:
    """The last three fields of `Operators`, and the sums of channels that they point into.

    A sum of one channel only points at the message. A `rounding` under 0 finds no identity.
    """
    starts, sources, item = terms.starts, terms.sources, item_bytes(buffer)
    kets, bras = table.legs[1].count, table.legs[2].count
    offsets = np.empty((kets, bras), np.int64)
    for ket in range(kets):
        for bra in range(bras):
            offsets[ket, bra] = table.groups[table.row_groups + ket * bras + bra].offset
    matrices, places, formed = np.empty((3, len(starts) - 1), np.int64)
    size = count = work = 0
    for at in range(len(matrices)):
        matrices[at] = table.groups[sources[starts[at]].sector].matrix
        if matrices[at] >= 0 and starts[at + 1] - starts[at] > 1:
            length = table.matrices[matrices[at]].columns
            formed[count], places[at] = at, size
            count, size = count + 1, size + length
            work += length * (starts[at + 1] - starts[at])
    sums = np.empty(size, buffer.dtype)
    job = terms, table.matrices, buffer, sums, matrices, places, formed
    share(board, entry_of(_form_sum, job), address_of(job), count, _ENTRY_WORK * float(work))
    keep(job)

    addresses, factors = (
        np.empty(len(terms.hops), np.int64),
        np.empty(len(terms.hops), buffer.dtype),
    )
    neutral = find(table.matrices, 0) if rounding >= 0 else -1
    for hop in range(len(addresses)):
        at, factors[hop] = terms.hops[hop].sum, terms.factors[hop]
        if matrices[at] < 0:  # the bond has no pair of sectors that these channels join
            addresses[hop] = factors[hop] = 0
        elif starts[at + 1] - starts[at] > 1:
            addresses[hop] = start_of(sums) + item * places[at]
        else:
            matrix = table.matrices[matrices[at]]
            start = matrix.offset + sources[starts[at]].place * matrix.columns
            is_one = matrices[at] == neutral and _is_identity(
                table, offsets, buffer[start:], rounding
            )
            addresses[hop] = 0 if is_one else start_of(buffer) + item * start
    return addresses, factors, offsets, sums


@helper
def _form_sum(job: Any, task: int, _worker: int) -> None:
    terms, all_matrices, buffer, sums, matrices, places, formed = job
    at = formed[task]
    offset, length = all_matrices[matrices[at]].offset, all_matrices[matrices[at]].columns
    for first in range(0, length, _CACHED):
        total = sums[places[at] + first : places[at] + min(first + _CACHED, length)]
        for place in range(len(total)):
            total[place] = 0
        for entry in range(terms.starts[at], terms.starts[at + 1]):
            channel = buffer[offset + terms.sources[entry].place * length + first :]
            weight = terms.weights[entry]
            for place in range(len(total)):
                total[place] += weight * channel[place]


@helper
def _is_identity(table: Table, offsets: Array, channel: Array, rounding: float) -> bool:
    for sector in range(table.legs[1].count):
        code, size = table.sectors[table.legs[1].first + sector]
        block, one = channel[offsets[sector, sector] :], 1 - 2 * (code & 1)
        for row in range(size):
            for column in range(size):
                if abs(block[row * size + column] - one * (row == column)) > rounding:
                    return False
    return True


def strips(table: Table, of_columns: bool, has_site: bool) -> Array:
    """For each matrix and each state of the site, of a side whose legs are a site, a bond, or both
    in that order."""
    first, stop = (table.split, len(table.legs)) if of_columns else (0, table.split)
    has_bond = stop - first > has_site
    site, bond = table.legs[first], table.legs[stop - 1]
    site_sectors, bond_sectors = site.count if has_site else 1, bond.count if has_bond else 1
    states = 0
    for sector in range(site_sectors):
        states += table.sectors[site.first + sector, 1] if has_site else 1
    found = np.empty((len(table.matrices), states), STRIP)
    for number in range(len(found)):
        for state in range(states):
            found[number, state].sector = -1
    state, start = 0, table.row_groups if of_columns else 0
    for sector in range(site_sectors):
        count = table.sectors[site.first + sector, 1] if has_site else 1
        odd_site = table.sectors[site.first + sector, 0] & 1 if has_site else 0
        for along in range(bond_sectors):
            group = table.groups[start + sector * bond_sectors + along]
            odd_bond = table.sectors[bond.first + along, 0] & 1 if has_bond else 0
            for place in range(count if group.matrix >= 0 else 0):
                strip = found[group.matrix, state + place]
                strip.sector, strip.size = along, group.size // count
                strip.offset, strip.twist = group.offset + place * strip.size, 1 - 2 * odd_bond
                strip.sign = 1 - 2 * (odd_site | odd_bond) if of_columns else 1
        state += count
    return found
