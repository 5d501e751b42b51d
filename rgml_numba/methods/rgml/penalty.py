"""Everything that depends only on t, the logarithms of the eigenvalues of A⁻¹A_k.

Vectors are padded with zeros, and `live` is 1 on their first p entries and 0 after.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.elementary import exp
from rgml_numba._compiler.kernels import OutVector, Vector, inner, kernel
from rgml_numba._compiler.simd import (
    LANES,
    Pointer,
    at,
    fma,
    lane_max,
    lane_sum,
    larger,
    load,
    splat,
    store,
    where_above,
)
from rgml_numba.linalg.dense import dot, padded

_MAX_NEWTON_STEPS = 200


class Penalty(NamedTuple):
    """λψ(t). Direction 0 is Σt²; s = ±1 is Σ(eˢᵗ − 1 − st), or p·log mean eˢᵗ − Σst if scale-free."""

    lam: float
    direction: float
    scale_free: bool


class Spectrum(NamedTuple):
    """One class's eigenvalues c of A⁻¹S_k, its t, and e⁻ᵗ, λψ′ and the diagonal of λψ″ there."""

    c: Pointer
    t: Pointer
    decay: Pointer
    slope: Pointer
    curvature: Pointer


@inner
def apply_penalty(penalty: Penalty, spectrum: Spectrum, live: Pointer, p: int) -> float:
    """Return λψ(t), and fill in `decay`, `slope` and `curvature`."""
    lam, direction, size = penalty.lam, penalty.direction, padded(p)
    for i in range(0, size, LANES):
        t = load(spectrum.t, i)
        decay = exp(-t)
        store(spectrum.decay, i, decay)
        store(spectrum.slope, i, (2.0 * lam) * t)
        if direction == 0.0:
            store(spectrum.curvature, i, splat(2.0 * lam))
        else:
            store(spectrum.curvature, i, 1.0 / decay if direction > 0.0 else decay)
    if direction == 0.0:
        return lam * dot(spectrum.t, spectrum.t, size)
    mean = dot(spectrum.curvature, live, size) / p
    divisor = mean if penalty.scale_free else 1.0
    for i in range(0, size, LANES):
        growth = (lam / divisor) * load(spectrum.curvature, i)
        store(spectrum.slope, i, direction * (growth - lam) * load(live, i))
        store(spectrum.curvature, i, growth)
    bulk = math.log(mean) if penalty.scale_free else mean - 1.0
    return lam * (p * bulk - direction * dot(spectrum.t, live, size))


@inner
def minimise_spectrum(
    penalty: Penalty, unit_det: bool, spectrum: Spectrum, live: Pointer, scratch: Pointer, p: int
) -> float:
    """Move t to the minimiser of Σ(c·e⁻ᵗ + t) + λψ(t), with Σt = 0 if `unit_det`. Returns λψ there.

    Third derivatives are bounded by second ones, so a Newton step of at most 1 always descends.
    """
    size = padded(p)
    steps, softness = scratch, at(scratch, size)
    longest = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        value = apply_penalty(penalty, spectrum, live, p)
        # The error after a step is its square, except where ψ″ is not diagonal.
        if not longest > (1e-13 if penalty.scale_free else 1e-7):
            return value
        total_step, total_softness = splat(0.0), splat(0.0)
        for i in range(0, size, LANES):
            pull = load(spectrum.c, i) * load(spectrum.decay, i)
            soft = load(live, i) / (pull + load(spectrum.curvature, i))
            step = (pull - 1.0 - load(spectrum.slope, i)) * soft
            store(steps, i, step)
            store(softness, i, soft)
            total_step, total_softness = total_step + step + load(spectrum.t, i), total_softness + soft
        multiplier = -lane_sum(total_step) / lane_sum(total_softness) if unit_det else 0.0
        reach = splat(0.0)
        for i in range(0, size, LANES):
            step = fma(multiplier, load(softness, i), load(steps, i))
            store(steps, i, step)
            reach = larger(reach, abs(step))
        longest = lane_max(reach)
        fraction = 1.0 / larger(1.0, longest)
        for i in range(0, size, LANES):
            store(spectrum.t, i, fma(fraction, load(steps, i), load(spectrum.t, i)))
    return apply_penalty(penalty, spectrum, live, p)


@inner
def mean_curvature(spectrum: Spectrum, live: Pointer, p: int) -> float:
    """The mean eigenvalue of the Hessian in A of a class's cost, once A_k is minimised out.

    That Hessian is diagonal in the class's eigenbasis, with entries ½(g_i − g_j)(c_i + c_j)/(c_i − c_j)
    for g = λψ′, and their limit where c_i = c_j.
    """
    total = splat(0.0)
    for j in range(0, padded(p), LANES):
        c, slope, curvature = load(spectrum.c, j), load(spectrum.slope, j), load(spectrum.curvature, j)
        pull = c * load(spectrum.decay, j)
        limit = pull * curvature / (pull + curvature)
        for i in range(p):
            gap, both = spectrum.c[i] - c, spectrum.c[i] + c
            entry = where_above(abs(gap), 1e-4 * both, 0.5 * (spectrum.slope[i] - slope) * both / gap, limit)
            total = fma(abs(entry), load(live, j), total)
    mean: float = lane_sum(total) / (p * p)
    return mean


@kernel
def evaluate_penalty(penalty: Penalty, t: Vector, live: Vector, slope: OutVector, scratch: OutVector) -> float:
    """λψ(t), and λψ′(t) in `slope`, for Python. `scratch` is twice as long as the rest."""
    spectrum = Spectrum(at(t, 0), at(t, 0), at(scratch, 0), at(slope, 0), at(scratch, len(t)))
    return apply_penalty(penalty, spectrum, at(live, 0), int(dot(at(live, 0), at(live, 0), len(t))))
