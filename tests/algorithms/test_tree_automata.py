import itertools
import math
from collections import Counter

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import assert_close, assert_frequencies, values
from tngraph.algorithms import TreeAutomaton, TreeLearner, read_brackets

RULES = {
    "S": {("A", "S"): 0.3, ("S", "A"): 0.1, "a": 0.6},
    "A": {("A", "A"): 0.1, "a": 0.2, "b": 0.7},
}
GRAMMAR = TreeAutomaton.from_grammar(RULES, "S")
SIGNED = TreeAutomaton(values([3]), values((3, 3, 3), seed=1), values((2, 3), seed=2), "ab")


def value(model, tree):
    def state(part):
        if isinstance(part, tuple):
            return np.einsum("ijk,j,k", model.core, *map(state, part))
        return model.leaves[model.alphabet.index(part)]

    return model.root @ state(tree)


def bracketings(string):
    cuts = [(bracketings(string[:at]), bracketings(string[at:])) for at in range(1, len(string))]
    return [pair for cut in cuts for pair in itertools.product(*cut)] or [string[0]]


def trees(most):
    strings = (s for size in range(1, most + 1) for s in itertools.product("ab", repeat=size))
    return [tree for string in strings for tree in bracketings(string)]


def test_values_and_the_inside_algorithm(backend, tmp_path):
    model = SIGNED.to(backend)
    assert_close(model.evaluate(trees(4)), [value(SIGNED, tree) for tree in trees(4)])
    assert model.inside("abbab") == pytest.approx(sum(SIGNED.evaluate(bracketings("abbab"))))
    found, log = TreeAutomaton([1], [[[1]]], [[1]]).to(backend).log_inside([0] * 41)
    assert found * math.exp(log) == pytest.approx(math.comb(80, 40) // 41)
    model.save(tmp_path / "model")
    assert_close(TreeAutomaton.load(tmp_path / "model").core, SIGNED.core)


def test_a_deep_tree():
    tree = "a"
    for _ in range(5000):
        tree = "b", tree
    found, logs = GRAMMAR.log_evaluate([tree])
    assert_close(np.log(found) + logs, [np.log(0.6) + 5000 * np.log(0.3 * 0.7)])


def test_samples_and_mass():
    drawn, chances = Counter(GRAMMAR.sample(5000, 0)), GRAMMAR.evaluate(trees(3))
    counts = np.array([drawn[tree] for tree in trees(3)])
    assert_frequencies(np.r_[counts, 5000 - counts.sum()], np.r_[chances, 1 - chances.sum()])
    leaking = TreeAutomaton.from_grammar({"S": {("S", "S"): 0.75, "a": 0.25}}, "S")
    assert leaking.total() == pytest.approx(1 / 3) and len(leaking.sample(100)) == 100
    with pytest.raises(ValueError, match="diverges"):
        TreeAutomaton([1], [[[1]]], [[1]]).total()


def test_exact_hankel_data():
    def filled(context, tree):
        return ((context[0], tree), context[1])

    contexts = list(itertools.product("ab", repeat=2))
    subtrees = contexts
    parts = subtrees, list(itertools.product(subtrees, repeat=2)), "ab"
    block, pairs, leaves = (
        np.array([[value(SIGNED, filled(c, t)) for t in part] for c in contexts]) for part in parts
    )
    arrays = block, pairs.reshape(4, 4, 4), leaves, SIGNED.evaluate(subtrees)
    networks = (tg.Tree.from_dense(a.reshape([2] * int(math.log2(a.size)))) for a in arrays)
    large = GRAMMAR.sample(80, 1)
    while len(large) > 5:
        large = list(zip(large[::2], large[1::2], strict=True))
    for found in (
        TreeAutomaton.from_hankel(*arrays, alphabet="ab"),
        TreeAutomaton.from_trees(*networks, alphabet="ab"),
    ):
        assert found.rank == 3
        assert_close(found.evaluate(large) / SIGNED.evaluate(large), np.ones(len(large)), 1e-8)


def test_learning(backend):
    train, test = GRAMMAR.sample(4000, 0), GRAMMAR.sample(1000, 1)
    model = TreeLearner(2, backend=backend, max_sweeps=20).fit(train)
    assert_close(model.spectral_.evaluate(trees(2)), GRAMMAR.evaluate(trees(2)), 0.05)
    assert abs(model.score(test) - np.log(GRAMMAR.evaluate(test)).mean()) < 0.03
    assert len(model.sample(5)) == 5 and np.isfinite(TreeLearner().fit(["a"]).score([("a", "a")]))


@pytest.mark.parametrize(("count", "shortfall"), [(100, 0.1), (1000, 0.02)])
def test_held_out_trees_choose_the_rank(count, shortfall):
    simple = TreeAutomaton.from_grammar({"S": {("S", "S"): 0.3, "a": 0.4, "b": 0.3}}, "S")
    test = simple.sample(2000, 99)
    scores = [TreeLearner().fit(simple.sample(count, seed)).score(test) for seed in range(4)]
    assert np.mean(scores) > np.log(simple.evaluate(test)).mean() - shortfall
    assert TreeLearner().fit(GRAMMAR.sample(1000, count)).rank_ > 1


def test_brackets(tmp_path):
    (path := tmp_path / "trees").write_text(
        "( (S (NP (DT a) (JJ b)\r\n (NN c)) ( VB  d ) ) )\n\n(X y)"
    )
    assert read_brackets(path) == [(("DT", ("JJ", "NN")), "VB"), "X"]
    assert read_brackets(path, words=True)[1] == "y"
    for text, cause in (("(S (A a)", "still open"), ("(A a)\n)", "line 2")):
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            read_brackets(path)
    with pytest.raises(ValueError, match="3 children"):
        GRAMMAR.evaluate([("a", "a", "a")])
