"""The convolution of two functions, as a product of their spectra."""

from fractions import Fraction

import tngraph as tg
from tngraph.algorithms.calculus.digits import applied, digits, from_digits, to_digits
from tngraph.algorithms.calculus.filters import multiplied, run_twice, tolerance
from tngraph.algorithms.calculus.sampling import unresolved, with_errors
from tngraph.algorithms.calculus.shifts import whole_steps
from tngraph.algorithms.calculus.spectra import Torus, on_branches
from tngraph.algorithms.calculus.stencils import interpolation, moved
from tngraph.algorithms.cross import algebra
from tngraph.algorithms.cross.arithmetic import compressed, peak
from tngraph.algorithms.cross.sampled import F, Sampled, require_accuracy

_CAUSE = "a function jumps between two points, or does not vanish at a bound, so use more bits"


@tg.serial_blas
def convolved(f: F, kernel: F, periodic: bool, tol: float) -> F:
    algebra.require_one_grid(f, kernel)
    f, kernel = algebra.alike(on_branches(f), on_branches(kernel))
    torus, volume = Torus(f.grid, periodic), float(f.grid.lengths.prod())
    at_whole_steps, first_steps = _at_whole_steps(kernel)
    exact = [torus.padded(to_digits(f)), torus.padded(at_whole_steps)]
    perturbed, tolerances = [], []
    for function, tree in zip((f, kernel), exact, strict=True):
        errors = unresolved(tree, map(torus.digits, torus.axes), function.error, periodic=True)
        perturbed.append(with_errors(tree, errors))
        tolerances.append(tolerance(function, errors))

    def solve(tol: float, first: tg.Tree, second: tg.Tree) -> tg.Tree:
        product = multiplied(torus.spectrum(first, tol), torus.spectrum(second, tol), tol)
        tree = torus.series(product, tol)
        for axis, steps in enumerate(first_steps):
            tree = compressed(moved(tree, torus.digits(axis), steps, periodic))
            tree = tree * (f.grid.steps[axis] * 2**torus.bits)
        return torus.on_grid(tree)

    found, error = run_twice(solve, max(tolerances), exact, perturbed)
    inherited = (f.error * kernel.rms + kernel.error * f.rms) * volume
    largest = peak(found)
    if largest <= error or error <= inherited:  # it may be zero, which has no scale of its own
        largest = f.rms * kernel.rms * volume
    require_accuracy("the convolution", error, largest, tol, _CAUSE)
    return from_digits(f, found, error + inherited, kernel)


def _at_whole_steps(kernel: Sampled) -> tuple[tg.Tree, list[int]]:
    """Its values at the differences between a grid's points, and the first of those, in steps."""
    grid, tree, first_steps = kernel.grid, to_digits(kernel), []
    for axis, (low, step) in enumerate(zip(grid.bounds[:, 0], grid.steps, strict=True)):
        origin = Fraction(low) / Fraction(step) + Fraction(grid.midpoints, 2)
        steps, place = whole_steps(origin, grid.midpoints)
        if place:
            cores = interpolation(grid.bits, place)
            tree = compressed(applied(tree, digits(axis, grid.bits), cores))
        first_steps.append(steps)
    return tree, first_steps
