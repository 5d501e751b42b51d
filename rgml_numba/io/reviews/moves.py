"""Finding a review's rows in a table from which `rgml correct` has removed some, so that later ones moved up.

Reviews come oldest first. From the newest back, each run of them either has the table's own row numbers, or
gets its numbers back once the rows that some of them removed are put in again. The rows' values tell which.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import chain, combinations, count, islice
from typing import Any, TypeAlias

from rgml_numba.auditing.labels import Action
from rgml_numba.io.reviews.layout import COPIES, FOLLOWED, REPEATS
from rgml_numba.io.reviews.lines import Line
from rgml_numba.io.tables.table import Table

Numbering: TypeAlias = dict[int, int | Line]
"""For each row number, the position in the table, or else the line that has removed the row."""

_MOST_TRIES = 2000
_MOST_LINES = 20
"""How far past the table's last row a removed one may have begun."""


def numberings(reviews: Sequence[list[Line]], table: Table) -> list[Numbering]:
    """Each review's numbering: the closest fit, with the fewest rows gone. A misfit is refused later."""
    own: Numbering = {number: place for place, number in enumerate(table.row_numbers.tolist())}
    if not any(line.decision is Action.REMOVE for line in chain(*reviews)):
        return [own] * len(reviews)
    y, order, furthest = table.y.tolist(), count(), [own]
    # Best first, so that the first to account for all the reviews is the best.
    queue: list[tuple[float, int, int, list[Numbering]]] = [(0, 0, 0, [])]
    while queue and next(order) < _MOST_TRIES:
        misfit, _, _, found = heappop(queue)
        if not (end := len(reviews) - len(found)):
            return found
        furthest = max(found, furthest, key=len)
        for start, earlier in _versions(reviews[:end], found[0] if found else own, len(y)):
            if (total := misfit + _misfit([*chain(*reviews[start:end])], earlier, y)) < math.inf:
                heappush(queue, (total, len(earlier), -next(order), [earlier] * (end - start) + found))
    return furthest[:1] * (len(reviews) - len(furthest)) + furthest


def _versions(reviews: Sequence[list[Line]], later: Numbering, n_rows: int) -> Iterator[tuple[int, Numbering]]:
    """Each numbering that the reviews from some place on may share, if the next review has the `later` one."""
    yield len(reviews) - 1, later
    for start, stop in combinations(range(len(reviews) + 1), 2):
        last = {line.number: line for line in chain(*reviews[start:stop]) if line.decision is not None}
        gone = {
            n: line for n, line in last.items() if line.decision is Action.REMOVE and (line.given or line.cells)
        }
        if gone and _are_gone(gone, [*chain(*reviews[start:])], n_rows) and (earlier := _put_back(gone, later)):
            yield start, earlier


def _misfit(lines: list[Line], numbering: Numbering, y: list[Any]) -> float:
    """How many cells and labels differ from the table's, or infinity if a line is of another row."""
    total, decided = 0, {(line.number, line.decision) for line in lines}
    for line in lines:
        if isinstance(position := numbering.get(line.number, -1), Line):
            continue
        if position < 0 or (differing := _differing(line, position)) > line.tolerance:
            return math.inf
        total += differing + bool(
            line.given and y[position] not in line.labels and (line.number, y[position]) not in decided
        )
        if repeats := re.search(rf"{REPEATS} (\d+)", line.note):
            last = numbering.get(int(repeats[1]), -1)
            total += isinstance(last, int) and (last < 0 or _differing(line, last) > 0)
    return total


def _differing(line: Line, position: int) -> int:
    return len([*islice(line.differences(position), 2)])


def _put_back(gone: dict[int, Line], numbering: Numbering) -> Numbering | None:
    """The numbering from before these rows were removed, or None if they cannot have been."""
    numbers, starts, shifts, is_run = sorted(numbering), list[int](), [0], False
    for number in sorted(gone):
        if not is_run:
            starts.append(bisect_left(numbers, number - shifts[-1]))
            if number - shifts[-1] > numbers[-1] + _MOST_LINES:
                return None
        if not (is_run := (following := _following(gone[number])) in gone):
            shifts.append(following - numbers[starts[-1]] if starts[-1] < len(numbers) else shifts[-1])
    moved = {
        number + shifts[bisect_right(starts, place)]: numbering[number] for place, number in enumerate(numbers)
    }
    return moved | gone if len(moved | gone) == len(numbers) + len(gone) else None


def _following(line: Line) -> int:
    """The number of the row after a line's."""
    noted = re.search(rf"{FOLLOWED} (\d+)", line.note)
    height = int(noted[1]) - line.number if noted else 1 + sum(text.count("\n") for _, text, _ in line.cells)
    return line.number + max(height, 1)


def _are_gone(gone: dict[int, Line], lines: list[Line], n_rows: int) -> bool:
    """Unless a later line shows that rows moved up, a removed row must be absent or have had copies."""
    first = gone[min(gone)]
    if (
        COPIES in first.note
        or REPEATS in first.note
        or any(line.number > first.number and line.number not in gone for line in lines)
    ):
        return True
    return all(_differing(first, position) > (len(first.cells) > 1) for position in range(n_rows))
