"""A session for the OpenAI Agents SDK."""

from collections.abc import Callable
from typing import Any

from agents.items import TResponseInputItem
from agents.memory import SessionABC, SessionSettings
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

from sheafdb._calls import Page, call_async
from sheafdb._store import Location, Store, store_at


class SheafSession(SessionABC):
    """In place of `SQLiteSession`. The history is the chat `session_id`, made with `user` and `title`."""

    def __init__(
        self,
        session_id: str,
        location: Location | Store,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        user: str | None = None,
        title: str | None = None,
    ) -> None:
        self.session_id, self.store = session_id, store_at(location)
        self.session_settings = coerce_session_settings(session_settings or {})
        self._fields = {"user": user, "title": title}

    async def _call(self, method: str, *arguments: object) -> Any:
        native, only_reads = self.store._native, method in ("items", "last")
        return await call_async(native, "openai", method, self.session_id, *arguments, only_reads=only_reads)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        # To SQLite, a negative limit is none.
        return list(Page(await self._call("items", None if limit is None or limit < 0 else limit)))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await self._call("add", items, self._fields)

    async def pop_item(self) -> TResponseInputItem | None:
        """The item is retracted: hidden, but still in the chat's files."""
        return next(iter(Page[TResponseInputItem](await self._call("pop"))), None)

    async def clear_session(self) -> None:
        """Erases the chat."""
        await self._call("clear")

    def close(self) -> None:
        """There is nothing to close, since sessions share their store."""

    # The rest are hooks that the SDK looks for by name, and has not made public.

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """Without this, compaction would erase the chat and then write it again."""
        if type(self).add_items is not SheafSession.add_items:
            return False  # A subclass may transform what it stores.
        await self._call("replace", items, self._fields)
        return True

    _validatable_pop = pop_item

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None]
    ) -> TResponseInputItem | None:
        """Without this, an `EncryptedSession` with the wrong key would pop every item."""
        while last := await self._call("last"):
            seq, item = last
            validate(item)
            for popped in Page[TResponseInputItem](await self._call("pop", seq)):
                return popped
        return None
