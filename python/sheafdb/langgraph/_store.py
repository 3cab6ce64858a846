import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from datetime import date, datetime, time
from enum import Enum
from typing import Any
from uuid import UUID

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    ensure_embeddings,
    get_text_at_path,
    validate_op_namespace,
)

from sheafdb._calls import Now, Page, Port
from sheafdb._store import Location, Store, store_at

Embedded = dict[str, list[float]]


def _fields(found: dict[str, Any]) -> dict[str, Any]:
    times = {name: datetime.fromisoformat(found[name]) for name in ("created_at", "updated_at")}
    return {**found, **times, "namespace": tuple(found["namespace"])}


def _checked(ops: Iterable[Op]) -> list[Op]:
    ops = list(ops)
    for op in ops:
        validate_op_namespace(op)
    return ops


def _as_json(value: object) -> object:
    """Times, UUIDs, enums and dataclasses become what `SqliteStore` makes of them."""
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, Enum):
        return _as_json(value.value)
    if is_dataclass(value) and not isinstance(value, type):
        return _as_json(asdict(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, UUID) else value


class SheafStore(BaseStore):
    """In place of `InMemoryStore`. With `index`, items are embedded and a search's query ranks them."""

    def __init__(self, location: Location | Store, *, index: IndexConfig | None = None) -> None:
        self.store = store_at(location)
        self.embeddings = ensure_embeddings(index.get("embed")) if index else None
        self._paths = (index.get("fields") if index else None) or ["$"]
        self._call = Port[Now](self.store._native, "memories")._call

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch, whose puts are then one commit."""
        ops, model = _checked(ops), self.embeddings
        queries, texts = self._to_embed(ops)
        embedded = model.embed_documents(texts) if model and texts else []
        asked = {query: model.embed_query(query) for query in queries if model}
        return self._run(ops, asked, dict(zip(texts, embedded, strict=True)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops, model = _checked(ops), self.embeddings
        queries, texts = self._to_embed(ops)
        embedded = await model.aembed_documents(texts) if model and texts else []
        asked = {query: await model.aembed_query(query) for query in queries if model}
        return await asyncio.to_thread(self._run, ops, asked, dict(zip(texts, embedded, strict=True)))

    def _to_embed(self, ops: list[Op]) -> tuple[set[str], list[str]]:
        texts = {text for op in ops if isinstance(op, PutOp) for text in self._texts(op)}
        return {op.query for op in ops if isinstance(op, SearchOp) and op.query}, sorted(texts)

    def _texts(self, put: PutOp) -> list[str]:
        if self.embeddings is None or put.value is None or put.index is False:
            return []
        paths = self._paths if put.index is None else put.index
        return [text for path in paths for text in get_text_at_path(put.value, path)]

    def _run(self, ops: list[Op], queries: Embedded, texts: Embedded) -> list[Result]:
        results = [self._read(op, queries) for op in ops]
        puts = [
            {
                "namespace": op.namespace,
                "key": op.key,
                "value": _as_json(op.value),
                "embeddings": [[float(x) for x in texts[text]] for text in self._texts(op)],
            }
            for op in ops
            if isinstance(op, PutOp)
        ]
        if puts:
            self._call("put", puts)
        return results

    def _read(self, op: Op, queries: Embedded) -> Result:
        if isinstance(op, GetOp):
            found = self._call("get", op.namespace, op.key)
            return Item(**_fields(found)) if found else None
        if isinstance(op, SearchOp):
            query = [float(x) for x in queries[op.query]] if op.query in queries else None
            page = Page[Any](
                self._call(
                    "search", op.namespace_prefix, _as_json(op.filter or {}), query, op.offset, op.limit
                )
            )
            return [SearchItem(**_fields(found)) for found in page]
        if isinstance(op, ListNamespacesOp):
            page = Page(
                self._call("namespaces", op.match_conditions or (), op.max_depth, op.offset, op.limit)
            )
            return [tuple(namespace) for namespace in page]
        return None
