"""The classifier and the audit beside their peers: python -m benchmarks.classifier [SECTION ...] [--seeds N]

Needs the `bench` extra. Set RGML_CACHE_DIR to keep the peers' results between runs.
"""

import argparse
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import rgml_numba as rg
from benchmarks import auditing, data
from benchmarks import classifier_peers as peers
from benchmarks.classifier_tables import LARGE_TABLES
from rgml_numba.classifier import crossfit
from rgml_numba.classifier.blend import class_probabilities
from rgml_numba.classifier.ensemble import SMALL_TABLE_EXPERTS, evidence_of
from rgml_numba.classifier.scaling import scaled
from rgml_numba.evaluation import mislabel

OURS, THREE = "NoiseAware", "mean of three"
RATES = (0.0, 0.2)


def show(frame, title):
    """A Markdown table, with figures to one decimal."""
    frame = frame.reset_index()
    cells = frame.map(lambda cell: f"{cell:.1f}".replace("nan", "") if isinstance(cell, float) else str(cell))
    print(f"\n{title}\n")
    for line in (frame.columns, ["---"] * frame.shape[1], *cells.to_numpy()):
        print("|", " | ".join(line), "|", flush=True)


def _splits(seeds):
    """For each table, seed and rate: its key, the frame, the rows' positions, and the true and given labels."""
    for path in sorted((data.DATA_DIR / "tables").glob("*.csv")):
        frame, y = peers.read_table(path.stem)
        for seed in range(seeds):
            train, test = peers.training_and_test_rows(y, seed)
            for rate in RATES:
                key = {"table": path.stem, "wrong": f"{rate:.0%}"}
                yield key, seed, frame, train, test, y, mislabel(y[train], rate, seed)


def _error(guesses, truth):
    return 100 * np.mean(guesses != truth)


def tables(seeds):
    """Test errors, and the ranking of wrong labels, on the tables in the peers' encoding."""
    records = []
    for key, seed, frame, train, test, y, given in _splits(seeds):
        X = peers.one_hot(frame, train)
        model = rg.fit(rg.NoiseAware(), X[train], given, seed=seed)
        guesses = {OURS: rg.predict(model, X[test]), "SVM": peers.svm_predictions(X[train], given, X[test])}
        guesses |= peers.three_model_predictions(X[train], given, X[test])
        records.append(key | {name: _error(each, y[test]) for name, each in guesses.items()})
        if (wrong := given != y[train]).any():
            trusts = {"AP": model.label_trust, "AP, cleanlab": peers.cleanlab_verdict(X[train], given)[0]}
            records[-1] |= {name: 100 * average_precision_score(wrong, -each) for name, each in trusts.items()}
    means = pd.DataFrame(records).groupby(["wrong", "table"]).mean()
    show(means.groupby("wrong").mean(), f"Means over the tables and {seeds} seeds, in percent")
    clean, noisy = (means.loc[f"{rate:.0%}"] for rate in RATES)
    columns = [OURS, THREE, "AP", "AP, cleanlab"]
    show(clean[columns[:2]].add_suffix(", clean").join(noisy[columns]), "By table")
    print(f"\nAt most {(means[OURS] - means[THREE]).max():.1f} points behind the {THREE}")


def frames(seeds):
    """The tables as pandas reads them, against the peers' encoding."""
    records = []
    for key, seed, frame, train, test, y, given in _splits(seeds):
        X, record = peers.one_hot(frame, train), dict(key)
        for name, table in {"raw frame": frame.iloc, "encoded by hand": X}.items():
            model = rg.fit(rg.NoiseAware(), table[train], given, seed=seed)
            record[name] = _error(rg.predict(model, table[test]), y[test])
        records.append(record)
    show(pd.DataFrame(records).drop(columns="table").groupby("wrong").mean(), "Mean test error, in percent")


def paper(seeds):
    """The paper's three sets, on 20 splits for each seed, or 10 of Vehicle."""
    errors = {}
    for name, splits in {"iris": 20, "wine": 20, "vehicle": 10}.items():
        for rate in (0.0, 0.15, 0.3):
            each = []
            for split in range(splits * seeds):
                (X, y), (X_test, y_test) = data.halves(name, split)
                model = rg.fit(rg.NoiseAware(), X, mislabel(y, rate, split), seed=split)
                each.append(_error(rg.predict(model, X_test), y_test))
            errors.setdefault(f"{rate:.0%} wrong", {})[name] = np.mean(each)
    show(pd.DataFrame(errors).rename_axis("data"), "Test error, in percent")


def _timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def large(seeds):
    """Large tables beside LightGBM, on one split. Times are of the processor, so run this on one thread."""
    records, (X, y), _ = [], *LARGE_TABLES["adult"]()
    rg.predict(rg.fit(rg.NoiseAware(), X[:3000], y[:3000]), X[:1])  # loads the kernels
    for name, read in LARGE_TABLES.items():
        (X, y), (X_test, y_test) = read()
        for rate in RATES:
            model, fit_time = _timed(rg.fit, rg.NoiseAware(), X, given := mislabel(y, rate, 0))
            guesses, predict_time = _timed(rg.predict, model, X_test)
            with TemporaryDirectory() as folder:
                rg.save(model, path := Path(folder, "model"))
                record = {"table": name, "wrong": f"{rate:.0%}", OURS: _error(guesses, y_test)}
                record |= {"MB": path.stat().st_size / 1e6, "fit, s": fit_time}
            if name != "banking77":  # on which LightGBM takes minutes
                peer, peer_fit_time = _timed(peers.THREE_MODELS["LightGBM"]().fit, X, given)
                guesses, peer_predict_time = _timed(peer.predict, X_test)
                record |= {"LightGBM": _error(guesses, y_test), "fit, ×": fit_time / peer_fit_time}
                record["predict, ×"] = predict_time / peer_predict_time
            records.append(record | {"experts": ", ".join(type(each).__name__ for each in model.panel)})
    show(
        pd.DataFrame(records).set_index("table"), "Test error in percent, and times as multiples of LightGBM's"
    )


def _without_each_expert(X, given, X_test, y_test, seed):
    """The test error when the blend is fitted again without one expert."""
    with patch.object(crossfit, "blend_evidence", wraps=crossfit.blend_evidence) as last_blend:
        model = rg.fit(rg.NoiseAware(), X, given, seed=seed)
    cv, rows, evidence, *rest = last_blend.call_args.args
    tested = evidence_of(model.panel, scaled(model.scaling, X_test))
    for left_out in (None, *SMALL_TABLE_EXPERTS):
        kept = [name != left_out for name in SMALL_TABLE_EXPERTS]
        blend = crossfit.blend_evidence(cv, rows, evidence[kept], *rest)[0]
        probabilities = class_probabilities(blend.weights, blend.offsets, tested[kept])
        yield left_out, _error(np.take(model.classes, probabilities.argmax(axis=1)), y_test)


def experts(seeds):
    """What each expert is worth on small tables. `large` shows which ones a large table keeps."""
    cases = []
    for _, seed, frame, train, test, y, given in _splits(seeds):
        X = peers.one_hot(frame, train)
        cases.append(("20 tables", X[train], given, X[test], y[test], seed))
    for name, splits in {"wine": 10 * seeds, "vehicle": 4 * seeds}.items():
        for split in range(splits):
            (X, y), test = data.halves(name, split)
            cases.append((name, X, mislabel(y, 0.2, split), *test, split))
    records = [{"data": name} | dict(_without_each_expert(*case)) for name, *case in cases]
    means = pd.DataFrame(records).groupby("data").mean()
    rises = means[list(SMALL_TABLE_EXPERTS)].sub(means.iloc[:, 0], axis=0).map("{:+.2f}".format)
    show(rises, "The rise in test error without an expert, in points")


def main():
    sections = {section.__name__: section for section in (tables, frames, paper, large, experts)}
    sections |= {name: lambda _, run=run: run() for name, run in auditing.SECTIONS.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(sections)}")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if set(options.sections) - set(sections):
        parser.error(f"the sections are {', '.join(sections)}")
    warnings.simplefilter("ignore", rg.DataWarning)
    for name in options.sections or sections:
        sections[name](options.seeds)


if __name__ == "__main__":
    main()
