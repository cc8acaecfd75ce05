"""How far a function on a grid may be from the one that was meant."""

from typing import NamedTuple


class Uncertainty(NamedTuple):
    """Both sizes are in the function's own units."""

    peak: float
    """The largest error at any point."""
    rms: float
    """The root of the mean squared error, which is what a Fourier transform preserves."""
    gain: float = 1.0
    """By how much products have raised the error against the values, in the 2-norm."""

    @classmethod
    def uniform(cls, error: float) -> "Uncertainty":
        return cls(error, error)

    def scaled(self, factor: float) -> "Uncertainty":
        return Uncertainty(self.peak * factor, self.rms * factor, self.gain)

    def plus(self, other: "Uncertainty") -> "Uncertainty":
        return Uncertainty(self.peak + other.peak, self.rms + other.rms, max(self.gain, other.gain))

    def times(self, largest: float, rms: float) -> "Uncertainty":
        """After a product with an exact function of these sizes."""
        return Uncertainty(self.peak * largest, min(self.rms * largest, self.peak * rms), self.gain)
