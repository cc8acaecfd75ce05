"""Layouts, midpoints, vectors and pictures of functions on a quantics grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples import gaussians
from tests.oracles import assert_close
from tngraph.algorithms import GridFunction, Quantics

LAYOUTS = ["auto", "interleaved", "fused", "branches"]
PLANE = Quantics([(-4, 4)] * 2, 12)


def bell(x, y):
    return np.exp(-np.pi * (x * x + y * y))


def wedge(x, y):
    return 1.0 * (x + y < 0.3)


@given(st.integers(1, 3), st.integers(1, 50), st.sampled_from(LAYOUTS), st.booleans())
def test_points_and_coordinates(count, bits, layout, midpoints):
    grid = Quantics([(0, 1)] * count, bits, layout, midpoints=midpoints)
    cells = np.random.default_rng(bits).integers(2**bits, size=(count, 20))
    places = (cells + midpoints / 2) / 2**bits
    points = grid.points(*places)
    digits = points[:, grid.sites] >> grid.shifts & 1
    assert (digits @ 2 ** np.arange(bits)[::-1] == cells.T).all()
    assert (grid.coordinates(points) == places).all()


def test_each_function_gets_its_layout_and_they_still_combine(tmp_path):
    smooth, cut = PLANE.interpolate(bell, 1e-6), PLANE.interpolate(wedge)
    assert (smooth.layout, cut.layout) == ("branches", "interleaved")
    assert smooth.grid is cut.grid is PLANE and smooth.fourier().tree.max_bond < 32
    cut.save(tmp_path / "cut")
    x, y = np.random.default_rng(0).integers(-700, 700, (2, 2000)) / 512
    assert_close(
        (smooth - GridFunction.load(tmp_path / "cut"))(x, y), bell(x, y) - wedge(x, y), 1e-5
    )
    assert_close((cut * (2 * smooth))(x, y), 2 * bell(x, y) * wedge(x, y), 1e-5)


def test_a_narrow_peak_survives_a_change_of_layout():
    def spike(x, y):
        return 1.0 + ((x == 1.25) & (y == -3 + 2**-9))

    chain = Quantics(PLANE.bounds, 12, "interleaved").interpolate(spike, start=[(1.25, -3 + 2**-9)])
    total = chain + PLANE.interpolate(bell)
    assert total(1.25, -3 + 2**-9) == pytest.approx(2)


@pytest.mark.parametrize("seed", range(2))
def test_extremes_among_many_hills(seed):
    f = gaussians.plane(seed)
    learned = Quantics([(0, 1)] * 2, 20).interpolate(f, 1e-7)
    for found, sign in zip(learned.extremes(), (1, -1), strict=True):
        assert found.value == pytest.approx(gaussians.searched(f, sign), abs=1e-6)


def test_midpoints():
    root = Quantics((0, 1), 40, midpoints=True).interpolate(lambda x: x**-0.5, 1e-13)
    assert root.integrate() == pytest.approx(2, abs=1e-6)
    grid = Quantics((0, 1), 8, midpoints=True)
    square = grid.interpolate(np.square)
    assert square.integrate() == pytest.approx(1 / 3 - 1 / 12 / 256**2, rel=1e-12)
    assert_close(square([0, 0.9 / 256, 1]), (np.array([0.5, 0.5, 255.5]) / 256) ** 2, 1e-10)
    least, greatest = (square * square - 1).extremes()
    assert (least.point, greatest.point) == (0.5 / 256, 255.5 / 256)
    with pytest.raises(ValueError, match="different grids.*midpoints"):
        square + Quantics((0, 1), 8).interpolate(np.square)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_fourier_transform_on_midpoints(layout, tmp_path):
    def f(x, y):
        return np.exp(-((x - 0.3) ** 2) - x * y - y * y)

    grid = Quantics([(-1, 2), (-3, 1)], 4, layout, midpoints=True)
    x, y = -1 + 3 * np.arange(0.5, 16) / 16, -3 + np.arange(0.5, 16) / 4
    p, q = np.arange(-8, 8) / 3, np.arange(-8, 8) / 4
    left, right = (np.exp(-2j * np.pi * np.outer(*pair)) for pair in ((p, x), (y, q)))
    grid.interpolate(f).save(tmp_path / "f")
    GridFunction.load(tmp_path / "f").fourier().save(tmp_path / "spectrum")
    spectrum = GridFunction.load(tmp_path / "spectrum")
    assert_close(spectrum(p[:, None], q), left @ f(x[:, None], y) @ right * 12 / 256, 1e-9)
    back = spectrum.fourier(inverse=True)
    assert back.grid.midpoints
    assert abs((back - grid.interpolate(f))(x[:, None], y)).max() < 1e-9


@pytest.mark.parametrize("layout", LAYOUTS)
def test_vectors(layout, tmp_path):
    def field(x, y):
        return np.stack([np.sin(x + y), x * y, x > 0.3], axis=-1)

    Quantics([(0, 1)] * 2, 10, layout).interpolate(field).save(tmp_path / "field")
    learned = GridFunction.load(tmp_path / "field")
    x, y = np.mgrid[:1024:31, :1024:17] / 1024
    assert_close(learned(x, y), field(x, y), 1e-9)
    assert_close(learned.integrate(), field(*np.mgrid[:1024, :1024] / 1024).mean((0, 1)), 1e-9)
    u, v, _ = learned.components
    assert_close((u * v)(x, y), np.sin(x + y) * x * y, 1e-9)
    for job in (learned.fourier, learned.extremes, learned.plot, lambda: u + learned):
        with pytest.raises(TypeError, match="components"):
            job()


@pytest.mark.parametrize("bounds", [None, (0.3, 0.8)])
def test_a_curve_reaches_narrow_peaks(bounds):
    pytest.importorskip("matplotlib")

    def f(x):
        return 1e5 / (1 + ((x - 0.3217) / 1e-6) ** 2) - 50 * (abs(x - 0.7) < 2e-9) + np.sin(9 * x)

    (line,) = Quantics((0, 1)).interpolate(f, start=[0.7]).plot(bounds=bounds).axes[0].lines
    x, y = line.get_data()
    assert_close(y, f(x), 1e-8)
    assert y.max() == pytest.approx(1e5, rel=1e-5) and y.min() < -49


@pytest.mark.parametrize("layout", ["auto", "fused"])
def test_a_map_reaches_narrow_peaks(layout):
    pytest.importorskip("matplotlib")

    def f(x, y):
        return 9 * bell(3000 * (x - 0.2), 3000 * (y - 0.9)) + x

    learned = Quantics([(0, 1)] * 2, 18, layout).interpolate(f, 1e-4, [(0.2, 0.9)])
    pixels = learned.plot().axes[0].images[0].get_array()
    place = np.unravel_index(pixels.argmax(), pixels.shape)
    assert pixels.max() == pytest.approx(9.2, rel=1e-2)
    assert np.divide(place, pixels.shape) == pytest.approx([0.9, 0.2], abs=0.01)
