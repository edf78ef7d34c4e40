"""A fake notes API: /notes lists the ids and versions, and /notes/ID returns one note."""

import json
from urllib.parse import urlsplit

from tests.fakes.service import FakeService


class FakeNotesApi(FakeService):
    def __init__(self):
        super().__init__("api.notes.example")
        self.etags = True
        self.texts, self.versions = {}, {}

    def put_note(self, note_id, text):
        """Create or update a note, and increment its version."""
        self.texts[note_id], self.versions[note_id] = text, self.versions.get(note_id, 0) + 1

    def respond(self, url):
        note_id = urlsplit(url).path.removeprefix("/notes").strip("/")
        if note_id and note_id not in self.texts:
            return 404, {}, b""
        listing = [{"id": note_id, "version": str(self.versions[note_id])} for note_id in self.texts]
        payload = {"title": note_id, "text": self.texts[note_id]} if note_id else listing
        return 200, {"Content-Type": "application/json"}, json.dumps(payload).encode()
