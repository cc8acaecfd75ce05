"""What printing a plan shows."""

import math
from html import escape

from tngraph.planner.cost import slice_count, step_costs
from tngraph.planner.problem import Legs, node_legs
from tngraph.runtime.base_plan import BasePlan
from tngraph.support.units import bytes_text, count_text, seconds_text

_HEAVIEST, _WIDTH = 5, 60


def _names(plan: BasePlan, indices: Legs) -> str:
    text = " ".join(str(plan.labels[index]) for index in sorted(indices))
    return text if len(text) <= _WIDTH // 2 else f"{len(indices)} indices"


def _summary(plan: BasePlan, peak_bytes: int) -> list[tuple[str, str]]:
    cost, widths = plan.order.cost, plan.order.widths
    power = f" (2^{math.log2(cost.flops):.2f})" if cost.flops else ""
    rows = [
        ("tensors", f"{len(plan.problem.inputs):,}, with {len(plan.labels):,} indices"),
        ("flops", f"{count_text(cost.flops)} multiplications{power}"),
        ("largest tensor", f"{count_text(cost.largest)} elements"),
        ("peak memory", f"{bytes_text(peak_bytes)} in {plan.dtype}"),
        ("predicted time", seconds_text(cost.seconds)),
    ]
    if widths:
        over = _names(plan, frozenset(widths))
        slices = slice_count(plan.problem.sizes, widths)
        rows.append(("slices", f"{count_text(slices)}, over {over}"))
    return rows


def _heaviest(plan: BasePlan) -> list[tuple[str, ...]]:
    pairs = plan.order.pairs
    legs = node_legs(plan.problem, pairs)
    costs = step_costs(plan.problem, pairs, plan.order.widths, legs)
    rows: list[tuple[str, ...]] = [("step", "time", "flops", "elements", "sums over")]
    for at in sorted(range(len(costs)), key=lambda at: -costs[at].seconds)[:_HEAVIEST]:
        summed = (legs[pairs[at][0]] | legs[pairs[at][1]]) - legs[len(pairs) + 1 + at]
        rows.append(
            (
                str(at),
                f"{costs[at].seconds / plan.order.cost.seconds:.0%}",
                count_text(costs[at].flops),
                count_text(costs[at].largest),
                _names(plan, summed) or "-",
            )
        )
    return rows if costs else []


def text(plan: BasePlan, peak_bytes: int) -> str:
    lines = ["Plan", *(f"  {name:<16}{value}" for name, value in _summary(plan, peak_bytes))]
    if rows := _heaviest(plan):
        lines += [
            "  heaviest steps",
            *("  {:>6}{:>7}{:>10}{:>10}  {}".format(*row) for row in rows),
        ]
    return "\n".join(lines)


def html(plan: BasePlan, peak_bytes: int) -> str:
    def table(caption: str, rows: list[tuple[str, ...]] | list[tuple[str, str]]) -> str:
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        return (
            f"<table><caption>{caption}</caption>{''.join(f'<tr>{c}</tr>' for c in cells)}</table>"
        )

    return table("Plan", _summary(plan, peak_bytes)) + table("Heaviest steps", _heaviest(plan))
