"""How far a function on a grid may be from the one that was meant."""

from typing import NamedTuple


class Uncertainty(NamedTuple):
    """The sizes are in the function's own units."""

    peak: float
    """The largest error at any point."""
    rms: float
    """The root of the mean squared error, which is what a Fourier transform preserves."""
    gain: float = 1.0
    """By how much products have raised the error against the values, in the 2-norm."""
    aliasing: float = 0.0
    """Of a spectrum: how far a sum over the grid may be from the integral. It comes on top of
    `peak`, but is no noise, since the transform back undoes it."""

    @classmethod
    def uniform(cls, error: float) -> "Uncertainty":
        return cls(error, error)

    def scaled(self, factor: float) -> "Uncertainty":
        return Uncertainty(self.peak * factor, self.rms * factor, self.gain, self.aliasing * factor)

    def plus(self, other: "Uncertainty") -> "Uncertainty":
        gain, aliasing = max(self.gain, other.gain), self.aliasing + other.aliasing
        return Uncertainty(self.peak + other.peak, self.rms + other.rms, gain, aliasing)

    def times(self, largest: float, rms: float) -> "Uncertainty":
        """After a product with an exact function of these sizes."""
        return self.scaled(largest)._replace(rms=min(self.rms * largest, self.peak * rms))
