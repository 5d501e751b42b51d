"""Retrieval among Banking77's embeddings by linear maps and learned heads: python -m benchmarks.embeddings"""

import numpy as np

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import print_table
from rgml_numba.evaluation import mislabel, retrieval, split_classes

DRAWS = 3
MAPS = {
    "raw embeddings": rg.Euclidean(),
    "`RGML()`": rg.RGML(),
    "`Auto()`": rg.Auto(),
    "`Auto(unseen_classes=True)`": rg.Auto(unseen_classes=True),
}
LOSSES = ("angular", "contrastive", "triplet", "proxy")
UNDER_THE_HEADS = rg.RGML(shrinkage=0.05, stretch=2, normalize=True, tol=1e-2)


def scores(X, y, X_test, y_test):
    """MAP@R among the test rows, in percent, of each map and then of each head."""
    start = rg.fit(UNDER_THE_HEADS, X, y)
    models = [rg.fit(method, X, y) for method in MAPS.values()]
    models += [rg.fit(rg.DeepHead(loss), X, y, start=start) for loss in LOSSES]
    return [100 * retrieval(rg.transform(model, X_test), y_test).map_at_r for model in models]


def on_unseen_classes(X, y, X_test, y_test, draw):
    rows = split_classes(y, seed=draw).train
    new = ~np.isin(y_test, y[rows])
    return scores(X[rows], y[rows], X_test[new], y_test[new])


if __name__ == "__main__":
    (X, y), test = data.banking77()
    unseen = np.mean([on_unseen_classes(X, y, *test, draw) for draw in range(DRAWS)], axis=0)
    figures = np.transpose([scores(X, y, *test), scores(X, mislabel(y, 0.2), *test), unseen])
    names = [*MAPS, *(f'`DeepHead("{loss}")`' for loss in LOSSES)]
    print_table(
        ["MAP@R, %", "clean labels", "20% wrong labels", "unseen classes"],
        ([name, *(f"{score:.1f}" for score in row)] for name, row in zip(names, figures, strict=True)),
    )
