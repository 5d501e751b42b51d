"""Directions that separate rows in some part of the data, for SCML to weigh."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.metric.neighbours import nearest

_REGION_SIZES = (10, 20, 50)
"""How many rows of each class a region holds."""
_MOST_CLASSES = 10
_RIDGE = 0.01
_FAINTEST = 1e-9


def local_discriminants(rows: Floats, codes: Ints, count: int, generator: "np.random.Generator") -> Floats:
    """Fisher's discriminants of the classes nearest to random whitened rows, at several sizes of region."""
    members = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    per_region = min(min(len(members), _MOST_CLASSES) - 1, rows.shape[1])
    centres = rows[np.resize(generator.permutation(len(rows)), -(-count // per_region))]
    # A class with few rows repeats them, so that every region is one array.
    found = [nearest(centres, rows[own], min(len(own), max(_REGION_SIZES))) for own in members]
    lists = np.stack(
        [
            own[near[:, np.arange(max(_REGION_SIZES)) % near.shape[1]]]
            for own, (near, _) in zip(members, found, strict=True)
        ],
        axis=1,
    )
    closest = np.argsort(np.column_stack([distances[:, 0] for _, distances in found]), kind="stable")
    lists = np.take_along_axis(lists, closest[:, :_MOST_CLASSES, None], axis=1)
    regions = (rows[region[:, : _REGION_SIZES[i % len(_REGION_SIZES)]]] for i, region in enumerate(lists))
    return np.vstack([_fisher(region)[:per_region] for region in regions])[:count]


def _fisher(region: Floats) -> Floats:
    """The discriminants of (classes, rows, p) values, the best first."""
    means = region.mean(axis=1)
    centred = (region - means[:, None]).reshape(-1, region.shape[2])
    means -= means.mean(axis=0)
    (count, p), ridge = centred.shape, _RIDGE * len(centred)
    if count < p:
        # Woodbury's identity leaves the smaller system to solve.
        inner = np.linalg.solve(centred @ centred.T + ridge * np.eye(count), centred @ means.T)
        directions = means.T - centred.T @ inner
    else:
        directions = np.linalg.solve(centred.T @ centred + ridge * np.eye(p), means.T)
    return (directions @ np.linalg.eigh(means @ directions).eigenvectors[:, ::-1]).T  # type: ignore[no-any-return]


def triplet_directions(rows: Floats, triplets: Ints, count: int, generator: "np.random.Generator") -> Floats:
    """For random sets of p triplets, the directions in which the far rows are farther than the near ones."""

    def directions() -> Iterator[Floats]:
        for _ in range(count):
            anchors, near, far = rows[triplets[generator.integers(len(triplets), size=rows.shape[1])].T]
            near, far = near - anchors, far - anchors
            gains, axes = np.linalg.eigh(far.T @ far - near.T @ near)
            yield from axes.T[gains > _FAINTEST * abs(gains).max()]

    return np.array(list(islice(directions(), count))).reshape(-1, rows.shape[1])
