"""Spaces and charged tensors in files."""

import copy
import itertools
import json
import math
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tngraph as tg
from tests.sectors.graded import KINDS, random_network
from tngraph.algorithms import dmrg
from tngraph.support import archive

FILE = Path(__file__).parents[1] / "data" / "version3.tng"


def sample():
    """What tests/data/version3.tng holds, and its tensor's dense entries."""
    number, spin = np.array([0, 1, 1, 2, 1]), np.array([0, 0.5, -0.5, 0, 0.5])
    k = np.array([0, 1, 2, 0, 1])
    space = tg.Space({"N": number, "Sz": spin, "k": k}, {"k": 3}, number % 2)
    n, sz, turn = (q[:, None, None] - q[:, None] + q for q in (number, spin, k))
    array = np.arange(1.0, 126).reshape(5, 5, 5) * ((n == 1) & (sz == -0.5) & (turn % 3 == 2))
    tensor = tg.ChargedTensor(array, {"a": space, "b": space.dual, "c": space}).labelled(7)
    return {
        "space": space,
        "network": tg.Network({"T": tensor.arranged("a", "bc")}, None, 3),
    }, array


def assert_same_tensor(found, expected):
    assert (found.indices, found.labels) == (expected.indices, expected.labels)
    assert (found.layout.spaces, found.charge) == (expected.layout.spaces, expected.charge)
    assert (found.dtype, found.layout.split) == (expected.dtype, expected.layout.split)
    assert_array_equal(np.asarray(found), np.asarray(expected))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("charges") / "file.tng"


def test_version_3_opens():
    loaded, (made, array) = tg.load(FILE), sample()
    assert loaded["space"] is made["space"] and loaded["network"].exponent == 3
    assert_same_tensor(loaded["network"]["T"], made["network"]["T"])
    assert_array_equal(np.asarray(loaded["network"]["T"]), array)


@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from("fdD"))
def test_tensors_load_whole(path, seed, kind, dtype):
    tensors, _ = random_network(np.random.default_rng(seed), kind, 2, dtype)
    tensors += [tensors[0].conj(), tg.contract(tensors[0], tensors[0].conj())]
    tensors.append(tensors[0].fuse({"all": tensors[0].indices}))
    tg.save(tensors, path)
    for found, expected in zip(tg.load(path), tensors, strict=True):
        assert_same_tensor(found, expected)


def test_only_charges_raise_the_version(path, backend):
    tensor = sample()[0]["network"]["T"].to(backend)
    product = tg.Space({"g": [3, 0, 5]}, {"g": (2, 3)}).dual
    for value, version in [(tensor.to_dense(), 1), (tensor, 3), (product, 3)]:
        tg.save(value, path)
        with zipfile.ZipFile(path) as file:
            assert json.loads(file.read("header.json"))["version"] == version
    assert tg.load(path) is product


def test_later_tensors_get_other_labels(path):
    space = tg.Space({}, odd=[False, True])
    ahead = tg.ChargedTensor([0, 1], {"a": space}).labels[0] + 100
    tg.save(tg.ChargedTensor([0, 1], {"a": space}), path)
    header, arrays = archive.read(path, math.inf)
    header["value"][-1] = ["tuple", ahead]
    archive.write(path, header, arrays)
    assert tg.load(path).labels == (ahead,)
    assert tg.ChargedTensor([0, 1], {"b": space}).labels[0] > ahead


def test_the_manual_describes_the_entries():
    """A reader of its own, from docs/files.md."""
    header, arrays = archive.read(FILE, math.inf)

    def plain(value):
        if not isinstance(value, list):
            return value
        return arrays[value[1]] if value[0] == "array" else [plain(part) for part in value[1:]]

    def listed(charges):
        return np.array(charges[0][1::2]).T, charges[1]

    def sectors(_, charges, sizes, order, is_dual):
        states = np.split(order, np.cumsum(sizes)[:-1])
        sign = -1 if is_dual else 1
        return [(sign * q, *rest, not is_dual) for q, *rest in zip(*listed(charges), states)]  # noqa: B905

    def lines(spaces, charge):
        for choice in itertools.product(*[sectors(*space) for space in spaces]):
            excess = sum(sector[0] for sector in choice) - charge
            if not (excess[0] or excess[1] or excess[2] % 3):
                n, k = (sum(s[1] and (s[3] or any_way) for s in choice) for any_way in (1, 0))
                for states in itertools.product(*[sector[2] for sector in choice]):
                    yield states, (-1) ** (n * (n - 1) // 2 + k)

    entries, _, spaces, split, _, own, matrices, _ = plain(header["value"])[3][0][1]
    array, entries = np.zeros((5, 5, 5)), iter(entries)
    for charge in listed(matrices)[0]:
        for row, _ in lines(spaces[:split], charge):
            for column, sign in lines(spaces[split:], listed(own)[0][0] - charge):
                array[row + column] = sign * next(entries)
    assert_array_equal(array, sample()[1])


def places(value, above=()):
    for at, part in enumerate(value[1:] if isinstance(value, list) else (), 1):
        yield (*above, at)
        yield from places(part, (*above, at))


def test_any_wrong_part_is_damage_or_harmless(monkeypatch):
    header, arrays = archive.read(FILE, math.inf)
    value = header["value"][4][1][2]  # the tensor
    wrong = [None, True, -1, 0, 3, 2**31, 2**61, 0.25, "x", ["list"], ["array", 0], ["array", 1]]
    damaged = 0
    for (*above, last), part in itertools.product(places(value), wrong):
        holder = changed = copy.deepcopy(value)
        for at in above:
            holder = holder[at]
        holder[last] = part
        monkeypatch.setattr(archive, "read", lambda *_, v=changed: ({"value": v}, arrays))
        try:
            tensor = tg.load("file")
        except ValueError as error:
            assert "is damaged" in str(error)
            damaged += 1
        else:
            assert tensor.conj().norm() == pytest.approx(np.linalg.norm(sample()[1]))
    assert damaged > 1000


def test_entries_are_checked(path):
    tg.save(sample()[0]["network"]["T"], path)
    header, (entries, *rest) = archive.read(path, math.inf)
    for changed in (entries[1:], entries[None], entries.astype(int), entries.astype("f2")):
        archive.write(path, header, [changed, *rest])
        with pytest.raises(ValueError, match="is damaged"):
            tg.load(path)
    archive.write(
        path, header, [array.astype(array.dtype.newbyteorder()) for array in (entries, *rest)]
    )
    assert_array_equal(np.asarray(tg.load(path).conj().conj()), sample()[1])


def test_a_result_with_an_odd_state(path):
    H = tg.models.hubbard(nx.path_graph(3))
    found = dmrg(H, 8, sector={"N": 3, "Sz": 0.5})
    tg.save([found, found.state.operator(H)], path)
    loaded, operator = tg.load(path)
    assert (loaded.energy, loaded.state.is_canonical) == (found.energy, True)
    assert loaded.state.inner(found.state) == pytest.approx(1)
    assert loaded.state.expectation(operator) == pytest.approx(found.energy)
    pytest.importorskip("quimb")
    exported = tg.io.to_quimb_mps(loaded.state).to_dense()
    assert np.allclose(np.ravel(exported), found.state.to_dense().ravel())
