import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, sosfiltfilt
from scipy.stats import chi2

import rgml_numba as rg

LOSSES = pytest.mark.parametrize(
    "loss", [rg.Tyler(), rg.Gaussian(), rg.Huber(), rg.StudentT(), rg.StudentT(0.5)], ids=repr
)
CENTERED = pytest.mark.parametrize("centered", [True, False])


def heavy_windows(count, n, p, seed=0):
    generator = np.random.default_rng(seed)
    rows = generator.standard_normal((count, n, p)) / np.sqrt(generator.chisquare(3, (count, n, 1)))
    return rows @ (np.eye(p) + np.triu(generator.standard_normal((p, p)), 1) / 2)


def lower_median(values):
    return np.quantile(values, 0.5, axis=0, method="lower")


def lengths(x, A):
    return (x @ np.linalg.inv(A) * x).sum(axis=1)


def plain_pilot(X, location, T, ridge):
    """Student's location, by the EM algorithm."""
    p, dof, B = X.shape[1], np.sqrt(3), T
    shares = 1 / (1 + ridge * lengths(X - location, T) / p)
    for _ in range(600):
        x = X - location
        w = shares * (dof + p) / (dof + (lengths(x, B) + ridge * np.trace(np.linalg.solve(B, T))) / (1 + ridge))
        B = ((x.T * w) @ x + ridge * w.sum() * T) / (shares.sum() * (1 + ridge))
        location = np.average(X, axis=0, weights=w)
    return location


def plain_estimate(X, loss, centered, ridge):
    """The documented equations, iterated in NumPy."""
    (n, p), tyler = X.shape, loss == rg.Tyler()
    location = np.zeros(p) if centered else lower_median(X)
    A = T = np.diag([(1.4826 * lower_median(sizes[sizes > 0])) ** 2 for sizes in np.abs(X - location).T])
    if loss in (rg.Tyler(), rg.StudentT(0.5)) and not centered:
        location, centered = plain_pilot(X, location, T, ridge), True
    for _ in range(600):
        x = X - location
        plain, sizes = lengths(x, A), lengths(x, T)
        q = (plain + ridge / p * sizes * np.trace(np.linalg.solve(A, T))) / (1 + ridge)
        w = loss.slope(q, p)
        A = ((x.T * w) @ x + ridge / p * (w @ sizes) * T) / (n * (1 + ridge))
        location = location if centered else np.average(X, axis=0, weights=w)
    return A * (lower_median(plain) / chi2.median(p) if tyler else 1), location


@LOSSES
@CENTERED
@pytest.mark.parametrize(("count", "n", "p", "ridge"), [(9, 50, 5, 0), (2, 31, 4, 0.1), (1, 1403, 6, 0.02)])
def test_each_estimate_is_the_plain_fixed_point(loss, centered, count, n, p, ridge):
    windows = heavy_windows(count, n, p) + (0 if centered else 3)
    result = rg.covariances(windows, loss, centered, ridge, tol=1e-11)
    assert result.converged.all()
    for k in {0, count - 1}:
        matrix, location = plain_estimate(windows[k], loss, centered, ridge)
        assert rg.spd.distance(result.matrices[k], matrix) < 1e-7
        assert_allclose(result.locations[k], location, atol=1e-8)


def test_the_gaussian_estimate_is_the_mean_and_covariance():
    windows = heavy_windows(3, 20, 3) + 1e6
    result = rg.covariances(windows, rg.Gaussian())
    assert_allclose(result.locations, windows.mean(axis=1), rtol=1e-14)
    assert_allclose(result.matrices, [np.cov(X.T, bias=True) for X in windows], rtol=1e-9)


def test_tylers_scale_is_that_of_the_pooled_covariance_even_with_rows_of_zeros():
    windows = heavy_windows(2, 61, 3)
    windows[1, :10] = 0
    pooled = [rg.pooled_covariance(X, method=rg.RGML(ridge=0, tol=1e-9)) for X in windows]
    assert_allclose(rg.covariances(windows, centered=True, tol=1e-9).matrices, pooled, rtol=1e-6)


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.Huber()], ids=repr)
def test_wild_rows_hardly_move_a_robust_estimate_from_the_normal_covariance(loss):
    X = np.random.default_rng(0).standard_normal((20_000, 3)) * [1, 2, 3]
    X[:50] = 1e12
    result = rg.covariances(X[None], loss)
    assert rg.spd.distance(result.matrices[0], np.diag([1.0, 4, 9])) < 0.1
    assert np.abs(result.locations).max() < 0.1


@LOSSES
@pytest.mark.parametrize("units", [1.0, [1e-120, 1, 1e120, 1e-8]])
def test_estimates_follow_an_ill_conditioned_change_of_coordinates(loss, units):
    windows = heavy_windows(8, 40, 4)
    rotation = np.linalg.qr(windows[0, :4])[0]
    frame = np.logspace(0, 4, 4)[:, None] * rotation * units
    plain, moved = (rg.covariances(given, loss, tol=1e-9) for given in (windows, windows @ frame))
    assert moved.converged.all()
    assert rg.spd.distance(moved.matrices, frame.T @ plain.matrices @ frame).max() < 1e-6
    assert_allclose(moved.locations, plain.locations @ frame, rtol=1e-5)


@LOSSES
@pytest.mark.parametrize("shape", [(2000, 10, 1), (2000, 11, 1), (2000, 30, 2), (2000, 24, 4)])
def test_short_windows_all_converge_though_the_location_may_land_on_a_row(loss, shape):
    assert rg.covariances(heavy_windows(*shape), loss).failures == {}


@LOSSES
@CENTERED
def test_a_bad_window_is_named_and_changes_no_bit_of_another(loss, centered):
    windows = heavy_windows(13, 30, 3)
    clean = rg.covariances(windows, loss, centered)
    windows[1, 4, 2], windows[2, 29, 0], windows[5], windows[12] = np.nan, np.inf, 0, 1e200 * windows[12]
    windows[8, :, 2] = windows[8, :, 0] - 0.3 * windows[8, :, 1]
    result = rg.covariances(windows, loss, centered)
    causes = {1: "NaN", 2: "infinity", 5: "no minimiser", 8: "no minimiser", 12: "too large"}
    assert result.failures.keys() == causes.keys()
    assert all(cause in result.failures[index] for index, cause in causes.items())
    assert np.isnan(result.matrices[~result.converged]).all()
    assert result.iterations.max() < 50
    for field in "matrices", "locations", "iterations":
        assert_array_equal(getattr(result, field)[result.converged], getattr(clean, field)[result.converged])


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize(("in_a_plane", "exists"), [(23, True), (24, False), (25, False), (40, False)])
def test_tyler_converges_only_if_under_half_the_rows_lie_in_half_the_dimensions(
    in_a_plane, exists, rotated, tol
):
    windows = heavy_windows(8, 48, 4)
    windows[:, :in_a_plane, 2:] = 0
    windows = windows @ heavy_windows(1, 4, 4)[0] if rotated else windows
    assert (rg.covariances(windows, centered=True, tol=tol).converged == exists).all()
    assert rg.covariances(windows, centered=True, ridge=0.01).converged.all()


@LOSSES
@pytest.mark.parametrize("n", [0, 1, 4, 5])
def test_too_few_rows_need_a_ridge(loss, n):
    windows = heavy_windows(2, n, 5)
    assert all("too few rows" in rg.covariances(windows, loss).failures[k] for k in range(2))
    assert (rg.covariances(windows, loss, ridge=0.1).converged == (n > 1)).all()


@LOSSES
@CENTERED
@pytest.mark.parametrize("ridge", [0.001, 0.05, 5])
@pytest.mark.parametrize(("n", "p"), [(2, 1), (9, 1), (2, 3), (30, 6), (31, 6), (6, 40)])
@pytest.mark.filterwarnings("ignore:.*axes are swapped")
def test_with_a_ridge_repeated_rows_always_leave_an_estimate(loss, centered, ridge, n, p):
    held, padded, lone, noisy = (heavy_windows(8, n, p, seed) for seed in range(4))
    held[:, n - n // 3 :], padded[:, n // 5 + 1 :], lone[:, 1:] = held[:, -1:], 0, lone[:, -1:]
    noisy[:, 1 + n // 4 :] = noisy[:, -1:] * (1 + 2.0**-52 * np.sign(noisy[:, 1 + n // 4 :]))
    windows = np.concatenate([held, padded, lone, noisy, np.clip(held, -0.2, 0.2)])
    windows = windows[np.ptp(windows, axis=1).any(axis=1)]
    assert rg.covariances(windows, loss, centered, ridge).failures == {}


@pytest.mark.parametrize(
    ("loss", "n", "p", "ridge"),
    [(rg.Huber(0.05), 61, 12, 0.05), (rg.StudentT(2), 3, 1, 0.05), (rg.StudentT(1), 4, 3, 1e-3)],
    ids=repr,
)
def test_a_ridge_leaves_an_estimate_where_the_cost_is_nearly_flat(loss, n, p, ridge):
    generator, windows = np.random.default_rng(0), heavy_windows(400, n, p)
    padded = windows * (np.arange(n) <= generator.integers(n, size=(400, 1)))[..., None]
    levels = windows + 30 * generator.integers(2, size=(400, n, 1))
    assert rg.covariances(np.concatenate([padded, levels]), loss, ridge=ridge).failures == {}


def test_nearly_every_window_of_four_rows_in_a_plane_reaches_tylers_equation():
    windows = np.random.default_rng(0).standard_normal((300, 4, 2))
    result = rg.covariances(windows)
    assert result.converged.mean() > 0.95
    for k in np.flatnonzero(result.converged):
        x, A = windows[k] - result.locations[k], result.matrices[k]
        assert rg.spd.distance(x.T / lengths(x, A) @ x / 2, A) < 1e-5


@LOSSES
@CENTERED
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_a_tolerance_below_rounding_still_gives_the_estimate(loss, centered, ridge):
    windows = heavy_windows(40, 12, 2)
    expected, endless = (rg.covariances(windows, loss, centered, ridge, tol) for tol in (1e-11, 0))
    assert rg.spd.distance(endless.matrices, expected.matrices).max() < 1e-8


@pytest.mark.parametrize("ridge", [0, 0.05])
@pytest.mark.parametrize(
    ("rate", "n", "p"), [(0.2, 200, 2), (0.5, 60, 2), (0.5, 5000, 2), (1, 61, 2), (0.5, 99, 4)]
)
def test_counts_keep_their_correlation(rate, n, p, ridge):
    counts = np.random.default_rng(0).poisson(rate, (100, n, p + 1))
    for windows, expected in (counts[..., 1:], 0), (counts[..., 1:] + counts[..., :1], 0.5):
        result = rg.covariances(windows, ridge=ridge)
        A = result.matrices
        assert result.converged.all()
        assert np.median(A[:, 0, 1] / np.sqrt(A[:, 0, 0] * A[:, 1, 1])) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("share", [0.1, 0.4, 0.7])
def test_padding_shrinks_tylers_matrix_by_its_share(share):
    X = np.random.default_rng(0).standard_normal((20_000, 3)) * [1, 2, 3]
    X[: int(share * len(X))] = 0
    assert rg.spd.distance(rg.covariances(X[None]).matrices[0], np.cov(X.T)) < 0.1


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize(("p", "share", "ridge"), [(1, 0.25, 0), (2, 0.2, 0), (4, 0.1, 0), (24, 0.25, 0.05)])
def test_a_burst_in_one_direction_does_not_drag_the_location(p, share, ridge, copies):
    windows = np.random.default_rng(0).standard_normal((8, 200, p))
    windows[:, : int(200 * share)] *= not copies
    windows[:, : int(200 * share)] += 1e6
    assert np.abs(rg.covariances(windows, ridge=ridge).locations).max() < 0.6


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.StudentT(0.5)], ids=repr)
def test_a_row_at_the_location_has_no_direction(loss):
    half = heavy_windows(8, 10, 3)
    around = np.concatenate([half, -half], axis=1)
    result = rg.covariances(np.concatenate([around, 0 * half[:, :1]], axis=1) + 0.1, loss).matrices
    ratios = np.linalg.eigvals(np.linalg.solve(result, rg.covariances(around, loss, centered=True).matrices))
    assert np.ptp(np.log(ratios.real), axis=1).max() < 1e-4


@pytest.mark.parametrize("p", [2, 6])
def test_a_mostly_zero_column_never_gets_a_collapsed_variance(p):
    generator = np.random.default_rng(0)
    windows, shares = generator.standard_normal((500, 100, p)), np.linspace(0.5, 2, 500) / p
    windows[..., 0] *= generator.random((500, 100)) < shares[:, None]
    result = rg.covariances(windows)
    assert result.converged[shares > 1.7 / p].all()
    assert (result.matrices[:, 0, 0] / shares)[result.converged].min() > 1e-4


def test_no_failure_advises_a_ridge_that_was_given():
    windows = heavy_windows(3, 20, 3)
    windows[0], windows[1, :, 2] = 7, windows[1, :, 0]
    failures = rg.covariances(windows, ridge=1e-30).failures | {
        2: rg.covariances(windows[:, :0], ridge=1).failures[2]
    }
    assert ["the same" in failures[0], "too small" in failures[1], "too few" in failures[2]] == [True] * 3
    assert not any("use a ridge" in reason for reason in failures.values())


@LOSSES
@CENTERED
@pytest.mark.parametrize(
    ("dtype", "offset"), [("f8", 0), ("f8", 1e9), ("f4", 0), ("f4", 1e3), ("f2", 0), ("f2", 9)]
)
def test_channels_that_sum_to_a_constant_are_singular_in_any_precision(loss, centered, dtype, offset):
    windows = np.random.default_rng(0).standard_normal((9, 100, 8)).astype(dtype)
    referenced = windows - windows.mean(axis=2, keepdims=True) + offset * (not centered)
    assert rg.covariances(windows + offset * (not centered), loss, centered).converged.all()
    for given in referenced, list(referenced):
        assert not rg.covariances(given, loss, centered).converged.any()
    assert rg.covariances(referenced, loss, centered, ridge=0.01).converged.all()


@LOSSES
def test_float32_is_singular_after_a_loud_reference_but_may_be_ill_conditioned(loss):
    windows = heavy_windows(9, 256, 8)
    loud = (windows + 50 * np.random.default_rng(1).standard_normal((9, 256, 1))).astype("f4")
    assert not rg.covariances(loud - loud.mean(axis=2, keepdims=True), loss).converged.any()
    assert rg.covariances((windows + 20 * loud[..., :1]).astype("f4"), loss).converged.all()


@LOSSES
@pytest.mark.parametrize("shape", [(300, 64, 4), (20, 64, 16), (2, 512, 64)])
def test_a_spread_of_sixteen_float32_steps_is_data(loss, shape):
    windows = np.random.default_rng(0).normal(size=shape).astype("f4") + np.float32(1e6)
    found, expected = rg.covariances(windows, loss), rg.covariances(windows.astype("f8") - 1e6, loss)
    assert rg.spd.distance(found.matrices, expected.matrices).max() < 1e-4


@LOSSES
@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize(("offset", "dtype"), [(8e6, "f4"), (1e15, "f8"), (1e15, "i8")])
@pytest.mark.parametrize("spread", [2, 8])
def test_integers_have_no_rounding(loss, ridge, offset, dtype, spread):
    counts = np.random.default_rng(0).integers(-spread, spread + 1, (50, 64, 4))
    found, expected = (rg.covariances(x, loss, ridge=ridge) for x in ((counts + offset).astype(dtype), counts))
    assert rg.spd.distance(found.matrices, expected.matrices).max() < 1e-4


@LOSSES
@pytest.mark.parametrize("n", [64, 3000])
@pytest.mark.parametrize(("offset", "low", "high"), [(1e6, 0.05, 2), (2**20, 0.05, 2), (0, 1e-14, 1e-11)])
def test_what_counts_as_rounding_depends_on_neither_row_order_nor_batch(loss, n, offset, low, high):
    windows = np.random.default_rng(0).normal(size=(100, n, 3))
    windows[..., 0] = offset + np.geomspace(low, high, 100)[:, None] * windows[..., 0]
    windows = windows.astype("f4")
    found = rg.covariances(windows, loss)
    assert found.converged[-1]
    assert not found.converged[0]
    assert_array_equal(rg.covariances(windows[:, ::-1], loss).converged, found.converged)
    mixed = np.random.default_rng(1).permutation(100)
    assert_array_equal(rg.covariances(windows[mixed], loss).matrices, found.matrices[mixed])


@pytest.mark.parametrize(("p", "offset"), [(3, 1e6), (8, 1e6), (32, 100), (64, 1e4)])
def test_a_reference_that_was_summed_on_an_offset_leaves_float32_singular(p, offset):
    trials = np.random.default_rng(0).normal(size=(10, p, 256)).astype("f4") + np.float32(offset)
    referenced = trials - trials.mean(axis=1, keepdims=True) + np.float32(offset)
    assert not rg.covariances(referenced.mT).converged.any()


def stuck_channels():
    generator = np.random.default_rng(0)
    band = butter(4, [8, 30], "band", fs=250, output="sos")
    yield sosfiltfilt(band, np.full(500, 2e-4)), "f8"
    yield sosfiltfilt(band, np.full(500, -7.1e-5)), "f4"
    yield np.fft.irfft(np.fft.rfft(np.full(500, 3.7e-3)) * (np.arange(251) > 8)), "f8"
    for dtype in "f8", "f4", "f2":
        yield 1000 * generator.dirichlet(np.ones(7), 500).astype(dtype).sum(axis=1), dtype


@LOSSES
@pytest.mark.parametrize(("channel", "dtype"), list(stuck_channels()))
@pytest.mark.parametrize("count", [1, 2])
def test_a_channel_that_holds_only_rounding_is_constant(loss, channel, dtype, count):
    windows = np.repeat(heavy_windows(1, 500, 6) * (1 if dtype == "f2" else 1e-5), 2, axis=0).astype(dtype)
    windows[0, :, :count], windows[1, :, :count] = channel[:, None], 0
    assert np.ptp(windows[0, :, 0]) > 0
    assert not rg.covariances(windows, loss).converged.any()
    assert rg.spd.distance(*rg.covariances(windows, loss, ridge=0.1).matrices) < 1e-9


@LOSSES
@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("units", [[1e-5, 1e-5, 1e-13], [1e-5, 1e4, 1e4], [1e-13, 1e-5, 1e4]])
def test_channels_may_have_their_own_units(loss, ridge, dtype, units):
    windows = heavy_windows(4, 500, 3) + 10
    plain, scaled = (
        rg.covariances(given, loss, ridge=ridge) for given in (windows, (windows * units).astype(dtype))
    )
    assert rg.spd.distance(scaled.matrices, plain.matrices * np.outer(units, units)).max() < 1e-4


@pytest.mark.parametrize(("loss", "ridge"), [(rg.Gaussian(), 0), (rg.Gaussian(), 0.1), (rg.Tyler(), 0.1)])
@pytest.mark.parametrize("units", [[4096, 1e-13, 1e-13], [1e20, 1, 1]], ids=["trigger", "fill value"])
def test_a_channel_of_rare_events_makes_no_other_look_stuck(loss, ridge, units):
    windows = heavy_windows(4, 200, 3)
    windows[..., 0] = np.arange(200) % 50 == 7
    plain, scaled = (rg.covariances(given, loss, ridge=ridge) for given in (windows, windows * units))
    assert rg.spd.distance(scaled.matrices, plain.matrices * np.outer(units, units)).max() < 1e-4


def test_a_result_that_was_pickled_without_a_ridge_or_pilots_still_serves():
    earlier = pickle.loads((Path(__file__).parent / "covariances.pickle").read_bytes())
    windows = heavy_windows(2, 20, 2)
    assert earlier.failures == {1: "it holds NaN or infinity"}
    assert_allclose(
        rg.covariances(windows, start=earlier).matrices, rg.covariances(windows).matrices, rtol=1e-4
    )


def test_a_window_that_runs_out_of_steps_keeps_its_last_estimate():
    result = rg.covariances(heavy_windows(1, 40, 3), max_iter=2)
    assert "max_iter" in result.failures[0]
    assert result.iterations[0] == 2
    assert np.linalg.eigvalsh(result.matrices[0])[0] > 0


@LOSSES
def test_a_start_saves_steps_and_leaves_the_answer(loss):
    windows = heavy_windows(10, 40, 3)
    windows[3, 0, 0], gap = np.nan, windows[3, 0, 0]
    earlier = rg.covariances(windows, loss, tol=1e-9)
    windows[3, 0, 0] = gap
    cold = rg.covariances(windows, loss, tol=1e-8)
    assert np.flatnonzero(rg.covariances(windows, loss, start=earlier).iterations).tolist() == [3]
    for start in earlier, earlier.matrices, np.diag([1e-6, 1, 1e6]):
        warm = rg.covariances(windows, loss, tol=1e-8, start=start)
        assert rg.spd.distance(warm.matrices, cold.matrices).max() < 1e-6


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.StudentT()], ids=repr)
@CENTERED
def test_a_start_hides_no_failure_and_survives_any_scale(loss, centered):
    windows = heavy_windows(4, 40, 3)
    earlier = rg.covariances(windows, loss, centered)
    windows[1, 5, 0], windows[2, :, 1] = np.inf, 1e-17 * windows[2, :, 1]
    cold, matching = rg.covariances(windows, loss, centered), np.ones((4, 3))
    matching[2, 1] = 1e-17
    for units in 1 + 0 * matching, matching, 1e150 * matching:
        scales = units[:, None] * units[:, :, None]
        pilots = None if earlier.pilots is None else earlier.pilots * scales
        start = replace(
            earlier, matrices=earlier.matrices * scales, locations=earlier.locations * units, pilots=pilots
        )
        warm = rg.covariances(windows, loss, centered, start=start)
        assert warm.failures == cold.failures
        assert list(warm.failures) == [1, 2]
        assert rg.spd.distance(warm.matrices[::3], cold.matrices[::3]).max() < 1e-4


def test_a_users_loss_runs_in_the_same_kernel():
    windows, own = heavy_windows(3, 30, 2), rg.CustomLoss(lambda q: 6 * np.log1p(q / 4), lambda q: 6 / (4 + q))
    assert_allclose(rg.covariances(windows, own).matrices, rg.covariances(windows, rg.StudentT(4)).matrices)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_overlapping_windows_are_not_copied_and_threads_change_no_bit(dtype, on_threads):
    view = sliding_window_view((100 * heavy_windows(1, 8000, 3)[0]).astype(dtype), 200, axis=0).mT
    expected = on_threads(1, lambda: rg.covariances(view[::-50].astype(np.float64, order="C")))
    tracemalloc.start()
    result = on_threads(2, lambda: rg.covariances(view))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * view.size / 8
    assert_array_equal(result.matrices[::-50], expected.matrices)


def test_the_result_is_a_frozen_value_even_for_no_windows():
    result = rg.covariances(heavy_windows(2, 9, 2).tolist())
    assert pickle.loads(pickle.dumps(result)) == result
    assert not any(array.flags.writeable for array in (result.matrices, result.locations, result.converged))
    assert rg.covariances(np.empty((0, 9, 2))).matrices.shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"windows": np.ones(9)}, "times, channels"),
        ({"windows": np.ones((1, 9, 0))}, "shape"),
        ({"windows": np.ones((1, 9, 513))}, "limit of 512"),
        ({"start": np.eye(2) + 0j}, "start is complex"),
        ({"ridge": "oas"}, "auto"),
        ({"ridge": [0.1, 0]}, "ridge must be positive"),
        ({"ridge": [0.1] * 3}, "leading shape"),
        ({"loss": "tyler"}, "loss"),
        ({"centered": "no"}, "centered"),
        ({"channels_first": "yes"}, "channels_first"),
        ({"start": np.ones((3, 1, 1)) * np.eye(2)}, "start must have shape"),
        ({"ridge": -1}, "ridge"),
        ({"tol": np.nan}, "tol"),
        ({"max_iter": 1.5}, "max_iter"),
        ({"start": np.eye(3)}, "start must have shape"),
        ({"start": [np.eye(2), -np.eye(2)]}, "matrix 1 of start"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        rg.covariances(**{"windows": heavy_windows(2, 9, 2), **arguments})


def test_a_result_stands_for_its_matrices():
    result = rg.covariances(np.random.default_rng(0).normal(size=(6, 30, 3)))
    assert (rg.spd.mean(result) == rg.spd.mean(result.matrices)).all()
