"""Every name, argument and flag of the last release is still there, and means the same in a call."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.released.interface import flags_of, members_of, parameters_of

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def breaks(before, now):
    """The parameters through which a call that suited `before` would now fail, or mean something else."""
    old, new = {name: rest for name, *rest in before}, {name: rest for name, *rest in now}
    found = {name for name, (kind, default) in new.items() if default == "<required>" and "VAR" not in kind}
    found -= old.keys()
    for position, (name, kind, default) in enumerate(before):
        moved = kind != "KEYWORD_ONLY" and [entry[:2] for entry in now[position : position + 1]] != [
            [name, kind]
        ]
        if name not in new or moved or default not in ("<required>", new[name][1]):
            found.add(name)
    return sorted(found)


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_keeps_its_parameters_and_members(name):
    value, released = resolve_name(":".join(name.rsplit(".", 1))), RELEASED["names"][name]
    # A Classifier is made by `fit` alone: its constructor takes parts whose types were never public.
    if name != "rgml_numba.Classifier":
        assert breaks(released["parameters"], parameters_of(value)) == []
    assert set(released["members"]) <= set(members_of(value) if inspect.isclass(value) else ())


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_keeps_its_flags(command):
    assert set(RELEASED["commands"][command]) <= set(flags_of(*command.split()))


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: 0, []),
        (lambda b, a=1, *, d=3: 0, ["a", "b"]),
        (lambda a, *, b=1, d=3: 0, ["b"]),
        (lambda a, b=2, *, d=3: 0, ["b"]),
        (lambda a, b=1, *, e: 0, ["d", "e"]),
    ],
)
def test_a_break_is_noticed(changed, broken):
    assert breaks(parameters_of(lambda a, b=1, *, d=3: 0), parameters_of(changed)) == broken
