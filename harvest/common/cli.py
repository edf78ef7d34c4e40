"""Typer helpers for the `harvest` and `curate` commands.

Defines, in this order, the shared options, the application factories, argument validation and rewriting,
and the entry point that maps exceptions to exit codes. `--help` imports this module, so it must load fast.
"""

import io
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer

from harvest.common.console import sanitize_text
from harvest.common.errors import Failure, InputError
from harvest.common.sequences import ensure_list
lazy from harvest.common.logs import log_to_stderr

DEFAULT_DATA_DIRECTORY = Path("data")
DataOption = Annotated[
    Path, typer.Option(metavar="DIR", help="The data directory, which contains raw/, cache/ and releases/.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the full result as JSON.")]


def create_app() -> typer.Typer:
    """Return a Typer application with plain-text help, plain tracebacks and no shell completion."""
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def create_program(description: str) -> typer.Typer:
    """Return a top-level application for subcommands, which has `--version` and logs to stderr."""
    app = create_app()

    @app.callback(help=description, no_args_is_help=True)
    def configure_logging(
        context: typer.Context,
        _: Annotated[
            bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)
        ] = False,
    ) -> None:
        context.with_resource(log_to_stderr())

    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"harvest-curate {version('harvest-curate')}")
        raise typer.Exit


def make_choice_validator(flag: str, choices: tuple[object, ...]) -> Callable[[Any], Any]:
    """Return a Typer callback that raises `InputError` unless every value of `flag` is in `choices`."""
    valid_values = list(map(str, choices))

    def validate_choices(value: Any) -> Any:
        for item in () if value is None else ensure_list(value):
            if item not in valid_values:
                raise InputError(
                    f"Invalid value {item!r} for {flag}.", f"Specify one of: {', '.join(valid_values)}."
                )
        return value

    return validate_choices


def expand_list_options(
    arguments: list[str], list_flags: Collection[str], is_list_item: Callable[[str], bool] = lambda _: True
) -> list[str]:
    """Rewrite `--urls a b` as `--urls a --urls b` for each of `list_flags`, so that shell globs work.

    A value after the first that fails `is_list_item` remains a positional argument.
    """
    expanded: list[str] = []
    current_flag = None
    for argument in arguments:
        if argument.startswith("-"):
            current_flag = argument if argument in list_flags else None
        elif current_flag and expanded[-1] != current_flag and is_list_item(argument):
            expanded.append(current_flag)
        expanded.append(argument)
    return expanded


def run_command(app: Callable[[], object]) -> None:
    """Run `app`. Report an error that the user can fix as a message and an exit code, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output is UTF-8 in every locale, like the files that the commands write.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        app()
    except Failure as error:
        _print_error(f"{error.message}\n{error.hint}".rstrip())
        sys.exit(error.exit_code)
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        _print_error(
            f"{prefix}{error.strerror or error}\nCheck the path, its permissions and the free space."
        )
        sys.exit(2)
    except UnicodeEncodeError as error:
        if error.encoding == "utf-8":
            raise
        _print_error(f"{error.object}: this locale cannot encode the name.\nSet PYTHONUTF8=1 and run again.")
        sys.exit(2)


def _print_error(message: str) -> None:
    print(sanitize_text(f"error: {message}"), file=sys.stderr)
