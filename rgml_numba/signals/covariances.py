"""`covariances`, the one entry point for the covariance matrices of many windows."""

from numpy.typing import ArrayLike

from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.losses import Loss, Tyler
from rgml_numba.covariance.windows import Covariances, separate_covariances, with_leading_axes

_TYLER = Tyler()


def covariances(
    windows: ArrayLike,
    loss: Loss = _TYLER,
    centered: bool = False,
    ridge: float = 0.0,
    tol: float = 1e-6,
    max_iter: int = 500,
    start: Covariances | ArrayLike | None = None,
    *,
    channels_first: bool = False,
) -> Covariances:
    """For each window, the location μ and matrix A that minimise mean ρ((x − μ)ᵀA⁻¹(x − μ)) + log|A|.

    A window with no estimate raises nothing and spoils no other: see `converged` and `failures` in the result.

    Parameters
    ----------
    windows
        An array of shape (..., n, p): windows of n rows and up to 512 channels, under any leading axes. It is
        never copied whole, whatever its strides and precision.
    loss
        `Gaussian()` gives the mean and the covariance with divisor n. `Huber()` and `Tyler()` are robust, and
        estimate the covariance of normal rows too: Tyler's matrix is scaled until the median of xᵀA⁻¹x is that
        of χ²_p. `StudentT()` gives a scatter matrix. Tyler's loss, and any other whose tails are no lighter
        than Cauchy's, cannot find μ and takes that of a Student's t. Both allow for rows that repeat.
    centered
        Whether the location is known to be zero.
    ridge
        Shrinks toward a diagonal matrix T, which holds the window's squared median absolute deviations: each
        x·xᵀ becomes (x·xᵀ + (ridge/p)(xᵀT⁻¹x)·T) / (1 + ridge). This gives an estimate to a window that has a
        constant column, fewer rows than columns, or any share of repeated rows short of all.
    tol
        The norm of the Riemannian gradient at which to stop.
    max_iter
        The most steps for each window. No window takes more than 10,000.
    start
        An earlier result, or matrices that broadcast to (..., p, p), to start from. It saves steps, and does
        not change the answer. A window whose start is NaN or far off begins afresh.
    channels_first
        Whether the shape is (..., p, n), as in MNE and pyRiemann. Windows that are read as having ten times
        as many channels as rows get a warning that their axes may be swapped.

    Returns
    -------
    Covariances

    Examples
    --------
    >>> signal = np.random.default_rng(0).standard_normal((1000, 3))
    >>> windows = np.lib.stride_tricks.sliding_window_view(signal, 100, axis=0).mT
    >>> result = rg.covariances(windows, rg.Tyler())
    >>> result.matrices.shape, bool(result.converged.all())
    ((901, 3, 3), True)
    """
    given = Windows.of(windows, channels_first)
    return with_leading_axes(
        separate_covariances(given, loss, centered, ridge, tol, max_iter, start), given.shape
    )
