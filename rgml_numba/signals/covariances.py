"""`covariances`, the one entry point for the covariance matrices of many windows."""

from typing import Literal

from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_real
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.losses import BUILT_IN_LOSSES, Loss, Tyler
from rgml_numba.covariance.windows import Covariances, separate_covariances, with_leading_axes

_TYLER = Tyler()


def covariances(
    windows: ArrayLike,
    loss: Loss = _TYLER,
    centered: bool = False,
    ridge: ArrayLike | Literal["auto"] = 0.0,
    tol: float = 1e-6,
    max_iter: int = 500,
    start: Covariances | ArrayLike | None = None,
    *,
    channels_first: bool = False,
    lam: float | Literal["auto"] = 0.0,
    center: ArrayLike | None = None,
) -> Covariances:
    """For each window, the location μ and matrix A that minimise mean ρ((x − μ)ᵀA⁻¹(x − μ)) + log|A|.

    A window with no estimate raises nothing and spoils no other: see `converged` and `failures` in the result.

    Parameters
    ----------
    windows
        An array of shape (..., n, p): windows of n rows and up to 512 channels, under any leading axes. It is
        never copied whole, whatever its strides and precision. Complex rows give Hermitian matrices, such as
        mean x·xᴴ, and the loss takes each as 2p real numbers whose squared length is 2xᴴA⁻¹x.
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
        constant column, fewer rows than columns, or any share of repeated rows short of all. "auto" chooses
        for each window the ridge that would best predict new rows, allowing for autocorrelation. An array, such
        as an earlier `result.ridge`, gives each window its own.
    tol
        The norm of the Riemannian gradient at which to stop.
    max_iter
        The most steps for each window. No window takes more than 10,000.
    start
        An earlier result, or matrices that broadcast to (..., p, p), to start from. It saves steps, and does
        not change the answer. A window whose start is NaN or far off begins afresh.
    channels_first
        Whether the shape is (..., p, n), as in MNE and pyRiemann. Windows whose axes seem swapped get a
        `DataWarning`.
    lam
        A positive λ adds λ·d²(center, A) to each window's cost, and finds the centre too: each window is a
        class of RGML (eq. 13). Short windows then borrow strength from the others, and need no ridge, even with
        fewer rows than channels. "auto" finds the λ with which each half of a window best predicts the other,
        and halves it for the whole window. Tyler's loss is the one for windows that differ in power: it pulls
        each scale with only λ/p², where the others pull it as hard as the shape. Locations, and a ridge of
        "auto", are those of the separate estimates. A `start` saves nothing.
    center
        The `center` of an earlier result, to go with its `lam`. Each window is then estimated alone (eq. 10),
        so that no test trial informs another.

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
    >>> short = rg.covariances(windows[:600:4, :4], rg.Gaussian(), lam="auto")
    >>> later = rg.covariances(windows[600::4, :4], rg.Gaussian(), lam=short.lam, center=short.center)
    >>> bool(later.converged.all())
    True
    """
    given = Windows.of(windows, channels_first)
    strength = _checked_lam(lam, center)
    if strength == 0:
        result = separate_covariances(given, loss, centered, ridge, tol, max_iter, start)
    else:
        from rgml_numba.signals.across import across_trials

        result = across_trials(given, loss, centered, ridge, tol, max_iter, start, strength, center)
    # A loss of the user's own may not pickle.
    vars(result).update(loss=loss if type(loss) in BUILT_IN_LOSSES else None, fixed_center=center is not None)
    return with_leading_axes(result, given.shape)


def _checked_lam(lam: float | str, center: ArrayLike | None) -> float | None:
    """None stands for "auto"."""
    if isinstance(lam, str) and lam != "auto":
        raise ValueError(f'lam must be a number or "auto", not {lam!r}')
    strength = None if isinstance(lam, str) else as_real(lam, "lam", at_least=0)
    if center is not None and not strength:
        raise ValueError(
            f"center needs the positive lam that it was found with, as in lam=result.lam, not {lam!r}"
        )
    return strength
