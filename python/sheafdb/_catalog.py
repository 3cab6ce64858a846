"""The ports that are not a chat's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, cast

from sheafdb._calls import Content, Page, Port, When, as_file, write
from sheafdb._documents import Documents
from sheafdb.types import Agent, Fields, Item, LlmConfig, LogEntry, Object, Upload


class Agents(Documents[When, Agent]):
    """Names are unique, in any case of letters."""

    def by_name(self, name: str) -> Agent | None:
        return cast("Agent | None", self._call("by_name", name))


class LlmConfigs(Documents[When, LlmConfig]):
    """An API key is encrypted before it reaches any file."""

    def by_name(self, name: str) -> LlmConfig | None:
        return cast("LlmConfig | None", self._call("by_name", name))

    def resolve(self, name: str) -> LlmConfig:
        """The config at the end of any aliases."""
        return cast("LlmConfig", self._call("resolve", name))

    def reveal(self, name: str) -> str | None:
        """That config's API key, in clear."""
        return cast("str | None", self._call("reveal", name))

    def rotate_keys(self) -> int:
        return cast("int", self._call("rotate_keys"))


class Uploads(Documents[When, Upload]):
    """Files that belong to no chat. Their content is streamed."""

    @write
    def add(self, /, content: Content, **fields: Any) -> Upload:
        return cast("Upload", self._call("add", fields, contents=[content]))

    def open(self, id: str) -> BinaryIO:
        return as_file(self._call("open", id))


class WorkflowRuns(Documents[When, Object]):
    """Suspended runs of workflows."""

    def list(
        self,
        *,
        workflow: str | None = None,
        status: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> Page[Object]:
        return self._page("list", limit, after, workflow, status)

    @write
    def resume(self, id: str) -> Object:
        """Succeeds for one caller; the others get `ConflictError`."""
        return cast("Object", self._call("resume", id))


class Workspace(Port[When]):
    """Files by relative path, which cannot leave their scope."""

    def open(self, path: str) -> BinaryIO | None:
        reader = self._call("open", path)
        return None if reader is None else as_file(reader)

    def read(self, path: str) -> bytes | None:
        file = self.open(path)
        return None if file is None else file.read()

    def size(self, path: str) -> int | None:
        return cast("int | None", self._call("size", path))

    def total_size(self) -> int:
        return cast("int", self._call("total_size"))

    def list(
        self, directory: str = "", *, limit: int | None = None, after: str | None = None
    ) -> Page[Object]:
        return self._page("list", limit, after, directory)

    @write
    def delete(self, path: str) -> int:
        return cast("int", self._call("delete", path))

    @write
    def write(self, path: str, content: Content) -> Object:
        return cast("Object", self._call("write", path, contents=[content]))


class Log(Port[When]):
    """An application's own append-only log."""

    def list(self, *, limit: int | None = None, after: str | None = None) -> Page[LogEntry]:
        return self._page("list", limit, after)

    def last(self, count: int) -> Page[LogEntry]:
        return Page(self._call("last", count))

    def get(self, key: str) -> LogEntry | None:
        return cast("LogEntry | None", self._call("get", key))

    @write
    def append(self, value: Any, *, key: str | None = None) -> LogEntry:
        """If the key is in the log, this returns its entry and changes nothing."""
        return cast("LogEntry", self._call("append", value, key))

    @write
    def delete(self) -> bool:
        return cast("bool", self._call("delete"))


class Collection(Documents[When, Item]):
    """An application's own documents, each an `id` and a `value`, and its own logs."""

    def list(self, *, prefix: str = "", limit: int | None = None, after: str | None = None) -> Page[Item]:
        return self._page("list", limit, after, prefix)

    def logs(self, *, prefix: str = "", limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("logs", limit, after, prefix)

    def log(self, name: str) -> Log[When]:
        return Log(self._target, "log", *self._picks, name)


class VectorStores(Documents[When, Object]):
    """The registry of vector stores."""

    @write
    def register(self, template: str, scope: str | Fields = "global") -> Object:
        """The scope is "global", {"agent": id} or {"session": id}. Registering twice returns the first."""
        return cast("Object", self._call("register", template, scope))


class Vectors(Port[When]):
    """The chunks of one vector store: id, file, ordinal, text, metadata and embedding."""

    def count(self) -> int:
        return cast("int", self._call("count"))

    def search(self, query: Sequence[float], limit: int = 10, filter: Fields | None = None) -> Page[Object]:
        return Page(self._call("search", query, limit, filter or {}))

    @write
    def upsert(self, chunks: Iterable[Fields]) -> None:
        return cast("None", self._call("upsert", list(chunks)))

    @write
    def delete_file(self, file: str) -> int:
        return cast("int", self._call("delete_file", file))
