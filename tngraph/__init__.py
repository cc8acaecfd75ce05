"""A tensor-network compiler and contraction engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tngraph import drawing, io, linalg  # noqa: F401  (it registers the pictures)
from tngraph.backends import Array, Backend, backend_of, get_backend, register_backend
from tngraph.graph import builders, rules
from tngraph.graph.cells import Cell, States
from tngraph.graph.charged import ChargedTensor
from tngraph.graph.dag import Dag
from tngraph.graph.direct import bind, contract
from tngraph.graph.einsum import einsum
from tngraph.graph.factoring import Factoriser, Split, Truncation, factor, singular_values
from tngraph.graph.graph import Rewrite
from tngraph.graph.inverses import RandomisedSVD, inverse_factors
from tngraph.graph.network import Network
from tngraph.graph.rewrite import fuse, rewrite, split
from tngraph.graph.stacks import stacked, unstacked
from tngraph.graph.tensor import Bond, ChargeError, Tensor, primed
from tngraph.graph.trace import Trace, Tracer, tracing
from tngraph.io import load, save
from tngraph.operators import models, sites
from tngraph.operators.opsum import OpSum
from tngraph.runtime.history import repeatable, tier
from tngraph.runtime.memory import TooLargeError
from tngraph.runtime.plan import Plan, plan
from tngraph.runtime.program import Program
from tngraph.sectors.space import Space
from tngraph.support.blas_threads import serial_blas
from tngraph.trees import topologies
from tngraph.trees.blocks import Block
from tngraph.trees.environments import Environments, Overlaps
from tngraph.trees.expansion import Expansion
from tngraph.trees.fillings import count_states
from tngraph.trees.hidden import HiddenTree
from tngraph.trees.inference import Distribution
from tngraph.trees.iterations import Callback, Iterations, Plateau
from tngraph.trees.layers import apply_layers
from tngraph.trees.measures import entropy
from tngraph.trees.messages import Messages, fold
from tngraph.trees.samples import SAMPLE, Vectors, join, one_hot, sample_messages
from tngraph.trees.sweep import Sweep, sweep, walk
from tngraph.trees.topology import Topology
from tngraph.trees.tree import Tree

if TYPE_CHECKING:
    from tngraph.drawing.canvas import new_axes as new_axes
    from tngraph.runtime.optimizer import Optimizer

__version__ = "0.3.0"
__all__ = [
    "Array", "Backend", "Block", "Bond", "Callback", "Cell", "ChargeError", "ChargedTensor", "Dag",
    "Distribution", "Environments", "Expansion", "Factoriser", "HiddenTree", "Iterations",
    "Messages", "Network", "OpSum", "Optimizer", "Overlaps", "Plan", "Plateau", "Program",
    "RandomisedSVD", "Rewrite", "SAMPLE", "Space", "Split", "States", "Sweep", "Tensor",
    "TooLargeError", "Topology", "Trace", "Tracer", "Tree", "Truncation", "Vectors", "apply_layers",
    "backend_of", "bind", "builders", "contract", "count_states", "einsum", "entropy", "factor",
    "fold", "fuse", "get_backend", "inverse_factors", "io", "join", "linalg", "load", "models",
    "one_hot", "plan", "primed", "register_backend", "repeatable", "rewrite", "rules",
    "sample_messages", "save", "serial_blas", "singular_values", "sites", "split", "stacked",
    "sweep", "tier", "topologies", "tracing", "unstacked", "walk",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """What imports a large library is loaded on first use."""
        if name == "Optimizer":
            return import_module("tngraph.runtime.optimizer").Optimizer
        if name == "new_axes":
            return import_module("tngraph.drawing.canvas").new_axes
        if name == "algorithms":
            return import_module("tngraph.algorithms")
        raise AttributeError(f"module 'tngraph' has no attribute {name!r}")
