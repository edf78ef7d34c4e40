"""A source for a fictional notes API."""

import os
from urllib.parse import quote

import msgspec

from harvest import Harvested, Source, Target
from harvest.http import Host, Session

API_URL = "https://api.notes.example"


class Notes(Source, frozen=True, kw_only=True):
    name = "notes"
    terms = "These notes are invented, and free to use."

    topic: str = "all"

    def fetch(self, run):
        token = os.environ.get("NOTES_TOKEN")
        credentials = {"Authorization": f"Bearer {token}"} if token else {}
        with Session(run, [Host("api.notes.example", interval=0.5, headers=credentials)]) as session:

            def iter_targets():
                for row in msgspec.json.decode(session.read(f"{API_URL}/notes?topic={quote(self.topic)}")):
                    yield Target(f"{API_URL}/notes/{quote(row['id'])}", id=row["id"], version=row["version"])

            for target in run.select(iter_targets):
                session.fetch(target.url, version=target.version)

    def iter_outcomes(self, job, targets):
        for target in targets:
            response = job.get_stored_response(target.url)
            if response.failure:
                yield job.make_failure(target, response.failure)
            else:
                note = msgspec.json.decode(job.store.read_body(response))
                record = {"id": target.id, "title": note["title"], "abstract": note["text"], "keyword": []}
                yield Harvested(record | {"source": self.name}, captured=job.get_capture_time(response))
