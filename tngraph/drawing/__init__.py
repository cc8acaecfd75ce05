"""Pictures, through matplotlib, which is imported only when the first is drawn."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tngraph.graph.network import Network
from tngraph.graph.trace import Trace
from tngraph.runtime.plan import Plan
from tngraph.support import figures
from tngraph.trees.tree import Tree


def _register(call: Any, kind: type, module: str, function: str) -> None:
    def picture(*arguments: Any) -> Any:
        if not find_spec("matplotlib"):
            raise ImportError("pictures need matplotlib: pip install matplotlib")
        return getattr(import_module(f"{__name__}.{module}"), function)(*arguments)

    call.register(kind, picture)


_register(figures.draw, Network, "networks", "draw_network")
_register(figures.draw, Plan, "plans", "draw_plan")
_register(figures.draw, Trace, "traces", "draw_trace")
_register(figures.draw, Tree, "trees", "draw_tree")
_register(figures.inline_image, Network, "networks", "inline_image")
