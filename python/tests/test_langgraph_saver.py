import dataclasses
import datetime
import decimal
import os
import random
import signal
import subprocess
import sys
import uuid

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command

import graphs
import sheafdb
from sheafdb.langgraph import SheafSaver

THREAD = {"configurable": {"thread_id": "trip"}}


def say(graph, text, id, config=THREAD, **options):
    return graph.invoke({"messages": [HumanMessage(text, id=str(id))]}, config, **options)


def history(graph, config=THREAD):
    return [
        (one.values, one.next, one.metadata["step"], one.metadata["source"])
        for one in graph.get_state_history(config)
    ]


async def test_all_81_conformance_tests_pass(tmp_path):
    @checkpointer_test(name="SheafSaver")
    async def saver():
        yield SheafSaver(tmp_path / uuid.uuid4().hex)

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert [
        sum(result.tests_passed for result in results),
        sum(result.tests_skipped for result in results),
    ] == [81, 0]


@pytest.mark.parametrize("channel", graphs.CHANNELS)
@pytest.mark.parametrize("seed", range(3))
def test_edits_removals_and_branches_agree_with_the_in_memory_saver(tmp_path, sheaf, channel, seed):
    choices, memory = random.Random(seed), graphs.chat(InMemorySaver(), channel)
    for turn in range(25):
        if turn % 6 == 0:
            ours = graphs.chat(SheafSaver(tmp_path), channel)
        text = choices.choice(["edit", "remove", "Lyon", "Turin 東京"]) if turn else "Paris"
        back, durability = (
            choices.choice([0, 0, 0, choices.random()]),
            choices.choice(["sync", "async", "exit"]),
        )
        outcomes = []
        for graph in (ours, memory):
            ends = [one.config for one in graph.get_state_history(THREAD) if not one.next] or [THREAD]
            outcomes.append(say(graph, text, turn, ends[int(back * len(ends))], durability=durability))
        assert outcomes[0] == outcomes[1]
    assert history(graphs.chat(SheafSaver(tmp_path), channel)) == history(memory)
    assert [one["body"]["content"] for one in sheaf("show", "trip")] == [
        one.content for one in outcomes[1]["messages"]
    ]


@pytest.mark.parametrize("channel", graphs.CHANNELS)
def test_what_survives_deleting_runs_pruning_and_copying_is_exact(tmp_path, channel):
    saver, choices = SheafSaver(tmp_path), random.Random(1)
    graph = graphs.chat(saver, channel)
    for turn in range(20):
        text = choices.choice(["edit", "remove", "Lyon"]) if turn else "Paris"
        say(graph, text, turn, {**THREAD, "metadata": {"run_id": f"run-{turn}"}})

    def states(thread="trip"):
        fresh = graphs.chat(SheafSaver(tmp_path), channel).get_state_history(
            {"configurable": {"thread_id": thread}}
        )
        return [(one.metadata["run_id"], one.values) for one in fresh]

    expected = states()
    for doomed in (["run-3", "run-4", "run-11"], ["run-0", "run-5", "run-12", "run-19"]):
        saver.delete_for_runs(doomed)
        expected = [one for one in expected if one[0] not in doomed]
        assert states() == expected
    saver.copy_thread("trip", "copy")
    saver.prune(["trip"])
    assert (states(), states("copy")) == (expected[:1], expected)
    assert say(graph, "Nice", "last")["messages"][:-2] == expected[0][1]["messages"]


def test_a_graph_that_was_killed_resumes_in_its_subgraph_and_travels_in_time(tmp_path):
    crashed = subprocess.run([sys.executable, graphs.__file__, tmp_path], env={**os.environ, "CRASH": "1"})
    assert crashed.returncode == -signal.SIGKILL
    graph = graphs.booking(SheafSaver(tmp_path))
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.next == ("confirm",)
    assert [one.content for one in graph.invoke(None, THREAD)["messages"]] == [
        "To Lyon",
        "The 09:04",
        "Booked window",
    ]

    before_planning = next(one for one in graph.get_state_history(THREAD) if one.next == ("plan",))
    assert graph.invoke(None, before_planning.config)["__interrupt__"][0].value == "Which seat?"
    assert graph.invoke(Command(resume="aisle"), THREAD)["messages"][-1].content == "Booked aisle"
    assert {"window", "aisle"} <= {one.values.get("seat") for one in graph.get_state_history(THREAD)}


async def test_the_async_graph_works(tmp_path):
    graph = graphs.booking(SheafSaver(tmp_path))
    await graph.ainvoke({"messages": [("user", "To Lyon")]}, THREAD)
    assert (await graph.ainvoke(Command(resume="window"), THREAD))["seat"] == "window"
    assert len([one async for one in graph.aget_state_history(THREAD)]) == 4


@pytest.mark.parametrize("channel", graphs.CHANNELS)
def test_twice_the_turns_take_twice_the_disk(tmp_path, channel):
    saver, sizes = SheafSaver(tmp_path), []
    graph = graphs.chat(saver, channel)
    for turn in range(120):
        say(graph, "Lyon", turn)
        if turn in (59, 119):
            sizes.append(sum(kind["bytes"] for kind in saver.store.stats()["kinds"]))
    assert 1.9 < sizes[1] / sizes[0] < 2.1


def test_a_thread_is_a_chat_and_deleting_or_pruning_it_erases(tmp_path, sheaf, on_disk):
    saver = SheafSaver(tmp_path)
    graph = graphs.chat(saver)
    say(graph, "Orléans", 1)
    assert [(one["id"], one["message_count"]) for one in sheaf("ls")] == [("trip", 2)]
    assert {hit["session"] for hit in sheaf("search", "orleans")} == {"trip"}
    graph.update_state(
        THREAD, {"messages": [HumanMessage("Turin", id="1"), HumanMessage("Milan", id="re-1")]}
    )
    saver.prune(["trip"])
    assert not on_disk("Orléans") and on_disk("Turin")
    saver.delete_thread("trip")
    assert not on_disk("Turin") and saver.get_tuple(THREAD) is None


@dataclasses.dataclass
class Seat:
    row: int


def put(saver, values):
    checkpoint = {
        **empty_checkpoint(),
        "channel_values": values,
        "channel_versions": dict.fromkeys(values, 1),
    }
    return saver.put(
        {"configurable": {"thread_id": "t", "checkpoint_ns": ""}},
        checkpoint,
        {},
        checkpoint["channel_versions"],
    )


def test_odd_values_come_back_as_the_serializer_gives_them(tmp_path, on_disk):
    deep = []
    for _ in range(150):
        deep = [deep]
    odd = [
        None,
        b"\0\xff",
        float("inf"),
        -0.0,
        1.0,
        2**63,
        {1: 2, "$bytes": "x"},
        {"$edit": [1, "a"]},
        {1, 2},
        deep,
    ]
    odd += [
        uuid.uuid4(),
        decimal.Decimal("1.50"),
        datetime.datetime.now(datetime.UTC),
        Seat(4),
        "readable \0 text",
        {},
    ]
    values = {**{str(index): value for index, value in enumerate(odd)}, "all": odd}
    ours, theirs = SheafSaver(tmp_path), InMemorySaver()
    stored = [
        reader.get_tuple(put(writer, values))
        for writer, reader in [(ours, SheafSaver(tmp_path)), (theirs, theirs)]
    ]
    assert repr(stored[0].checkpoint["channel_values"]) == repr(stored[1].checkpoint["channel_values"])
    assert on_disk("readable ")


def test_changing_a_loaded_message_changes_no_later_load(tmp_path):
    call = {"name": "find", "args": {"stops": ["Lyon"]}, "id": "1"}
    messages = [
        AIMessage([{"type": "text", "text": "One moment"}], tool_calls=[call], id="a"),
        ToolMessage("09:04", tool_call_id="1", artifact={"seats": {4}}, id="b"),
        HumanMessage("Thanks", id="c", moods=["glad"]),
    ]
    saver = SheafSaver(tmp_path)
    config = put(saver, {"messages": messages})
    for _ in range(3):
        asking, answer, thanks = loaded = saver.get_tuple(config).checkpoint["channel_values"]["messages"]
        assert loaded == messages
        asking.id = asking.content[0]["text"] = asking.additional_kwargs["note"] = "changed"
        asking.tool_calls[0]["args"]["stops"].append("Turin")
        answer.artifact["seats"].add(5)
        thanks.moods.clear()


def test_each_change_to_a_saved_message_is_in_the_next_checkpoint(tmp_path):
    message = AIMessage("Lyon", id="a", additional_kwargs={"n": 1, "stops": ["Dijon"]})
    saver, notes, messages = SheafSaver(tmp_path), message.additional_kwargs, [message]
    changes = [
        lambda: None,
        *(lambda n=n: notes.update(n=n) for n in [True, 1.0, 0.0, -0.0, 1000, 1001, {4}, 1]),
        lambda: notes["stops"].append("Mâcon"),
        lambda: notes.update(n=notes.pop("n")),
        lambda: notes.update(more=None),
        lambda: setattr(message, "content", "Nice"),
        lambda: messages.extend([HumanMessage("Nice", id="a"), "text", None]),
        lambda: setattr(message, "mood", "glad"),
    ]
    for change in changes:
        change()
        loaded = saver.get_tuple(put(saver, {"messages": messages})).checkpoint["channel_values"]["messages"]
        assert repr(loaded) == repr(messages)


def test_a_pickle_is_refused(tmp_path):
    with pytest.raises(sheafdb.InvalidError, match="pickle"):
        put(SheafSaver(tmp_path, serde=JsonPlusSerializer(pickle_fallback=True)), {"odd": range(3)})


def test_a_damaged_log_is_an_error_and_not_an_older_state(tmp_path):
    say(graphs.chat(SheafSaver(tmp_path)), "Lyon", 1)
    [log] = tmp_path.glob("default/conversations/trip-checkpoints*/messages.jsonl")
    log.write_text(log.read_text()[:-20] + "\n")
    with pytest.raises(sheafdb.DamagedError):
        SheafSaver(tmp_path).get_tuple(THREAD)


def test_a_thread_that_was_copied_from_another_saver_goes_on(tmp_path):
    theirs, ours = InMemorySaver(), SheafSaver(tmp_path)
    say(graphs.chat(theirs), "To Lyon?", 1)
    for one in reversed(list(theirs.list(THREAD))):
        parent = one.parent_config or {"configurable": {"thread_id": "trip", "checkpoint_ns": ""}}
        ours.put(parent, one.checkpoint, one.metadata, one.checkpoint["channel_versions"])
    assert say(graphs.chat(ours), "Book it", 2) == say(graphs.chat(theirs), "Book it", 2)


def test_a_purge_that_would_leave_the_text_in_the_checkpoints_is_refused(tmp_path):
    saver = SheafSaver(tmp_path)
    say(graphs.chat(saver), "To Lyon?", 1)
    for scope in saver.store, saver.store.batch():
        with pytest.raises(sheafdb.InvalidError, match="delete_thread"):
            scope.messages("trip").purge(1, 1)
