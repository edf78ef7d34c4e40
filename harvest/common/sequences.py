"""Normalisation of values that may be one item or a sequence of items."""

from collections.abc import Sequence
from typing import Any


def ensure_list(value: Any) -> list[Any]:
    """Return a sequence as a list, and wrap any other value, a string included, in a list."""
    if isinstance(value, list):
        return value
    return list(value) if not isinstance(value, str | bytes) and isinstance(value, Sequence) else [value]
