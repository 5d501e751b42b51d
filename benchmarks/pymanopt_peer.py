"""RGML by pymanopt's conjugate gradient, with a closed-form NumPy cost and gradient on whitened differences."""

import numpy as np
import pymanopt
from pymanopt.manifolds import SymmetricPositiveDefinite

import rgml_numba as rg


def functions(data: rg.Differences, tyler: bool, lam: float):
    """The cost, its gradient, a start, and what whitening took off the cost. Classes must be of one size.

    Tyler's problem is solved on M_{p,K}, where it has the same minimum as under unit determinants.
    """
    s, priors = np.array(data.groups), data.weights
    count, n, p = s.shape
    factor = np.linalg.cholesky(np.tensordot(priors, s.mT @ s / n, 1))
    s = s @ np.linalg.inv(factor).T
    moments = s.mT @ s / n

    def decompose(x):
        root = np.linalg.cholesky(x[0])
        whitener = np.linalg.inv(root)
        values, vectors = np.linalg.eigh(whitener @ x[1:] @ whitener.T)
        return values, root @ vectors, whitener.T @ vectors / np.sqrt(values)[:, None]

    def cost(x):
        values, _, whiteners = decompose(x)
        if tyler:
            fits = p * np.log(np.square(s @ whiteners).sum(axis=2)).mean(axis=1)
        else:
            fits = (moments @ whiteners * whiteners).sum(axis=(1, 2))
        logs = np.log(values)
        return priors @ (fits + (logs + lam * logs**2).sum(axis=1)) + np.linalg.slogdet(x[0])[1]

    def gradient(x):
        values, bases, whiteners = decompose(x)
        scatters = (
            p / n * (s / np.square(s @ whiteners).sum(axis=2, keepdims=True)).mT @ s if tyler else moments
        )
        pulls = 2 * lam * bases * np.log(values)[:, None]
        classes = priors[:, None, None] * (x[1:] - scatters + pulls * values[:, None] @ bases.mT)
        return np.concatenate([-np.tensordot(priors, pulls @ bases.mT, 1)[None], classes])

    return cost, gradient, np.tile(np.eye(p), (count + 1, 1, 1)), 2 * np.log(factor.diagonal()).sum()


def minimise(cost, gradient, start, tol=1e-6):
    """pymanopt's result, for functions of a stack of matrices."""
    manifold, shape = SymmetricPositiveDefinite(start.shape[1], k=len(start)), start.shape[len(start) == 1 :]
    declare = pymanopt.function.numpy(manifold)
    problem = pymanopt.Problem(
        manifold,
        declare(lambda x: cost(x.reshape(start.shape))),
        riemannian_gradient=declare(lambda x: gradient(x.reshape(start.shape)).reshape(shape)),
    )
    optimiser = pymanopt.optimizers.ConjugateGradient(min_gradient_norm=tol, max_iterations=5000, verbosity=0)
    return optimiser.run(problem, initial_point=start.reshape(shape))
