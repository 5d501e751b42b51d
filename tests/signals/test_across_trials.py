"""`covariances` with a positive `lam`, held to the paper's equations as NumPy computes them."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.special import chdtri

import rgml_numba as rg
from benchmarks import trials
from rgml_numba import spd
from rgml_numba.signals import pooling

LOSSES = [rg.Gaussian(), rg.Tyler(), rg.StudentT(3.0), rg.Huber()]
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def recording(count=30, n=14, p=5, spread=0.2, seed=0):
    rng = np.random.default_rng(seed)
    own = np.eye(p) + spread * rng.standard_normal((count, p, p))
    return rng.standard_t(6, (count, n, p)) @ own @ (rng.standard_normal((p, p)) + 2 * np.eye(p))


def apart(A, B):
    return np.max(spd.distance(A, B))


def gradients(windows, result, loss, ridge=0.0, centered=True):
    """The norms of eq. 10's gradient for each window, and of eq. 11's."""
    p, norms, pulls = windows.shape[2], [], []
    lower = np.linalg.inv(np.linalg.cholesky(result.center))
    free = lambda M: M - loss.scale_invariant * np.trace(M) / p * np.eye(p)  # noqa: E731
    for window, location, A in zip(windows, result.locations, result.matrices, strict=True):
        middle = np.quantile(window, 0.5, axis=0, method="lower")
        deviations = np.abs(window if centered else window - middle)
        T = np.array([np.quantile(d[d > 0], 0.5, method="lower") for d in deviations.T]) ** 2
        x = window - location
        outer = (x[:, :, None] * x[:, None] + ridge / p * (x * x / T).sum(1)[:, None, None] * np.diag(T)) / (
            1 + ridge
        )
        own = np.linalg.inv(np.linalg.cholesky(A))
        outer = own @ outer @ own.T
        S = np.mean(loss.slope(outer.trace(0, 1, 2), p)[:, None, None] * outer, axis=0)
        norms.append(
            np.linalg.norm(free(np.eye(p) - S - 2 * result.lam * rg.linalg.logm(own @ result.center @ own.T)))
        )
        pulls.append(rg.linalg.logm(lower @ A @ lower.T))
    return np.array(norms), np.linalg.norm(free(np.mean(pulls, axis=0)))


@each_loss
@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize(("n", "ridge"), [(15, 0.0), (15, 0.2), (3, 0.0), (3, 0.1), (61, 0.05)])
def test_the_gradient_vanishes_and_a_refit_about_the_centre_agrees(loss, centered, n, ridge):
    windows = recording(n=n) + (not centered) * 7.0
    result = rg.covariances(windows, loss, centered, ridge, lam=0.4)
    again = rg.covariances(windows, loss, centered, ridge, lam=result.lam, center=result.center)
    for found in result, again:
        assert found.converged.all()
        norms, of_center = gradients(windows, found, loss, ridge, centered)
        assert norms.max() < 2e-6
        assert of_center < 3e-6
    assert apart(result.matrices, again.matrices) < 1e-5


@each_loss
def test_it_is_the_problem_of_the_paper(loss):
    windows = recording(count=6)
    result = rg.covariances(windows, loss, centered=True, tol=1e-9, lam=0.1)
    point = rg.solve(rg.LBFGS(), rg.Problem(rg.differences(list(windows)), loss, lam=0.1), tol=1e-9).point
    found = np.concatenate([result.center[None], result.matrices])
    if loss.scale_invariant:
        found /= np.linalg.det(found)[:, None, None] ** (1 / 5)
    assert apart(found, point.matrices) < 1e-6


@each_loss
@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_a_vanishing_lam_gives_the_separate_estimates_with_their_scale(loss, centered, ridge):
    windows = recording(count=8, n=40)
    separate, pulled = (rg.covariances(windows, loss, centered, ridge, lam=lam) for lam in (0, 1e-7))
    assert pulled.converged.all()
    assert apart(separate.matrices, pulled.matrices) < 1e-4
    assert apart(spd.mean(separate.matrices), pulled.center) < 1e-4
    assert np.array_equal(separate.locations, pulled.locations)
    assert separate.center is None


def test_tylers_scales_are_pulled_as_variances_are_and_loud_windows_do_not_inflate_the_rest():
    windows, gains = recording(n=15), np.where(np.arange(30) % 5, 1.0, 1e6)[:, None, None]
    plain, loud = (rg.covariances(each, centered=True, lam=100.0) for each in (windows, gains * windows))
    growth = (np.linalg.det(loud.matrices) / np.linalg.det(plain.matrices)) ** (1 / 5)
    assert apart(plain.matrices * growth[:, None, None], loud.matrices) < 1e-5
    assert np.all(np.where(np.arange(30) % 5, growth < 1.6, growth > 1e9))
    q = np.einsum("kni,kij,knj->kn", windows, np.linalg.inv(plain.matrices), windows)
    t = np.log(np.linalg.det(plain.matrices) / np.linalg.det(plain.center)) / 5
    assert np.median(q, axis=1) / chdtri(5, 0.5) == pytest.approx(1 + 2 * 100.0 / 5**2 * t)


def test_under_tylers_loss_windows_keep_their_own_power():
    rng = np.random.default_rng(0)
    powers = np.sort(rng.lognormal(0, 1.4, 200))
    result = rg.covariances(rng.standard_normal((200, 8, 12)) * np.sqrt(powers)[:, None, None], lam="auto")
    ratios = result.matrices.trace(0, 1, 2) / 12 / powers
    assert 0.5 < np.median(ratios[:20]) < 1.6
    assert 0.5 < np.median(ratios[-20:]) < 1.6


@each_loss
def test_a_change_of_coordinates_carries_over(loss):
    windows, G = recording(), np.random.default_rng(1).standard_normal((5, 5)) * np.logspace(-9, 9, 5)
    one, other = (rg.covariances(each, loss, lam="auto") for each in (windows, (windows + 3) * G[0]))
    assert other.lam == pytest.approx(one.lam, rel=1e-3)
    other = rg.covariances((windows + 3) @ G, loss, lam=one.lam)
    assert apart(G.T @ one.matrices @ G, other.matrices) < 1e-3


@each_loss
@pytest.mark.parametrize("centered", [True, False])
def test_a_bad_window_is_named_and_changes_no_other(loss, centered):
    windows = recording()
    spoilt = np.insert(windows, [3, 3, 10, 20], windows[:4], axis=0)
    spoilt[3, 2, 1], spoilt[4, 0, 0], spoilt[12] = np.nan, np.inf, 0.0
    spoilt[23] *= 1e200
    clean, result = (rg.covariances(each, loss, centered, lam="auto") for each in (windows, spoilt))
    assert list(result.failures) == [3, 4, 12, 23]
    assert np.isnan(result.matrices[[3, 4, 12, 23]]).all()
    assert np.array_equal(result.matrices[result.converged], clean.matrices)
    assert result.lam == clean.lam


def test_a_window_that_ends_singular_has_no_say_in_the_centre():
    windows = recording(n=30)
    windows[4, :, 2] = windows[4, :, 1]
    result, rest = (
        rg.covariances(each, rg.Gaussian(), lam=0.005) for each in (windows, np.delete(windows, 4, 0))
    )
    assert list(result.failures) == [4]
    assert "lam" in result.failures[4]
    assert np.array_equal(result.center, rest.center)


@pytest.mark.parametrize("shape", [(0, 9, 3), (4, 0, 3), (4, 1, 3)])
def test_with_no_usable_window_there_is_no_centre(shape):
    result = rg.covariances(np.ones(shape), lam="auto")
    assert result.center is None
    assert len(result.failures) == shape[0]


@each_loss
def test_neither_order_nor_threads_change_a_bit(loss, on_threads):
    windows, order = recording(count=600, n=9), np.random.default_rng(2).permutation(600)
    result = on_threads(1, lambda: rg.covariances(windows, loss, lam="auto"))
    shuffled = on_threads(2, lambda: rg.covariances(windows[order], loss, lam="auto"))
    assert np.array_equal(result.matrices[order], shuffled.matrices)


@each_loss
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_about_a_given_centre_no_window_informs_another(loss, ridge):
    center, later = rg.covariances(recording(), loss, lam=0.5).center, recording(count=11, seed=5)
    later[6] *= np.logspace(-3, 3, 5)
    later[7] = np.nan
    whole = rg.covariances(later, loss, ridge=ridge, lam=0.5, center=center)
    assert list(whole.failures) == [7]
    assert np.array_equal(whole.center, center)
    for k in (0, 5, 10):
        assert np.array_equal(
            rg.covariances(later[k], loss, ridge=ridge, lam=0.5, center=center).matrices, whole.matrices[k]
        )


@each_loss
@pytest.mark.parametrize("fault", ["reference", "single", "dead channel", "nearly all", "few windows"])
def test_rank_deficient_recordings_get_regular_matrices(loss, fault):
    windows = recording(count=60, n=20) + 5
    faulty = windows - windows.mean(axis=2, keepdims=True)
    if fault == "single":
        faulty = faulty.astype(np.float32)
    elif fault == "dead channel":
        faulty = np.concatenate([windows[:, :, :4], np.full((60, 20, 1), 3.3)], axis=2)
    elif fault == "nearly all":
        faulty[7] = windows[7]
    elif fault == "few windows":
        faulty = windows[:2, :2]
    result = rg.covariances(faulty, loss, lam="auto")
    assert result.converged.all()
    again = rg.covariances(faulty, loss, lam=result.lam, center=result.center)
    assert apart(result.matrices, again.matrices) < 1e-5
    if loss == rg.Gaussian() and fault in ("reference", "single", "dead channel"):
        # The channel that says nothing changes no distance between windows.
        fewer = rg.covariances(faulty[:, :, :4], loss, lam=result.lam).matrices
        assert spd.distance(result.matrices[1:], result.matrices[0]) == pytest.approx(
            spd.distance(fewer[1:], fewer[0]), rel=1e-4
        )


@each_loss
@pytest.mark.parametrize("lam", [0.1, 3.0, "auto"])
@pytest.mark.parametrize("ordinary", [1, 4])
def test_a_centre_that_runs_away_is_found_in_the_span_of_most_windows(loss, lam, ordinary):
    for seed in range(6):
        windows = recording(count=60, n=20, seed=seed)
        windows[ordinary:] -= windows[ordinary:].mean(axis=2, keepdims=True) if seed % 2 else 0
        windows[ordinary:, :, 3] *= seed % 2
        assert rg.covariances(windows, loss, lam=lam).converged.all()


def test_rows_of_zeros_have_no_say_in_tylers_shape():
    windows = recording()
    padded = np.insert(windows, [0, 5, 5], 0.0, axis=1)
    plain, found = (rg.covariances(each, centered=True, lam=0.3) for each in (windows, padded))
    assert apart(plain.matrices * 14 / 17, found.matrices) < 1e-5


@each_loss
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_past_the_solvers_memory_the_answer_is_the_same(loss, ridge, monkeypatch):
    windows = recording(count=50)
    whole = rg.covariances(windows, loss, ridge=ridge, lam=0.2)
    monkeypatch.setattr(pooling, "MOST_BYTES", 30_000)
    in_runs = rg.covariances(windows, loss, ridge=ridge, lam=0.2)
    assert in_runs.converged.all()
    assert 0 < apart(whole.matrices, in_runs.matrices) < 1e-5
    assert apart(whole.center, in_runs.center) < 1e-5


def test_overlapping_windows_are_not_copied_whole(monkeypatch):
    signal = np.random.default_rng(0).standard_normal((4000, 2))
    windows = np.lib.stride_tricks.sliding_window_view(signal, 2000, axis=0).mT
    monkeypatch.setattr(pooling, "MOST_BYTES", 1 << 21)
    rg.covariances(windows[:200], rg.Gaussian(), lam=1.0)
    tracemalloc.start()
    result = rg.covariances(windows, rg.Gaussian(), lam=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.converged.all()
    assert peak < windows.nbytes / 3


@each_loss
def test_a_tolerance_that_cannot_be_reached_does_not_change_the_answer(loss):
    usual, strict = (rg.covariances(recording(count=6), loss, tol=tol, lam=0.5) for tol in (1e-6, 0))
    assert apart(usual.matrices, strict.matrices) < 1e-4


def test_running_out_of_steps_is_reported():
    result = rg.covariances(recording(), max_iter=2, lam=0.1)
    assert set(result.failures.values()) == {"it did not reach tol within max_iter steps"}
    assert np.isfinite(result.matrices).all()


def test_leading_axes_pickles_and_losses_of_ones_own():
    windows = recording(count=12)
    flat = rg.covariances(windows, rg.StudentT(4.0), centered=True, lam=0.3)
    own = rg.CustomLoss(lambda q: 9 * np.log1p(q / 4), lambda q: 9 / (4 + q))
    nested = rg.covariances(windows.reshape(3, 4, 14, 5).mT, own, centered=True, lam=0.3, channels_first=True)
    assert apart(nested.matrices, flat.matrices.reshape(3, 4, 5, 5)) < 1e-5
    assert pickle.loads(pickle.dumps(nested)) == nested


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": -1}, "lam must be at least 0"),
        ({"lam": "best"}, 'a number or "auto"'),
        ({"lam": np.nan}, "finite"),
        ({"center": np.eye(5)}, "needs the positive lam"),
        ({"center": np.eye(5), "lam": "auto"}, "needs the positive lam"),
        ({"center": np.eye(4), "lam": 1}, r"center must have shape \(5, 5\)"),
        ({"center": np.ones((5, 5)), "lam": 1}, "center is not positive definite"),
        ({"start": np.eye(4), "lam": 1}, "start must"),
        ({"loss": "tyler", "lam": 1}, "loss must"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rg.covariances(recording(), **options)


@each_loss
def test_auto_pulls_harder_the_more_alike_the_windows_are(loss):
    lams = [rg.covariances(recording(count=80, n=40, spread=s), loss, lam="auto").lam for s in (0, 0.1, 0.4)]
    assert lams[0] > 3 * lams[1] > 9 * lams[2]


@pytest.mark.parametrize("loss", LOSSES[:2], ids=repr)
@pytest.mark.parametrize(("n", "spread"), [(16, 0.2), (48, 0.12), (120, 0.15)])
def test_auto_is_near_the_best_lam_for_the_whole_window(loss, n, spread):
    rng = np.random.default_rng(0)
    own = np.eye(6) + spread * rng.standard_normal((200, 6, 6))
    windows = rng.standard_normal((200, n, 6)) @ own

    def divergence(lam):
        ratios = np.linalg.solve(rg.covariances(windows, loss, lam=lam).matrices, own.mT @ own)
        return np.mean(ratios.trace(0, 1, 2) - np.linalg.slogdet(ratios)[1]) - 6

    assert divergence("auto") < 1.08 * min(map(divergence, 2.0 ** np.arange(-5, 3)))


@pytest.mark.parametrize("loss", LOSSES[1:], ids=repr)
def test_heavy_tails_do_not_make_a_robust_loss_erase_the_windows_differences(loss):
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((100, 48, 8)) @ (np.eye(8) + 0.12 * rng.standard_normal((100, 8, 8)))
    heavy = normal / np.sqrt(rng.chisquare(3, (100, 48, 1)))
    assert rg.covariances(heavy, loss, lam="auto").lam < 2.5 * rg.covariances(normal, loss, lam="auto").lam


@each_loss
@pytest.mark.parametrize("where", [np.s_[-1], np.s_[-1, 3, 2]], ids=["window", "cell"])
def test_one_wild_window_does_not_choose_lam(loss, where):
    windows = recording(count=40)
    wild = np.concatenate([windows, windows[:1]])
    wild[where] *= 1e5
    assert rg.covariances(wild, loss, lam="auto").lam == pytest.approx(
        rg.covariances(windows, loss, lam="auto").lam, rel=0.1
    )


def test_auto_is_not_fooled_by_samples_that_repeat_their_neighbours():
    """Each window is a few cycles of three tones, whose amplitudes say nothing of the next window's."""
    rng = np.random.default_rng(0)
    phases = np.arange(24)[:, None] * [0.7, 1.2, 1.9]
    tones = np.concatenate([np.cos(phases), np.sin(phases)], axis=1)
    windows = tones @ rng.standard_normal((100, 6, 10)) + 0.01 * rng.standard_normal((100, 24, 10))
    assert rg.covariances(windows, rg.Gaussian(), centered=True, lam="auto").lam > 4


def complex_recording(count=12, n=9, p=3):
    parts = recording(count, n, 2 * p)
    return parts[..., :p] + 1j * parts[..., p:]


@each_loss
@pytest.mark.parametrize("n", [2, 9])
def test_complex_windows_solve_the_complex_problem(loss, n):
    windows, logm = complex_recording(n=n), rg.linalg.logm
    result = rg.covariances(windows, loss, centered=True, lam=0.4)
    root = np.linalg.inv(np.linalg.cholesky(result.matrices))
    z, free = (
        windows @ root.mT,
        lambda M: M - loss.scale_invariant * M.trace(0, -1, -2)[..., None, None] / 3 * np.eye(3),
    )
    S = (z.mT * loss.slope(2 * np.sum(np.abs(z) ** 2, axis=2), 6)[:, None]) @ z.conj() / n
    assert np.abs(free(np.eye(3) - S - 0.8 * logm(root @ result.center @ root.mT.conj()))).max() < 2e-6
    root = np.linalg.inv(np.linalg.cholesky(result.center))
    assert np.abs(free(logm(root @ result.matrices @ root.mT.conj()).mean(axis=0))).max() < 2e-6


@each_loss
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("ridge", [0.0, "auto"])
def test_every_kind_of_input_meets_the_separate_estimate_and_its_own_refit(loss, is_complex, centered, ridge):
    windows = complex_recording(n=30) if is_complex else recording(12, 30)
    windows[5, 0, 0] = np.nan
    separate, weak, auto = (
        rg.covariances(windows, loss, centered, ridge, lam=lam) for lam in (0, 1e-7, "auto")
    )
    good = np.arange(12) != 5
    assert weak.converged.tolist() == auto.converged.tolist() == good.tolist()
    assert apart(separate.matrices[good], weak.matrices[good]) < 1e-4
    assert np.array_equal(separate.ridge, auto.ridge, equal_nan=True)
    again = rg.covariances(windows[6:], loss, centered, ridge, lam=auto.lam, center=auto.center)
    assert apart(auto.matrices[6:], again.matrices) < 1e-5


def test_complex_windows_may_be_rank_deficient_or_absent():
    windows = complex_recording()
    assert rg.covariances(windows - windows.mean(axis=2, keepdims=True), lam="auto").converged.all()
    assert rg.covariances(windows[:0], lam=1).matrices.shape == (0, 3, 3)


@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)
@pytest.mark.parametrize(
    "title", ["SSVEP, 3 bands", "Muse SSVEP, 2 bands", "Muse P300", "Racket sports", "ERing"]
)
def test_auto_predicts_real_recordings_better_than_linear_shrinkage(shared, loss, title):
    name, bands, lengths = trials.RECORDINGS[title]
    windows, held_out = trials.cut(trials.trials_of(name, bands, most=100), lengths[1], middle=False)
    found = rg.covariances(windows, loss, lam="auto").matrices
    assert trials.scores(found, held_out)[0] < trials.best_peer(windows, held_out)[0]
