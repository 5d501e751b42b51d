"""Every loss and divergence, and their mathematics in plain NumPy."""

import hypothesis
import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.stats import chi2

import rgml_numba as rg
from rgml_numba.testing.samples import sym

POWER = rg.CustomLoss(lambda q: q**0.75, lambda q: 0.75 * q**-0.25)
LOSSES = (rg.Gaussian(), rg.Tyler(), rg.StudentT(3.0), rg.Huber(0.8), POWER)
DIVERGENCES = (rg.Riemannian(), rg.KullbackLeibler(), rg.KullbackLeibler(reverse=True))
SCALE_FREE = tuple(rg.KullbackLeibler(reverse, scale_invariant=True) for reverse in (False, True))
OBJECTIVES = [(loss, divergence) for loss in LOSSES for divergence in DIVERGENCES]
OBJECTIVES += [(rg.Tyler(), divergence) for divergence in SCALE_FREE]


def name(value):
    """A short test id for a loss or a divergence."""
    flags = [flag for flag, setting in vars(value).items() if setting is True]
    return "-".join([type(value).__name__, *flags])


every_objective = pytest.mark.parametrize(("loss", "divergence"), OBJECTIVES, ids=name)
few_examples = hypothesis.settings(max_examples=hypothesis.settings().max_examples // 6, phases=["generate"])
"""For a law that runs once per objective. Shrinking would take minutes, and a smaller seed is no simpler."""


def rho(loss, q, p):
    """ρ(q) and ρ′(q)."""
    match loss:
        case rg.Gaussian():
            return q, np.ones_like(q)
        case rg.Tyler():
            return p * np.log(q), p / q
        case rg.StudentT(dof):
            return (dof + p) * np.log1p(q / dof), (dof + p) / (dof + q)
        case rg.Huber(quantile):
            c = chi2.ppf(quantile, p)
            b = chi2.cdf(c, p + 2) + c * (1 - quantile) / p
            return np.where(q < c, q, c + c * np.log(q / c)) / b, np.minimum(1, c / q) / b
    return loss.rho(q), loss.derivative(q)


def twin_divergence(divergence, A, B):
    if divergence == rg.Riemannian():
        return np.sum(np.log(eigh(B, A, eigvals_only=True)) ** 2)
    ratios = eigh(*((A, B) if divergence.reverse else (B, A)), eigvals_only=True)
    if divergence.scale_invariant:
        ratios /= ratios.mean()
    return np.sum(ratios - np.log(ratios) - 1)


def twin_loss(problem, s, A):
    """L(A), and S = mean ρ′·s·sᵀ, with each s·sᵀ given its ridge."""
    p, T = len(A), problem.target
    sizes = np.einsum("ij,ji->i", s, np.linalg.solve(T, s.T))
    outer = s[:, :, None] * s[:, None, :] + problem.ridge / p * sizes[:, None, None] * T
    values, slopes = rho(problem.loss, np.einsum("nij,ij->n", outer, np.linalg.inv(A)), p)
    return values.mean() + np.linalg.slogdet(A).logabsdet, np.einsum("n,nij->ij", slopes, outer) / len(s)


def twin_cost(problem, x):
    return problem.data.weights @ [
        twin_loss(problem, s, A_k)[0] + problem.lam * twin_divergence(problem.divergence, x.center, A_k)
        for s, A_k in zip(problem.data.groups, x.classes, strict=True)
    ]


def twin_spectrum(c, lam, unit_determinant):
    """The t with c·e⁻ᵗ = μ + 2λt, where μ is 1, or is such that Σt = 0."""
    t = np.zeros_like(c)
    while True:
        excess, stiffness = c * np.exp(-t) - 2 * lam * t, c * np.exp(-t) + 2 * lam
        mu = np.average(excess, weights=1 / stiffness) if unit_determinant else 1
        step = (excess - mu) / stiffness
        t += step / max(1, abs(step).max())
        if not abs(step).max() > 1e-8:
            return t


def twin_solve(problem, start):
    """Block descent under the Riemannian distance, with no acceleration and no guard."""
    center, classes, unit_determinant = (
        start.center,
        start.classes.copy(),
        rg.manifold(problem).unit_determinant,
    )
    for _ in range(5000):
        before, pull, stiffness = classes.copy(), 0, 1
        for k, (s, weight) in enumerate(zip(problem.data.groups, problem.data.weights, strict=True)):
            c, W = eigh(twin_loss(problem, s, classes[k])[1], center)
            t, F = twin_spectrum(c, problem.lam, unit_determinant), center @ W
            classes[k], half_spread = F * np.exp(t) @ F.T, np.ptp(t) / 2 + 1e-9
            pull, stiffness = (
                pull + weight * F * t @ F.T,
                stiffness + weight * half_spread / np.tanh(half_spread),
            )
        logs, W = eigh(2 / stiffness * pull, center)
        center = sym(center @ W * np.exp(logs) @ W.T @ center)
        if max(abs(logs).max(), abs(classes - before).max()) < 1e-9:
            break
    return rg.Point([center, *classes])
