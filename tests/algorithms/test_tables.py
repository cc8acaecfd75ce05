"""Columns as sites: every type comes back as it went in, and every column's shares sum to 1."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tngraph.algorithms.observations import Observations
from tngraph.algorithms.tables.categories import MOST_CELLS
from tngraph.algorithms.tables.forms import Form
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Schema


def every_type(rows=300, seed=0):
    random = np.random.default_rng(seed)
    few = random.integers(3, size=rows)
    days = pd.Series(
        pd.Timestamp("2020-01-01")
        + pd.to_timedelta(300 * few + random.integers(200, size=rows), "D")
    )
    return pd.DataFrame(
        {
            "single": (few + random.normal(size=rows)).astype("float32"),
            "skewed": np.where(few == 0, 0, np.exp(3 * random.normal(size=rows))),
            "nullable": pd.array(random.integers(500, size=rows), "Int64"),
            "byte": few.astype("uint8"),
            "huge": few + 2**60,
            "flag": few == 1,
            "nullable flag": pd.array(few == 2, "boolean"),
            "text": np.array(["a", "b c", "<d>"])[few],
            "name": [f"row {at}" for at in range(rows)],
            "mixed": pd.Series([1, "one", (1, 2)], dtype=object)[few].to_numpy(),
            "moment": days,
            "zoned": days.dt.tz_localize("Europe/Paris"),
            "duration": days - days.min(),
            "date": days.dt.date,
            "date text": days.dt.strftime("%Y-%m-%d"),
            "time text": days.dt.strftime("%Y-%m-%d 07:%M:%S"),
            "month": days.dt.to_period("M"),
            "clock": [datetime.time(hour) for hour in few],
            "ordered": pd.Categorical.from_codes(few, ["low", "mid", "high", "top"], ordered=True),
            "cut": pd.cut(random.normal(size=rows), 4),
            "cut dates": pd.cut(days, 3),
            "interval": pd.arrays.IntervalArray.from_arrays(few, few + 1),
            "constant": 2.5,
            "empty": np.nan,
        }
    )


def log_density(column, values):
    codes, _, log_shares = column.encode(np.asarray(values, float), shares=True)
    return np.log(column.counts / column.counts.sum())[codes] + log_shares


def learned(values):
    return Numbers.learn("x", np.asarray(values), None, Form())


def test_every_type_comes_back(tmp_path):
    table = every_type()
    Schema.learn(table).save(tmp_path / "schema")
    schema = Schema.load(tmp_path / "schema")
    codes = schema.encode(table, shares=True)
    assert np.isfinite(codes.log_shares).all() and list(codes.missing) == [len(table.columns) - 1]
    cells = codes.cells.clip(0).T
    back = schema.table([c.decode(own) for c, own in zip(schema.columns, cells, strict=True)])
    assert back.dtypes.equals(table.dtypes)
    exact = [column.name for column in schema.columns if not column.continuous]
    pd.testing.assert_frame_equal(back[exact], table[exact])
    assert set(table) - set(exact) == {
        *("single", "skewed", "nullable", "moment", "zoned", "duration"),
        *("date", "date text", "time text"),
    }
    assert np.array_equal(schema.encode(back).cells, codes.cells)


MOMENTS = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(200) ** 3, "min"))


@pytest.mark.parametrize(
    "texts",
    [
        MOMENTS.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        MOMENTS.dt.strftime("%Y-%m-%d %H:%M"),
        MOMENTS.dt.strftime("%Y-%m-%d %H:%M:%S.125"),
        MOMENTS.dt.tz_localize("Asia/Tokyo").astype(str),
        (MOMENTS - MOMENTS[99]).map(lambda duration: str(duration + pd.Timedelta(1, "s"))),
        pd.Series(np.arange(200) ** 3 / 4).map("{:.15g}".format),
    ],
    ids=lambda texts: texts[1],
)
def test_ordered_text_keeps_its_order_and_style(texts):
    table = pd.DataFrame({"x": [*texts, "?"]})
    (column,) = Schema.learn(table).columns
    numbers = column.numbers(table.x)
    assert column.continuous and np.isnan(numbers[-1])
    assert np.diff(numbers[:-1]) / (numbers[1] - numbers[0]) == pytest.approx(
        np.diff(np.arange(200) ** 3)
    )
    assert column.shown(numbers[:-1]).tolist() == texts.tolist()


@pytest.mark.parametrize(
    "texts", [[f"{n:05}" for n in range(99)] + ["n/a"], list(map(str, range(99))), ["1", "2", "?"]]
)
def test_codes_stay_categories(texts):
    assert not isinstance(Schema.learn(pd.DataFrame({"x": texts})).columns[0], Numbers)


def test_nanoseconds_are_in_order_and_naive_times_take_the_zone():
    table = pd.DataFrame(
        {"ns": MOMENTS.dt.as_unit("ns").astype(int), "at": MOMENTS.dt.tz_localize("Asia/Tokyo")}
    )
    epochs, zoned = Schema.learn(table).columns
    assert epochs.continuous
    for naive in (MOMENTS, MOMENTS.astype(str)):
        assert np.array_equal(zoned.numbers(naive), zoned.numbers(table["at"]))


def test_single_precision_hits_the_same_atoms():
    values = np.array([0.1, 0.2, 0.3] * 30)
    for fitted, asked in ((values, values.astype("f")), (values.astype("f"), values)):
        assert log_density(learned(fitted), asked) == pytest.approx(-np.log(3), abs=1e-3)


def test_decimals_are_numbers():
    values = np.arange(100) / 4
    decimals = np.array([decimal.Decimal(value) for value in values])
    (column,) = Schema.learn(decimals[:, None]).columns
    assert np.array_equal(column.low, learned(values).low)


DRAWS = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy": lambda random, n: random.standard_cauchy(n),
    "skewed": lambda random, n: np.exp(2 * random.normal(size=n)),
    "zeros": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.5),
    "capped": lambda random, n: random.normal(size=n).clip(None, 1),
    "apart": lambda random, n: random.random(n) + 100 * (random.random(n) < 0.3),
    "whole": lambda random, n: random.poisson(200, n).astype(float),
    "few": lambda random, n: random.choice([-3, 0.5, 7], n),
}


@given(st.sampled_from(list(DRAWS)), st.integers(1, 3000), st.integers(0, 99))
def test_atoms_and_densities_sum_to_one(kind, rows, seed):
    column = learned(DRAWS[kind](np.random.default_rng(seed), rows))
    column.counts += 0.5
    atoms = column.low[column.low == column.high]
    # Pieces that grow geometrically from each end of each cell resolve every tail.
    ends = np.union1d(column.low, column.high)
    away = np.geomspace(1e-7, 1e7, 3000) * column.tail_scales.mean()
    middles = (column.high[:-1] + column.low[1:]) / 2
    knots = np.unique([*middles, *np.add.outer(ends, [0, *away, *-away]).ravel()])
    points = (knots[1:] + knots[:-1]) / 2
    between = ~np.isin(points, atoms)
    integral = np.exp(log_density(column, points))[between] @ np.diff(knots)[between]
    assert integral + np.exp(log_density(column, atoms)).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("kind", DRAWS)
def test_fresh_values_score_and_samples_stay_in_the_support(kind):
    random = np.random.default_rng(0)
    values = DRAWS[kind](random, 4000)
    column = learned(values)
    assert log_density(column, [*DRAWS[kind](random, 4000), 1e30, -1e30]).min() > -200
    drawn = column.decode(column.encode(values).codes, random)
    assert values.min() <= drawn.min() and drawn.max() <= values.max()
    for spike in {"zeros": [0], "capped": [1], "few": [-3, 0.5, 7]}.get(kind, []):
        assert (drawn == spike).sum() == (values == spike).sum()
    assert kind != "apart" or not ((drawn > 1.01) & (drawn < 99.99)).any()
    assert kind != "whole" or not (drawn % 1).any()


@pytest.mark.parametrize("kind", ["whole", "few"])
def test_being_whole_changes_no_meaning(kind):
    values = np.round(DRAWS[kind](np.random.default_rng(0), 300))
    asked = np.arange(values.min() - 3, values.max() + 3, 0.375)
    expected = log_density(learned(values + 0.125), asked + 0.125)
    for own in (values, values.astype(int)):
        assert log_density(learned(own), asked) == pytest.approx(expected)


def test_rare_categories_share_a_cell():
    values = np.array([f"{at:04}" for at in range(1500)], object)
    (column,) = Schema.learn(np.append(values, values[:900].repeat(3))[:, None]).columns
    codes, _, log_shares = column.encode(np.append(values, "new"), shares=True)
    assert column.size == MOST_CELLS and len(set(codes[:900])) == 900 and codes[-1] == -1
    within = np.bincount(codes[:-1], np.exp(log_shares[:-1]))
    assert within + np.exp(log_shares[-1]) == pytest.approx(1)
    assert set(column.decode(codes[:-1].repeat(30), np.random.default_rng(0))) == set(values)


def test_digits_that_were_read_as_numbers_are_their_text():
    schema = Schema.learn(pd.DataFrame({"rooms": ["01", "2", "3+"]}))
    assert schema.encode(pd.DataFrame({"rooms": [2.0, np.nan, 1.0]})).cells.ravel().tolist() == [
        1,
        -1,
        0,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"single": "tall"}, "'single' must hold numbers"),
        ({"single": np.inf}, "'single' holds infinity"),
        ({"moment": 3}, "'moment' must hold times"),
        ({"date text": "soon"}, "'date text' must hold times"),
        ({"flag": "yes"}, "'flag' has the unknown category 'yes'"),
    ],
)
def test_values_of_another_kind_are_named(change, message):
    table = every_type(40)
    with pytest.raises(ValueError, match=message):
        Schema.learn(table).encode(table.assign(**change))


def test_columns_in_another_order_are_refused():
    table = pd.DataFrame(np.eye(3))
    with pytest.raises(ValueError, match=r"must be \[0, 1, 2\]"):
        Schema.learn(table).encode(table[[1, 0, 2]])


def test_weights_are_counts_or_shares():
    assert Observations.of([2, 0, 5], 3).counts.tolist() == [2, 5]
    assert Observations.of([200, 500], 2).counts.tolist() == [1, 1]
    assert Observations.of([200, 500], 2, tabulated=True).counts.tolist() == [200, 500]
    for scale in (1e-9, 0.3, 1e6):
        assert Observations.of(scale * np.ones(4), 4).weights == pytest.approx(1)
        shares = Observations.of(scale * np.array([0.5, 0.5, 0.5, 1e-7]), 4)
        assert shares.weights.sum() == pytest.approx(3, rel=1e-3)


def test_copies_count_once_unless_the_row_is_common_or_likely():
    keys = np.random.default_rng(0).normal(size=(500, 4))
    observed = Observations.of([300, 9, *[1] * 498], 500)
    assert observed.without_copies(keys).counts[:3].tolist() == [300, 1, 1]
    assert observed.without_copies(keys > 0).counts[:3].tolist() == [300, 9, 1]


@given(st.lists(st.integers(1, 5), min_size=4, max_size=9), st.integers(2, 4))
def test_folds_hold_each_observation_out_once(counts, folds):
    observed = Observations.of([*counts, 10], len(counts) + 1)
    splits = list(observed.folds(folds, np.random.default_rng(0)))
    rows = len(counts) + 1
    assert sum(split.held_out.dense(rows) for split in splits) == pytest.approx([*counts, 10])
    for training, held_out in splits:
        assert training.dense(rows) + held_out.dense(rows) == pytest.approx([*counts, 10])
        assert len(training.rows) and len(held_out.rows)
