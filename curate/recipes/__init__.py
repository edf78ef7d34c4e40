"""Lookup of the recipes and term tables that are bundled with the package."""

from pathlib import Path

from harvest.common.errors import InputError

_BUNDLE_DIRECTORY = Path(__file__).parent
_CORPUS_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".parquet", ".gz", ".zip")


def list_bundled_recipes() -> dict[str, Path]:
    """Return the path of each bundled recipe, by name."""
    return {path.stem: path for path in sorted(_BUNDLE_DIRECTORY.glob("*.toml"))}


def resolve_recipe_path(recipe: str | Path) -> Path:
    """Return the file of `recipe`, which is a bundled recipe's name (case-insensitive) or a path."""
    bundled_recipes = list_bundled_recipes()
    if isinstance(recipe, str) and recipe.lower() in bundled_recipes:
        return bundled_recipes[recipe.lower()]
    path = Path(recipe).expanduser()
    if not path.is_file() or path.suffix.lower() in _CORPUS_SUFFIXES:
        hint = f"Specify a TOML file, or one of: {', '.join(bundled_recipes)}."
        raise InputError(
            f"{str(recipe)!r} is not a recipe name or a recipe file.",
            f"{hint} Specify a corpus after --input." if path.exists() else hint,
        )
    return path


def find_bundled_table(file_name: str) -> Path | None:
    return next((path for path in _BUNDLE_DIRECTORY.glob("*.csv") if path.name == file_name), None)


def resolve_referenced_path(recipe_directory: Path, reference: str) -> Path:
    """Resolve the path `reference`, which occurs in a recipe, against `recipe_directory`.

    If that file does not exist, fall back to the bundled table of that name, so that a copy of a bundled
    recipe works in any directory.
    """
    path = recipe_directory / Path(reference).expanduser()
    return path if path.exists() else find_bundled_table(reference) or path
