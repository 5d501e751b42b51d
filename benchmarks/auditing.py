"""The audit beside cleanlab. `python -m benchmarks.classifier` runs these `SECTIONS`."""

import numpy as np
import pandas as pd

import rgml_numba as rg
from benchmarks import data
from benchmarks.classifier_peers import cleanlab_verdict
from benchmarks.wrong_labels import at_random, glance, next_class, novices

MOST_ROWS, ROUNDS, PER_ROUND = 700, 3, 50
REVIEWED = ("music, majority", "vehicle, next class", "one class holds 90%", "segmentation, glance")


def _songs():
    return np.load(data.DATA_DIR / "noisy" / "music_genre.npz")


def _music(labels):
    songs = _songs()
    return songs["X"].astype(float), songs["y_true"].astype(int), songs[labels].astype(int)


def _made_wrong(name, kind, rate, seed=0):
    """Rows, true labels and given labels."""
    X, y = data.load(name)
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    return X[rows], y[rows], kind(X[rows], y[rows], rate, seed)


def _one_large_class():
    """Segmentation, with five of its classes made into one that holds 90% of the rows."""
    X, y = data.load("segmentation")
    y, generator = np.maximum(y - 4, 0), np.random.default_rng(0)
    rows = np.concatenate(
        [generator.choice(np.flatnonzero(y == k), n, False) for k, n in enumerate([630, 35, 35])]
    )
    return X[rows], y[rows], at_random(X, y[rows], 0.1, 0)


def _scenes():
    X, y = data.load("vehicle")
    yield "music, majority", _music("y_noisy")
    yield "music, single answers", _music("y_single")
    yield "vehicle, next class", (X, y, next_class(X, y, 0.3, 0))
    yield "one class holds 90%", _one_large_class()
    yield (
        "wine, stacked on itself",
        [np.concatenate([part, part]) for part in _made_wrong("wine", at_random, 0.1)],
    )
    for seed, name in enumerate(["digits", "vehicle", "segmentation", "breast_cancer"]):
        for kind, rate in (glance, 0.2), (novices, 0.12):
            yield f"{name}, {kind.__name__}", _made_wrong(name, kind, rate, seed)


def _show(title, lines):
    print(f"\n{title}\n{pd.DataFrame(lines).T.to_string()}", flush=True)


def _interval(audit):
    return "{:.1%} to {:.1%}".format(*audit.noise_interval)


def honesty():
    """The estimate, the interval and the list, for noise of several kinds and for none."""
    lines = {}
    for name, (X, truth, given) in _scenes():
        audit, wrong = rg.audit(rg.NoiseAware(), X, given), given != truth
        line = {
            "wrong": f"{wrong.mean():.1%}",
            "estimate": f"{audit.noise_rate:.1%}",
            "interval": _interval(audit),
        }
        for whose, rows in ("", audit.doubtful), (", cleanlab", cleanlab_verdict(X, given)[1]):
            f1 = 200 * wrong[rows].sum() / (len(rows) + wrong.sum())
            line |= {f"rightly listed{whose}": f"{wrong[rows].sum()} of {len(rows)}", f"F1{whose}": round(f1)}
        lines[name] = line
    _show("Wrong labels", lines)
    clean = {name: rg.audit(rg.NoiseAware(), *data.load(name)) for name in (*data.BUILT_IN, "segmentation")}
    _show(
        "Clean labels",
        {
            k: {"listed": f"{len(a.doubtful) / len(a.trust):.1%}", "interval": _interval(a)}
            for k, a in clean.items()
        },
    )


def annotators():
    """The consensus of the music's 44 annotators."""
    songs = _songs()
    answers, truth = songs["answers"], songs["y_true"]
    audit = rg.audit(rg.NoiseAware(), songs["X"], rg.Annotations(answers, missing=-1))
    counts, estimates = np.array([(annotator.answers, annotator.accuracy) for annotator in audit.annotators]).T
    errors = np.abs(estimates - (answers == truth[:, None]).sum(axis=0) / counts)[counts >= 20]
    print(
        f"\nMusic: the consensus is {np.mean(audit.suggested == truth):.1%} right, and the majority "
        f"{np.mean(songs['y_noisy'] == truth):.1%}. The accuracies of the {len(errors)} annotators with "
        f"20 answers or more are off by {100 * errors.mean():.1f} points on average."
    )


def _review(first, X, truth, given, choose):
    """The audit after each round."""
    audits, verified = [first], {}
    for _ in range(ROUNDS):
        verified |= {row: truth[row] for row in choose(audits[-1])}
        audits.append(rg.audit(rg.NoiseAware(), X, given, verified=verified))
    return audits[1:]


def reviews():
    """The wrong labels that three rounds find, and what becomes of the interval."""
    lines, held = {}, []
    scenes = {name: scene for name, scene in _scenes() if name in REVIEWED}
    for seed, (name, (X, truth, given)) in enumerate(scenes.items()):
        first, wrong = rg.audit(rg.NoiseAware(), X, given), given != truth
        worst = _review(first, X, truth, given, lambda a: a.order[~np.isin(a.order, a.verified)][:PER_ROUND])
        mixed = _review(first, X, truth, given, lambda a, seed=seed: rg.next_review(a, PER_ROUND, seed))
        held += [audit.noise_interval[0] <= wrong.mean() <= audit.noise_interval[1] for audit in worst + mixed]
        lines[name] = {
            "first list": wrong[first.order[: ROUNDS * PER_ROUND]].sum(),
            "rounds by order": wrong[worst[-1].verified].sum(),
            "rounds by next_review": wrong[mixed[-1].verified].sum(),
            "wrong": f"{wrong.mean():.1%}",
            "interval before": _interval(first),
            "after next_review": _interval(mixed[-1]),
        }
    _show(f"Wrong labels found in {ROUNDS} rounds of {PER_ROUND}", lines)
    print(f"The interval held the truth after {sum(held)} of {len(held)} rounds.")


SECTIONS = {section.__name__: section for section in (honesty, annotators, reviews)}
