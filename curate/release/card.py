"""The data card, `README.md`. Its YAML front matter configures loading with Hugging Face `datasets`."""

import hashlib
import math
import re
from typing import Any

import yaml
from markupsafe import Markup

from curate.release.manifest import Data, Manifest, merge_column_types
from curate.report.renderer import render_template
from curate.statistics.tables import build_statistics_tables

# `json` is the only dtype for which `datasets` does not convert a string that looks like a timestamp.
_HUGGING_FACE_DTYPES = {"date": "date32", "day": "string", "time": "json"}
_HUGGING_FACE_SPLITS = {"dev": "validation"}


class _QuotingDumper(yaml.SafeDumper):
    """A YAML dumper that double-quotes every string except simple words.

    An unquoted line break could end the front matter, and some parsers read an unquoted 1e3 as a number.
    """

    def serialize_string(self, text: str) -> yaml.ScalarNode:
        is_simple = re.fullmatch(r"[A-Za-z][\w .-]*", text, re.ASCII)
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_simple else '"')


_QuotingDumper.add_representer(str, _QuotingDumper.serialize_string)


def render_card(manifest: Manifest) -> str:
    """Return the data card. The records are the config "default", and each table is a further config."""
    configs = {}
    for table in ("", *manifest.tables):
        # `datasets` raises an error for a file without rows.
        if data_by_split := {
            _HUGGING_FACE_SPLITS.get(split, split): data
            for split, data in manifest.get_table_splits(table).items()
            if data.rows
        }:
            configs[table or "default"] = data_by_split
    metadata = {
        "pretty_name": manifest.name,
        "configs": [_build_config(manifest, name, splits) for name, splits in configs.items()],
        "dataset_info": [_build_dataset_info(manifest, name, splits) for name, splits in configs.items()],
    }
    front_matter = yaml.dump(metadata, Dumper=_QuotingDumper, sort_keys=False, width=math.inf)
    tables = [Markup(table.to_markdown()) for table in build_statistics_tables(manifest.statistics)]
    body = render_template(
        "card.md", manifest=manifest, merge_column_types=merge_column_types, statistics_tables=tables
    )
    return f"---\n{front_matter}---\n\n{body}"


def _build_config(manifest: Manifest, config_name: str, data_by_split: dict[str, Data]) -> dict[str, Any]:
    checksums = "".join(manifest.files[name].sha256 for data in data_by_split.values() for name in data.files)
    return {
        "config_name": config_name,
        "version": manifest.version,
        # `datasets` keys its cache by this entry, and would otherwise return another release's rows.
        "description": f"content {hashlib.sha256(checksums.encode()).hexdigest()[:16]}",
        "data_files": [{"split": split, "path": list(data.files)} for split, data in data_by_split.items()],
    }


def _build_dataset_info(
    manifest: Manifest, config_name: str, data_by_split: dict[str, Data]
) -> dict[str, Any]:
    split_sizes = [
        {
            "name": split,
            "num_bytes": sum(manifest.files[name].size for name in data.files),
            "num_examples": data.rows,
        }
        for split, data in data_by_split.items()
    ]
    features = _to_features(merge_column_types(data_by_split))
    return {"config_name": config_name, "features": features, "splits": split_sizes}


def _to_features(column_types: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name} | _to_feature(column_type) for name, column_type in column_types.items()]


def _to_feature(column_type: Any) -> dict[str, Any]:
    """Convert a column type from the manifest to the YAML form of a `datasets` feature."""
    if isinstance(column_type, dict):
        return {"struct": _to_features(column_type)}
    if isinstance(column_type, list):
        item_feature = _to_feature(column_type[0])
        return {"list": item_feature.get("dtype") or item_feature.get("struct") or item_feature}
    return {"dtype": _HUGGING_FACE_DTYPES.get(column_type, column_type)}
