"""Experts that let a row's nearest neighbours vote, each as far as its label is trusted."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints
from rgml_numba.metric.neighbours import nearest

REACHES = (0.1, 0.4)
"""One expert each. A vote falls by e over this share of the way from the nearest voter to the last."""

_VOTERS = 32
_STRAY_VOTE = 0.02


@storable("rgml.Voters")
@dataclass(frozen=True, eq=False)
class Voters(ArrayValue):
    """The training rows as `points`, which are `rows @ mapping`, with their labels' codes and trust."""

    mapping: Floats
    points: Floats
    codes: Ints
    trust: Floats


def vote_evidence(voters: Voters, rows: Floats, class_count: int, own_rows: bool = False) -> list[Floats]:
    """For each reach, the log (n, K) of each class's vote over its share of all rows.

    With `own_rows`, row i is voter i and has no vote on itself.
    """
    count = min(_VOTERS, len(voters.points) - own_rows)
    neighbours, squares = nearest(rows @ voters.mapping, voters.points, count, exclude_self=own_rows)
    gaps = np.sqrt(squares) - np.sqrt(squares[:, :1])
    # Voters that only rounding tells apart are equally near.
    gaps /= np.maximum(gaps[:, -1:], 1e-6)
    masses = np.bincount(voters.codes, voters.trust, class_count) + 0.5
    ballots = (voters.trust * masses.mean() / masses[voters.codes])[neighbours]
    cells = (voters.codes[neighbours] + class_count * np.arange(len(rows))[:, None]).ravel()
    tallies = (
        np.bincount(cells, (ballots * np.exp(-gaps / reach)).ravel(), len(rows) * class_count)
        for reach in REACHES
    )
    return [np.log(tally.reshape(len(rows), class_count) + _STRAY_VOTE) for tally in tallies]
