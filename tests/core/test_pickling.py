"""New pickles go by tag, so they name no module that is free to move."""

import copy
import copyreg
import io
import pickle
import pickletools
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from importlib import import_module

import cloudpickle
import joblib
import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.core.storable import OUR_PREFIX, TYPES, find
from tests.compiler.processes import run
from tests.released.every_value import every_value, outputs, sample

PUBLIC_MODULES = {"rgml_numba", "rgml_numba.datasets"}
VALUES = sample("pickles-0.2")
# Python pickles a function by its module, and the objective holds `rg.cost` and `rg.gradient` themselves.
# Dask, once imported, pickles every warning and exception in its own way.
BY_TAG = {name: value for name, value in VALUES.items() if name not in ("objective", "warnings")}
# A class that is itself an option, as in `supervision=rg.Continuous`, is pickled by its module too.
BY_TAG["learners"] = {
    name: each for name, each in VALUES["learners"].items() if not getattr(each, "supervision", None)
}
INDEX = BY_TAG["index"] = rg.index(rg.Metric(np.eye(2), np.zeros(2)), np.eye(2))


def modules_in(pickled):
    texts = (text.split(" ")[0] for _, text, _ in pickletools.genops(pickled) if isinstance(text, str))
    return {text for text in texts if text.startswith("rgml_numba")}


def through_joblib(value):
    joblib.dump(value, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def through_dask(value):
    from distributed.protocol import deserialize, serialize

    return deserialize(*serialize(value, serializers=["pickle"]))


def through(module, protocol):
    return lambda value: pickle.loads(module.dumps(value, protocol))


COPIERS = {f"protocol {protocol}": through(pickle, protocol) for protocol in range(2, 6)} | {
    "cloudpickle": through(cloudpickle, 5),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "joblib": through_joblib,
    "dask": through_dask,
}


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    for part in vars(value).values() if is_dataclass(value) else value if isinstance(value, tuple) else ():
        yield from arrays_in(part)


@pytest.mark.parametrize("name", BY_TAG)
def test_a_pickle_names_no_private_module(name):
    outputs(VALUES)  # fills the cached properties
    for module, protocol in (cloudpickle, 5), *((pickle, protocol) for protocol in range(2, 6)):
        assert set() < modules_in(module.dumps(BY_TAG[name], protocol)) <= PUBLIC_MODULES


@pytest.mark.parametrize("how", COPIERS)
def test_every_value_survives_and_its_arrays_stay_read_only(how):
    np.testing.assert_equal(outputs(COPIERS[how](VALUES)), outputs(VALUES))
    others = (
        VALUES[name] for name in ("audit", "summary", "problem", "solution", "covariances", "verification")
    )
    for value in *VALUES["models"].values(), *VALUES["supervision"], *others, INDEX, rg.ITML(prior=np.eye(2)):
        copied = COPIERS[how](value)
        assert type(copied) is type(value)
        assert copied == value
        assert not any(array.flags.writeable for array in arrays_in(copied))


def test_a_process_that_has_imported_nothing_loads_every_value(tmp_path):
    (path := tmp_path / "values.pickle").write_bytes(pickle.dumps(VALUES))
    code = f"import pickle; print(*pickle.load(open({str(path)!r}, 'rb')))"
    assert run(code, prelude="") == list(VALUES)


def test_a_process_that_has_imported_nothing_finds_every_tag():
    tags = [tag for tag in reversed(TYPES) if tag.startswith(OUR_PREFIX)]
    code = f"from rgml_numba.core.storable import find; print(*(find(tag).__name__ for tag in {tags}))"
    assert run(code, prelude="") == [TYPES[tag].__name__ for tag in tags]


def test_no_tag_is_the_public_name_of_something_else():
    for name in rg.__all__:
        assert getattr(rg, name) is find(OUR_PREFIX + name)


@pytest.mark.parametrize("package", ["", ".estimators", ".evaluation", ".metric_learn"])
def test_every_public_class_has_a_tag(package):
    module = import_module(f"rgml_numba{package}")
    kinds = [kind for name in module.__all__ if isinstance(kind := getattr(module, name), type)]
    bases = {kind for kind in kinds if kind.__subclasses__() and kind not in copyreg.dispatch_table}
    assert {kind for kind in kinds if kind not in copyreg.dispatch_table} == bases
    assert not bases & {type(value) for value in VALUES.values()}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_is_fitted_today_names_no_private_module(torch):
    outputs(values := every_value())
    del values["warnings"]
    assert modules_in(pickle.dumps(values)) <= PUBLIC_MODULES


def test_a_transformers_supervision_comes_back_as_the_type():
    for copier in COPIERS.values():
        assert copier(VALUES["learners"]["MetricTransformer"]).supervision is rg.Continuous


def test_a_tag_of_a_later_release_says_to_upgrade():
    with pytest.raises(AttributeError, match=r"'rgml\.Future': upgrade"):
        pickle.loads(b"crgml_numba\nfrom_tag\n(Vrgml.Future\ntR.")


@dataclass(frozen=True)
class Eager(rg.RGML):
    haste: int = 1


@rg.storable("tests.pickled")
@dataclass(frozen=True, eq=False)
class Weighed(rg.Model):
    weights: np.ndarray
    later: tuple = field(default_factory=lambda: (1, 2))

    @cached_property
    def total(self):
        return self.weights.sum()


@pytest.mark.parametrize("value", [Eager(haste=2), Weighed(np.ones(2))], ids=repr)
def test_a_users_type_is_pickled_by_its_own_module(value):
    pickled = pickle.dumps(value, 2)
    assert f"c{__name__}\n{type(value).__name__}\n".encode() in pickled
    assert pickle.loads(pickled) == value


def test_a_type_from_a_notebook_travels_by_value():
    @dataclass(frozen=True, eq=False)
    class Local(rg.Model):
        limit: float

    assert repr(pickle.loads(cloudpickle.dumps(Local(2.0)))) == "Local(limit=2.0)"


@pytest.mark.parametrize(
    ("value", "added"),
    [(rg.RGML(lam=0.2), ["loss", "ridge"]), (rg.LBFGS(), ["memory"]), (Weighed(np.ones(2)), ["later"])],
)
def test_a_field_that_a_pickle_lacks_takes_its_default(value, added):
    earlier = copy.copy(value)
    for name in added:
        del vars(earlier)[name]
    assert pickle.loads(pickle.dumps(earlier)) == value


def test_a_cached_property_stays_behind():
    model = Weighed(np.ones(2))
    assert model.total == 2
    assert b"total" not in pickle.dumps(model)
