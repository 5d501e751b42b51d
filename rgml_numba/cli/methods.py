"""The names of methods on the command line."""

import dataclasses
from collections.abc import Callable
from typing import Any

import rgml_numba

_METHODS: dict[str, Callable[[Any], Any]] = {
    "auto": lambda rg: rg.Auto(),
    "euclidean": lambda rg: rg.Euclidean(),
    "scm": lambda rg: rg.SCM(),
    "gmml": lambda rg: rg.GMML(),
    "itml-identity": lambda rg: rg.ITML(prior="identity"),
    "itml-scm": lambda rg: rg.ITML(prior="scm"),
    "mmc": lambda rg: rg.MMC(),
    "lmnn": lambda rg: rg.LMNN(),
    "nca": lambda rg: rg.NCA(),
    "lfda": lambda rg: rg.LFDA(),
    "rca": lambda rg: rg.RCA(),
    "sdml": lambda rg: rg.SDML(),
    "lsml": lambda rg: rg.LSML(),
    "scml": lambda rg: rg.SCML(),
    "mlkr": lambda rg: rg.MLKR(),
    "rgml-gaussian": lambda rg: rg.RGML(loss=rg.Gaussian()),
    "rgml-tyler": lambda rg: rg.RGML(loss=rg.Tyler()),
    "rgml-student": lambda rg: rg.RGML(loss=rg.StudentT()),
    "rgml-huber": lambda rg: rg.RGML(loss=rg.Huber()),
    "local-rgml": lambda rg: rg.LocalRGML(),
    "classifier": lambda rg: rg.NoiseAware(),
    "head-contrastive": lambda rg: rg.DeepHead(loss="contrastive"),
    "head-triplet": lambda rg: rg.DeepHead(loss="triplet"),
    "head-proxy": lambda rg: rg.DeepHead(loss="proxy"),
    "head-angular": lambda rg: rg.DeepHead(loss="angular"),
}
_SHORT_NAMES = {
    "rgml": "rgml-tyler",
    "tyler": "rgml-tyler",
    "gaussian": "rgml-gaussian",
    "itml": "itml-identity",
    "local": "local-rgml",
    "localrgml": "local-rgml",
    "rgml-local": "local-rgml",
}
METHOD_NAMES = tuple(_METHODS)


def canonical_name(name: str) -> str:
    """The name as `METHOD_NAMES` spells it."""
    key = name.strip().lower().replace("_", "-").replace(" ", "-")
    key = _SHORT_NAMES.get(key, key)
    if key not in _METHODS:
        raise ValueError(f"there is no method {name!r}; the methods are {', '.join(METHOD_NAMES)}")
    return key


def method_named(name: str, **options: object) -> Any:
    """The first argument of `rg.fit`, with any options that are not None in place of its defaults."""
    method = _METHODS[canonical_name(name)](rgml_numba)
    given = {option: value for option, value in options.items() if value is not None}
    if foreign := sorted(given.keys() - {field.name for field in dataclasses.fields(method)}):
        raise ValueError(f"--{foreign[0].replace('_', '-')} is not an option of the method {name}")
    return dataclasses.replace(method, **given)
