"""The paper's retraction, for any kernel that moves a positive definite matrix."""

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import LANES, Pointer, fma, load, store
from rgml_numba.linalg.routines import cross


@inner
def retract(gemm: int, a: Pointer, xi: Pointer, half: Pointer, out: Pointer, size: int) -> None:
    """out = A + ξ + ½·ξA⁻¹ξ (eq. 23), for padded squares and `half` = R⁻ᵀξ, where RᵀR = A."""
    cross(gemm, half, half, out, size, size)
    for i in range(0, size * size, LANES):
        store(out, i, fma(0.5, load(out, i), load(xi, i)) + load(a, i))
