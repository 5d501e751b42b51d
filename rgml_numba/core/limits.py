"""The sizes past which work is refused before it starts."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MAX_FEATURES = 4096
MAX_MEMORY = 16 << 30
"""Bytes of working memory, or what the machine and the process's own limits allow if that is less."""

_ALWAYS_FINE = 1 << 25


def require_memory(n_bytes: float, task: str, advice: str) -> None:
    """Raise if a task would need more working memory than the limit."""
    if n_bytes > _ALWAYS_FINE and n_bytes > (limit := min(_limits())):
        raise ValueError(
            f"{task} would need {n_bytes / 2**30:,.1f} GiB of memory, past the limit of "
            f"{limit / 2**30:.1f} GiB: {advice}"
        )


def out_of_memory(task: str, error: MemoryError) -> ValueError:
    """The same refusal, for an allocation that failed although the estimate fitted."""
    return ValueError(f"{task} ran out of memory: use fewer rows or features. {error}".strip())


def require_features(count: int, n_bytes: float, task: str) -> None:
    """Raise if a task that factorises count×count matrices, in this much memory, is past either limit."""
    if count > MAX_FEATURES:
        raise ValueError(
            f"{task} would need {n_bytes / 2**30:,.1f} GiB of memory, and {count:,} features are past the "
            f"limit of {MAX_FEATURES:,}: reduce them first, with PCA for instance"
        )
    require_memory(n_bytes, task, "use fewer features, classes or pairs")


def _limits() -> Iterator[float]:
    """Ours, the machine's memory, its control groups', and what `ulimit -v` and `ulimit -d` leave free."""
    yield MAX_MEMORY
    if sys.platform == "win32":
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    yield page * os.sysconf("SC_PHYS_PAGES")
    yield from cgroup_limits(Path("/"))
    used = _numbers_in(Path("/proc/self/statm")) or [0] * 6
    for kind, pages in (resource.RLIMIT_AS, used[0]), (resource.RLIMIT_DATA, used[5]):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield max(0, limit - page * pages)


def cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and of its ancestors, of version 1 or 2.

    Slurm limits the job, and runs each task in an unlimited group below it. A container mounts only its own
    part of the tree, so a group is looked for relative to the part that is mounted.
    """
    groups: dict[str, PurePosixPath] = {}
    for _, controllers, group in (line.split(":", 2) for line in _lines_of(root / "proc/self/cgroup")):
        groups |= dict.fromkeys(controllers.split(","), PurePosixPath(group))
    for line in _lines_of(root / "proc/self/mountinfo"):
        _, _, _, mounted, folder, *_, kind, _, options = line.split(" ")
        if kind == "cgroup2":
            own, name = groups.get(""), "memory.max"
        elif kind == "cgroup" and "memory" in options.split(","):
            own, name = groups.get("memory"), "memory.limit_in_bytes"
        else:
            continue
        below = own.relative_to(mounted) if own and own.is_relative_to(mounted) else PurePosixPath()
        for ancestor in (below, *below.parents):
            yield from _numbers_in(root / folder.lstrip("/") / ancestor / name)


def _lines_of(path: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).split("\n")[:-1]
    return []


def _numbers_in(path: Path) -> list[int]:
    with suppress(OSError, ValueError):
        return [int(word) for word in path.read_bytes().split()]
    return []
