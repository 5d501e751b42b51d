"""What a fitted model is asked for."""

from functools import partial
from pkgutil import resolve_name

import numpy as np
from sklearn.neighbors import KDTree, NearestNeighbors

import rgml_numba as rg
from benchmarks.cases.case import family, large, middling, small
from benchmarks.cases.fits import PEERS, mixed, synthetic
from benchmarks.tables import by_hand

ROWS, SEARCH = "{:,} × {}", "{1:,} in {0:,} × {2}, k = {3:,}"
LENGTHS = small(1, 20), small(1000, 20), middling(10_000, 20), middling(100_000, 20), large(10_000, 256)


def model_and_rows(n, p, method="RGML"):
    model = rg.fit(getattr(rg, method)(), *synthetic(max(300, 3 * p), p, 3))
    return model, synthetic(n, p, 3)[0]


def transform(function, n, p):
    model, X = model_and_rows(n, p)
    return partial(function, model, X), partial(np.matmul, X, model.components.T)


def transform_locally(function, count):
    X, y = synthetic(10 * count, 12, count)
    return [partial(function, rg.fit(method, X, y), X) for method in (rg.LocalRGML(), rg.RGML())]


def transform_by_estimator(kind, n, p):
    estimator, X = kind().fit(*synthetic(3 * max(p, 100), p, 3)), synthetic(n, p, 3)[0]
    return partial(estimator.transform, X), partial(rg.transform, estimator.metric_, X)


def read_frame(function, n, as_record=False):
    frame, y = mixed(max(n, 1000))
    rows = frame[:n].to_dict("records")[0] if as_record else frame[:n]
    return partial(function, rg.fit(rg.RGML(), frame, y), rows), partial(
        by_hand().fit(frame).transform, frame[:n]
    )


def pair_distance(function, n, p):
    model, X = model_and_rows(2 * n, p)
    return partial(function, model, X[:n], X[n:]), lambda: np.linalg.norm(
        (X[:n] - X[n:]) @ model.components.T, axis=1
    )


def search(peer):
    """The peer gets rows that are mapped already."""

    def make(function, n, n_queries, p, k):
        model, X = model_and_rows(n + n_queries, p)
        Z = rg.transform(model, X)
        return partial(function, model, X[n:], X[:n], k), partial(peer, Z[n:], Z[:n], k)

    return make


def by_tree(queries, reference, k):
    return KDTree(reference).query(queries, k)


def by_brute_force(queries, reference, k):
    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(reference).kneighbors(queries)


def flat_index(Z):
    index = resolve_name("faiss:IndexFlatL2")(Z.shape[1])
    index.add(Z)
    return index


def build_index(function, n, p):
    model, X = model_and_rows(n, p)
    return partial(function, model, X), lambda: flat_index(rg.transform(model, X))


def query_index(function, n, n_queries, p, k):
    model, X = model_and_rows(n + n_queries, p)
    Z = rg.transform(model, X).astype(np.float32)
    return partial(function, rg.index(model, X[:n]), X[n:], k=k), partial(flat_index(Z[:n]).search, Z[n:], k)


def predict(function, n, p):
    (model, X), peer = model_and_rows(n, p, "NoiseAware"), PEERS["LightGBM"]().fit(*synthetic(300, p, 3))
    return partial(function, model, X), partial(peer.predict_proba, X)


def cases():
    yield from family("transform", "one `matmul`", ROWS, transform, *LENGTHS, large(1_000_000, 20, goal=1))
    sizes = middling(20), middling(200), large(2000)
    layout, work = "{:,} classes of 10 × 12", "`transform` of a `LocalMetric`"
    yield from family("transform", "a `Metric`'s", layout, transform_locally, *sizes, work=work)
    name, work = "estimators.RGMLTransformer", "`RGMLTransformer.transform`"
    yield from family(name, "`rg.transform`", ROWS, transform_by_estimator, *LENGTHS, work=work)
    peer, sizes = "a `ColumnTransformer`", (small(1), small(1000), middling(10_000), large(100_000))
    for name in "transform", "encode":
        yield from family(name, peer, "a mixed frame of {:,} × 5", read_frame, *sizes)
    make = partial(read_frame, as_record=True)
    yield from family("transform", peer, "one mixed record, as a dict", make, small(1, goal=0.03))
    yield from family("pair_distance", "NumPy", ROWS, pair_distance, *LENGTHS)

    sizes = small(2000, 200, 3, 10), *(middling(20_000, 2000, p, 10) for p in (3, 8))
    sizes += tuple(large(200_000, 20_000, p, 10, goal=1) for p in (3, 4))
    yield from family("neighbors", "scikit-learn's KD-tree", SEARCH, search(by_tree), *sizes)
    sizes = small(1000, 500, 20, 10), middling(10_000, 500, 20, 10), large(100_000, 500, 20, 10)
    brute = "neighbors", "scikit-learn's brute force"
    yield from family(*brute, SEARCH, search(by_brute_force), *sizes, large(10_000, 2000, 256, 10))
    make = lambda function, k: search(by_brute_force)(function, 50_000, 200, 20, k)  # noqa: E731
    yield from family(
        *brute, "200 in 50,000 × 20, k = {:,}", make, middling(100), middling(1000), large(10_000)
    )
    sizes = small(10_000, 1, 20, 10), middling(100_000, 1, 20, 10, goal=1), large(100_000, 100, 128, 10)
    yield from family(
        "neighbors", "faiss's flat index", SEARCH, query_index, *sizes, work="`neighbors` in an `index`"
    )
    yield from family("index", "faiss's flat index", ROWS, build_index, *LENGTHS[1:], middling(100_000, 3))
    for name in "predict", "predict_proba":
        yield from family(name, "LightGBM", ROWS, predict, *LENGTHS[:3], large(100_000, 20))
