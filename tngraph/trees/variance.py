"""An operator's variance, as the squared norm of (H - <H>) psi.

The norm comes from QR decompositions. Their rounding is squared with it, whereas that of <H^2>
would be all that is left of the difference for an eigenstate.
"""

from typing import Any

from tngraph.graph.direct import contract
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import tracked
from tngraph.operators.opsum import OpSum
from tngraph.trees import algebra, expectation, gauge, operators
from tngraph.trees.environments import Environments
from tngraph.trees.partners import Layer
from tngraph.trees.passes import in_range
from tngraph.trees.schmidt import reduced
from tngraph.trees.skeleton import Skeleton


def of_operator(tree: Skeleton, operator: Any) -> Any:
    """Of an `OpSum`, an operator tree, or a product."""
    tree = gauge.unit(tree)
    if not isinstance(operator, OpSum | Skeleton):
        operator = OpSum([(1, operator)])
    if isinstance(operator, OpSum):
        operator = _without_constant(operator)
    mean = expectation.of_operator(tree, operator)
    if isinstance(operator, OpSum) and not tracked(mean):
        # Each isometry is off by its rounding, which adds up to an error in the mean.
        mean /= Environments(tree).expectation().item().real
        shifted = operator + OpSum([(-mean, {})])
        norm, exponent = _norm(tree, operators.of_sum(tree, shifted, everywhere=True))
    else:  # the mean cannot become a term
        if isinstance(operator, OpSum):
            layer = operators.of_sum(tree, operator)
        else:
            layer = operators.of_tree(tree, operator, None)
        residual = algebra.add(operators.applied(tree, layer), algebra.scaled(tree, -mean))
        norm, exponent = gauge.norm(residual)
    return rounded(norm * norm, 2 * exponent, "the variance")


def _without_constant(operator: OpSum) -> OpSum:
    """It would add nothing but its rounding."""
    constant = operator.constant
    return operator + OpSum([(-constant, {})]) if constant else operator


def _norm(tree: Skeleton, operator: Layer) -> tuple[float, int]:
    """Of the operator times the tree, and a power of two. The product is never held whole: its
    nodes are larger than the tree's by the square of the operator's width."""
    behind: dict[Index, Tensor] = {}
    exponent = operator.exponent
    for node, up in reversed(list(tree.downwards())):
        ket = tree.tensors[node]
        weights = [behind.pop(leg) for leg in ket.indices if leg in behind]
        product, shift = in_range(contract(ket, *weights, *operator.tensors[node]), node)
        exponent += shift
        if up is not None:
            rest = [leg for leg in product.indices if leg not in (up, operator.bonds[up])]
            behind[up] = reduced(product, rest)
    return product.norm(), exponent
