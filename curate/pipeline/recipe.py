"""Parsing and validation of recipes: TOML files that configure the sources, steps, split and release."""

import importlib
import importlib.util
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

import harvest
from curate.common.validation import convert_settings, validate_choice
from curate.recipes import resolve_recipe_path, resolve_referenced_path
from curate.release.settings import Chart, ReleaseSettings
from curate.splitting.settings import SplitSettings
from curate.steps import STEPS, Step
from harvest.common.errors import InputError

# The name is used as a directory name.
CorpusName = Annotated[str, Meta(pattern=r"\A\w[\w.-]{0,99}\Z")]


class RecipeFile(msgspec.Struct, forbid_unknown_fields=True):
    """The top-level keys of a recipe. The `use` key of a source or step selects its other keys."""

    name: CorpusName
    description: str = ""
    license: str = ""
    citation: str = ""
    url: str = ""
    per_source: bool = False
    # Ids and URLs to exclude from all future versions.
    takedown: tuple[str, ...] = ()
    sources: list[dict[str, Any]] = []
    steps: list[dict[str, Any]] = []
    split: SplitSettings = SplitSettings()
    release: ReleaseSettings = ReleaseSettings()
    charts: tuple[Chart, ...] = ()


# The keys that `Recipe` copies from `RecipeFile` without conversion.
_PASSTHROUGH_KEYS = [key for key in RecipeFile.__struct_fields__ if key not in ("sources", "steps")]


@dataclass(frozen=True)
class Stage:
    """One `[[steps]]` entry: its name, its default step, and the variants from `for.SOURCE.KEY` overrides."""

    name: str
    step: Step
    steps_by_source: dict[str, Step]


@dataclass(frozen=True)
class Recipe:
    """A validated `RecipeFile`, with its sources and steps instantiated and its paths resolved."""

    name: str
    description: str
    license: str
    citation: str
    url: str
    per_source: bool
    takedown: tuple[str, ...]
    sources: list[harvest.Source]
    stages: list[Stage]
    split: SplitSettings
    release: ReleaseSettings
    charts: tuple[Chart, ...]

    def get_required_columns(self) -> list[str]:
        """Return the fields that the steps, the split and the charts read as columns."""
        steps = [step for stage in self.stages for step in (stage.step, *stage.steps_by_source.values())]
        return (
            [name for step in steps for name in step.get_required_columns()]
            + self.split.get_required_columns()
            + [chart.field for chart in self.charts if chart.show != "counts"]
        )

    def to_dict(self) -> dict[str, Any]:
        """Return all settings, including defaults, as JSON values for the manifest.

        Machine-specific values are reduced: paths to file names, and a step's `local_keys` to booleans.
        """

        def serialize_source(source: harvest.Source) -> dict[str, Any]:
            return {"use": source.name} | _serialize_settings(source, source.PATH_KEYS)

        def serialize_step(step: Step) -> dict[str, Any]:
            local_flags = {key: bool(getattr(step, key)) for key in step.local_keys}
            return _serialize_settings(step, step.path_keys) | local_flags

        def serialize_stage(stage: Stage) -> dict[str, Any]:
            variants = {source: serialize_step(step) for source, step in stage.steps_by_source.items()}
            return {"use": stage.name} | serialize_step(stage.step) | ({"for": variants} if variants else {})

        settings = {key: getattr(self, key) for key in _PASSTHROUGH_KEYS}
        settings |= {
            "sources": list(map(serialize_source, self.sources)),
            "steps": list(map(serialize_stage, self.stages)),
        }
        return msgspec.json.decode(msgspec.json.encode(settings), type=dict)


def read_recipe(recipe: str | Path) -> Recipe:
    """Read and validate `recipe`, which is the name of a bundled recipe or the path of a TOML file."""
    path = resolve_recipe_path(recipe)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: byte {error.start + 1} is not valid UTF-8.", "Save the recipe as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        hint = "Quote strings, write true and false in lower case, and put Windows paths in 'single quotes'."
        raise InputError(f"{path} is not valid TOML: {error}.", hint) from None
    except RecursionError, ValueError:
        raise InputError(
            f"{path}: brackets are nested too deeply, or a number is too long.",
            "Check that this file is a recipe.",
        ) from None
    if not document:
        raise InputError(f"{path} is empty.", "`curate recipe example` prints an example recipe.")
    recipe_file = convert_settings({"name": path.stem} | document, RecipeFile, str(path))
    sources = [_parse_source(table, path, number) for number, table in enumerate(recipe_file.sources, 1)]
    stages = [_parse_stage(table, path, number) for number, table in enumerate(recipe_file.steps, 1)]
    if source_names := [source.name for source in sources]:
        for name in recipe_file.split.test_only:
            validate_choice(name, source_names, f"{path}: [split], `test_only`")
        for stage in stages:
            for name in stage.steps_by_source:
                validate_choice(name, source_names, f"{path}: step {stage.name}, `for`")
    passthrough_values = {key: getattr(recipe_file, key) for key in _PASSTHROUGH_KEYS}
    return Recipe(**passthrough_values, sources=sources, stages=stages)


def _parse_source(table: dict[str, Any], recipe_path: Path, source_number: int) -> harvest.Source:
    location = f"{recipe_path}: source {source_number}"
    source_type = harvest.SOURCES[
        validate_choice(table.pop("use", None), harvest.SOURCES, f"{location}, `use`")
    ]
    source = convert_settings(table, source_type, f"{location} ({source_type.name})")
    return _resolve_paths(source, source_type.PATH_KEYS, recipe_path.parent, location)


def _parse_stage(table: dict[str, Any], recipe_path: Path, step_number: int) -> Stage:
    location = f"{recipe_path}: step {step_number}"
    step_name, overrides_by_source = table.pop("use", None), table.pop("for", {})
    if isinstance(step_name, str) and ":" in step_name:
        step_type = _import_custom_step(step_name, recipe_path.parent, location)
        step_name = step_name.rpartition(":")[2]
    else:
        step_type = STEPS[
            validate_choice(step_name, STEPS, f"{location}, `use`", "Specify a custom step as file.py:Class.")
        ]
    location += f" ({step_name})"
    if not isinstance(overrides_by_source, dict) or not all(
        isinstance(overrides, dict) for overrides in overrides_by_source.values()
    ):
        raise InputError(
            f"{location}: `for` requires a source and a key.", "Write it as for.SOURCE.KEY = VALUE."
        )

    def create_step(overrides: dict[str, Any], step_location: str) -> Step:
        step = convert_settings(table | overrides, step_type, step_location)
        return _resolve_paths(step, step_type.path_keys, recipe_path.parent, step_location)

    return Stage(
        step_name,
        create_step({}, location),
        {
            source: create_step(overrides, f"{location}, for {source}")
            for source, overrides in overrides_by_source.items()
        },
    )


def _import_custom_step(reference: str, recipe_directory: Path, location: str) -> type[Step]:
    """Import the class that `reference` specifies as "file.py:Class" or "package.module:Class"."""
    module_reference, _, class_name = reference.rpartition(":")
    try:
        if module_reference.startswith(".") and not module_reference.endswith(".py"):
            raise ImportError("a module name must be absolute, and a file name must end in .py")
        if module_reference.endswith(".py"):
            spec = importlib.util.spec_from_file_location(
                f"_recipe_{Path(module_reference).stem}", recipe_directory / module_reference
            )
            assert spec and spec.loader
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(module_reference)
    except (OSError, ImportError, SyntaxError, ValueError) as error:
        hint = "A file path is relative to the recipe's directory; a module must be installed."
        raise InputError(f"{location}: cannot load {module_reference}: {error}.", hint) from None
    step_types = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Step) and value.decide is not Step.decide
    }
    return step_types[
        validate_choice(
            class_name, step_types, f"{location}, `use`", "It must subclass curate.Step and define `decide`."
        )
    ]


def _resolve_paths[Settings: msgspec.Struct](
    settings: Settings, path_keys: Iterable[str], recipe_directory: Path, location: str
) -> Settings:
    """Return `settings` with the paths under `path_keys` resolved against `recipe_directory`.

    `location` is the prefix of error messages.
    """
    resolved_paths = {}
    for key in path_keys:
        paths = getattr(settings, key)
        try:
            resolved_paths[key] = type(paths)(
                str(resolve_referenced_path(recipe_directory, path)) for path in paths
            )
        except (RuntimeError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else "~ refers to an unknown user"
            raise InputError(f"{location}, `{key}`: {cause}.", "Check the path.") from None
    return msgspec.structs.replace(settings, **resolved_paths)


def _serialize_settings(settings: msgspec.Struct, path_keys: Iterable[str]) -> dict[str, Any]:
    """Return `settings` as a dict, with the paths under `path_keys` reduced to file names."""
    file_names = {key: [Path(path).name for path in getattr(settings, key)] for key in path_keys}
    return {**msgspec.to_builtins(settings), **file_names}
