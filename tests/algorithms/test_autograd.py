"""A call on tensors that require grad has the right gradients, or refuses them."""

import numpy as np
import pytest

import tngraph as tg
from tests.oracles import values
from tngraph import algorithms as ta

torch = pytest.importorskip("torch")

TREE = tg.Tree.random([2] * 4, 2).to("torch")
MATRIX = ta.TTMatrix.from_dense(torch.tensor(values((5, 6))), dims=([2, 3], [2, 4]))
GRID, H = ta.Quantics((0, 1), 4), tg.models.heisenberg(4)
PLAIN = ta.GridFunction(GRID, TREE)
STRINGS = [[0, 1], [1]]


def leaves(*shapes):
    arrays = (0.1 + abs(values(shape, seed=at)) / 40 for at, shape in enumerate(shapes))
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def tracked(tree):
    return tree.with_arrays([t.data.clone().requires_grad_() for t in tree.tensors], tree.exponent)


def assert_refused(call):
    with pytest.raises(tg.linalg.GradientError, match="autograd cannot follow"):
        call()
    with torch.no_grad():
        call()


@pytest.mark.parametrize(
    ("product", "shape"),
    [
        (lambda matrix, x: matrix @ x, (6, 2)),
        (lambda matrix, x: x @ matrix, (2, 3, 5)),
        (lambda matrix, x: x @ matrix, (5,)),
        (lambda matrix, x: matrix.to_dense() * x, (5, 6)),
    ],
)
def test_a_tensor_train_matrix_can_be_trained(product, shape):
    def function(x, *arrays):
        return product(ta.TTMatrix(MATRIX.tree.with_arrays(arrays, 3), MATRIX.shape), x)

    arrays = [tensor.data for tensor in tracked(MATRIX.tree).tensors]
    assert torch.autograd.gradcheck(function, (*leaves(shape), *arrays))


@pytest.mark.parametrize(
    "dense",
    [lambda model: model.unroll(3).contract().data, lambda model: model.to_tree(3).to_dense()],
)
def test_a_uniform_mps_can_be_trained_unrolled(dense):
    weights = leaves(2, (2, 3, 2), 2)
    assert torch.autograd.gradcheck(lambda *arrays: dense(ta.UniformMPS(*arrays)), weights)


def test_values_follow_an_optimisers_step():
    start, core, final = weights = leaves(2, (2, 2, 2), 2)
    model = ta.UniformMPS(*weights)
    model.to_tree(2).to_dense().sum().backward()
    torch.optim.SGD(weights, 10.0).step()
    with torch.no_grad():
        expected = start @ core[:, 0] @ core[:, 1] @ final
        assert model.evaluate([[0, 1]]) == pytest.approx(expected.item())


def test_recovery_follows_all_but_the_hankel_block():
    block = torch.tensor(values((2, 2)))

    def on_strings(*arrays):
        model = ta.UniformMPS.from_hankel(block, *arrays)
        return model.start, model.core, model.final

    def on_trees(*arrays):
        model = ta.TreeAutomaton.from_hankel(block, *arrays)
        return model.root, model.core, model.leaves

    assert torch.autograd.gradcheck(on_strings, leaves((2, 3, 2), 2, 2))
    assert torch.autograd.gradcheck(on_trees, leaves((2, 2, 2), (2, 3), 2))
    assert_refused(lambda: ta.UniformMPS.from_hankel(*leaves((2, 2), (2, 3, 2), 2, 2)))
    assert_refused(lambda: ta.TreeAutomaton.from_hankel(*leaves((2, 2), (2, 2, 2), (2, 3), 2)))


def test_recovery_from_trees():
    single, double, longer = (tg.Tree.random([2] * n, 2).to("torch") for n in (1, 2, 3))

    def core(*arrays):
        return ta.UniformMPS.from_mps(single, double, longer.with_arrays(arrays, 0)).core

    assert torch.autograd.gradcheck(core, [tensor.data for tensor in tracked(longer).tensors])
    assert_refused(lambda: ta.UniformMPS.from_mps(single, tracked(double), longer))
    assert_refused(lambda: ta.TreeAutomaton.from_trees(tracked(double), longer, double, single))


ON_A_TREE = {
    "dmrg's start": lambda tree: ta.dmrg(H, start=tree),
    "dmrg's lower states": lambda tree: ta.dmrg(H, orthogonal_to=[tree]),
    "excited states": lambda tree: ta.excited_states(H, 1, start=tree),
    "tci's start": lambda tree: ta.tci(lambda points: points.sum(1), [2] * 4, start=tree),
    "extremes": ta.extremes,
    "a density's start": lambda tree: ta.BornMachine(start=tree).fit(np.eye(4, dtype=int)),
}
ON_A_FUNCTION = {
    "call": lambda f: f(0.5),
    "integrate": lambda f: f.integrate(),
    "extremes": lambda f: f.extremes(),
    "add": lambda f: f + 1,
    "add to": lambda f: PLAIN + f,
    "subtract from": lambda f: PLAIN - f,
    "scale": lambda f: 2 * f,
    "multiply": lambda f: PLAIN * f,
    "fft": lambda f: f.fft(),
    "fourier": lambda f: f.fourier(),
    "start": lambda f: GRID.interpolate(np.exp, start=f),
}
ON_STRINGS = {
    "evaluate": (STRINGS,),
    "log_evaluate": ([np.ones((3, 2))],),
    "total": (),
    "futures": (),
    "prefix_probabilities": (STRINGS,),
    "next_probabilities": (STRINGS,),
    "log_probabilities": (STRINGS,),
    "sample": (2, 0),
    "sample_matching": (".*", 2, 0),
    "minimised": (),
    "to": ("torch",),
}
ON_TREES = {
    "evaluate": ([(0, 1)],),
    "inside": ([0, 1],),
    "total": (),
    "sample": (2, 0),
    "to": ("torch",),
}


@pytest.mark.parametrize("name", ON_A_TREE)
def test_algorithms_refuse(name):
    tree = tracked(TREE)
    assert_refused(lambda: ON_A_TREE[name](tree))


@pytest.mark.parametrize("name", ON_A_FUNCTION)
def test_grid_functions_refuse(name):
    function = ta.GridFunction(GRID, tracked(TREE))
    assert_refused(lambda: ON_A_FUNCTION[name](function))


@pytest.mark.parametrize(
    ("kind", "shapes", "calls"),
    [
        (ta.UniformMPS, [2, (2, 2, 2), 2], ON_STRINGS),
        (ta.TreeAutomaton, [2, (2, 2, 2), (2, 2)], ON_TREES),
    ],
)
@pytest.mark.parametrize("which", range(3))
def test_automata_refuse(kind, shapes, calls, which):
    model = kind(*(a.requires_grad_(at == which) for at, a in enumerate(leaves(*shapes))))
    for name, arguments in calls.items():
        assert_refused(lambda: getattr(model, name)(*arguments))  # noqa: B023


def test_data_that_requires_grad_is_refused():
    rows, column = leaves((4, 2), 4)
    model = ta.UniformMPS(values(2), values((2, 2, 2)), values(2))
    assert_refused(lambda: model.evaluate([rows]))
    assert_refused(lambda: ta.TTMatrix.from_dense(rows))
    for call in (
        lambda: PLAIN * column[0],
        lambda: PLAIN(column),
        lambda: ta.tci(lambda points: column[points[:, 0]], [4]),
        lambda: ta.integrate(lambda x: column[0] * torch.tensor(x[:, 0]), (0, 1)),
        lambda: ta.minimise(lambda points: column[points[:, 0]], [4]),
        lambda: ta.UniformMPS.from_hmm([1, 0], rows[:2], rows[2:]),
        lambda: ta.learn_rnn([rows], [1.0], 1),
        lambda: ta.Regressor().fit(rows, np.arange(4)),
        lambda: ta.Regressor().fit(values((4, 2)), column),
        lambda: ta.BornMachine().fit(rows),
    ):
        with pytest.raises((tg.linalg.GradientError, RuntimeError), match="detach"):  # or torch's
            call()
