"""The sizes past which work is refused before it starts."""

import os

MAX_FEATURES = 4096
MAX_MEMORY = 16 << 30
"""Bytes of working memory, or the machine's memory if that is less."""

_ALWAYS_FINE = 1 << 28


def require_memory(n_bytes: float, task: str, advice: str) -> None:
    """Raise if a task would need more working memory than the limit."""
    if n_bytes > _ALWAYS_FINE and n_bytes > (limit := min(MAX_MEMORY, _machine_memory())):
        raise ValueError(
            f"{task} would need {n_bytes / 2**30:,.1f} GiB of memory, past the limit of "
            f"{limit / 2**30:.1f} GiB: {advice}"
        )


def require_features(count: int, n_bytes: float, task: str) -> None:
    """Raise if a task that factorises count×count matrices, in this much memory, is past either limit."""
    if count > MAX_FEATURES:
        raise ValueError(
            f"{task} would need {n_bytes / 2**30:,.1f} GiB of memory, and {count:,} features are past the "
            f"limit of {MAX_FEATURES:,}: reduce them first, with PCA for instance"
        )
    require_memory(n_bytes, task, "use fewer features, classes or pairs")


def _machine_memory() -> int:
    if not hasattr(os, "sysconf"):
        return MAX_MEMORY
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
