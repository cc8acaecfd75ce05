import io
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings

import tngraph as tg
from tests.oracles import filled, shapes

pytest.importorskip("matplotlib")

from tests.drawing import seen

build = tg.builders


def comb(teeth, length):
    graph = nx.path_graph([(at, 0) for at in range(teeth)])
    graph.add_edges_from(((i, j), (i, j + 1)) for i in range(teeth) for j in range(length - 1))
    return graph


def disguised(graph):
    """With names and an order that say nothing of its shape."""
    nodes = list(graph)
    order = [nodes[at] for at in np.random.default_rng(0).permutation(len(nodes))]
    hidden = nx.empty_graph([f"tensor_{at}" for at in range(len(nodes))])
    names = dict(zip(order, hidden, strict=True))
    hidden.add_edges_from((names[a], names[b]) for a, b in graph.edges)
    return hidden


def tree_on(graph):
    return tg.Tree.random(dict.fromkeys(graph, 2), 3, graph)


def spin_model(graph):
    return tg.Network([tg.Tensor(np.ones((2, 2)), edge) for edge in graph.edges], ())


def sandwich(count):
    ket, operator = build.mps(count, 3), build.mpo(count, 2)
    inner = {index: ("H", index) for index in operator.sizes if index not in operator.output}
    named = {("H", at): tensor.rename(inner) for at, tensor in operator.items()}
    below = ket.rename({("site", at): ("input", at) for at in range(count)})
    return ket.bra() @ tg.Network(named, operator.output) @ below


@settings(max_examples=8)
@given(shapes())
def test_every_tensor_and_step_is_drawn(shape):
    network = filled(*shape)
    picture, plan = network.draw(), network.plan().draw()
    assert len(seen.points(picture.axes[0])) == len(network)
    assert len(plan.axes[0].collections[1].get_offsets()) == len(network) - 1
    for figure in (picture, plan):
        figure.savefig(io.BytesIO(), format="svg")


def test_names_are_never_markup():
    network = tg.Network({r"$\bad{<b>$": tg.Tensor(np.ones(2), ["$^$"])})
    page = network._repr_html_()
    assert "<img" in page and "<b>" not in page


@pytest.mark.parametrize("count", [1, 2, 3, 60])
def test_a_chain_is_a_row_in_order_with_its_legs_down(count):
    for chain in (build.mps(count, 3), tg.Tree.random([2] * count, 3)):
        axes = chain.draw().axes[0]
        np.testing.assert_allclose(seen.points(axes), np.arange(count))
        ways = [np.angle(leg[-1] - leg[0]) for leg in seen.lines(axes, "legs")]
        np.testing.assert_allclose(ways, [-np.pi / 2] * count)


def test_an_operator_has_a_leg_up_and_a_leg_down():
    compiled = tg.Tree.random([2] * 5, 2).operator(tg.models.ising(nx.path_graph(5)))
    for operator in (build.mpo(5, 3), compiled):
        legs = seen.lines(operator.draw().axes[0], "legs")
        found = {(leg[0], round(np.degrees(np.angle(leg[-1] - leg[0])))) for leg in legs}
        assert found == {(at, way) for at in range(5) for way in (-90, 90)}


def test_coordinates_are_rows_and_columns():
    for (row, column), point in seen.places(build.peps(3, 4, 2)).items():
        assert point == pytest.approx(column - 1j * row)


@pytest.mark.parametrize(
    "make",
    [
        lambda: build.on_graph(disguised(nx.grid_2d_graph(4, 7))),
        lambda: build.on_graph(disguised(nx.grid_2d_graph(2, 9)), 2, 2),
        lambda: spin_model(nx.grid_2d_graph(3, 4)),
        lambda: spin_model(disguised(nx.grid_2d_graph(4, 4))),
        lambda: tree_on(comb(5, 3)),
        lambda: tree_on(disguised(comb(5, 4))),
    ],
)
def test_lattices_have_straight_level_bonds_that_do_not_cross(make):
    axes = make().draw().axes[0]
    steps = np.array([line[-1] - line[0] for line in seen.lines(axes)])
    np.testing.assert_allclose(steps**4, 1, atol=1e-9)
    assert not seen.crossings(seen.lines(axes) + seen.lines(axes, "legs"))
    assert len(np.unique(seen.points(axes))) == len(seen.points(axes))


@pytest.mark.parametrize("rename", [disguised, nx.Graph])
def test_a_box_has_bonds_in_three_directions(rename):
    axes = build.on_graph(rename(nx.grid_graph((3, 4, 3)))).draw().axes[0]
    assert len({np.round((line[-1] - line[0]) ** 2, 6) for line in seen.lines(axes)}) == 3
    assert min(abs(a - b) for a, b in combinations(seen.points(axes), 2)) > 0.99


def test_positions_are_kept_up_to_scale():
    graph = nx.hexagonal_lattice_graph(2, 2)
    wanted = np.array([complex(*pos) for _, pos in graph.nodes(data="pos")])
    plain = build.on_graph(nx.relabel_nodes(nx.Graph(graph), str), 2, 2).rename({})
    path = nx.path_graph(list(graph))
    for figure in (
        build.on_graph(graph).draw(),
        plain.draw(positions=nx.relabel_nodes(graph, str)),
        tree_on(path).draw(positions={n: 1e200 * np.array(p) for n, p in graph.nodes(data="pos")}),
    ):
        found = seen.points(figure.axes[0])
        np.testing.assert_allclose(found - found[0], wanted - wanted[0], atol=1e-9)


def test_tensors_without_a_position_lie_between_the_others():
    found = seen.places(build.mps(5, 2), positions={0: (0, 0), 4: (1, 1)})
    np.testing.assert_allclose(list(found.values()), np.arange(5) * np.exp(0.25j * np.pi))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"positions": [(0, 0)]}, TypeError, "must map names to points"),
        ({"positions": {0: (0, np.nan)}}, ValueError, "position of 0 must be 2 or 3 finite"),
        ({"positions": {0: "left"}}, ValueError, "position of 0 must be 2 or 3 finite"),
        ({"positions": {"x": (0, 0)}}, ValueError, "names no site"),
        ({"positions": {}}, ValueError, "is empty"),
        ({"weights": [1.0]}, ValueError, "must be 2 finite numbers"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        tg.Tree.random([2] * 3, 2).draw(**options)


@pytest.mark.parametrize("topology", ["balanced", "random"])
def test_a_tree_is_a_hierarchy_over_a_row_of_sites(topology):
    axes = tg.Tree.random([2] * 24, 3, topology).draw().axes[0]
    tips = np.array([leg[-1] for leg in seen.lines(axes, "legs")])
    assert np.ptp(tips.imag) == 0 and tips[0].imag < seen.points(axes).imag.min()
    assert not seen.crossings(seen.lines(axes) + seen.lines(axes, "legs"))
    assert topology == "random" or (np.diff(tips.real) > 0).all()


def test_a_large_learned_tree_has_its_sites_on_a_circle():
    tree = tg.Tree.random({f"s{at}": 2 for at in range(90)}, 2, "random")
    weights = np.linspace(0, 1, len(tree.splits()))
    axes = tree.draw(groups=dict(zip(tree.sites, range(14), strict=False)), weights=weights).axes[0]
    radii = abs(seen.points(axes, "sites"))
    np.testing.assert_allclose(radii, radii[0])
    assert set(seen.texts(axes)) == set(tree.sites)
    assert (np.diff(seen.artist(axes, "bonds").get_linewidths()) != 0).all()
    assert min(map(seen.contrast, seen.artist(axes, "bonds").get_colors())) >= 3
    assert min(map(seen.contrast, seen.artist(axes, "sites").get_facecolors())) >= 3


def test_a_mera_is_in_layers():
    mera = build.mera(16, 2)
    heights = {}
    for name, point in seen.places(mera).items():
        heights.setdefault(point.imag, set()).add(name if name == "root" else name[:2])
    layers = [{(kind, layer)} for layer in range(3) for kind in ("disentangler", "isometry")]
    assert [heights[height] for height in sorted(heights)] == [*layers, {"root"}]
    assert not seen.crossings(seen.lines(mera.draw().axes[0]))


def test_bra_operator_and_ket_are_stacked_rows_of_three_colours():
    network = sandwich(6)
    found = seen.places(network)
    for at in range(6):
        assert [found["bra", at], found["H", at], found[at]] == [at, at - 1j, at - 2j]
    fills = seen.artist(network.draw().axes[0], "tensors").get_facecolors().reshape(3, 6, 4)
    assert (fills == fills[:, :1]).all() and len(np.unique(fills[:, 0], axis=0)) == 3


def test_a_peps_and_its_bra_are_parallel_sheets():
    ket = build.peps(3, 3, 2)
    found = seen.places(ket.bra() @ ket)
    shifts = [found["bra", name] - found[name] for name in ket]
    np.testing.assert_allclose(shifts, shifts[0])
    assert abs(shifts[0]) > 0.99


def test_primed_legs_keep_their_labels_through_a_file(tmp_path):
    tg.save(tg.Network([tg.Tensor(np.ones((2, 2)), "a b").adjoint()]), tmp_path / "bra.npz")
    labels = seen.texts(tg.load(tmp_path / "bra.npz").draw().axes[0])
    assert {"a\N{PRIME}", "b\N{PRIME}"} <= set(labels)


def test_parallel_bonds_loops_and_hyperedges_are_all_seen():
    terms = {"A": "ijkaabb", "B": "ijkh", "C": "hm", "D": "hmxy"}
    axes = build.random(terms, ["x"], dict.fromkeys("ijkabhmxy", 2)).draw().axes[0]
    middles = [(line[len(line) // 2] + line[(len(line) - 1) // 2]) / 2 for line in seen.lines(axes)]
    assert len(middles) == 3 + 2 + 3 + 1 and len(seen.points(axes, "hubs")) == 1
    assert min(abs(a - b) for a, b in combinations([*middles, *seen.points(axes)], 2)) > 0.25
    for name in ("bonds", "legs"):
        assert min(map(seen.contrast, seen.artist(axes, name).get_colors())) >= 3


def test_a_periodic_bond_goes_around_the_tensors_between_its_ends():
    axes = build.on_graph(nx.grid_2d_graph(4, 5, periodic=True)).draw().axes[0]
    for line in seen.lines(axes):
        others = [point for point in seen.points(axes) if min(abs(line[[0, -1]] - point)) > 1e-9]
        course = np.linspace(line[:-1], line[1:], 20).ravel()
        assert abs(course[:, None] - others).min() > 0.3


@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(60),
        nx.grid_2d_graph(6, 10),
        nx.random_regular_graph(3, 60, seed=0),
        nx.balanced_tree(2, 4),
        nx.star_graph(30),
        nx.complete_graph(12),
        nx.disjoint_union(nx.cycle_graph(20), nx.empty_graph(20)),
    ],
)
@pytest.mark.parametrize("rename", [disguised, nx.convert_node_labels_to_integers])
def test_names_are_all_there_legible_and_apart(graph, rename):
    network = build.on_graph(rename(graph), 1, 2)
    axes = network.draw().axes[0]
    assert set(seen.texts(axes)) >= set(map(str, network))
    assert min(text.get_size() for text in axes.texts) >= 6
    boxes, page = seen.text_boxes(axes), axes.figure.bbox
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)


def test_it_draws_on_given_axes_and_from_any_back_end(backend):
    axes = tg.new_axes()
    assert build.peps(2, 3, 2).to(backend).draw(axes) is axes.figure
    assert len(seen.points(axes)) == 6


def test_large_networks_keep_their_shape():
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(40, 50))
    axes = build.on_graph(grid, 1).draw().axes[0]
    line, column = np.divmod(np.arange(2000), 50)
    np.testing.assert_allclose(seen.points(axes), column - 1j * line)
    assert not axes.texts


def test_unconnected_parts_and_crowded_hubs_are_laid_out_apart():
    parts = nx.Graph([(0, 5), (5, 2), (1, 4), (6, 7)])
    crowd = tg.Network([tg.Tensor(np.ones(2), "i")] * 30, ())
    for network in (build.on_graph(parts), crowd):
        assert min(abs(a - b) for a, b in combinations(seen.places(network).values(), 2)) > 0.9
