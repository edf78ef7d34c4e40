"""Tests of `map_in_processes`, the ordered map on child processes."""

import os
from itertools import count, islice

import psutil
import pytest

import curate
from curate.common import executor


@pytest.fixture
def two_eager_processes(monkeypatch):
    """Make `map_in_processes` use two child processes from the first item."""
    monkeypatch.setattr(executor, "PROCESS_STARTUP_SECONDS", 0)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)


def test_map_in_processes_runs_in_parent_when_work_is_short():
    assert list(executor.map_in_processes(lambda number: (number, os.getpid()), range(3))) == [
        (number, os.getpid()) for number in range(3)
    ]


def test_map_in_processes_keeps_order_bounds_prefetch_and_stops_children_on_close(two_eager_processes):
    initial_children, numbers = set(psutil.Process().children()), count()
    results = executor.map_in_processes(hex, numbers)
    assert list(islice(results, 100)) == list(map(hex, range(100)))
    assert next(numbers) <= 107
    assert len(set(psutil.Process().children()) - initial_children) in (1, 2)
    results.close()
    assert set(psutil.Process().children()) <= initial_children


def test_map_in_processes_raises_when_child_exits(two_eager_processes):
    with pytest.raises(curate.CheckFailed, match="with code 7"):
        list(executor.map_in_processes(os._exit, [7]))
