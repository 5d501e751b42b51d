"""Block descent in plain NumPy, step by step, for the Riemannian distance.

The differences are whitened, so the ridge's target is I. The state is the centre A and each class's S_k, which
give the best A_k in closed form.
"""

from typing import NamedTuple

import numpy as np

import rgml_numba as rg
from property_tests.problems import rho, twin_spectrum

HISTORY, OVERSHOOT, LEAST_WEIGHT, ROUNDING = 8, 4 / 3, 0.1, 1e-12


class State(NamedTuple):
    """`classes` holds each S_k, or the weights w in S_k = Σ w·s·sᵀ."""

    center: np.ndarray
    classes: list


class Iterate(NamedTuple):
    """A state's point (A, A_1, …), cost and gradient, and its plain `update`, a `residual` away."""

    state: State
    matrices: np.ndarray
    cost: float
    gradient_norm: float
    update: State
    residual: np.ndarray


def ridged(s, ridge):
    """Each s·sᵀ + (ridge/p)(sᵀs)·I."""
    p = s.shape[1]
    return s[:, :, None] * s[:, None, :] + ridge / p * np.square(s).sum(axis=1)[:, None, None] * np.eye(p)


def reweigh(loss, outers, A):
    """L(A) = mean ρ(sᵀA⁻¹s) + log|A|, and the weights ρ′/n of the S_k that majorises it there."""
    values, slopes = rho(loss, np.tensordot(outers, np.linalg.inv(A)), len(A))
    return values.mean() + np.linalg.slogdet(A).logabsdet, slopes / len(outers)


def scatter(outers, held):
    return np.tensordot(held, outers, 1) if held.ndim == 1 else held


def project(M, unit_determinant):
    """Eq. 27, at the identity."""
    return M - unit_determinant * np.trace(M) / len(M) * np.eye(len(M))


def curvature(c, t, lam):
    """The mean eigenvalue of a class's Hessian in A, at the best A_k: λ(t_i − t_j)(c_i + c_j)/(c_i − c_j)."""
    gaps, sums, pull = c[:, None] - c, c[:, None] + c, c * np.exp(-t)
    apart = np.abs(gaps) > 1e-4 * sums
    entries = lam * (t[:, None] - t) * sums / np.where(apart, gaps, 1)
    return np.abs(np.where(apart, entries, 2 * lam * pull / (2 * lam + pull))).mean()


def retract(step):
    """Eq. 23 at the identity, for a part of the step no longer than 1, and raised to cover all of it."""
    parts = 2 ** int(np.ceil(np.log2(max(1, np.linalg.norm(step)))))
    M, identity = rg.SPDProduct(len(step), 0), rg.Point(np.eye(len(step))[None])
    return np.linalg.matrix_power(
        rg.retract(M, identity, rg.project(M, identity, [step / parts])).center, parts
    )


def relative_change(old, new, p):
    if old.ndim == 1:
        return 2 * np.sqrt(p / len(old)) * (new - old) / (new + old)
    return 2 * p * (new - old).ravel() / np.trace(new)


def evaluate(problem, outers, state):
    """Find each best A_k. Then reweigh each class there, and move A along Σ π_k Log_A(A_k)."""
    p, lam, unit = len(state.center), problem.lam, problem.loss.scale_invariant
    A = state.center / np.linalg.det(state.center) ** (unit / p)
    L = np.linalg.cholesky(A)
    matrices, updates, residuals, cost, squared_norm, pull, stiffness = [A], [], [], 0, 0, 0, 0
    for prior, products, old in zip(problem.data.weights, outers, state.classes, strict=True):
        c, V = np.linalg.eigh(np.linalg.solve(L, np.linalg.solve(L, scatter(products, old)).T))
        t = twin_spectrum(c := np.maximum(c, 0), lam, unit)
        root = L @ V * np.exp(t / 2)
        matrices.append(root @ root.T)
        loss, weights = reweigh(problem.loss, products, matrices[-1])
        S = scatter(products, weights)
        gradient = np.eye(p) - np.linalg.solve(root, np.linalg.solve(root, S).T) + 2 * lam * np.diag(t)
        cost += prior * (loss + lam * t @ t)
        squared_norm += prior**2 * np.square(project(gradient, unit)).sum()
        pull += prior * project(2 * lam * V * t @ V.T, unit)
        stiffness += prior * curvature(c, t, lam)
        new = weights if old.ndim == 1 else S
        updates.append(old + OVERSHOOT * (new - old))
        residuals.append(np.sqrt(prior) * relative_change(old, new, p))
    step = pull / max(stiffness, np.linalg.norm(pull) / (2 * np.sqrt(p)), 1e-300)
    norm, update = np.sqrt(squared_norm + np.square(pull).sum()), State(L @ retract(step) @ L.T, updates)
    residual = np.concatenate([step.ravel(), *residuals])
    return Iterate(State(A, state.classes), np.array(matrices), cost, norm, update, residual)


def combine(states, shares):
    center = np.tensordot(shares, [state.center for state in states], 1)
    classes = zip(*(state.classes for state in states), strict=True)
    return State(center, [np.tensordot(shares, held, 1) for held in classes])


def anderson_shares(residuals):
    """The shares that sum to 1 and give the shortest combination of the residuals."""
    gram = residuals @ residuals.T
    shares = np.linalg.solve(gram + 1e-10 * np.diag(gram.diagonal()), np.ones(len(gram)))
    return shares / shares.sum()


def keep_positive(trial, last):
    """No weight falls more than tenfold below both its last value and its plain update."""
    classes = [
        held
        if old.ndim == 2
        else np.maximum(held, LEAST_WEIGHT * np.minimum(old, old + (new - old) / OVERSHOOT))
        for held, old, new in zip(trial.classes, last.state.classes, last.update.classes, strict=True)
    ]
    return State(trial.center, classes)


def trials(history, first):
    """Anderson's mix of the updates, then the plain update, then less and less of it: first of the centre's."""
    last = history[-1]
    if len(history) > 1:
        yield combine(
            [past.update for past in history], anderson_shares(np.array([past.residual for past in history]))
        )
    for retreat in range(21):
        of_center = 4.0**-retreat
        of_classes = (1 if first and not retreat else 1 / OVERSHOOT) / 2 ** max(0, retreat - 2)
        center, classes = (
            combine([last.state, last.update], [1 - share, share]) for share in (of_center, of_classes)
        )
        yield State(center.center, classes.classes)


def lowers(trial, last):
    """The guard."""
    return trial.cost <= last.cost + ROUNDING


def guess(problem, outers):
    """Nearly the best A_k for the weights and the centre at the identity."""
    identity, pull = np.eye(outers.shape[1]), 2 * problem.lam
    A = (scatter(outers, reweigh(problem.loss, outers, identity)[1]) + pull * identity) / (1 + pull)
    return A / np.linalg.det(A) ** (problem.loss.scale_invariant / len(A))


def iterates(problem, groups, start, by_weights, is_given):
    """Each accepted iterate, from the whitened `start` (A, A_1, …) on, and the trials rejected before it."""
    outers = [ridged(s, problem.ridge) for s in groups]
    if by_weights and problem.ridge and not is_given:
        start = [start[0], *(guess(problem, products) for products in outers)]
    weights = [reweigh(problem.loss, products, A)[1] for products, A in zip(outers, start[1:], strict=True)]
    classes = weights if by_weights else list(map(scatter, outers, weights))
    history, first = [evaluate(problem, outers, State(start[0], classes))], True
    yield history[-1], 0
    while True:
        for rejected, state in enumerate(trials(history, first)):
            if np.linalg.eigvalsh(state.center)[0] > 0:
                trial = evaluate(problem, outers, keep_positive(state, history[-1]))
                if lowers(trial, history[-1]):
                    history, first = [*history[-1 if rejected else 1 - HISTORY :], trial], False
                    yield trial, rejected
                    break
        else:
            return
