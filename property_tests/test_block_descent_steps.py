"""The compiled block descent takes the very steps of its NumPy twin."""

from contextlib import nullcontext
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests import block_descent as twin
from property_tests.problems import LOSSES, few_examples, name
from property_tests.samples import seeds, sym
from rgml_numba._compiler.foreign import routine_address
from rgml_numba.linalg.bisection import bisection_routines
from rgml_numba.methods.rgml.descent import driver

every_loss = pytest.mark.parametrize("loss", LOSSES, ids=name)
SHAPES = {"narrow": (3, 40), "padded": (6, 33), "wide": (14, 5)}
"""Features, and about how many differences a class has."""


def draw(loss, shape, ridge, lam, spread, seed):
    """A problem with unlike classes, and a start whose log-eigenvalues have this spread, or none if it is 0."""
    (p, n), rng = SHAPES[shape], np.random.default_rng(seed)
    counts = rng.integers(n, n + 4, 5 if shape == "wide" else 3)
    # With no ridge, most losses have no minimiser for fewer differences than features.
    counts += 3 * p * (not ridge and n < p and loss != rg.Gaussian())
    groups = [rng.standard_t(3, (count, p)) @ (np.eye(p) + rng.standard_normal((p, p)) / 2) for count in counts]
    problem = rg.Problem(rg.differences(groups, rng.uniform(1, 3, len(groups))), loss, lam, ridge)
    matrices = rg.linalg.expm(sym(rng.standard_normal((len(groups) + 1, p, p))) * spread / np.sqrt(p))
    matrices /= np.linalg.det(matrices)[:, None, None] ** (loss.scale_invariant / p)
    return problem, rg.Point(matrices) if spread else None


def holds_weights(problem):
    """The solver keeps weights in place of S_k if there is no ridge, or if they take far less room."""
    groups, p = problem.data.groups, rg.manifold(problem).p
    smaller = len(groups) * (p + -p % 4) ** 2 > 4 * sum(len(s) + -len(s) % 4 for s in groups)
    return problem.loss != rg.Gaussian() and (smaller or not problem.ridge)


def as_if_wide():
    gemm = routine_address("blas", "dgemm")
    return patch.object(driver, "solver_routines", lambda p: (gemm, *bisection_routines(p)))


def follow(problem, start, steps=14, share=1e-4):
    """Compare each iterate and trace, to this share of the last step. Returns the rejections before each."""
    T, K = problem._target.matrices[0], len(problem.data.groups)
    R, p = np.linalg.cholesky(T), len(T)
    W, log_det = np.linalg.inv(R), np.linalg.slogdet(T).logabsdet
    size = np.exp(log_det / p * problem.loss.scale_invariant)
    before = np.array([np.eye(p)] * (K + 1)) if start is None else size * W @ start.matrices @ W.T
    groups = [s @ W.T for s in problem.data.groups]
    path = twin.iterates(problem, groups, before, holds_weights(problem), start is not None)
    costs, norms, rejections, allowed = [], [], [], []
    for count, (iterate, rejected) in enumerate(islice(path, steps + 1)):
        solution = rg.solve(rg.BlockDescent(), problem, tol=0, max_iter=count, start=start)
        costs.append(iterate.cost + log_det)
        norms.append(iterate.gradient_norm)
        rejections.append(rejected)
        rounding = 1e-9 + 1e-14 * np.linalg.cond(iterate.matrices).max()
        allowed.append(rounding + share * rg.spd.distance(sym(before), sym(iterate.matrices)).max())
        assert (
            rg.spd.distance(solution.point.matrices, sym(R @ iterate.matrices @ R.T) / size).max() < allowed[-1]
        )
        assert (np.abs(solution.trace.cost - costs) < np.multiply(allowed, 1 + np.array(norms))).all()
        assert (np.abs(solution.trace.gradient_norm - norms) < np.multiply(allowed, 1 + np.array(norms))).all()
        before = iterate.matrices
        if iterate.gradient_norm < 1e-4:  # from here on, rounding may sway the guard
            break
    return rejections


@every_loss
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ridge", [0, 0.05])
@few_examples
@given(st.sampled_from([0.05, 0.5, 5]), st.sampled_from([0, 1, 3]), st.booleans(), seeds)
def test_every_iterate_and_its_trace_agree(loss, shape, ridge, lam, spread, lapack, seed):
    problem, start = draw(loss, shape, ridge, lam, spread, seed)
    exact = loss == rg.Gaussian() or holds_weights(problem)
    with as_if_wide() if lapack or not exact else nullcontext():
        follow(problem, start)


@every_loss
@pytest.mark.parametrize("seed", range(3))
def test_jacobi_stops_short_by_a_small_share_of_a_step(loss, seed):
    follow(*draw(loss, "padded", 0.05, 0.05, 0, seed), steps=4, share=0.02)


GUARDED = rg.Tyler(), "narrow", 0, 5, 0, 0
FROM_AFAR = rg.StudentT(3.0), "wide", 0.05, 0.05, 3, 0


@pytest.mark.parametrize(("case", "most"), [(GUARDED, 2), (FROM_AFAR, 1)])
def test_the_guard_rejects_the_same_trials(case, most):
    """One rejection is of Anderson's mix, and a second is of the plain update."""
    assert max(follow(*draw(*case))) == most


@pytest.mark.parametrize(
    ("case", "part", "mutant"),
    [
        (FROM_AFAR, "HISTORY", 7),
        (FROM_AFAR, "OVERSHOOT", 1.3),
        ((rg.Tyler(), "wide", 0.05, 5, 3, 1), "LEAST_WEIGHT", 0.2),
        (FROM_AFAR, "retract", lambda step: rg.linalg.expm(sym(step))),
        (FROM_AFAR, "curvature", lambda *given, right=twin.curvature: 1.01 * right(*given)),
        (FROM_AFAR, "relative_change", lambda *given, right=twin.relative_change: 1.1 * right(*given)),
        (FROM_AFAR, "anderson_shares", lambda residuals: np.eye(len(residuals))[-1]),
        (GUARDED, "lowers", lambda trial, last: True),
    ],
)
def test_a_changed_step_is_noticed(case, part, mutant):
    follow(*draw(*case))
    with patch.object(twin, part, mutant), pytest.raises(AssertionError):
        follow(*draw(*case))
