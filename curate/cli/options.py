"""The arguments and options that several commands share.

Unless an option declares its flag, Typer derives the flag from the name of the command's parameter.
"""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

import curate
from curate.cli.option_groups import OptionGroup
from harvest.common.cli import make_choice_validator
from harvest.common.errors import InputError
lazy from curate.readers import Fields

_ROUTES = ("live", "saved", "wayback")

CorporaArgument = Annotated[
    list[Path],
    typer.Argument(metavar="CORPUS", help="Input files or directories, in any supported format."),
]
OutputDirectoryOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Output directory.")]
SkipInvalidOption = Annotated[
    bool, typer.Option("--skip-bad", help="Skip invalid input lines instead of failing.")
]
KeepSplitsOption = Annotated[
    bool,
    typer.Option("--keep-splits", help="Preserve the splits from the input's file names or `split` field."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on the Dask cluster with this scheduler. Requires a shared file system."
    ),
]
LanguageOption = Annotated[
    str, typer.Option(metavar="CODE", help="Language code for texts that do not specify a language.")
]
GrobidOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Use this GROBID server instead of the embedded PDF converter."),
]

SavedPagesOption = Annotated[
    list[Path] | None, typer.Option("--saved", metavar="PATH...", help="Saved pages or WARC files to import.")
]
RoutesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--route",
        metavar="|".join(_ROUTES),
        help="Where to fetch pages from. Repeat to add fallbacks, in order.",
        callback=make_choice_validator("--route", _ROUTES),
    ),
]
AssignmentsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting of the sources. Repeatable."),
]


# An alias is evaluated lazily, so Typer's inspection of the signature does not import the readers.
type _Fields = Fields


def _build_fields(
    id_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name of the id field. Default: auto-detected.")
    ] = None,
    title_field: Annotated[str | None, typer.Option(metavar="NAME", help="Name of the title field.")] = None,
    text_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name of the body text field.")
    ] = None,
    keyword_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name of the keyphrase field.")
    ] = None,
) -> _Fields:
    return curate.Fields(id_field, title_field, text_field, keyword_field)


FieldOptions = Annotated[_Fields, OptionGroup(_build_fields)]


def parse_source_settings(assignments: list[str] | None, **option_values: Any) -> dict[str, Any]:
    """Merge the nonempty `option_values` with the `KEY=VALUE` `assignments` of `--set`, which override them.

    A value is parsed as TOML, and is used as a plain string if that fails.
    """
    settings = {key: value for key, value in option_values.items() if value}
    for assignment in assignments or ():
        key, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"--set {assignment} has no value.", "Use the form --set KEY=VALUE.")
        try:
            # Quotes in a query delimit a phrase, and TOML parsing would remove them.
            is_query = key.strip() == "query"
            settings[key.strip()] = text if is_query else tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = text
    return settings
