"""A store, its batches and its subscriptions."""

from __future__ import annotations

import asyncio
import atexit
import copy
import functools
import os
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, Generic, Self, cast

from sheafdb import _native
from sheafdb._calls import Later, Now, Page, Pending, Port, Target, When, to_json
from sheafdb._catalog import (
    Agents,
    Collection,
    LlmConfigs,
    Uploads,
    Vectors,
    VectorStores,
    WorkflowRuns,
    Workspace,
)
from sheafdb._chats import Messages, Sessions, Summaries, Traces
from sheafdb._documents import Documents, Part
from sheafdb._perspective import Moment, Perspective
from sheafdb.types import Finding, Hit, Object, SessionChange

Location = str | os.PathLike[str]


class Ports(Generic[When]):
    """What a store and a batch both have."""

    _target: Target
    _native: _native.Store

    @property
    def agents(self) -> Agents[When]:
        return Agents(self._target, "agents")

    @property
    def sessions(self) -> Sessions[When]:
        return Sessions(self._target, "sessions")

    @property
    def conversations(self) -> Documents[When, Object]:
        return Documents(self._target, "conversations")

    @property
    def llm_configs(self) -> LlmConfigs[When]:
        return LlmConfigs(self._target, "llm_configs")

    @property
    def uploads(self) -> Uploads[When]:
        return Uploads(self._target, "uploads")

    @property
    def workflows(self) -> Documents[When, Object]:
        return Documents(self._target, "workflows")

    @property
    def workflow_runs(self) -> WorkflowRuns[When]:
        return WorkflowRuns(self._target, "workflow_runs")

    @property
    def vector_templates(self) -> Documents[When, Object]:
        return Documents(self._target, "vector_templates")

    @property
    def vector_stores(self) -> VectorStores[When]:
        return VectorStores(self._target, "vector_stores")

    def messages(self, chat: str) -> Messages[When]:
        return Messages(self._target, "messages", chat)

    def working_memory(self, chat: str) -> Part[When]:
        return Part(self._target, "working_memory", chat)

    def todos(self, chat: str) -> Part[When]:
        return Part(self._target, "todos", chat)

    def summaries(self, chat: str) -> Summaries[When]:
        return Summaries(self._target, "summaries", chat)

    def traces(self, chat: str) -> Traces[When]:
        return Traces(self._target, "traces", chat)

    def collection(self, name: str) -> Collection[When]:
        return Collection(self._target, "collection", name)

    def vectors(self, store: str) -> Vectors[When]:
        return Vectors(self._target, "vectors", store)

    def workspace(
        self, *, user: str | None = None, agent: str | None = None, session: str | None = None
    ) -> Workspace[When]:
        """A user's, a user's with an agent, or a session's."""
        return Workspace(self._target, "workspace", [user, agent, session])

    def perspective(self, agent: str) -> Perspective[When]:
        return Perspective(self._target, agent, self._native)


class Store(Ports[Now]):
    """A store at a directory, a `postgres://` URL or `:memory:`. Threads may share it; it survives `fork`.

    Args:
        buffered: Do not flush a commit of one message. A power cut may lose the last second of them.
        watch: See edits from outside within moments.
        trace_bodies: How many of its newest each chat keeps; 0 keeps all.
        secret_key: Encrypts API keys, in place of `SHEAF_SECRET_KEY`.
        routes: Other locations for sections, such as `{"uploads": "/mnt/files"}`.
        pgvector: The URL for vector stores whose backend is `pgvector`.
        deterministic: For tests: the same calls write the same bytes, and the secret key is no secret.
    """

    def __init__(
        self,
        location: Location,
        *,
        namespace: str = "default",
        read_only: bool = False,
        buffered: bool = False,
        watch: bool = False,
        lock_timeout: float = 30,
        trace_bodies: int = 50,
        secret_key: str | None = None,
        routes: Mapping[str, Location] | None = None,
        pgvector: str | None = None,
        deterministic: bool = False,
    ) -> None:
        settings = {
            "namespace": namespace,
            "read_only": read_only,
            "buffered": buffered,
            "watch": watch,
            "lock_timeout": lock_timeout,
            "trace_bodies": trace_bodies,
            "secret_key": secret_key,
            "routes": dict(routes or {}),
            "pgvector": pgvector,
            "deterministic": deterministic,
        }
        self._hold(_native.Store(location, to_json(settings).decode()))

    def _hold(self, native: _native.Store) -> None:
        self._target = self._native = native
        self._whole = Port[Now](native, "store")
        _OPEN.add(self)

    def namespace(self, name: str) -> Self:
        """A handle of its own on another namespace of the same store."""
        other = copy.copy(self)
        other._hold(self._native.namespace(name))
        return other

    def close(self) -> None:
        """Commits are durable without this. It also happens when the store is dropped, and at exit."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def batch(self) -> Batch:
        return Batch(self._native)

    def subscribe(self) -> Subscription:
        return Subscription(self._native.subscribe())

    def search(
        self,
        text: str,
        *,
        user: str | None = None,
        session: str | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
        role: str | None = None,
        agent: str | None = None,
        tag: str | None = None,
        archived: bool | None = None,
        top_level: bool = False,
        one_per_chat: bool = False,
        limit: int = 20,
        after: str | None = None,
    ) -> Page[Hit]:
        """All words must occur, those in double quotes must follow each other, and `word*` is a prefix."""
        sessions = {"agent": agent, "tag": tag, "archived": archived, "top_level": top_level}
        messages = {"user": user, "session": session, "since": since, "before": before, "role": role}
        paging = {"one_per_chat": one_per_chat, "limit": limit, "after": after}
        return Page(self._whole._call("search", text, sessions, {**messages, **paging}))

    def new_id(self) -> str:
        """For something that a batch is to create and then refer to."""
        return cast("str", self._whole._call("new_id"))

    def refresh(self) -> None:
        """Looks for edits from outside."""
        return cast("None", self._whole._call("refresh"))

    def check(self, *, repair: bool = False) -> list[Finding]:
        return cast("list[Finding]", self._whole._call("check", repair))

    def stats(self) -> Object:
        return cast("Object", self._whole._call("stats"))

    def seed(self, folder: Location | None = None) -> list[Object]:
        """Adds the bundled starter data, or that in a folder."""
        return cast("list[Object]", self._whole._call("seed", folder))


_OPEN = weakref.WeakSet[Store]()


@atexit.register
def _close_all() -> None:
    for store in list(_OPEN):
        store.close()


def store_at(location: Location | Store) -> Store:
    """For the adapters, of which an application may make one for each request: they share open stores."""
    if isinstance(location, Store):
        return location
    text = os.fspath(location)
    if text in ("memory:", ""):
        return Store(text)
    if text.lstrip().startswith(("postgres://", "postgresql://")):
        return _shared(text)
    marker = os.path.join(text, "sheaf.json")
    if not os.path.isabs(text) and not os.path.isfile(marker):
        # Any text is a folder once it is made absolute, so the library must first see it as it was given.
        store = Store(text)
        if not os.path.isfile(marker):
            return store
        store.close()
    return _shared(os.path.abspath(text))


_shared = functools.lru_cache(maxsize=16)(Store)


class _Queue:
    def __init__(self, native: _native.Batch) -> None:
        self.native = native
        self.results: list[Any] = []

    def call(self, port: str, method: str, arguments: bytes, contents: Sequence[BinaryIO]) -> Pending[Any]:
        return Pending(self.results, self.native.call(port, method, arguments, contents))


class Batch(Ports[Later]):
    """Writes that become one commit: all of them, or none. `with` commits it unless its body raises."""

    def __init__(self, native: _native.Store) -> None:
        self._native = native
        self._target = self._queue = _Queue(native.batch())

    def commit(self) -> None:
        self._queue.results += self._queue.native.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._queue.native.discard()
        else:
            self.commit()


class Subscription:
    """Changes to sessions, from any process. Iterate over it with `for` or `async for`."""

    # Short, so that Ctrl-C and cancellation are heard.
    _WAIT_SECONDS = 0.2

    def __init__(self, native: _native.Subscription) -> None:
        self._native = native
        self._receiving: asyncio.Future[SessionChange | None] | None = None

    def receive(self, timeout: float) -> SessionChange | None:
        end = time.monotonic() + timeout
        while True:
            left = max(end - time.monotonic(), 0)
            change: SessionChange | None = self._native.receive(min(left, self._WAIT_SECONDS))
            if change or not left:
                return change

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> SessionChange:
        return cast("SessionChange", self.receive(float("inf")))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionChange:
        while True:
            # What arrives after a cancellation is kept for the next call.
            self._receiving = self._receiving or asyncio.ensure_future(
                asyncio.to_thread(self.receive, self._WAIT_SECONDS)
            )
            await asyncio.wait([self._receiving])
            done, self._receiving = self._receiving, None
            if change := done.result():
                return change
