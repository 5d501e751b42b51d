"""The audit beside cleanlab. `python -m benchmarks.classifier` runs these `SECTIONS`."""

import numpy as np
import pandas as pd

import rgml_numba as rg
from benchmarks import data
from benchmarks.classifier_peers import cleanlab_verdict
from benchmarks.wrong_labels import at_random, glance, mixed, next_class, novices, segment

MOST_ROWS, ROUNDS, PER_ROUND = 700, 3, 50
REVIEWED = ("music, majority", "vehicle, next class", "one class holds 90%", "segmentation, glance")
HABITS = ("as advised", "stops early", "adds own rows", "skips hard rows", "unsure of hard rows")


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


def _range(interval):
    return "{:.1%} to {:.1%}".format(*interval)


def honesty():
    """The estimate, the interval and the list, for noise of several kinds and for none."""
    lines = {}
    for name, (X, truth, given) in _scenes():
        audit, wrong = rg.audit(rg.NoiseAware(), X, given), given != truth
        line = {
            "wrong": f"{wrong.mean():.1%}",
            "estimate": f"{audit.noise_rate:.1%}",
            "model's range": _range(audit.model_interval),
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
            k: {"listed": f"{len(a.doubtful) / len(a.trust):.1%}", "model's range": _range(a.model_interval)}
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
    lines = {}
    scenes = {name: scene for name, scene in _scenes() if name in REVIEWED}
    for name, (X, truth, given) in scenes.items():
        first, wrong = rg.audit(rg.NoiseAware(), X, given), given != truth
        worst = _review(first, X, truth, given, lambda a: a.order[~np.isin(a.order, a.verified)][:PER_ROUND])
        advised = _review(first, X, truth, given, lambda a: rg.next_review(a, PER_ROUND))
        lines[name] = {
            "first list": wrong[first.order[: ROUNDS * PER_ROUND]].sum(),
            "rounds by order": wrong[worst[-1].verified].sum(),
            "rounds by next_review": wrong[advised[-1].verified].sum(),
            "wrong": f"{wrong.mean():.1%}",
            "model's range": _range(first.model_interval),
            "interval after next_review": _range(advised[-1].noise_interval),
        }
    _show(f"Wrong labels found in {ROUNDS} rounds of {PER_ROUND}", lines)


def _decisions(habit, audit, truth, given, generator):
    """One round of a simulated reviewer who has one of the `HABITS`."""
    rows = rg.next_review(audit, PER_ROUND)
    if habit == "stops early":
        rows = rows[: -PER_ROUND // 6]
    if habit == "adds own rows":  # easy ones, which flatter the table
        rows = np.r_[rows, generator.choice(np.flatnonzero(given == truth), PER_ROUND)]
    hard = (given != truth)[rows] & (generator.random(len(rows)) < 0.3)
    if habit == "skips hard rows":
        rows, hard = rows[~hard], hard[~hard]
    unsure = rows[hard] if habit == "unsure of hard rows" else ()
    return {row: truth[row] for row in rows} | dict.fromkeys(unsure, rg.Action.UNSURE)


def coverage(runs=200):
    """How often the interval holds the true share after each round, with the model fitted again every time."""
    kinds, lines = (at_random, glance, novices, segment, mixed), []
    for seed in range(runs):
        generator, kind, habit = np.random.default_rng(seed), kinds[seed % 5], HABITS[seed // 5 % 5]
        name = generator.choice(["vehicle", "segmentation", "breast_cancer", "pima"])
        X, truth, given = _made_wrong(name, kind, generator.uniform(0.02, 0.3), seed)
        firsts = np.unique(truth, return_index=True)[1]
        given[firsts] = truth[firsts]  # a check can only name a class that some row has
        audit, verified, share = rg.audit(rg.NoiseAware(), X, given), {}, np.mean(given != truth)
        line = {"noise": kind.__name__, "habit": habit}
        line["model's range held"] = audit.model_interval[0] <= share <= audit.model_interval[1]
        for done in range(ROUNDS + 1):
            if done:
                verified |= _decisions(habit, audit, truth, given, generator)
                audit = rg.audit(rg.NoiseAware(), X, given, verified=verified)
            (low, high), line["last estimate's error"] = audit.noise_interval, abs(audit.noise_rate - share)
            line |= {f"held {done}": low <= share <= high, f"width {done}": high - low}
        lines.append(line)
    table = pd.DataFrame(lines).assign(all="all")
    means = pd.concat(table.groupby(by).mean(numeric_only=True) for by in ("noise", "habit", "all"))
    _show(f"Coverage and width, in %, over {runs} runs after each round of {PER_ROUND}", 100 * means.T.round(3))


SECTIONS = {section.__name__: section for section in (honesty, annotators, reviews, coverage)}
