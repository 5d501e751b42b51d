"""The Typer application: it finds the commands, and gives them the options that they share."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib import import_module, metadata
from typing import Annotated, Any

import typer

from rgml_numba.cli import commands
from rgml_numba.cli.console import compile_notice, warnings_as_notices
from rgml_numba.cli.files import spare_reviews
from rgml_numba.cli.options import Data, data_from_options
from rgml_numba.core.atomic import guarded_by


def run(arguments: Sequence[str]) -> int:
    """Parse the arguments and run the command. A mistake in them is a ValueError."""
    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_rgml)
    for module in pkgutil.iter_modules(commands.__path__):
        function = getattr(import_module(f"{commands.__name__}.{module.name}"), module.name)
        # Typer would keep the docstring's line breaks, whatever the terminal's width.
        app.command(help=re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.getdoc(function) or ""))(_as_command(function))
    group: Any = typer.main.get_command(app)
    for parameter in (p for command in (group, *group.commands.values()) for p in command.params):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""  # Typer would show <bool>, as if the flag took a value
    try:
        with group.make_context("rgml", list(arguments) or ["--help"]) as context:
            group.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "rgml")
        raise ValueError(f"{error.format_message()} (see {command} --help)") from None
    return 0


def _print_version(wanted: bool) -> None:
    if wanted:
        print("rgml", metadata.version("rgml-numba"))
        raise typer.Exit


def _rgml(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Learn a distance from a labelled table, even when some of its labels are wrong.

    Try [bold]rgml compare wine[/], then [bold]rgml fit[/] and [bold]rgml transform[/] on a table of your own.
    """


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    """The function with its `Data` parameter spelt out as DATA and the options for reading it."""
    shared = inspect.signature(data_from_options).parameters
    own = inspect.signature(function).parameters.values()
    data = next((parameter.name for parameter in own if parameter.annotation is Data), None)
    parameters = [
        expanded.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in own
        for expanded in (shared.values() if parameter.name == data else [parameter])
    ]

    @wraps(function)
    def command(**values: Any) -> None:
        if data is not None:
            values[data] = data_from_options(**{name: values.pop(name) for name in shared})
        # Each command checks its outputs first, but a list can be filled in while it runs.
        guard = partial(spare_reviews, data=values.get(data or ""))
        with compile_notice(), warnings_as_notices(), guarded_by(guard):
            function(**values)

    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
