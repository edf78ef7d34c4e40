"""A fake Istex API: search, scroll with server-side cursors, and files that require a token."""

import hashlib
import json
import re
from collections import Counter
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.service import HTML, FakeService

TOKEN = "eyJhbGciOi.invented.token"
LOGIN_PAGE = b"<!DOCTYPE html><html><body><form>Choisissez votre etablissement</form></body></html>"
JSON_HEADERS = {"Content-Type": "application/json"}


def make_identifier(name):
    return hashlib.sha1(str(name).encode()).hexdigest().upper()


def _make_error_response(status, message):
    return status, JSON_HEADERS, json.dumps({"_error": message}).encode()


class IstexApi(FakeService):
    """Every query matches every document, except for identifier lookups and the open-access filter."""

    def __init__(self):
        super().__init__("api.istex.fr")
        self.documents, self.files, self.cursors, self.queries = {}, {}, [], []
        # One entry per upcoming scroll request: None, "dropped" (connection) or "expired" (cursor).
        self.scroll_errors = []
        # Overrides the requested page size, for example to reproduce the pages of a recording.
        self.page_size = None
        self.login_response = 302, {"Location": "https://login.istex.example/wayf"}, b""
        self.aggregations = None

    def add(self, *documents):
        self.documents.update({document["id"]: document for document in documents})

    def respond(self, url):
        url_parts, request = urlsplit(url), self.requests[-1]
        credentials = request.headers.get("Authorization")
        document_id, _, part_path = url_parts.path.removeprefix("/document").strip("/").partition("/")
        if not document_id:
            body_params = {"q": json.loads(request.body)["qString"]} if request.body else {}
            return self._search(dict(parse_qsl(url_parts.query)) | body_params)
        if document_id not in self.documents:
            return _make_error_response(404, "Document introuvable")
        if not part_path:
            return 200, JSON_HEADERS, json.dumps(self.documents[document_id]).encode()
        if credentials != f"Bearer {TOKEN}":
            return self.login_response
        body = self.files.get((document_id, part_path.partition("/")[2]))
        return (200, HTML, body) if body else _make_error_response(404, "Fichier introuvable")

    def _search(self, params):
        query, size = params["q"], self.page_size or min(int(params.get("size", 10)), 5000)
        if query.count('"') % 2:
            return _make_error_response(400, "Syntaxe de requête incorrecte")
        if "scrollId" in params:
            return self._get_scroll_page(int(params["scrollId"].lstrip("D")), size)
        self.queries.append(query)
        hits = [
            document | {"score": len(self.queries)}
            for document in self.documents.values()
            if _is_match(query, document)
        ]
        if "scroll" in params:
            self.cursors.append([len(hits), hits])
            return self._get_scroll_page(len(self.cursors) - 1, size)
        page = {
            "total": len(hits),
            "hits": hits[:size],
            "aggregations": self.aggregations or _compute_facets(hits),
        }
        return 200, JSON_HEADERS, json.dumps(page).encode()

    def _get_scroll_page(self, cursor_index, size):
        scroll_error = self.scroll_errors.pop(0) if self.scroll_errors else None
        total, remaining_hits = cursor = self.cursors[cursor_index]
        if scroll_error == "expired" or (total and not remaining_hits):
            return _make_error_response(404, "Le délai du scroll a expiré")
        hits, cursor[1] = remaining_hits[:size], remaining_hits[size:]
        if scroll_error == "dropped":
            return None, {}, b""
        page = {
            "total": total,
            "scrollId": str(cursor_index).rjust(6224, "D"),
            "noMoreScrollResults": not cursor[1],
        }
        return 200, JSON_HEADERS, json.dumps(page | {"hits": hits}).encode()


def _is_match(query, document):
    if lookup := re.fullmatch(r"(id|arkIstex|doi)(?:\.raw)?:\((.*)\)", query):
        identifiers = document.get(lookup[1], [])
        return any(
            json.dumps(identifier) in lookup[2]
            for identifier in ([identifiers] if isinstance(identifiers, str) else identifiers)
        )
    is_open_access = document.get("accessCondition", {}).get("contentType") == "isOpenAccess"
    return is_open_access or not query.endswith("AND accessCondition.contentType:isOpenAccess")


def _compute_facets(hits):
    counts = {
        "publicationDate": Counter(hit["publicationDate"] for hit in hits),
        "language": Counter(hit["language"][0] for hit in hits),
        "corpusName": Counter(hit["corpusName"] for hit in hits),
        "host.title": Counter(hit["host"]["title"] for hit in hits),
    }
    return {
        field: {"buckets": [{"key": key, "docCount": count} for key, count in value_counts.most_common()]}
        for field, value_counts in counts.items()
    }


def make_document(name, **fields):
    """Return synthetic metadata in Istex's format, with `fields` overriding the defaults."""
    return {
        "id": make_identifier(name),
        "arkIstex": f"ark:/67375/ABC-{name}",
        "doi": [f"10.1000/Paper.{name}"],
        "title": f"Paper {name}",
        "abstract": f"Abstract: This is the summary of paper {name}.",
        "language": ["eng"],
        "publicationDate": "2010",
        "corpusName": "invented-press",
        "host": {"title": "Invented Letters", "subject": [{"value": "the journal's subject"}]},
        "subject": [{"lang": ["eng"], "value": "own keyword"}],
        "keywords": {"teeft": ["extracted term"]},
        "accessCondition": {"contentType": "isOpenAccess", "value": "greenOpenAccess"},
    } | fields


def make_tei(*paragraphs):
    body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return (
        f'<TEI xmlns="http://www.tei-c.org/ns/1.0"><text><body><div>{body}</div></body></text></TEI>'.encode()
    )


@contextmanager
def serve_istex(monkeypatch):
    """Serve an `IstexApi` as the mirror of api.istex.fr, with ISTEX_TOKEN unset."""
    with IstexApi().serve() as api:
        monkeypatch.setenv("HARVEST_MIRRORS", f"api.istex.fr={api.base_url}")
        monkeypatch.delenv("ISTEX_TOKEN", raising=False)
        yield api
