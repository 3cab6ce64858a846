import asyncio
import io
import os
import re
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

import numpy
import pytest

import sheafdb

ROOT = Path(__file__).parents[2]
HELLO = {"role": "user", "content": "A night train to Orléans"}


@pytest.fixture
def store(sheaf_store):
    sheaf_store.sessions.create(id="a", user="ada")
    return sheaf_store


def test_a_body_comes_back_as_it_went_in(store):
    body = {"z": 1.5, "a": 12345678901234567890123, "text": "\0 \ud800 \u2028 日本語", "none": None}
    store.messages("a").append(body, at=datetime(2025, 3, 1, tzinfo=UTC), external_id="1")
    assert store.messages("a").append(HELLO, external_id="1")["duplicate"]
    [message] = store.messages("a").all()
    assert (list(message["body"].items()), message["at"]) == (list(body.items()), "2025-03-01T00:00:00Z")


def test_documents_are_created_updated_listed_and_deleted(store):
    store.sessions.create({"id": "b"}, user="bob", tags=["x"])
    session, revision = store.sessions.get_with_revision("a")
    assert store.sessions.update("a", pinned=True)["user"] == "ada"
    with pytest.raises(sheafdb.ConflictError):
        store.sessions.save_if(session, revision)
    first = store.sessions.headers(limit=1)
    assert [first[0]["id"], store.sessions.headers(after=first.next)[0]["id"]] == ["a", "b"]
    assert [len(store.sessions.list(tag="x")), len(store.namespace("other").sessions.list())] == [1, 0]
    assert [store.sessions.delete("b"), store.sessions.delete("b"), store.sessions.get("b")] == [
        True,
        False,
        None,
    ]


def test_the_ports_of_a_chat(store):
    messages = store.messages("a")
    messages.append_all(
        [HELLO, {"role": "assistant", "tool_calls": [{"id": "c", "name": "find"}]}], if_last_seq=0
    )
    assert messages.pending_tool_calls()[0]["call"]["name"] == "find"
    messages.retract(2)
    messages.amend(1, token_count=5)
    messages.push_draft("reply", "Yes")
    assert (messages.drafts()[0]["text"], messages.finish_draft("reply")["seq"]) == ("Yes", 3)
    [file] = messages.append(HELLO, attachments=[("a.txt", "text/plain", b"text")])["attachments"]
    assert messages.open_attachment(file).read() == b"text"
    assert [len(messages.retracted()), len(messages.last(2)), len(messages.window(1000))] == [1, 2, 3]
    assert next(messages.follow(3))["seq"] == messages.last_seq() == 4

    store.summaries("a").save(1, 3, "Asked")
    assert [len(part) for part in store.summaries("a").context()] == [1, 1]
    trace = store.traces("a").record({"prompt": "Hi"}, "Hello", turn="t", tokens={"input": 9})
    assert (store.traces("a").get(trace["id"])["body"]["response"], store.traces("a").tokens()["input"]) == (
        "Hello",
        9,
    )
    store.todos("a").save(items=[{"text": "Book"}])
    store.working_memory("a").save(entries=["home"])
    assert (store.todos("a").get()["items"][0]["status"], store.working_memory("a").get()["through"]) == (
        "pending",
        4,
    )
    assert store.sessions.fork("a", 1)["forked_from"] == {"session": "a", "seq": 1}
    # The attachment's name makes 4 the longer text, and so the worse match.
    assert [hit["message"]["seq"] for hit in store.search("orleans", session="a", user="ada")] == [1, 4]
    assert [hit["message"]["seq"] for hit in store.search("a.txt")] == [4]


def test_the_other_ports(store):
    assert store.seed() and store.agents.by_name("ASSISTANT")["id"] == "assistant"
    config = store.llm_configs.create(name="large", api_key="sk-1")
    assert "sk-1" not in config["api_key"] and store.llm_configs.reveal("large") == "sk-1"
    content = os.urandom(3_000_000)
    assert store.uploads.open(store.uploads.add(io.BytesIO(content), name="big")["id"]).read() == content
    files = store.workspace(user="ada")
    files.write("notes/a.md", b"text")
    assert (files.read("notes/a.md"), files.read("other"), files.list()[0]["size"]) == (b"text", None, 4)
    run = store.workflow_runs.create(workflow=store.workflows.create(steps=[1])["id"])
    assert store.workflow_runs.resume(run["id"])["status"] == "running"
    own = store.collection("own")
    own.save(id="users/ada", value=[1])
    assert [own.log("l").append(n, key="k")["value"] for n in (1, 2)] == [1, 1]
    assert (own.list(prefix="users/")[0]["value"], len(own.log("l").list()), len(own.logs())) == ([1], 1, 1)
    store.vector_templates.save(id="notes", dimensions=2)
    vectors = store.vectors(store.vector_stores.register("notes", {"session": "a"})["id"])
    vectors.upsert({"id": str(n), "file": "f", "embedding": [1, n]} for n in range(3))
    assert (vectors.search([0, 1], 1)[0]["chunk"]["id"], vectors.count(), store.check()) == ("2", 3, [])


def test_embeddings_may_be_numpy_arrays_and_filters_have_operators(store):
    store.vector_templates.save(id="notes", dimensions=2)
    vectors = store.vectors(store.vector_stores.register("notes", {"session": "a"})["id"])
    rows = numpy.array([[1, 0], [1, 1], [0, 1]], dtype=numpy.float32)
    vectors.upsert(
        {"id": str(page), "file": "f", "embedding": rows[page], "metadata": {"page": page}}
        for page in numpy.arange(3)
    )
    for query in (rows[0], list(rows[0])):
        assert [hit["chunk"]["id"] for hit in vectors.search(query, 3, {"page": {"$in": [1, 2]}})] == [
            "1",
            "2",
        ]
    with pytest.raises(sheafdb.InvalidError, match="regex"):
        vectors.search(rows[0], 3, {"page": {"$regex": "1"}})


def test_a_window_takes_the_callers_counter_and_search_has_pages(store):
    messages = store.messages("a")
    messages.append_all([{"role": "system", "content": "Be brief"}, HELLO, HELLO])
    messages.append({"who": "me", "said": "trains"}, read_as={"role": "user", "content": "trains"})
    window = messages.window(25, count=lambda message: 10, keep_system_prompt=True)
    assert [message["seq"] for message in window] == [1, 4]
    with pytest.raises(ZeroDivisionError):
        messages.window(25, count=lambda message: 1 // 0)

    first = store.search("train*", role="user", archived=False, limit=2)
    assert (len(first), len(store.search("train*", role="user", after=first.next))) == (2, 1)
    assert len(store.search("train*", one_per_chat=True)) == 1


def test_a_batch_is_all_or_nothing(store):
    with store.batch() as batch:
        appended = batch.messages("a").append(HELLO)
        batch.todos("a").save(items=[])
        with pytest.raises(sheafdb.InvalidError):
            _ = appended.result
    with pytest.raises(sheafdb.NotFoundError), store.batch() as batch:
        batch.messages("a").append(HELLO)
        batch.messages("absent").append(HELLO)
    with pytest.raises(ZeroDivisionError), store.batch() as batch:
        batch.messages("a").append(HELLO)
        _ = 1 / 0
    assert appended.result["seq"] == store.messages("a").last_seq() == 1


def test_a_perspective_takes_an_event_to_a_reply_and_keeps_a_secret(store):
    scout = store.perspective("scout")
    place = {"id": "D1", "members": ["ada"]}
    seen = {"connector": "slack", "conversation": place, "sender": "ada", "external_id": 1, "body": HELLO}
    scout.intake.enqueue(seen)
    claim = scout.intake.claim({"name": "first"}, timeout=5)
    with store.batch() as batch:
        together = batch.perspective("scout")
        captured = together.capture(claim["event"])
        started = together.runs.start(together.reference(seen), budget={"tool_calls": 0})
        together.intake.complete(claim)
    lease, private = started.result["lease"], captured.result["conversation"]
    with pytest.raises(sheafdb.TooLargeError):
        scout.runs.begin_effect(lease, "pay", None)
    assert "perform" in scout.runs.begin_reply(lease, "answer", {"text": "Yes"})
    scout.runs.release(lease)
    scout.runs.resolve(scout.recover()["uncertain_replies"][0], {"sent": "2"})
    assert (len(scout.messages(private).all()), scout.intake.claim(), len(scout.runs.list())) == (2, None, 1)

    memory = scout.memories.remember("Likes trains", "everyone", [{"message": scout.reference(seen)}])
    team = scout.context(scout.conversations.upsert("slack", "C1", members=["ada", "bob"])["id"])
    assert (scout.context(private).memories(), team.memories(), team.search("trains")) == ([memory], [], [])
    scout.memories.widen(memory, "everyone", by="ada", reason="She asked", releases_lineage=True)
    assert len(team.search("trains")) == 1 and store.perspective("clerk").conversations.get(private) is None


def test_each_kind_of_error_has_its_class(store, tmp_path):
    nested = []
    for _ in range(101):
        nested = [nested]
    (tmp_path / "file").write_text("")
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer/sheaf.json").write_text('{"format": 99}')
    sheafdb.Store(tmp_path / "plain").close()
    with sheafdb.Store("memory:") as closed:
        pass
    for error, match, act in [
        (sheafdb.NotFoundError, "absent", lambda: store.messages("absent").all()),
        (sheafdb.AlreadyExistsError, "session", lambda: store.sessions.create(id="a")),
        (sheafdb.InvalidError, "titel", lambda: store.sessions.create(titel="x")),
        (sheafdb.InvalidError, "float", lambda: store.messages("a").append({"n": float("nan")})),
        (sheafdb.InvalidError, "time zone", lambda: store.messages("a").append({}, at=datetime(2025, 1, 1))),
        (sheafdb.TooLargeError, "nesting", lambda: store.messages("a").append({"n": nested})),
        (sheafdb.StorageError, "file", lambda: sheafdb.Store(tmp_path / "file")),
        (sheafdb.NewerFormatError, "99", lambda: sheafdb.Store(tmp_path / "newer")),
        (
            sheafdb.ReadOnlyError,
            "",
            lambda: sheafdb.Store(tmp_path / "plain", read_only=True).agents.create(),
        ),
        (sheafdb.ClosedError, "closed", lambda: closed.agents.list()),
    ]:
        with pytest.raises(error, match=match or None):
            act()


def test_damage_is_warned_of_and_hides_nothing_else(tmp_path):
    store = sheafdb.Store(tmp_path)
    store.messages(store.sessions.create(id="a")["id"]).append(HELLO)
    with (tmp_path / "default/conversations/a/messages.jsonl").open("a") as log:
        log.write("{torn\n")
    (tmp_path / "default/conversations/a/session.json").write_text("")
    with pytest.warns(sheafdb.DamageWarning, match="messages.jsonl:2"):
        assert len(store.messages("a").all()) == 1
    with pytest.raises(sheafdb.DamagedError):
        store.sessions.get("a")


def test_the_gil_is_released_while_a_call_waits(store):
    claims, scout = [], store.perspective("scout")
    waiting = threading.Thread(target=lambda: claims.append(scout.intake._call("claim", {}, 60)))
    waiting.start()
    waiting.join(0.1)
    scout.intake.enqueue_event("slack", "C1", "key", None)
    waiting.join()
    assert claims[0]["key"] == "key"


async def test_a_cancelled_wait_loses_no_change(store):
    changes = store.subscribe()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(changes), 0.02)
    store.sessions.update("a", title="New")
    assert (await asyncio.wait_for(anext(changes), 60))["header"]["title"] == "New"
    store.sessions.delete("a")
    assert (next(changes)["change"], changes.receive(0)) == ("removed", None)


def test_parent_and_child_both_write_after_a_fork(store):
    def write():
        for _ in range(100):
            store.messages("a").append(HELLO)

    busy = threading.Thread(target=write)
    busy.start()
    if (child := os.fork()) == 0:
        try:
            write()
            store.close()
            os._exit(0)
        finally:
            os._exit(1)
    busy.join()
    assert os.waitpid(child, 0)[1] == 0
    assert [message["seq"] for message in store.messages("a").all()] == list(range(1, 201))


def test_a_fixture_is_copied_and_compared_with_a_golden_folder(sheaf_stores, assert_golden):
    store = sheaf_stores(ROOT / "fixtures/format-1")
    assert_golden(store, ROOT / "fixtures/format-1")
    store.sessions.update("trip", title="Turin")
    with pytest.raises(AssertionError, match=r'\+  "title": "Turin"'):
        assert_golden(store, ROOT / "fixtures/format-1")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/perspectives.md"])
def test_the_code_in_the_docs_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)
