"""Generation of the JSON Schemas in `schemas/`. `python -m curate.schemas DIR` writes them to DIR."""

import sys
from pathlib import Path
from typing import Any

import msgspec

import harvest
from curate.common.files import write_json
from curate.leakage.schema import Leak, Summary
from curate.pipeline.recipe import RecipeFile
from curate.release.differences import Change
from curate.release.manifest import Manifest
from curate.release.rows import Link, Record, Removed
from curate.steps import STEPS

_STRUCTS_BY_SCHEMA_NAME = {
    "record": Record,
    "removed": Removed,
    "link": Link,
    "change": Change,
    "manifest": Manifest,
    "leak": Leak,
    "audit-summary": Summary,
}


def generate_schemas() -> dict[str, dict[str, Any]]:
    """Return every schema by its file name."""
    schemas = {name: msgspec.json.schema(struct) for name, struct in _STRUCTS_BY_SCHEMA_NAME.items()} | {
        "recipe": _generate_recipe_schema()
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    # Python's \A and \Z are ^ and $ in JSON Schema's regular expressions.
    encoded = msgspec.json.encode(schemas).replace(rb"\\A", b"^").replace(rb"\\Z", b"$")
    return {f"{name}.schema.json": dialect | schema for name, schema in msgspec.json.decode(encoded).items()}


def _generate_recipe_schema() -> dict[str, Any]:
    """Return the schema of `RecipeFile`, with each source and step as a union member tagged by `use`."""
    registries: dict[str, dict[str, Any]] = {
        "sources": {name: harvest.SOURCES[name] for name in harvest.SOURCES},
        "steps": STEPS,
    }
    (root, *_), definitions = msgspec.json.schema_components(
        [RecipeFile, *registries["sources"].values(), *STEPS.values()]
    )
    recipe = definitions["RecipeFile"]
    recipe["required"] = []  # `name` defaults to the stem of the file name.
    for key, registry in registries.items():
        choices: list[dict[str, Any]] = []
        for name, struct in registry.items():
            definition = definitions[struct.__name__]
            definition["properties"] |= {"use": {"const": name}} | (
                {"for": {"type": "object"}} if key == "steps" else {}
            )
            definition["required"] = ["use", *definition.get("required", [])]
            choices.append({"$ref": f"#/$defs/{struct.__name__}"})
        custom_step = {"properties": {"use": {"type": "string", "pattern": ":"}}, "required": ["use"]}
        recipe["properties"][key]["items"] = {"anyOf": choices + [custom_step] * (key == "steps")}
    return root | {"$defs": definitions}


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(exist_ok=True)
    for file_name, schema in generate_schemas().items():
        write_json(output_directory / file_name, schema)
