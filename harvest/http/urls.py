"""Host extraction for HTTP URLs."""

from functools import lru_cache
from urllib.parse import urlsplit

MAX_REDIRECTS = 10


@lru_cache(maxsize=256)
def get_authority(url: str) -> str | None:
    """Return the host of `url`, with its port unless that is 80 or 443.

    Return None if `url` is invalid, is not http(s), or contains credentials.
    """
    try:
        parts = urlsplit(url)
        port_suffix = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    except ValueError:
        return None
    is_supported = parts.scheme in ("http", "https") and not {"@", "\\"} & set(parts.netloc)
    return parts.hostname + port_suffix if is_supported and parts.hostname else None


def get_standard_host(url: str) -> str | None:
    """Return the host of an http(s) URL with a standard port and no credentials, and otherwise None."""
    host = get_authority(url)
    return None if host and ":" in host else host
