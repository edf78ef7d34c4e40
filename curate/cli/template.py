"""The `init` command, which generates a recipe from a template."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import curate
from harvest.common.console import sanitize_text
lazy from harvest.common.logs import get_logger


def run_init(
    url: Annotated[str, typer.Argument(metavar="URL", help="Home page URL of a news site.")],
    output_path: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="Output recipe file. Default: named after the site."),
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="Keep only articles in this language, such as fr.")
    ] = None,
) -> None:
    """Generate a recipe for a keyphrase corpus from a news site."""
    recipe_path = curate.init(url, output_path, language=language)
    print(sanitize_text(recipe_path))
    get_logger(__name__).info(f"For a trial run: curate build {shlex.quote(str(recipe_path))} --limit 100")
