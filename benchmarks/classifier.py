"""The noise-aware classifier beside its peers: python -m benchmarks.classifier [SECTION ...]

Needs cleanlab. The sections are `tables`, `others`, `kinds`, `speed` and `memory`.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import average_precision_score, recall_score
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale

import rgml_numba as rg
from benchmarks import data
from benchmarks.classifier_peers import PEERS, cleanlab_trust, peer_predictions
from benchmarks.timing import interleaved
from rgml_numba.evaluation import mislabel, split_rows

RATES = (0.0, 0.15, 0.3)
PAPER_SPLITS = {"iris": 100, "wine": 100, "vehicle": 50}
MORE_SPLITS = {"breast_cancer": 20, "digits": 3, "pima": 20, "german": 20, "segmentation": 3, "letters": 1}
OURS = "NoiseAware"


def _diabetes():
    X, progression = datasets.load_diabetes(return_X_y=True)
    return X, np.digitize(progression, np.quantile(progression, [1 / 3, 2 / 3]))


def _skewed():
    X, y = datasets.make_classification(
        1000, 10, n_informative=6, n_classes=3, class_sep=1.5, flip_y=0, random_state=1
    )
    return np.exp(X / 2), y


def _rare_columns():
    rng, y = np.random.default_rng(0), np.arange(800) % 3
    return (rng.random((800, 60)) < rng.beta(0.7, 6, (3, 60))[y]).astype(float), y


def _clusters():
    X, cluster = datasets.make_blobs(600, 8, centers=6, cluster_std=5, random_state=0)
    return X, cluster % 3


OTHERS = {
    "diabetes in thirds": _diabetes,
    "two moons": lambda: datasets.make_moons(600, noise=0.2, random_state=0),
    "nested shells": lambda: datasets.make_gaussian_quantiles(n_samples=1000, n_features=6, random_state=0),
    "clusters, 5 of 30 columns": lambda: datasets.make_classification(
        1200, 30, n_informative=5, n_redundant=0, n_classes=4, class_sep=1.5, flip_y=0, random_state=0
    ),
    "log-normal columns": _skewed,
    "rare 0/1 columns": _rare_columns,
    "six clusters, 3 classes": _clusters,
    "300 columns, 160 rows": lambda: datasets.make_blobs(160, 300, centers=4, cluster_std=25, random_state=0),
}


def show(frame, title):
    """A Markdown table, with figures to one decimal."""
    frame = frame.reset_index()
    cells = frame.map(lambda cell: f"{cell:.1f}".replace("nan", "") if isinstance(cell, float) else str(cell))
    print(f"\n{title}\n")
    for line in (frame.columns, ["---"] * frame.shape[1], *cells.to_numpy()):
        print("|", " | ".join(line), "|", flush=True)


def calibration_error(probabilities, y):
    """The gap between confidence and accuracy, averaged over ten bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    return np.abs(np.bincount((confidence * 10).astype(int).clip(0, 9), confidence - right)).sum() / len(y)


def trial(X, y, rate, split, corrupt=mislabel):
    """Every figure of one split, as a fraction."""
    train, test = split_rows(y, seed=split)
    noisy = corrupt(y[train], rate, split)
    model = rg.fit(rg.NoiseAware(), X[train], noisy, seed=split)
    probabilities, wrong = rg.predict_proba(model, X[test]), noisy != y[train]
    guesses = {OURS: probabilities.argmax(axis=1)}
    guesses |= {peer: peer_predictions(peer, X[train], noisy, X[test]) for peer in PEERS}
    smallest = np.bincount(y).argmin()
    figures = {name: np.mean(guess != y[test]) for name, guess in guesses.items()}
    for name, guess in guesses.items():
        figures[f"recall, {name}"] = recall_score(y[test] == smallest, guess == smallest)
    figures["estimated noise"] = model.noise_rate
    figures["calibration error"] = calibration_error(probabilities, y[test])
    figures["right labels kept"] = np.mean(model.suggested_labels[~wrong & (noisy == smallest)] == smallest)
    for name, trust in (("AP", model.label_trust), ("AP, cleanlab", cleanlab_trust(X[train], noisy))):
        figures[name] = average_precision_score(wrong, -trust) if wrong.any() else np.nan
    return figures


def measure(cases, rates=RATES, corrupt=mislabel):
    """Means in percent by data set and noise rate, from {name: (X, y, number of splits)}."""
    records = [
        {"data": name, "wrong": f"{rate:.0%}"} | trial(X, y, rate, split, corrupt)
        for name, (X, y, splits) in cases.items()
        for rate in rates
        for split in range(splits)
    ]
    groups = pd.DataFrame(records).groupby(["data", "wrong"], sort=False)
    means = 100 * groups.mean()
    means["±"] = 100 * groups[OURS].sem()
    means["lead"] = means[list(PEERS)].min(axis=1) - means[OURS]
    return means


ERRORS = [OURS, "±", *PEERS, "lead"]
AUDIT = ["estimated noise", "AP", "AP, cleanlab"]


def tables():
    means = measure({name: (*data.load(name), splits) for name, splits in (PAPER_SPLITS | MORE_SPLITS).items()})
    show(means[[*ERRORS, *AUDIT, "calibration error"]], "Test error and the audit, in percent")
    lead, gain = means.loc[list(MORE_SPLITS), "lead"], means["AP"] - means["AP, cleanlab"]
    print(f"\nLead over the best peer beyond the paper's sets: mean {lead.mean():.1f}, least {lead.min():.1f}")
    print(f"Average precision above cleanlab's: {gain.mean():.1f}")


def others():
    means = measure({name: (*make(), 3) for name, make in OTHERS.items()})
    show(means[ERRORS + AUDIT], "Other tables, in percent")


def _to_next_class(y, rate, seed):
    return np.where(mislabel(y, rate, seed) == y, y, (y + 1) % (y.max() + 1))


def _unequal(name, small, share):
    """The data set with one class cut down to this share of the rows."""
    X, y = data.load(name)
    kept = (y != small) | (np.cumsum(y == small) <= share / (1 - share) * np.sum(y != small))
    return X[kept], y[kept], 10


def kinds():
    cases = {name: (*data.load(name), 10) for name in ("iris", "wine", "vehicle")}
    means = measure(cases, RATES[1:], _to_next_class)
    show(means[ERRORS + AUDIT], "Wrong labels that all go to the next class, in percent")
    small = {"breast_cancer": 0, "vehicle": 3, "pima": 1}
    means = measure({name: _unequal(name, label, 0.05) for name, label in small.items()}, RATES[:2])
    recalls = [f"recall, {name}" for name in (OURS, *PEERS)]
    show(means[[OURS, "lead", "estimated noise", "right labels kept", *recalls]], "A class of 5% of the rows")


def speed():
    (X, y), _ = data.halves("vehicle")
    standardised = scale(X)
    seconds = interleaved(
        {
            OURS: lambda: rg.fit(rg.NoiseAware(), X, y),
            "NCA": lambda: NeighborhoodComponentsAnalysis(random_state=0).fit(standardised, y),
        },
        rounds=7,
    )
    ours, peer = seconds.values()
    print(f"\nVehicle's training half: {ours:.2f} s, against {peer:.2f} s for NCA ({ours / peer:.2f}×)")


def memory():
    X, y = datasets.make_blobs(100_000, 16, centers=26, cluster_std=5, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        source, output, report = (Path(folder, name) for name in ("rows.npz", "doubtful.csv", "audit.html"))
        np.savez(source, X=X, y=y)
        audit, start = (
            ["audit", source, "--noise", "0.1", "-o", output, "--report", report],
            time.perf_counter(),
        )
        subprocess.run([sys.executable, "-m", "rgml_numba", *audit], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\nrgml audit, 100,000 × 16, 26 classes: {time.perf_counter() - start:.0f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (tables, others, kinds, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", default=list(sections))
    for name in parser.parse_args().sections:
        sections.get(name, lambda: parser.error(f"the sections are {', '.join(sections)}"))()
