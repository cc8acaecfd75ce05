"""FCIDUMP files, against Hamiltonians that are built from their integrals by definition."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tngraph as tg
from tests.operators.fermions import embedded

H2 = """ &FCI NORB=2,NELEC=2,MS2=0,
  ORBSYM=1,5,
  ISYM=1,
 &END
 0.6746E+00 1 1 1 1
 0.6636E+00 2 2 1 1
 0.1813E+00 2 1 2 1
 0.6975E+00 2 2 2 2
 -1.2528E+00 1 1 0 0
 -0.4756E+00 2 2 0 0
 0.7143E+00 0 0 0 0
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "FCIDUMP").write_bytes(text.encode())
        return tg.io.read_fcidump(tmp_path / "FCIDUMP")

    return read


def integrals(count, random):
    one, two = random.standard_normal((count,) * 2), random.standard_normal((count,) * 4)
    for order in (1, 0, 2, 3), (0, 1, 3, 2), (2, 3, 0, 1):
        two = two + two.transpose(order)
    return one + one.T, two


def written(one, two):
    """With every integral that is not zero, however often symmetry repeats it."""
    lines = [f"&FCI NORB={len(one)}, NELEC=1, MS2=1 /"]
    for array, zeros in (two, []), (one, [0, 0]):
        for at in np.argwhere(array):
            lines.append(" ".join(map(str, [array[tuple(at)], *(at + 1), *zeros])))
    return "\n".join([*lines, "1.5 0 0 0 0"])


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_the_hamiltonian(read, count):
    one, two = integrals(count, np.random.default_rng(count))
    sites = dict.fromkeys(range(count), tg.sites.electron())
    c = np.array([[embedded(name, p, sites) for name in ("c_up", "c_down")] for p in sites])
    hops = np.einsum("psba,qsbc->pqac", c, c, optimize=True)
    wanted = 1.5 * np.eye(4**count) + np.tensordot(one - np.einsum("pqqs->ps", two) / 2, hops)
    wanted += (hops @ np.tensordot(two, hops)).sum(axis=(0, 1)) / 2
    H = read(written(one, two))
    assert_allclose(H.to_dense(), wanted, atol=1e-11)
    assert H.sector == {"N": 1, "Sz": 0.5} and H.constant == 1.5 and H.dtype == float
    assert len(H.terms) == len(H.flat.weights)
    H.require_hermitian()


def test_hydrogen_and_its_sector(read, tmp_path):
    H = read(H2)
    ground, excited = -2 * 1.2528 + 0.6746, -2 * 0.4756 + 0.6975
    energy = 0.7143 + np.linalg.eigvalsh([[ground, 0.1813], [0.1813, excited]])[0]
    assert_allclose(np.linalg.eigvalsh(H.to_dense())[0], energy)
    assert H.spaces(H.sector)[1].charges["irrep"].tolist() == [0, 4, 4, 0]
    tg.save(H, tmp_path / "H.tng")
    for same in (H, H - 1, 1 + H, 1 - H, 2 * H, H / 2, tg.load(tmp_path / "H.tng")):
        assert same.sector == {"N": 2, "Sz": 0, "irrep": 0}
    other = tg.models.hubbard(2, t=0) + H
    assert other.sector is None and other.spaces(["irrep"])


FORMS = {
    "D exponents": H2.replace("E+", "D+"),
    "lower case": H2.lower(),
    "slash": H2.replace("&END", "/"),
    "dollars": H2.replace("&", "$"),
    "CRLF": H2.replace("\n", "\r\n"),
    "blank lines": "\n" + H2.replace("\n", "\n \n"),
    "repeated": H2 + "0.1813 1 2 2 1\n0.6636 1 1 2 2\n",
    "orbital energies": H2 + "-0.5 1 0 0 0\n0.6 2 0 0 0\n",
    "from zero": H2.replace("1,5,", "0,4,"),
    "linear": H2.replace("1,5,", "0,14,"),
    "noise": H2 + "1e-14 2 1 0 0\n",
    "restricted": H2.replace("ISYM=1", "ISYM = 1, UHF=.FALSE."),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms(read, form):
    H, wanted = read(FORMS[form]), read(H2)
    assert H.terms == wanted.terms and H.declared == wanted.declared and H.sector == wanted.sector


def test_a_group_that_does_not_hold_is_not_offered(read):
    for text in (H2 + "1e-4 2 1 0 0\n", H2.replace("1,5,", "2*1")):
        assert read(text).sector == {"N": 2, "Sz": 0}


FAULTS = {
    "header": H2[5:],
    "one number for NELEC": H2.replace("NELEC=2,", ""),
    "no state": H2.replace("MS2=0", "MS2=1"),
    "ORBSYM has 1 entries": H2.replace("1,5,", "1,"),
    "ISYM=2 asks for": H2.replace("ISYM=1", "ISYM=2").replace("1,5", "1,1"),
    "unrestricted": H2.replace("ISYM", "IUHF=1, ISYM"),
    "line 12, .*complex": H2 + "(0.1,0.2) 2 1 0 0",
    "line 13, .*four indices": H2 + "\n0.1 2 1 0",
    "line 12, .*NORB=2": H2 + "0.1 3 1 0 0",
    "line 12, .*not finite": H2 + "nan 2 1 0 0",
    "line 12, .*a zero among": H2 + "0.1 2 1 1 0",
    "line 12, .*differs from line 7": H2 + "0.2 1 2 2 1",
    "no integrals": H2[: H2.index("&END") + 5],
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(read, message):
    with pytest.raises(ValueError, match=message):
        read(FAULTS[message])


def test_the_order_of_a_shuffled_chain_of_orbitals(read):
    places = np.random.default_rng(0).permutation(7)
    two = np.zeros((7,) * 4)
    for p, q in itertools.product(range(7), repeat=2):
        two[p, q, q, p] = two[p, q, p, q] = np.exp(-abs(places[p] - places[q]))
    two[0, 1, 2, 3] = 1e-3
    found = places[read(written(np.eye(7), two)).chain_order()].tolist()
    assert found in (list(range(7)), list(range(7))[::-1])


def test_molecules(shared):
    folder = shared / "data" / "molecules"
    assert tg.io.read_fcidump(folder / "h10.FCIDUMP").chain_order() == list(range(10))
    H = tg.io.read_fcidump(folder / "n2.FCIDUMP")
    assert H.sector == {"N": 14, "Sz": 0, "irrep": 0}
    assert [charge.name for charge in H.conserved()] == ["N", "Sz", "irrep"]
