"""How calls reach the native library, in a store or in a batch, and how results come back."""

from __future__ import annotations

import asyncio
import io
import json
import os
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from sheafdb import _native
from sheafdb.errors import DamageWarning, InvalidError
from sheafdb.types import Damage

T = TypeVar("T")
P = ParamSpec("P")
Content = bytes | BinaryIO


def _plain(value: object) -> object:
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # the arrays and numbers of numpy, torch and `array`
        return value.tolist()
    raise TypeError(
        "a datetime needs a time zone" if isinstance(value, datetime) else f"{type(value)} is not JSON"
    )


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def to_json(value: object) -> bytes:
    try:
        # What stands for a lone surrogate in Python does so in JSON too.
        return _ENCODER.encode(value).encode(errors="backslashreplace")
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(str(error)) from None


def warn_of(damage: Sequence[Damage]) -> None:
    for one in damage:
        line = f":{one['line']}" if one["line"] else ""
        warnings.warn(f"{one['path']}{line}: {one['problem']}", DamageWarning, stacklevel=4)


class Page(list[T]):
    """Items in order. Each piece of damage among them has also raised a `DamageWarning`."""

    next: str | None
    """What to pass as `after` for the next page, if there is one."""
    damage: list[Damage]

    def __init__(self, answer: Sequence[Any]) -> None:
        items, self.next, self.damage = answer
        super().__init__(items)
        warn_of(self.damage)


class Pending(Generic[T]):
    """The result of a write in a batch."""

    def __init__(self, results: list[Any], index: int) -> None:
        self._results, self._index = results, index

    @property
    def result(self) -> T:
        """It is there once the batch has been committed."""
        if not self._results:
            raise InvalidError("the batch has not been committed")
        result: T = self._results[self._index]
        return result


class Target(Protocol):
    def call(self, port: str, method: str, arguments: bytes, contents: Sequence[BinaryIO]) -> Any: ...


class Now:
    """In a store, a write returns its result."""


class Later:
    """In a batch, a write returns a `Pending`, and nothing can be read."""


When = TypeVar("When", Now, Later)


class Port(Generic[When]):
    """`picks` are what chooses the port among those of its name, such as a chat's id."""

    def __init__(self, target: Target, name: str, *picks: object) -> None:
        self._target, self._name, self._picks = target, name, picks

    def _call(self, method: str, *arguments: object, contents: Sequence[Content] = ()) -> Any:
        files = [io.BytesIO(one) if isinstance(one, bytes) else one for one in contents]
        return self._target.call(self._name, method, to_json(self._picks + arguments), files)

    def _page(self, method: str, limit: int | None, after: str | None, *arguments: object) -> Page[Any]:
        return Page(self._call(method, {"limit": limit, "after": after}, *arguments))


async def call_async(
    store: _native.Store, port: str, method: str, *arguments: object, only_reads: bool = False
) -> Any:
    """Holds the event loop up for half a millisecond at most."""
    text = to_json(arguments)
    errand = store.begin(port, method, text)
    for answer in errand.answer_soon() if errand else ():
        # Or a loop of quick calls would never let another task run.
        await asyncio.sleep(0)
        return answer
    call = errand.answer if errand else lambda: store.call(port, method, text, [])
    return await (asyncio.to_thread(call) if only_reads else _to_its_end(call))


async def _to_its_end(call: Callable[[], T]) -> T:
    """A write cannot be stopped, and must not land after whatever its cancelled caller does next."""
    done, cancellation = asyncio.get_running_loop().run_in_executor(None, call), None
    while not done.done():
        try:
            await asyncio.wait([done])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from done.exception()
    return done.result()


if TYPE_CHECKING:

    class write(Generic[P, T]):
        def __init__(self, method: Callable[Concatenate[Any, P], T]) -> None: ...
        @overload
        def __get__(self, port: Port[Now], owner: object) -> Callable[P, T]: ...
        @overload
        def __get__(self, port: Port[Later], owner: object) -> Callable[P, Pending[T]]: ...
        def __get__(self, port: Any, owner: object) -> Any: ...

else:

    def write(method):
        """Tells type checkers that the method returns a `Pending` in a batch."""
        return method


class _Content(io.RawIOBase):
    def __init__(self, reader: _native.Reader) -> None:
        self._reader = reader

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._reader.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return self._reader.read(2**63)


def as_file(reader: _native.Reader) -> BinaryIO:
    return io.BufferedReader(_Content(reader))
