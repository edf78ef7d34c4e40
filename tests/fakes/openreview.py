"""A fake OpenReview service for API v1 and v2.

Example:
    with serve_openreview(monkeypatch) as service:
        service.add_venue("A.cc/2024", api_version=2)
        service.add_submission("A.cc/2024", "paper1", [first_pdf, second_pdf])
        service.add_reply("paper1", "review1", "Official_Review", rating=4)
        service.add_revision("paper1", third_pdf)
"""

import hashlib
import io
import itertools
import json
import time
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.service import FakeService

JSON_HEADERS = {"Content-Type": "application/json; charset=utf-8"}
PUBLIC, PRIVATE = ["everyone"], ["Program_Chairs"]
ACCOUNT, PASSWORD = "reader@example.org", "correct horse"
FILE_ENDPOINTS = ("/pdf", "/attachment", "/references/pdf", "/notes/edits/pdf")


def _make_json_response(value, status=200):
    return status, JSON_HEADERS, json.dumps(value).encode()


def _make_error_response(status, name, **details):
    return _make_json_response(
        {"name": name, "message": f"{name} for {ACCOUNT}", "status": status, "details": details}, status
    )


def _unwrap_value(field):
    """Return the value of a content field. API v2 wraps it in an object."""
    return field.get("value") if isinstance(field, dict) else field


class OpenReviewApi(FakeService):
    """The account can read every note, like a venue's chair. Only API v2 notes have the key "invitations"."""

    def __init__(self):
        super().__init__("openreview.net")
        self.venues, self.notes, self.histories, self.files = {}, {}, {}, {}
        self.downloaded_paths, self.tokens = [], []
        self.max_page_size = 1000
        self.is_guest_challenge_enabled = True
        self.accepts_code = None  # A predicate on MFA codes, if the account has a second factor.
        self.file_quota = None  # (allowed file requests, seconds until the quota resets)
        self.zip_member_template = "{number}_{title}.pdf"
        self._clock, self._login_counter = itertools.count(1_600_000_000_000, 1000), itertools.count()
        self._file_request_count, self._quota_reset_time = 0, 0.0

    @property
    def mirrors(self):
        return f"openreview.net={self.base_url}"

    def add_venue(self, venue_id, api_version, **settings):
        """Add a venue. `settings` are the content of its API v2 group, such as `review_name`."""
        self.venues[venue_id] = api_version, settings

    def add_submission(
        self,
        venue_id,
        forum_id,
        pdfs,
        invitation_name=None,
        readers=PUBLIC,
        revision_readers=PUBLIC,
        **content,
    ):
        """Add and return a submission with one revision for each of `pdfs`. See `add_revision`."""
        api_version, settings = self.venues[venue_id]
        invitation_name = (
            invitation_name
            or settings.get("submission_name")
            or ("Blind_Submission", "Submission")[api_version - 1]
        )
        content = {"title": f"On {forum_id}", "abstract": f"What {forum_id} found."} | content
        self._add_note(
            api_version,
            forum_id,
            forum_id,
            f"{venue_id}/-/{invitation_name}",
            readers,
            content,
            number=len(self.notes) + 1,
        )
        self.notes[forum_id] |= {"license": "CC BY 4.0"} if api_version == 2 else {}
        self.histories[forum_id] = []
        for pdf in pdfs:
            self.add_revision(forum_id, pdf, revision_readers)
        return self.notes[forum_id]

    def add_revision(self, forum_id, pdf, readers=PUBLIC):
        """Set and return the submission's `pdf` field. `pdf` is a file's bytes or the literal field value.

        If `readers` is None, the revision is not added to the history.
        """
        note, now = self.notes[forum_id], next(self._clock)
        path = pdf
        if isinstance(pdf, bytes):
            path = f"/pdf/{hashlib.sha1(b'salt' + pdf).hexdigest()}.pdf"
            self.files[path] = pdf
        content = {"pdf": {"value": path} if "invitations" in note else path}
        note["content"] |= content
        note["tmdate"] = now
        if readers:
            revision = {
                "id": f"{forum_id}-r{len(self.histories[forum_id]) + 1}",
                "tcdate": now,
                "readers": readers,
            }
            edit = (
                {"note": {"id": forum_id, "content": content}}
                if "invitations" in note
                else {"content": content}
            )
            self.histories[forum_id].insert(0, revision | edit | {"cdate": note["cdate"]})
        return path

    def add_reply(
        self,
        forum_id,
        note_id,
        invitation_name,
        parent_id=None,
        signer="Reviewer_a",
        readers=PUBLIC,
        **content,
    ):
        """Add and return a reply to `parent_id`, or by default to the submission."""
        api_version = 2 if "invitations" in self.notes[forum_id] else 1
        fields = {"replyto": parent_id or forum_id, "signatures": [f"Venue/Paper1/{signer}"]}
        return self._add_note(
            api_version, note_id, forum_id, f"Venue/Paper1/-/{invitation_name}", readers, content, **fields
        )

    def load_recording(self, notes_path, references_path=None):
        """Add a recorded forum, whose first note is the submission, and return its venue id.

        The caller must add the PDFs to `files`.
        """
        submission, *replies = json.loads(notes_path.read_bytes())["notes"]
        for note in (submission, *replies, *submission["details"].get("replies", [])):
            self.notes[note["id"]] = {key: value for key, value in note.items() if key != "details"}
        venue_id = (submission.get("invitation") or submission["invitations"][0]).partition("/-/")[0]
        self.add_venue(venue_id, 2 if "invitations" in submission else 1)
        self.histories[submission["id"]] = (
            json.loads(references_path.read_bytes())["references"] if references_path else []
        )
        return venue_id

    def clear_logs(self):
        super().clear_logs()
        self.downloaded_paths.clear()

    def _add_note(self, api_version, note_id, forum_id, invitation, readers, content, **fields):
        now = next(self._clock)
        if api_version == 2:
            content = {
                key: value if isinstance(value, dict) else {"value": value} for key, value in content.items()
            }
        fields |= (
            {"invitations": [invitation, "Venue/-/Edit"]} if api_version == 2 else {"invitation": invitation}
        )
        timestamps = dict.fromkeys(("cdate", "tcdate", "tmdate"), now)
        self.notes[note_id] = (
            {"id": note_id, "forum": forum_id, "readers": readers, "content": content} | timestamps | fields
        )
        return self.notes[note_id]

    def _handle(self, url, headers, request_body=b""):
        self._request_token, self._request_body = (
            headers.get("Authorization", "").removeprefix("Bearer "),
            request_body,
        )
        return super()._handle(url, headers, request_body)

    def respond(self, url):
        url_parts = urlsplit(url)
        if self._request_body:
            return self._handle_login(url_parts.path, json.loads(self._request_body))
        api_version, query = (
            2 if url_parts.hostname.startswith("api2.") else 1,
            dict(parse_qsl(url_parts.query)),
        )
        if self._request_token and self._request_token not in self.tokens:
            return _make_error_response(401, "TokenExpiredError")
        if not self._request_token and self.is_guest_challenge_enabled and url_parts.path != "/groups":
            return _make_error_response(403, "ChallengeRequiredError")
        if url_parts.path in FILE_ENDPOINTS:
            return self._consume_file_quota() or self._handle_file(api_version, url_parts.path, query)
        if url_parts.path == "/groups":
            return self._handle_group(query["id"])
        if (api_version, url_parts.path) == (1, "/invitations"):
            invitations = {note.get("invitation", "") for note in self.notes.values()}
            prefix = query["regex"].removesuffix(".*")
            return _make_json_response(
                {"invitations": [{"id": name} for name in sorted(invitations) if name.startswith(prefix)]}
            )
        if (api_version, url_parts.path) == (1, "/references"):
            start = int(query["offset"])
            return _make_json_response(
                {"references": self.histories[query["referent"]][start : start + int(query["limit"])]}
            )
        if (api_version, url_parts.path) == (2, "/notes/edits"):
            return _make_json_response({"edits": self.histories[query["note.id"]]})
        return (
            self._handle_notes(api_version, query)
            if url_parts.path == "/notes"
            else _make_error_response(404, "NotFoundError")
        )

    def _handle_group(self, group_id):
        if group_id == "host":
            return _make_json_response({"groups": [{"id": group_id, "members": [*self.venues, "Gone.cc"]}]})
        if group_id not in self.venues:
            return _make_error_response(404, "NotFoundError")
        api_version, settings = self.venues[group_id]
        content = {key: {"value": value} for key, value in settings.items()}
        return _make_json_response(
            {
                "groups": [
                    {"id": group_id} | ({"domain": group_id, "content": content} if api_version == 2 else {})
                ]
            }
        )

    def _handle_notes(self, api_version, query):
        notes = [
            note for _, note in sorted(self.notes.items()) if ("invitations" in note) == (api_version == 2)
        ]
        page = [
            note
            for note in notes
            if note["id"] == query.get("id")
            or query.get("invitation") in note.get("invitations", [note.get("invitation")])
            if note["id"] > query.get("after", "")
        ][: min(int(query.get("limit", 1000)), self.max_page_size)]
        if "id" in query and not page:
            return _make_error_response(404, "NotFoundError")
        for index, submission in enumerate(page if query.get("details") == "replies" else []):
            replies = [note for note in notes if note["forum"] == submission["id"] != note["id"]]
            page[index] = submission | {"details": {"replies": replies}}
        return _make_json_response({"notes": page})

    def _consume_file_quota(self):
        """Count a file request. Return a 429 response if it exceeds `file_quota`, else None."""
        if self.file_quota:
            limit, reset_delay_seconds = self.file_quota
            if self._quota_reset_time and time.time() >= self._quota_reset_time:
                self._file_request_count, self._quota_reset_time = 0, 0.0
            self._file_request_count += 1
            if self._file_request_count > limit:
                self._quota_reset_time = self._quota_reset_time or time.time() + reset_delay_seconds
                reset_time = datetime.fromtimestamp(self._quota_reset_time + 0.001, UTC).isoformat(
                    timespec="milliseconds"
                )
                return _make_error_response(
                    429, "RateLimitError", limit=limit, resetTime=reset_time.replace("+00:00", "Z")
                )
        return None

    def _handle_file(self, api_version, endpoint, query):
        if (api_version, endpoint) == (2, "/attachment"):
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w") as archive:
                for index, forum_id in enumerate(query["ids"].split(",")):
                    note = self.notes[forum_id]
                    extra_fields = {
                        "title": _unwrap_value(note["content"]["title"]),
                        "letter": chr(ord("a") + index),
                    }
                    archive.writestr(
                        self.zip_member_template.format(**note, **extra_fields), self._serve_pdf(note)
                    )
            return 200, {"Content-Type": "application/zip"}, buffer.getvalue()
        if endpoint not in ("/pdf", FILE_ENDPOINTS[api_version + 1]):
            return _make_error_response(403, "ForbiddenError")
        entries = self.notes.values() if endpoint == "/pdf" else itertools.chain(*self.histories.values())
        entry = next(entry for entry in entries if entry["id"] == query["id"])
        body = self._serve_pdf(entry.get("note", entry))
        return (
            (200, {"Content-Type": "application/pdf"}, body)
            if body
            else _make_error_response(404, "NotFoundError")
        )

    def _serve_pdf(self, note):
        """Return the file of `note` and log its path, or return b"" if it does not exist."""
        path = _unwrap_value(note["content"]["pdf"])
        self.downloaded_paths += [path] * (path in self.files)
        return self.files.get(path, b"")

    def _handle_login(self, path, payload):
        if path == "/login" and (payload["id"], payload["password"]) != (ACCOUNT, PASSWORD):
            return _make_error_response(400, "InvalidCredentialsError")
        if path == "/login" and self.accepts_code:
            return _make_json_response(
                {"mfaPending": True, "mfaPendingToken": "pending", "mfaMethods": ["totp"]}
            )
        if path == "/mfa/verify" and not self.accepts_code(payload["code"]):
            return _make_error_response(401, "InvalidCodeError")
        self.tokens.append(f"secret-token-{next(self._login_counter)}")
        return _make_json_response({"token": self.tokens[-1], "user": {"profile": {"id": "~Reader1"}}})


@contextmanager
def serve_openreview(monkeypatch):
    """Serve an `OpenReviewApi` as the mirror of openreview.net, with valid credentials in the environment."""
    with OpenReviewApi().serve() as service:
        monkeypatch.setenv("HARVEST_MIRRORS", service.mirrors)
        monkeypatch.setenv("OPENREVIEW_USERNAME", ACCOUNT)
        monkeypatch.setenv("OPENREVIEW_PASSWORD", PASSWORD)
        for name in ("TOKEN", "MFA_CODE", "TOTP_SECRET"):
            monkeypatch.delenv(f"OPENREVIEW_{name}", raising=False)
        yield service
