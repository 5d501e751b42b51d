"""Describes the public interface as data. At a release, `python -m tests.released.interface` records it."""

import inspect
import json
import re
from contextlib import redirect_stdout
from dataclasses import fields, is_dataclass
from importlib import import_module
from io import StringIO
from os import environ
from unittest.mock import patch

from rgml_numba.cli import main

MODULES = ("", ".linalg", ".estimators", ".evaluation", ".datasets", ".plots")


def parameters_of(value):
    """Each parameter as [name, kind, default], where a default that is no plain value is its type's name."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception | str)):
        return []
    return [
        [name, parameter.kind.name, default_of(parameter.default)]
        for name, parameter in inspect.signature(value).parameters.items()
    ]


def default_of(value):
    if value is inspect.Parameter.empty:
        return "<required>"
    return repr(value) if value is None or isinstance(value, int | float | str | tuple) else "<object>"


def members_of(kind):
    """The fields, properties and methods that the library itself gives a class."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("rgml_numba")]
    names = {name for base in ours for name in vars(base)}
    names |= {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    return sorted(name for name in names if not name.startswith("_"))


def help_of(*command):
    with redirect_stdout(StringIO()) as output, patch.dict(environ, COLUMNS="400"):
        assert main([*command, "--help"]) == 0
    return re.sub(r"\x1b\[[\d;]*m", "", output.getvalue())


def flags_of(*command):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", help_of(*command))))


def public_values(modules=MODULES):
    for suffix in modules:
        module = import_module(f"rgml_numba{suffix}")
        own = [name for name, value in vars(module).items() if inspect.getmodule(value) is module]
        for name in getattr(module, "__all__", [name for name in own if not name.startswith("_")]):
            if not inspect.ismodule(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


def describe():
    names = {
        name: {
            "parameters": parameters_of(value),
            "members": members_of(value) if inspect.isclass(value) else [],
        }
        for name, value in public_values()
    }
    commands = re.findall(r"^│ (\w+) ", help_of().partition("Commands")[2], re.M)
    return {"names": names, "commands": {"": flags_of()} | {command: flags_of(command) for command in commands}}


if __name__ == "__main__":
    # One line for each name, so that a change reads well in a diff.
    print(re.sub(r'("rgml_numba\.|"commands")', r"\n\1", json.dumps(describe())))
