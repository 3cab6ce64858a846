"""A graph loads and saves its whole list of messages at every turn. Only the new ones need the serializer."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from sheafdb import _native

# Of serialized messages. In memory they take about three times as much.
_BUDGET_BYTES = 32 << 20
_MSGPACK = "msgpack"
_CONTAINERS = (dict, list)
_SCALARS = (str, int, float, bool, type(None))


def _is_plain(value: Any) -> bool:
    if type(value) in _CONTAINERS:
        return all(map(_is_plain, value.values() if type(value) is dict else value))
    return type(value) in _SCALARS


def _copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy(one) for key, one in value.items()}
    return [_copy(one) for one in value] if type(value) is list else value


def _is_simple(message: Any) -> bool:
    """Whether it is one of LangChain's own messages, and nothing but its fields of plain data."""
    return (
        isinstance(message, BaseMessage)
        and type(message).__module__.startswith("langchain_core.messages.")
        and (message.__pydantic_extra__, message.__pydantic_private__) == ({}, None)
        and _is_plain(vars(message))
    )


def _copier(message: BaseMessage) -> Callable[[], BaseMessage]:
    """Sets what `model_copy(deep=True)` sets. That method is no quicker than validating."""
    kind, fields, given, assign = type(message), vars(message), message.model_fields_set, object.__setattr__
    mutable = [(name, value) for name, value in fields.items() if type(value) in _CONTAINERS]

    def copy() -> BaseMessage:
        new, own = object.__new__(kind), fields.copy()
        for name, value in mutable:
            own[name] = _copy(value) if value else value.copy()
        assign(new, "__dict__", own)
        assign(new, "__pydantic_fields_set__", given.copy())
        assign(new, "__pydantic_extra__", {})
        assign(new, "__pydantic_private__", None)
        return new

    return copy


class CachingSerializer:
    """Gives what `serde` would. It keeps and returns copies, since callers change messages in place."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = serde
        # Another serializer may treat a list as more than its items.
        self._may_split = type(serde) is JsonPlusSerializer
        self._copiers: dict[bytes, Callable[[], BaseMessage]] = {}
        self._dumped: dict[str, tuple[type[BaseMessage], dict[str, Any], bytes]] = {}
        self._bytes = 0

    def load(self, serialized: tuple[str, bytes]) -> Any:
        format, packed = serialized
        items = _native.split_messages(packed) if self._may_split and format == _MSGPACK else None
        if items is None:
            return self.serde.loads_typed(serialized)
        known = self._copiers.get
        return [copy() if (copy := known(item)) else self._load_new(item) for item in items]

    def dump(self, value: Any) -> tuple[str, bytes]:
        if self._may_split and type(value) is list and value and isinstance(value[0], BaseMessage):
            items = [*itertools.takewhile(bool, map(self._dump_one, value))]
            if len(items) == len(value):
                return _MSGPACK, _native.join_list(items)
        return self.serde.dumps_typed(value)

    def _load_new(self, packed: bytes) -> Any:
        loaded = self.serde.loads_typed((_MSGPACK, packed))
        if not _is_simple(loaded):
            return loaded
        self._make_room(packed)
        copy = self._copiers[packed] = _copier(loaded)
        return copy()

    def _dump_one(self, message: Any) -> bytes:
        """Empty if the serializer does not pack it."""
        id = getattr(message, "id", None)
        if type(id) is str and (known := self._dumped.get(id)):
            kind, fields, packed = known
            if (
                type(message) is kind
                and not message.__pydantic_extra__
                and _native.is_same(vars(message), fields)
            ):
                return packed
        format, packed = self.serde.dumps_typed(message)
        if format != _MSGPACK:
            return b""
        if type(id) is str and _is_simple(message):
            # The graph's next step may be changing the original, and the bytes must be those of the fields.
            own = _copier(message)()
            packed = self.serde.dumps_typed(own)[1]
            self._make_room(packed)
            self._dumped[id] = type(own), vars(own), packed
        return packed

    def _make_room(self, packed: bytes) -> None:
        if self._bytes > _BUDGET_BYTES:
            self._copiers.clear()
            self._dumped.clear()
            self._bytes = 0
        self._bytes += len(packed)
