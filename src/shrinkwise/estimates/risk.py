"""What shrinking gained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Risk:
    """Expected loss per unit, in the units of the fit's `loss`.

    Attributes
    ----------
    raw : float
        Of the raw estimates.
    shrunk : float
        Of the shrunk ones, estimated by cross-fitting, so that tuning does not flatter it.
    se : float
        The standard error of `shrunk`, and so of `removed`.
    """

    raw: float
    shrunk: float
    se: float

    @property
    def removed(self) -> float:
        """The error removed: `raw` − `shrunk`."""
        return self.raw - self.shrunk

    @property
    def relative(self) -> float:
        """`shrunk` / `raw`."""
        return self.shrunk / self.raw

    @property
    def impossible(self) -> bool:
        """Whether `shrunk` is clearly below zero, which means that the stated errors are wrong."""
        return self.shrunk < -2.5 * self.se
