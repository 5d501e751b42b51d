"""How an operation finds its formula for a manifold."""

import inspect
import operator
from collections.abc import Callable
from functools import singledispatch, wraps
from typing import Any, TypeVar, cast

import numpy as np

from rgml_numba.core.generic import Open, entry_point_for
from rgml_numba.manifolds.manifold import Manifold, UnregisteredError, require_manifold
from rgml_numba.manifolds.products import PRODUCTS

_Function = TypeVar("_Function", bound=Callable[..., Any])


def operation(apply: Callable[..., Any] = operator.call) -> Callable[[_Function], Open[_Function]]:
    """Open a function to other manifolds. Its body is the formula of the built-in ones.

    `apply(formula, *arguments)` calls a formula, once it has brought the arguments to their documented types.
    """

    def declare(built_in: _Function) -> Open[_Function]:
        table, signature, name = singledispatch(built_in), inspect.signature(built_in), built_in.__name__
        formulas, count = table.registry, len(signature.parameters)
        for kind in PRODUCTS:
            # Overflow is reported by a ValueError once the result is known, not by a warning on the way.
            table.register(kind, np.errstate(all="ignore")(built_in))

        @wraps(built_in)
        def dispatch(*arguments: Any, **named: Any) -> Any:
            if named or len(arguments) != count:
                (bound := signature.bind(*arguments, **named)).apply_defaults()
                arguments = bound.args
            # A parent's formula may be wrong for M, so none is looked for.
            if (kind := type(require_manifold(arguments[0]))) not in formulas:
                raise UnregisteredError(f"{kind.__name__} has no {name}: add one with @rg.{name}.register")
            return apply(formulas[kind], *arguments)

        vars(dispatch)["formulas"] = formulas
        return entry_point_for(table)(cast(_Function, dispatch))

    return declare


def has(M: Manifold, operation: Open[Any]) -> bool:
    """Whether M's own class has registered this operation."""
    return type(M) in vars(operation)["formulas"]
