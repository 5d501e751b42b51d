"""How close the certificates of default fits are: python -m benchmarks.certificates"""

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import print_table


def rows():
    for name in ("iris", "wine", "vehicle")[: 3 if data.DATA_DIR.is_dir() else 2]:
        X, y = data.load(name)
        for loss in (rg.Gaussian(), rg.Tyler()):
            metric, close = (rg.fit(rg.RGML(loss, tol=tol), X, y) for tol in (1e-6, 1e-12))
            M = rg.SPDProduct(X.shape[1], len(metric.classes))
            distance = rg.distance(M, metric.solution.point, close.solution.point)
            yield name.title(), type(loss).__name__, f"{rg.certify(metric, X, y).bound:.2e}", f"{distance:.2e}"


if __name__ == "__main__":
    print_table(["data", "loss", "bound", "distance"], rows())
