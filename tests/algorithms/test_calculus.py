"""Calculus on a quantics grid is right to its stated error, or is refused with the cause."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.algorithms.grids import LAYOUTS, assert_right, bell, learn
from tests.oracles import assert_close
from tngraph.algorithms import GridFunction

pi = np.pi
few = settings(max_examples=settings().max_examples // 13)


def bell_curvature(x):
    return (4 * pi * pi * x * x - 2 * pi) * bell(x)


@pytest.fixture(scope="module")
def gaussian():
    return learn(bell, (-8, 8))


@pytest.fixture(scope="module")
def line():
    return learn(lambda x: x, (-2, 3), 16)


def test_the_second_derivative_of_a_gaussian(gaussian):
    assert_right(gaussian.derivative(order=2), bell_curvature, 1e-5)
    assert_right(gaussian.derivative().derivative(), bell_curvature, 1e-5)


SLOPES = {
    "not periodic": (lambda x: 1 / (1 + x), lambda x: -1 / (1 + x) ** 2),
    "fast wave": (lambda x: np.sin(2**20 * x), lambda x: 2**20 * np.cos(2**20 * x)),
    "chirp": (lambda x: np.exp(200j * x * x), lambda x: 400j * x * np.exp(200j * x * x)),
    "boundary layer": (lambda x: np.exp(-1e6 * x) + x, lambda x: 1 - 1e6 * np.exp(-1e6 * x)),
    "narrow peak": (
        lambda x: bell(1e6 * (x - 0.3)) + np.sin(x),
        lambda x: np.cos(x) - 2e12 * pi * (x - 0.3) * bell(1e6 * (x - 0.3)),
    ),
    "faint ripple that whole cells would alias": (
        lambda x: x + 1e-5 * np.sin(2**16 * pi * x),
        lambda x: 1 + 1e-5 * 2**16 * pi * np.cos(2**16 * pi * x),
    ),
}


@pytest.mark.parametrize("name", SLOPES)
def test_derivatives_at_any_scale(name):
    f, slope = SLOPES[name]
    assert_right(learn(f, start=[0.3]).derivative(), slope, 1e-4, near=0.3)


@pytest.mark.parametrize("place", [0.5, 0.3])
@pytest.mark.parametrize("shape", [np.abs, np.sign, lambda x: x + 1e-6 * (x > 0)])
def test_a_jump_or_kink_has_no_derivative(shape, place):
    with pytest.raises(ValueError, match="kink"):
        learn(lambda x: shape(x - place), bits=18).derivative()


def test_a_derivative_may_be_zero(line):
    assert abs(line.derivative(order=2)(0.3)) < 1e-9
    assert (0 * line).derivative()(0.3) == 0


@few
@given(st.integers(8, 50), st.booleans(), st.integers(-9, 9), st.integers(-100, 100), st.data())
def test_any_bits_and_magnitudes(bits, midpoints, decades, height, data):
    length, amplitude = 10.0**decades, 10.0**height
    rate = complex(data.draw(st.floats(0.5, 3)), data.draw(st.floats(-20, 20))) / length
    distance = data.draw(st.floats(-0.9, 0.9)) * length

    def wave(x):
        return amplitude * np.exp(rate * x)

    f = learn(wave, (0, length), bits, midpoints=midpoints)
    assert_right(f.derivative(order=2), lambda x: rate**2 * wave(x), 1e-4)
    assert_right(f.cumulative(), lambda x: (wave(x) - wave(0)) / rate, 1e-7)
    assert f.integrate(0) == pytest.approx((wave(length) - wave(0)) / rate, rel=1e-7, abs=0)
    at = f.grid.origin + f.grid.steps * (2**bits // 21 * np.arange(1, 21))
    at = at[abs((at - distance) % length - length / 2) < 0.49 * length]  # not at the seam
    moved = f.shift(distance, periodic=True)
    assert_close(moved(at) / amplitude, wave((at - distance) % length) / amplitude, 1e-7)


@pytest.mark.parametrize(("layout", "count"), [*((name, 2) for name in LAYOUTS), ("fused", 3)])
def test_layouts(layout, count):
    bounds = [(0, 1), (-1, 2), (1, 2)][:count]
    f = learn(lambda x, y, z=0: np.sin(x + 2 * y + z), bounds, 10, layout)
    assert_right(f.derivative(1), lambda x, y, z=0: 2 * np.cos(x + 2 * y + z), 1e-8)
    assert_right(f.cumulative(0), lambda x, y, z=0: np.cos(2 * y + z) - np.cos(x + 2 * y + z), 1e-9)

    def across(x, z=0):
        return (np.cos(x + z - 2) - np.cos(x + z + 4)) / 2

    rest = f.integrate(1)
    assert_right(rest, across, 1e-9)
    assert abs((rest - rest.grid.interpolate(across)).integrate()) < 1e-9
    assert_right(
        f.shift([0.1, 0, 0][:count]),
        lambda x, y, z=0: (x >= 0.1) * np.sin(x - 0.1 + 2 * y + z),
        1e-9,
    )


def test_integrals_of_rough_functions():
    step = learn(lambda x: 1.0 * (x > 0.3), bits=15)
    assert_right(step.cumulative(), lambda x: np.maximum(x - 0.3, 0), 1e-4)
    root = learn(lambda x: x**-0.5, midpoints=True)
    assert_right(root.cumulative(), lambda x: 2 * np.sqrt(x), 1e-4)
    with pytest.raises(ValueError, match="more bits"):
        learn(lambda x: 1.0 * (x > 0.3), bits=8).cumulative()


@pytest.mark.parametrize("steps", [0, 1, -37, 63, 64, 100])
def test_a_shift_by_whole_steps_is_exact(steps):
    values, at = np.random.default_rng(0).normal(size=64), np.arange(64)
    f = learn(lambda x: values[x.astype(int)], (0, 64), 6)
    rolled = np.roll(values, steps)
    assert np.allclose(f.shift(steps, periodic=True)(at), rolled)
    assert np.allclose(f.shift(steps)(at), rolled * (at - steps >= 0) * (at - steps < 64))
    with pytest.raises(ValueError, match="whole steps"):
        f.shift(steps + 0.5)


@pytest.mark.parametrize(("bits", "midpoints"), [(14, False), (9, True)])
def test_convolutions(bits, midpoints):
    f, g = (learn(lambda x, c=c: bell(x - c), (-7, 9.1), bits, "auto", midpoints) for c in (0, 1))
    assert_right(f.convolve(g), lambda x: bell((x - 1) / 2**0.5) / 2**0.5, 1e-7)
    wave = learn(np.cos, (1, 1 + 2 * pi), bits, midpoints=midpoints)
    assert_right(wave.convolve(wave, periodic=True), lambda x: pi * np.cos(x), 1e-9)


def test_a_convolution_does_not_wrap_around():
    f = learn(np.exp, bits=14)
    assert_right(f.convolve(f), lambda x: x * np.exp(x), 1e-3)


def test_a_convolution_may_cancel():
    f, g = (learn(lambda x, k=k: bell(x) * np.cos(k * x), (-8, 8), 12) for k in (0, 24.5))
    assert abs(f.convolve(g)(0)) < 1e-9


FORMULAS = {
    "ufunc": lambda x: np.exp(1j * x),
    "quotient": lambda x: x / (1 + x**2) + 1 / (x + 3) + x / 4,
    "powers": lambda x: x**3 + 2**x + (x + 3) ** -0.5,
    "kinks": lambda x: np.maximum(abs(x - 0.1), x * x),
    "jump": lambda x: np.sign(x - 0.1),
    "numpy numbers": lambda x: np.float64(2) * x - np.int8(1) + np.square(np.negative(x)),
    "parts": lambda x: np.conj((1 + 2j) * x).imag + (x + 1j).real,
    "narrower than its argument": lambda x: np.exp(-1e4 * abs(x - 0.1)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_work_as_on_arrays(name, line):
    assert_right(FORMULAS[name](line), FORMULAS[name], 1e-7, near=0.1)


def test_noise_does_not_leave_a_domain():
    assert_right(np.sqrt(learn(bell, (-8, 8), 12)), lambda x: bell(x) ** 0.5, 1e-4)


def test_noise_under_a_root_makes_no_jumps():
    f = learn(bell, (-8, 8), 12)
    noisy = GridFunction(f.grid, (f - 1e-9).tree, inherited_error=1e-8)
    assert abs(np.sqrt(noisy)(np.arange(4, 8))).max() < 1e-5


def test_a_ufunc_does_not_learn_the_rounding_of_a_large_argument():
    wave = np.exp(-2j * pi * learn(lambda k: k, (-(2**25), 2**25)))
    assert wave.tree.max_bond == 1
    assert_right(wave, lambda k: np.exp(-2j * pi * (k % 1)), 1e-4)


def test_a_ufunc_is_not_refused_for_its_arguments_own_error():
    rough = GridFunction((f := learn(np.sin, (-1, 2), 10)).grid, f.tree, inherited_error=1e-2)
    assert_right(abs(rough), lambda x: abs(np.sin(x)), 0.05)


def test_a_kink_along_a_diagonal_moves_to_a_chain():
    found = abs(learn(lambda x, y: x - y, [(0, 1)] * 2, 13))
    assert found.layout == "interleaved"
    assert_right(found, lambda x, y: abs(x - y), 1e-10)


@pytest.mark.parametrize(("bits", "midpoints"), [(10, False), (10, True), (24, False)])
def test_a_spectrums_error_covers_the_integral(bits, midpoints, tmp_path):
    box = learn(lambda x: 1.0 * (abs(x) < 0.53), (-8, 8), bits, midpoints=midpoints)
    box.fourier().save(tmp_path / "spectrum")
    spectrum = GridFunction.load(tmp_path / "spectrum")
    assert_right(2 * spectrum, lambda k: 2.12 * np.sinc(1.06 * k), 64 / 2**bits, near=0)
    assert_right(spectrum.shift(0).fourier(inverse=True), box, 0.01, near=0.53)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda x: 1 / (x - 0.1), "divisor reaches zero"),
        (lambda x: x / (1j * x - 0.1j), "divisor reaches zero"),
        (lambda x: (x - 0.1) ** -2, "reaches zero"),
        (np.log, "reaches zero"),
        (np.tan, "pole"),
        (np.sqrt, "nan at"),
        (lambda x: np.exp(400 * x), "inf at"),
        (lambda x: x.derivative(1), "no axis 1"),
        (lambda x: x.derivative(order=-1), "order must"),
        (lambda x: x.integrate([0, 0]), "twice"),
        (lambda x: x.shift(np.nan), "finite"),
        (lambda x: x.shift([1, 2]), "each variable"),
        (lambda x: x.convolve(learn(np.exp, bits=4)), "different grids"),
    ],
)
def test_refusals(job, cause, line):
    with pytest.raises(ValueError, match=cause):
        job(line)


def test_a_derivative_by_fourier_transform_is_right_or_refused(gaussian, tmp_path):
    def multiplied(f):
        spectrum = f.fourier()
        return spectrum * spectrum.grid.interpolate(lambda k: -((2 * pi * k) ** 2))

    assert_right(multiplied(learn(bell, (-8, 8), 10)).fourier(inverse=True), bell_curvature, 1e-4)
    (multiplied(gaussian) + 1).save(tmp_path / "noise")
    with pytest.raises(ValueError, match="use derivative"):
        GridFunction.load(tmp_path / "noise").fourier(inverse=True)


def test_a_file_keeps_the_error(line, tmp_path):
    (slope := line.derivative()).save(tmp_path / "slope")
    assert GridFunction.load(tmp_path / "slope").error == slope.error


def test_back_ends(backend):
    f = learn(np.exp, bits=8)
    found = np.log(GridFunction(f.grid, f.tree.to(backend)).derivative())
    assert found.tree.backend is backend and found(0.5) == pytest.approx(0.5)
