"""The blend's weights, from the candidates' held-out residuals."""

from shrinkwise.arrays import Floats
from shrinkwise.simplex import simplex_weights


def blend_weights(products: Floats) -> Floats:
    """The weights with the least cross-validated error."""
    return simplex_weights(products)
