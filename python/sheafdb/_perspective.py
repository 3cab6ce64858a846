"""What one agent has seen, done and remembered. docs/perspectives.md has the rules and the shapes."""

from __future__ import annotations

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, cast

from sheafdb._calls import Now, Page, Port, Target, When, write
from sheafdb._chats import MessageReader
from sheafdb._documents import Readable
from sheafdb.types import Captured, Claim, Fields, Memory, Object, OwnedRun, Recovery, SessionHeader

Moment = datetime | str
Audience = str | Fields
"""Either "everyone", {"actors": [id, ...]} or {"conversation": id}."""
Resolution = str | Fields
"""Either "did_not_happen", {"happened": outcome} or, for a reply, {"sent": the connector's id}."""


class Conversations(Readable[When, Object]):
    """The conversations that the agent has seen."""

    def headers(self, *, limit: int | None = None, after: str | None = None) -> Page[SessionHeader]:
        return self._page("headers", limit, after)

    def members(self, id: str) -> Object:
        return cast("Object", self._call("members", id))

    def participants(self, id: str, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("participants", limit, after, id)

    @write
    def upsert(self, /, connector: str, id: str | int, **fields: Any) -> Object:
        """The fields are kind, topic, members, at and metadata."""
        return cast("Object", self._call("upsert", connector, {"id": id, **fields}))

    @write
    def delete(self, id: str) -> bool:
        return cast("bool", self._call("delete", id))

    @write
    def erase_message(self, message: Fields) -> bool:
        """Erases a message with its edits. `message` is from `reference`."""
        return cast("bool", self._call("erase_message", message))


class Identities(Readable[When, Object]):
    """The accounts that the agent has met."""

    @write
    def upsert(self, /, connector: str, id: str | int, **fields: Any) -> Object:
        return cast("Object", self._call("upsert", connector, {"id": id, **fields}))

    @write
    def link(self, identity: str, actor: str) -> Object:
        return cast("Object", self._call("link", identity, actor))


class Annotated(Readable[When, Object]):
    """Actors, or connectors."""

    @write
    def annotate(self, id: str, metadata: Fields) -> Object:
        return cast("Object", self._call("annotate", id, metadata))


class Intake(Port[When]):
    """A worker is a dict of name, lease_ms, max_attempts, backoff_ms and max_backoff_ms, all optional."""

    @write
    def enqueue(self, observation: Fields) -> Object:
        """Stores an observation as an event, unless it has been delivered before."""
        return cast("Object", self._call("enqueue_observation", observation))

    @write
    def enqueue_event(self, connector: str, conversation: str, key: str, event: Any) -> Object:
        return cast(
            "Object",
            self._call(
                "enqueue", {"connector": connector, "conversation": conversation, "key": key, "event": event}
            ),
        )

    def claim(self, worker: Fields | None = None, timeout: float = 0) -> Claim | None:
        """Leases an item, waiting up to `timeout` seconds for one."""
        end = time.monotonic() + timeout
        while True:
            # Short waits, so that Ctrl-C is heard.
            left = max(end - time.monotonic(), 0)
            claim: Claim | None = self._call("claim", worker or {}, min(left, 0.2))
            if claim or not left:
                return claim

    @write
    def renew(self, claim: Claim) -> Object:
        return cast("Object", self._call("renew", claim))

    @write
    def complete(self, claim: Claim) -> None:
        return cast("None", self._call("complete", claim))

    @write
    def fail(self, claim: Claim, error: str) -> str:
        return cast("str", self._call("fail", claim, error))

    @write
    def requeue(self, conversation: str, seq: int) -> None:
        return cast("None", self._call("requeue", conversation, seq))

    @write
    def dismiss(self, conversation: str, seq: int) -> None:
        return cast("None", self._call("dismiss", conversation, seq))

    def queues(self, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("queues", limit, after)

    def items(self, conversation: str, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("items", limit, after, conversation)

    def dead_letters(self, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("dead_letters", limit, after)

    def prune(self, before: Moment) -> Object:
        return cast("Object", self._call("prune", before))


class Runs(Readable[When, Object]):
    """Once a lease has ended, every write that shows it raises `ConflictError`."""

    @write
    def start(self, /, message: Fields, worker: Fields | None = None, **fields: Any) -> OwnedRun | None:
        """`message` is from `reference`; the fields are budget and metadata.

        It returns None if the message calls for no answer.
        """
        return cast("OwnedRun | None", self._call("start", {"message": message, **fields}, worker or {}))

    @write
    def resume(self, id: str, worker: Fields | None = None) -> OwnedRun:
        return cast("OwnedRun", self._call("resume", id, worker or {}))

    @write
    def renew(self, lease: Fields) -> Object:
        return cast("Object", self._call("renew", lease))

    @write
    def release(self, lease: Fields) -> Object:
        return cast("Object", self._call("release", lease))

    @write
    def record_model_call(self, lease: Fields, model: str, tokens: int, response: Any = None) -> Object:
        return cast("Object", self._call("record_model_call", lease, model, tokens, response))

    @write
    def record_tool(self, lease: Fields, tool: str, outcome: Any) -> Object:
        return cast("Object", self._call("record_tool", lease, tool, outcome))

    @write
    def checkpoint(self, lease: Fields, state: Any) -> Object:
        return cast("Object", self._call("checkpoint", lease, state))

    @write
    def finish(self, lease: Fields, status: str = "completed") -> Object:
        return cast("Object", self._call("finish", lease, status))

    @write
    def begin_effect(self, lease: Fields, key: str, request: Any) -> Object:
        """The answer has one key: "perform", "happened" or "unknown". Perform it only on the first."""
        return cast("Object", self._call("begin_effect", lease, key, request))

    @write
    def begin_reply(self, lease: Fields, key: str, body: Fields) -> Object:
        return cast("Object", self._call("begin_reply", lease, key, body))

    @write
    def end_effect(self, lease: Fields, key: str, resolution: Resolution) -> Object:
        return cast("Object", self._call("end_effect", lease, key, resolution))

    @write
    def resolve(self, effect: Fields, resolution: Resolution) -> Object:
        return cast("Object", self._call("resolve", effect, resolution))

    def steps(self, id: str, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("steps", limit, after, id)

    def effects(self, id: str, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("effects", limit, after, id)


class Memories(Readable[When, Memory]):
    """Unfiltered. A source is {"message": reference} or {"memory": {"id": id, "revision": number}}."""

    @write
    def remember(
        self, /, text: str, audience: Audience, lineage: Sequence[Fields] = (), **fields: Any
    ) -> Memory:
        return cast(
            "Memory",
            self._call("remember", {"text": text, "audience": audience, "lineage": lineage, **fields}),
        )

    @write
    def revise(
        self, /, id: str, text: str, audience: Audience, lineage: Sequence[Fields] = (), **fields: Any
    ) -> Memory:
        return cast(
            "Memory",
            self._call("revise", id, {"text": text, "audience": audience, "lineage": lineage, **fields}),
        )

    @write
    def widen(
        self, memory: Memory, audience: Audience, *, by: str, reason: str, releases_lineage: bool = False
    ) -> Memory:
        return cast(
            "Memory",
            self._call(
                "widen", memory, audience, {"by": by, "reason": reason, "releases_lineage": releases_lineage}
            ),
        )

    @write
    def forget(self, id: str) -> bool:
        return cast("bool", self._call("forget", id))

    def revisions(self, id: str, *, limit: int | None = None, after: str | None = None) -> Page[Memory]:
        return self._page("revisions", limit, after, id)


class Context(Port[Now]):
    """What a turn in one conversation may use, besides its own messages."""

    def memories(self, *, limit: int | None = None, after: str | None = None) -> Page[Memory]:
        return self._page("memories", limit, after)

    def recall(self, source: Fields) -> Object | None:
        return cast("Object | None", self._call("recall", source))

    def search(
        self,
        text: str,
        *,
        user: str | None = None,
        session: str | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
        limit: int = 20,
    ) -> Page[Object]:
        return Page(
            self._call(
                "search",
                text,
                {"user": user, "session": session, "since": since, "before": before, "limit": limit},
            )
        )


class Perspective(Port[When]):
    """It reaches nothing of another agent's.

    An observation has connector, conversation, sender, external_id and body.
    """

    def __init__(self, target: Target, agent: str, store: Target) -> None:
        super().__init__(target, "perspective", agent, "")
        self._reader = Port[Now](store, "perspective", agent, "")

    @write
    def capture(self, observation: Fields) -> Captured:
        return cast("Captured", self._call("capture", observation))

    def reference(self, observation: Fields) -> Object:
        """The name that an observation's message has once it is captured."""
        return cast("Object", self._reader._call("reference", observation))

    def conversation_id(self, connector: str, external_id: str) -> str:
        return cast("str", self._reader._call("conversation_id", connector, external_id))

    def identity_id(self, connector: str, external_id: str) -> str:
        return cast("str", self._reader._call("identity_id", connector, external_id))

    def recover(self) -> Recovery:
        return cast("Recovery", self._call("recover"))

    def search_unfiltered(
        self,
        text: str,
        *,
        user: str | None = None,
        session: str | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
        limit: int = 20,
    ) -> Page[Object]:
        """For the agent's operator. A turn uses `context(...).search`."""
        return Page(
            self._call(
                "search_unfiltered",
                text,
                {"user": user, "session": session, "since": since, "before": before, "limit": limit},
            )
        )

    def context(self, conversation: str) -> Context:
        return Context(self._target, self._name, self._picks[0], "context", conversation)

    def messages(self, conversation: str) -> MessageReader[When]:
        return MessageReader(self._target, self._name, self._picks[0], "messages", conversation)

    @property
    def conversations(self) -> Conversations[When]:
        return Conversations(self._target, self._name, self._picks[0], "conversations")

    @property
    def identities(self) -> Identities[When]:
        return Identities(self._target, self._name, self._picks[0], "identities")

    @property
    def actors(self) -> Annotated[When]:
        return Annotated(self._target, self._name, self._picks[0], "actors")

    @property
    def connectors(self) -> Annotated[When]:
        return Annotated(self._target, self._name, self._picks[0], "connectors")

    @property
    def intake(self) -> Intake[When]:
        return Intake(self._target, self._name, self._picks[0], "intake")

    @property
    def runs(self) -> Runs[When]:
        return Runs(self._target, self._name, self._picks[0], "runs")

    @property
    def memories(self) -> Memories[When]:
        return Memories(self._target, self._name, self._picks[0], "memories")
