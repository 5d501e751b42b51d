"""An audit names rows by position and pandas by index, so these guards keep one from passing for the other."""

from typing import Any

import numpy as np

from rgml_numba.auditing.labels import NONE
from rgml_numba.classifier.quality import TAIL
from rgml_numba.core.values import Ints
from rgml_numba.data.notices import notify
from rgml_numba.data.supervision.weak import index_of


def _places(index: Any, keys: Any) -> dict[int, Any]:
    """The rows that the keys name in the index, if it has them all and they are not their own positions."""
    wanted = {*keys}
    found = {place: key for place, key in enumerate(index.tolist()) if key in wanted}
    return found if wanted == {*found.values()} and [*found] != [*found.values()] else {}


def require_positions(index: Any, rows: Any, name: str) -> None:
    """Refuse a Series' keys or a pandas index that could name other rows of the table than by position."""
    keys = rows if name == "sample" else index_of(rows)
    if index is not None and hasattr(keys, "get_indexer") and _places(index, keys):
        positions = "X.index.get_indexer({})".format
        by_index, by_position = (
            (positions(name), "list(sample)")
            if keys is rows
            else (f"dict(zip({positions('verified.index')}, verified))", "verified.to_dict()")
        )
        raise ValueError(
            f"{name} names rows by position, but these look like values of the table's index. If they are, "
            f"pass {by_index}. If they are positions, pass {by_position}"
        )


def notify_if_keyed_by_index(index: Any, checks: Ints, guesses: Ints) -> None:
    """A dict does not tell what its keys are, but the checked labels agree with the model on their own rows."""
    from scipy.special import bdtr

    if index is None or not len(checked := np.flatnonzero(checks != NONE)):
        return
    if places := _places(index, checked.tolist()):
        keys = np.array([*places.values()], np.int64)
        ours, theirs = checks[keys] == guesses[keys], checks[keys] == guesses[[*places]]
        if bdtr(np.sum(ours & ~theirs), int(np.sum(ours != theirs)), 0.5) < TAIL**2:
            notify(
                f"the keys of verified are taken as positions, but seem to be values of the table's index: "
                f"{ours.mean():.0%} of its labels agree with the model, and {theirs.mean():.0%} would by "
                "index. Turn them into positions with X.index.get_indexer"
            )


def require_audited_order(audit: Any, X: Any) -> None:
    """Refuse the audited rows in another order."""
    own, index = index_of(audit), index_of(X)
    if own is None or index is None or len(own) != len(index) or index.equals(own):
        return
    if {*index.tolist()} == {*own.tolist()}:
        raise ValueError(
            "the index of X is that of the audited rows in another order: pass them as they were audited, "
            "with their index, or X.loc[audit.to_frame().index]"
        )
