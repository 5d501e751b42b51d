"""What the user sees besides data: notices, progress bars and aligned tables."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_SECONDS_BETWEEN_LINES = 5.0


def notice(text: str) -> None:
    """A line on standard error."""
    print(text, file=sys.stderr, flush=True)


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
