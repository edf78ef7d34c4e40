"""The `harvest SOURCE` commands, whose options are generated from the fields of the `Source` subclass."""

import os
import re
from inspect import Parameter, Signature
from typing import Annotated, Any

import msgspec
import typer
from msgspec import inspect

import harvest
from harvest.common.cli import (
    DEFAULT_DATA_DIRECTORY,
    DataOption,
    create_app,
    expand_list_options,
    make_choice_validator,
)
from harvest.common.console import print_table
from harvest.common.errors import InputError
from harvest.common.logs import get_logger
from harvest.core.source import Source
from harvest.registry import SOURCE_ENTRIES

logger = get_logger(__name__)


def run_source_command(name: str, arguments: list[str]) -> None:
    """Build the Typer command for the source `name`, and run it with the command-line `arguments`."""
    source_type = harvest.SOURCES[name]

    def fetch_source(
        limit: Annotated[int | None, typer.Option(metavar="N", help="Select at most N documents.")] = None,
        refresh: Annotated[
            bool,
            typer.Option(
                "--refresh", help="Read the listings again, and fetch new, changed and failed documents."
            ),
        ] = False,
        preview: Annotated[
            bool, typer.Option("--preview", help="Show what would be selected, without storing anything.")
        ] = False,
        data: DataOption = DEFAULT_DATA_DIRECTORY,
        **field_values: Any,
    ) -> None:
        try:
            settings = {key: value for key, value in field_values.items() if value not in (None, [])}
            source = msgspec.convert(settings, source_type, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(
                _format_validation_error(source_type, str(error), settings), f"See `harvest {name} --help`."
            ) from error
        if preview:
            source.preview().show()  # type: ignore[attr-defined]
            return
        summary = harvest.fetch(source, data, limit=limit, refresh=refresh)
        if unmatched_count := sum(1 for _ in harvest.unclaimed([source])):
            logger.warning(f"Skipped {unmatched_count:,} list rows or files that do not belong to {name}.")
        print_table(("source", "outcome", "urls"), summary.to_rows())
        if summary.missing:
            logger.info("`harvest status` lists each missing URL with its cause.")

    # Typer reads the options from the signature, so replace `**field_values` with a parameter per field.
    type_info = inspect.type_info(source_type)
    assert isinstance(type_info, inspect.StructType)
    shared_parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in Signature.from_callable(fetch_source).parameters.values()
    ][:-1]
    shared_parameters = [
        parameter
        for parameter in shared_parameters
        if parameter.name != "preview" or hasattr(source_type, "preview")
    ]
    parameters = [*(_make_parameter(source_type, field) for field in type_info.fields), *shared_parameters]
    fetch_source.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    fetch_source.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = create_app()
    app.command(help=SOURCE_ENTRIES[name][1])(fetch_source)
    # A positional query or URL may follow a list of paths, so only an existing path extends the list.
    path_flags = [_get_flag(source_type, key) for key in source_type.PATH_KEYS]
    app(expand_list_options(arguments, path_flags, os.path.exists), prog_name=f"harvest {name}")


def _get_flag(source_type: type[Source], field_name: str) -> str:
    return source_type.FLAGS.get(field_name, f"--{field_name.replace('_', '-')}")


def _format_validation_error(source_type: type[Source], message: str, settings: dict[str, Any]) -> str:
    """Rewrite a msgspec validation `message` so that it names command-line flags instead of fields."""
    if match := re.fullmatch(r"(.*) - at `\$\.(\w+).*", message):
        cause, field_name = match.groups()
        cause = "expected a date as YYYY-MM-DD" if "date" in cause else cause[0].lower() + cause[1:]
        return f"Invalid value {settings[field_name]!r} for {_get_flag(source_type, field_name)}: {cause}."
    message = re.sub(r"^Object missing required field (.*)", r"\1 is missing", message)
    for field_name in source_type.__struct_fields__:
        message = message.replace(f"`{field_name}`", _get_flag(source_type, field_name))
    return f"{message}."


def _make_parameter(source_type: type[Source], field: inspect.Field) -> Parameter:
    """Return the Typer parameter for `field`.

    Values other than booleans remain strings, so that msgspec converts and validates them as for a recipe.
    """
    field_type, help_text = field.type, ""
    if isinstance(field_type, inspect.Metadata):
        help_text = (field_type.extra_json_schema or {}).get("description", "")
        field_type = field_type.type
    flag = _get_flag(source_type, field.name)
    cli_type: Any = str | None
    if isinstance(field_type, inspect.CollectionType):
        cli_type, help_text, field_type = list[str] | None, f"{help_text} Repeatable.", field_type.item_type
    if isinstance(field_type, inspect.UnionType):
        field_type = field_type.types[0]
    validator = (
        make_choice_validator(flag, field_type.values)
        if isinstance(field_type, inspect.LiteralType)
        else None
    )
    if isinstance(field_type, inspect.BoolType):
        cli_type, option = bool | None, typer.Option(f"{flag}/--no-{flag[2:]}", help=help_text)
    elif flag.startswith("-"):
        option = typer.Option(
            flag,
            metavar="PATH..." if field.name in source_type.PATH_KEYS else _get_metavar(field_type),
            help=help_text,
            callback=validator,
        )
    else:
        option = typer.Argument(metavar=flag, help=help_text)
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[cli_type, option])


def _get_metavar(field_type: inspect.Type) -> str:
    if isinstance(field_type, inspect.LiteralType):
        return "|".join(map(str, field_type.values))
    return {inspect.DateType: "YYYY-MM-DD", inspect.IntType: "N", inspect.FloatType: "N"}.get(
        type(field_type), "TEXT"
    )
