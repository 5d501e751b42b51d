"""Everything that depends only on t, the logarithms of the eigenvalues of A⁻¹A_k.

Vectors are padded with zeros.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.elementary import exp
from rgml_numba._compiler.kernels import inner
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
    """λψ(t). Direction 0 is Σt²; s = ±1 is Σ(eˢᵗ − 1 − st), or p·log mean eˢᵗ − Σst if scale-free.

    With `unit_det`, t is also held to Σt = 0 (eq. 17).
    """

    lam: float
    direction: float
    scale_free: bool
    unit_det: bool


class Spectrum(NamedTuple):
    """One class's t, and e⁻ᵗ, λψ′ and the diagonal of λψ″ there. `scratch` is two vectors long.

    `live` is 1 on the first p entries, and 0 after.
    """

    p: int
    live: Pointer
    t: Pointer
    decay: Pointer
    slope: Pointer
    curvature: Pointer
    scratch: Pointer


@inner
def apply_penalty(penalty: Penalty, spectrum: Spectrum) -> float:
    """Return λψ(t), which is λ·d²(A, A_k) for eq. 12, and fill in `decay`, `slope` and `curvature`."""
    lam, direction, p, live = penalty.lam, penalty.direction, spectrum.p, spectrum.live
    size = padded(p)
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
def best_class_spectrum(c: Pointer, penalty: Penalty, out: Spectrum) -> float:
    """Eq. 10, for the eigenvalues c of A⁻¹S_k: move t to the minimiser of Σ(c·e⁻ᵗ + t) + λψ(t). Returns λψ.

    Third derivatives are bounded by second ones, so a Newton step of at most 1 always descends.
    """
    size, longest = padded(out.p), 1.0
    steps, softness = out.scratch, at(out.scratch, size)
    for _ in range(_MAX_NEWTON_STEPS):
        value = apply_penalty(penalty, out)
        # The error after a step is its square, except where ψ″ is not diagonal.
        if not longest > (1e-13 if penalty.scale_free else 1e-7):
            return value
        total_step, total_softness = splat(0.0), splat(0.0)
        for i in range(0, size, LANES):
            pull = load(c, i) * load(out.decay, i)
            soft = load(out.live, i) / (pull + load(out.curvature, i))
            step = (pull - 1.0 - load(out.slope, i)) * soft
            store(steps, i, step)
            store(softness, i, soft)
            total_step, total_softness = total_step + step + load(out.t, i), total_softness + soft
        multiplier = -lane_sum(total_step) / lane_sum(total_softness) if penalty.unit_det else 0.0
        reach = splat(0.0)
        for i in range(0, size, LANES):
            step = fma(multiplier, load(softness, i), load(steps, i))
            store(steps, i, step)
            reach = larger(reach, abs(step))
        longest = lane_max(reach)
        fraction = 1.0 / larger(1.0, longest)
        for i in range(0, size, LANES):
            store(out.t, i, fma(fraction, load(steps, i), load(out.t, i)))
    return apply_penalty(penalty, out)


@inner
def mean_curvature(c: Pointer, spectrum: Spectrum) -> float:
    """The mean eigenvalue of the Hessian in A of a class's cost, once A_k is minimised out.

    That Hessian is diagonal in the class's eigenbasis, with entries ½(g_i − g_j)(c_i + c_j)/(c_i − c_j)
    for g = λψ′, and their limit where c_i = c_j.
    """
    total, p = splat(0.0), spectrum.p
    for j in range(0, padded(p), LANES):
        c_j, slope, curvature = load(c, j), load(spectrum.slope, j), load(spectrum.curvature, j)
        pull = c_j * load(spectrum.decay, j)
        limit = pull * curvature / (pull + curvature)
        for i in range(p):
            gap, both = c[i] - c_j, c[i] + c_j
            entry = where_above(abs(gap), 1e-4 * both, 0.5 * (spectrum.slope[i] - slope) * both / gap, limit)
            total = fma(abs(entry), load(spectrum.live, j), total)
    mean: float = lane_sum(total) / (p * p)
    return mean
