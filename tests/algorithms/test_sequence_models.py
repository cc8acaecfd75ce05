"""The estimators on strings and trees as distributions: lengths, expressions, symbols, tables."""

import calendar
import io
import itertools
import re
import tracemalloc
from collections import Counter
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from benchmarks.sequences import bigram, length_distance
from tests.algorithms.test_tree_automata import bracketings
from tests.oracles import assert_close, assert_frequencies
from tngraph.algorithms import SpectralLearner, TreeLearner, UniformBornMachine, UniformMPS
from tngraph.algorithms.spectral.born_distribution import Mixture
from tngraph.algorithms.spectral.forest import Forest
from tngraph.algorithms.spectral.lengths import Lengths

SOURCE = UniformMPS.from_hmm(
    [1, 0], [[0.1, 0.9], [0.8, 0.2]], [[0.9, 0.1], [0.2, 0.8]], stop=0.4, alphabet="ab"
)
ON_STRINGS = [SpectralLearner(2, 10, max_sweeps=3), UniformBornMachine(2, max_sweeps=3)]
ON_TREES = TreeLearner(2, max_sweeps=3)
DAYS, DAY_COUNTS = list(calendar.day_name), np.array([100, 200, 300, 100, 200, 300, 50])
RELEASED = Path(__file__).parents[1] / "data" / "models1"


def strings_to(longest, alphabet="ab"):
    return ["".join(s) for n in range(longest + 1) for s in itertools.product(alphabet, repeat=n)]


@cache
def fitted(name):
    """On so few strings that smoothing, and negative weights, matter."""
    model, count = {
        "born": (UniformBornMachine(3, max_sweeps=12), 40),
        "refined": (SpectralLearner(3, max_sweeps=20), 300),
        "signed": (SpectralLearner(8, max_sweeps=0), 100),
    }[name]
    return model.fit(SOURCE.sample(count, 0))


def assert_drawn(drawn, strings, logs):
    """The samples, as far as they are among the strings, have those log-probabilities."""
    counts, chances = Counter(drawn), np.exp(logs - logs.max())
    assert_frequencies(np.array([counts[string] for string in strings]), chances / chances.sum())


def data_for(model, strings):
    return [bracketings(s)[0] for s in strings] if isinstance(model, TreeLearner) else strings


# Weights and repeats


@pytest.mark.parametrize("model", [SpectralLearner(), UniformBornMachine(max_sweeps=2)], ids=type)
def test_counts_give_their_shares(model):
    model = clone(model).fit(DAYS, sample_weight=DAY_COUNTS)
    assert_close(np.exp(model.score_samples(DAYS)), DAY_COUNTS / DAY_COUNTS.sum(), 0.02)


@pytest.mark.parametrize("model", [*ON_STRINGS, ON_TREES], ids=type)
def test_counts_are_repeats(model):
    distinct, counts = data_for(model, ["ab", "ba", "abb", "b", "aaab"]), [30, 7, 52, 11, 9]
    repeated = [item for item, count in zip(distinct, counts, strict=True) for _ in range(count)]
    expected = clone(model).fit(repeated[::-1])
    for data, weights in (
        (distinct, counts),
        (distinct, np.divide(counts, sum(counts))),
        (distinct * 2, counts + [0] * 5),
        (Counter(repeated), None),
    ):
        found = clone(model).fit(data, sample_weight=weights)
        assert_close(found.score_samples(distinct), expected.score_samples(distinct))
        assert found.score(data, sample_weight=weights) == pytest.approx(expected.score(repeated))
    with pytest.raises(ValueError, match="values are its weights"):
        clone(model).fit(Counter(repeated), sample_weight=counts)


@pytest.mark.parametrize("model", [*ON_STRINGS, ON_TREES], ids=type)
def test_copies_and_the_scale_of_weights_are_no_evidence(model):
    data = data_for(model, strings_to(6)[1:])
    weights = np.random.default_rng(0).uniform(1, 2, len(data))

    def scores(*arguments, **options):
        return clone(model).fit(*arguments, **options).score_samples(data)

    assert_close(scores(data * 3), scores(data))
    assert_close(scores(data, sample_weight=1024 * weights), scores(data, sample_weight=weights))


def test_a_grammar_follows_the_counts():
    model = TreeLearner(1).fit({"a": 6000, "b": 2000, ("a", "a"): 1000})
    assert_close(np.exp(model.score_samples(["a", "b"])), np.array([8, 2]) / 11, 0.01)


def test_equal_trees_share_a_code_in_any_order():
    distinct = [tree for string in strings_to(4)[1:] for tree in bracketings(string)]
    picks = np.random.default_rng(0).permutation(100 * len(distinct)) % len(distinct)
    codes = Forest(distinct).codes()
    assert len(set(codes)) == len(distinct)
    assert np.array_equal(Forest([distinct[at] for at in picks]).codes(), codes[picks])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("words", [DAYS, calendar.month_name[1:]], ids=len)
def test_a_born_machine_holds_a_small_vocabulary(words, seed):
    train = np.random.default_rng(seed).choice(words, 700)
    shares = np.unique(train, return_counts=True)[1] / len(train)
    model = UniformBornMachine(max_sweeps=1, random_state=seed).fit(train)
    assert model.score(train) > shares @ np.log(shares) - 0.02
    assert np.isin(model.sample(1000, random_state=0), words).mean() > 0.99


def test_small_bonds_leave_sweeps_for_the_greatest():
    train = np.random.default_rng(3).choice(DAYS, 700)
    model = UniformBornMachine(16).fit(train)
    assert model.converged_ and model.automaton_.rank == 16
    assert model.score(train) > -np.log(7) - 0.1


# Lengths


def test_english_words():
    words = sorted(set(re.findall("[a-z]{2,}", " ".join(topics.values()))))
    words = np.random.default_rng(0).permutation(words).tolist()
    train, test = words[:1000], words[1000:]
    model = UniformBornMachine(8, max_sweeps=30).fit(train)
    assert length_distance(model.sample(10_000, random_state=0), train) < 0.05
    assert model.score(test) > max(bigram(train, test, smoothing) for smoothing in (1, 3, 10, 30))


@pytest.mark.parametrize(
    "lengths", [[7], [0, 2, 4, 6], [2, 3, 40, 41], range(60), [0, 0, 0, 1]], ids=str
)
@pytest.mark.parametrize("bond", [1, 3])
def test_lengths_of_any_shape(lengths, bond):
    random = np.random.default_rng(0)
    train = ["".join(random.choice(list("ab"), n)) for n in random.choice(lengths, 60)]
    model = UniformBornMachine(bond, max_sweeps=2).fit(train)
    assert length_distance(model.sample(10_000, random_state=0), train) < 0.05
    assert np.isfinite(model.score_samples(["", "a", "abbab", "ab" * 100])).all()


def test_lengths_follow_the_weights():
    model = UniformBornMachine(1).fit(["a", "ab", "bbb"] * 9, sample_weight=[1, 3, 0] * 9)
    assert length_distance(model.sample(5000, random_state=0), ["a", "ab", "ab", "ab"]) < 0.03


@given(st.lists(st.integers(0, 9), min_size=1, max_size=9), st.integers(0, 30))
def test_lengths_and_their_tails_sum_to_one(seen, least):
    lengths = Lengths.fitted(np.array(seen), np.ones(len(seen)), np.ones(len(seen), int))
    chances = np.exp(lengths.log_probabilities(np.arange(600)))
    assert chances.sum() == pytest.approx(1)
    assert chances[least:].sum() == pytest.approx(np.exp(lengths.log_tail(least)))


@given(st.integers(0, 2**32 - 1), st.integers(1, 3), st.booleans())
def test_any_weights_are_normalised_at_each_length(seed, bond, sparse):
    random = np.random.default_rng(seed)
    arrays = [random.normal(size=shape) for shape in (bond, (bond, 2, bond), bond)]
    if sparse:  # so that some lengths have no weight
        arrays = [array * random.integers(2, size=array.shape) for array in arrays]
    even = UniformMPS([1.0], np.ones((1, 2, 1)), [1.0], "ab")
    mixture, lengths = (
        Mixture([UniformMPS(*arrays, "ab"), even], [0.9, 0.1]),
        Lengths([3], [1], 0.5),
    )
    chances = np.exp(mixture.log_probabilities(strings := strings_to(10), lengths))
    expected = np.exp(lengths.log_probabilities(np.arange(11)))
    assert_close(np.bincount(list(map(len, strings)), chances), expected, 1e-6)


@pytest.mark.parametrize("train", [["ab", "ba", "abab"] * 9, ["aab"], ["", "b", "aa"]], ids=len)
def test_a_born_machine_sums_to_one(train):
    model, strings = UniformBornMachine(3, "ab", max_sweeps=20).fit(train), strings_to(11)
    logs = model.score_samples(strings)
    assert np.isfinite(logs).all()
    assert np.exp(logs).sum() + np.exp(model.lengths_.log_tail(12)) == pytest.approx(1)
    assert_close(model.score_samples(strings[77:78]), logs[77:78])


def test_few_strings_are_not_learned_by_heart():
    random = np.random.default_rng(0)
    train, test = (random.integers(4, size=(count, 10)) for count in (16, 500))
    assert UniformBornMachine(8).fit(train).score(test) > -1.2 * 10 * np.log(4)


# Expressions


@pytest.mark.parametrize("name", ["born", "refined", "signed"])
@pytest.mark.parametrize(
    ("pattern", "length"),
    [
        (".*", None),
        (".*", 6),
        ("a..b|b", None),
        ("(a|a)*b?", None),
        (".*bbb.*", None),
        ("(ab|bb)*a", None),
        (".{6,}", None),
        ("b*(aa.*)?", 7),
    ],
)
def test_samples_agree_with_scores(name, pattern, length):
    def matches(string):
        return re.fullmatch(pattern, string) and length in (None, len(string))

    model, strings = fitted(name), list(filter(matches, strings_to(10)))
    drawn = model.sample(3000, pattern, random_state=0, length=length)
    assert len(drawn) == 3000 and all(map(matches, drawn))
    assert_drawn(drawn, strings, model.score_samples(strings))


def test_the_share_of_long_samples():
    model = UniformBornMachine(2, max_sweeps=3).fit(["abab" * 3, "ab" * 7, "ba" * 8])
    counts = np.bincount(list(map(len, model.sample(20_000, "a.*|b.*|", 0))))
    chances = np.exp(model.lengths_.log_probabilities(np.arange(len(counts))))
    assert_frequencies(counts, chances)


@pytest.mark.parametrize("name", ["born", "refined", "signed"])
def test_unlikely_and_impossible_samples(name):
    model = fitted(name)
    assert model.sample(2, "b{40}", 0) == ["b" * 40] * 2 and model.sample(0, "a") == []
    assert model.sample(3, "a.*", 1) == model.sample(3, "a.*", 1)
    assert model.sample(1, length=0) == [""]
    for pattern, length in (("a*x", None), ("(ab)*", 3)):
        with pytest.raises(ValueError, match="no string"):
            model.sample(1, pattern, length=length)
    with pytest.raises(ValueError, match="length must be"):
        model.sample(length=-1)


@pytest.mark.parametrize("name", ["born", "refined"])
def test_named_groups_and_compiled_patterns(name):
    model = fitted(name)
    expected = model.sample(9, "(a|bb)+a", 0)
    for pattern in ("(?P<head>a|bb)+a", re.compile("(a|bb)+a")):
        assert model.sample(9, pattern, 0) == expected
    assert model.sample(1, re.compile("ab")) == SOURCE.sample_matching(re.compile("ab"), 1)
    for pattern in ("(?P<head>a)(?P=head)", re.compile("a", re.IGNORECASE)):
        with pytest.raises(ValueError, match="cannot be sampled"):
            model.sample(1, pattern)


def test_a_seed_in_second_place():
    assert fitted("refined").sample(9, 4) == fitted("refined").sample(9, random_state=4)


@pytest.mark.parametrize("model", ON_STRINGS, ids=type)
def test_tokens_at_a_length_after_saving(model, backend, tmp_path):
    train = [["go", 1, "stop"], ["go", "stop"], []] * 9
    model = clone(model).set_params(backend=backend).fit(train)
    model.save(tmp_path / "model")
    loaded, test = type(model).load(tmp_path / "model"), [*train, ["new", 1]]
    assert_close(loaded.score_samples(test), model.score_samples(test))
    drawn = model.sample(5, random_state=0, length=4)
    assert drawn == loaded.sample(5, random_state=0, length=4) and set(map(len, drawn)) == {4}


@pytest.mark.parametrize("length", [None, 5])
def test_a_released_born_machine_samples_its_squared_values(length):
    model = UniformBornMachine.load(RELEASED / "UniformBornMachine.tng")
    sizes = range(7) if length is None else [length]
    strings = [s for n in sizes for s in itertools.product([0, 1], repeat=n)]
    drawn = map(tuple, model.sample(3000, random_state=0, length=length))
    assert_drawn(drawn, strings, np.log(model.automaton_.evaluate(strings) ** 2))


# Symbols that training never had


@pytest.mark.parametrize("model", [*ON_STRINGS, ON_TREES], ids=type)
def test_a_rare_symbol(model):
    data = ["ab", "ba", "aab"] * 6 + ["az", "z"]
    data = data_for(model, data)
    assert np.isfinite(cross_val_score(model, data, cv=2, error_score="raise")).all()
    assert np.isfinite(clone(model).set_params(alphabet="abz").fit(data[:-2]).score(data))
    with pytest.raises(ValueError, match="'z' is not in"):
        clone(model).set_params(alphabet="ab").fit(data[:-2]).score(data)


@pytest.mark.parametrize("model", ON_STRINGS, ids=type)
def test_the_share_of_unseen_symbols_in_strings(model):
    model = clone(model).fit(["a"] + [""] * 30)
    chances = np.exp(model.score_samples(strings := strings_to(13, "az")))
    unseen = np.array(["z" in string for string in strings])
    assert chances[unseen].sum() == pytest.approx(model.unseen_share_, rel=1e-3)
    assert 0.9999 < chances.sum() < 1 + 1e-12


def test_the_share_of_unseen_symbols_in_trees():
    model = clone(ON_TREES).fit(["a", ("a", "b"), (("b", "a"), "a")] * 9)
    known, every = (
        np.exp(model.score_samples([t for s in strings_to(4, symbols)[1:] for t in bracketings(s)]))
        for symbols in ("ab", "abz")
    )
    assert 1 - known.sum() / every.sum() == pytest.approx(model.unseen_share_)


# pandas


@pytest.mark.parametrize("model", [*ON_STRINGS, ON_TREES], ids=type)
def test_a_column_is_its_values(model):
    data = ["ab", "ba", "abb", "b"] * 6
    data = data_for(model, data)
    expected = clone(model).fit(data).score_samples(data)
    series = pd.Series(data, range(len(data), 0, -1), name="word")
    for table in (series, series.to_frame(), series.to_frame().to_numpy()):
        found = clone(model).fit(table)
        assert_close(found.score_samples(table), expected)
        assert_close(found.automaton_.evaluate(table), found.automaton_.evaluate(data))
    with pytest.raises(ValueError, match=r"2 columns.*X\[name\]"):
        found.score(pd.DataFrame({"word": data, "count": 1}))


@pytest.mark.parametrize("model", ON_STRINGS, ids=type)
def test_what_read_csv_changes(model):
    for text, error in (
        ("w\nab\nnull", ValueError),
        ('w\nab\n""', ValueError),
        ("w\n01", TypeError),
    ):
        with pytest.raises(error, match="dtype=str, keep_default_na=False"):
            clone(model).fit(pd.read_csv(io.StringIO(text)))
    options = {"dtype": str, "keep_default_na": False, "skip_blank_lines": False}
    table, data = pd.read_csv(io.StringIO("w\nnull\n\n01\n"), **options), ["null", "", "01"]
    assert clone(model).fit(table).score(table) == clone(model).fit(data).score(data)


@pytest.mark.parametrize("rows", [[[0, 1, 1], [1, 0, 2]], [list("abb"), list("bac")]], ids=str)
def test_a_table_of_symbols_is_its_rows(rows):
    model, table = clone(ON_STRINGS[0]), pd.DataFrame(rows, columns=list("xyz"))
    assert model.fit(table).score(table) == clone(model).fit(rows).score(rows)


@pytest.mark.parametrize("cells", [["ab", "b", ""], ["a", "b"], [10, 11]], ids=str)
def test_an_array_of_one_column(cells):
    strings = [cell if isinstance(cell, str) else [cell] for cell in cells]
    model, column = clone(ON_STRINGS[0]), np.array(cells)[:, None]
    assert model.fit(column).score(column) == clone(model).fit(strings).score(strings)


@pytest.mark.parametrize("text", ["('a', 'b')", "(S (A a) (B b))"])
def test_printed_trees_are_refused(text):
    with pytest.raises(TypeError, match="one leaf"):
        TreeLearner().fit(pd.Series([text]))


# Long strings


def test_one_long_string_is_learned_from_pieces():
    random = np.random.default_rng(0)
    train, test = ("".join(random.choice(["aab", "c"], 1000)) for _ in range(2))
    model = UniformBornMachine(4, max_sweeps=12).fit([train])
    assert model.score([test]) > -1.25 * 1000 * np.log(2)
    assert len(model.sample(1, random_state=0, length=2000)[0]) == 2000
    assert max(map(len, model.sample(9, "(aab)*", 0))) < 100


@pytest.mark.parametrize("model", ON_STRINGS, ids=type)
def test_short_strings_are_not_padded_to_a_long_one(model):
    def peak(data):
        tracemalloc.start()
        clone(model).set_params(max_sweeps=0).fit(data).score(data)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    short, long = SOURCE.sample(5000, 0), ["abb" * 400]
    assert peak(short + long) < 2 * (peak(short) + peak(long))
