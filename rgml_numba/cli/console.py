"""What the user sees besides data: notices, progress bars and aligned tables."""

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_SECONDS_BETWEEN_LINES = 5.0
_OPTIONS = {
    "numbers= or categories= of rg.Columns": "--use or --category",
    "rg.Columns(text=...)": "--text",
    "pass rg.Continuous(y)": "pass rgml fit --target continuous",
    "name it in gaps= of rg.Columns": "name it by --gap",
    "in gaps= of rg.Columns": "by --gap WORD",
    "make the column a category": "pass --category or --ignore for the column",
    "dates= of rg.Columns": "--date COL=dmy or --date COL=mdy",
    "decimal= of rg.Columns": "--decimal '.' or --decimal ','",
    "rg.Columns": "--use, --category and --text",
}


def in_our_terms(message: str) -> str:
    """A message of the library's, with the options that stand for its arguments."""
    for argument, option in _OPTIONS.items():
        message = message.replace(argument, option)
    return re.sub(r"(^|: )X (?=holds|has|lacks)", r"\1the table ", message)


def notice(text: str) -> None:
    """A line on standard error."""
    print(in_our_terms(text), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `progress(done, total)`. A terminal shows a passing bar; a log gets a line now and then."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if not console.is_interactive:
        yield _progress_lines(description)
        return
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:3]
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as bars:
        task = bars.add_task(description, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


def _progress_lines(description: str) -> Callable[[int, int], None]:
    last = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            notice(f"{description}: {done / max(1, total):.0%}")
            last = time.monotonic()

    return progress


def show_table(title: str | None, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """An aligned table on standard output: the first column to the left, the others to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(name), justify="right" if index else "left") for index, name in enumerate(header))
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    if title:
        print(title)
    # At its natural width, so that no figure is cut short. Printing it here leaves a closed pipe to `main`.
    console = Console(width=10_000)
    with console.capture() as captured:
        console.print(table)
    print(captured.get(), end="")


@contextmanager
def warnings_as_notices() -> Iterator[list[str]]:
    """Show each warning of the block once, as a line, and list them. Those about the data come at its end."""
    from rgml_numba.core.errors import ConvergenceWarning
    from rgml_numba.data.notices import gathered

    shown: list[str] = []

    def show(message: object, *_: object, **__: object) -> None:
        if (text := in_our_terms(str(message))) not in shown:
            shown.append(text)
            notice(f"Warning: {text}")

    with warnings.catch_warnings(action="always", category=ConvergenceWarning), gathered() as found:
        warnings.showwarning = show
        try:
            yield shown
        finally:
            for message in found.values():
                show(message)


@contextmanager
def compile_notice() -> Iterator[None]:
    """Say so, once, if Numba compiles anything inside the block."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                notice("Compiling kernels for this machine. They are cached, so later runs start at once.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
