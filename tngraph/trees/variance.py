"""An operator's variance, as the squared norm of (H - <H>) psi.

The norm comes from QR decompositions. Their rounding is squared with it, whereas that of <H^2>
would be all that is left of the difference for an eigenstate.
"""

from typing import Any

from tngraph.graph.direct import contract
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import require_untracked, tracked
from tngraph.operators.opsum import OpSum
from tngraph.trees import (
    algebra,
    charged_layers,
    expectation,
    gates,
    gauge,
    grading,
    operators,
    summation,
)
from tngraph.trees.environments import Environments
from tngraph.trees.partners import Layer
from tngraph.trees.passes import in_range
from tngraph.trees.schmidt import reduced
from tngraph.trees.skeleton import Skeleton


def of_operator(tree: Skeleton, operator: Any) -> Any:
    """Of an `OpSum`, an operator tree, or a product."""
    tree = gauge.unit(tree)
    if not isinstance(operator, OpSum | Skeleton):
        if tree.is_charged and expectation.has_many_parts(tree, operator):
            return _of_image(tree, gates.apply_product(tree, operator))
        operator = charged_layers.as_sum(tree, operator)
    if isinstance(operator, Skeleton):
        tree, operator = grading.for_operator(tree, operator, "variance()")
        if tree.is_charged:
            return _of_image(tree, operators.applied(tree, operators.of_tree(tree, operator, None)))
    elif tree.is_charged:
        require_untracked("variance() of a tree with charges", *tree.arrays)
        operator = charged_layers.as_graded(tree, operator)
    if isinstance(operator, OpSum):
        operator = _without_constant(operator)
    mean = expectation.of_operator(tree, operator)
    if isinstance(operator, OpSum) and not tracked(mean):
        # Each isometry is off by its rounding, which adds up to an error in the mean.
        mean /= Environments(tree).expectation().item().real
        shifted = operator + OpSum([(-mean, {})])
        if tree.is_charged:
            return _by_sectors(tree, shifted)
        norm, exponent = _norm(tree, operators.of_sum(tree, shifted, everywhere=True))
    else:  # the mean cannot become a term
        if isinstance(operator, OpSum):
            layer = operators.of_sum(tree, operator)
        else:
            layer = operators.of_tree(tree, operator, None)
        residual = algebra.add(operators.applied(tree, layer), algebra.scaled(tree, -mean))
        norm, exponent = gauge.norm(residual)
    return _squared(norm, exponent)


def _squared(norm: Any, exponent: int) -> Any:
    return rounded(norm * norm, 2 * exponent, "the variance")


def _by_sectors(tree: Skeleton, shifted: OpSum) -> float:
    """The terms that change the charge by different amounts give orthogonal states."""
    fluxes = charged_layers.changes(tree, shifted)
    layers = (charged_layers.of_sum(tree, shifted, flux, everywhere=True) for flux in fluxes)
    return float(sum([_squared(*_norm(tree, layer)) for layer in layers]))


def _of_image(tree: Skeleton, image: Skeleton) -> Any:
    """From the operator times the tree."""
    if mean := summation.inner(tree, image):
        image = algebra.add(image, algebra.scaled(tree, -mean))
    return _squared(*gauge.norm(image))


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
        product = contract(ket, *weights, *operator.tensors[node])
        if not product.entries:  # the charges allow none
            return 0.0, 0
        product, shift = in_range(product, node)
        exponent += shift
        if up is not None:
            rest = [leg for leg in product.indices if leg not in (up, operator.bonds[up])]
            behind[up] = reduced(product, rest)
    return product.norm(), exponent
