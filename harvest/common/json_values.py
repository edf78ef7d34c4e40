"""Decoding and type validation of JSON from remote services.

The messages of the `ValueError`s raised here can be stored as failure details.
"""

import json
from typing import Any

import msgspec


def convert_json(value: Any, target_type: Any) -> Any:
    """Convert a JSON value to `target_type`, or raise `ValueError`.

    A lone surrogate, which UTF-8 cannot encode, becomes "?".
    """
    encoded = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return msgspec.json.decode(encoded, type=target_type, strict=False)


def decode_json(body: bytes, target_type: Any) -> Any:
    """Decode `body` as `target_type`. Raise `ValueError` if it is malformed or does not match the type."""
    try:
        return convert_json(json.loads(body), target_type)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def compute_depth(value: Any) -> int:
    """Return the nesting depth of a JSON value, 0 for a scalar, by breadth-first traversal."""
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
        ]
    return depth
