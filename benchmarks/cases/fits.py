"""Fits, through every interface."""

from functools import partial
from pkgutil import resolve_name

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis

import rgml_numba as rg
from benchmarks import data
from benchmarks.cases.case import family, large, middling, small
from benchmarks.tables import by_hand

TABLE = "{:,} × {:,}, {:,} classes"
PEERS = {
    "LDA": LinearDiscriminantAnalysis,
    "NCA": partial(NeighborhoodComponentsAnalysis, random_state=0),
    "LightGBM": lambda: resolve_name("lightgbm:LGBMClassifier")(verbose=-1, n_jobs=1, random_state=0),
    "one-hot encoding": by_hand,
}
CLASSICAL = (
    "Euclidean",
    "SCM",
    "GMML",
    "RCA",
    "LFDA",
    "ITML",
    "LSML",
    "MMC",
    "SDML",
    "SCML",
    "LMNN",
    "NCA",
    "MLKR",
)


def synthetic(n, p, count, dtype=np.float64):
    """Normal classes, each with a centre and spreads of its own."""
    rng, y = np.random.default_rng(0), np.arange(n) % count
    scales, centers = rng.lognormal(0, 0.3, (count, p)), rng.normal(size=(count, p))
    return (rng.standard_normal((n, p), dtype) * scales[y] + centers[y]).astype(dtype, copy=False), y


def student(n, p, count):
    X, y = synthetic(n, p, count)
    return X / np.sqrt(np.random.default_rng(1).chisquare(5, (n, 1)) / 5), y


def named(name):
    """A whole public table, as its peer needs it."""
    if name == "Banking77":
        return data.banking77()[0]
    if name == "Adult":
        frame = pd.read_csv(data.DATA_DIR / "large" / "adult.csv")
        y = pd.factorize(frame.pop("income"))[0]
        return by_hand().fit_transform(frame), y
    X, y = data.load(name.lower())
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def half(name):
    return data.halves(name.lower())[0]


def mixed(n):
    frame, y = data.mixed_table(n)
    return frame.drop(columns="day"), y


def fits(work, method, peer, layout, table, *sizes):
    """`method(y)` is fitted to `table(*size)`."""

    def make(fit, *size):
        X, y = table(*size)
        return partial(fit, method(y), X, y), partial(PEERS[peer]().fit, X, y)

    return family("fit", peer, layout, make, *sizes, work=work)


def default(name):
    return lambda y: getattr(rg, name)()


def with_the_papers_pairs(loss, y):
    return rg.RGML(getattr(rg, loss)(), n_pairs=75 * int(y.max() + 1) * int(y.max()))


def rgml_fits():
    def halves(letters="", **goals):
        sizes = [small(name, goal=goals.get(name), tables="small") for name in ("Iris", "Wine", "Vehicle")]
        return "LDA", "{}'s training half", half, *sizes, middling("Letters", tables=f"small {letters}")

    tyler = partial(fits, "Tyler fit", default("RGML"))
    for loss in "Gaussian", "Tyler":
        yield from fits(f"{loss} fit, the paper's pairs", partial(with_the_papers_pairs, loss), *halves())
    yield from fits("Gaussian fit", lambda y: rg.RGML(rg.Gaussian()), *halves(Iris=0.1))
    yield from tyler(*halves("threads", Vehicle=0.6))
    yield from tyler("LDA", "{}", named, large("Banking77", goal=10))
    yield from tyler(
        "LDA",
        TABLE,
        synthetic,
        *(small(1000, p, 10) for p in (8, 19, 21, 32, 33)),
        *(middling(2000, p, 10) for p in (55, 56)),
        middling(2000, 64, 10, goal=2),
        middling(5000, 127, 10),
        middling(5000, 128, 10, goal=2.5, tables="threads"),
        large(5000, 256, 10, goal=5),
        large(300, 300, 3, goal=8),
    )
    long = middling(20_000, 16, 2), middling(200_000, 16, 2, goal=0.5)
    yield from tyler(
        "LDA", f"Student-t, {TABLE}", student, *long, large(2_000_000, 16, 2, goal=0.5, tables="threads")
    )
    shapes = (2_000_000, 32, 10), (100_000, 32, 2000), (5000, 512, 4)
    sizes = small(500, 8, 3), *(large(*shape, tables="large") for shape in shapes)
    yield from tyler("LDA", f"float32, {TABLE}", partial(synthetic, dtype=np.float32), *sizes)
    sizes = small(1000), middling(10_000), middling(100_000), large(1_000_000, tables="large")
    yield from tyler("one-hot encoding", "a mixed frame of {:,} × 5", mixed, *sizes)


def other_fits():
    for name in (*CLASSICAL, "Auto", "LocalRGML", "NoiseAware", "DeepHead"):
        sizes = [small(300, 8, 3), middling(3000, 8, 3), large(3000, 64, 10)]
        sizes += [large(30_000, 16, 10, tables="large")] if name == "NCA" else []
        peer = "LightGBM" if name == "NoiseAware" else "LDA"
        yield from fits(f"`{name}` fit", default(name), peer, TABLE, synthetic, *sizes)
    for name in "RGML", "LocalRGML":
        sizes = middling(20), middling(200), large(2000)
        layout, table = "{:,} classes of 10 × 12", lambda count: synthetic(10 * count, 12, count)
        yield from fits(f"`{name}` fit", default(name), "LDA", layout, table, *sizes)
    for name, peer, size in (
        ("Auto", "NCA", middling("Vehicle", tables="large")),
        ("Auto", "LDA", large("Banking77", tables="large")),
        ("NoiseAware", "LightGBM", middling("Vehicle", tables="large")),
        ("NoiseAware", "LightGBM", large("Adult", tables="large")),
    ):
        yield from fits(f"`{name}` fit", default(name), peer, "{}", named, size)


def estimator(method, *arguments):
    def make(kind, *size):
        X, y = synthetic(*size)
        return partial(kind(*map(method, arguments)).fit, X, y), partial(rg.fit, method(y), X, y)

    return make


def fit_many(function, count):
    X, y = half("Vehicle")
    subsets = np.random.default_rng(0).integers(len(X), size=(count, len(X)))
    return partial(function, rg.RGML(), X, y, subsets), lambda: [rg.fit(rg.RGML(), X[s], y[s]) for s in subsets]


def fit_path(function, *size):
    (X, y), lams = synthetic(*size), np.geomspace(0.01, 1, 5)
    return partial(function, rg.RGML(), X, y, lams), lambda: [rg.fit(rg.RGML(lam=lam), X, y) for lam in lams]


def cases():
    yield from rgml_fits()
    yield from other_fits()
    sizes = middling(1500, 4, 3), large(15_000, 16, 3)
    for name, method, arguments, goal in (
        ("estimators.RGMLTransformer", "RGML", (), 2),
        ("estimators.MetricTransformer", "RGML", (None,), None),
        ("estimators.RGMLClassifier", "NoiseAware", (), None),
        ("metric_learn.Covariance", "SCM", (), None),
        ("metric_learn.LFDA", "LFDA", (), None),
    ):
        make, work = estimator(default(method), *arguments), f"`{name.partition('.')[2]}.fit`"
        yield from family(name, "`rg.fit`", TABLE, make, small(150, 4, 3, goal=goal), *sizes, work=work)
    layout, sizes = "{:,} bootstraps of Vehicle", (small(4), middling(40), large(400, tables="threads"))
    yield from family("fit_many", "a loop of fits", layout, fit_many, *sizes)
    sizes = small(300, 8, 3), middling(3000, 8, 3), large(3000, 64, 10)
    yield from family("fit_path", "a loop of fits", TABLE, fit_path, *sizes)
