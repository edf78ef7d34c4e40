"""Group commit: responses that arrive close together are stored in one transaction."""

import asyncio

from harvest.core.responses import Response
from harvest.core.store import Store


class BatchWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: list[tuple[Response, bytes]] = []
        self._commit_task: asyncio.Task[list[Response]] | None = None

    async def write(self, response: Response, body: bytes = b"") -> Response:
        """Add `response` to the next batch, and return its stored form once the batch is committed."""
        index = len(self._pending)
        self._pending.append((response, body))
        self._commit_task = self._commit_task or asyncio.create_task(self._commit())
        return (await asyncio.shield(self._commit_task))[index]

    async def _commit(self) -> list[Response]:
        # A few event loop iterations collect more responses. A timed wait would leave the crawl idle.
        for _ in range(3):
            await asyncio.sleep(0)
        batch, self._pending, self._commit_task = self._pending, [], None
        return self._store.add_responses(batch)
