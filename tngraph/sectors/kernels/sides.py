"""Prepares one side of a sandwich: a message's channels, joined with a site by a sparse core."""

from typing import Any

import numpy as np

from tngraph.backends.cpu.pointers import item_bytes
from tngraph.sectors.kernels.calls import start_of
from tngraph.sectors.kernels.operands import find
from tngraph.sectors.records import Table, empty_table
from tngraph.sectors.sandwich_records import STRIP, Terms, empty_terms
from tngraph.support.jit import general_helper as helper

Array = Any


def example(function: str, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    if function == "strips":
        return empty_table(), True, True
    return empty_terms(dtype), empty_table(), np.empty(1, dtype), 0.0


def operators(terms: Terms, table: Table, buffer: Array, rounding: float) -> tuple[Array, ...]:
    """The last three fields of `Operators`, and the sums of channels that they point into.

    A hop with one entry only points at the message. A `rounding` under 0 finds no identity.
    """
    hops, sources, item = terms.hops, terms.sources, item_bytes(buffer)
    kets, bras = table.legs[1].count, table.legs[2].count
    offsets = np.empty((kets, bras), np.int64)
    for ket in range(kets):
        for bra in range(bras):
            offsets[ket, bra] = table.groups[table.row_groups + ket * bras + bra].offset
    size = 0
    for hop in hops:
        number = table.groups[sources[hop.first].sector].matrix
        if number >= 0 and hop.stop - hop.first > 1:
            size += table.matrices[number].columns
    sums, end = np.empty(size, buffer.dtype), 0
    addresses, factors = np.empty(len(hops), np.int64), np.empty(len(hops), buffer.dtype)
    neutral = find(table.matrices, 0) if rounding >= 0 else -1
    for at in range(len(hops)):
        hop = hops[at]
        number = table.groups[sources[hop.first].sector].matrix
        if number < 0:  # the bond has no pair of sectors that these channels join
            addresses[at] = factors[at] = 0
            continue
        offset, length = table.matrices[number].offset, table.matrices[number].columns
        if hop.stop - hop.first == 1:
            start = offset + sources[hop.first].place * length
            addresses[at], factors[at] = start_of(buffer) + item * start, terms.values[hop.first]
            if number == neutral and _is_identity(table, offsets, buffer[start:], rounding):
                addresses[at] = 0
            continue
        total = sums[end : end + length]
        for place in range(length):
            total[place] = 0
        for entry in range(hop.first, hop.stop):
            value, channel = terms.values[entry], buffer[offset + sources[entry].place * length :]
            for place in range(length):
                total[place] += value * channel[place]
        addresses[at], factors[at] = start_of(total), 1
        end += length
    return addresses, factors, offsets, sums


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
