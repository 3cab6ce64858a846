import asyncio
import contextlib
import fcntl
import random
from types import SimpleNamespace

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from agents.extensions.memory import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession
from agents.testing import ScriptedModel, assistant_message, function_call
from cryptography.fernet import InvalidToken

from sheafdb.openai_agents import SheafSession


@pytest.mark.parametrize("seed", range(3))
async def test_it_agrees_with_the_sqlite_session(tmp_path, seed):
    choices, settings = random.Random(seed), [None, {"limit": 3}, None][seed]
    for step in range(200):
        id, limit = choices.choice(["a", "A/b"]), choices.choice([None, -1, 0, 1, 5])
        items = [
            {"role": "user", "content": f"{step} \0 é \ud800", "n": 2**70 + n}
            for n in range(choices.randint(0, 3))
        ]
        method, *arguments = choices.choices(
            [("add_items", items), ("pop_item",), ("clear_session",)], [10, 5, 1]
        )[0]
        sessions = [
            SheafSession(id, tmp_path / "ours", session_settings=settings),
            SQLiteSession(id, tmp_path / "db", session_settings=settings),
        ]
        ours, theirs = [
            (await getattr(one, method)(*arguments), await one.get_items(limit), one.close())
            for one in sessions
        ]
        assert ours == theirs


async def test_the_runner_remembers_and_the_chat_is_listed_shown_and_found(tmp_path, sheaf):
    @function_tool
    def find_train(to: str) -> str:
        return f"09:04 to {to}"

    steps = [
        [function_call("find_train", {"to": "Lyon"}, call_id="c")],
        [assistant_message("At 09:04")],
        [assistant_message("Booked")],
    ]
    model = ScriptedModel(steps)
    agent, config = Agent(name="guide", model=model, tools=[find_train]), RunConfig(tracing_disabled=True)
    for text in ["Find a train", "Book it"]:
        result = await Runner.run(
            agent, text, session=SheafSession("trip", tmp_path, user="ada"), run_config=config
        )
    assert result.final_output == "Booked" and len(model.calls[-1].input) == 5
    assert [(one["id"], one["preview"]) for one in sheaf("ls", "--user", "ada")] == [("trip", "Booked")]
    assert [one["role"] for one in sheaf("show", "trip")] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]
    assert {hit["seq"] for hit in sheaf("search", "lyon")} == {2, 3}


async def test_the_event_loop_goes_on_while_a_write_waits_for_a_lock(tmp_path):
    session, item = SheafSession("chat", tmp_path), {"role": "user", "content": "Hi"}
    await session.add_items([item])
    with open(tmp_path / ".sheaf/locks/journal") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        writes = [asyncio.create_task(session.add_items([item])) for _ in range(3)]
        await asyncio.sleep(0.1)
        assert not any(write.done() for write in writes)
    await asyncio.gather(*writes)
    assert await session.get_items() == [item] * 4


async def test_a_cancelled_write_has_ended_when_its_caller_goes_on(tmp_path):
    session, item = SheafSession("chat", tmp_path), {"role": "user", "content": "Hi"}
    await session.add_items([item])
    with open(tmp_path / ".sheaf/locks/journal") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        writes = [asyncio.create_task(session.add_items([item])) for _ in range(2)]
        await asyncio.sleep(0.05)
        for write in writes:
            write.cancel()
        await asyncio.sleep(0.05)
        assert not any(write.done() for write in writes)
    await asyncio.wait(writes)
    assert all(write.cancelled() for write in writes) and await session.get_items() == [item] * 3


async def test_compaction_replaces_the_items_and_keeps_the_rest_of_the_chat(tmp_path):
    session, summary = SheafSession("chat", tmp_path), {"role": "user", "content": "A summary"}
    await session.add_items([{"role": "user", "content": "Hi"}])
    session.store.sessions.update("chat", title="Mine")
    session.store.sessions.create(id="child", parent={"session": "chat"})

    async def compact(**_):
        return SimpleNamespace(output=[summary], usage=None)

    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    compacting = OpenAIResponsesCompactionSession("chat", session, client=client, compaction_mode="input")
    await compacting.run_compaction({"force": True})
    assert await session.get_items() == [summary]
    assert session.store.sessions.get("chat")["title"] == "Mine" and session.store.sessions.get("child")


async def test_a_pop_with_the_wrong_encryption_key_removes_nothing(tmp_path):
    session, items = SheafSession("chat", tmp_path), [{"role": "user", "content": text} for text in "abc"]
    right, wrong = (EncryptedSession("chat", session, key) for key in ["right", "wrong"])
    await right.add_items(items)
    with pytest.raises(InvalidToken):
        await wrong.pop_item()
    assert [await right.pop_item() for _ in range(4)] == [*reversed(items), None]


async def test_a_read_that_waits_for_a_lock_can_time_out(tmp_path):
    session = SheafSession("chat", tmp_path)
    with contextlib.ExitStack() as files:
        for stripe in range(128):
            fcntl.flock(files.enter_context(open(tmp_path / f".sheaf/locks/{stripe}")), fcntl.LOCK_EX)
        read = asyncio.create_task(session.get_items())
        await asyncio.sleep(0.05)
        read.cancel()
        assert (await asyncio.wait([read], timeout=10))[0] == {read}
