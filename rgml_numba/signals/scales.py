"""The last pass over the windows' matrices: which are regular, and what scale a scale-free loss's get.

Each window measures its own scale, as a separate estimate does. Windows usually differ far more in scale than
in any one entry of their shape, so it is pulled toward the centre's much less hard. Still, a large λ must be
able to pull it, as the power of a short window of motion says little of the next one's.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import chdtri, wrightomega

from rgml_numba.core.values import Floats
from rgml_numba.covariance.repeats import repeats_in
from rgml_numba.linalg.lanes import regular_below
from rgml_numba.linalg.stacks import factorise
from rgml_numba.signals.trials import Trials


def factors_of(matrices: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Each W with W·Wᵀ = A⁻¹, each log|A|, and whether A is regular beyond rounding."""
    inverses, (logs, conditions) = np.zeros(matrices.shape), np.zeros((2, len(matrices)))
    factorise(matrices, 0.0, inverses[:0], inverses[:0], inverses, logs, conditions)
    return inverses, logs, conditions < regular_below(matrices.shape[1])


def log_scales(matrices: Floats) -> Any:
    """log|A|/p."""
    return np.linalg.slogdet(matrices)[1] / matrices.shape[-1]


def shapes_of(matrices: Floats) -> Floats:
    """The multiples with determinant 1."""
    shapes: Floats = matrices * np.exp(-log_scales(matrices))[..., None, None]
    return shapes


def own_scales(trials: Trials, matrices: Floats) -> Floats:
    """The logarithm of the factor that each matrix lacks. It is not finite if the matrix is singular."""
    logs = np.zeros(len(trials))

    @np.errstate(all="ignore")
    def fill(run: slice) -> None:
        inverses, _, regular = factors_of(matrices[run])
        if trials.loss.scale_invariant:
            logs[run] = _median_scales(trials[run], inverses)
        logs[run][~regular] = np.nan

    trials.in_runs(fill)
    return logs


def _median_scales(trials: Trials, whiteners: Floats) -> Floats:
    """The logarithm of the factor that makes the median of xᵀA⁻¹x that of χ²_p.

    The nearest rows, as many as repeat, are left out of the median, and shrink the matrix by their share.
    """
    whitened = (rows := trials.rows()[:, :: trials.windows.parts]) @ whiteners
    q, n = np.einsum("kij,kij->ki", whitened, whitened), rows.shape[1]
    skipped = (q == 0).sum(axis=1) if trials.centered else -np.diff(repeats_in(rows))[:, 0].astype(int)
    q.sort()
    middles = q[np.arange(len(q)), (n + skipped - 1) // 2]
    logs: Floats = np.log(middles / chdtri(trials.p, 0.5) * (1 - skipped / n))
    return logs


def scale_lam(trials: Trials, lam: float) -> float:
    """The λ for the scale, which is one of a matrix's p² entries."""
    return lam / trials.windows.p**2


@np.errstate(all="ignore")
def pulled_scales(own: Floats, lam: float, center: float) -> Floats:
    """Eq. 10 for one variance c, in logarithms: c·e⁻ᵗ = 1 + 2λt, which Wright's ω solves."""
    reach = 1 / (2 * lam)
    omega = wrightomega(own - center + reach + math.log(reach))
    return np.where(omega > 1, own - np.log(omega / reach), center + (omega - reach))


def net_pull(center: float, own: Floats, lam: float) -> float:
    """Eq. 11's mean of t. No quiet window pulls by more than 1/2λ, and no loud one is let to."""
    return float(np.minimum(pulled_scales(own, lam, center) - center, 1 / (2 * lam)).mean())


def common_scale(own: Floats, lam: float) -> float:
    """The logarithm of the centre's scale, where the pulls cancel."""
    return float(brentq(net_pull, own.min() - 1, own.max() + 1, (own, lam), xtol=1e-13, disp=False))
