"""Retrieval among Banking77's embeddings, on seen and on unseen classes: python -m benchmarks.embeddings"""

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data
from benchmarks.auto import timed
from benchmarks.timing import print_table
from rgml_numba.evaluation import knn_error, mislabel, retrieval, split_classes

DRAWS = 3


def map_at_r(model, X, y):
    return 100 * retrieval(rg.transform(model, X), y).map_at_r


def seen(X, y, X_test, y_test):
    by_hand = rg.Choice("pooled", shrinkage=0.01, n_components=76, normalize=True)
    for name, method, labels in (
        ("raw embeddings", rg.Euclidean(), y),
        ("`RGML()`", rg.RGML(), y),
        (str(by_hand), rg.Auto(chosen=by_hand), y),
        ("`Auto()`", rg.Auto(), y),
        ("`Auto()`, 20% wrong labels", rg.Auto(), mislabel(y, 0.2)),
    ):
        model, seconds = timed(rg.fit, method, X, labels)
        error = 100 * knn_error(rg.transform(model, X_test), y_test, rg.transform(model, X), labels)
        yield name, *(f"{figure:.1f}" for figure in (map_at_r(model, X_test, y_test), error, seconds))


def unseen(X, y, X_test, y_test):
    draws = [split_classes(y, seed=draw).train for draw in range(DRAWS)]
    for name, method in (
        ("raw embeddings", rg.Euclidean()),
        ("`Auto()`", rg.Auto()),
        ("`Auto(unseen_classes=True)`", rg.Auto(unseen_classes=True)),
    ):
        scores = [
            map_at_r(rg.fit(method, X[rows], y[rows]), X_test[new], y_test[new])
            for rows in draws
            for new in [~np.isin(y_test, y[rows])]
        ]
        yield name, *(f"{score:.1f}" for score in (*scores, np.mean(scores)))


if __name__ == "__main__":
    train, test = data.banking77()
    numba.set_num_threads(1)
    with threadpool_limits(1):
        for method in (rg.RGML(), rg.Auto()):  # compiles before anything is timed
            rg.fit(method, train[0][:1200, :130], train[1][:1200])
        print_table(["all 77 classes", "MAP@R", "5-NN error, %", "seconds"], seen(*train, *test))
        header = ["MAP@R on 38 unseen classes", *(f"draw {draw + 1}" for draw in range(DRAWS)), "mean"]
        print_table(header, unseen(*train, *test))
