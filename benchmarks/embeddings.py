"""Retrieval and classification of Banking77's embeddings: python -m benchmarks.embeddings"""

import time

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import rgml_numba as rg
from benchmarks import data
from benchmarks.classifier import show
from rgml_numba.estimators import RGMLClassifier
from rgml_numba.evaluation import knn_error, mislabel, retrieval, split_classes


def raw(X, y, X_test, y_test):
    return {"MAP@R": retrieval(X_test, y_test).map_at_r, "error": knn_error(X_test, y_test, X, y)}


def all_classes(X, y, X_test, y_test, rate):
    noisy = mislabel(y, rate)
    logistic = LogisticRegression(C=30, max_iter=300).fit(X, noisy)
    start = time.perf_counter()
    model = RGMLClassifier(random_state=0).fit(X, noisy)
    print(f"RGMLClassifier with {rate:.0%} wrong labels: {time.perf_counter() - start:.0f} s", flush=True)
    return {
        "raw embeddings, 5-NN": raw(X, noisy, X_test, y_test),
        "logistic regression": {"error": 1 - logistic.score(X_test, y_test)},
        "RGMLClassifier": {
            "MAP@R": retrieval(model.transform(X_test), y_test).map_at_r,
            "error": 1 - model.score(X_test, y_test),
            "estimated noise": model.noise_rate_,
            "AP": average_precision_score(noisy != y, -model.label_trust_) if rate else np.nan,
        },
    }


def unseen_classes(X, y, X_test, y_test):
    seen = split_classes(y).train
    unseen = ~np.isin(y_test, y[seen])
    models = {
        "raw embeddings": rg.fit(rg.Euclidean(), X),
        "RGMLClassifier": RGMLClassifier(random_state=0).fit(X[seen], y[seen]).model_,
    }
    return {
        name: {
            f"MAP@R, {kind} classes": retrieval(rg.transform(model, X_test[rows]), y_test[rows]).map_at_r
            for kind, rows in (("seen", ~unseen), ("unseen", unseen))
        }
        for name, model in models.items()
    }


if __name__ == "__main__":
    train, test = data.banking77()
    by_rate = {f"{rate:.0%}": pd.DataFrame(all_classes(*train, *test, rate)).T for rate in (0.0, 0.2)}
    show(100 * pd.concat(by_rate, names=["wrong", "method"]), "Banking77's test rows, in percent")
    halves = pd.DataFrame(unseen_classes(*train, *test)).T.rename_axis("method")
    show(100 * halves, "Trained on half of the classes, in percent")
