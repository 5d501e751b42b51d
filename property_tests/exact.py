"""RGML's gradient and minimiser to 40 digits, from the formulas alone, for small problems."""

import mpmath as mp
import numpy as np

import rgml_numba as rg

precise = mp.workdps(50)


def exactly(matrices):
    return [mp.matrix(matrix.tolist()) for matrix in matrices]


def trace(S):
    return mp.fsum(S[i, i] for i in range(S.rows))


def apply(function, S):
    """The matrix with S's eigenvectors, and this function of its list of eigenvalues."""
    values, vectors = mp.eigsy((S + S.T) / 2)
    return vectors * mp.diag(function(list(values))) * vectors.T


def rho_slope(loss, q, p):
    match loss:
        case rg.Gaussian():
            return 1
        case rg.Tyler():
            return p / q
        case rg.StudentT(dof):
            return (dof + mp.mpf(p)) / (dof + q)
    knee, consistency = loss._constants(p)
    return min(1, knee / q) / mp.mpf(consistency)


def psi_slope(divergence, ratios):
    if divergence == rg.Riemannian():
        return [2 * mp.log(ratio) for ratio in ratios]
    sign = -1 if divergence.reverse else 1
    scale = mp.fsum(ratio**sign for ratio in ratios) / len(ratios) if divergence.scale_invariant else 1
    return [sign * (ratio**sign / scale - 1) for ratio in ratios]


class Exact:
    """A point is held as factors F, with A = F·Fᵀ, and a tangent as the V of F·V·Fᵀ."""

    @precise
    def __init__(self, problem):
        self.problem, self.M = problem, rg.manifold(problem)
        (T,), p = exactly([problem.target]), self.M.p
        inverse = T**-1
        columns = [[mp.matrix(s.tolist()) for s in group] for group in problem.data.groups]
        self.outers = [
            [s * s.T + (s.T * inverse * s)[0] * problem.ridge / p * T for s in own] for own in columns
        ]

    @precise
    def on_manifold(self, factors):
        return [F / abs(mp.det(F)) ** (mp.mpf(1) / self.M.p) if self.M.unit_determinant else F for F in factors]

    @precise
    def gradient(self, factors):
        problem, p, (center, *classes) = self.problem, self.M.p, factors
        parts = [mp.zeros(p)]
        for F, outers, prior in zip(classes, self.outers, problem.data.weights.tolist(), strict=True):
            W = F**-1
            C, inverse = center**-1 * F, W.T * W
            pull = apply(lambda ratios: psi_slope(problem.divergence, ratios), C * C.T) * problem.lam
            S = sum(
                (outer * rho_slope(problem.loss, mp.fdot(outer, inverse), p) for outer in outers), mp.zeros(p)
            )
            parts[0] -= prior * pull
            parts.append(prior * (mp.eye(p) - W * S * W.T / len(outers) + C**-1 * pull * C))
        return [V - mp.eye(p) * trace(V) / p * self.M.unit_determinant for V in parts]

    @precise
    def gradient_norm(self, factors):
        return mp.norm([mp.mnorm(V, "f") for V in self.gradient(factors)])

    @precise
    def minimiser(self, near):
        """By Newton's method. The library's Hessian only sets its speed: the exact gradient ends it."""
        factors = self.on_manifold([mp.cholesky(A) for A in exactly(near.matrices)])
        basis, H = hessian_matrix(self.problem, near)
        for _ in range(30):
            gradient = np.array([V.tolist() for V in self.gradient(factors)], float)
            if np.linalg.norm(gradient) < 1e-30:
                return factors
            steps = np.tensordot(np.linalg.solve(H, -np.tensordot(basis, gradient, 3)), basis, 1)
            factors = self.on_manifold([F + F * V / 2 for F, V in zip(factors, exactly(steps), strict=True)])
        raise AssertionError("Newton's method did not converge")

    @precise
    def distance(self, factors, matrices):
        whitened = [F**-1 * A * F.T**-1 for F, A in zip(factors, exactly(matrices), strict=True)]
        return mp.norm([mp.log(value) for S in whitened for value in mp.eigsy((S + S.T) / 2)[0]])


def hessian_matrix(problem, x):
    """An orthonormal basis of the whitened tangents, and the Hessian in it."""
    M, F = rg.manifold(problem), np.linalg.cholesky(x.matrices)
    draws = np.random.default_rng(0).standard_normal((rg.dimension(M), *M.shape))
    draws = draws + draws.mT
    draws -= M.unit_determinant * draws.trace(0, 2, 3)[..., None, None] / M.p * np.eye(M.p)
    basis = np.linalg.qr(draws.reshape(len(draws), x.matrices.size).T).Q.T.reshape(draws.shape)
    images = [rg.hessian(problem, x, rg.project(M, x, F @ V @ F.mT)).matrices for V in basis]
    W = np.linalg.inv(F)
    return basis, np.tensordot(basis, W @ np.reshape(images, basis.shape) @ W.mT, [(1, 2, 3)] * 2)
