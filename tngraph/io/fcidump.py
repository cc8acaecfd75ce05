"""FCIDUMP files, in which quantum chemistry programs write a molecule's integrals."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tngraph.operators import molecules
from tngraph.operators.molecules import Integrals
from tngraph.operators.opsum import OpSum, from_table
from tngraph.support.archive import File

_NOISE = 1e-8  # in an integral that symmetry makes zero, or equal to another
_MOST_ORBITALS = 2**15  # so that four indices make one integer
_HEADER = re.compile(r"\s*[&$]FCI\b(.*?)(?:[&$]END\b|/|\$)", re.IGNORECASE | re.DOTALL)
_UNRESTRICTED = "has unrestricted orbitals, which differ between the spins"
_REFUSED = {
    "UHF": _UNRESTRICTED,
    "IUHF": _UNRESTRICTED,
    "TREL": "has relativistic, complex integrals",
    "COMPLEX": "has complex integrals",
}


class _Header(NamedTuple):
    orbitals: int
    sector: dict[str, float]
    labels: list[int]
    """ORBSYM, as it is written."""
    state_label: int


class _Rows(NamedTuple):
    values: np.ndarray
    indices: np.ndarray
    """Four rows. Orbitals count from 1, and 0 is none."""
    lines: list[str]
    first_line: int

    def line(self, row: int) -> str:
        """Its number and text, for a message."""
        held = [at for at, line in enumerate(self.lines) if line.strip()]
        return f"line {self.first_line + held[row]}, {self.lines[held[row]].strip()!r:.80},"


def read_fcidump(path: File) -> OpSum:
    """A molecule's Hamiltonian, on electron sites 0, 1, ... in the file's order of orbitals.

    Its `sector` has the header's N and Sz, and "irrep" if the orbitals have a point group.
    """
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    try:
        return _operator(text)
    except ValueError as error:
        raise ValueError(f"cannot read {path} as a FCIDUMP file: {error}") from None


def _operator(text: str) -> OpSum:
    if (match := _HEADER.match(text)) is None:
        raise ValueError("it must start with a header, from &FCI to &END or /")
    header = _header(match[1])
    rows = _rows(text[match.end() :], 1 + text.count("\n", 0, match.end()), header.orbitals)
    values, indices = _distinct(rows, header.orbitals)
    held = np.count_nonzero(indices, axis=0)  # of a row with one index, an orbital's energy
    sector = header.sector
    irreps = _irreps(header, values[held > 1], indices[:, held > 1])
    if irreps is not None:
        values = np.where(_is_forbidden(irreps, indices), 0, values)
        sector = sector | {"irrep": max(header.state_label - 1, 0)}
    elif header.state_label > 1:
        raise ValueError(
            f"ISYM={header.state_label} asks for a state that is not totally symmetric, but ORBSYM "
            "gives the orbitals no point group that the integrals have"
        )
    is_one, is_two = (held == 2) & (values != 0), (held == 4) & (values != 0)
    one = Integrals(indices[:2, is_one] - 1, values[is_one])
    two = Integrals(indices[:, is_two] - 1, values[is_two])
    constant = float(values[held == 0].sum())
    return from_table(molecules.hamiltonian(header.orbitals, constant, one, two, irreps), sector)


# The header


def _header(text: str) -> _Header:
    _, *parts = re.split(r"([A-Z]\w*)\s*=", re.sub(r"!.*", "", text).upper())
    pairs = zip(parts[::2], parts[1::2], strict=True)
    fields = {name: value.replace(",", " ").split() for name, value in pairs}
    for name, what in _REFUSED.items():
        if any(word.strip(".") not in ("0", "F", "FALSE") for word in fields.get(name, ())):
            raise ValueError(f"it {what} ({name}); only real, restricted orbitals are read")
    orbitals, electrons = _integer(fields, "NORB"), _integer(fields, "NELEC")
    if not 1 <= orbitals <= _MOST_ORBITALS:
        raise ValueError(f"NORB must be from 1 to {_MOST_ORBITALS}, not {orbitals}")
    excess = _integer(fields, "MS2", electrons % 2)
    if (electrons + excess) % 2 or abs(excess) > min(electrons, 2 * orbitals - electrons):
        raise ValueError(f"no state of NORB={orbitals} has NELEC={electrons} and MS2={excess}")
    labels = _integers(fields, "ORBSYM")
    if labels and len(labels) != orbitals:
        raise ValueError(f"ORBSYM has {len(labels)} entries, but NORB is {orbitals}")
    sector = {"N": electrons, "Sz": excess / 2 if excess % 2 else excess // 2}
    return _Header(orbitals, sector, labels, _integer(fields, "ISYM", 1))


def _integers(fields: dict[str, list[str]], name: str) -> list[int]:
    found = []
    for word in fields.get(name, ()):
        if (match := re.fullmatch(r"(?:(\d{1,5})\*)?([+-]?\d+)", word)) is None:  # 3*1 is 1,1,1
            raise ValueError(f"{name} must be whole numbers, not {word!r:.80}")
        found += [int(match[2])] * int(match[1] or 1)
    return found


def _integer(fields: dict[str, list[str]], name: str, default: int | None = None) -> int:
    found = _integers(fields, name) or ([] if default is None else [default])
    if len(found) != 1:
        raise ValueError(f"its header needs one number for {name}")
    return found[0]


# The integrals


def _rows(text: str, first_line: int, orbitals: int) -> _Rows:
    if not text.strip():
        raise ValueError("it has no integrals")
    lines = text.split("\n")
    numbers = text.replace("D", "e").replace("d", "e").replace(",", " ").split("\n")
    try:
        table = np.loadtxt(numbers, comments=None, ndmin=2)
    except ValueError:
        table = np.zeros((0, 0))
    if table.shape[1] != 5:
        at = next((at for at, line in enumerate(numbers) if not _is_row(line)), 0)
        is_complex = "(" in lines[at] or table.shape[1] == 6
        raise ValueError(
            f"line {first_line + at}, {lines[at].strip()!r:.80}, must be a real number and four "
            f"indices{'; complex integrals are not read' if is_complex else ''}"
        )
    indices = table[:, 1:].T.copy()
    rows = _Rows(table[:, 0], indices, lines, first_line)
    in_range = (indices >= 0) & (indices <= orbitals) & (indices == indices.round())
    i, j, k, last = indices > 0
    faults = {
        "has a value that is not finite": ~np.isfinite(rows.values),
        f"needs indices from 0 to NORB={orbitals}": ~in_range.all(axis=0),
        "has a zero among its orbitals": (j & ~i) | (k & ~j) | (k != last),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise ValueError(f"{rows.line(int(is_faulty.argmax()))} {fault}")
    return rows._replace(indices=indices.astype(np.int64))


def _is_row(line: str) -> bool:
    try:
        return not line.strip() or np.loadtxt([line], comments=None).shape == (5,)
    except ValueError:
        return False


def _distinct(rows: _Rows, orbitals: int) -> tuple[np.ndarray, np.ndarray]:
    """The values and indices of one row for each integral, however often symmetry repeats it."""
    i, j, k, last = rows.indices
    left = np.maximum(i, j) * (orbitals + 1) + np.minimum(i, j)
    right = np.maximum(k, last) * (orbitals + 1) + np.minimum(k, last)
    keys = np.maximum(left, right) * (orbitals + 1) ** 2 + np.minimum(left, right)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    differs = abs(rows.values - rows.values[first[group]]) > _NOISE * (1 + abs(rows.values))
    if differs.any():
        row = int(differs.argmax())
        raise ValueError(
            f"{rows.line(row)} differs from {rows.line(first[group[row]])} which is the same "
            "integral; unrestricted or complex orbitals are not read"
        )
    return rows.values[first], rows.indices[:, first]


def _irreps(header: _Header, values: np.ndarray, indices: np.ndarray) -> list[int] | None:
    """Of the orbitals, numbered so that their product is XOR; None, if there is no such group.

    Molpro's numbers start at 1, and PySCF's own at 0. For a linear molecule, the last digit of
    PySCF's is the irrep in D2h or C2v.
    """
    for irreps in [label - 1 for label in header.labels], [label % 10 for label in header.labels]:
        if not any(irreps):
            return None
        in_range = all(0 <= irrep < 8 for irrep in irreps) and 0 <= header.state_label <= 8
        if in_range and (abs(values[_is_forbidden(irreps, indices)]) <= _NOISE).all():
            return irreps
    return None


def _is_forbidden(irreps: list[int], indices: np.ndarray) -> np.ndarray:
    return np.asarray(np.bitwise_xor.reduce(np.array([0, *irreps])[indices], axis=0) != 0)
