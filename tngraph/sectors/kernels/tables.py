"""Builds the table of a tensor's blocks from its legs' sectors."""

from typing import Any

import numpy as np

from tngraph.sectors import symmetry
from tngraph.sectors.kernels.operands import sort_by
from tngraph.sectors.records import EVERY_FLUX, GROUP, HEAD, LEG, MATRIX, MOST_GROUPS, words_of
from tngraph.support.jit import general_helper as helper

Array = Any
reduced = helper(symmetry.reduced)
_LEG_WORDS, _GROUP_WORDS = words_of(LEG), words_of(GROUP)
_SCATTER = 0x2545F4914F6CDD1D  # odd, and with bits all over


def example(_function: str, _dtype: np.dtype[Any]) -> tuple[Any, ...]:
    return np.empty(2, np.int64), b"", 0, 0, 0


def build(rules: Array, spaces: bytes, count: int, split: int, flux: int) -> tuple[Any, ...]:
    """What `records.unpacked` takes; with no words, if there are too many groups. Before each leg's
    sectors is a row of their number and is_ket."""
    given, row = np.frombuffer(spaces, np.int64), 0
    row_groups = column_groups = 1
    for number in range(count):
        if number < split:
            row_groups = min(row_groups * given[2 * row], MOST_GROUPS)
        else:
            column_groups = min(column_groups * given[2 * row], MOST_GROUPS)
        row += given[2 * row] + 1
    if row_groups + column_groups > MOST_GROUPS:
        return np.empty(0, np.int64), np.empty(0, MATRIX), 0
    is_open = flux == EVERY_FLUX
    total = row_groups + (0 if is_open else column_groups)

    at_sectors = HEAD + _LEG_WORDS * count
    at_groups = at_sectors + len(given)
    at_listed = at_groups + _GROUP_WORDS * total
    words = np.empty(at_listed + total, np.int64)
    words[0], words[1], words[2] = split, row_groups, at_sectors
    words[3], words[4] = at_groups, at_listed
    for at in range(len(given)):
        words[at_sectors + at] = given[at]
    legs, groups = words[HEAD:at_sectors].view(LEG), words[at_groups:at_listed].view(GROUP)
    sectors, row = words[at_sectors:at_groups], 0
    for leg in legs:
        leg.first, leg.count, leg.is_ket = row + 1, given[2 * row], given[2 * row + 1]
        row += leg.count + 1
    codes = listed = words[at_listed:]  # the codes are not needed once the groups are listed
    _enumerate(rules, sectors, legs[:split], groups[:row_groups], codes[:row_groups])
    if not is_open:
        _enumerate(rules, sectors, legs[split:], groups[row_groups:], codes[row_groups:])
    for group in range(row_groups, total):  # the charge of the rows that it needs
        codes[group] = reduced(rules, flux + reduced(rules, rules[1] - codes[group]))

    # The side with fewer groups fills a hash table, in which the other finds its partners.
    rows_fill = is_open or row_groups <= column_groups
    first, stop = (0, row_groups) if rows_fill else (row_groups, total)
    slots = 4
    while slots < 2 * (stop - first):
        slots *= 2
    work, matched = np.empty((4, slots), np.int64), 0
    keys, numbers, found, places = work[0], work[1], work[2], work[3]
    for slot in range(slots):
        keys[slot] = numbers[slot] = -1
    for group in range(first, stop):
        groups[group].matrix = slot = _slot(keys, codes[group])
        keys[slot] = codes[group]
    for group in range(total):
        if is_open or not first <= group < stop:
            groups[group].matrix = slot = _slot(keys, codes[group])
            if keys[slot] >= 0 and numbers[slot] < 0:
                numbers[slot], found[matched], places[matched] = 0, keys[slot], slot
                matched += 1
    sort_by(found[:matched], places[:matched])

    matrices = np.empty(matched, MATRIX)
    for number in range(matched):
        numbers[places[number]], matrix = number, matrices[number]
        matrix.code = found[number]
        matrix.across = reduced(rules, matrix.code + reduced(rules, rules[1] - max(flux, 0)))
    return words, matrices, _place(groups, row_groups, numbers, matrices, listed)


@helper
def _enumerate(rules: Array, sectors: Array, legs: Array, groups: Array, codes: Array) -> None:
    """The code and size of each group, in place, one leg after another."""
    codes[0], groups[0].size, known = 0, 1, 1
    for leg in legs:
        for group in range(known - 1, -1, -1):
            code, size = codes[group], groups[group].size
            for sector in range(leg.count):
                new = group * leg.count + sector
                codes[new] = reduced(rules, code + sectors[2 * (leg.first + sector)])
                groups[new].size = size * sectors[2 * (leg.first + sector) + 1]
        known *= leg.count


@helper
def _slot(keys: Array, code: int) -> int:
    """Where the code is, or would go."""
    slot = ((code ^ (code >> 29)) * _SCATTER >> 32) & (len(keys) - 1)
    while keys[slot] >= 0 and keys[slot] != code:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@helper
def _place(groups: Array, row_groups: int, numbers: Array, matrices: Array, listed: Array) -> int:
    """Put each group, which has its slot, in its matrix. Returns the number of entries."""
    for matrix in matrices:
        matrix.rows = matrix.columns = matrix.row_stop = matrix.column_stop = 0
    for number in range(len(groups)):
        group = groups[number]
        group.matrix = numbers[group.matrix]
        if group.matrix < 0:
            continue
        matrix = matrices[group.matrix]
        if number < row_groups:
            group.offset = matrix.rows
            matrix.rows += group.size
            matrix.row_stop += 1
        else:
            group.offset = matrix.columns
            matrix.columns += group.size
            matrix.column_stop += 1
    size = place = 0
    for matrix in matrices:
        matrix.offset, matrix.first_row, matrix.first_column = size, place, place + matrix.row_stop
        size += matrix.rows * matrix.columns
        place = matrix.first_column + matrix.column_stop
        matrix.row_stop, matrix.column_stop = matrix.first_row, matrix.first_column
    for number in range(len(groups)):
        if groups[number].matrix < 0:
            continue
        matrix = matrices[groups[number].matrix]
        if number < row_groups:
            listed[matrix.row_stop] = number
            matrix.row_stop += 1
        else:
            listed[matrix.column_stop] = number
            matrix.column_stop += 1
    return size
