"""What ties each class matrix A_k to the centre A: a function ψ of t, the log-eigenvalues of A⁻¹A_k."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats

_STEP = 1e-5


@dataclass(frozen=True)
class Divergence:
    """How far a class matrix is from the centre: ψ(t), where t holds the p log-eigenvalues of A⁻¹A_k.

    Subclass it as a frozen dataclass, and define `value` and `slope` with NumPy. ψ must not depend on the order
    of t. It is then affine-invariant, and if it is convex in t, it is geodesically convex in A and A_k jointly.
    `BlockDescent` has closed forms only for the built-in divergences, and solves for yours by `LBFGS`.

    Examples
    --------
    >>> class Jeffreys(rg.Divergence):
    ...     def value(self, t):
    ...         return np.sum(2 * np.cosh(t) - 2)
    ...     def slope(self, t):
    ...         return 2 * np.sinh(t)
    >>> rg.fit(rg.RGML(divergence=Jeffreys()), X, y).solution.converged
    True
    """

    def value(self, t: Floats) -> float:
        """ψ(t)."""
        raise ValueError(f"{type(self).__name__} has no value: define value(self, t)")

    def slope(self, t: Floats) -> Floats:
        """The gradient of ψ, of shape (p,)."""
        raise ValueError(f"{type(self).__name__} has no slope: define slope(self, t)")

    def curvature(self, t: Floats) -> Floats:
        """The (p, p) Hessian of ψ, for `hessian`. By default it comes from differences of `slope`."""
        rows = [self.slope(t + step) - self.slope(t - step) for step in _STEP * np.eye(len(t))]
        return np.array(rows) / (2 * _STEP)

    def __init_subclass__(cls) -> None:
        # A divergence that changes its parent's ψ must not keep what was worked out for the parent's.
        if "slope" in vars(cls) and "curvature" not in vars(cls):
            cls.curvature = Divergence.curvature  # type: ignore[method-assign]


@storable("rgml.Riemannian")
@dataclass(frozen=True)
class Riemannian(Divergence):
    """The squared Riemannian distance, d²(A, A_k) = Σt² (eq. 12). The centre is the Riemannian mean of the A_k.

    Examples
    --------
    >>> rg.Riemannian().value(np.array([3.0, -4.0]))
    25.0
    """

    def value(self, t: Floats) -> float:
        return float(t @ t)

    def slope(self, t: Floats) -> Floats:
        return 2 * t

    def curvature(self, t: Floats) -> Floats:
        return 2 * np.eye(len(t))


@storable("rgml.KullbackLeibler")
@dataclass(frozen=True)
class KullbackLeibler(Divergence):
    """Tr(A⁻¹A_k) − log|A⁻¹A_k| − p, whose centre is the arithmetic mean of the A_k.

    Parameters
    ----------
    reverse
        Swaps the two matrices, which makes the centre their harmonic mean.
    scale_invariant
        For Tyler's loss: p·log(Tr(A⁻¹A_k)/p) − log|A⁻¹A_k|, the least divergence over all multiples of A_k.

    Examples
    --------
    >>> rg.fit(rg.RGML(divergence=rg.KullbackLeibler(scale_invariant=True)), X, y).solution.converged
    True
    """

    reverse: bool = False
    scale_invariant: bool = False

    def value(self, t: Floats) -> float:
        logs = self._log_ratios(t)
        return float(np.sum(np.expm1(logs) - logs))

    def slope(self, t: Floats) -> Floats:
        return (-1 if self.reverse else 1) * np.expm1(self._log_ratios(t))

    def curvature(self, t: Floats) -> Floats:
        ratios = np.exp(self._log_ratios(t))
        second: Floats = np.diag(ratios) - self.scale_invariant * np.outer(ratios, ratios) / len(t)
        return second

    def _log_ratios(self, t: Floats) -> Floats:
        """±t, after the best scaling of A_k if that is free."""
        logs = -t if self.reverse else t
        return logs - np.log(np.exp(logs).mean()) if self.scale_invariant else logs


def has_kernel(divergence: Divergence) -> bool:
    """Whether it is one of ours. A subclass of ours may have another ψ."""
    return type(divergence) is Riemannian or type(divergence) is KullbackLeibler


def slopes_at(divergence: Divergence, logs: Floats) -> Floats:
    """ψ′ at each row."""
    slopes = np.array([divergence.slope(t) for t in logs], np.float64)
    if slopes.shape != logs.shape:
        raise ValueError(
            f"{type(divergence).__name__}.slope must give shape {logs.shape[1:]}, not {slopes.shape[1:]}"
        )
    return slopes
