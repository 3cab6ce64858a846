"""A session store for the Claude Agent SDK."""

import asyncio
from typing import Any

from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStore,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

from sheafdb import _native
from sheafdb._calls import Page, call_async, to_json
from sheafdb._store import Location, Store, store_at


class SheafSessionStore(SessionStore):
    """Each transcript is the chat `project_key/session_id`. An entry's `uuid` is stored only once."""

    def __init__(self, location: Location | Store) -> None:
        self.store = store_at(location)

    async def _call(self, method: str, *arguments: object) -> Any:
        return await call_async(
            self.store._native, "claude", method, *arguments, only_reads=method != "delete"
        )

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        def fold(data: dict[str, Any] | None, added: list[SessionStoreEntry]) -> str:
            before = SessionSummaryEntry(session_id=key["session_id"], mtime=0, data=data or {})
            return to_json(fold_session_summary(before, key, added)["data"]).decode()

        if entries:
            key_json, entries_json = to_json(key).decode(), to_json(entries).decode()
            await asyncio.to_thread(
                _native.append_transcript, self.store._native, key_json, entries_json, fold
            )

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        return list(Page(await self._call("load", key))) or None

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        return list(await self._call("sessions", project_key, False))

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        return list(await self._call("sessions", project_key, True))

    async def delete(self, key: SessionKey) -> None:
        await self._call("delete", key)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        return list(await self._call("subkeys", key))
