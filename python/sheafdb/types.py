"""The shapes of what a store returns. All are plain dicts, and times are RFC 3339 text."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

Object = dict[str, Any]
Fields = Mapping[str, Any]
"""Any of a document's fields. The others take their defaults, and an unknown one is an error."""


class Damage(TypedDict):
    path: str
    line: int | None
    problem: str


class Finding(Damage):
    repair: str | None


class Session(TypedDict):
    id: str
    title: str | None
    user: str | None
    agent: str | None
    status: str
    tags: list[str]
    pinned: bool
    archived: bool
    parent: Object | None
    forked_from: Object | None
    ended_at: str | None
    created_at: str
    metadata: Object


class SessionHeader(TypedDict):
    id: str
    title: str | None
    user: str | None
    agent: str | None
    status: str
    tags: list[str]
    pinned: bool
    archived: bool
    parent: str | None
    message_count: int
    created_at: str
    updated_at: str
    preview: str | None
    damaged: bool
    problem: NotRequired[str]


class SessionChange(TypedDict):
    id: str
    change: Literal["added", "updated", "removed"]
    header: SessionHeader | None


class Attachment(TypedDict):
    name: str
    media_type: str
    size: int
    blake3: str


class Message(TypedDict):
    seq: int
    id: str
    at: str
    role: str
    body: Object
    sender: NotRequired[str]
    turn: NotRequired[str]
    external_id: NotRequired[str]
    token_count: NotRequired[int]
    compressed: NotRequired[str]
    attachments: NotRequired[list[Attachment]]
    metadata: NotRequired[Object]
    read_as: NotRequired[Object]


class Appended(Message):
    duplicate: bool


class Agent(TypedDict):
    id: str
    name: str
    description: str | None
    system_prompt: str | None
    llm_config: str | None
    tools: list[Any]
    memory: Object
    status: str
    max_iterations: int | None
    created_at: str
    metadata: Object


class LlmConfig(TypedDict):
    id: str
    name: str
    provider: str
    model: str | None
    base_url: str | None
    api_key: str | None
    parameters: Object
    alias_of: str | None
    created_at: str
    metadata: Object


class Upload(TypedDict):
    id: str
    name: str
    media_type: str | None
    size: int
    blake3: str
    creator: str | None
    created_at: str
    metadata: Object


class Item(TypedDict):
    id: str
    created_at: str
    value: Any
    metadata: NotRequired[Object]


class LogEntry(TypedDict):
    seq: int
    key: str | None
    at: str
    value: Any


class Hit(TypedDict):
    session: str
    message: Message
    is_title: bool
    snippet: str
    highlights: list[dict[str, int]]


class Captured(TypedDict):
    conversation: str
    identity: str
    actor: str
    message: Message
    duplicate: bool


class Claim(TypedDict):
    conversation: str
    seq: int
    key: str
    event: Any
    attempts: int
    lease: Object
    worker: Object


class OwnedRun(TypedDict):
    run: Object
    lease: Object


class Memory(TypedDict):
    id: str
    revision: int
    at: str
    text: str
    audience: Any
    lineage: list[Object]
    released: list[Object]
    widening: Object | None
    metadata: Object


class Recovery(TypedDict):
    abandoned_runs: list[Object]
    unknown_effects: list[Object]
    uncertain_replies: list[Object]
    damage: list[Damage]
