"""The losses L(A) = mean ρ(sᵀA⁻¹s) + log|A| over a class's differences s."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba.core.storable import storable, tagged
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats
from rgml_numba.covariance import rho as kernels
from rgml_numba.covariance.own_losses import compile_methods, compile_pair, rho_of
from rgml_numba.covariance.rho import Rho

_LINEAR = Rho(kernels.LINEAR)
_STEP = 1e-5


@dataclass(frozen=True)
class Loss:
    """The ρ of a class's loss, L(A) = mean ρ(q) + log|A| with q = sᵀA⁻¹s.

    Subclass it as a frozen dataclass, and define `value` and `slope` for one float q and the number of
    features p. Numba compiles those two, but not the solver, so they may use `math`, NumPy, and attributes of
    `self` that are numbers. The cost is geodesically convex if ρ rises and ρ(eˣ) is convex in x.

    Attributes
    ----------
    scale_invariant
        Whether L(αA) = L(A). Such a loss is minimised over matrices of determinant 1.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Power(rg.Loss):
    ...     beta: float
    ...     def value(self, q, p):
    ...         return q**self.beta
    ...     def slope(self, q, p):
    ...         return self.beta * q ** (self.beta - 1)
    >>> rg.fit(rg.RGML(loss=Power(0.75)), X, y).solution.converged
    True
    """

    scale_invariant: ClassVar[bool] = False

    def value(self, q: Any, p: int) -> Any:
        """ρ(q)."""
        raise NotImplementedError

    def slope(self, q: Any, p: int) -> Any:
        """ρ′(q)."""
        raise NotImplementedError

    def curvature(self, q: Any, p: int) -> Any:
        """ρ″(q), which only `hessian` needs. Unless you define it, it comes from differences of `slope`."""
        return (self.slope(q * (1 + _STEP), p) - self.slope(q * (1 - _STEP), p)) / (2 * _STEP * q)

    def _rho(self, p: int) -> Rho:
        """What the kernels read. The built-in losses have vectorised forms of their own."""
        for name in ("value", "slope"):
            if getattr(type(self), name) is getattr(Loss, name):
                raise ValueError(f"{type(self).__name__} has no {name}: define {name}(self, q, p)")
        return rho_of(compile_methods(self, p))

    def __init_subclass__(cls) -> None:
        # A loss that changes its parent's ρ must not keep what was worked out for the parent's.
        if vars(cls).keys() & {"value", "slope"}:
            for name in {"_rho", "curvature"} - vars(cls).keys():
                setattr(cls, name, vars(Loss)[name])


@storable("rgml.Gaussian")
@dataclass(frozen=True)
class Gaussian(Loss):
    """ρ(q) = q: the Gaussian negative log-likelihood (eq. 14).

    Examples
    --------
    >>> rg.fit(rg.RGML(loss=rg.Gaussian()), X, y).solution.converged
    True
    """

    def value(self, q: Any, p: int) -> Any:
        return q

    def slope(self, q: Any, p: int) -> Any:
        return 1 + 0 * q

    def curvature(self, q: Any, p: int) -> Any:
        return 0 * q

    def _rho(self, p: int) -> Rho:
        return _LINEAR


@storable("rgml.Tyler")
@dataclass(frozen=True)
class Tyler(Loss):
    """ρ(q) = p·log q (eq. 16), which sees only the direction of each difference.

    Examples
    --------
    >>> rg.manifold(rg.Problem(rg.sample_differences(X, y), rg.Tyler()))
    UnitDetProduct(p=13, K=3)
    """

    scale_invariant: ClassVar[bool] = True

    def value(self, q: Any, p: int) -> Any:
        return p * np.log(q)

    def slope(self, q: Any, p: int) -> Any:
        return p / q

    def curvature(self, q: Any, p: int) -> Any:
        return -p / q / q

    def _rho(self, p: int) -> Rho:
        return Rho(kernels.LOGARITHMIC, float(p))


@storable("rgml.StudentT")
@dataclass(frozen=True)
class StudentT(Loss):
    """ρ(q) = (ν + p)·log(1 + q/ν). Its minimiser is a scatter matrix, not the covariance.

    Parameters
    ----------
    dof
        ν, the degrees of freedom. The loss runs from Tyler's at 0 to the Gaussian at ∞.

    Examples
    --------
    >>> rg.StudentT(dof=3).slope(1.0, p=5)
    2.0
    """

    dof: float = 4.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "dof", as_real(self.dof, "dof", above=0))

    def value(self, q: Any, p: int) -> Any:
        return (self.dof + p) * np.log1p(q / self.dof)

    def slope(self, q: Any, p: int) -> Any:
        return (self.dof + p) / (self.dof + q)

    def curvature(self, q: Any, p: int) -> Any:
        return -self.slope(q, p) / (self.dof + q)

    def _rho(self, p: int) -> Rho:
        dof = min(self.dof, 1e100)  # Gaussian to every digit by then, and q/ν does not yet underflow
        return Rho(kernels.LOGARITHMIC, dof + p, 1.0, dof)


@storable("rgml.Huber")
@dataclass(frozen=True)
class Huber(Loss):
    """ρ(q) = q/b up to a knee c, and (c/b)(1 + log(q/c)) beyond it.

    b makes the minimiser the covariance when the differences are Gaussian.

    Parameters
    ----------
    quantile
        c is this quantile of χ²_p, so this share of Gaussian differences keeps its full weight.

    Examples
    --------
    >>> rg.fit(rg.RGML(loss=rg.Huber(0.8)), X, y).solution.converged
    True
    """

    quantile: float = 0.9

    def __post_init__(self) -> None:
        object.__setattr__(self, "quantile", as_real(self.quantile, "quantile", above=0))
        if self.quantile >= 1:
            raise ValueError(f"quantile must be below 1, not {self.quantile:g}; at 1 the loss is Gaussian()")

    def value(self, q: Any, p: int) -> Any:
        knee, consistency = self._constants(p)
        return (np.minimum(q, knee) + knee * np.log(np.maximum(q / knee, 1))) / consistency

    def slope(self, q: Any, p: int) -> Any:
        knee, consistency = self._constants(p)
        return knee / np.maximum(q, knee) / consistency

    def curvature(self, q: Any, p: int) -> Any:
        return -self.slope(q, p) / q * (q > self._constants(p)[0])

    def _constants(self, p: int) -> tuple[float, float]:
        """c and b."""
        from scipy.special import chdtr, gammaincinv

        knee = max(2 * float(gammaincinv(p / 2, self.quantile)), 1e-100)
        return knee, float(chdtr(p + 2, knee)) + knee * (1 - self.quantile) / p

    def _rho(self, p: int) -> Rho:
        knee, consistency = self._constants(p)
        return Rho(kernels.HUBER, knee / consistency, 0.0, knee)


@tagged("rgml.CustomLoss")
@dataclass(frozen=True)
class CustomLoss(Loss):
    """A loss from two functions. For one that has options, depends on p or can be saved, subclass `Loss`.

    Parameters
    ----------
    rho, derivative
        ρ and ρ′, as functions of one float that Numba can compile. Only they are compiled, not the solver.

    Examples
    --------
    >>> power = rg.CustomLoss(lambda q: q**0.75, lambda q: 0.75 * q**-0.25)
    >>> rg.fit(rg.RGML(loss=power), X, y).solution.converged
    True
    """

    rho: Callable[[float], float]
    derivative: Callable[[float], float]

    def __post_init__(self) -> None:
        self._rho(1)

    def value(self, q: Any, p: int) -> Any:
        return self._compiled[0].ctypes(q)

    def slope(self, q: Any, p: int) -> Any:
        return self._compiled[1].ctypes(q)

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        requirement = "rho and derivative must be functions of one float that Numba can compile"
        return compile_pair(self.rho, self.derivative, requirement)

    def _rho(self, p: int) -> Rho:
        return rho_of(self._compiled)


BUILT_IN_LOSSES = (Gaussian, Tyler, StudentT, Huber)
"""Their methods also take arrays of q."""


def evaluate(loss: Loss, q: Floats, p: int) -> tuple[Floats, Floats]:
    """ρ(q) and ρ′(q), as the kernels compute them."""
    padded, values, slopes = np.ones((3, len(q) + -len(q) % LANES))
    padded[: len(q)] = q
    kernels.evaluate_rho(loss._rho(p), padded, values, slopes)
    return values[: len(q)], slopes[: len(q)]


def reach_of(loss: Loss, p: int) -> float:
    """The limit of q·ρ′(q): how hard a far vector pulls. It is p for Tyler's loss, and p + ν for Student's."""
    far = np.float64(1e100)
    with np.errstate(all="ignore"):
        return float(far * loss.slope(far, p))


def curvatures(loss: Loss, q: Floats, p: int) -> Floats:
    """ρ″(q)."""
    if type(loss) in BUILT_IN_LOSSES:
        return np.asarray(loss.curvature(q, p))
    return np.array([loss.curvature(one, p) for one in q.tolist()], np.float64)
