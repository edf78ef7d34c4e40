"""Functions that return a copy of a recipe with options of the command line or previous release applied."""

import dataclasses
from pathlib import Path
from typing import Any

import msgspec

import harvest
from curate.common.validation import convert_settings, validate_choice
from curate.pipeline.recipe import CorpusName, Recipe, Stage
from curate.release.manifest import Options
from curate.steps import Step
from curate.steps.pdf import Pdf
from harvest.common.errors import InputError
from harvest.common.sequences import ensure_list


class _NameOption(msgspec.Struct):
    """A wrapper that lets `convert_settings` validate --name."""

    name: CorpusName


def override_name(recipe: Recipe, name: str | None, limit: int | None) -> Recipe:
    """Rename `recipe` to `name` or, if there is only a `limit`, to NAME-limit-N."""
    if limit is not None and limit < 1:
        raise InputError(f"`limit` must be at least 1, got {limit}.", "Omit --limit to use all documents.")
    # A trial needs a separate name. As version 1.0.0 of the full corpus, it would freeze the test set.
    name = name or (recipe.name if limit is None else f"{recipe.name}-limit-{limit}")
    return dataclasses.replace(recipe, name=convert_settings({"name": name}, _NameOption, "--name").name)


def override_source_settings(
    recipe: Recipe, overrides: dict[str, Any], options: Options, *, has_input: bool
) -> Recipe:
    """Apply `options.source_settings` and then `overrides` to the sources of `recipe`.

    The merged settings are stored in `options.source_settings`. Only the file names of paths are stored, so
    a refresh must repeat the path settings in `overrides`.
    """
    if has_input:
        if overrides:
            raise InputError(
                f"The source setting `{next(iter(overrides))}` has no effect, "
                "because --input replaces the sources.",
                "Omit either the setting or --input.",
            )
        return recipe
    if not recipe.sources:
        raise InputError(
            f"The recipe {recipe.name} has no [[sources]].", "Add a source, or specify a corpus with --input."
        )
    valid_keys = {key: None for source in recipe.sources for key in source.__struct_fields__}
    path_keys = {key for source in recipe.sources for key in source.PATH_KEYS}
    for key in overrides:
        validate_choice(key, valid_keys, "Source setting (--set)")
    if missing_keys := [key for key in options.source_settings if key in path_keys and key not in overrides]:
        missing_files = ", ".join(options.source_settings[missing_keys[0]])
        raise InputError(
            f"The previous version was built with `{missing_keys[0]}`: {missing_files}.",
            "Specify these files again.",
        )
    settings = options.source_settings | overrides
    settings |= {
        key: [str(path) for path in ensure_list(settings[key])] for key in path_keys & settings.keys()
    }
    file_names = {key: [Path(path).name for path in settings[key]] for key in path_keys & settings.keys()}
    options.source_settings = msgspec.json.decode(msgspec.json.encode(settings | file_names))
    return dataclasses.replace(
        recipe, sources=[_configure_source(source, settings) for source in recipe.sources]
    )


def override_grobid_url(
    recipe: Recipe, grobid_url: str | None, previous_recipe: dict[str, Any] | None = None
) -> Recipe:
    """Set `grobid_url` on every `pdf` step of `recipe`. None keeps the recipe's values.

    `previous_recipe`, from the previous manifest, records whether GROBID was used but not its URL. If it
    was used and a step now has no URL, raise an error instead of silently changing the converter.
    """
    pdf_steps = [stage.step for stage in recipe.stages if isinstance(stage.step, Pdf)]
    if grobid_url is None:
        was_grobid_used = any(step.get("grobid") for step in (previous_recipe or {}).get("steps", ()))
        if was_grobid_used and not all(step.grobid for step in pdf_steps):
            raise InputError(
                "The PDFs of the previous version were converted by GROBID.",
                "Specify the server with --grobid URL, or pass --grobid '' to use the embedded converter.",
            )
        return recipe
    if not pdf_steps:
        raise InputError(f"The recipe {recipe.name} has no `pdf` step.", "Omit --grobid.")

    def configure_step(step: Step) -> Step:
        return msgspec.structs.replace(step, grobid=grobid_url) if isinstance(step, Pdf) else step

    stages = [
        Stage(
            stage.name,
            configure_step(stage.step),
            {source: configure_step(step) for source, step in stage.steps_by_source.items()},
        )
        for stage in recipe.stages
    ]
    return dataclasses.replace(recipe, stages=stages)


def _configure_source(source: harvest.Source, settings: dict[str, Any]) -> harvest.Source:
    """Return `source` with those `settings` that are keys of its type. A list key accepts a single value."""
    current = msgspec.to_builtins(source)
    overrides = {key: value for key, value in settings.items() if key in current}
    list_overrides = {
        key: ensure_list(value) for key, value in overrides.items() if isinstance(current[key], list | tuple)
    }
    return convert_settings(current | overrides | list_overrides, type(source), source.name)
