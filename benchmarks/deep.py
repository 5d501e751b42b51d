"""The four learned heads beside RGML on Banking77, with clean labels and with 20% of them wrong.

Every head of a table starts from the same map, whose time is on a line of its own. In the last table the
training rows hold only half of the classes, and the test rows only the other half.
"""

import argparse
import time

import numpy as np

import rgml_numba as rg
from benchmarks.data import banking77
from rgml_numba.deep.model import LOSSES
from rgml_numba.evaluation import knn_error, mislabel, retrieval


def report(name, method, train, references, test, start=None):
    """Fit, and print MAP@R among the test rows and the error of a vote by the 5 nearest references."""
    began = time.perf_counter()
    model = rg.fit(method, *train, start=start)
    seconds = time.perf_counter() - began
    Z = rg.transform(model, test[0])
    error = knn_error(Z, test[1], rg.transform(model, references[0]), references[1])
    print(
        f"| {name} | {100 * retrieval(Z, test[1]).map_at_r:.1f} | {100 * error:.1f} | {seconds:.1f} |",
        flush=True,
    )
    return model


def table(title, train, references, test, audited=False):
    print(f"\n| {title} | MAP@R | 5-NN error, % | training, s |\n| --- | --- | --- | --- |")
    data = train, references, test
    report("raw embeddings", rg.Euclidean(), *data)
    metric = report("RGML", rg.RGML(shrinkage=0.05, stretch=2, normalize=True, tol=1e-2), *data)
    for loss in LOSSES:
        report(f"+ {loss} head", rg.DeepHead(loss), *data, start=metric)
    if audited:
        audit = report("audit (`NoiseAware`)", rg.NoiseAware(), *data)
        for loss in LOSSES:
            report(f"+ {loss} head, `min_trust=0.5`", rg.DeepHead(loss, min_trust=0.5), *data, start=audit)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["clean", "noisy", "unseen"], help="print one table")
    only = parser.parse_args().only
    (X, y), (X_test, y_test) = train, test = banking77()
    rg.fit(rg.DeepHead(epochs=1), X[::20, :64], y[::20])  # imports and compiles before anything is timed
    if only in (None, "clean"):
        table("clean labels", train, train, test)
    if only in (None, "noisy"):
        noisy = X, mislabel(y, 0.2, seed=0)
        table("20% wrong labels", noisy, noisy, test, audited=True)
    if only in (None, "unseen"):
        seen = np.random.default_rng(0).permutation(y.max() + 1) % 2 == 0
        old, new, asked = seen[y], ~seen[y], ~seen[y_test]
        table("unseen classes", (X[old], y[old]), (X[new], y[new]), (X_test[asked], y_test[asked]))


if __name__ == "__main__":
    main()
