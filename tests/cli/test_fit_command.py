import json

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba.cli.methods import METHOD_NAMES, method_named

X = np.random.default_rng(0).normal(size=(90, 3)).round(3)
SIGNS = X[:, :2] > 0
PATHS = [["up" if a else "down", "left" if b else "right"] for a, b in SIGNS]
FRAME = pd.DataFrame(X, columns=[*"uvw"])
TARGETS = {
    "a quantity": ("continuous", {"y": 2 * X[:, 0]}, rg.Continuous(2 * X[:, 0])),
    "two quantities": ("continuous", {"y": X[:, 0], "z": X[:, 1]}, rg.Continuous(X[:, :2])),
    "a column for each tag": ("multilabel", {"a": SIGNS[:, 0], "b": 1 * SIGNS[:, 1]}, rg.MultiLabel(SIGNS)),
    "lists of tags": (
        "multilabel",
        {"tags": [str([tag for tag, has in zip("ab", row, strict=True) if has]) for row in SIGNS]},
        rg.MultiLabel(SIGNS),
    ),
    "a column for each level": (
        "hierarchy",
        dict(zip("ab", np.array(PATHS).T, strict=True)),
        rg.Hierarchy(PATHS),
    ),
    "whole paths": ("hierarchy", {"path": [" > ".join(path) for path in PATHS]}, rg.Hierarchy(PATHS)),
}


@pytest.mark.parametrize("case", TARGETS)
def test_richer_targets_give_the_library_s_fit(rgml, case):
    target, columns, y = TARGETS[case]
    FRAME.assign(**columns).to_csv("data.csv", index=False)
    out, _ = rgml(f"fit data.csv --label {','.join(columns)} --target {target} -o m")
    assert all(text in out for text in (f"a {target} target", "Held-out"))
    np.testing.assert_allclose(rg.load("m").components, rg.fit(rg.RGML(), X, y).components, atol=1e-9)


def test_a_quantity_is_never_silently_taken_for_classes(rgml):
    FRAME.to_csv("data.csv", index=False)
    assert "--target continuous" in rgml("fit data.csv --label u -o m", status=2)[1]
    assert json.loads(rgml("fit data.csv --label u -o m --method mlkr --json")[0])["target"] == "continuous"
    FRAME.assign(u=(100 * X[:, 0]).astype(int)).to_csv("data.csv", index=False)
    assert "--target continuous" in rgml("fit data.csv --label u -o m --no-score")[1]


def test_every_method_of_the_library_has_a_name():
    public = [getattr(rg, name) for name in rg.__all__]
    methods = {kind for kind in public if isinstance(kind, type) and issubclass(kind, rg.Method)} - {rg.Method}
    assert {type(method_named(name)) for name in METHOD_NAMES} == methods


@pytest.mark.parametrize("name", [name for name in METHOD_NAMES if not name.startswith("head")])
def test_every_method_fits_a_mixed_file(rgml, name):
    FRAME.assign(side=[path[1] for path in PATHS], label=[path[0] for path in PATHS]).to_csv("data.csv")
    found = json.loads(rgml(f"fit data.csv -o m --method {name} --no-score --json")[0])
    assert (found["method"], sorted(found["importance"])) == (name, ["side", "u", "v", "w"])
    assert len(rgml("similar m data.csv -k 1")[0].splitlines()) == 1 + len(X)


def test_auto_says_what_it_chose(rgml):
    FRAME.assign(label=["/".join(path) for path in PATHS]).to_csv("data.csv")
    out, _ = rgml("fit data.csv -o m --method auto --unseen-classes --no-score")
    assert rg.load("m").method.unseen_classes
    assert f"It chose {rg.load('m').method.chosen}." in out


def test_certify_prints_the_library_s_bound(rgml):
    found = json.loads(rgml("fit iris -o m --certify --json --seed 2")[0])["certificate"]
    iris = rg.datasets.load_dataset("iris")
    metric = rg.fit(rg.RGML(), iris.X, iris.y, seed=2)
    assert found["bound"] == pytest.approx(rg.certify(metric, iris.X, iris.y, seed=2).bound, rel=1e-3)
    assert found["message"] in rgml("fit iris -o m --certify --seed 2")[0]
    assert "not for nca" in rgml("fit iris -o m --certify --method nca", status=2)[1]
