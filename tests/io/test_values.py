"""Whatever saves loads back equal. The rest is refused before the file is touched."""

import collections
import enum

import numpy as np
import pytest

import tngraph as tg
from tests.io.equality import assert_same
from tngraph.algorithms.saving import Saved

GRID = np.arange(24.0).reshape(2, 3, 4)
RECORDS = np.array([(1, [2.5, 3], "é")] * 3, [("a", ">i2"), ("b", "f4", 2), ("c", "U2")])
Point = collections.namedtuple("Point", "x y")


class Measured(np.ndarray):
    def __array_finalize__(self, _):
        self.unit = "km"


class Bare(np.ndarray):
    pass


class FrozenDict(dict):
    def __hash__(self):
        return 0


class Unordered(tuple):
    def __eq__(self, other):
        return isinstance(other, Unordered) and sorted(self) == sorted(other)


class Word(str):
    pass


def nested(depth):
    value = 0
    for _ in range(depth):
        value = (value,)
    return value


def circular():
    value = []
    value += [value, value]
    return value


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(value):
        tg.save(value, tmp_path / "x")
        return tg.load(tmp_path / "x")

    return through_a_file


def test_unusual_values(reloaded):
    values = [
        RECORDS,
        RECORDS[::-2],
        np.zeros(2, np.dtype([("a", "i1"), ("b", "f8")], align=True)),
        np.array(["ab", "😀", ""]),
        np.array([b"a\0b"]),
        np.zeros(3, "V0"),
        np.array(["2020-01-01", "NaT"], "M8[ns]"),
        np.array([3], "m8[5s]"),
        np.array([1], np.longdouble) / 3,
        np.array(2.5),
        np.array(None),
        np.array([[1, "a"], [None, 2**70]], object).T,
        np.empty((0, 3)),
        np.empty((2, 0), object),
        GRID.astype(">f4"),
        GRID.T,
        GRID.transpose(1, 0, 2)[::-1, :, ::2],
        np.broadcast_to(GRID, (2, 2, 3, 4)),
        [-0.0, float("nan"), complex(float("inf"), -0.0), 10**4300 - 1, "\ud800", ["array", 0]],
    ]
    assert_same(reloaded(values), values)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_load_as_their_base(reloaded, tmp_path):
    mapped = np.memmap(tmp_path / "mapped", float, "w+", shape=GRID.shape)
    mapped[:] = GRID
    for value, expected in (
        (mapped, GRID),
        (np.matrix(GRID[0]), GRID[0]),
        (np.matrix([[1, None]]), np.array([[1, None]])),
        (GRID.view(Bare), GRID),
        (RECORDS.view(np.recarray), RECORDS),
        (Point(1, GRID), (1, GRID)),
        (collections.OrderedDict(b=GRID, a=1), {"b": GRID, "a": 1}),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        (np.float32(0.1), float(np.float32(0.1))),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.True_, True),
        (np.str_("a\0"), "a\0"),
        (np.bytes_(b"a\0"), b"a\0"),
    ):
        assert_same(reloaded(value), expected)


def test_the_deepest_value(reloaded):
    assert reloaded(nested(500)) == nested(500)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: np.ma.array([1, 2], mask=[0, 1]), "MaskedArray"),
        (lambda: np.ma.masked, "MaskedConstant"),
        (lambda: GRID.view(Measured), "Measured"),
        (lambda: np.zeros(1, [("a", object)]), "without pickle"),
        (lambda: np.zeros(1, [("α", int)]), "without pickle"),
        (lambda: np.zeros(1, [(f"field{n}", int) for n in range(900)]), "without pickle"),
        (lambda: np.array(["a"], np.dtypes.StringDType()), "without pickle"),
        (lambda: np.longdouble(1) / 3, "numpy.array"),
        (lambda: np.datetime64(1, "ns"), "numpy.array"),
        (lambda: np.timedelta64(1, "ns"), "numpy.array"),
        (lambda: RECORDS[0], "numpy.array"),
        (lambda: {FrozenDict(): 1}, "FrozenDict"),
        (lambda: Unordered((2, 1)), "Unordered"),
        (lambda: Word("a"), "Word"),
        (lambda: enum.IntEnum("Spin", "up").up, "Spin"),
        (lambda: chr(0xD83D) + chr(0xDE00), "surrogates"),
        (lambda: -(10**4300), "4300 digits"),
        (lambda: nested(501), "over 500 deep"),
        (circular, "holds itself"),
    ],
)
def test_what_would_change_is_refused(tmp_path, make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        tg.save(make(), tmp_path / "x")
    assert not list(tmp_path.iterdir())


def model_class():
    class Holder(Saved):
        def __init__(self, content):
            self.content = content

    return Holder


def test_a_model_loads_as_the_class_that_was_asked(tmp_path):
    first, _ = model_class(), model_class()
    first(3).save(tmp_path / "x")
    assert first.load(tmp_path / "x").content == 3
    with pytest.raises(TypeError, match="would load as a model"):
        first({"class": "a", "fields": {}}).save(tmp_path / "x")
    tg.save({"class": "Holder", "fields": {"other": 3}}, tmp_path / "x")
    with pytest.raises(ValueError, match="cannot load a Holder .* 'other'"):
        first.load(tmp_path / "x")
