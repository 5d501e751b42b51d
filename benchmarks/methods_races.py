"""One problem for each classical method, posed alike to metric-learn and to this library."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

import rgml_numba as rg
from benchmarks import methods_costs as costs
from rgml_numba.core.values import Floats, Ints
from rgml_numba.metric_learn import Constraints

PAIRS = 900


class Race(NamedTuple):
    """Our method and its `y`, the options and `fit` arguments of metric-learn's class, and a map's cost."""

    method: Any
    y: Any
    options: dict[str, Any]
    data: tuple[Any, ...]
    cost: Callable[[Floats], float]
    columns: slice = slice(None)


def races(X: Floats, y: Ints) -> Iterator[Race]:
    """Both sides get the same pairs, triplets or chunks, and otherwise their default options."""
    similar, dissimilar = costs.draw_pairs(y, PAIRS)
    pairs, given = rg.Pairs(similar, dissimilar), {"X": X, "similar": similar, "dissimilar": dissimilar}
    signed = X[np.vstack([similar, dissimilar])], np.repeat([1, -1], PAIRS)

    k = min(7, X.shape[1] - 1)
    yield Race(rg.LFDA(2, k), y, {"n_components": 2}, (X, y), partial(costs.lfda, X=X, y=y, k=k))

    chunks = Constraints(y).chunks(len(y) // 5, 4, random_state=0)
    yield Race(rg.RCA(), rg.PartlyLabelled(chunks), {}, (X, chunks), partial(costs.rca, X=X, chunks=chunks))

    # Half of the largest weight on the pairs at which metric-learn's solver can start.
    balance = -0.5 / np.linalg.eigvalsh(costs.scatter(X, similar) - costs.scatter(X, dissimilar))[0]
    cost = partial(costs.sdml, **given, balance=balance, sparsity=0.01)
    yield Race(rg.SDML(balance=balance), pairs, {"balance_param": balance}, signed, cost)

    fours = np.hstack([similar, dissimilar])
    yield Race(rg.LSML(), rg.Quadruplets(fours), {}, (X[fours],), partial(costs.lsml, X=X, quadruplets=fours))

    threes = Constraints(y).generate_knntriplets(X, 3, 10)
    cost = partial(costs.scml, X=X, triplets=threes)
    yield Race(rg.SCML(), rg.Triplets(threes), {"random_state": 0}, (X[threes],), cost)

    # The first column is predicted from the others.
    others, values = X[:, 1:], X[:, 0]
    cost = partial(costs.mlkr, X=others, y=values)
    yield Race(rg.MLKR(), rg.Continuous(values), {}, (others, values), cost, columns=slice(1, None))

    bounds = np.percentile(pdist(X), (5, 95))
    yield Race(
        rg.ITML(bounds=bounds), pairs, {}, (*signed, bounds), partial(costs.itml, **given, bounds=bounds)
    )
    yield Race(rg.MMC(), pairs, {}, signed, partial(costs.mmc, **given))
    yield Race(rg.LMNN(n_neighbors=5), y, {"n_neighbors": 5}, (X, y), partial(costs.lmnn, X=X, y=y, k=5))
    yield Race(rg.NCA(), y, {}, (X, y), partial(costs.nca, X=X, y=y))
