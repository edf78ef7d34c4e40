"""Helpers that run `harvest` in tests, as a library or as a command."""

import subprocess
import sys
import time
from datetime import date

import harvest

MARCH = {"start": date(2016, 3, 1), "end": date(2016, 3, 31)}
HARVEST_COMMAND = [sys.executable, "-c", "from harvest.cli.main import main; main()"]


def make_list_source(directory, urls, source_type=harvest.NYTimes, **settings):
    """Write `urls` to a list file in `directory`, and return a source that reads it."""
    path = directory / "urls.txt"
    path.write_text("".join(f"{url}\n" for url in urls), encoding="utf-8")
    return source_type(urls=[str(path)], **settings)


def fetch_outcomes(source, data_directory, limit=None):
    """Fetch `source`, and return the record or `FailedInput` of each URL."""
    harvest.fetch(source, data_directory, limit=limit)
    results = {}
    for outcome in harvest.outcomes(source, data_directory, limit=limit):
        url = outcome.url if isinstance(outcome, harvest.FailedInput) else outcome.record["url"]
        assert url not in results
        results[url] = outcome if isinstance(outcome, harvest.FailedInput) else outcome.record
    return results


def get_failure_reasons(results):
    return {url: result.reason for url, result in results.items() if isinstance(result, harvest.FailedInput)}


def run_harvest(*arguments):
    return subprocess.run(
        [*HARVEST_COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=120
    )


def wait_until(condition):
    """Poll `condition` until it is true. Fail after 30 seconds."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def raise_audit_event(_send, *event):
    """Call `sys.audit(*event)`. The signature suits `ChildProcess.submit`."""
    sys.audit(*event)
