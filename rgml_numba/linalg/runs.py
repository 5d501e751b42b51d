"""Cutting a batch of small problems into runs, for threads to share and for Ctrl-C to fall between."""

import math
from collections.abc import Callable

from rgml_numba._compiler.threads import map_in_threads, thread_count
from rgml_numba.linalg.lanes import WIDTH

_SHORTEST, _AMPLE, _LONGEST = 500_000, 4_000_000, 20_000_000
"""A run's work, in units of about a nanosecond. Beside an ample one, Python's share of the time is small."""

_RUNS_PER_THREAD = 8
_MOST_CELLS = 1 << 17


def in_runs(function: Callable[[slice], None], count: int, work: int, cells: int, in_lanes: bool) -> None:
    """Call `function` on runs that cover `count` items, each of this much work and temporary memory."""
    share = math.ceil(count / thread_count()) * work
    share = max(share // _RUNS_PER_THREAD, min(share, _AMPLE))
    length = min(min(max(share, _SHORTEST), _LONGEST) // work, _MOST_CELLS // cells)
    # Lanes cost the same full or empty.
    group = WIDTH if in_lanes else 1
    length = max(group, length + -length % group)
    map_in_threads(function, [slice(first, min(first + length, count)) for first in range(0, count, length)])
