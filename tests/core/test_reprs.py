"""Every model and result has a short repr and an HTML one, whatever the size of the data."""

from dataclasses import dataclass, field, replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from tests.released.every_value import sample

LONGEST = 500
HOSTILE = "<img src=x onerror=alert(1)> & $x$ "
VALUES = sample("pickles-0.2")
NAMES = ("audit", "summary", "failure", "problem", "solution", "tangent", "certificate", "check", "covariances")
RESULTS = [*VALUES["models"].values(), *VALUES["supervision"], *(VALUES[name] for name in NAMES)]
RESULTS += [VALUES[name] for name in ("split", "retrieval", "objective")]
RESULTS += [*VALUES["scores"], VALUES["verification"], VALUES["dataset"], VALUES["audit"].model]


@dataclass(frozen=True, eq=False)
class Mine(rg.Model):
    table: object
    rate: float = 0.5
    secret: str = field(default="", repr=False)


def cells(value):
    """The rows of the HTML, which must be well formed and hold only our own tags."""
    page = ElementTree.fromstring(value._repr_html_())
    assert {element.tag for element in page.iter()} <= {
        "div",
        "strong",
        "pre",
        "table",
        "tr",
        "th",
        "td",
        "code",
    }
    return {row[0].text: "".join(row[1].itertext()) for row in page.iter("tr")}


def require_short(value):
    assert repr(value).startswith(f"{type(value).__name__}(")
    assert len(repr(value)) < LONGEST
    assert sum(map(len, cells(value).values())) < 4 * LONGEST


@pytest.mark.parametrize("value", RESULTS, ids=lambda value: type(value).__name__)
def test_every_result_is_short(value):
    require_short(value)


def test_a_fit_says_whether_it_converged():
    assert "status='converged'" in repr(VALUES["models"]["table"])
    assert "status='converged'" in repr(VALUES["models"]["LocalRGML"])
    assert cells(VALUES["covariances"])["converged"] == "[True, True, True]"


def test_long_labels_many_classes_and_many_columns_stay_short():
    codes = np.arange(320) % 40
    X = np.random.default_rng(0).normal(size=(320, 30)) + np.eye(40)[codes, :30] * 5
    table = pd.DataFrame(np.c_[X, np.ones((320, 60))], columns=[f"{HOSTILE * 20}{i}" for i in range(90)])
    y = np.array([f"{HOSTILE * 20}{code}" for code in codes])
    metric, audit = rg.fit(rg.RGML(), table, y), rg.audit(rg.NoiseAware(folds=2), table, y)
    annotations = rg.Annotations(np.tile(y, (50, 1)).T, names=[f"{HOSTILE}{i}" for i in range(50)])
    others = rg.PartlyLabelled(y, None), rg.summarize(table, y), rg.Failure(0, HOSTILE * 99), annotations
    for value in metric, metric.set_aside, metric.solution, audit, audit.model, *others:
        require_short(value)
    assert repr(metric).startswith(
        "Metric(method=RGML(), components=<float64[30, 90]>, solution=Solution(status="
    )
    assert f"noise_rate={audit.noise_rate:.4g}" in repr(audit)
    assert f"noise_rate={audit.model.noise_rate:.4g}" in repr(audit.model)
    assert cells(metric)["classes"].startswith("('<img src=x")
    assert cells(metric)["classes"].endswith("... 40 in all)")


@pytest.mark.parametrize(
    ("table", "shown"),
    [
        (np.zeros((50, 7), np.float32), "<float32[50, 7]>"),
        (np.arange(100) < 3, "<bool[100], 3 true>"),
        (np.array([1 / 3, np.nan]), "[0.3333, nan]"),
        ((np.str_("a"),), "('a',)"),
        ({"a": np.ones(10)}, "{'a': <float64[10]>}"),
        (rg.Status.STALLED, "'stalled'"),
        (rg.RGML(lam=0.1), "RGML(lam=0.1)"),
    ],
)
def test_a_users_model_shows_what_is_not_at_its_default(table, shown):
    assert repr(Mine(table, secret="s")) == f"Mine(table={shown})"
    assert cells(Mine(table, 0.25)) == {"table": shown, "rate": "0.25"}


def test_whatever_a_users_model_holds_stays_short():
    loop = []
    loop += [loop] * 50
    for table in loop, "x" * 10**5, set(range(999)), dict.fromkeys(range(999)), pd.DataFrame(np.eye(50)):
        require_short(Mine(table, feature_names=("name",) * 999))


def test_a_class_keeps_its_own_repr_and_passes_it_on():
    @dataclass(frozen=True, eq=False)
    class Own(Mine):
        def __repr__(self):
            return f"<{super().__repr__()}>"

    @dataclass(frozen=True, eq=False)
    class Heir(Own):
        more: int = 0

    assert repr(Own(1)) == "<Own(table=1)>"
    assert repr(Heir(1)) == ElementTree.fromstring(Heir(1)._repr_html_()).text == "<Heir(table=1)>"


def test_an_audits_html_has_its_summary_in_words():
    audit = replace(VALUES["audit"], noise_rate=0.25)
    assert ElementTree.fromstring(audit._repr_html_()).find("pre").text == str(audit)


@pytest.mark.parametrize(
    "method",
    [
        *(model.method for model in VALUES["models"].values()),
        rg.RGML(
            rg.StudentT(10 / 3), lam=1 / 3, solver=rg.LBFGS(3), divergence=rg.KullbackLeibler(reverse=True)
        ),
        rg.ITML(prior=np.eye(12), bounds=(0.5, 7 / 3)),
        rg.NoiseAware(3),
    ],
    ids=lambda method: type(method).__name__,
)
def test_a_methods_repr_makes_it_again(method):
    assert eval(repr(method), {name: getattr(rg, name) for name in rg.__all__} | {"array": np.array}) == method
