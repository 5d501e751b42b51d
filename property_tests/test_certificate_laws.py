"""A certificate is never too small, and neither is any step of its proof."""

from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.exact import Exact, exactly, hessian_matrix, precise
from property_tests.problems import OBJECTIVES, POWER, few_examples, name
from rgml_numba.methods.rgml.certificates import certify
from rgml_numba.methods.rgml.certificates.anchor import Anchor, NoProofError
from rgml_numba.methods.rgml.certificates.convexity import REACH, least_curvature
from rgml_numba.testing.scenes import Scene, Setting, rotation
from rgml_numba.testing.strategies import seeds

every_objective = pytest.mark.parametrize(
    ("loss", "divergence"), [pair for pair in OBJECTIVES if pair[0] is not POWER], ids=name
)


@st.composite
def small_settings(draw, conditions=(1.0, 1e4, 1e8, 1e11)):
    """From one seed, so that even a few examples differ in every way."""
    rng = np.random.default_rng(draw(seeds.map(lambda seed: [seed, 1])))
    M = rg.SPDProduct(int(rng.choice([1, 2, 2, 3, 3])), int(rng.integers(3)))
    scene = Scene(M, rng.choice(conditions), False, rng.choice([0.0, 8.0]), int(rng.integers(2**32)))
    return Setting(scene, rng.choice([0.01, 0.05, 1.0, 30.0]), rng.choice([0.0, 0.1]))


def problem_of(setting, loss, divergence):
    """Now and then a class has too few differences to have a matrix by itself."""
    problem = setting.problem(loss, divergence)
    *others, last = problem.data.groups
    if others and setting.scene.fraction() < 0.3 and divergence == rg.Riemannian() and setting.lam > 0.01:
        return replace(problem, data=rg.differences([*others, last[:1]]))
    return problem


@every_objective
@few_examples
@given(setting=small_settings())
def test_the_bound_is_at_least_the_exact_distance(loss, divergence, setting):
    problem = problem_of(setting, loss, divergence)
    M, exact, solved = rg.manifold(problem), Exact(problem), rg.solve(rg.BlockDescent(), problem, 1e-13).point
    if not rg.certify(problem, solved):
        assert setting.scene.condition > 1e4
        return
    minimiser, u = exact.minimiser(solved), rg.random_tangent(M, solved, setting.scene.seed)
    with precise:
        nearest = rg.Point(np.array([(F * F.T).tolist() for F in minimiser], float))
    far = replace(setting.scene, M=M).point(7)
    for x in (nearest, solved, rg.exp(M, solved, 1e-7 * u), rg.exp(M, solved, 2 * u), far):
        distance, bound = exact.distance(minimiser, x.matrices), rg.certify(problem, x).bound
        assert bound >= distance
        assert bound <= 1.02 * distance + 1e-3 or setting.scene.condition > 1e4 or x is far
    # With an anchor this poor, the bound rests on the gradient and the curvature alone.
    rough = rg.exp(M, solved, 1e-6 * u)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certify, "_propose_anchor", lambda *_: rough)
        assert rg.certify(problem, rough).bound >= exact.distance(minimiser, rough.matrices)


@every_objective
@few_examples
@given(setting=small_settings([1.0, 1e4, 1e8]))
def test_the_gradient_bound_covers_rounding(loss, divergence, setting):
    problem = problem_of(setting, loss, divergence)
    exact = Exact(problem)
    for x in (rg.solve(rg.BlockDescent(), problem, 1e-14).point, setting.point(rg.manifold(problem))):
        anchor = Anchor(problem, x)
        with precise:
            factors = exact.on_manifold([W.T**-1 for W in exactly(anchor.whiteners)])
        norm = exact.gradient_norm(factors)
        assert norm <= anchor.gradient_bound() <= norm + mp.mpf(1e-4) * (1 + norm)


@every_objective
@few_examples
@given(setting=small_settings([1.0, 1e4]))
def test_the_curvature_is_below_the_hessian_throughout_the_ball(loss, divergence, setting):
    problem = problem_of(setting, loss, divergence)
    M = rg.manifold(problem)
    for x in (rg.solve(rg.BlockDescent(), problem).point, setting.point(M)) if rg.dimension(M) else ():
        try:
            claimed = least_curvature(Anchor(problem, x))
        except NoProofError:
            assert isinstance(loss, rg.Huber)
            continue
        for y in (x, rg.exp(M, x, REACH * rg.random_tangent(M, x, setting.scene.seed))):
            assert 0 < claimed <= np.linalg.eigvalsh(hessian_matrix(problem, y)[1])[0]


@pytest.mark.filterwarnings("ignore:there is no minimiser")
@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler(), rg.StudentT(1.0), rg.Huber(0.5)], ids=name)
@few_examples
@given(seed=seeds, p=st.integers(2, 5), turned=st.booleans())
def test_a_problem_with_no_minimiser_has_no_bound(loss, seed, p, turned):
    """For Tyler's loss the subspace holds just the share that leaves none, so the gradient fades."""
    rng = np.random.default_rng(seed)
    groups = rng.standard_normal((2, 20 * p, p))
    groups[:, : 20 * p - {rg.Gaussian: 0, rg.Tyler: 20}.get(type(loss), 1), -1] = 0
    # Whole numbers keep the subspace exact when it is turned.
    mixing = np.round(8 * rotation(rng, p)) if turned else np.eye(p)
    problem = rg.Problem(rg.differences(np.round(1024 * groups) @ mixing), loss)
    M = rg.manifold(problem)
    fading = [rg.Point([np.diag(np.r_[[t] * (p - 1), t ** (1 - p)])] * 3) for t in (1.0, 10.0, 100.0)]
    for x in (rg.random_point(M, seed), *fading):
        assert rg.certify(problem, x).bound == np.inf
        # The solver's diagnosis is not what keeps the bound honest.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(certify, "_propose_anchor", lambda *_, x=x: x)
            assert rg.certify(problem, x).bound == np.inf
