"""The paper's experiments.

Collas, Breloy, Ginolhac, Ren and Ovarlez, Robust Geometric Metric Learning, arXiv:2202.11550.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats
from rgml_numba.covariance.losses import Gaussian, Tyler
from rgml_numba.data.boundary import fit
from rgml_numba.evaluation.protocol import Protocol, Score, compare
from rgml_numba.evaluation.splits import split_rows
from rgml_numba.methods.euclidean import Euclidean
from rgml_numba.methods.gmml import GMML
from rgml_numba.methods.itml import ITML
from rgml_numba.methods.lmnn import LMNN
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.solving import BlockDescent, GradientDescent
from rgml_numba.methods.scm import SCM
from rgml_numba.solvers.solution import Solution

DATASETS = ("wine", "vehicle", "iris")
NOISE = (0.0, 0.05, 0.1, 0.15)
TABLE_I = {
    "euclidean": ((30.12, 30.40, 31.40, 32.40), (38.27, 38.58, 39.46, 40.35), (3.93, 4.47, 5.31, 6.70)),
    "scm": ((10.03, 11.62, 13.70, 17.57), (23.59, 24.27, 25.24, 26.51), (12.57, 13.38, 14.93, 16.68)),
    "itml-identity": ((3.12, 4.15, 5.40, 7.74), (24.21, 23.91, 24.77, 26.03), (3.04, 4.47, 5.31, 6.70)),
    "itml-scm": ((2.45, 4.76, 6.71, 10.25), (23.86, 23.82, 24.89, 26.30), (3.05, 13.38, 14.92, 16.67)),
    "gmml": ((2.16, 3.58, 5.71, 9.86), (21.43, 22.49, 23.58, 25.11), (2.60, 5.61, 9.30, 12.62)),
    "lmnn": ((4.27, 6.47, 7.83, 9.86), (20.96, 24.23, 26.28, 28.89), (3.53, 9.59, 11.19, 12.22)),
    "rgml-gaussian": ((2.07, 2.93, 5.15, 9.20), (19.76, 21.19, 22.52, 24.21), (2.47, 5.10, 8.90, 12.73)),
    "rgml-tyler": ((2.12, 2.90, 4.51, 8.31), (19.90, 20.96, 22.11, 23.58), (2.48, 2.96, 4.65, 7.83)),
}
"""The paper's test errors in percent, by method, data set and noise rate."""

RGML_MARGIN, OTHER_MARGIN = 1.0, 1.5


@dataclass(frozen=True)
class Cell:
    """A measured error beside the paper's."""

    dataset: str
    score: Score

    @property
    def paper(self) -> float:
        """The paper's error, in percent."""
        return TABLE_I[self.score.method][DATASETS.index(self.dataset)][NOISE.index(self.score.noise)]

    @property
    def agrees(self) -> bool | None:
        """Whether every split was fitted and the error is within its margin or, for RGML's rivals, lower.

        None for ITML on noisy Iris, where the paper's figures are those of ITML's prior, with nothing learned.
        """
        method, excess = self.score.method, 100 * self.score.mean - self.paper
        if method.startswith("itml") and self.dataset == "iris" and self.score.noise > 0:
            return None
        close = abs(excess) <= RGML_MARGIN if method.startswith("rgml") else excess <= OTHER_MARGIN
        return close and not self.score.failures


def paper_methods(n_classes: int) -> dict[str, Any]:
    """The rows of Table I with the paper's settings: 75K(K−1) pairs, λ = 0.05 and no ridge."""
    n_pairs = 75 * n_classes * (n_classes - 1)
    return {
        "euclidean": Euclidean(),
        "scm": SCM(),
        "itml-identity": ITML(prior="identity", n_pairs=n_pairs),
        "itml-scm": ITML(prior="scm", n_pairs=n_pairs),
        "gmml": GMML(t=0, n_pairs=n_pairs),
        "lmnn": LMNN(n_neighbors=5),
        "rgml-gaussian": RGML(loss=Gaussian(), lam=0.05, ridge=0.0, n_pairs=n_pairs),
        "rgml-tyler": RGML(loss=Tyler(), lam=0.05, ridge=0.0, n_pairs=n_pairs),
    }


def table_one(
    dataset: str,
    X: Floats,
    y: NDArray[Any],
    methods: Sequence[str],
    splits: int,
    seed: int,
    progress: Progress = None,
) -> list[Cell]:
    """The cells of Table I for one of `DATASETS`. The paper has 200 splits, from seed 0."""
    known = paper_methods(len(set(y)))
    scores = compare(
        {name: known[name] for name in methods}, X, y, Protocol(NOISE, splits), seed=seed, progress=progress
    )
    return [Cell(dataset, score) for score in scores]


def figure_one(X: Floats, y: NDArray[Any], seed: int = 0) -> dict[str, Solution]:
    """Both losses solved by both solvers, on the same pairs from a training half of Wine."""
    train, methods = split_rows(y, seed=seed).train, paper_methods(len(set(y)))
    solvers = {"gradient descent": GradientDescent(), "block descent": BlockDescent()}
    return {
        f"{loss}, {name}": fit(
            replace(methods[f"rgml-{loss.lower()}"], solver=solver), X[train], y[train], seed=seed
        ).solution
        for loss in ("Gaussian", "Tyler")
        for name, solver in solvers.items()
    }
