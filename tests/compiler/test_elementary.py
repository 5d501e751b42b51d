import numpy as np
from numba import njit

from rgml_numba._compiler.elementary import exp, log
from rgml_numba._compiler.kernels import OutVector, Vector, inner
from rgml_numba._compiler.simd import LANES, load, store


@inner
def _apply(x: Vector, exps: OutVector, logs: OutVector) -> None:
    for i in range(0, len(x), LANES):
        store(exps, i, exp(load(x, i)))
        store(logs, i, log(load(x, i)))


@njit
def exp_and_log(x):
    exps, logs = np.empty_like(x), np.empty_like(x)
    _apply(x, exps, logs)
    return exps, logs


def test_exp_matches_numpy():
    x = np.concatenate([np.linspace(-708, 709, 40_000), np.linspace(-1, 1, 4000)])
    np.testing.assert_array_max_ulp(exp_and_log(x)[0], np.exp(x), 2)


def test_log_matches_numpy():
    x = np.concatenate([np.geomspace(1e-306, 1e306, 40_000), np.linspace(0.5, 2, 4000)])
    np.testing.assert_array_max_ulp(exp_and_log(x)[1], np.log(x), 2)


def test_values_out_of_range_are_not_hidden():
    exps, logs = exp_and_log(np.array([np.nan, -np.inf, 0.0, np.inf]))
    assert np.isnan(exps[0])
    assert exps[1:3].tolist() == [0.0, 1.0]
    assert np.isnan(logs).all()
