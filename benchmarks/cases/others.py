"""Audits, scores, summaries, files, plots and laws."""

import pickle
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

import numpy as np
from sklearn import metrics
from sklearn.model_selection import GroupShuffleSplit, cross_val_predict, train_test_split
from sklearn.neighbors import NearestNeighbors

import rgml_numba as rg
from benchmarks.cases.case import family, large, middling, small
from benchmarks.cases.fits import PEERS, TABLE, synthetic
from benchmarks.cases.geometry import by_name

LENGTHS = small(500, 16, 5), middling(5000, 16, 5), large(50_000, 16, 5)
WIDTHS = small(500, 4, 5), middling(500, 32, 5), large(1000, 128, 5)


def fitted(X, y):
    return rg.fit(rg.RGML(), X, y)


def with_cleanlab(X, y):
    probabilities = cross_val_predict(PEERS["LightGBM"](), X, y, method="predict_proba")
    return resolve_name("cleanlab.filter:find_label_issues")(y, probabilities, n_jobs=1)


def neighbours_of(X, y, k=5):
    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors()


def first_column(X, y):
    return X[:, 0] ** 2, y == 0


def verify(X, y):
    distances, alike = first_column(X, y)
    return metrics.roc_auc_score(alike, -distances)


def compare(X, y):
    return {"RGML": rg.RGML()}, X, y, rg.evaluation.Protocol(noise=(0, 0.1), splits=2)


def plain(X, y):
    return X, y


def with_model(X, y):
    return fitted(X, y), X, y


# For each function: its arguments for a table, its peer's name, the peer on that table, and the sizes.
ON_TABLES = {
    "audit": (lambda X, y: (rg.NoiseAware(), X, y), "cleanlab with LightGBM", with_cleanlab, LENGTHS),
    "next_review": (lambda X, y: (rg.audit(rg.NoiseAware(), X, y), 50), "", None, LENGTHS),
    "summarize": (plain, "`rg.fit`", fitted, (*LENGTHS, large(500_000, 16, 5))),
    "merge": (lambda X, y: [rg.summarize(X, y, seed=s) for s in (0, 1)], "`rg.fit`", fitted, LENGTHS),
    "sample_differences": (plain, "`rg.fit`", fitted, LENGTHS),
    "differences": (lambda X, y: [np.split(X, 5)], "`rg.fit`", fitted, LENGTHS),
    "pooled_covariance": (plain, "`np.cov`", lambda X, y: np.cov(X.T), LENGTHS + WIDTHS),
    "feature_importance": (with_model, "`rg.fit`", fitted, LENGTHS + WIDTHS),
    "class_metrics": (lambda X, y: [fitted(X, y)], "`rg.fit`", fitted, WIDTHS),
    "mahalanobis_matrix": (lambda X, y: [fitted(X, y)], "", None, WIDTHS),
    "evaluation.compare": (compare, "", None, LENGTHS),
    "evaluation.knn_error": (plain, "scikit-learn's search", neighbours_of, LENGTHS),
    "evaluation.retrieval": (
        plain,
        "scikit-learn's search",
        lambda X, y: neighbours_of(X, y, len(X) // 5),
        LENGTHS[:2],
    ),
    "evaluation.verification": (plain, "", None, LENGTHS),
    "evaluation.verify_pairs": (first_column, "scikit-learn's AUC", verify, LENGTHS),
    "evaluation.mislabel": (lambda X, y: (y, 0.1), "", None, LENGTHS),
    "evaluation.split_rows": (
        lambda X, y: [y],
        "scikit-learn",
        lambda X, y: train_test_split(y, stratify=y),
        LENGTHS,
    ),
    "evaluation.split_classes": (
        lambda X, y: [y],
        "scikit-learn",
        lambda X, y: next(GroupShuffleSplit().split(y, y, y)),
        LENGTHS,
    ),
    "plots.plot_embedding": (with_model, "", None, LENGTHS),
    "plots.plot_fit": (with_model, "", None, LENGTHS),
    "plots.plot_features": (lambda X, y: (fitted(X, y), X), "", None, WIDTHS),
    "plots.plot_convergence": (lambda X, y: [{"RGML": fitted(X, y).solution}], "", None, WIDTHS[:1]),
    "plots.plot_noise": (lambda X, y: [rg.evaluation.compare(*compare(X, y))], "", None, WIDTHS[:1]),
}
# These take no data, so they have one size.
ONCE = (
    *(f"testing.check_{kind}" for kind in ("divergence", "loss", "manifold", "method")),
    *(f"testing.{strategy}" for strategy in ("points", "spd_matrices", "tangents")),
    "datasets.load_dataset",
    "storable",
)


def on_table(arguments, peer, function, *size):
    X, y = synthetic(*size)
    return partial(function, *arguments(X, y)), peer and partial(peer, X, y)


def once(function):
    values = {
        "divergence": rg.Riemannian(),
        "loss": rg.Tyler(),
        "method": rg.GMML(),
        "M": (M := rg.SPDProduct(3)),
    }
    return by_name(function, **values, x=rg.random_point(M), p=3, name="wine", tag="benchmarks.Unused"), None


def on_disk(function, *size):
    """The calls keep the folder alive."""
    model, folder = fitted(*synthetic(*size)), TemporaryDirectory()

    def path(name):
        return Path(folder.name, name)

    rg.save(model, path("ours"))
    path("theirs").write_bytes(pickle.dumps(model))
    if function is rg.load:
        return lambda: function(path("ours")), lambda: pickle.loads(path("theirs").read_bytes())
    return lambda: function(model, path("ours")), lambda: path("theirs").write_bytes(pickle.dumps(model))


def on_a_page(function, *size):
    """The page of an audit, or a review of a tenth of the rows. The call keeps the folder alive."""
    (X, y), folder = synthetic(*size), TemporaryDirectory()
    if function is rg.write_report:
        audit = rg.audit(rg.NoiseAware(), X, y)
        return lambda: function(audit, X, Path(folder.name, "audit.html")), None
    lines = "".join(f"{row},{y[row]},{X[row, 0]}\n" for row in range(0, len(y), 10))
    Path(folder.name, "review.csv").write_text(f"row,decision,column 0\n{lines}")
    return lambda: function(Path(folder.name, "review.csv"), X, y), None


def search_for_copies(_, n, p):
    """The audit's first step alone, where one row in a hundred is a near copy."""
    X = synthetic(n, p, 5)[0]
    X[: n // 100] = X[-n // 100 :] + 0.01 * X[: n // 100]
    return partial(resolve_name("rgml_numba.auditing.duplicates:duplicates_and_outliers"), X), None


def cases():
    for name, (arguments, against, peer, sizes) in ON_TABLES.items():
        yield from family(name, against, TABLE, partial(on_table, arguments, peer), *sizes)
    sizes = small(1500, 20), middling(15_000, 20), large(150_000, 20)
    yield from family("audit", "", "{:,} × {}", search_for_copies, *sizes, work="the audit's search for copies")
    for name in "save", "load":
        yield from family(name, "pickle", TABLE, on_disk, *WIDTHS)
    for name in "write_report", "read_review":
        yield from family(name, "", TABLE, on_a_page, *LENGTHS)
    for name in ONCE:
        yield from family(name, "", "", once, middling())
