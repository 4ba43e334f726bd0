"""Names for the array types in signatures, and for two limits of floats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the float type in bincount, where and the like, so it is left open.
Floats = NDArray[Any]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]

TINY = 1e-300  # added to a divisor that may be 0, and too small to change any other
LARGEST_EXACT_WHOLE = 2**53  # beyond it, floats skip whole numbers
