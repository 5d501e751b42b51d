import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import average_precision_score

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.classifier import crossfit, fitting
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.evaluation import Protocol, compare, knn_error, mislabel, retrieval


def fit(X, y, **options):
    return rg.fit(rg.NoiseAware(), X, y, **options)


def error(model, X, y):
    return np.mean(rg.predict(model, X) != y)


@pytest.fixture(scope="module")
def wine():
    X, y = load("wine")
    noisy = mislabel(y, 0.2, 0)
    return X, y, noisy, fit(X, noisy)


@pytest.mark.parametrize(
    ("name", "rate", "most"),
    [
        ("iris", 0.3, 0.07),
        ("wine", 0.0, 0.03),
        ("wine", 0.3, 0.06),
        ("vehicle", 0.0, 0.18),
        ("vehicle", 0.15, 0.21),
    ],
)
def test_error_stays_low_under_wrong_labels(halves, name, rate, most):
    errors = []
    for split in range(3):
        (X, y), test = halves(name, split)
        errors.append(error(fit(X, mislabel(y, rate, split)), *test))
    assert np.mean(errors) <= most


def test_the_audit_finds_and_mends_wrong_labels(wine):
    _, y, noisy, model = wine
    assert average_precision_score(noisy != y, -model.label_trust) > 0.97
    assert model.noise_rate == pytest.approx(0.2, abs=0.04)
    assert np.mean(model.suggested_labels != y) < 0.04
    assert np.array_equal(model.suggested_labels == noisy, model.label_trust > 0.5)


def test_a_whole_weight_is_the_same_as_so_many_copies(wine):
    X, _, noisy, _ = wine
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    weighted, copied = fit(X, noisy, sample_weight=weights), fit(X.repeat(weights, 0), noisy.repeat(weights))
    assert rg.predict_proba(weighted, X) == pytest.approx(rg.predict_proba(copied, X))
    assert weighted.set_aside.rows == tuple(np.flatnonzero(weights == 0))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(12, 30), (150, 8)])
def test_rounding_is_not_magnified(shape, seed):
    """Whatever kernels BLAS has, they differ by no more than this."""
    rng = np.random.default_rng(seed)
    y = np.arange(shape[0]) % 3
    X, y = rng.normal(size=shape) + 3 * np.eye(shape[1])[y], mislabel(y, 0.2, seed)
    first, second = fit(X, y), fit(np.nextafter(X, rng.normal(size=shape)), y)
    assert rg.predict_proba(second, X) == pytest.approx(rg.predict_proba(first, X), abs=1e-6)
    assert second.label_trust == pytest.approx(first.label_trust, abs=1e-6)


def test_a_rare_category_is_scaled_by_its_range_beside_float32_columns(wine):
    X, y, _, _ = wine
    table = np.c_[X, np.eye(3)[np.arange(len(y)).clip(4, 10) // 5]].astype(np.float32)
    assert fit(table, y).scaling.spreads[-3:] == pytest.approx(0.5)


def test_many_classes_of_two_rows():
    X, y = datasets.make_blobs(3 * 40, 16, centers=40, cluster_std=2, shuffle=False, random_state=0)
    new = np.arange(len(y)) % 3 == 0
    assert error(fit(X[~new], y[~new]), X[new], y[new]) <= 0.05


@pytest.mark.parametrize(("rule", "copies"), [(np.logical_and, 5), (np.logical_and, 30), (np.logical_xor, 30)])
def test_a_table_of_few_possible_rows_is_learned(rule, copies):
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]).repeat(copies, axis=0)
    assert error(fit(X, rule(*X.T)), X, rule(*X.T)) == 0


def test_weights_move_the_boundary():
    X, y = datasets.make_blobs([100, 100], centers=[[0], [1]], random_state=0)
    assert np.mean(rg.predict(fit(X, y, sample_weight=1 + 9 * y), X)) > 0.85


def test_the_metric_has_an_output_per_column_and_class_matrices(wine):
    X, _, _, model = wine
    assert rg.transform(model, X).shape == X.shape
    assert list(rg.class_metrics(model.metric)) == [0, 1, 2]


def test_many_tiny_classes():
    X, y = datasets.make_blobs(5 * 60, 16, centers=60, cluster_std=2, shuffle=False, random_state=0)
    new = np.arange(len(y)) % 5 == 0
    assert error(fit(X[~new], y[~new]), X[new], y[new]) < 0.02


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: {"classes": (0, 1, 2, 3)},
        lambda model: {"panel": model.panel[1:]},
        lambda model: {"panel": (model.blend, *model.panel[1:])},
        lambda model: {"suggested_codes": model.suggested_codes + 1},
        lambda model: {"label_trust": model.label_trust + 1},
        lambda model: {"scaling": replace(model.scaling, columns=model.scaling.columns + 1)},
    ],
)
def test_parts_that_do_not_fit_together_are_refused(wine, damage):
    with pytest.raises(ValueError, match="must"):
        replace(wine[-1], **damage(wine[-1]))


def test_transform_is_learned_from_the_trusted_labels(wine):
    X, y, noisy, model = wine
    plain = rg.transform(rg.fit(rg.RGML(), X, noisy), X)
    assert knn_error(rg.transform(model, X), y) < min(0.03, knn_error(plain, y))


def test_a_label_has_no_effect_on_the_evidence_about_its_own_row(wine):
    X, _, noisy, _ = wine
    cv = fitting._prepare(rg.NoiseAware(), LabelledRows(X, noisy, (0, 1, 2)), 0)[1]
    folds, given = cv.folds, cv.labels.given
    changed = replace(cv, labels=replace(cv.labels, given=np.where(folds == 0, (given + 1) % 3, given)))
    before, after = (crossfit.out_of_fold_evidence(each) for each in (cv, changed))
    assert np.array_equal(before[:, folds == 0], after[:, folds == 0])
    assert not np.allclose(before[:, folds == 1], after[:, folds == 1])


def test_random_labels_give_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 20)), rng.integers(3, size=300)
    assert rg.predict_proba(fit(X[:300], y), X[300:]).max(axis=1).mean() < 0.5


def test_probabilities_are_those_of_the_true_class_not_of_the_noisy_label():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    X = rng.normal(size=(3000, 2)) + 3 * np.outer(y - 0.5, [1, 0])
    probabilities = rg.predict_proba(fit(X, mislabel(y, 0.2, 0)), X)
    assert np.abs(probabilities[:, 1] - 1 / (1 + np.exp(-3 * X[:, 0]))).mean() < 0.03
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_classes_that_share_a_centre_are_told_apart():
    X, y = datasets.make_circles(600, noise=0.08, factor=0.5, random_state=0)
    assert error(fit(X[:300], mislabel(y[:300], 0.2, 0)), X[300:], y[300:]) < 0.03


@pytest.mark.parametrize("rate", [0.0, 0.15])
def test_a_small_class_is_not_explained_away(rate):
    X, y = datasets.make_blobs([500, 500, 24], centers=[[0, 0], [6, 0], [3, 4]], random_state=0)
    noisy = mislabel(y, rate, 0)
    model = fit(X, noisy)
    assert np.mean(model.suggested_labels[(y == 2) & (noisy == 2)] == 2) > 0.8
    assert error(model, X[y == 2], 2) < 0.25


def test_a_small_class_inside_a_large_one_is_not_taken_for_its_noise():
    X, y = datasets.make_blobs([380, 20], centers=[[0, 0], [0.7, 0]], random_state=0)
    assert np.mean(fit(X, y).suggested_labels[y == 1] == 1) > 0.9


def test_noise_among_large_classes_does_not_erase_a_small_one():
    X, y = datasets.make_blobs([400, 400, 10], centers=[[0, 0], [8, 0], [1.5, 1.5]], random_state=0)
    noisy = np.r_[mislabel(y[y < 2], 0.2, 0), y[y == 2]]
    model = fit(np.r_[X[y < 2], X[y == 2]], noisy)
    assert np.mean(model.suggested_labels[-10:] == 2) > 0.7
    assert model.noise_rate == pytest.approx(0.2, abs=0.03)


def test_the_seed_decides_the_result(wine):
    X, _, noisy, model = wine
    assert fit(X, noisy) == model
    assert not np.array_equal(fit(X, noisy, seed=1).label_trust, model.label_trust)


def test_the_units_of_the_columns_do_not_matter(wine):
    X, _, noisy, model = wine
    moved = X * np.logspace(-9, 12, X.shape[1]) + np.logspace(-6, 15, X.shape[1])
    assert fit(moved, noisy).label_trust == pytest.approx(model.label_trust, abs=0.02)


def test_a_saved_or_pickled_model_predicts_the_same(wine, tmp_path):
    X, _, _, model = wine
    rg.save(model, tmp_path / "model")
    for copy in (rg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(rg.predict_proba(copy, X), rg.predict_proba(model, X))
        assert np.array_equal(rg.transform(copy, X), rg.transform(model, X))
        assert np.array_equal(copy.suggested_labels, model.suggested_labels)
        assert not copy.label_trust.flags.writeable


@pytest.mark.parametrize(
    "classes", [("a", "b", "c"), (1, "1", None), ((0, 1), (0, 2), (1, 1)), (0.5, 1.5, 2.5)]
)
def test_labels_come_back_as_they_went_in(classes):
    X, y = load("iris")
    model = fit(X, [classes[code] for code in y])
    assert rg.predict(model, X[[0, 60, 120]]).tolist() == list(classes)
    assert model.metric.classes == model.classes == classes


def test_columns_are_matched_by_name():
    frame, y = datasets.load_iris(return_X_y=True, as_frame=True)
    model, turned = fit(frame, y), frame.iloc[:, ::-1]
    assert model.feature_names == tuple(frame.columns)
    assert np.array_equal(rg.predict_proba(model, turned), rg.predict_proba(model, frame))
    assert np.array_equal(rg.transform(model, turned), rg.transform(model, frame))
    with pytest.raises(ValueError, match="lacks columns"):
        rg.predict(model, pd.DataFrame({"other": [1.0]}))


AWKWARD = {
    "constant and dependent columns": lambda X, y: (np.c_[X, np.ones(len(X)), X[:, 0], X[:, 1] - X[:, 2]], y),
    "one column": lambda X, y: (X[:, 3:], y),
    "the label as a column": lambda X, y: (np.c_[X, y], y),
    "duplicate rows": lambda X, y: (np.tile(X.round(), (3, 1)), np.tile(y, 3)),
    "a class of identical rows": lambda X, y: (np.where((y == 0)[:, None], X[0], X), y),
    "two rows a class": lambda X, y: (X[[0, 1, 50, 51]], y[[0, 1, 50, 51]]),
    "three rows": lambda X, y: (X[[0, 1, 100]], y[[0, 1, 100]]),
    "read-only float32 in Fortran order": lambda X, y: (
        np.broadcast_to(np.asfortranarray(X, "f4"), X.shape),
        y,
    ),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_tables_are_learned(kind):
    X, y = AWKWARD[kind](*load("iris"))
    model = fit(X, y)
    assert error(model, X, y) < 0.08
    assert np.isfinite(rg.transform(model, X)).all()


def test_more_columns_than_rows():
    X, y = datasets.make_blobs(120, 400, centers=3, cluster_std=15, random_state=0)
    noisy = mislabel(y[:60], 0.1, 0)
    model = fit(X[:60], noisy)
    assert error(model, X[60:], y[60:]) < 0.05
    assert average_precision_score(noisy != y[:60], -model.label_trust) > 0.9


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_tiny_class_apart_from_the_rest_is_kept(size):
    X, y = load("iris")
    tiny = np.random.default_rng(0).normal([9, 5, 1, 3], 0.1, (size, 4))
    model = fit(np.r_[X, tiny], np.r_[y, [3] * size])
    assert model.label_trust[-size:].min() > 0.5
    assert error(model, tiny, 3) == 0


@pytest.mark.parametrize("value", [999999, -1e100])
def test_wild_rows_are_set_aside(halves, value):
    (X, y), test = halves("wine")
    wild = np.where(np.arange(len(X))[:, None] < 3, value, X)
    model = fit(wild, y)
    assert model.set_aside.rows == (0, 1, 2)
    assert error(model, *test) <= error(fit(X, y), *test) + 0.025
    assert np.isfinite(rg.predict_proba(model, wild)).all()


def test_a_sample_of_the_folds_keeps_a_small_class(monkeypatch):
    monkeypatch.setattr(crossfit, "MOST_TRAINING_ROWS", 200)
    X, y = datasets.make_blobs([1000, 1000, 8], centers=[[0, 0], [8, 0], [4, 8]], random_state=0)
    assert np.mean(fit(X, y).suggested_labels[y == 2] == 2) == 1


@pytest.mark.parametrize(
    ("work", "fewest"),
    [
        (lambda X, y, **more: rg.fit(rg.NoiseAware(), X, y, **more), 7),
        (lambda X, y, **more: rg.audit(rg.NoiseAware(), X, y, **more), 7),
        (lambda X, y, **more: rg.audit(rg.NoiseAware(), X, rg.Annotations(np.c_[y, y]), **more), 12),
        (lambda X, y, **more: rg.audit(fit(X[::2], y[::2]), X[1::2], y[1::2], **more), 1),
        (lambda X, y, **more: compare({"plain": rg.Euclidean()}, X, y, Protocol(splits=2), **more), 5),
        (retrieval, 1),
    ],
    ids=["fit", "audit", "annotators", "later batch", "compare", "retrieval"],
)
def test_progress_rises_to_one_total(work, fewest):
    calls = []
    work(*load("iris"), progress=lambda *call: calls.append(call))
    done, totals = zip(*calls, strict=True)
    assert len(done) >= fewest
    assert (list(done), set(totals)) == (sorted(set(done)), {done[-1]})
    with pytest.raises(ValueError, match="progress must be a function"):
        work(*load("iris"), progress=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: fit(X, 0 * y), "only one class"),
        (lambda X, y: fit(X, np.arange(len(X))), "every class has a single row"),
        (lambda X, y: fit(0 * X, y), "constant"),
        (lambda X, y: fit(np.where(X == 7.9, np.nan, X), y), "NaN at row 131, column 0"),
        (lambda X, y: fit(X, y[1:]), "lengths must match"),
        (lambda X, y: fit(X, None), "one label per row"),
        (lambda X, y: fit(np.zeros((60_000, 1)), np.arange(60_000) // 2), "GiB"),
        (lambda X, y: rg.NoiseAware(folds=1), "folds"),
        (lambda X, y: rg.predict(rg.fit(rg.Euclidean(), X, y), X), "NoiseAware"),
        (lambda X, y: rg.predict(fit(X, y), X[:, :3]), "3 columns"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*load("iris"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("levels", "columns"), [(3, 2), (5, 1)])
@pytest.mark.parametrize("rule", [lambda sums: sums % 3, lambda sums: sums * 3 // 5])
def test_a_table_of_a_few_common_values_is_learned_and_believed(levels, columns, rule, seed):
    X = np.random.default_rng(seed).integers(levels, size=(400, columns))
    model = fit(X, y := rule(X.sum(axis=1)))
    assert error(model, X, y) == 0
    assert model.label_trust.min() > 0.5
