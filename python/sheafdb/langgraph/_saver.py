from __future__ import annotations

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    TranscriptConflictError,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from sheafdb import _native
from sheafdb._store import Location, Store, store_at
from sheafdb.errors import ConflictError, InvalidError
from sheafdb.langgraph._messages import CachingSerializer


def _place(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns") or ""


def _config(thread: str, ns: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint}}


class SheafSaver(BaseCheckpointSaver[Any]):
    """In place of `SqliteSaver`, sync or async. A thread is also a chat of the messages in `chat_channel`."""

    def __init__(
        self,
        location: Location | Store,
        *,
        serde: SerializerProtocol | None = None,
        chat_channel: str = "messages",
    ) -> None:
        super().__init__(serde=serde)
        self.store = store_at(location)
        self._threads = _native.Checkpoints(self.store._native, chat_channel)
        self._caching = CachingSerializer(self.serde)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to close, since savers share their store."""

    def get_next_version(self, current: Any, channel: None) -> Any:
        """A thread that was copied from another saver has that one's versions, which are text."""
        if isinstance(current, str):
            return f"{int(current.split('.')[0]) + 1:032}"
        return super().get_next_version(current, channel)

    def _serializer(self) -> CachingSerializer:
        # `with_allowlist` gives a copy of the saver another serializer.
        if self._caching.serde is not self.serde:
            self._caching = CachingSerializer(self.serde)
        return self._caching

    def _load(self, serialized: tuple[str, bytes]) -> Any:
        if serialized[0] == "$transcript":
            return _TranscriptRef(*json.loads(serialized[1]))
        return self._serializer().load(serialized)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, ns = _place(config)
        found = self._threads.get(thread, ns, get_checkpoint_id(config) or None)
        if found is None:
            return None
        checkpoint = self._load(found["state"])
        checkpoint["id"], checkpoint["channel_versions"] = found["id"], json.loads(found["versions"])
        checkpoint["channel_values"] = {channel: self._load(value) for channel, value in found["values"]}
        return CheckpointTuple(
            _config(thread, ns, found["id"]),
            checkpoint,
            self._load(found["metadata"]),
            _config(thread, ns, found["parent"]) if found["parent"] else None,
            [(task, channel, self._load(value)) for task, channel, value in found["writes"]],
        )

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Newest first."""
        asked = config["configurable"] if config else {}
        threads = [str(asked["thread_id"])] if "thread_id" in asked else self._threads.threads()
        bounds = (
            asked.get("checkpoint_ns"),
            asked.get("checkpoint_id") or None,
            get_checkpoint_id(before) if before else None,
        )
        found = [
            (id, thread, ns, metadata)
            for thread in threads
            for id, ns, metadata in self._threads.list(thread, *bounds)
        ]

        def is_wanted(serialized: tuple[str, bytes]) -> bool:
            metadata = self._load(serialized) if filter else {}
            return all(metadata.get(key) == value for key, value in (filter or {}).items())

        configs = (
            _config(thread, ns, id)
            for id, thread, ns, metadata in sorted(found, reverse=True)
            if is_wanted(metadata)
        )
        loaded = (one for one in map(self.get_tuple, configs) if one)
        yield from itertools.islice(loaded, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        (thread, ns), dump = _place(config), self._serializer().dump
        state: dict[str, Any] = dict(checkpoint)
        values, transcripts = dict(state.pop("channel_values")), {}
        for channel, value in checkpoint["channel_values"].items():
            if isinstance(value, _TranscriptRef):
                value = _TranscriptWrite(value.transcript_id, value.head, value.head)
            if isinstance(value, _TranscriptWrite):
                entries: Any = [(entry.seq, entry.message_id, dump(entry.value)) for entry in value.entries]
                transcripts[channel] = value._replace(entries=entries)
                del values[channel]
        metadata = get_checkpoint_metadata(config, metadata)
        new = {
            "ns": ns,
            "id": state.pop("id"),
            "parent": get_checkpoint_id(config) or None,
            "run_id": str(metadata["run_id"]) if metadata.get("run_id") else None,
            "versions": json.dumps(state.pop("channel_versions")),
            "new_versions": set(new_versions),
            "transcripts": [*transcripts.items()],
            "state": dump(state),
            "metadata": dump(metadata),
        }
        # Only new values are serialized, unless the parent turns out to lack another.
        wanted: Sequence[str] = [*new_versions]
        dumped: dict[str, tuple[str, bytes] | None] = dict.fromkeys(values)
        try:
            while True:
                dumped |= {channel: dump(values[channel]) for channel in wanted if channel in values}
                if not (wanted := self._threads.put(thread, {**new, "values": [*dumped.items()]})):
                    return _config(thread, ns, checkpoint["id"])
        except ConflictError as error:
            if transcripts:
                raise TranscriptConflictError(str(error)) from error
            raise

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        (thread, ns), dump = _place(config), self._serializer().dump
        values = [
            (WRITES_IDX_MAP.get(channel, index), channel, dump(value))
            for index, (channel, value) in enumerate(writes)
        ]
        checkpoint = config["configurable"]["checkpoint_id"]
        self._threads.put_writes(
            thread, {"ns": ns, "checkpoint": checkpoint, "task": task_id, "path": task_path, "values": values}
        )

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        stored, has_later = self._threads.transcript(*_place(config), ref.transcript_id, ref.head)
        entries = [_TranscriptEntry(seq, id, self._load(value)) for seq, (id, value) in enumerate(stored, 1)]
        return _Transcript(ref.transcript_id, entries, has_later)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        histories: dict[str, DeltaChannelHistory] = {}
        for channel in channels:
            seed, writes = self._threads.history(*_place(config), get_checkpoint_id(config) or None, channel)
            histories[channel] = {"writes": [(task, channel, self._load(value)) for task, value in writes]}
            if seed:
                histories[channel]["seed"] = self._load(seed[0])
        return histories

    def delete_thread(self, thread_id: str) -> None:
        self._threads.delete_thread(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """It reads every thread."""
        for thread in self._threads.threads() if run_ids else ():
            self._threads.delete_runs(thread, {str(run) for run in run_ids})

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._threads.copy_thread(str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        strategies = {"keep_latest": self._threads.keep_latest, "delete": self._threads.delete_thread}
        if strategy not in strategies:
            raise InvalidError(f"there is no strategy {strategy!r}; use 'keep_latest' or 'delete'")
        for thread in thread_ids:
            strategies[strategy](str(thread))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while one := await asyncio.to_thread(next, found, None):
            yield one

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return await asyncio.to_thread(self.get_transcript, config=config, ref=ref)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)
