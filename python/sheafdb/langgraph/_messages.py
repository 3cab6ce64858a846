"""Loads a list of messages, which a graph does at every turn, without validating the old ones again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from sheafdb import _native

# Of serialized messages. In memory they take about three times as much.
_BUDGET_BYTES = 32 << 20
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


class MessageCache:
    """Callers get copies, since they may change them."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = serde
        self._copiers: dict[bytes, Callable[[], BaseMessage]] = {}
        self._bytes = 0

    def load(self, serialized: tuple[str, bytes]) -> Any:
        # Another serializer may treat a list as more than its items.
        items = _native.split_messages(*serialized) if type(self.serde) is JsonPlusSerializer else None
        if items is None:
            return self.serde.loads_typed(serialized)
        known = self._copiers.get
        return [copy() if (copy := known(item)) else self._learn(serialized[0], item) for item in items]

    def _learn(self, format: str, packed: bytes) -> Any:
        loaded = self.serde.loads_typed((format, packed))
        has_only_fields = (
            isinstance(loaded, BaseMessage)
            and loaded.model_extra == {}
            and loaded.__pydantic_private__ is None
        )
        if not has_only_fields or not _is_plain(vars(loaded)):
            return loaded
        if self._bytes > _BUDGET_BYTES:
            self._copiers.clear()
            self._bytes = 0
        self._bytes += len(packed)
        copy = self._copiers[packed] = _copier(loaded)
        return copy()
