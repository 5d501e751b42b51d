"""Dask arrays and data frames, on whichever scheduler is current. `rg.fit` and `rg.transform` lead here."""

from rgml_numba.core.errors import needs_extra

with needs_extra("dask"):
    from rgml_numba.dask.cluster import cluster_map
    from rgml_numba.dask.summaries import summarize_collection
    from rgml_numba.dask.transforms import transform_collection

__all__ = ["cluster_map", "summarize_collection", "transform_collection"]
