"""The losses L(A) = mean ρ(sᵀA⁻¹s) + log|A| over a class's differences s."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rgml_numba._compiler.foreign import compile_scalar
from rgml_numba._compiler.simd import LANES
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats
from rgml_numba.covariance import rho as kernels
from rgml_numba.covariance.rho import Rho

_LINEAR = Rho(kernels.LINEAR)


@dataclass(frozen=True)
class Loss:
    """A loss that ignores the scale of A is minimised over matrices of determinant 1."""

    scale_invariant: ClassVar[bool] = False

    def _rho(self, p: int) -> Rho:
        raise NotImplementedError


@storable("rgml.Gaussian")
@dataclass(frozen=True)
class Gaussian(Loss):
    """ρ(q) = q: the Gaussian negative log-likelihood (eq. 14)."""

    def _rho(self, p: int) -> Rho:
        return _LINEAR


@storable("rgml.Tyler")
@dataclass(frozen=True)
class Tyler(Loss):
    """ρ(q) = p·log q (eq. 16), which sees only the direction of each difference."""

    scale_invariant: ClassVar[bool] = True

    def _rho(self, p: int) -> Rho:
        return Rho(kernels.LOGARITHMIC, float(p))


@storable("rgml.StudentT")
@dataclass(frozen=True)
class StudentT(Loss):
    """ρ(q) = (ν + p)·log(1 + q/ν), for ν = `dof`. It runs from Tyler's loss at 0 to the Gaussian at ∞."""

    dof: float = 4.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "dof", as_real(self.dof, "dof", above=0))

    def _rho(self, p: int) -> Rho:
        dof = min(self.dof, 1e100)  # Gaussian to every digit by then, and q/ν does not yet underflow
        return Rho(kernels.LOGARITHMIC, dof + p, 1.0, dof)


@storable("rgml.Huber")
@dataclass(frozen=True)
class Huber(Loss):
    """ρ(q) = q/b up to c, the `quantile` of χ²_p, and (c/b)(1 + log(q/c)) beyond it.

    b makes the minimiser the covariance when the differences are Gaussian.
    """

    quantile: float = 0.9

    def __post_init__(self) -> None:
        object.__setattr__(self, "quantile", as_real(self.quantile, "quantile", above=0))
        if self.quantile >= 1:
            raise ValueError(f"quantile must be below 1, not {self.quantile:g}; at 1 the loss is Gaussian()")

    def _rho(self, p: int) -> Rho:
        from scipy.special import chdtr, gammaincinv

        knee = max(2 * float(gammaincinv(p / 2, self.quantile)), 1e-100)
        consistency = float(chdtr(p + 2, knee)) + knee * (1 - self.quantile) / p
        return Rho(kernels.HUBER, knee / consistency, 0.0, knee)


@dataclass(frozen=True)
class CustomLoss(Loss):
    """Your own ρ and its derivative, as functions of one float that Numba can compile.

    Only they are compiled, not the solver. The cost is g-convex if ρ rises and ρ(eˣ) is convex in x.
    """

    rho: Callable[[float], float]
    derivative: Callable[[float], float]

    def __post_init__(self) -> None:
        q = np.geomspace(0.013, 130.0, 9)
        slopes = evaluate(self, q, 1)[1]
        if not (slopes >= 0).all() or not slopes.any():
            raise ValueError(f"rho must rise, but its derivative is {slopes.min():g} at {q[slopes.argmin()]:g}")
        differences = (evaluate(self, 1.0001 * q, 1)[0] - evaluate(self, 0.9999 * q, 1)[0]) / (0.0002 * q)
        if not (agree := np.isclose(slopes, differences, rtol=1e-3, atol=1e-6 * slopes.max())).all():
            i = agree.argmin()
            raise ValueError(
                f"derivative is not that of rho: at {q[i]:g} it gives {slopes[i]:g}, not {differences[i]:g}"
            )

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        from numba.core.errors import NumbaError

        try:
            return compile_scalar(self.rho), compile_scalar(self.derivative)
        except (NumbaError, TypeError, AttributeError) as error:
            raise ValueError(
                "rho and derivative must be functions of one float that Numba can compile"
            ) from error

    def __getstate__(self) -> dict[str, object]:
        return {"rho": self.rho, "derivative": self.derivative}

    def _rho(self, p: int) -> Rho:
        value, slope = self._compiled
        return Rho(kernels.CUSTOM, value_address=value.address, slope_address=slope.address)


def evaluate(loss: Loss, q: Floats, p: int) -> tuple[Floats, Floats]:
    """ρ(q) and ρ′(q)."""
    padded, values, slopes = np.ones((3, len(q) + -len(q) % LANES))
    padded[: len(q)] = q
    kernels.evaluate_rho(loss._rho(p), padded, values, slopes)
    return values[: len(q)], slopes[: len(q)]
