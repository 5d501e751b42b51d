"""Reprs that stay short at any size of data, as text and as HTML.

They show the attributes that a class names in `_shown`, or else its fields, and leave out any at its default.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from html import escape
from typing import Any

import numpy as np

_ROOM, _ROOM_IN_CELL, _ROOM_FOR_WORDS = 320, 160, 2000
"""In characters. Each part of a value gets a quarter of the value's room, or half if there are few."""
_FEW_NUMBERS = 9
# No colours, so that the notebook's theme decides them. MathJax leaves code and pre alone.
_TABLE = 'style="margin:0;color:inherit"'
_CELL = 'style="text-align:left;vertical-align:top;padding:0.15em 1em 0.15em 0.5em"'
_CODE = '<code style="white-space:pre-wrap;overflow-wrap:anywhere;background:none;color:inherit">{}</code>'
_WORDS = '<pre style="white-space:pre-wrap;font:inherit;max-width:50em;margin:0.5em">{}</pre>'


def short_repr(value: Any) -> str:
    """A method is shown in full, as code that makes it again."""
    return _exact(value) if hasattr(value, "needs_labels") else _outline(value, _ROOM)


def html_repr(value: Any) -> str:
    """A table of what `repr` shows, under the value's summary in words if it has one."""
    kind: Any = type(value)
    rows = "".join(
        f"<tr><th {_CELL}>{escape(name)}</th><td {_CELL}>{_code(_brief(part, _ROOM_IN_CELL))}</td></tr>"
        for name, part in (_parts(value) if _is_short(value) or hasattr(kind, "_shown") else ())
    )
    if not rows or hasattr(value, "needs_labels"):
        return _code(repr(value))
    words = "" if kind.__str__ is object.__str__ else _WORDS.format(escape(_cut(str(value), _ROOM_FOR_WORDS)))
    return f"<div><strong>{escape(kind.__name__)}</strong>{words}<table {_TABLE}>{rows}</table></div>"


def _is_short(value: Any) -> bool:
    return value.__class__.__repr__ is short_repr


def _parts(value: Any, whole: bool = False) -> Iterator[tuple[str, Any]]:
    in_order = sorted(fields(value) if is_dataclass(value) else (), key=lambda field: field.kw_only is True)
    declared = {field.name: field for field in in_order if field.repr}
    for name in declared if whole else getattr(value, "_shown", getattr(value, "_fields", declared)):
        part, default = getattr(value, name), MISSING
        if field := declared.get(name):
            default = field.default_factory() if callable(field.default_factory) else field.default
        if type(part) is not type(default) or (part == default) is not True:
            yield name, part


def _exact(value: Any) -> str:
    parts = _parts(value, whole=True)
    texts = (f"{name}={(_exact if _is_short(part) else repr)(part)}" for name, part in parts)
    return f"{type(value).__name__}({', '.join(texts)})"


def _outline(value: Any, room: int) -> str:
    parts = list(_parts(value))
    texts = (f"{name}={_brief(part, room // (2 if len(parts) < 4 else 4))}" for name, part in parts)
    return f"{type(value).__name__}({_joined(texts, room, '...')})"


def _brief(value: Any, room: int) -> str:
    if isinstance(value, np.generic | Enum):
        value = value.value if isinstance(value, Enum) else value.item()
    if isinstance(value, float):
        return repr(value if len(repr(value)) < 10 else float(f"{value:.4g}"))
    if _is_short(value) and room:
        return _outline(value, room)
    if isinstance(value, Mapping) and room:
        texts = (f"{_brief(key, room // 4)}: {_brief(part, room // 4)}" for key, part in value.items())
        return f"{{{_joined(texts, room, f'... {len(value):,} in all')}}}"
    if isinstance(value, tuple | list) and room:
        text = _joined((_brief(part, room // 4) for part in value), room, f"... {len(value):,} in all")
        return f"[{text}]" if isinstance(value, list) else f"({text}{',' * (len(value) == 1)})"
    if isinstance(value, np.ndarray):
        if value.size <= _FEW_NUMBERS and "..." not in (text := _brief(value.tolist(), room)):
            return text
        count = f", {np.count_nonzero(value):,} true" if value.dtype == bool else ""
        return f"<{value.dtype.type.__name__.rstrip('_')}{list(value.shape)}{count}>"
    return _cut(repr(value), max(room, 20) * (1 if isinstance(value, str) else 2)) if room else "..."


def _joined(texts: Iterable[str], room: int, more: str) -> str:
    kept: list[str] = []
    for text in texts:
        if (room := room - len(text) - 2) < 0 and kept:
            return ", ".join([*kept, more])
        kept.append(text)
    return ", ".join(kept)


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 7]}...{text[-4:]}"


def _code(text: str) -> str:
    return _CODE.format(escape(text))
