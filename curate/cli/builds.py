"""The `build`, `refresh` and `recipe` commands, which take a recipe."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

import curate
from curate.cli.option_groups import OptionGroup
from curate.cli.options import (
    AssignmentsOption,
    FieldOptions,
    GrobidOption,
    KeepSplitsOption,
    RoutesOption,
    SavedPagesOption,
    SchedulerOption,
    SkipInvalidOption,
    parse_source_settings,
)
from curate.recipes import find_bundled_table, list_bundled_recipes, resolve_recipe_path
from harvest.common.cli import DEFAULT_DATA_DIRECTORY, DataOption
from harvest.common.console import print_table, sanitize_text
lazy from curate.release.result import Release

RecipeArgument = Annotated[
    str,
    typer.Argument(
        metavar="RECIPE",
        help=f"Path of a TOML recipe, or a bundled recipe: {', '.join(list_bundled_recipes())}.",
    ),
]
InputOption = Annotated[
    list[Path] | None,
    typer.Option("--input", metavar="CORPUS...", help="Read these corpora instead of the recipe's sources."),
]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Release name. Default: the recipe's name.")
]
LimitOption = Annotated[
    int | None, typer.Option(metavar="N", help="Use a trial release of N documents, named NAME-limit-N.")
]
UrlListsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--urls", metavar="LIST...", help="Files of URLs to fetch. Their ids and splits are preserved."
    ),
]
DateOption = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Override this bound of the recipe's date range."
    ),
]
VenuesOption = Annotated[
    list[str] | None, typer.Option("--venue", metavar="ID", help="OpenReview venue id. Repeatable.")
]
_VERSION_LEVEL_DESCRIPTIONS = {
    "major": "dev or test changed, so scores are not comparable",
    "minor": "train changed; dev and test are the same",
    "patch": "only metadata changed",
}


def _build_source_settings(
    url_lists: UrlListsOption = None,
    saved_paths: SavedPagesOption = None,
    routes: RoutesOption = None,
    start: DateOption = None,
    end: DateOption = None,
    venues: VenuesOption = None,
    assignments: AssignmentsOption = None,
) -> dict[str, Any]:
    date_range = {"start": start and start.date(), "end": end and end.date()}
    return parse_source_settings(
        assignments, urls=url_lists, saved=saved_paths, routes=routes, **date_range, venues=venues
    )


SourceOptions = Annotated[dict[str, Any], OptionGroup(_build_source_settings)]


def run_build(
    *,
    recipe: RecipeArgument,
    input_paths: InputOption = None,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    name: NameOption = None,
    limit: LimitOption = None,
    source_settings: SourceOptions,
    grobid: GrobidOption = None,
    keep_splits: KeepSplitsOption = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Release --input with its existing splits, removing only leaks.")
    ] = False,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Harvest, filter, deduplicate, split and release a corpus."""
    release = curate.build(
        recipe,
        input_paths or None,
        data,
        name=name,
        limit=limit,
        source_settings=source_settings,
        grobid=grobid,
        keep_splits=keep_splits,
        adopt=adopt,
        fields=fields,
        skip_bad=skip_invalid,
        scheduler=scheduler,
    )
    _print_release(release)


def run_refresh(
    *,
    recipe: RecipeArgument,
    input_paths: InputOption = None,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    name: NameOption = None,
    limit: LimitOption = None,
    source_settings: SourceOptions,
    grobid: GrobidOption = None,
    grow: Annotated[
        bool, typer.Option("--grow", help="Add new documents to dev and test, up to the recipe's sizes.")
    ] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Continue even if many published documents are removed.")
    ] = False,
    fields: FieldOptions,
    skip_invalid: SkipInvalidOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Build the next version, preserving the published splits."""
    release = curate.refresh(
        recipe,
        input_paths or None,
        data,
        name=name,
        limit=limit,
        source_settings=source_settings,
        grobid=grobid,
        grow=grow,
        accept_loss=accept_loss,
        fields=fields,
        skip_bad=skip_invalid,
        scheduler=scheduler,
    )
    if release.is_new:
        _print_release(release)
    else:
        print(sanitize_text(f"{release.path} is still the latest version: nothing changed."))


def run_recipe(recipe: RecipeArgument) -> None:
    """Print a recipe or a bundled term table, to use as a template."""
    sys.stdout.buffer.write((find_bundled_table(recipe) or resolve_recipe_path(recipe)).read_bytes())


def _print_release(release: Release) -> None:
    manifest = release.manifest
    rows = [
        (
            step["step"],
            step["received"],
            step["removed"],
            ", ".join(f"{count:,} {reason}" for reason, count in step["reasons"].items()),
        )
        for step in manifest["steps"]
    ]
    print_table(("step", "received", "removed", "reasons"), rows)
    part_counts = " + ".join(f"{count:,} {part}" for part, count in release.counts.items())
    print(f"\n{manifest['counts']['read']:,} read = {part_counts}")
    for changes in manifest["history"][-1:]:
        change_counts = ", ".join(
            f"{sum(changes[change_type].values()):,} {change_type}"
            for change_type in ("added", "removed", "changed")
        )
        description = _VERSION_LEVEL_DESCRIPTIONS[changes["level"]]
        print(f"{changes['previous']} to {changes['version']}: {change_counts} ({description})")
    print(
        sanitize_text(f"Release: {release.path}{'' if release.is_new else ' (already built, and identical)'}")
    )
    print(sanitize_text(f"Report:  {release.report}"))
