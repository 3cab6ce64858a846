"""The ports whose files lie in a chat's folder."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, cast

from sheafdb._calls import Content, Page, Port, When, as_file, to_json, warn_of, write
from sheafdb._documents import Documents
from sheafdb.types import Appended, Attachment, Fields, Message, Object, Session, SessionHeader

# No line is as short as 64 bytes, so the store refuses this many as past the 256 MiB of a commit.
_TOO_MANY_MESSAGES = (256 << 20) // 64


class Sessions(Documents[When, Session]):
    """Listings have the top level, or the children of `parent`: pinned first, then by latest activity."""

    def list(
        self,
        *,
        user: str | None = None,
        agent: str | None = None,
        tag: str | None = None,
        archived: bool | None = None,
        parent: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> Page[Session]:
        return self._page(
            "list",
            limit,
            after,
            {"user": user, "agent": agent, "tag": tag, "archived": archived, "parent": parent},
        )

    def headers(
        self,
        *,
        user: str | None = None,
        agent: str | None = None,
        tag: str | None = None,
        archived: bool | None = None,
        parent: str | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> Page[SessionHeader]:
        """What a sidebar shows, from memory."""
        return self._page(
            "headers",
            limit,
            after,
            {"user": user, "agent": agent, "tag": tag, "archived": archived, "parent": parent},
        )

    def header(self, id: str) -> SessionHeader | None:
        return cast("SessionHeader | None", self._call("header", id))

    @write
    def fork(self, id: str, at: int | None = None, *, new_id: str | None = None) -> Session:
        """Copies a session with its messages up to `at`."""
        return cast("Session", self._call("fork", id, at, new_id))


class MessageReader(Port[When]):
    """The messages of one chat, oldest first. Ranges of seqs include both ends."""

    def all(self) -> Page[Message]:
        return Page(self._call("range", 1, None))

    def range(self, first: int = 1, last: int | None = None) -> Page[Message]:
        return Page(self._call("range", first, last))

    def last(self, count: int) -> Page[Message]:
        return Page(self._call("last", count))

    def retracted(self) -> Page[Message]:
        return Page(self._call("retracted"))

    def get(self, id: str) -> Message | None:
        return cast("Message | None", self._call("get", id))

    def get_by_external_id(self, external_id: str) -> Message | None:
        return cast("Message | None", self._call("get_by_external_id", external_id))

    def last_seq(self) -> int:
        return cast("int", self._call("last_seq"))

    def window(
        self,
        tokens: int,
        *,
        count: Callable[[Message], int] | None = None,
        keep_system_prompt: bool = False,
        start_with_user: bool = False,
    ) -> Page[Message]:
        """The newest messages that fit, with no result parted from its call and no call from its reasoning.

        `count` gives a message's tokens. It must not use the store.
        """
        counters = [] if count is None else [lambda text: count(json.loads(text))]
        arguments = to_json((*self._picks, tokens, keep_system_prompt, start_with_user))
        return Page(self._target.call(self._name, "window", arguments, cast("Any", counters)))

    def pending_tool_calls(self) -> Page[Object]:
        return Page(self._call("pending_tool_calls"))

    def follow(self, after: int = 0) -> Iterator[Message]:
        """Yields the messages after a seq as they arrive, from any process."""
        while True:
            # Short waits, so that Ctrl-C is heard.
            for message in Page[Message](self._call("wait", after, 0.2)):
                after = message["seq"]
                yield message

    def open_attachment(self, attachment: Attachment) -> BinaryIO:
        return as_file(self._call("open_attachment", attachment))


class Messages(MessageReader[When]):
    """An append-only log. With `if_last_seq`, an append at any other seq raises `ConflictError`."""

    @write
    def append(
        self,
        /,
        body: Fields,
        *,
        if_last_seq: int | None = None,
        attachments: Sequence[tuple[str, str, Content]] = (),
        **envelope: Any,
    ) -> Appended:
        """The envelope may have id, external_id, at, role, sender, turn, token_count, metadata and read_as.

        An attachment is a name, a media type and its content.
        """
        labels, contents = [one[:2] for one in attachments], [one[2] for one in attachments]
        return cast(
            "Appended",
            self._call("append", {"body": body, **envelope}, if_last_seq, labels, contents=contents),
        )

    @write
    def append_all(self, bodies: Iterable[Fields], *, if_last_seq: int | None = None) -> list[Appended]:
        taken = list(itertools.islice(bodies, _TOO_MANY_MESSAGES))
        return cast("list[Appended]", self._call("append_all", taken, if_last_seq))

    @write
    def amend(self, /, seq: int, **changes: Any) -> None:
        """Sets token_count, compressed, or keys of metadata."""
        return cast("None", self._call("amend", seq, changes))

    @write
    def retract(self, first: int, last: int | None = None) -> None:
        """Hides messages; without `last`, up to the end."""
        return cast("None", self._call("retract", first, last))

    @write
    def restore(self, first: int, last: int | None = None) -> None:
        return cast("None", self._call("restore", first, last))

    @write
    def purge(self, first: int, last: int | None = None) -> None:
        """Erases messages, and whatever in the chat may repeat them."""
        return cast("None", self._call("purge", first, last))

    def drafts(self, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("drafts", limit, after)

    @write
    def push_draft(self, id: str, text: str) -> int:
        """Adds a chunk to the reply that will have this id."""
        return cast("int", self._call("push_draft", id, text))

    @write
    def finish_draft(self, id: str, body: Fields | None = None) -> Appended:
        return cast("Appended", self._call("finish_draft", id, body))

    @write
    def discard_draft(self, id: str) -> bool:
        return cast("bool", self._call("discard_draft", id))


class Summaries(Port[When]):
    """The compaction summaries of one chat."""

    def get(self, number: int) -> Object | None:
        return cast("Object | None", self._call("get", number))

    def context(self) -> tuple[Sequence[Object], Sequence[Message]]:
        """The summaries, and the messages that they do not cover."""
        summaries, messages, damage = self._call("context")
        warn_of(damage)
        return summaries, messages

    def list(self, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("list", limit, after)

    @write
    def save(self, /, first: int, last: int, text: str, **fields: Any) -> Object:
        return cast("Object", self._call("save", {"from": first, "to": last, "text": text, **fields}))

    @write
    def delete(self, number: int) -> bool:
        return cast("bool", self._call("delete", number))


class Traces(Port[When]):
    """The calls to models in one chat."""

    def get(self, id: str) -> Object | None:
        return cast("Object | None", self._call("get", id))

    def headers(
        self, *, turn: str | None = None, limit: int | None = None, after: str | None = None
    ) -> Page[Object]:
        return self._page("headers", limit, after, turn)

    def descendants(self, turn: str, *, limit: int | None = None, after: str | None = None) -> Page[Object]:
        return self._page("descendants", limit, after, turn)

    def tokens(self) -> dict[str, int]:
        return cast("dict[str, int]", self._call("tokens"))

    @write
    def record(self, /, request: Any, response: Any, *, events: Sequence[Any] = (), **header: Any) -> Object:
        body = {"request": request, "response": response, "events": events}
        return cast("Object", self._call("record", {"header": header, "body": body}))

    @write
    def delete(self, id: str) -> bool:
        return cast("bool", self._call("delete", id))
