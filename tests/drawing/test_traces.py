import networkx as nx
import numpy as np
import pytest

import tngraph as tg

pytest.importorskip("matplotlib")

from tests.drawing import seen


def ones(legs, sizes):
    return tg.Tensor(np.ones([sizes[leg] for leg in legs]), legs)


def update(network, a, b, size, swap=False):
    """Two neighbours get a new bond, and perhaps each other's first leg."""
    first = [leg for leg in network[a].indices if leg not in network[b].indices]
    second = [leg for leg in network[b].indices if leg not in network[a].indices]
    if swap:
        first[0], second[0] = second[0], first[0]
    bond = tg.Bond()
    sizes = {**network.sizes, bond: size}
    new = {a: ones([*first, bond], sizes), b: ones([bond, *second], sizes)}
    return tg.Rewrite("update", (a, b), new, error=size / 1000)


def sweep(count, steps):
    start = network = tg.Tree.random([2] * count, 1).to_network()
    rewrites = []
    for step in range(steps):
        node = step % (count - 1)
        rewrites.append(update(network, node, node + 1, 10 + step % 20))
        network = network.apply(rewrites[-1])
    return tg.Trace(start, rewrites)


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def highlighted(axes):
    fills = seen.artist(axes, "tensors").get_facecolors()
    nodes = seen.points(axes)
    return sorted(nodes[fills[:, 0] > fills[:, 2]].real)  # orange among blue


def test_frames_are_even_still_and_captioned():
    figure = sweep(6, 12).draw(4)
    assert titles(figure) == [
        "start",
        "4 of 12: update, error 0.013",
        "8 of 12: update, error 0.017",
        "12 of 12: update, error 0.021",
    ]
    assert [highlighted(axes) for axes in figure.axes] == [[], [3, 4], [2, 3], [1, 2]]
    for axes in figure.axes:
        assert sorted(seen.points(axes)) == list(range(6))
        assert axes.get_xlim() == figure.axes[0].get_xlim()
    assert {"20", "21", "17", "18", "19"} <= set(seen.texts(figure.axes[-1]))


def test_there_are_no_more_frames_than_networks():
    assert titles(sweep(3, 0).draw()) == ["start"]
    assert len(sweep(3, 2).draw().axes) == 3
    assert titles(sweep(3, 2).draw(1)) == ["2 of 2: update, error 0.011"]
    with pytest.raises(ValueError, match="frames must be an integer >= 1"):
        sweep(3, 2).draw(0)


def test_each_rewrite_is_applied_once(monkeypatch):
    trace, applied, apply = sweep(4, 200), [], tg.Network.apply
    monkeypatch.setattr(tg.Network, "apply", lambda s, *r: applied.extend(r) or apply(s, *r))
    trace.draw(3)
    assert len(applied) == 200


def test_a_node_on_a_bond_comes_and_goes_between_its_neighbours():
    start = tg.builders.mps(4, 2)
    bond = ("bond", 1, 2)
    new = {2: start[2].rename({bond: "b"}), 4: tg.Tensor(np.eye(2), [bond, "b"])}
    added = tg.Rewrite("bond", (2,), new)
    frames = tg.Trace(start, [added, tg.fuse(start.apply(added), 2, 4)]).draw().axes
    before, during, after = (np.sort(seen.points(axes)) for axes in frames)
    np.testing.assert_allclose(during / before[1], [0, 1, 1.5, 2, 3])
    np.testing.assert_allclose(after, before)


def test_a_regrouped_tree_is_never_a_tangle():
    start = network = tg.Tree.random([2] * 10, 2, "balanced").to_network()
    rewrites, random = [], np.random.default_rng(0)
    for _ in range(20):
        pairs = [list(network.holders(i)) for i in network.sizes if i not in network.output]
        rewrites.append(update(network, *pairs[random.integers(len(pairs))], 2, swap=True))
        network = network.apply(rewrites[-1])
    for axes in tg.Trace(start, rewrites).draw(5).axes:
        assert not seen.crossings(seen.lines(axes) + seen.lines(axes, "legs"))
        assert set(seen.texts(axes)) >= set(map(str, range(10)))


def test_simplifying_leaves_the_other_tensors_in_place():
    with tg.tracing() as tracer:
        small = tg.builders.on_graph(nx.grid_2d_graph(3, 3)).simplify()
    last = tracer.of(small).draw().axes[-1]
    np.testing.assert_allclose(seen.points(last), [column - 1j * row for row, column in small])
