import uuid

from claude_agent_sdk.testing import run_session_store_conformance, session_store_conformance

from sheafdb.claude_agent import SheafSessionStore

KEY = {"project_key": "my/project", "session_id": "s"}


async def test_the_conformance_suite_passes_with_nothing_skipped(tmp_path):
    for method in session_store_conformance._OPTIONAL_METHODS:
        assert session_store_conformance._has_optional(SheafSessionStore(tmp_path), method, frozenset())
    await run_session_store_conformance(lambda: SheafSessionStore(tmp_path / uuid.uuid4().hex))


async def test_a_repeated_uuid_is_stored_once_and_the_chat_is_listed_shown_and_found(tmp_path, sheaf):
    store = SheafSessionStore(tmp_path)
    said = {"type": "user", "uuid": "1", "message": {"role": "user", "content": "A train to Lyon"}}
    title = {"type": "custom-title", "customTitle": "Trip"}
    await store.append(KEY, [said, said, title])
    await store.append(KEY, [{**said, "other": True}, title])
    await store.append({**KEY, "subpath": "subagents/a"}, [said])
    assert await store.load(KEY) == [said, title, title]
    [chat] = sheaf("ls")
    assert (chat["title"], chat["preview"], len(sheaf("show", chat["id"]))) == ("Trip", "A train to Lyon", 3)
    assert len(sheaf("search", "lyon")) == 2
