"""Tests of the `harvest` command, and of the source settings that it shares with recipes."""

import gzip
import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import msgspec
import pytest

import harvest
from harvest.cli.main import app
from tests.fakes import CHALLENGE_PAGE, make_article, make_japantimes_url, make_nytimes_url
from tests.fakes.runs import HARVEST_COMMAND, run_harvest
from tests.shared import REPOSITORY_ROOT

MANUAL_PATH = REPOSITORY_ROOT / "docs" / "harvest.md"


def test_cli_fetches_url_list_then_reports_status_and_exports(web, tmp_path):
    web.publish(make_nytimes_url(1), make_article(make_nytimes_url(1)))
    web.archive.inject("story-3", 302, headers={"Location": "ftp://www.nytimes.com/\x1b[2J"})
    rows = [f"ny000000{number}\t{make_nytimes_url(number).removeprefix('https://')}" for number in (1, 2, 3)]
    (tmp_path / "valid.txt").write_text("\n".join([*rows, f"jp0000001\t{make_japantimes_url(1)}"]))
    data_option = ("--data", tmp_path / "data")

    result = run_harvest("nytimes", "--urls", tmp_path / "valid.txt", *data_option)
    assert result.returncode == 0 and re.search(r"nytimes +fetched +1\n", result.stdout)
    assert "written permission" in result.stderr and "do not belong to nytimes" in result.stderr

    status_output = run_harvest("status", *data_option).stdout
    assert re.search(r"nytimes +1 +2 +0 +done", status_output)
    assert re.search(
        rf"not_archived +{make_nytimes_url(2)} +saved: not_saved; wayback: not_archived", status_output
    )
    assert "off_site" in status_output and "\x1b" not in status_output
    assert json.loads(run_harvest("status", "--json", *data_option).stdout)["missing"][0]["id"] == "ny0000002"
    assert harvest.status(data_option[1]).to_pandas()["cause"].tolist() == ["not_archived", "off_site"]

    assert run_harvest("export", "--out", tmp_path / "out.jsonl", *data_option).returncode == 0
    record = json.loads((tmp_path / "out.jsonl").read_bytes())
    assert (record["id"], record["split"]) == ("ny0000001", "dev")

    (tmp_path / "manifest.json").write_text('{"made_with": "harvest-curate 0.2.0"}')
    for name in ("removed.jsonl", "test.jsonl"):
        (tmp_path / name).write_text("published")
    result = run_harvest("export", "--out", tmp_path / "test.jsonl", *data_option)
    assert result.returncode == 2 and "is a release" in result.stderr
    assert (tmp_path / "test.jsonl").read_text() == "published"


def test_extract_prints_record_or_failure_reason(tmp_path):
    (tmp_path / "page.html.gz").write_bytes(
        gzip.compress(make_article(make_nytimes_url(1), text="Café 東京."))
    )
    (tmp_path / "blocked.html").write_bytes(CHALLENGE_PAGE)

    result = run_harvest("extract", tmp_path / "page.html.gz", "--url", make_nytimes_url(1))
    assert json.loads(result.stdout)["abstract"].startswith("Café 東京.") and result.stdout.count("\n") == 1
    result = run_harvest("extract", tmp_path / "blocked.html", "--url", make_nytimes_url(1))
    assert (result.returncode, result.stdout) == (1, "") and "challenge" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nytimes --route pigeon", "live, saved, wayback"),
        ("nytimes --start 2017-01-01 --end 2016-01-01", "is after"),
        ("nytimes --start 2016", "Invalid value '2016' for --start: expected a date as YYYY-MM-DD"),
        ("site", "URL is missing"),
        ("extract absent.html --url story", "not a valid URL"),
        ("nytimes --limit 0", "`limit` must be at least 1, got 0"),
        ("nytimes --urls absent.txt", "absent.txt"),
        ("import absent", "absent does not exist"),
        ("extract absent.html --url https://www.nytimes.com/", "absent.html"),
        ("export --out out.csv", ".jsonl"),
        ("status", "no raw store"),
    ],
)
def test_cli_exits_2_with_message_when_input_is_invalid(web, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = run_harvest(*arguments.split())

    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
    assert not web.requests


@pytest.mark.parametrize("entry", ["web.archive.org", "web.archive.org=127.0.0.1:1", "a=http://127.0.0.1:x"])
def test_fetch_raises_when_mirror_entry_is_invalid(tmp_path, monkeypatch, entry):
    monkeypatch.setenv("HARVEST_MIRRORS", entry)
    with pytest.raises(harvest.InputError, match="HOST=URL"):
        harvest.fetch(harvest.NYTimes(routes=["saved"]), tmp_path)


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("nytimes", {"route": ["live"]}, "unknown field `route`"),
        ("nytimes", {"routes": []}, "routes"),
        ("nytimes", {"routes": ["live", "live"]}, "twice"),
        ("nytimes", {"discover": []}, "no articles are selected"),
        ("nytimes", {"saved": ["pages"], "routes": ["live"]}, "does not include"),
        ("japantimes", {"discover": ["html_sitemap"]}, "cdx, sitemap, rss"),
        ("example", {"routes": ["wayback"]}, "invented"),
    ],
)
def test_source_rejects_invalid_recipe_table(name, table, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(table, harvest.SOURCES[name])


def test_cli_shows_rate_and_remaining_time_when_stderr_is_terminal(web, tmp_path):
    web.japantimes.robots = "User-agent: *\nCrawl-delay: 0.2\n"
    for number in range(4):
        web.publish(make_japantimes_url(number), make_article(make_japantimes_url(number)))
    reader_fd, terminal_fd = pty.openpty()
    arguments = ["japantimes", "--discover", "rss", "--route", "live", "--data", tmp_path]
    output = b""
    with subprocess.Popen(
        [*HARVEST_COMMAND, *arguments], stderr=terminal_fd, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal_fd)
        with suppress(OSError):
            while chunk := os.read(reader_fd, 4096):
                output += chunk
    os.close(reader_fd)

    assert re.search(r"\d/4 articles, [\d.]+/s, 0:00:\d\d left", output.decode())


def test_help_imports_no_slow_dependencies():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *HARVEST_COMMAND[1:], "--help"], capture_output=True
    )

    assert b"japantimes" in result.stdout
    assert not re.findall(
        rb"\| +(scrapy|twisted|lxml|selectolax|pandas|warcio|msgspec|curate)\n", result.stderr
    )


def test_public_names_import_and_manual_covers_all_commands_and_keys():
    assert all(getattr(harvest, name) for name in harvest.__all__)
    manual = MANUAL_PATH.read_text(encoding="utf-8")
    for command in app.registered_commands:
        name = command.name or command.callback.__name__
        assert any(
            f"harvest {name}" in page.read_text(encoding="utf-8") for page in MANUAL_PATH.parent.rglob("*.md")
        )
    for key in harvest.NewsSource.__struct_fields__:
        assert f"`{key}`" in manual
