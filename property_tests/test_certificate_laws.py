"""A certificate is never too small, and neither is any step of its proof."""

from dataclasses import replace

import hypothesis
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.exact import Exact, exactly, hessian_matrix, precise
from property_tests.problems import OBJECTIVES, POWER, name
from rgml_numba.methods.rgml.certificates import certify
from rgml_numba.methods.rgml.certificates.anchor import Anchor, NoProofError
from rgml_numba.methods.rgml.certificates.convexity import REACH, least_curvature
from rgml_numba.methods.rgml.method import draw_sample
from rgml_numba.methods.rgml.pairs.blocks import target_factors
from rgml_numba.methods.rgml.solving import whitened_problem
from rgml_numba.testing.samples import ManifoldSample, ProblemSample, definite, rotation
from rgml_numba.testing.strategies import seeds

every_objective = pytest.mark.parametrize(
    ("loss", "divergence"), [pair for pair in OBJECTIVES if pair[0] is not POWER], ids=name
)


few_examples = hypothesis.settings(max_examples=hypothesis.settings().max_examples // 12, phases=["generate"])


def small_setting(seed, loss, divergence, conditions):
    """Each objective gets its own draws, so that a few examples of each cover much between them."""
    rng = np.random.default_rng([seed, OBJECTIVES.index((loss, divergence))])
    M = rg.SPDProduct(int(rng.choice([1, 2, 2, 3, 3])), int(rng.integers(3)))
    sample = ManifoldSample(M, rng.choice(conditions), False, rng.choice([0.0, 8.0]), int(rng.integers(2**32)))
    return ProblemSample(sample, rng.choice([0.01, 0.05, 1.0, 30.0]), rng.choice([0.0, 0.1]))


def problem_of(setting, loss, divergence):
    """Now and then a class has too few differences to have a matrix by itself."""
    problem = setting.problem(loss, divergence)
    *others, last = problem.data.groups
    if others and setting.sample.fraction() < 0.3 and divergence == rg.Riemannian() and setting.lam > 0.01:
        # Under Tyler's loss that matrix has the condition number exp(p/2λ), which float64 must be able to hold.
        spread = last.shape[1] / (2 * setting.lam) if loss.scale_invariant and not setting.ridge else 0
        if spread and spread + np.log(setting.sample.condition) > np.log(1e13):
            return problem
        return replace(problem, data=rg.differences([*others, last[:1]]))
    return problem


@every_objective
@few_examples
@given(seed=seeds)
def test_the_bound_is_at_least_the_exact_distance(loss, divergence, seed):
    setting = small_setting(seed, loss, divergence, [1.0, 1e4, 1e8, 1e11])
    problem = problem_of(setting, loss, divergence)
    M, exact, solved = rg.manifold(problem), Exact(problem), rg.solve(rg.BlockDescent(), problem, 1e-13).point
    if not rg.certify(problem, solved):
        assert setting.sample.condition > 1e4
        return
    minimiser, u = exact.minimiser(solved), rg.random_tangent(M, solved, setting.sample.seed)
    with precise:
        nearest = rg.Point(np.array([(F * F.T).tolist() for F in minimiser], float))
    far = replace(setting.sample, M=M).point(7)
    for x in (nearest, solved, rg.exp(M, solved, 1e-7 * u), rg.exp(M, solved, 2 * u), far):
        distance, bound = exact.distance(minimiser, x.matrices), rg.certify(problem, x).bound
        assert bound >= distance
        assert bound <= 1.02 * distance + 1e-3 or setting.sample.condition > 1e4 or x is far
    # With an anchor this poor, the bound rests on the gradient and the curvature alone.
    rough = rg.exp(M, solved, 1e-6 * u)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certify, "_propose_anchor", lambda *_: rough)
        assert rg.certify(problem, rough).bound >= exact.distance(minimiser, rough.matrices)


@every_objective
@few_examples
@given(seed=seeds)
def test_the_gradient_bound_covers_rounding(loss, divergence, seed):
    setting = small_setting(seed, loss, divergence, [1.0, 1e4, 1e8])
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
@given(seed=seeds)
def test_the_curvature_is_below_the_hessian_throughout_the_ball(loss, divergence, seed):
    setting = small_setting(seed, loss, divergence, [1.0, 1e4])
    problem = problem_of(setting, loss, divergence)
    M = rg.manifold(problem)
    for x in (rg.solve(rg.BlockDescent(), problem).point, setting.point(M)) if rg.dimension(M) else ():
        try:
            claimed = least_curvature(Anchor(problem, x))
        except NoProofError:
            assert isinstance(loss, rg.Huber)
            continue
        for y in (x, rg.exp(M, x, REACH * rg.random_tangent(M, x, setting.sample.seed))):
            assert 0 < claimed <= np.linalg.eigvalsh(hessian_matrix(problem, y)[1])[0]


@pytest.mark.filterwarnings("ignore:there is no minimiser")
@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler(), rg.StudentT(1.0), rg.Huber(0.5)], ids=name)
@few_examples
@given(seed=seeds, p=st.integers(2, 5), turned=st.booleans())
def test_a_problem_with_no_minimiser_has_no_bound(loss, seed, p, turned):
    """For Tyler's loss the subspace holds just the share that leaves none, so the gradient fades."""
    rng = np.random.default_rng(seed)
    groups = rng.standard_normal((2, 20 * p, p))
    groups[..., 0] += np.sign(groups[..., 0]) / 1024  # a row that rounds to zero would leave the subspace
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


@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=name)
@few_examples
@given(seed=seeds)
def test_a_fitted_metric_is_within_its_bound_in_any_units(loss, seed):
    rng, y = np.random.default_rng(seed), np.arange(16) % 2
    X = rng.standard_normal((16, 2)) @ definite(rng, 2, 1e3) * [1e-9, 1e5]
    method = rg.RGML(loss, n_pairs=24, tol=1e-12)
    blocks = draw_sample(method, X, y, 0, None)[0].blocks
    whitened, metric = whitened_problem(blocks, method), rg.fit(method, X, y)
    exact = Exact(whitened)
    with precise:
        (frame,) = exactly([target_factors(blocks)[1]])
        factors = exact.minimiser(rg.solve(rg.BlockDescent(), whitened).point)
        minimiser = exact.on_manifold([frame.T**-1 * F for F in factors])
    assert exact.distance(minimiser, metric.solution.point.matrices) <= rg.certify(metric, X, y).bound < 1e-6
