"""Shared fixtures, and the network guard that restricts the tests and their child processes to loopback."""

import os
import runpy
from pathlib import Path

import pytest

from tests.fakes import start_news_fakes

NETWORK_GUARD_DIRECTORY = Path(__file__).parent / "offline"


def pytest_configure():
    runpy.run_path(str(NETWORK_GUARD_DIRECTORY / "sitecustomize.py"))
    python_paths = [str(NETWORK_GUARD_DIRECTORY), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, python_paths))
    # A proxy on loopback would forward requests to hosts that the guard blocks.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.pop("HARVEST_MIRRORS", None)


@pytest.fixture
def web(monkeypatch):
    """Start empty fakes of the Wayback Machine and both newspapers, and point HARVEST_MIRRORS at them."""
    with start_news_fakes() as fakes:
        monkeypatch.setenv("HARVEST_MIRRORS", fakes.mirrors)
        yield fakes
