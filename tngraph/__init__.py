"""A tensor-network compiler and contraction engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tngraph import io, linalg
from tngraph.backends import Array, Backend, backend_of, get_backend, register_backend
from tngraph.compiler.plan import Plan, plan
from tngraph.compiler.program import Program
from tngraph.compiler.routine import TooLargeError
from tngraph.graph import builders, rules
from tngraph.graph.direct import bind, contract, factor
from tngraph.graph.einsum import einsum
from tngraph.graph.network import Network
from tngraph.graph.rewrite import Rewrite, fuse, rewrite, split
from tngraph.graph.tensor import Bond, Tensor
from tngraph.io import load, save

if TYPE_CHECKING:
    from tngraph.compiler.optimizer import Optimizer

__version__ = "0.1.0"
__all__ = [
    "Array", "Backend", "Bond", "Network", "Optimizer", "Plan", "Program", "Rewrite", "Tensor",
    "TooLargeError", "backend_of", "bind", "builders", "contract", "einsum", "factor", "fuse",
    "get_backend", "io", "linalg", "load", "plan", "register_backend", "rewrite", "rules", "save",
    "split",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """What imports a large library is loaded on first use."""
        if name == "Optimizer":
            return import_module("tngraph.compiler.optimizer").Optimizer
        if name == "algorithms":
            return import_module("tngraph.algorithms")
        raise AttributeError(f"module 'tngraph' has no attribute {name!r}")
