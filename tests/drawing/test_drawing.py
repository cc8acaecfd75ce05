import io

import numpy as np
import pytest
from hypothesis import given, settings

import tngraph as tg
from tests.oracles import filled, shapes

pytest.importorskip("matplotlib")


@settings(max_examples=8)
@given(shapes())
def test_every_tensor_and_step_is_drawn(shape):
    network = filled(*shape)
    picture, plan = network.draw(), network.plan().draw()
    assert len(picture.axes[0].collections[1].get_offsets()) == len(network)
    assert len(plan.axes[0].collections[1].get_offsets()) == len(network) - 1
    for figure in (picture, plan):
        figure.savefig(io.BytesIO(), format="svg")


def test_names_are_never_markup():
    network = tg.Network({r"$\bad{<b>$": tg.Tensor(np.ones(2), ["$^$"])})
    page = network._repr_html_()
    assert "<img" in page and "<b>" not in page


def test_unconnected_parts_are_laid_out_apart():
    from tngraph.drawing.layout import place

    edges = [(0, 5), (5, 2), (1, 4), (6, 7)]
    places = place(8, edges)
    gaps = np.linalg.norm(places[:, None] - places, axis=2)
    np.testing.assert_allclose([gaps[edge] for edge in edges], 1, atol=0.05)
    assert (gaps + np.eye(8)).min() > 0.9
