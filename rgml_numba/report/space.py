"""Where the rows lie: for their neighbours, and on the page's map."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rgml_numba.core import generic
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data import boundary, notices
from rgml_numba.data.tables import learn
from rgml_numba.io.tables.table import Table

_MOST_POINTS, _MAP_SIZE, _MAP_MARGIN = 3000, np.array([720, 400]), 14


class Space(NamedTuple):
    """Column j of X encodes the table's feature `sources[j]`. Distances are in Z, the map in `flat`."""

    X: Floats
    sources: Ints
    Z: Floats
    flat: Floats
    schema: object
    is_learned: bool


def space_of(model: Any, table: Table) -> Space:
    """The model's metric or, for rows that no model reads, the one in which each column has a spread of 1."""
    with notices.gathered():  # the audit has given them
        if model is not None:
            with suppress(ValueError):  # these may be the texts whose embeddings were audited
                X = np.asarray(boundary.read_for(model, table.X), np.float64)
                Z, flat = (generic.transform(m, X) for m in (model, replace(model.metric, normalize=False)))
                return Space(
                    X, _sources(model.schema, model.feature_names, table, X), Z, flat, model.schema, True
                )
        rows, fields = learn(table.X, table.columns)
    X, schema = np.asarray(rows, np.float64), fields.get("schema")
    sources = _sources(schema, fields.get("feature_names"), table, X)
    spreads = np.sqrt(np.bincount(sources, X.var(axis=0)))[sources]
    Z = (X - X.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    return Space(X, sources, Z, Z, schema, False)


def _sources(schema: Any, names: tuple[str, ...] | None, table: Table, X: Floats) -> Ints:
    place_of = {name: place for place, name in enumerate(table.X.header.names)}
    if schema is not None and not place_of.keys() >= {*getattr(schema, "names", [None])}:
        raise ValueError("the model's columns are not the table's")
    sources = schema.sources if schema else names
    return (
        np.array([place_of[name] for name in sources])
        if sources and sources[0] in place_of
        else np.arange(X.shape[1])
    )


def map_of(Z: Floats, left_out: Ints, ringed: list[int]) -> dict[str, Any]:
    """A sample of the other rows, and every row's place on the page. Rows beyond the sample sit at the edge."""
    sample = np.random.default_rng(0).permutation(np.delete(np.arange(len(Z)), left_out))[:_MOST_POINTS]
    directions = np.linalg.svd(Z[sample] - Z[sample].mean(axis=0), full_matrices=False)[2]
    plane = Z @ np.resize(directions, (2, Z.shape[1])).T
    # A class that lies far out would otherwise squeeze the others into a dot.
    lower, middle, upper = np.quantile(plane[sample], [0.25, 0.5, 0.75], axis=0)
    plane = np.arcsinh((plane - middle) / np.where(upper > lower, upper - lower, 1))
    low, span = plane[sample].min(axis=0), np.ptp(plane[sample], axis=0)
    shares = np.clip((plane - low) / np.where(span > 0, span, 1), 0, 1)
    places = (_MAP_MARGIN + shares * (_MAP_SIZE - 2 * _MAP_MARGIN)).round(1)
    background = sample[~np.isin(sample, ringed)]
    return {"ringed": ringed, "background": background, "places": places, "map_size": _MAP_SIZE}
