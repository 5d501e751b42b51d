"""How laws are run. A law is a function of one example, and its name says what it asserts."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import hypothesis
import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_count
from rgml_numba.manifolds.manifold import UnregisteredError
from rgml_numba.solvers.checks import Check

_Example = TypeVar("_Example")


def laws_in(namespace: dict[str, Any], example: type) -> list[Callable[[Any], None]]:
    """The functions among a module's names that take one such example and return nothing, in their order."""
    functions = filter(inspect.isfunction, namespace.values())
    return [function for function in functions if list(function.__annotations__.values()) == [example, None]]


def run_laws(
    subject: object,
    laws: Iterable[Callable[[_Example], None]],
    strategy: st.SearchStrategy[_Example],
    examples: int,
) -> tuple[str, ...]:
    """The laws that hold, less those that need an operation that is not registered. Raises if any is broken."""
    drawn, held, lacking, broken = _draw(strategy, as_count(examples, "examples")), [], [], {}
    for law in laws:
        name = law.__name__.replace("_", " ")
        for example in drawn:
            try:
                law(example)
            except UnregisteredError as error:
                lacking.append(error)
                break
            except Exception as error:
                broken[f"the law that {name}: {_described(error)}\n    on {example!r}"] = error
                break
        else:
            held.append(name)
    if broken:
        raise AssertionError("\n  ".join([f"{subject!r} breaks", *broken])) from next(iter(broken.values()))
    if not held:
        raise AssertionError(f"no law could be tried on {subject!r}, because {lacking[0]}")
    return tuple(held)


def require(holds: object, finding: str) -> None:
    """An `assert` that `python -O` leaves in."""
    if not holds:
        raise AssertionError(finding)


def require_passed(check: Check) -> None:
    require(check.passed, check.message)


def require_close(found: ArrayLike, expected: ArrayLike, allowed: ArrayLike, what: str) -> None:
    """Entry by entry. A NaN is close to nothing."""
    require(
        np.shape(found) == np.shape(expected), f"{what} has shape {np.shape(found)}, not {np.shape(expected)}"
    )
    values, targets = np.ravel(found), np.ravel(expected)
    excess = np.abs(values - targets) - np.ravel(allowed)
    worst = excess.argmax()
    require(excess[worst] <= 0, f"{what} is {values[worst]:.9g}, not {targets[worst]:.9g}")


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, AssertionError) else f"it raised {type(error).__name__}: {error}"


def _draw(strategy: st.SearchStrategy[_Example], count: int) -> list[_Example]:
    """Drawn apart from the laws, so that a result that varies breaks a law, and is not "flaky"."""
    drawn: list[_Example] = []

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: Any) -> None:
        drawn.append(example)

    collect()
    return drawn
