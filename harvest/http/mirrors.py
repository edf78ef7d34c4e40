"""Mirrors: send the requests for a host to another origin, while the store records the original URLs."""

import os
from ipaddress import ip_address
from urllib.parse import urlsplit, urlunsplit

from harvest.common.errors import InputError

MIRRORS_VARIABLE = "HARVEST_MIRRORS"


def load_mirrors() -> dict[str, str]:
    """Return the mirror origin of each host in HARVEST_MIRRORS, whose format is `HOST=URL,HOST=URL`."""
    mirrors = {}
    for entry in filter(str.strip, os.environ.get(MIRRORS_VARIABLE, "").split(",")):
        host, _, origin = (part.strip() for part in entry.partition("="))
        if not host or "/" in host or not _is_origin(origin):
            raise InputError(
                f"Invalid entry {entry!r} in {MIRRORS_VARIABLE}: expected HOST=URL.",
                "Specify comma-separated entries such as web.archive.org=http://127.0.0.1:8001.",
            )
        mirrors[host.lower()] = origin.rstrip("/")
    return mirrors


def _is_origin(url: str) -> bool:
    """Return whether `url` is an http(s) URL with a host, and without a path, query or fragment."""
    try:
        parts = urlsplit(url)
        # Reading `port` raises ValueError if it is invalid.
        is_root_url = parts.port != 0 and not (parts.path.strip("/") or parts.query or parts.fragment)
    except ValueError:
        return False
    return is_root_url and parts.scheme in ("http", "https") and bool(parts.hostname)


def find_mirror(host: str, mirrors: dict[str, str]) -> str | None:
    """Return the mirror of `host`, or else of its nearest parent domain that has one."""
    while host and host not in mirrors:
        host = host.partition(".")[2]
    return mirrors.get(host)


def to_mirror_url(url: str, mirror: str) -> str:
    """Return `url` with the origin `mirror`, and without its fragment."""
    parts = urlsplit(url)
    return mirror + urlunsplit(("", "", parts.path or "/", parts.query, ""))


def from_mirror_url(location: str, mirror: str, request_url: str) -> str:
    """Return the redirect target `location`, with the origin of `request_url` if it points to `mirror`."""
    if not location.startswith(f"{mirror}/"):
        return location
    parts = urlsplit(request_url)
    return f"{parts.scheme}://{parts.netloc}{location.removeprefix(mirror)}"


def is_loopback(mirror: str | None) -> bool:
    host = urlsplit(mirror or "").hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
