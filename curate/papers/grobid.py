"""PDF-to-TEI conversion on a GROBID server through its official client, with retries and health checks."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import requests
from grobid_client.grobid_client import GrobidClient

from curate.papers.errors import ConversionError
from harvest.common.errors import CheckFailed, InputError

START_COMMAND = "docker run --rm --init --ulimit core=0 -p 8070:8070 grobid/grobid:0.9.1-crf"
# GROBID's default configuration has a pool of ten engines.
MAX_CONCURRENT_REQUESTS = 8
# These two apply while the server responds with 503 (busy).
MAX_ATTEMPTS = 12
RETRY_DELAY_SECONDS = 5.0
# Longer than GROBID's own timeout of 120 seconds for parsing a PDF.
RESPONSE_TIMEOUT_SECONDS = 180.0
_HEALTH_CHECK_TIMEOUT_SECONDS = 10
_ERROR_CODE = re.compile(r"\[([A-Z_]{3,40})\]")


class _Client(GrobidClient):  # type: ignore[misc]
    """Overrides the base class, which retries a 503 indefinitely and reports a lost connection as a 400."""

    def post(self, *, data: dict[str, str], **arguments: Any) -> Any:
        try:
            # Without this parameter, some servers send each paper's title and authors to Crossref.
            return super().post(data=data | {"consolidateHeader": "0"}, **arguments)
        except requests.ReadTimeout as error:
            raise ConversionError(
                "timeout", f"GROBID gave no answer in {self.config['timeout']:g} s"
            ) from error
        except requests.RequestException as error:
            raise ConversionError("connection_lost", "GROBID closed the connection") from error

    def _handle_server_busy_retry(self, file_name: str, *_: object) -> tuple[str, int, str]:
        return file_name, 503, ""

    def _handle_unexpected_error(self, _: str, error: Exception) -> NoReturn:
        raise error


@dataclass(frozen=True)
class GrobidServer:
    url: str = field(repr=False)
    version: str
    max_attempts: int
    retry_delay_seconds: float
    timeout_seconds: float

    def convert_to_tei(self, pdf: Path) -> bytes:
        """Return the server's TEI for the file `pdf`.

        Raise `ConversionError` if this PDF fails, and `CheckFailed` if the server is down or stays busy.
        """
        client = _Client(grobid_server=self.url, timeout=self.timeout_seconds, check_server=False)
        pdf_bytes = pdf.read_bytes()
        for attempt in range(self.max_attempts):
            time.sleep(self.retry_delay_seconds if attempt else 0)
            try:
                _, status, body = client.process_pdf(
                    "processFulltextDocument", pdf_bytes, consolidate_header=False
                )
                if status != 503:
                    return _parse_response(status, body)
            except ConversionError:
                # An outage must abort the run instead of being recorded as a failure of each PDF.
                _check_health(self.url)
                raise
        raise CheckFailed(
            f"GROBID at {_redact_credentials(self.url)} was still busy (HTTP 503) "
            f"after {self.max_attempts} attempts.",
            "Completed conversions are cached. Run the same command again when the server has a free engine.",
        )


def connect_to_grobid(url: str) -> GrobidServer:
    """Validate `url`, check the server's health, and request its version."""
    url = url.strip().rstrip("/").removesuffix("/api")
    if not re.match(r"https?://[^/\s?#]+(?:/[^\s?#]*)?$", url, re.IGNORECASE):
        # The value is not quoted, because it can contain a password.
        raise InputError("`grobid` is not a valid HTTP URL.", "Specify a URL such as http://localhost:8070.")
    _check_health(url)
    body = _fetch_endpoint(url, "version").strip()
    # Recent servers respond with JSON, older ones with plain text.
    match = re.search(r'"version"\s*:\s*"([^"]+)"|^(\d[^\s<]*)$', body)
    if not match:
        raise _make_unavailable_error(url, "/api/version returned no version number")
    version = re.sub(r"[^\w.-]", "_", match[1] or match[2])[:60]
    return GrobidServer(url, version, MAX_ATTEMPTS, RETRY_DELAY_SECONDS, RESPONSE_TIMEOUT_SECONDS)


def _parse_response(status: int, body: str) -> bytes:
    """Return `body` for `status` 200. Otherwise raise `ConversionError`, with GROBID's error code if any."""
    if status == 200:
        return body.encode()
    if status == 204:
        raise ConversionError("no_text", "GROBID 204: nothing was extracted")
    code_match = _ERROR_CODE.search(body[:200])
    raise ConversionError(
        code_match[1] if code_match else f"http_{status}", f"GROBID {status}: {' '.join(body[:300].split())}"
    )


def _check_health(url: str) -> None:
    if _fetch_endpoint(url, "isalive").strip() != "true":
        raise _make_unavailable_error(url, '/api/isalive did not return "true"')


def _fetch_endpoint(url: str, endpoint: str) -> str:
    """Return the body of `GET url/api/endpoint`. Raise `CheckFailed` unless the status is 200."""
    try:
        response = requests.get(f"{url}/api/{endpoint}", timeout=_HEALTH_CHECK_TIMEOUT_SECONDS)
    except requests.RequestException, ValueError:
        # The original exception is suppressed, because its message can contain a password from the URL.
        raise _make_unavailable_error(url, f"/api/{endpoint} did not respond") from None
    if response.status_code != 200:
        raise _make_unavailable_error(url, f"/api/{endpoint} returned HTTP {response.status_code}")
    return response.text


def _make_unavailable_error(url: str, cause: str) -> CheckFailed:
    return CheckFailed(
        f"GROBID at {_redact_credentials(url)} is unavailable: {cause}.",
        f"Check the URL, or start the server and wait until it has loaded its models: {START_COMMAND}\n"
        "Completed conversions are cached. To use the embedded converter instead, specify no server.",
    )


def _redact_credentials(url: str) -> str:
    return re.sub(r"(?<=://).*@", "", url)
