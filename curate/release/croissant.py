"""Generation of `croissant.json`, the release's metadata in the MLCommons Croissant 1.1 format."""

import re
from typing import Any

from curate.release.manifest import Data, Manifest

_CROISSANT_TERMS = (
    "arrayShape",
    "citeAs",
    "column",
    "extract",
    "field",
    "fileObject",
    "fileSet",
    "includes",
    "isArray",
    "recordSet",
    "source",
)
_JSON_LD_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
} | {term: f"cr:{term}" for term in _CROISSANT_TERMS}
_DATA_TYPES = {"int64": "sc:Integer", "float64": "sc:Float", "bool": "sc:Boolean"}
# The reference loader reads JSON with pandas, which converts columns with these names to timestamps.
_DATE_COLUMN_PATTERN = re.compile(r"date|datetime|modified|timestamp.*|.*_at|.*_time", re.IGNORECASE)


def build_croissant(manifest: Manifest) -> dict[str, Any]:
    data_by_stem: dict[str, Data] = {
        stem: data for stem, data in manifest.get_data_by_stem().items() if data.rows
    }
    optional_properties = {
        "license": manifest.recipe["license"],
        "citeAs": manifest.recipe["citation"],
        "url": manifest.recipe["url"],
    }
    return {
        "@context": _JSON_LD_CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": manifest.name,
        "description": manifest.recipe["description"] or f"The corpus {manifest.name}.",
        "version": manifest.version,
        **{key: value for key, value in optional_properties.items() if value},
        "distribution": [
            _build_file_object(manifest, name) for data in data_by_stem.values() for name in data.files
        ],
        # A record set has a single source file, so there is one per shard.
        "recordSet": [
            _build_record_set(stem if len(data.files) == 1 else file_name.partition(".")[0], file_name, data)
            for stem, data in data_by_stem.items()
            for file_name in data.files
        ],
    }


def _build_file_object(manifest: Manifest, name: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileObject",
        "@id": name,
        "name": name,
        "contentUrl": name,
        "contentSize": f"{manifest.files[name].size} B",
        "encodingFormat": "application/x-parquet" if name.endswith(".parquet") else "application/jsonlines",
        "sha256": manifest.files[name].sha256,
    }


def _build_record_set(name: str, file_name: str, data: Data) -> dict[str, Any]:
    fields = []
    for column, column_type in data.columns.items():
        list_depth = 0
        while isinstance(column_type, list):
            column_type, list_depth = column_type[0], list_depth + 1
        # Croissant has no type for objects or mixed values.
        if (
            isinstance(column_type, dict)
            or column_type == "json"
            or not re.fullmatch(r"[\w.-]+", column, re.ASCII)
        ):
            continue
        is_date = (
            not list_depth and _DATE_COLUMN_PATTERN.fullmatch(column) and not file_name.endswith(".parquet")
        )
        if is_date and column_type not in ("date", "day"):
            continue  # The loader would return wrong dates or fail.
        fields.append(
            {
                "@type": "cr:Field",
                "@id": f"{name}/{column}",
                "name": column,
                "dataType": "sc:Date" if is_date else _DATA_TYPES.get(column_type, "sc:Text"),
                **({"isArray": True, "arrayShape": ",".join(["-1"] * list_depth)} if list_depth else {}),
                "source": {"fileObject": {"@id": file_name}, "extract": {"column": column}},
            }
        )
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
