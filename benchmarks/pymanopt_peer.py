"""RGML by pymanopt's conjugate gradient, with a closed-form NumPy cost and gradient on whitened differences."""

import numpy as np
import pymanopt
from pymanopt.manifolds import SymmetricPositiveDefinite

import rgml_numba as rg


def solve(data: rg.Differences, tyler: bool, lam: float) -> tuple[float, float]:
    """The cost and the gradient norm that it reaches. Classes must have equally many differences.

    Tyler's problem is solved on M_{p,K}, where it has the same minimum as under unit determinants.
    """
    s, priors = np.array(data.groups), data.weights
    count, n, p = s.shape
    factor = np.linalg.cholesky(np.tensordot(priors, s.mT @ s / n, 1))
    s = s @ np.linalg.inv(factor).T
    moments, manifold = s.mT @ s / n, SymmetricPositiveDefinite(p, k=count + 1)

    def decompose(x):
        root = np.linalg.cholesky(x[0])
        whitener = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(whitener @ x[1:] @ whitener.T)
        return values, root @ vectors, whitener.T @ vectors / np.sqrt(values)[:, None]

    @pymanopt.function.numpy(manifold)
    def cost(x):
        values, _, whiteners = decompose(x)
        if tyler:
            fits = p * np.log(np.square(s @ whiteners).sum(axis=2)).mean(axis=1)
        else:
            fits = (moments @ whiteners * whiteners).sum(axis=(1, 2))
        logs = np.log(values)
        return priors @ (fits + (logs + lam * logs**2).sum(axis=1)) + np.linalg.slogdet(x[0])[1]

    @pymanopt.function.numpy(manifold)
    def gradient(x):
        values, bases, whiteners = decompose(x)
        scatters = (
            p / n * (s / np.square(s @ whiteners).sum(axis=2, keepdims=True)).mT @ s if tyler else moments
        )
        pulls = 2 * lam * bases * np.log(values)[:, None]
        classes = priors[:, None, None] * (x[1:] - scatters + pulls * values[:, None] @ bases.mT)
        return np.concatenate([-np.tensordot(priors, pulls @ bases.mT, 1)[None], classes])

    optimiser = pymanopt.optimizers.ConjugateGradient(min_gradient_norm=1e-6, max_iterations=5000, verbosity=0)
    problem = pymanopt.Problem(manifold, cost, riemannian_gradient=gradient)
    result = optimiser.run(problem, initial_point=np.tile(np.eye(p), (count + 1, 1, 1)))
    return result.cost + 2 * np.log(factor.diagonal()).sum(), result.gradient_norm
