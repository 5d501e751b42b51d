import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks import data

WINE = data.load("wine")


def solved(problem, tol=1e-6):
    return rg.solve(rg.BlockDescent(), problem, tol).point


@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)
@pytest.mark.parametrize("name", ["iris", "wine", "vehicle"])
def test_default_fits_are_certified_closely(name, loss, halves):
    X, y = halves(name)[0]
    problem = rg.Problem(rg.sample_differences(X, y), loss)
    x = solved(problem)
    distance = rg.distance(rg.manifold(problem), x, solved(problem, 1e-12))
    assert distance <= rg.certify(problem, x).bound < 1.02 * distance + 1e-6
    rough, close = (rg.fit(rg.RGML(loss, tol=tol), X, y, seed=4) for tol in (1e-6, 1e-11))
    distance = rg.distance(rg.manifold(problem), rough.solution.point, close.solution.point)
    assert distance <= rg.certify(rough, X, y, seed=4).bound < 1e-4


def test_the_message_rounds_the_bound_up():
    problem = rg.Problem(rg.differences([[[1.0]]]), rg.Gaussian())
    certificate = rg.certify(problem, rg.Point([[[math.exp(0.1001)]], [[1.0]]]))
    assert certificate.bound == pytest.approx(1.01 * 0.1001)
    assert str(certificate) == "within 0.11 of the exact minimiser"


def test_a_metric_is_held_to_the_data_that_it_is_given(tmp_path):
    X, y = WINE
    metric, weights = rg.fit(rg.RGML(n_components=2), X, y), np.linspace(1, 3, len(y))
    assert rg.certify(metric, X, y, seed=1).bound > 0.1
    assert rg.certify(metric, X, y, sample_weight=weights).bound > 0.1
    assert rg.certify(rg.fit(rg.RGML(), X, y, sample_weight=weights), X, y, sample_weight=weights).bound < 1e-4
    rg.save(metric, tmp_path / "wine.rgml")
    assert rg.certify(rg.load(tmp_path / "wine.rgml"), X, y).bound <= rg.certify(metric, X, y).bound < 1e-4
    with pytest.raises(ValueError, match="not fitted on this X and y"):
        rg.certify(metric, X, y % 2)


def test_a_metric_of_any_table_or_supervision_is_certified():
    X, y = WINE
    frame = pd.DataFrame(X).rename(columns=str).assign(same=1.0, tint=np.where(X[:, 9] > 5, "dark", "pale"))
    pairs = rg.Pairs([(i, i + 1) for i in range(len(y) - 1) if y[i] == y[i + 1]])
    for table, labels in ((frame, y), (X, pairs), (rg.summarize(X, y), None), (np.c_[X, X[:, 0]], y)):
        assert rg.certify(rg.fit(rg.RGML(), table, labels), table, labels).bound < 1e-4


def test_classes_that_span_only_together_are_certified():
    rng = np.random.default_rng(0)
    groups = [rng.standard_normal((30, 2)) @ rng.standard_normal((2, 3)) for _ in range(4)]
    for loss in (rg.Gaussian(), rg.Tyler()):
        problem = rg.Problem(rg.differences(groups), loss, lam=0.5)
        assert rg.certify(problem, solved(problem)).bound < 1e-4


def test_a_wide_problem_is_certified_by_its_ridge():
    problem = rg.Problem(rg.differences(np.random.default_rng(0).standard_normal((1, 500, 110))), ridge=0.02)
    assert rg.certify(problem, solved(problem)).bound < 1e-3
    plain = replace(problem, ridge=0.0)
    assert "past 100 features it needs a ridge" in rg.certify(plain, solved(plain)).message


@pytest.mark.filterwarnings("ignore:there is no minimiser")
def test_what_cannot_be_proved_says_why():
    data, M = rg.sample_differences(*WINE), rg.SPDProduct(13, 3)

    class Doubled(rg.Riemannian):
        def value(self, t):
            return 2 * t @ t

        def slope(self, t):
            return 4 * t

    flat = rg.Problem(rg.differences([s * (np.arange(13) > 0) for s in data.groups]), rg.Gaussian())
    for problem, cause in (
        (rg.Problem(data, rg.Gaussian(), divergence=Doubled()), "only the built-in"),
        (rg.Objective(M, abs, abs), "nothing is known of an Objective"),
        (rg.Problem(rg.differences(data.groups, [1, 1, 0]), rg.Gaussian()), "not unique"),
        (flat, "no minimiser"),
    ):
        certificate = rg.certify(problem, rg.random_point(M))
        assert (certificate.bound, bool(certificate)) == (math.inf, False)
        assert cause in certificate.message


def test_many_minimisers_give_no_bound():
    problem = rg.Problem(rg.differences([np.eye(2)]), rg.Tyler())
    x = rg.Point([np.eye(2)] * 2)
    assert rg.norm(rg.manifold(problem), x, rg.gradient(problem, x)) == 0
    assert "not strictly convex" in rg.certify(problem, x).message


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e100, 1e300])
def test_extreme_scales_give_a_true_bound_or_none(scale):
    problem = rg.Problem(rg.differences([np.random.default_rng(0).standard_normal((9, 2))]), rg.Gaussian())
    assert rg.certify(problem, rg.Point(scale * solved(problem).matrices)).bound >= 2 * abs(math.log(scale))


def test_bad_arguments_are_refused():
    problem = rg.Problem(rg.sample_differences(*WINE))
    for arguments, cause in (
        ((problem, rg.Point([np.eye(13)])), "shape"),
        ((problem, rg.Point([2 * np.eye(13)] * 4)), "determinant 1"),
        ((problem, rg.Tangent([np.eye(13)] * 4)), "must be a Point"),
        ((problem, solved(problem), WINE[1]), "holds its own data"),
        ((rg.fit(rg.SCM(), *WINE), *WINE), "this one has SCM"),
        ((rg.fit(rg.RGML(), *WINE), WINE[0]), "needs labels"),
        ((rg.class_metrics(rg.fit(rg.RGML(), *WINE))[0], *WINE), "holds no solution"),
        ((rg.RGML(), *WINE), "not a RGML"),
    ):
        with pytest.raises(ValueError, match=cause):
            rg.certify(*arguments)
