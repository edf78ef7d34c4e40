"""`Session`, the `requests` session for APIs and file downloads, and `Host`, its per-host configuration.

The transport adapter enforces the host allowlist, credentials, rate limits, retries and size limits. They
therefore also apply to each redirect, and to a third-party client library that uses the session.
"""

import io
import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from http.cookiejar import DefaultCookiePolicy
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin, urlsplit

import requests
from msgspec.structs import replace
from requests.adapters import HTTPAdapter

from harvest.common.errors import OutageError
from harvest.common.limits import MAX_FILE_BYTES
from harvest.common.logs import get_logger
from harvest.core.responses import FetchFailure, Response, Validator, validate_status
from harvest.core.source import Round
from harvest.core.store import Store
from harvest.http import mirrors
from harvest.http.rate_limit import MAX_PAUSE_SECONDS, RateLimiter
from harvest.http.retry import CircuitBreaker, RetryPolicy, classify_service_error, parse_retry_after
from harvest.http.transport import execute_request
from harvest.http.urls import MAX_REDIRECTS, get_standard_host

logger = get_logger(__name__)

# A shorter credential is not redacted, because it could occur in documents by coincidence.
_MIN_SECRET_CHARACTERS = 8
_INVALID_RESPONSE_HINT = (
    "The service's response is unusable. Check any proxy or mirror, or retry later. "
    "Fetched documents remain stored."
)
_URLLIB3_LOGGER_NAMES = ("urllib3.connectionpool", "urllib3.connection")


class Quota(NamedTuple):
    """A sliding-window limit: at most `max_requests` in any `window_seconds`, for the given URL paths."""

    max_requests: int
    window_seconds: float
    path_prefixes: tuple[str, ...] = ("/",)


@dataclass(frozen=True)
class Host:
    """A host to which a `Session` may send requests, with its credentials and rate limits.

    Attributes:
        name: The exact host name, in lower case. It does not cover subdomains or non-standard ports.
        interval: The minimum number of seconds between requests. Ignored for a loopback mirror.
        quotas: Further limits. An exhausted quota pauses all requests to the host. If the session has a
            round, quota usage and pauses are stored, and so apply across runs.
        headers: Credential headers, added to each https request to this host and to no other request. The
            last word of each value is redacted from response bodies, response headers and urllib3's log
            records, if it has at least 8 characters.
        params: Credential query parameters, which are added and redacted like `headers`.
        parse_retry_delay: Given the body of a 429 response without a valid Retry-After header, returns the
            delay in seconds, or None for the default.
        max_pause_seconds: The longest pause to wait for. A longer one raises `CheckFailed`.
        redacted_values: Secrets that the caller sends itself, such as a password. They are redacted from
            urllib3's log records, but not from responses, because they may be ordinary words.
    """

    name: str
    interval: float = 0.0
    quotas: Sequence[Quota] = ()
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    params: Mapping[str, str] = field(default_factory=dict, repr=False)
    parse_retry_delay: Callable[[bytes], float | None] = lambda _: None
    max_pause_seconds: float = MAX_PAUSE_SECONDS
    redacted_values: Sequence[str] = field(default=(), repr=False)

    def get_secrets(self) -> set[str]:
        """Return the credentials to redact, without an authentication scheme such as "Bearer"."""
        values = (*self.headers.values(), *self.params.values())
        return {
            token
            for value in values
            if len(token := value.strip().rpartition(" ")[2]) >= _MIN_SECRET_CHARACTERS
        }


class RequestError(OutageError):
    """A request was not allowed, or received no complete response. `failure` is the reason.

    The message names only the host, because a URL may contain a credential.
    """

    def __init__(self, host: str, failure: FetchFailure) -> None:
        hint = "" if failure.category == "transient" else _INVALID_RESPONSE_HINT
        super().__init__(f"A request to {host} failed: {failure}.", hint)
        self.failure = failure


class Session(requests.Session):
    """An HTTP session that is restricted to `hosts`, with rate limiting, retries and size limits.

    `fetch` and `read` store their responses. The inherited `get`, `post` and so on do not. These return the
    last response, whatever its status, and raise `RequestError` if a request is not allowed or receives no
    complete response. Any request raises `CheckFailed` if a pause exceeds `Host.max_pause_seconds`.

    Every request, including a POST, is retried according to `RetryPolicy` after a network error or HTTP 408,
    429 or 5xx. HARVEST_MIRRORS applies. Bodies are always buffered in memory. Cookies are not retained, and
    ~/.netrc is not used. A session is not thread-safe, and must be closed, for example by `with`.

    Args:
        run: The round that stores the responses, quota usage and pauses. If None, nothing is stored, and
            `fetch` and `read` are unavailable.
        hosts: The allowed hosts, for redirects too.
        timeout: Seconds per attempt, extended by one second for each 10 KB of body received. It overrides
            the `timeout` argument of a request.
        max_bytes: The maximum size of a response body, after decompression.
    """

    def __init__(
        self,
        run: Round | None,
        hosts: Iterable[Host],
        *,
        timeout: float = 60.0,
        max_bytes: int = MAX_FILE_BYTES,
    ) -> None:
        super().__init__()
        self._run, self._circuit_breaker = run, CircuitBreaker()
        self._adapter = _PolicyAdapter(run.store if run else None, hosts, timeout, max_bytes)
        self.adapters.clear()
        self.mount("", self._adapter)
        self.headers["User-Agent"] = f"harvest-curate/{version('harvest-curate')}"
        self.max_redirects = MAX_REDIRECTS
        self.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        # Without an explicit `auth`, requests would send the credentials in ~/.netrc.
        self.auth = lambda request: request

    def request(self, method: Any, url: Any, *arguments: Any, **options: Any) -> requests.Response:
        """Send a request. Raise `RequestError` for too many redirects or an invalid URL."""
        try:
            return super().request(method, url, *arguments, **options)
        except requests.TooManyRedirects:
            failure = FetchFailure("redirect_loop")
        except ValueError:
            failure = FetchFailure("bad_url")
        # Raised outside the handlers, so that no chained exception reveals the URL.
        raise RequestError(get_standard_host(url) or "an invalid URL", failure)

    def fetch(
        self, url: str, *, version: str = "", validate: Validator | None = None, **options: Any
    ) -> Response:
        """Return the stored response for `url` if it is fresh. Otherwise GET it, and store the result.

        The request is conditional if possible. A request error, or any status except 200 and a confirming
        304, is stored and returned as a response with a `failure`. Use `Store.read_body` to get the body.

        Args:
            url: The URL, including its query. It is the key in the store, even after a redirect.
            version: The listing's current version token for `url`.
            validate: Checks a new 200 response, and can reject it, for example as a login page.
            options: Keyword arguments for `get`, except `params`.

        Raises:
            OutageError: `MAX_CONSECUTIVE_FAILURES` consecutive URLs of the host had transient failures.
        """
        run = self._run
        if run is None or "params" in options:
            raise ValueError(
                "`fetch` requires a session with a round, and the query in `url`, not in `params`"
            )
        if (stored := run.store.get_latest(url)) and run.is_fresh(stored, version):
            return stored
        body, headers = b"", options.pop("headers", {}) | run.get_conditional_headers(url)
        try:
            http_response = self.get(url, headers=headers, **options)
        except RequestError as error:
            response = Response(url, fetch_time=time.time(), failure=error.failure)
        else:
            body, response = http_response.content, _convert_response(url, http_response)
            response = run.resolve_not_modified(response) or _validate_response(response, body, validate)
        (response,) = run.store.add_responses([(replace(response, version=version), body)])
        self._circuit_breaker.record_result(
            get_standard_host(url) or "", response.failure, has_failed_before=bool(stored and stored.failure)
        )
        return response

    def read(self, url: str, *, validate: Validator | None = None) -> bytes:
        """Fetch a listing with `fetch`, and return its body.

        Raise `OutageError` for any failure, because continuing would silently omit documents.
        """
        assert self._run
        response = self.fetch(url, validate=validate)
        if response.failure:
            # Stored as transient, so that the next run retries: no corpus can be built without the listing.
            self._run.store.add_responses(
                [(response.with_failure(response.failure.cause, response.failure.detail, "transient"), b"")]
            )
            raise OutageError(f"The listing {url} cannot be read: {response.failure}.")
        return self._run.store.read_body(response)

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """On a redirect to another origin, remove the Authorization header, and reject a request body."""
        url = prepared_request.url or ""
        if self.should_strip_auth(response.url, url):
            prepared_request.headers.pop("Authorization", None)
            if prepared_request.body:
                raise RequestError(
                    get_standard_host(response.url) or "", FetchFailure("off_site", "a form was redirected")
                )


def _convert_response(url: str, http_response: requests.Response) -> Response:
    content_type, etag, last_modified = (
        http_response.headers.get(name, "") for name in ("Content-Type", "ETag", "Last-Modified")
    )
    return Response(
        url,
        http_response.status_code,
        content_type,
        etag=etag,
        last_modified=last_modified,
        fetch_time=time.time(),
    )


def _validate_response(response: Response, body: bytes, validate: Validator | None) -> Response:
    response = classify_service_error(validate_status(response))
    return validate(response, body) if validate and not response.failure else response


class _PolicyAdapter(HTTPAdapter):
    """The transport adapter that applies the policies of a `Session` to each request and redirect."""

    def __init__(self, store: Store | None, hosts: Iterable[Host], timeout: float, max_bytes: int) -> None:
        super().__init__()
        self._store, self._timeout, self._max_bytes = store, timeout, max_bytes
        self._hosts = {host.name: host for host in hosts}
        self._mirrors = mirrors.load_mirrors()
        self._rate_limiters = {
            name: RateLimiter(name, store, logger.warning, host.max_pause_seconds)
            for name, host in self._hosts.items()
        }
        # For each quota key, the times of its last `max_requests` requests, in seconds since the epoch.
        self._request_times: dict[str, list[float]] = {}
        for name in _URLLIB3_LOGGER_NAMES:
            logging.getLogger(name).addFilter(self._redact_log_record)

    def close(self) -> None:
        for name in _URLLIB3_LOGGER_NAMES:
            logging.getLogger(name).removeFilter(self._redact_log_record)
        super().close()

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        """Send `request` if its host is allowed, with rate limiting and retries."""
        url = request.url or ""
        host = self._hosts.get(get_standard_host(url) or "")
        if host is None:
            name = urlsplit(url).hostname or "another scheme"
            raise RequestError(name, FetchFailure("off_site", f"{name[:200]} is not an allowed host"))
        mirror = mirrors.find_mirror(host.name, self._mirrors)
        is_loopback, rate_limiter = mirrors.is_loopback(mirror), self._rate_limiters[host.name]
        options |= {"stream": True, "timeout": self._timeout} | ({"proxies": {}} if is_loopback else {})
        outgoing_request, send = _build_outgoing_request(request, host, mirror), super().send
        retry_policy = RetryPolicy(rate_limiter, is_loopback)
        while True:
            self._wait_for_rate_limits(host, urlsplit(url).path, 0.0 if is_loopback else host.interval)
            result = execute_request(
                lambda: send(outgoing_request, **options), self._timeout, self._max_bytes
            )
            if isinstance(result, FetchFailure):
                if (delay := retry_policy.schedule_retry(Response(url, failure=result), None)) is None:
                    raise RequestError(host.name, result)
            else:
                http_response, body = result
                requested_delay = parse_retry_after(http_response.headers.get("Retry-After", ""))
                if requested_delay is None and http_response.status_code == 429:
                    requested_delay = host.parse_retry_delay(body)
                response = classify_service_error(Response(url, http_response.status_code))
                if (delay := retry_policy.schedule_retry(response, requested_delay)) is None:
                    return self._sanitize_response(request, http_response, body, mirror)
            time.sleep(delay)

    def _wait_for_rate_limits(self, host: Host, path: str, interval: float) -> None:
        """Sleep until `host` may receive a request for `path`, and count that request against its quotas."""
        rate_limiter = self._rate_limiters[host.name]
        quotas = {
            f"{host.name} {quota.window_seconds} {quota.path_prefixes}": quota
            for quota in host.quotas
            if path.startswith(quota.path_prefixes)
        }
        for key, quota in quotas.items():
            times = self._request_times.setdefault(key, [])
            times[:] = (self._store and self._store.get_metadata("quota", key, list[float])) or times
            if len(times) >= quota.max_requests:
                rate_limiter.pause(times[-quota.max_requests] + quota.window_seconds - time.time())
        while delay := rate_limiter.try_acquire("", interval):
            time.sleep(delay)
        for key, quota in quotas.items():
            self._request_times[key] = [*self._request_times[key], time.time()][-quota.max_requests :]
            if self._store:
                self._store.put_metadata("quota", key, self._request_times[key])

    def _sanitize_response(
        self, request: requests.PreparedRequest, response: requests.Response, body: bytes, mirror: str | None
    ) -> requests.Response:
        """Attach `body` to `response`, restore the original URLs, and redact any echoed credentials."""
        response.request, response.url = request, request.url or ""
        for secret in self._collect_secrets():
            body = re.sub(_build_secret_pattern(secret).encode(), b"REDACTED", body)
        # A redirect's body is discarded, because requests would retain it until the end of the chain.
        response.raw = io.BytesIO(b"" if response.is_redirect else body)
        response.headers.update({name: self._redact_text(value) for name, value in response.headers.items()})
        if mirror and (location := response.headers.get("Location")):
            response.headers["Location"] = urljoin(
                response.url, mirrors.from_mirror_url(location, mirror, response.url)
            )
        return response

    def _collect_secrets(self) -> set[str]:
        return {secret for host in self._hosts.values() for secret in host.get_secrets()}

    def _redact_text(self, text: str, *extra_secrets: str) -> str:
        for secret in (*self._collect_secrets(), *filter(None, extra_secrets)):
            text = re.sub(_build_secret_pattern(secret), "REDACTED", text)
        return text

    def _redact_log_record(self, record: logging.LogRecord) -> bool:
        extra_secrets = (secret for host in self._hosts.values() for secret in host.redacted_values)
        # `exc_info` is removed because the traceback for a malformed header contains that header.
        record.msg, record.args, record.exc_info = (
            self._redact_text(record.getMessage(), *extra_secrets),
            None,
            None,
        )
        return True


def _build_secret_pattern(secret: str) -> str:
    """Return a regular expression that matches `secret` literally, percent-encoded or JSON-escaped."""
    return "".join(
        char if char.isalnum() else rf"(?:\\*{re.escape(char)}|(?i:(?:%(?:25)*|\\+u00){ord(char):02x}))"
        for char in secret
    )


def _build_outgoing_request(
    request: requests.PreparedRequest, host: Host, mirror: str | None
) -> requests.PreparedRequest:
    """Return a copy of `request` with the credentials and the mirror URL, which the caller must not see."""
    outgoing, parts = request.copy(), urlsplit(request.url or "")
    if parts.scheme == "https":
        outgoing.headers.update({name: value.strip() for name, value in host.headers.items()})
        if host.params:
            caller_params = [
                param
                for param in parts.query.split("&")
                if param and param.partition("=")[0] not in host.params
            ]
            parts = parts._replace(query="&".join([*caller_params, urlencode(host.params)]))
    else:
        outgoing.headers.pop("Authorization", None)
    outgoing.url = mirrors.to_mirror_url(parts.geturl(), mirror) if mirror else parts.geturl()
    if mirror:
        outgoing.headers["X-Forwarded-Host"] = host.name
    return outgoing
