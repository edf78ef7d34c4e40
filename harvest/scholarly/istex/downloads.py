"""Downloads of document parts. All but the metadata require a token or a member institution's IP address."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urljoin

import requests

from harvest.common.logs import get_logger
from harvest.common.records import Record, Target
from harvest.core.responses import Response
from harvest.core.source import Round
from harvest.http.session import RequestError, Session
from harvest.scholarly.istex import api
from harvest.scholarly.istex.parts import LOGIN_REQUIRED, detect_body_failure, get_url_suffix, may_have_part
from harvest.scholarly.istex.record import is_open_access

logger = get_logger(__name__)

_DOCUMENT_URL_PATTERN = re.compile(rf"https://{re.escape(api.HOST)}/(document|ark:)/")
_MAX_DENIALS_PER_ACCESS_CLASS = 10
# After this many denials and no successful download, the token is considered invalid.
_MAX_DENIALS_WITH_TOKEN = 5 * _MAX_DENIALS_PER_ACCESS_CLASS


def fetch_part(session: Session, url: str, part: str, version: str) -> Response:
    """Fetch, validate and store the `part` at `url`, unless the store has a fresh response for `version`."""
    return session.fetch(
        url,
        version=version,
        validate=partial(_validate_part, part),
        hooks={"response": _reject_login_redirect},
    )


def _validate_part(part: str, response: Response, body: bytes) -> Response:
    failure = detect_body_failure(part, body)
    return response.with_failure(failure.cause, failure.detail, failure.category) if failure else response


def _reject_login_redirect(response: requests.Response, **_: Any) -> None:
    """Raise `RequestError` if `response` redirects to anything but a document URL."""
    if response.is_redirect and not _DOCUMENT_URL_PATTERN.match(
        urljoin(response.url, response.headers["Location"])
    ):
        raise RequestError(api.HOST, LOGIN_REQUIRED)


class PartDownloader:
    """Downloads the requested `parts` of documents, and counts the results per access class.

    An access class is a (part name, is open access) pair, because open-access documents may need no login.
    Without a token, a class that has only been denied is no longer requested once it reaches the limit.
    """

    def __init__(self, run: Round, session: Session, parts: Sequence[str]) -> None:
        self._run, self._session, self._parts = run, session, parts
        self._denial_counts, self._success_counts = Counter[tuple[str, bool]](), Counter[tuple[str, bool]]()

    def download_parts(self, target: Target, metadata: Record) -> None:
        """Download the requested parts of `target` that may exist according to its `metadata`."""
        for part in (part for part in self._parts if may_have_part(metadata, part)):
            url, access_class = target.url + get_url_suffix(part), (part, is_open_access(metadata))
            if (
                self._denial_counts[access_class] >= _MAX_DENIALS_PER_ACCESS_CLASS
                and not self._success_counts[access_class]
                and not api.read_token()
            ):
                if self._run.store.get_latest(url) is None:
                    self._run.put([(Target(url), LOGIN_REQUIRED)])
                failure = self._run.get_stored_response(url).failure
            else:
                failure = fetch_part(self._session, url, part, target.version).failure
                self._success_counts[access_class] += not failure
            self._denial_counts[access_class] += bool(failure and failure.category == "refused")
        if self._denial_counts.total() >= _MAX_DENIALS_WITH_TOKEN:
            self._check_token()

    def report_denials(self) -> None:
        """Warn about denied files, if any. Raise `CheckFailed` instead if the token gave access to none."""
        if denial_count := self._denial_counts.total():
            self._check_token()
            hint = (
                "The token does not grant access to them."
                if api.read_token()
                else f"Set {api.TOKEN_VARIABLE} to download them."
            )
            logger.warning(
                f"istex: {denial_count:,} files require a login and are omitted from their records. {hint}"
            )

    def _check_token(self) -> None:
        if api.read_token() and not self._success_counts.total():
            raise api.make_token_error()
