"""How close and how costly the certificates of default fits are: `python -m benchmarks.certificates`."""

from functools import partial

from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import interleaved, print_table


def rows():
    for name in ("iris", "wine", "vehicle")[: 3 if data.DATA_DIR.is_dir() else 2]:
        X, y = data.load(name)
        for loss in (rg.Gaussian(), rg.Tyler()):
            metric, close = (rg.fit(rg.RGML(loss, tol=tol), X, y) for tol in (1e-6, 1e-12))
            M = rg.SPDProduct(X.shape[1], len(metric.classes))
            distance = rg.distance(M, metric.solution.point, close.solution.point)
            certify = partial(rg.certify, metric, X, y)
            seconds = interleaved({"fit": partial(rg.fit, metric.method, X, y), "certify": certify}, 5)
            ratio = seconds["certify"] / seconds["fit"]
            yield name.title(), type(loss).__name__, f"{certify().bound:.2e}", f"{distance:.2e}", f"{ratio:.0f}"


def main() -> None:
    with threadpool_limits(1):
        print_table(["data", "loss", "bound", "distance", "time"], rows())


if __name__ == "__main__":
    main()
