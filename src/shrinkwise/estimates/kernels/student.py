"""The sum over the nodes of Student's t that turns a normal posterior into the t's."""

from shrinkwise.core.arrays import Floats
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, fill, read, sqrt, where, write

_LEAST_EXPONENT = -200.0  # keeps terms from becoming subnormal numbers, which are slow


@lean_kernel
def sum_nodes(
    residual: Floats, var: Floats, shrinkage: Floats, assumed: Floats,
    precision: Floats, log_weight: Floats, work: Floats,
    log_ratio: Floats, weight: Floats,
) -> None:  # fmt: skip
    """Fill `log_ratio` (K·d, n), and `weight` (J, K·d, n) unless it is empty.

    The first four inputs are (K·d, n): the value less its normal posterior's mean, that posterior's
    variance, one less that over the noise variance, and the noise variance. The nodes' `precision`
    and `log_weight` are (d, J, n). `work` is (2·J + 1, WIDTH).
    """
    outcomes, nodes, n = precision.shape
    spare = work[2 * nodes]
    for row in range(len(residual)):
        precisions, log_weights = precision[row % outcomes], log_weight[row % outcomes]
        for start in range(0, n, WIDTH):
            distance, variance = _load(residual, row, start, spare), _load(var, row, start, spare)
            shrunk, noise = _load(shrinkage, row, start, spare), _load(assumed, row, start, spare)
            half_square, own, peak = 0.5 * distance * distance, 1.0 / noise, fill(-1e300)
            for j in range(nodes):
                node = _load(precisions, j, start, spare)
                kept = 1.0 / (shrunk + variance * node)
                exponent = _load(log_weights, j, start, spare) - (node - own) * half_square * kept
                peak = where(exponent > peak, exponent, peak)
                write(work[j], 0, exponent)
                write(work[nodes + j], 0, sqrt(kept * node * noise))
            total = fill(0.0)
            for j in range(nodes):
                exponent = read(work[j], 0) - peak
                term = lanes.exp(where(exponent > _LEAST_EXPONENT, exponent, _LEAST_EXPONENT))
                term = term * read(work[nodes + j], 0)
                write(work[j], 0, term)
                total += term
            lanes.store(log_ratio, row, start, peak + lanes.log(total), spare)
            for j in range(len(weight)):
                lanes.store(weight[j], row, start, read(work[j], 0) / total, spare)


@helper
def _load(array: Floats, row: int, start: int, spare: Floats) -> Lanes:
    """One row from column `start` on, with ones in the lanes past its end."""
    units = array.shape[1]
    if units - start >= WIDTH:
        return read(array, row * units + start)
    write(spare, 0, fill(1.0))
    for lane in range(units - start):
        spare[lane] = array[row, start + lane]
    return read(spare, 0)
