"""What every kind of document offers."""

from __future__ import annotations

from typing import Any, Generic, TypeVar, cast

from sheafdb._calls import Page, Port, When, write
from sheafdb.types import Fields, Object

D = TypeVar("D")


class Readable(Port[When], Generic[When, D]):
    """The documents of one kind, to read."""

    def get(self, id: str) -> D | None:
        return cast("D | None", self._call("get", id))

    def list(self, *, limit: int | None = None, after: str | None = None) -> Page[D]:
        return self._page("list", limit, after)


class Documents(Readable[When, D]):
    """The documents of one kind. Give one as a dict, as keywords, or both."""

    def get_with_revision(self, id: str) -> tuple[D, str] | None:
        """The document with its revision, for `save_if`."""
        found = self._call("get_with_revision", id)
        return (found[0], found[1]) if found else None

    @write
    def create(self, document: Fields | None = None, /, **fields: Any) -> D:
        """Fails if the id is taken. Without an id, it gets a new one."""
        return cast("D", self._call("create", {**(document or {}), **fields}))

    @write
    def get_or_create(self, document: Fields | None = None, /, **fields: Any) -> D:
        return cast("D", self._call("get_or_create", {**(document or {}), **fields}))

    @write
    def save(self, document: Fields | None = None, /, **fields: Any) -> D:
        """Creates or replaces it."""
        return cast("D", self._call("save", {**(document or {}), **fields}))

    @write
    def save_if(self, document: Fields, revision: str) -> D:
        """Raises `ConflictError` unless the stored one is still at `revision`."""
        return cast("D", self._call("save_if", document, revision))

    @write
    def update(self, id: str, /, **fields: Any) -> D:
        """Sets these fields under the lock, and leaves the others."""
        return cast("D", self._call("update", id, fields))

    @write
    def delete(self, id: str) -> bool:
        """Erases it with all that belongs to it, and says whether there was one."""
        return cast("bool", self._call("delete", id))


class Part(Port[When]):
    """The one document of a kind in a chat: its working memory, or its todos."""

    def get(self) -> Object | None:
        return cast("Object | None", self._call("get"))

    def get_with_revision(self) -> tuple[Object, str] | None:
        found = self._call("get_with_revision")
        return (found[0], found[1]) if found else None

    @write
    def save(self, document: Fields | None = None, /, **fields: Any) -> Object:
        return cast("Object", self._call("save", {**(document or {}), **fields}))

    @write
    def save_if(self, document: Fields, revision: str) -> Object:
        return cast("Object", self._call("save_if", document, revision))

    @write
    def delete(self) -> bool:
        return cast("bool", self._call("delete"))
