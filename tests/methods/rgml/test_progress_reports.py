import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.core import outcomes
from rgml_numba.methods.rgml.descent import driver

X, y = np.random.default_rng(0).standard_t(4, (300, 5)), np.arange(300) % 3
SUBSETS = list(np.random.default_rng(1).integers(300, size=(200, 60)))


def followed(function, *arguments):
    """The result, and the shares that were reported, which must rise to 1."""
    calls = []
    result = function(*arguments, progress=lambda done, total: calls.append(done / total))
    assert calls == sorted(set(calls))
    assert calls[0] >= 0
    assert calls[-1] == 1
    return result, calls


@pytest.mark.parametrize("work_per_call", [1, 10_000, 50_000])
def test_a_fit_in_many_turns_reports_between_them_and_is_the_same(work_per_call, monkeypatch):
    whole = rg.fit(rg.RGML(), X, y)
    monkeypatch.setattr(driver, "_PER_CALL", work_per_call)
    metric, calls = followed(rg.fit, rg.RGML(), X, y)
    assert metric == whole
    assert sum(0.1 < share < 0.9 for share in calls) >= 2


@pytest.mark.parametrize("options", [{"tol": 0}, {"max_iter": 0}, {"tol": 1e9}, {"solver": rg.LBFGS()}])
@pytest.mark.filterwarnings("ignore::rgml_numba.ConvergenceWarning")
def test_any_stopping_rule_reports_its_end(options, monkeypatch):
    monkeypatch.setattr(driver, "_PER_CALL", 1)
    assert followed(rg.fit, rg.RGML(**options), X, y)[0] == rg.fit(rg.RGML(**options), X, y)


@pytest.mark.parametrize("method", [rg.RGML(), rg.RGML(stretch=1)])
def test_fit_many_counts_its_members(method):
    models, calls = followed(rg.fit_many, method, X, y, SUBSETS)
    assert models == rg.fit_many(method, X, y, SUBSETS)
    assert len(calls) > 3


def test_no_members_are_no_division_by_zero():
    assert followed(rg.fit_many, rg.RGML(), X, y, []) == ([], [1])


def test_fit_path_reports_along_the_whole_path():
    lams = [0.01, 0.1, 1.0]
    metrics, calls = followed(rg.fit_path, rg.RGML(), X, y, lams)
    assert metrics == rg.fit_path(rg.RGML(), X, y, lams)
    np.testing.assert_allclose(calls, [1 / 3, 2 / 3, 1], atol=0.01)


@pytest.mark.parametrize(("function", "last"), [(rg.fit_many, SUBSETS), (rg.fit_path, [0.1, 1, 2])])
def test_an_error_in_the_callback_stops_the_work(function, last):
    calls = []

    def stop(done, total):
        if done:
            calls.append(done / total)
            raise ValueError("stop")

    with pytest.raises(ValueError, match="stop"):
        function(rg.RGML(), X, y, last, progress=stop)
    assert calls[0] < 0.5


def test_each_code_is_the_position_of_its_outcome():
    assert [getattr(outcomes, member.name) for member in outcomes.Outcome] == list(range(13))
