"""One of every public value: `python -m tests.released.every_value FOLDER` pickles them, with what they give.

The samples stand for users' pickles, so those of a release never change.
"""

import json
import pickle
import sys
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.exceptions import InconsistentVersionWarning

import rgml_numba as rg
from rgml_numba import datasets, estimators, evaluation, metric_learn

y = np.arange(33) % 3
X = np.random.RandomState(0).normal(size=(33, 2)) + 2 * np.eye(3)[y, :2]
PAIRS, SIGNS = np.array([[0, 3], [1, 4], [2, 5], [0, 1], [4, 5], [6, 8]]), np.repeat([1, -1], 3)
TRIPLETS, QUADRUPLETS = np.arange(9)[:, None] + [0, 3, 1], np.arange(9)[:, None] + [0, 3, 1, 2]
SPARSE = scipy.sparse.csr_array(np.tile(X, 3))
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(33) % 7 == 1, np.nan, X[:, 0]),
        "colour": np.array(["red", "gold"])[(X[:, 1] > 1) * 1],
        "grade": pd.Categorical(
            np.array(["low", "mid", "top"])[np.arange(33) // 11], ["low", "mid", "top"], ordered=True
        ),
        "seen": pd.date_range("2020-01-01", periods=33)[np.argsort(X[:, 1])].strftime("%Y-%m-%d"),
        "note": [f"{['ants march', 'bees hum', 'cows chew'][row % 3]} on day {row % 5}" for row in range(33)],
    }
)
ROWS = {"table": TABLE, "sparse": SPARSE}
METHODS = (
    "RGML",
    "SCM",
    "Euclidean",
    "GMML",
    "ITML",
    "MMC",
    "LMNN",
    "NCA",
    "LFDA",
    "RCA",
    "SDML",
    "LSML",
    "SCML",
)


def rho(q):
    return q**0.75


def slope(q):
    return 0.75 * q**-0.25


def call(name, *arguments):
    """Pickle would name the function itself by its private module."""
    return getattr(rg, name)(*arguments)


def models():
    return {name: rg.fit(getattr(rg, name)(), X, y) for name in (*METHODS, "Auto")} | {
        "MLKR": rg.fit(rg.MLKR(), X, rg.Continuous(X[:, 0] + y)),
        "LocalRGML": rg.fit(rg.LocalRGML(regions=2, mixtures=1), X, y),
        "DeepHead": rg.fit(rg.DeepHead(n_hidden=2, epochs=1), X, y),
        "table": rg.fit(rg.RGML(), TABLE, y, columns=rg.Columns(text=["note"])),
        "sparse": rg.fit(rg.RGML(), SPARSE, y),
    }


def learners():
    ml, seeded = metric_learn, {"random_state": 0}
    from_labels = [
        *(ml.Covariance(), ml.LFDA(), ml.LMNN(**seeded), ml.NCA(**seeded), ml.MLKR(**seeded)),
        *(ml.ITML_Supervised(**seeded), ml.LSML_Supervised(**seeded), ml.MMC_Supervised(**seeded)),
        *(
            ml.SDML_Supervised(1e-5, **seeded),
            ml.SCML_Supervised(**seeded),
            ml.RCA_Supervised(n_chunks=6, **seeded),
        ),
        *(ml.RCA(), estimators.RGMLTransformer(**seeded), estimators.RGMLClassifier(**seeded)),
        estimators.MetricTransformer(rg.MLKR(), supervision=rg.Continuous, **seeded),
    ]
    fitted = [learner.fit(X, y) for learner in from_labels]
    fitted += [kind(preprocessor=X, **seeded).fit(PAIRS, SIGNS) for kind in (ml.ITML, ml.MMC)]
    fitted += [ml.SDML(1e-5, **seeded).fit(X[PAIRS], SIGNS)]
    fitted += [ml.LSML(**seeded).fit(X[QUADRUPLETS]), ml.SCML(n_basis=4, **seeded).fit(X[TRIPLETS])]
    return {type(learner).__name__: learner for learner in fitted}


def every_value():
    problem = rg.Problem(rg.sample_differences(X, y, n_pairs=30), rg.Huber(), ridge=0.01)
    solution, M = rg.solve(rg.BlockDescent(), problem), rg.manifold(problem)
    cost, gradient, fitted = partial(call, "cost", problem), partial(call, "gradient", problem), learners()
    annotations = rg.Annotations(np.stack([y, y, np.where(np.arange(33) % 8, y, 0)], axis=1))
    return {
        "models": models(),
        "learners": fitted,
        "distances": [fitted["RGMLTransformer"].get_metric(), fitted["LFDA"].get_metric()],
        "constraints": metric_learn.Constraints(y),
        "audit": rg.audit(rg.NoiseAware(), X, annotations),
        "supervision": [
            *(rg.Pairs(PAIRS[:3], PAIRS[3:]), rg.Triplets(TRIPLETS), rg.Quadruplets(QUADRUPLETS)),
            *(rg.PartlyLabelled(y, 2), rg.Continuous(X[:, 0]), rg.MultiLabel(X > 1), annotations),
            rg.Hierarchy(np.stack([y // 2, y], axis=1)),
        ],
        "summary": rg.summarize(TABLE, y),
        "failure": rg.fit_many(rg.SCM(), X, y, [[]])[0],
        "losses": [rg.Gaussian(), rg.Tyler(), rg.StudentT(3), rg.CustomLoss(rho, slope)],
        "solvers": [rg.GradientDescent(), rg.ConjugateGradient(), rg.LBFGS(4)],
        "divergence": rg.KullbackLeibler(reverse=True),
        "manifolds": [M, rg.UnitDetProduct(2, 3)],
        "geometries": [rg.spd.AffineInvariant(), rg.spd.LogEuclidean(2), rg.spd.BuresWasserstein()],
        "problem": problem,
        "objective": rg.Objective(M, cost, gradient),
        "solution": solution,
        "tangent": gradient(solution.point),
        "certificate": rg.certify(problem, solution.point),
        "check": rg.check_gradient(M, cost, gradient, rg.random_point(M)),
        "covariances": rg.covariances(X.reshape(3, 11, 2), rg.Tyler()),
        "eigen": rg.linalg.eigh(X.T @ X),
        "protocol": (protocol := evaluation.Protocol(noise=(0.0,), splits=2)),
        "scores": evaluation.compare({"plain": rg.Euclidean()}, X, y, protocol),
        "retrieval": evaluation.retrieval(X, y),
        "verification": evaluation.verification(X[:9], y[:9]),
        "split": evaluation.split_rows(y),
        "dataset": datasets.Dataset(X[:3], y[:3], ("u", "v")),
        "warnings": [rg.ConvergenceWarning("short"), rg.DataWarning("odd")],
    }


def sample(folder):
    """The values as a release pickled them, which needs no fit."""
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads((Path(__file__).with_name(folder) / "every_value.pickle").read_bytes())


def outputs(values):
    """Numbers that depend on what the values hold, and on no new fit."""
    audit, point, objective = values["audit"], values["solution"].point, values["objective"]
    found = {name: rg.transform(model, ROWS.get(name, X)[:2]) for name, model in values["models"].items()}
    found |= {f"learner {name}": learner.transform(X[:2]) for name, learner in values["learners"].items()}
    return found | {
        "distances": [distance(X[0], X[1], squared=True) for distance in values["distances"]],
        "audit": [*audit.trust, *audit.noise_interval, audit.annotators[2].accuracy],
        "classifier": rg.predict_proba(audit.model, X[:2]),
        "summary": [values["summary"].n_rows, *values["summary"].counts],
        "losses": [loss.value(2.0, 3) for loss in values["losses"]],
        "problem": [rg.cost(values["problem"], point), rg.cost(objective, point), values["certificate"].bound],
        "covariances": values["covariances"].matrices[values["covariances"].converged],
        "eigen": values["eigen"].eigenvalues,
        "scores": [values["scores"][0].mean, values["retrieval"].map_at_r, values["verification"].auc],
        "split": values["split"].test,
    }


if __name__ == "__main__":
    # Imported by name, so that the pickle does not look for `rho` in `__main__`.
    folder, values = Path(sys.argv[1]), import_module(__spec__.name).every_value()
    folder.mkdir(exist_ok=True)
    expected = {name: np.asarray(output).tolist() for name, output in outputs(values).items()}
    with (folder / "every_value.pickle").open("xb") as file:
        pickle.dump(values, file)
    (folder / "every_value.json").write_text(json.dumps(expected) + "\n")
