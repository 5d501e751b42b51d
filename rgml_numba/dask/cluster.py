"""A running cluster: the room on its workers, and independent jobs spread over them."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import call
from typing import Any

import dask
from distributed import Client


def memory_per_thread() -> float:
    """The bytes of the smallest worker of the current cluster, or infinity if nothing limits them."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    workers = client.scheduler_info()["workers"].values() if isinstance(client, Client) else ()
    return min(((w["memory_limit"] or math.inf) / w["nthreads"] for w in workers), default=math.inf)


@contextmanager
def cluster_map(
    address: str, connect_timeout: float = 15.0, worker_timeout: float = 60.0
) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map(function, items)` that runs on a cluster and yields in order, for `compare`'s `map_splits`.

    Parameters
    ----------
    address
        The address of the cluster's scheduler.
    connect_timeout, worker_timeout
        The seconds to wait for the scheduler to answer, and for it to get a worker, before a `ValueError`.

    Examples
    --------
    >>> from rgml_numba.dask import cluster_map
    >>> def compare_on(address):
    ...     with cluster_map(address) as spread:
    ...         return rg.evaluation.compare({"RGML": rg.RGML()}, X, y, map_splits=spread)
    """
    try:
        client = Client(address, timeout=connect_timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        # As a node of the graph, the function and the data it holds travel once and outlive a lost worker.
        shared = dask.delayed(function, traverse=False)
        jobs = [dask.delayed(call)(shared, dask.delayed(item, traverse=False)) for item in items]
        futures = client.compute(jobs)
        try:  # after submitting, since an adaptive cluster starts workers only when there is work
            client.wait_for_workers(1, timeout=worker_timeout)
        except TimeoutError:
            raise ValueError(f"the Dask scheduler at {address} has no workers") from None
        return (future.result() for future in futures)

    with client:
        yield spread
