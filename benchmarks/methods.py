"""The classical methods' 5-NN test error: python -m benchmarks.methods [--only METHOD ...] [--splits N]"""

import argparse

import numpy as np

import rgml_numba as rg
from benchmarks.data import halves
from benchmarks.timing import print_table
from rgml_numba.evaluation import knn_error, mislabel

TABLES = ("iris", "wine", "vehicle", "breast_cancer", "segmentation", "digits")
METHODS = "RGML Euclidean SCM GMML RCA LFDA ITML SDML LSML MMC LMNN SCML NCA MLKR"


def mean_error(method: object, name: str, rate: float, splits: int) -> float:
    errors = []
    for split in range(splits):
        (X, y), (X_test, y_test) = halves(name, split)
        y = mislabel(y, rate, split)
        metric = rg.fit(method, X, y, seed=split)
        errors.append(knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y))
    return 100 * float(np.mean(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=METHODS.split(), default=METHODS.split())
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()

    def cell(method: str, name: str) -> str:
        errors = (mean_error(getattr(rg, method)(), name, rate, options.splits) for rate in (0, 0.15))
        return "/".join(f"{error:.1f}" for error in errors)

    rows = ([method, *(cell(method, name) for name in TABLES)] for method in options.only)
    print_table(["method", *(name.replace("_", " ").title() for name in TABLES)], rows)


if __name__ == "__main__":
    main()
