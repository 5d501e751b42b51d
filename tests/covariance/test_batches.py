"""The layouts in which windows may come."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import rgml_numba as rg
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.windows import separate_covariances

FIELDS = "matrices", "locations", "iterations", "outcomes", "converged"


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.Gaussian()], ids=repr)
@pytest.mark.parametrize("leading", [(), (1,), (6,), (2, 3), (3, 1, 4), (2, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_results_follow_the_leading_axes_in_either_layout(loss, leading, order):
    windows = normal(*leading, 30, 3)
    flat = rg.covariances(windows.reshape(-1, 30, 3), loss)
    for given, channels_first in (windows, False), (windows.mT, True):
        result = rg.covariances(given.copy(order), loss, channels_first=channels_first)
        for field in FIELDS:
            found, expected = getattr(result, field), getattr(flat, field)
            assert_array_equal(found, expected.reshape(leading + expected.shape[1:]), strict=True)
            assert not found.flags.writeable
        assert result.failures == {}


def test_a_bad_window_is_named_by_its_whole_index():
    windows = normal(4, 5, 30, 3)
    windows[2, 4, 7, 1] = np.nan
    result = rg.covariances(windows)
    assert result.failures == {(2, 4): "it holds NaN or infinity"}
    assert "[4, 5, 3, 3]" in repr(result)
    assert list(rg.covariances(windows[2, 4]).failures) == [()]


def test_a_start_broadcasts_over_the_leading_axes():
    windows = np.broadcast_to(normal(3, 30, 3), (2, 3, 30, 3))
    cold = rg.covariances(windows, tol=1e-9)
    for start in cold, rg.covariances(windows[0], tol=1e-9):
        assert not rg.covariances(windows, start=start).iterations.any()
    for start in cold.matrices, cold.matrices[:, :1], cold.matrices[0, 0]:
        assert rg.spd.distance(rg.covariances(windows, start=start).matrices, cold.matrices).max() < 1e-4
    with pytest.raises(ValueError, match=r"start must have shape \(2, 3, 3, 3\)"):
        rg.covariances(windows, start=cold.matrices[:, 0])


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_swapped_axes_are_named_with_or_without_a_ridge(channels_first, ridge):
    trials, advice = normal(2, 8, 600), f"swapped, pass channels_first={not channels_first}"
    with pytest.raises(ValueError, match=advice):
        rg.covariances(trials.mT if channels_first else trials, ridge=ridge, channels_first=channels_first)
    trials = trials[..., :100]
    with pytest.warns(rg.DataWarning, match=advice) as caught:
        rg.covariances(trials.mT if channels_first else trials, ridge=ridge, channels_first=channels_first)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("dtype", ["f8", "f4", "c8"])
@pytest.mark.parametrize(("n", "p"), [(8, 64), (250, 32), (40, 32)])
def test_the_values_show_which_axis_holds_the_channels(n, p, dtype):
    gains, noise = np.random.default_rng(0).lognormal(0, 0.4, p), normal(30, n + 1, p)
    windows = (1e-5 * gains * (noise[:, 1:] + noise[:, :-1])).astype(dtype)
    with warnings.catch_warnings(action="error"):
        Windows.of(windows, False)
        Windows.of(windows.mT, True)
    if n > p:
        with pytest.warns(rg.DataWarning, match=f"{n} channels and {p} times"):
            Windows.of(windows.mT, False)


def test_somewhat_fewer_rows_than_channels_are_in_doubt_only_without_a_ridge():
    with warnings.catch_warnings(action="error"):
        assert "swapped, change channels_first" in rg.covariances(normal(2, 16, 64)).failures[1]
        assert rg.covariances(normal(2, 16, 64), ridge=0.1).converged.all()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_sliding_windows_of_several_recordings_are_not_copied(dtype):
    view = sliding_window_view(normal(2, 4000, 3).astype(dtype), 400, axis=1)
    expected = rg.covariances(view[1, ::50].mT.copy(), rg.Gaussian())
    tracemalloc.start()
    result = rg.covariances(view, rg.Gaussian(), channels_first=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 4
    assert_array_equal(result.matrices[1, ::50], expected.matrices)


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.StudentT(0.5), rg.Huber()], ids=repr)
@pytest.mark.parametrize("ridge", [0, 0.1, "auto"])
def test_locating_gives_the_same_locations_and_the_pilots_matrices(loss, ridge):
    windows = normal(9, 30, 3)
    whole = rg.covariances(windows, loss, ridge=ridge)
    part = separate_covariances(Windows.of(windows, False), loss, False, ridge, 1e-6, 500, None, locating=True)
    assert_array_equal(part.locations, whole.locations)
    assert_array_equal(part.matrices, whole.matrices if whole.pilots is None else whole.pilots)
