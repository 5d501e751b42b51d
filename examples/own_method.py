"""A new method, which one registration makes work with the rest of the library.

pip install "rgml-numba[sklearn,dask,testing]"
python examples/own_method.py
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import dask.array as da
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import rgml_numba as rg
from rgml_numba import testing
from rgml_numba.estimators import MetricTransformer
from rgml_numba.evaluation import Protocol, compare


@rg.storable("example.fisher_scaling")
@dataclass(frozen=True)
class FisherScaling(rg.Method[rg.Metric]):
    """Standardise each feature within its classes, and lengthen it by how well it tells them apart."""

    power: float = 0.5
    needs_labels: ClassVar[bool] = True


@rg.fit.register
def _(
    method: FisherScaling,
    X: NDArray[Any],
    y: Any = None,
    *,
    seed: Any = 0,
    sample_weight: NDArray[np.float64] | None = None,
    start: Any = None,
) -> rg.Metric:
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    classes, codes = np.unique(y, return_inverse=True)
    members = (codes == np.arange(len(classes))[:, None]) * weights
    means, mean = members @ X / members.sum(axis=1, keepdims=True), np.average(X, axis=0, weights=weights)
    within = np.average((X - means[codes]) ** 2, axis=0, weights=weights)
    between = np.average((means[codes] - mean) ** 2, axis=0, weights=weights)
    scales = (between / within) ** (method.power / 2) / np.sqrt(within)
    return rg.Metric(np.diag(scales), mean, method=method, classes=tuple(classes.tolist()))


def main() -> None:
    X, y = load_wine(return_X_y=True)
    method = FisherScaling()
    metric = rg.fit(method, X, y)
    print(f"laws: {len(testing.check_method(method))} hold")

    bootstraps = np.random.default_rng(0).integers(len(X), size=(20, len(X)))
    fits = [fit for fit in rg.fit_many(method, X, y, bootstraps) if isinstance(fit, rg.Metric)]
    print(f"fit_many: {len(fits)} metrics")

    with TemporaryDirectory() as folder:
        rg.save(metric, path := Path(folder, "wine.rgml"))
        print(f"save and load: {rg.load(path, rg.Metric).method}")

    pipeline = make_pipeline(MetricTransformer(method), KNeighborsClassifier())
    print(f"scikit-learn: accuracy {cross_val_score(pipeline, X, y).mean():.3f}")

    for score in compare({"Euclidean": rg.Euclidean(), "Fisher": method}, X, y, Protocol((0.1,), splits=5)):
        print(f"{score.method}: error {score.mean:.3f}")

    rows = da.from_array(X, chunks=(50, -1))
    lazy: Any = rg.transform(rg.fit(method, rows, da.from_array(y, chunks=50)), rows)
    print(f"Dask: same result {np.allclose(lazy.compute(), rg.transform(metric, X))}")


if __name__ == "__main__":
    main()
