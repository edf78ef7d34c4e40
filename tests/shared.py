"""Paths of the repository and of the real test data, which is stored outside it and not redistributable."""

from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"


def require_shared_path(relative_path):
    """Return `SHARED_DIRECTORY / relative_path`, or skip the calling test if that path does not exist."""
    path = SHARED_DIRECTORY / relative_path
    if not path.exists():
        pytest.skip(f"requires the real test data ../shared/{relative_path}")
    return path
