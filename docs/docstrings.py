"""A griffe extension that shows each public signature as `inspect` sees it, and typesets its docstring."""

import dataclasses
import inspect
import re
import sys
import types
import typing
from collections import ChainMap
from enum import Enum
from importlib import import_module

import griffe
import numpy as np
import numpy.typing as npt

MODULES = "spd jit linalg estimators metric_learn evaluation datasets plots testing"
_NUMPY_UNIONS = {name: set(typing.get_args(getattr(npt, name))) for name in ("ArrayLike", "DTypeLike")}
# An index follows a symbol or an operator. After any longer word, an underscore is part of a name.
_INDEX = re.compile(
    r"(?:(?<=(?<![A-Za-z_])[A-Za-z])|(?<=SM)|(?<=Log|Exp)|(?<=score)|(?<=[^\s\da-zA-Z_\"'(]))"
    r"_(?:\{([^{}]*)\}|([A-Za-z\d]{1,3}|[α-ω])(?![A-Za-z]))"
)
_POWER = re.compile(r"\^(?:\{([^{}]*)\}|(−?\w+))")
_INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n?)+")


def public_names() -> dict[str, list[str]]:
    """The public functions and classes of each public module."""
    names = {}
    for module in map(import_module, ["rgml_numba", *(f"rgml_numba.{name}" for name in MODULES.split())]):
        values = sorted(module.__all__, key=str.lower)
        names[module.__name__] = [name for name in values if callable(getattr(module, name))]
    return names


def typeset(text: str) -> str:
    """Markdown for a docstring's prose, in which `A_k`, `A^½` and `x*` are notation."""

    def notation(prose: str) -> str:
        prose = prose.replace("<", "&lt;").replace("*", "&#42;").replace("[", "&#91;")
        prose = _POWER.sub(lambda power: f"<sup>{power[1] or power[2]}</sup>", prose)
        while _INDEX.search(prose):
            prose = _INDEX.sub(lambda index: f"<sub>{index[1] or index[2]}</sub>", prose)
        return prose

    text = "".join(part if part[:1] == "`" else notation(part) for part in re.split(r"(`[^`]*`)", text))
    return _INDENTED.sub(lambda lines: f'<p class="formula">{lines[0].strip()}</p>\n', text)


def type_name(hint: object) -> str:
    """A type as a user would write it, with the source's aliases and type variables spelled out."""
    if isinstance(hint, str):
        # A quoted type is imported only for type checkers, so any module of the package may hold its names.
        ours = (vars(module) for name, module in sys.modules.items() if name.startswith("rgml_numba."))
        names = ChainMap(*ours, vars(npt))
        parts = re.split(r" \| (?![^[]*\])", hint)
        return " | ".join(dict.fromkeys(type_name(eval(part, {}, names)) for part in parts))
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, typing.ForwardRef):
        return type_name(hint.__forward_arg__)
    if isinstance(hint, typing.TypeVar):
        return type_name(hint.__bound__ or typing.Any)
    if isinstance(hint, list):
        return f"[{', '.join(map(type_name, hint))}]"
    if origin in (typing.Union, types.UnionType):
        names = {part: name for name, parts in _NUMPY_UNIONS.items() if parts <= {*arguments} for part in parts}
        return " | ".join(dict.fromkeys(names.get(part) or type_name(part) for part in arguments))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is np.integer:
        return "int"
    if origin and origin is not np.ndarray:
        return f"{origin.__name__}[{', '.join(map(type_name, arguments))}]" if arguments else origin.__name__
    return {None: "None", type(None): "None", ...: "..."}.get(hint) or hint.__name__


def default_of(value: object, parameter: inspect.Parameter) -> str | None:
    default = parameter.default
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        if field.name == parameter.name and field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
    if default is parameter.empty:
        return None
    return "..." if default is ... else getattr(default, "__name__", None) or repr(default)


class AsAtRunTime(griffe.Extension):
    """The source alone gives the names of constants, and one default for all the parameters of a line."""

    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        self.scope = griffe.Docstring("", parent=pkg)
        # A type links to its entry only by its path from the package, such as `spd.Geometry`.
        self.paths = {
            name: f"{module}.{name}".partition(".")[2]
            for module, names in reversed(public_names().items())
            for name in names
            if name[0].isupper()
        }
        for module, names in public_names().items():
            for name in names:
                self.describe(pkg[f"{module}.{name}".partition(".")[2]], getattr(import_module(module), name))

    def describe(self, entry: griffe.Object, value: object) -> None:
        entry, function = entry.final_target if entry.is_alias else entry, None
        if entry.is_function or (entry.is_class and not issubclass(value, Exception | Enum)):
            function = self.sign(entry, value)
        if entry.docstring:
            entry.docstring.parser = "numpy"
            for section in entry.docstring.parsed:
                self.rewrite(section, function)
        for name, member in entry.members.items() if entry.is_class else ():
            if name[0] != "_":
                self.describe(member, getattr(value, name, None))

    def sign(self, entry: griffe.Object, value: object) -> griffe.Function:
        if entry.is_class:
            entry.set_member("__init__", griffe.Function("__init__"))
        function, signature = entry["__init__"] if entry.is_class else entry, inspect.signature(value)
        function.overloads = None
        function.returns = None if entry.is_class else self.annotation(signature.return_annotation)
        function.parameters = griffe.Parameters(
            *(
                griffe.Parameter(
                    name,
                    annotation=self.annotation(parameter.annotation),
                    kind=list(griffe.ParameterKind)[parameter.kind],
                    default=default_of(value, parameter),
                )
                for name, parameter in signature.parameters.items()
                if name[0] != "_"
            )
        )
        return function

    def annotation(self, hint: object) -> griffe.Expr | str | None:
        if hint is inspect.Parameter.empty:
            return None
        name = re.sub(r"\w+", lambda word: self.paths.get(word[0], word[0]), type_name(hint))
        return griffe.parse_docstring_annotation(name, self.scope)

    def rewrite(self, section: griffe.DocstringSection, function: griffe.Function | None) -> None:
        if section.kind is griffe.DocstringSectionKind.text:
            section.value = typeset(section.value)
        elif section.kind is not griffe.DocstringSectionKind.examples:
            for item in section.value:
                item.description = typeset(item.description)
                if section.kind is griffe.DocstringSectionKind.parameters and item.name in function.parameters:
                    parameter = function.parameters[item.name]
                    item.annotation, item.value = parameter.annotation or "Any", parameter.default
