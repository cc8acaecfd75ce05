"""Features of no weight in the 2-norm survive arithmetic."""

import numpy as np
import pytest

from tngraph.algorithms import Quantics


def spike(count, width, bits, layout):
    """A converged peak, and points on and beside it."""
    grid, centre = Quantics([(0, 1)] * count, bits, layout), np.full(count, 0.3125)

    def exact(*x):
        return np.exp(-sum((along - 0.3125) ** 2 for along in x) / width**2)

    near = centre + grid.steps * np.random.default_rng(0).integers(-4, 5, (50, count))
    return grid.interpolate(exact, 1e-8, [centre]), exact, np.vstack([centre, near]).T


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_a_sum_keeps_a_narrow_peak(scale):
    peak, exact, at = spike(6, 2.0**-17, 20, "branches")
    raised = peak * scale + scale
    assert np.allclose(raised(*at) / scale, 1 + exact(*at), atol=1e-7)
    assert np.allclose((raised - scale)(*at) / scale, exact(*at), atol=1e-7)
    assert np.allclose((raised * (peak + 2))(*at) / scale, (1 + exact(*at)) * (2 + exact(*at)))


def test_a_product_of_complex_functions_whose_tails_underflow():
    grid = Quantics([(-8, 8)] * 2, 20, "branches")
    spectrum = grid.interpolate(lambda x, y: np.exp(-np.pi * (x**2 + y**2)), 1e-6).fourier()
    kernel = spectrum.grid.interpolate(lambda p, q: np.exp(-2 * (p**2 + q**2)), 1e-6, [(0, 0)])
    p, q = np.random.default_rng(0).integers(-40, 40, (2, 200)) / 16
    assert np.allclose((spectrum * kernel)(p, q), spectrum(p, q) * kernel(p, q), atol=1e-6)


def test_sums_are_compressed(backend):
    wave = Quantics((0, 1)).interpolate(lambda x: np.sin(40 * x))
    total = wave = type(wave)(wave.grid, wave.tree.to(backend))
    for _ in range(10):
        total = total + wave
    x = np.arange(100) / 128
    assert total.tree.max_bond == 2 and np.allclose(total(x), 11 * np.sin(40 * x), atol=1e-10)
    assert (wave * wave).tree.max_bond == 3


@pytest.mark.parametrize("layout", ["interleaved", "branches"])
def test_the_greatest_value_is_a_narrow_peaks(layout):
    peak, _, _ = spike(2, 2.0**-23, 26, layout)
    _, greatest = (peak + peak.grid.interpolate(lambda x, y: np.cos(x + y))).extremes()
    assert greatest.value == pytest.approx(1 + np.cos(0.625))


def test_a_result_is_a_start():
    grid = Quantics((0, 1), 20)
    rough = grid.interpolate(np.sqrt, 1e-3)
    assert grid.interpolate(np.sqrt, start=rough.cross)(0.25) == pytest.approx(0.5, abs=1e-9)


def test_midpoints_that_floats_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="onto a bound"):
        Quantics((1000, 1001), 45, midpoints=True)
