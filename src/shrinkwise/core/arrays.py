"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the float type in bincount, where and the like, so it is left open.
Floats = NDArray[Any]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
