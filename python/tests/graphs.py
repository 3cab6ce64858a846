"""Graphs with scripted nodes. As a script, it runs one until it is killed."""

import operator
import os
import signal
import sys
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import interrupt

from sheafdb.langgraph import SheafSaver


def add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


CHANNELS = {
    "list": lambda: add_messages,
    "delta": lambda: DeltaChannel(add_all, snapshot_frequency=7),
    "transcript": lambda: TranscriptChannel(list),
}


def chat(saver, channel="list"):
    """Answers each message. Told to `edit` or to `remove`, it does so to an earlier one."""

    class State(TypedDict):
        messages: Annotated[list, CHANNELS[channel]()]
        turns: Annotated[int, operator.add]

    def answer(state):
        said, earlier = state["messages"][-1], state["messages"][len(state["messages"]) // 3]
        changes = {
            "edit": [AIMessage(f"edited at {said.id}", id=earlier.id)],
            "remove": [RemoveMessage(earlier.id)],
        }
        reply = AIMessage(f"about {said.content} " * 8, id=f"re-{said.id}")
        return {"messages": [*changes.get(said.content, []), reply], "turns": 1}

    return StateGraph(State).add_node(answer).add_edge(START, "answer").compile(checkpointer=saver)


class Booking(TypedDict):
    messages: Annotated[list, add_messages]
    seat: str


def booking(saver):
    """Plans, asks for a seat in a subgraph, and confirms. With `CRASH` set, it is killed first."""

    def plan(state):
        return {"messages": [AIMessage("The 09:04", id="plan")]}

    def ask(state):
        return {"seat": interrupt("Which seat?")}

    def confirm(state):
        if "CRASH" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"messages": [AIMessage(f"Booked {state['seat']}", id="confirm")]}

    inner = StateGraph(Booking).add_sequence([ask, confirm]).add_edge(START, "ask").compile()
    return (
        StateGraph(Booking)
        .add_sequence([plan, ("book", inner)])
        .add_edge(START, "plan")
        .compile(checkpointer=saver)
    )


if __name__ == "__main__":
    from langgraph.types import Command

    graph, config = booking(SheafSaver(sys.argv[1])), {"configurable": {"thread_id": "trip"}}
    graph.invoke({"messages": [("user", "To Lyon")]}, config, durability="sync")
    graph.invoke(Command(resume="window"), config, durability="sync")
