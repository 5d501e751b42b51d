"""The options that define the cost, which `Problem` and `RGML` share."""

from typing import NamedTuple, Protocol

from rgml_numba.core.validation import as_real
from rgml_numba.covariance.losses import Loss
from rgml_numba.covariance.rho import LINEAR, Rho
from rgml_numba.methods.rgml.divergences import Divergence, KullbackLeibler
from rgml_numba.methods.rgml.penalty import Penalty


class CostOptions(Protocol):
    """Everything about the cost but its data."""

    @property
    def loss(self) -> Loss: ...
    @property
    def lam(self) -> float: ...
    @property
    def ridge(self) -> float: ...
    @property
    def divergence(self) -> Divergence: ...


def check_cost_options(value: CostOptions) -> None:
    """Validate these fields of a frozen value under construction, and make the numbers floats."""
    if not isinstance(value.loss, Loss):
        raise ValueError(f"loss must be a value such as rg.Tyler() or rg.Gaussian(), not {value.loss!r}")
    if not isinstance(value.divergence, Divergence):
        raise ValueError(f"divergence must be a value such as rg.Riemannian(), not {value.divergence!r}")
    object.__setattr__(value, "lam", as_real(value.lam, "lam (λ)", above=0))
    object.__setattr__(value, "ridge", as_real(value.ridge, "ridge", at_least=0))
    scale_free = isinstance(value.divergence, KullbackLeibler) and value.divergence.scale_invariant
    if scale_free and not value.loss.scale_invariant:
        raise ValueError(
            "a scale-invariant divergence leaves the centre's scale open, so it needs loss=Tyler()"
        )


def needs_robust_target(options: CostOptions, p: int) -> bool:
    """Whether the cost has a ridge, and a loss whose robustness a plain target would undo."""
    return bool(options.ridge) and options.loss._rho(p).kind != LINEAR


class Cost(NamedTuple):
    """The same options, as the kernels read them."""

    rho: Rho
    penalty: Penalty
    ridge: float


def kernel_cost(options: CostOptions, p: int) -> Cost:
    """For a divergence that `has_kernel`."""
    loss, divergence, direction, scale_free = options.loss, options.divergence, 0.0, False
    if isinstance(divergence, KullbackLeibler):
        direction, scale_free = -1.0 if divergence.reverse else 1.0, bool(divergence.scale_invariant)
    return Cost(loss._rho(p), Penalty(options.lam, direction, scale_free, loss.scale_invariant), options.ridge)
