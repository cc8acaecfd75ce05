"""The picture of a plan: its tree, and each step's cost and memory."""

import math

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from tngraph.compiler import flow
from tngraph.drawing import canvas
from tngraph.planner.cost import narrowed, step_costs
from tngraph.planner.problem import node_legs, volume
from tngraph.runtime.plan import Plan
from tngraph.support.units import bytes_text, count_text, seconds_text


def draw_plan(plan: Plan) -> Figure:
    problem, pairs, count = plan.problem, plan.order.pairs, len(plan.problem.inputs)
    legs = node_legs(problem, pairs)
    elements = [volume(node, narrowed(problem.sizes, plan.order.widths)) for node in legs]
    costs = step_costs(problem, pairs, plan.order.widths, legs)
    work = [math.log10(max(cost.flops, 1)) for cost in costs]
    figure = canvas.Picture((11, 5), layout="constrained")
    panels = figure.subplot_mosaic("tc;tm", width_ratios=[3, 2])
    figure.suptitle(
        f"{count_text(plan.flops)} multiplications, {bytes_text(plan.peak_bytes)} at the peak, "
        f"about {seconds_text(plan.seconds)}"
        + f", {count_text(plan.slices)} slices"
        * bool(plan.sliced)
    )

    places = _tree_places(plan)
    bits = np.array([math.log2(max(size, 1)) for size in elements])
    children = [child for pair in pairs for child in pair]
    branches = [(places[child], places[count + at // 2]) for at, child in enumerate(children)]
    widths = 0.3 + 3 * (bits[children] / max(bits.max(), 1)) ** 2
    tree = panels["t"]
    tree.add_collection(LineCollection(branches, colors=canvas.FAINT, linewidths=widths))
    area = 3 + 50 * (np.array(work) / max(*work, 1, 1)) ** 3
    dots = tree.scatter(
        places[count:, 0], places[count:, 1], area, work, cmap=canvas.WEIGHTS, zorder=3
    )
    figure.colorbar(dots, ax=tree, label="log10 multiplications", shrink=0.7, pad=0.01)
    tree.set(xticks=[], yticks=[], xlabel="inputs (a branch's width is its tensor's size)")
    tree.spines[:].set_visible(False)

    # In the order in which the steps run.
    order = [out for out, _, b in flow.forward(problem, pairs).steps if b != flow.NONE]
    live, held = 0, []
    for node in order:
        live += elements[node]
        held.append(math.log10(max(live * plan.dtype.itemsize, 1)))
        live -= sum(elements[child] for child in pairs[node - count] if child >= count)
    for key, values, label, colour in (
        ("c", [work[node - count] for node in order], "log10 multiplications", canvas.OPEN),
        ("m", held, "log10 bytes held", canvas.HYPER),
    ):
        panels[key].stairs(values, fill=True, color=colour, alpha=0.8)
        panels[key].set(ylabel=label, xlim=(0, max(len(order), 1)))
        panels[key].spines[["top", "right"]].set_visible(False)
    panels["m"].set_xlabel("step")
    return figure


def _tree_places(plan: Plan) -> np.ndarray:
    """Each step stands above the middle of its inputs, as high as they are wide."""
    pairs, count = plan.order.pairs, len(plan.problem.inputs)
    spans = [1] * count
    for a, b in pairs:
        spans.append(spans[a] + spans[b])
    starts = [0] * len(spans)
    for node in reversed(range(count, len(spans))):
        a, b = sorted(pairs[node - count], key=spans.__getitem__, reverse=True)
        starts[a], starts[b] = starts[node], starts[node] + spans[a]
    widths = np.array(spans) - 1.0
    return np.stack([np.array(starts) + widths / 2, widths], axis=1)
