"""MkDocs hooks: list every public name, and turn formulas into MathML, which needs no script or network."""

import html
import re
from importlib import import_module

from latex2mathml.converter import convert

MODULES = "linalg spd jit testing estimators evaluation datasets plots metric_learn"
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)


def public_names() -> dict[str, list[str]]:
    """The public functions and classes of each public module."""
    names = {}
    for module in map(import_module, ["rgml_numba", *(f"rgml_numba.{name}" for name in MODULES.split())]):
        values = sorted(module.__all__, key=str.lower)
        names[module.__name__] = [name for name in values if callable(getattr(module, name))]
    return names


def on_page_markdown(markdown: str, **_: object) -> str:
    entries = []
    for module, names in public_names().items() if "<!-- every public name -->" in markdown else ():
        entries.append(f"## `{module}`")
        for name in names:
            entries.append(f"::: {getattr(import_module(module), name).__module__}.{name}")
    return "\n\n".join([markdown, *entries])


def on_post_page(output: str, **_: object) -> str:
    def mathml(formula: re.Match[str]) -> str:
        return convert(html.unescape(formula[2]), display="block" if formula[1] == "div" else "inline")

    return _FORMULA.sub(mathml, output)
