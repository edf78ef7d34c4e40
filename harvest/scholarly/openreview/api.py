"""Wrapper for openreview-py's API v1 and v2 clients: login, pagination and error classification.

Both clients send their requests through the project's `Session`.
"""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import msgspec
import requests
lazy import openreview
lazy import pyotp
lazy from openreview import MfaRequiredException, OpenReviewException

from harvest.common.errors import CheckFailed, InputError, OutageError
from harvest.common.json_values import convert_json
from harvest.core.responses import FetchFailure
from harvest.core.source import Round
from harvest.http.session import Host, RequestError, Session

HOSTS_BY_API_VERSION = {1: "api.openreview.net", 2: "api2.openreview.net"}
# The service's limit on the items in one response.
MAX_PAGE_SIZE = 1000
# With their replies, `MAX_PAGE_SIZE` submissions can exceed the response size limit.
_NOTES_PER_PAGE = 200
_MAX_TOKEN_LIFETIME_SECONDS = 7 * 24 * 3600
_MAX_PAUSE_SECONDS = 25 * 3600.0
_LOGIN_HINT = (
    "Set OPENREVIEW_USERNAME and OPENREVIEW_PASSWORD (an account is free), or OPENREVIEW_TOKEN, "
    "and run the same command again. The data fetched so far is kept."
)


class ApiError(Exception):
    """One request or item failed with `failure`. Other requests may still succeed."""

    def __init__(self, failure: FetchFailure) -> None:
        self.failure = failure


@contextmanager
def translate_parse_errors() -> Iterator[None]:
    """Convert the exceptions that a malformed response causes to a transient `ApiError`.

    openreview-py does not validate responses, so a malformed value raises wherever it is first used.
    """
    try:
        yield
    except requests.RequestException, LookupError, TypeError, AttributeError, ValueError, RecursionError:
        raise ApiError(FetchFailure("bad_answer", "not what the API sends", "transient")) from None


class _UnauthorizedError(Exception):
    """The service returned HTTP 401."""


class _RateLimitDetails(msgspec.Struct, rename="camel"):
    reset_time: datetime
    limit: int = 0


class _RateLimitBody(msgspec.Struct):
    details: _RateLimitDetails


class ApiClient:
    """A client for both API versions.

    It logs in at the first request, so that a run with nothing to fetch needs no second factor.
    """

    def __init__(self, run: Round) -> None:
        # Called with the service's request quota whenever that quota is exhausted.
        self.on_rate_limit: Callable[[int], None] = lambda _: None
        # The session reads this dictionary for each request, so it must be updated in place.
        self._auth_headers: dict[str, str] = {}
        redacted_values = [os.environ.get("OPENREVIEW_PASSWORD", "")]
        hosts = [
            Host(
                host_name,
                0.5,
                headers=self._auth_headers,
                parse_retry_delay=self._parse_retry_delay,
                max_pause_seconds=_MAX_PAUSE_SECONDS,
                redacted_values=redacted_values,
            )
            for host_name in HOSTS_BY_API_VERSION.values()
        ]
        self._session = Session(run, hosts)
        self._session.hooks["response"].append(_raise_for_status)

    def close(self) -> None:
        self._session.close()

    def call_api[T](self, api_version: int, operation: Callable[[Any], T]) -> T:
        """Return the result of `operation` on the openreview-py client for `api_version`.

        Raise `ApiError` if only this request failed, and `CheckFailed` if the run must stop.
        """
        library_client = self._library_clients[api_version]
        try:
            with translate_parse_errors():
                try:
                    return operation(library_client)
                except _UnauthorizedError:
                    # A run can exceed the maximum token lifetime.
                    self._log_in(library_client=self._library_clients[2])
                    return operation(library_client)
        except _UnauthorizedError:
            raise CheckFailed("OpenReview returned HTTP 401 after a new login.", _LOGIN_HINT) from None
        except RequestError as error:
            raise ApiError(error.failure) from None

    def iter_note_pages(self, api_version: int, **query: str) -> Iterator[list[dict[str, Any]]]:
        """Yield pages of the notes that match `query`, with their replies, by keyset pagination on the id.

        The service may return a short page before the last one, so only an empty page ends the iteration.
        """
        pagination: dict[str, Any] = {"sort": "id", "limit": _NOTES_PER_PAGE}
        seen_cursors = set()
        while page := self.fetch_items(api_version, "get_notes", details="replies", **query, **pagination):
            if page[-1]["id"] in seen_cursors:
                raise ApiError(FetchFailure("bad_answer", "the same page again", "transient"))
            yield page
            pagination["after"] = page[-1]["id"]
            seen_cursors.add(pagination["after"])

    def fetch_items(self, api_version: int, method_name: str, **query: Any) -> list[dict[str, Any]]:
        """Call openreview-py's `method_name` with `query`, and return the attributes of each result."""

        def call_method(library_client: Any) -> list[dict[str, Any]]:
            return [
                vars(item) | {"id": convert_json(item.id, str)}
                for item in getattr(library_client, method_name)(**query)
            ]

        return self.call_api(api_version, call_method)

    def fetch_all_items(self, api_version: int, method_name: str, **query: Any) -> list[dict[str, Any]]:
        """Return the distinct items of all pages of `fetch_items`, by offset pagination."""
        items_by_id: dict[str, Any] = {}
        query |= {"limit": MAX_PAGE_SIZE, "offset": 0}
        while True:
            page = self.fetch_items(api_version, method_name, **query)
            previous_count = len(items_by_id)
            items_by_id |= {item["id"]: item for item in page}
            if len(page) < MAX_PAGE_SIZE or len(items_by_id) == previous_count:
                return list(items_by_id.values())
            query["offset"] += len(page)

    def download_file(self, api_version: int, path: str, **query: str) -> bytes:
        """Return the body at `path`. This bypasses openreview-py, which cannot download an edit's file."""
        url = f"https://{HOSTS_BY_API_VERSION[api_version]}{path}"
        return self.call_api(api_version, lambda _: self._session.get(url, params=query).content)

    @cached_property
    def _library_clients(self) -> dict[int, Any]:
        """The openreview-py clients by API version, logged in if the environment has credentials."""
        if find_spec("openreview") is None:
            raise InputError(
                "The openreview source requires openreview-py, which is not installed.",
                "Install the `openreview` extra: run pip install '.[openreview]' in the clone. "
                "Its dependency editdistance is built from source, which requires a C++ compiler.",
            )

        # The placeholder token stops the constructors from logging in on a session that has no timeout.
        library_clients = {
            1: openreview.Client(f"https://{HOSTS_BY_API_VERSION[1]}", token="none"),
            2: openreview.api.OpenReviewClient(f"https://{HOSTS_BY_API_VERSION[2]}", token="none"),
        }
        for library_client in library_clients.values():
            library_client.session.close()
            library_client.session = self._session
            del library_client.headers["Authorization"]
        if token := os.environ.get("OPENREVIEW_TOKEN", "").strip().removeprefix("Bearer "):
            if not re.fullmatch("[!-~]+", token):
                raise InputError(
                    "OPENREVIEW_TOKEN contains a space, a line break or another invalid character.",
                    "Set it to the complete token, on one line.",
                )
            self._auth_headers["Authorization"] = f"Bearer {token}"
        elif os.environ.get("OPENREVIEW_USERNAME") or os.environ.get("OPENREVIEW_PASSWORD"):
            self._log_in(library_clients[2])
        return library_clients

    def _log_in(self, library_client: Any) -> None:
        username, password = (os.environ.get(f"OPENREVIEW_{key}", "") for key in ("USERNAME", "PASSWORD"))
        if bool(username) != bool(password):
            raise InputError(f"OPENREVIEW_{'PASSWORD' if username else 'USERNAME'} is not set.", _LOGIN_HINT)
        if not username:
            raise CheckFailed("OpenReview requires a login, or the token has expired.", _LOGIN_HINT)
        self._auth_headers.clear()
        try:
            with redirect_stdout(sys.stderr), translate_parse_errors():
                library_client.login_user(
                    username.strip(), password, _MAX_TOKEN_LIFETIME_SECONDS, mfa_code_provider=_get_mfa_code
                )
        except MfaRequiredException:
            raise CheckFailed(
                "This OpenReview account requires a second authentication factor.",
                "Run the command in a terminal, or set OPENREVIEW_MFA_CODE or OPENREVIEW_TOTP_SECRET.",
            ) from None
        except (ApiError, _UnauthorizedError, OpenReviewException) as error:
            if isinstance(error, ApiError) and error.failure.category == "transient":
                raise OutageError(f"The login to OpenReview failed: {error.failure}.") from None
            # The service's message is omitted, because it can contain the account's email address.
            raise CheckFailed(
                "OpenReview rejected the login.",
                "Check OPENREVIEW_USERNAME, OPENREVIEW_PASSWORD and the second factor, if there is one.",
            ) from None
        # Move the token to the session, which adds it to requests and redacts it from responses.
        self._auth_headers["Authorization"] = library_client.headers.pop("Authorization")

    def _parse_retry_delay(self, body: bytes) -> float | None:
        """Return the seconds until the quota resets, from the `body` of a 429, and call `on_rate_limit`."""
        try:
            details = msgspec.json.decode(body, type=_RateLimitBody).details
        except ValueError, RecursionError:
            return None
        if details.limit > 0:
            self.on_rate_limit(details.limit)
        delay_seconds = details.reset_time.timestamp() - time.time()
        # A reset time in the past indicates clock skew.
        return delay_seconds if delay_seconds > 0 else None


def _get_mfa_code(_: str) -> str | None:
    """Return a TOTP code if OPENREVIEW_TOTP_SECRET is set, else the value of OPENREVIEW_MFA_CODE."""
    if not (secret := os.environ.get("OPENREVIEW_TOTP_SECRET", "").replace(" ", "")):
        return os.environ.get("OPENREVIEW_MFA_CODE", "").replace(" ", "")
    with suppress(ValueError):
        return pyotp.TOTP(secret).now()
    raise InputError(
        "OPENREVIEW_TOTP_SECRET is not a valid base32 key.",
        "Set it to the setup key of the authenticator app.",
    )


def _raise_for_status(response: requests.Response, **_: Any) -> None:
    """Raise the exception for an error `response`. This hook runs before openreview-py sees it."""
    status = response.status_code
    if status < 400:
        return
    if status == 401:
        raise _UnauthorizedError
    is_html = "html" in response.headers.get("Content-Type", "")
    if status == 403 and (is_html or b"ChallengeRequiredError" in response.content):
        raise CheckFailed("OpenReview requires a browser challenge unless you are logged in.", _LOGIN_HINT)
    if status == 429:
        raise OutageError("OpenReview still returns HTTP 429 (rate limit) after several retries.")
    if status >= 500 or status == 408:
        raise ApiError(FetchFailure("server_error", f"HTTP {status}", "transient"))
    raise ApiError(
        FetchFailure({403: "hidden", 404: "not_found"}.get(status, "http_error"), f"HTTP {status}")
    )
