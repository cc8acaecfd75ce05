import itertools
import math
import re
from collections import Counter
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV

from examples import languages
from tests.oracles import assert_close, assert_frequencies, values
from tngraph.algorithms import (
    SpectralLearner,
    UniformBornMachine,
    UniformMPS,
    learn_rnn,
    read_pautomac,
)
from tngraph.algorithms.spectral.born_likelihood import Likelihood, Pieces
from tngraph.algorithms.spectral.strings import encode

RANDOM = np.random.default_rng(0)
HMM = [RANDOM.dirichlet([0.4] * n, m) for m, n in (((), 3), (3, 3), (3, 2))]
SOURCE = UniformMPS.from_hmm(*HMM, stop=[0.2, 0.4, 0.5], alphabet="ab")


def automaton(rank=4, symbols=3, dtype=float, outputs=(), scale=1.0, alphabet=None):
    core = scale * values((rank, symbols, rank), dtype, 1) / math.sqrt(rank * symbols)
    return UniformMPS(values([rank], dtype), core, values((rank, *outputs), dtype, 2), alphabet)


def product(model, string):
    matrices = [model.core[:, model.alphabet.index(symbol)] for symbol in string]
    return reduce(np.matmul, [model.start, *matrices, model.final])


def words(alphabet, longest):
    return [w for size in range(longest + 1) for w in itertools.product(alphabet, repeat=size)]


def assert_alike(found, truth, length):
    strings = np.random.default_rng(1).integers(len(truth.alphabet), size=(20, length))
    assert_close(found.evaluate(strings), [product(truth, s) for s in strings], 1e-8)


@given(
    st.lists(st.lists(st.integers(0, 2), max_size=6), max_size=8), st.sampled_from([float, complex])
)
def test_values_of_any_batch(strings, dtype):
    model = automaton(dtype=dtype, outputs=[2])
    expected = np.reshape([product(model, string) for string in strings], (-1, 2))
    assert_close(model.evaluate(strings), expected)
    assert_close(model.evaluate([np.eye(3)[string] for string in strings]), expected)


def test_long_strings_do_not_underflow(backend):
    model = UniformMPS([1.0], [[[0.1], [0.3]]], [2.0]).to(backend)
    for batch in ([[0] * 900, [1]], [np.eye(2)[[0] * 900], np.eye(2)[[1]]]):
        found, logs = model.log_evaluate(batch)
        assert_close(np.log(found) + logs, np.log(2) + [900 * np.log(0.1), np.log(0.3)])


def test_probabilities(backend):
    model, strings = SOURCE.to(backend), ["".join(w) for w in words("ab", 6)]
    forward = HMM[0] * [0.8, 0.6, 0.5] * HMM[2][:, 1] @ HMM[1] @ [0.2, 0.4, 0.5]
    assert_close(model.evaluate(["b"]), [forward])
    assert_close(model.total(), 1.0)
    prefix, a, b = model.prefix_probabilities(["ab", "aba", "abb"])
    assert_close(model.next_probabilities(["ab"]) * prefix, [[a, b, product(SOURCE, "ab")]])
    assert_close(np.exp(model.log_probabilities(strings)), chances := SOURCE.evaluate(strings))
    drawn = Counter(model.sample(5000, 0))
    counts = np.array([drawn[string] for string in strings])
    assert_frequencies(np.r_[counts, 5000 - counts.sum()], np.r_[chances, 1 - chances.sum()])
    with pytest.raises(ValueError, match="diverges"):
        UniformMPS.from_hmm(*HMM).total()


@pytest.mark.parametrize("dtype", [float, complex])
def test_minimisation_and_other_forms(dtype, backend, tmp_path):
    truth = automaton(dtype=dtype)
    core = np.zeros((8, 3, 8), dtype)
    core[:4, :, :4] = core[4:, :, 4:] = truth.core
    doubled = UniformMPS(np.tile(truth.start, 2), core, np.tile(truth.final, 2) / 2).to(backend)
    doubled.minimised().save(tmp_path / "model")
    assert (found := UniformMPS.load(tmp_path / "model")).rank == 4
    assert_alike(found, truth, 30)
    assert_close(found.unroll(3).contract().data[2, 0, 1], product(truth, [2, 0, 1]))
    assert found.draw().axes


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("rank", [None, 4, 9])
def test_exact_hankel_blocks(dtype, rank, backend):
    truth, basis = automaton(dtype=dtype), words(range(3), 2)
    block = np.array([[product(truth, u + v) for v in basis] for u in basis])
    shifted = [[[product(truth, (*u, s, *v)) for v in basis] for s in range(3)] for u in basis]
    arrays = map(backend.from_host, (block, np.array(shifted), block[0], block[:, 0]))
    assert_alike(found := UniformMPS.from_hankel(*arrays, rank), truth, 50)
    assert found.rank == 4


@pytest.mark.parametrize(
    ("half", "shape"), [(1, (2, 3)), (3, (4, 3, complex, [2])), (30, (20, 4))], ids=str
)
def test_three_mps(half, shape, backend):
    truth = automaton(*shape)
    trees = [truth.to_tree(size).to(backend) for size in (half, 2 * half, 2 * half + 1)]
    assert_alike(UniformMPS.from_mps(*trees), truth, 20 * half)
    born = UniformMPS.from_mps(*(tree.normalised() for tree in trees)).to_tree(9).normalised()
    assert abs(born.to("numpy").inner(truth.to_tree(9).normalised())) == pytest.approx(1)


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_a_recurrent_network_is_learned(outputs):
    truth, random = automaton(3, 3, outputs=outputs), np.random.default_rng(0)
    inputs = [random.normal(size=(size, 3)) for size in (2, 4, 5) for _ in range(800)]
    found = learn_rnn(inputs, truth.evaluate(inputs), 3)
    fresh = list(random.normal(size=(20, 12, 3)))
    assert_close(found.evaluate(fresh), truth.evaluate(fresh), 1e-5)
    with pytest.raises(ValueError, match="no l, 2l"):
        learn_rnn(inputs[:900], np.zeros(900), 3)


@pytest.mark.parametrize("statistics", ["substring", "prefix", "string"])
def test_exact_frequencies_give_the_automaton(statistics):
    short = UniformMPS.from_hmm(*HMM, stop=[0.93, 0.9, 0.95], alphabet="ab")
    strings = words("ab", 12)
    model = SpectralLearner(3, 14, statistics, longest=2, max_sweeps=0)
    model.fit(strings, sample_weight=short.evaluate(strings))
    assert_close(
        model.spectral_.evaluate(strings[:60]) / short.evaluate(strings[:60]), [1.0] * 60, 1e-4
    )


def test_learning_on_every_back_end(backend, tmp_path):
    train, test = SOURCE.sample(3000, 0), SOURCE.sample(1000, 1)
    SpectralLearner(backend=backend, max_sweeps=10).fit(train).save(tmp_path / "model")
    model = SpectralLearner.load(tmp_path / "model")
    assert abs(model.score(test) - SOURCE.log_probabilities(test).mean()) < 0.02
    assert set("".join(model.sample(50, 0))) == {"a", "b"}


@pytest.mark.parametrize("sweeps", [0, 5])
def test_too_high_a_rank_still_gives_probabilities(sweeps):
    short = UniformMPS.from_hmm(*HMM, stop=0.8, alphabet="ab")
    model = SpectralLearner(20, max_sweeps=sweeps).fit(short.sample(300, 0))
    logs = model.score_samples(strings := words("ab", 12))
    assert np.isfinite(logs).all() and 0.999 < np.exp(logs).sum() < 1 + 1e-9
    assert_close(model.score_samples(strings[77:78]), logs[77:78])


def test_tokens_searches_and_errors():
    strings = [["go", ("x", 1), "stop"], ["go", "stop"], []] * 20
    search = GridSearchCV(SpectralLearner(), {"rank": [1, 4]}, cv=2).fit(strings)
    assert search.best_params_ == {"rank": 4} and search.score(strings) > -1.2
    assert np.isfinite(SpectralLearner().fit(["a"]).score(["aaa", ""]))
    assert np.isfinite(search.score([["run"]]))
    with pytest.raises(TypeError, match="not one string"):
        SpectralLearner().fit("abab")
    with pytest.raises(ValueError, match="no strings"):
        SpectralLearner().fit([])


def test_the_competition_format(tmp_path):
    (path := tmp_path / "train").write_bytes(b"\xef\xbb\xbf3 2\r\n\r\n2\t0  1 \r\n0\r\n1 1")
    assert read_pautomac(path) == [[0, 1], [], [1]]
    for text, cause in (
        ("1 2\n2 0", "line 2"),
        ("2 2\n0", "says 2"),
        ("1 2\n1 x", "'1 x'"),
        ("", "begin"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            read_pautomac(path)


def test_a_published_problem(shared):
    path = shared / "data" / "sequences" / "dfa_10.train"
    logs = (
        SpectralLearner()
        .fit(read_pautomac(path))
        .score_samples(read_pautomac(path.with_suffix(".test")))
    )
    truth = np.loadtxt(path.with_suffix(".solution"))[1:]
    assert math.exp(-truth @ (logs - np.logaddexp.reduce(logs))) < 51.4703 * 1.003


PATTERNS = [
    ".{4}",
    "a..b",
    "(a|a)*",
    r"a*\(b?",
    "(ab|[^a]){1,3}",
    r"(?:b|)\w{,2}?a+",
    ".*a",
    "a{2,}|",
    "",
]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_samples_of_an_expression(pattern, dtype):
    model = automaton(dtype=dtype, scale=0.45, alphabet="ab(")
    strings = [s for w in words("ab(", 8) if re.fullmatch(pattern, s := "".join(w))]
    drawn = Counter(model.sample_matching(pattern, 4000, 0))
    assert all(re.fullmatch(pattern, string) for string in drawn)
    weights = abs(model.evaluate(strings)) ** 2
    assert_frequencies(np.array([drawn[string] for string in strings]), weights / weights.sum())


def test_expressions_that_cannot_be_sampled(backend):
    model = automaton(scale=3, alphabet="abc").to(backend)
    assert len(model.sample_matching(".{600}", 1)[0]) == 600
    for pattern, cause in {
        ".*": "diverges",
        "c(a|b)*": "diverges",
        "x": "any weight",
        "(": "not a regular",
        "(?=a)b": "look-arounds",
        ".*a.{20}": "10,000 states",
        "((a{99}){99}){99}": "10,000 states",
    }.items():
        with pytest.raises(ValueError, match=cause):
            model.sample_matching(pattern, 1)


def test_a_born_machine_learns_to_count(backend):
    strings = languages.training_strings("Tomita 6", 3000, 0)
    model = UniformBornMachine(3, max_sweeps=8, backend=backend).fit(strings)
    assert languages.grammatical(model, "Tomita 6", [".{30}"]) > 0.99


def test_a_born_machine_is_normalised(tmp_path):
    short = UniformMPS.from_hmm(*HMM, stop=0.7, alphabet="ab").sample(200, 0)
    UniformBornMachine(2).fit(short).save(tmp_path / "model")
    logs = UniformBornMachine.load(tmp_path / "model").score_samples(words("ab", 13))
    assert np.exp(logs).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("strings", [["a", "b"] * 20, ["abc"], ["", "ab"] * 15])
def test_a_born_machine_of_a_finite_language(strings):
    model = UniformBornMachine(4).fit(strings)
    assert model.sample(1, "." * len(strings[-1]), 0)[0] in strings
    assert np.isfinite(model.score(strings))


def test_weights_past_single_precision():
    model = SpectralLearner(2, max_sweeps=3).fit(["ab", "abab", "b"], sample_weight=[1e50, 1e50, 1])
    assert np.isfinite(model.score_samples(["ab", "b"])).all()


@pytest.mark.parametrize("decay", [0.0, 0.2])
def test_a_born_machines_loss_and_its_gradient(decay, backend):
    strings, point = [(), (0,), (1, 0, 1), (1, 0, 0), (1, 0, 1)], values(4 * 3 + 2 * 9)
    cuts = np.array([[0, 0], [0, 1], [1, 1], [0, 0], [1, 0]])
    loss = Likelihood(
        Pieces(encode(strings, [0, 1]), np.ones(5), np.ones(5, int), cuts), 2, 3, backend
    )

    def dense(point):
        starts, finals, terms = point[:6].reshape(2, 3), point[-6:].reshape(2, 3), []
        core = point[6:-6].reshape(2, 3, 3).swapaxes(0, 1)
        for string, (first, last) in zip(strings, cuts, strict=True):
            model, size = UniformMPS(starts[first], core, finals[last]), len(string)
            total = sum(product(model, w) ** 2 for w in itertools.product([0, 1], repeat=size))
            bound = sum(model.start**2) * np.sum(core**2) ** size * sum(model.final**2)
            terms.append(np.log([product(model, string) ** 2 / total, bound / total]))
        return np.array(terms).T

    def penalised(point):
        return dense(point).mean(1) @ [-1, decay]

    found, gradient = loss(point, decay)
    assert found == pytest.approx(penalised(point))
    assert_close(loss.logs(point), dense(point)[0], least=1.0)
    slopes = [(penalised(point + h) - penalised(point - h)) / 2e-6 for h in 1e-6 * np.eye(30)]
    assert_close(gradient, slopes, 1e-6)


@pytest.mark.parametrize("part", ["start", "core", "final"])
def test_minimising_zeros(part):
    model = automaton(outputs=[2])
    arrays = {name: getattr(model, name) * (name != part) for name in ("start", "core", "final")}
    model, strings = UniformMPS(**arrays), words(range(3), 2)
    assert_close(model.minimised().evaluate(strings), model.evaluate(strings), least=1.0)
