"""The fields of frozen values, such as a method or its loss, as scikit-learn's nested parameters."""

from collections import defaultdict
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from rgml_numba.core.generic import Model


class NestedParameters(BaseEstimator):  # type: ignore[misc]
    """Here `method__loss__dof` names the field `dof` of the `loss` of the parameter `method`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if `deep`, the fields within them."""
        params: dict[str, Any] = super().get_params(deep=False)
        return _flattened(params) if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, or fields within them. A value whose fields are set is replaced by a changed copy."""
        for name, value in _changes(self, params).items():
            setattr(self, name, value)
        return self


def _options(value: Any) -> dict[str, Any]:
    """What can be set within a value. A fitted model, such as a prior, is taken whole."""
    if isinstance(value, BaseEstimator):
        return dict(value.get_params(deep=False))
    if isinstance(value, type | Model) or not is_dataclass(value):
        return {}
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


def _flattened(options: dict[str, Any]) -> dict[str, Any]:
    inner = {name: _flattened(_options(value)) for name, value in options.items()}
    return options | {f"{name}__{key}": value for name in inner for key, value in inner[name].items()}


def _changes(owner: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The new values of the owner's own options. Each is built once, since its checks may relate its fields."""
    options, nested = _options(owner), defaultdict[str, dict[str, Any]](dict)
    for key, value in params.items():
        name, is_nested, rest = key.partition("__")
        if name not in options:
            raise ValueError(
                f"Invalid parameter {name!r} for {owner!r}. Valid parameters are: {sorted(options)}."
            )
        if is_nested:
            nested[name][rest] = value
    changes = {name: params[name] for name in options if name in params}
    for name, within in nested.items():
        part = changes.get(name, options[name])
        new = _changes(part, within)
        changes[name] = (
            clone(part).set_params(**new) if isinstance(part, BaseEstimator) else replace(part, **new)
        )
    return changes
