"""An audit as a page, and its review's way back. Both functions need the `cli` extra once they are called."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgml_numba.core.errors import needs_extra

if TYPE_CHECKING:
    from rgml_numba.auditing.findings import Audit

__all__ = ["read_review", "write_report"]


def write_report(
    audit: "Audit",
    X: Any,
    path: str | os.PathLike[str],
    *,
    count: int | None = None,
    random: float | None = None,
    first_row: int = 0,
) -> None:
    """Write the page of `rgml audit --report`: one HTML file, which works offline, to review the rows on.

    Its download goes back through `read_review`. The page shows the rows' values, so share it as you would X.

    Parameters
    ----------
    audit
        What `audit` returned.
    X
        The audited rows: an array, a frame or a list of texts. It may have columns that were not audited, such
        as ids, or be the texts whose embeddings were. A frame's index is shown, and must be in the same order.
    path
        The file to write. A filled-in review is never replaced.
    count, random
        List the rows of `next_review(audit, count, random=random)` in place of the doubtful ones.
    first_row
        The number that the page gives to the first row. With 2, the rows of a frame that was read from a plain
        CSV file have their lines' numbers, and the review also serves `rgml correct`.

    Examples
    --------
    >>> found = rg.audit(rg.NoiseAware(), X, rg.evaluation.mislabel(y, 0.1))
    >>> rg.write_report(found, X, "audit.html", count=30)
    """
    from rgml_numba.auditing.findings import Audit

    if not isinstance(audit, Audit):
        raise ValueError(f"write_report takes what rg.audit returned, not a {type(audit).__name__}")
    if random is not None and count is None:
        raise ValueError("random is a share of count, so it needs count")
    with needs_extra("cli"):
        from rgml_numba.core.atomic import guarded_by
        from rgml_numba.io.reviews.files import require_no_decisions
        from rgml_numba.report.frames import as_table
        from rgml_numba.report.listing import listing_of
        from rgml_numba.report.page import Origin, write_page

        table, path = as_table(X, audit.given, first_row, audit), Path(path)
        origin = Origin(path.stem, path.stem, None, first_row)
        with guarded_by(lambda target: require_no_decisions(target, None) if target.is_file() else None):
            write_page(path, audit, table, listing_of(audit, table, count, None, random), origin)


def read_review(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], X: Any, y: Any, *, first_row: int = 0
) -> dict[int, Any]:
    """A review's decisions for `audit`'s `verified`: a label or an `Action` for each row's position.

    It reads a page's download or a filled-in list as the command does, and refuses a review of other rows.

    Parameters
    ----------
    paths
        A file, or those of several rounds with the oldest first.
    X
        The rows, as `write_report` got them.
    y
        The labels as they were given, their `Annotations`, or the `Audit`, which also knows any class that no
        row was given.
    first_row
        The number that the review gives to the first row: 2 for the command's review of a plain CSV file.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("audit-review.csv").write_text("row,decision,action\\n5,1,\\n7,,unsure\\n")
    >>> verified = rg.read_review("audit-review.csv", X, y)
    >>> verified == {5: 1, 7: rg.Action.UNSURE}
    True
    >>> rg.audit(rg.NoiseAware(), X, y, verified=verified).verified.tolist()
    [5]
    """
    with needs_extra("cli"):
        from rgml_numba.report.frames import decisions_in

        files = [paths] if isinstance(paths, str | os.PathLike) else paths
        return decisions_in([*map(Path, files)], X, y, first_row)
