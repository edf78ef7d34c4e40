"""A fake Wayback Machine with the CDX and replay APIs."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from email.utils import format_datetime
from itertools import groupby
from typing import NamedTuple
from urllib.parse import parse_qs, quote, quote_plus, unquote_plus, urlsplit

from tests.fakes.service import HTML, FakeService, get_url_key, parse_url_date

TEXT = {"Content-Type": "text/plain;charset=UTF-8"}
ARCHIVE_PAGE = b"<!DOCTYPE html><html><head><title>Wayback Machine</title></head><body></body></html>"
EXCLUSION_BODY = b"org.archive.wayback.exception.AdministrativeAccessControlException: Blocked Site Error\n"


class Capture(NamedTuple):
    timestamp: str
    url: str
    status: int
    headers: dict
    body: bytes


def parse_timestamp(timestamp):
    return datetime.strptime(timestamp, "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def build_replay_url(timestamp, url):
    return f"https://web.archive.org/web/{timestamp}id_/{quote(url, safe=':/?=&%')}"


class Archive(FakeService):
    def __init__(self):
        super().__init__("web.archive.org")
        self.rows_per_page = 10_000
        self.is_excluded = False
        self._captures = defaultdict(list)

    def add(self, url, body=b"", *, timestamp=None, status=200, redirect=None, headers=None):
        """Add a capture of `url`. `timestamp` defaults to noon of the date in `url`."""
        timestamp = timestamp or f"{''.join(parse_url_date(url) or '20160101')}120000"
        headers = HTML | (headers or {})
        if redirect:
            status, headers = 301, {"Location": build_replay_url(timestamp, redirect)}
        self._captures[get_url_key(url)].append(Capture(timestamp, url, status, headers, body))

    def respond(self, url):
        if match := re.fullmatch(r"https://web\.archive\.org/web/(\d{14})id_/(.+)", url):
            return self._respond_to_replay(*match.groups())
        if urlsplit(url).path == "/cdx/search/cdx":
            return self._respond_to_cdx_query(parse_qs(urlsplit(url).query))
        return 404, HTML, ARCHIVE_PAGE

    def _respond_to_replay(self, timestamp, url):
        if self.is_excluded:
            return 200, HTML, ARCHIVE_PAGE
        captures = self._captures.get(get_url_key(url))
        if not captures:
            return 404, HTML, ARCHIVE_PAGE
        nearest = min(
            captures, key=lambda capture: abs(parse_timestamp(capture.timestamp) - parse_timestamp(timestamp))
        )
        if nearest.timestamp != timestamp:
            return 302, TEXT | {"Location": build_replay_url(nearest.timestamp, nearest.url)}, b""
        memento = {"Memento-Datetime": format_datetime(parse_timestamp(timestamp), usegmt=True)}
        return nearest.status, nearest.headers | memento, nearest.body

    def _respond_to_cdx_query(self, query):
        if self.is_excluded:
            return 403, TEXT, EXCLUSION_BODY
        requested_key, is_prefix_match = get_url_key(query["url"][0]), query.get("matchType") == ["prefix"]
        resume_key = unquote_plus(query.get("resumeKey", [""])[0])
        rows = [
            {
                "urlkey": quote(key, safe="/?=&"),
                "timestamp": capture.timestamp,
                "original": quote(capture.url, safe=":/?=&%"),
                "mimetype": capture.headers.get("Content-Type", "unk").partition(";")[0],
                "statuscode": str(capture.status),
                "digest": "A" * 32,
                "length": str(len(capture.body)),
            }
            for key in sorted(self._captures)
            if (key.startswith(requested_key) if is_prefix_match else key == requested_key)
            for capture in sorted(self._captures[key], key=lambda capture: capture.timestamp)
        ]
        for field, pattern in (text.split(":", 1) for text in query.get("filter", [])):
            rows = [row for row in rows if re.fullmatch(pattern, row[field])]
        rows = [row for row in rows if f"{row['urlkey']} {row['timestamp']}" > resume_key]
        for field, _, width in (text.partition(":") for text in query.get("collapse", [])):
            prefix_length = int(width) if width else None
            rows = [
                next(group)
                for _, group in groupby(
                    rows, lambda row, field=field, length=prefix_length: row[field][:length]
                )
            ]
        page = rows[: min(int(query.get("limit", [len(rows)])[0]), self.rows_per_page)]
        lines = [" ".join(row.values()) for row in page]
        if len(page) < len(rows) and query.get("showResumeKey") == ["true"]:
            lines += ["", quote_plus(f"{page[-1]['urlkey']} {page[-1]['timestamp']}")]
        return 200, TEXT, "".join(f"{line}\n" for line in lines).encode()
