"""Times Sheaf's adapters beside the stores that the frameworks come with, and prints a table."""

import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from agents import SQLiteSession, TResponseInputItem
from agents.memory import SessionABC
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from sheafdb import Store
from sheafdb.langgraph import SheafSaver
from sheafdb.openai_agents import SheafSession

ROUNDS = 3
Figures = tuple[float, float]


def prose(seed: int, words: int) -> str:
    choices = random.Random(seed)
    return " ".join("".join(choices.choices("etaoinshrdlu", k=choices.randint(2, 9))) for _ in range(words))


def converse(saver: str, turns: int, directory: Path) -> Figures:
    """The seconds and the bytes that a thread of this many turns takes."""
    replies = [prose(turn, 250) for turn in range(turns)]

    def answer(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(replies[len(state["messages"]) // 2])]}

    began = time.perf_counter()
    with ExitStack() as stack:
        savers: dict[str, Callable[[], BaseCheckpointSaver[Any]]] = {
            "sheaf": lambda: SheafSaver(stack.enter_context(Store(directory))),
            "sqlite": lambda: stack.enter_context(SqliteSaver.from_conn_string(str(directory / "db"))),
            "memory": InMemorySaver,
        }
        graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(savers[saver]())
        for turn in range(turns):
            said: Any = {"messages": [("user", prose(-turn, 50))]}
            state = graph.invoke(said, {"configurable": {"thread_id": "chat"}}, durability="sync")
        assert [message.content for message in state["messages"][1::2]] == replies
    return time.perf_counter() - began, sum(
        file.stat().st_size for file in directory.rglob("*") if file.is_file()
    )


async def add_and_load(session: SessionABC) -> Figures:
    """The seconds to add one item, and to load 5,000."""
    items: list[TResponseInputItem] = [{"role": "user", "content": prose(n, 100)} for n in range(5000)]
    began = time.perf_counter()
    for item in items:
        await session.add_items([item])
    added = time.perf_counter()
    lengths = [len(await session.get_items()) for _ in range(10)]
    loaded = time.perf_counter()
    assert lengths == [len(items)] * 10 and await session.get_items() == items
    return (added - began) / len(items), (loaded - added) / 10


def medians(*sides: Callable[[Path], Figures]) -> list[Figures]:
    """The sides take turns, so that a slow moment of the machine falls on all."""

    def run(side: Callable[[Path], Figures]) -> Figures:
        with tempfile.TemporaryDirectory(dir=".") as directory:
            return side(Path(directory))

    rounds = [[run(side) for side in sides] for _ in range(ROUNDS)]
    by_side = zip(*rounds, strict=True)
    return [
        (statistics.median(a for a, _ in side), statistics.median(b for _, b in side)) for side in by_side
    ]


def row(name: str, ours: float, peer: float, unit: str, scale: float, target: float | None = None) -> None:
    verdict = "" if target is None else f"{target}{' (missed)' if peer / ours < target else ''}"
    print(
        f"| {name} | {ours * scale:.1f} {unit} | {peer * scale:.1f} {unit} | {peer / ours:.2f} | {verdict} |"
    )


def main() -> None:
    print("| Workload | Sheaf | Peer | Ratio | Target |\n|---|--:|--:|--:|--:|")
    ours, theirs = medians(
        lambda directory: asyncio.run(add_and_load(SheafSession("chat", directory))),
        lambda directory: asyncio.run(add_and_load(SQLiteSession("chat", directory / "db"))),
    )
    row("OpenAI Agents: add one item, beside `SQLiteSession`", ours[0], theirs[0], "µs", 1e6, 1.5)
    row("OpenAI Agents: load 5,000 items", ours[1], theirs[1], "ms", 1e3, 2)
    ours, theirs, memory, half = medians(
        lambda directory: converse("sheaf", 400, directory),
        lambda directory: converse("sqlite", 400, directory),
        lambda directory: converse("memory", 400, directory),
        lambda directory: converse("sheaf", 200, directory),
    )
    row("LangGraph: 400 turns, beside `SqliteSaver`", ours[0], theirs[0], "s", 1, 1.5)
    row("LangGraph: the same, beside `InMemorySaver`", ours[0], memory[0], "s", 1)
    row("LangGraph: disk, beside `SqliteSaver`", ours[1], theirs[1], "MB", 1e-6, 100)
    row("LangGraph: disk for 200 turns, beside Sheaf's for 400", half[1], ours[1], "MB", 1e-6)


if __name__ == "__main__":
    main()
