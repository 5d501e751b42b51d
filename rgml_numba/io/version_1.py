"""The values of the first release, in its model files and its pickles, as today's values.

That release stored each value under the name of its class. A name that `UPGRADES` lacks is a public type
whose fields still mean what they did.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rgml_numba.core.storable import find
from rgml_numba.core.values import freeze_fields

# The constants of that release's classifier, which its files did not store.
_TAIL, _STUDENT = 4.0, {"degrees": 5.0, "gain": 1.0}
_VOTING, _REACHES = {"count": 32, "floor": 0.02, "gain": 1.0}, (0.1, 0.4)


def _classifier(scaling: Any, panel: Any, blend: Any, **fields: Any) -> Any:
    """The first three arguments are `_Part`s."""
    centres, shapes, votes = (find(f"rgml.{name}") for name in ("Centres", "Shapes", "Votes"))
    focus, inner, classes = panel.focus, panel.trusting, len(blend.offsets)
    spaces = [(each.means, each.whitening) for each in panel.broad]
    spaces.append((inner.centres.means @ focus.T, focus @ inner.centres.whitening))
    experts = [centres(means=means, whitening=whitening, **_STUDENT) for means, whitening in spaces]
    densities = {name: getattr(inner.shapes, name) for name in ("means", "whitenings", "log_dets")}
    experts.append(shapes(focus=focus, **densities, **_STUDENT))
    for each in inner.voters:
        totals = np.bincount(each.codes, each.trust, classes) + 0.5
        ballots = each.trust * totals.mean() / totals[each.codes]
        voters = {
            "mapping": focus @ each.mapping,
            "voters": each.points,
            "codes": each.codes,
            "ballots": ballots,
        }
        experts += [votes(**voters, class_count=classes, reach=reach, **_VOTING) for reach in _REACHES]
    confusion = blend.strays + (1 - blend.strays.sum()) * np.eye(classes)
    return find("rgml.Classifier")(
        scaling=find("rgml.Scaling")(**vars(scaling), tail=_TAIL),
        panel=tuple(experts),
        blend=find("rgml.Blend")(weights=blend.weights, offsets=blend.offsets, confusion=confusion),
        **fields,
    )


def _head(**fields: Any) -> Any:
    return find("rgml.Head")(**fields, feature_names=fields["metric"].feature_names)


class _Part:
    """The fields of a type that is gone, for the upgrade of the value that held it."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


UPGRADES: dict[str, Callable[..., Any]] = {
    "Head": _head,
    "Classifier": _classifier,
    **dict.fromkeys(("Scaling", "Panel", "Trusting", "Blend", "Centres", "Shapes", "Voters"), _Part),
}
"""From a stored name to the function of its fields that builds today's value. Parts come before the whole."""


def pickled_class(name: str) -> Any:
    """The class that `pickle` should make for a type that has an upgrade, or else that a value only cached."""
    return type(name, (_Pickled,), {}) if name in UPGRADES else _Cached


class _Cached:
    def __new__(cls, *fields: Any) -> Any:
        return None


class _Pickled:
    """Turns into today's value once `pickle` hands it its fields."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        value = UPGRADES[type(self).__name__](**freeze_fields(fields))
        vars(self).update(vars(value))
        self.__class__ = type(value)
