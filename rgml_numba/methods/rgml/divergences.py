"""What ties each class matrix A_k to the centre A: a function ψ of t, the log-eigenvalues of A⁻¹A_k."""

from dataclasses import dataclass

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.methods.rgml.penalty import Penalty, evaluate_penalty


@dataclass(frozen=True)
class Divergence:
    """Every divergence is affine-invariant and jointly g-convex."""

    def _penalty(self, lam: float) -> Penalty:
        raise NotImplementedError


@storable("rgml.Riemannian")
@dataclass(frozen=True)
class Riemannian(Divergence):
    """d²(A, A_k) = Σt² (eq. 12)."""

    def _penalty(self, lam: float) -> Penalty:
        return Penalty(lam, 0.0, False)


@storable("rgml.KullbackLeibler")
@dataclass(frozen=True)
class KullbackLeibler(Divergence):
    """Tr(A⁻¹A_k) − log|A⁻¹A_k| − p, whose centre is the arithmetic mean of the A_k.

    `reverse` swaps the two matrices, which gives the harmonic mean. `scale_invariant`, for Tyler's loss,
    is p·log(Tr(A⁻¹A_k)/p) − log|A⁻¹A_k|: the least divergence over all multiples of A_k.
    """

    reverse: bool = False
    scale_invariant: bool = False

    def _penalty(self, lam: float) -> Penalty:
        return Penalty(lam, -1.0 if self.reverse else 1.0, bool(self.scale_invariant))


def evaluate(divergence: Divergence, lam: float, t: Floats) -> tuple[float, Floats]:
    """λψ(t) and λψ′(t)."""
    memory = np.zeros((5, len(t) + -len(t) % LANES))
    padded, live, slope = memory[:3]
    padded[: len(t)], live[: len(t)] = t, 1.0
    return evaluate_penalty(divergence._penalty(lam), padded, live, slope, memory[3:].ravel()), slope[: len(t)]
