"""Accessors for Istex metadata. By publisher and age, a field may be absent, null, a scalar or a list."""

from typing import Any

from harvest.common.sequences import ensure_list


def get_field_values(metadata: Any, path: str) -> list[str]:
    """Return the distinct non-empty strings at the dotted `path` of `metadata`, with whitespace collapsed."""
    nodes = [metadata]
    for key in path.split("."):
        children = (node.get(key) for node in nodes if isinstance(node, dict))
        nodes = [item for child in children for item in ensure_list(child)]
    texts = (" ".join(str(node).split()) for node in nodes if isinstance(node, str | int))
    return list(dict.fromkeys(filter(None, texts)))


def get_field_value(metadata: Any, path: str) -> str:
    """Return the first string at the dotted `path` of `metadata`, or ""."""
    return next(iter(get_field_values(metadata, path)), "")
