import asyncio
import fcntl
import random

import pytest
from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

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
