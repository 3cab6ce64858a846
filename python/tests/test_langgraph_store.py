import datetime
import enum
import random
import uuid

import pytest
from langgraph.store.base import GetOp, InvalidNamespaceError
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from sheafdb.langgraph import SheafStore

LABELS = ["users", "Users", "a/b", "é"]


def embed(texts):
    return [[text.count(letter) + 0.1 * index for index, letter in enumerate("aeiou")] for text in texts]


def shown(items):
    return sorted((item.namespace, item.key, repr(item.value)) for item in items)


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_the_in_memory_store(tmp_path, seed):
    choices, ours, theirs, found = random.Random(seed), SheafStore(tmp_path), InMemoryStore(), 0
    for _ in range(300):
        namespace = tuple(choices.choices(LABELS, k=choices.randint(1, 3)))
        key, number = choices.choice(["k", "k.2", "x" * 600]), choices.choice([1, 1.0, 2, 2.5])
        value = {"n": number, "nested": {"tags": [choices.choice("ab")]}}
        operator = choices.choice(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"])
        filter = choices.choice(
            [None, {"n": number}, {"n": {operator: 2}}, {"nested": {"tags": ["a"]}}, {"other": None}]
        )
        bounds = {
            "prefix": choices.choice([None, namespace[:1], ("*", namespace[0])]),
            "suffix": choices.choice([None, namespace[-1:]]),
        }
        paging = {
            "max_depth": choices.choice([None, 1, 2]),
            "limit": choices.randint(1, 9),
            "offset": choices.randint(0, 2),
        }
        deletes, answers = choices.random() < 0.2, []
        for store in (ours, theirs):
            store.put(namespace, key, value)
            if deletes:
                store.delete(namespace, key)
                # The in-memory store goes on listing a namespace that has been emptied.
                store.put(namespace, "kept", value)
            item = store.get(namespace, key)
            searched = shown(store.search(namespace[:-1], filter=filter, limit=1000))
            answers.append((item and shown([item]), searched, store.list_namespaces(**bounds, **paging)))
        assert answers[0] == answers[1]
        found += len(answers[0][1])
    assert found > 1000


async def test_a_query_ranks_as_in_the_in_memory_store(tmp_path):
    index, answers = {"dims": 5, "embed": embed, "fields": ["text"]}, []
    for store in (SheafStore(tmp_path, index=index), InMemoryStore(index=index)):
        for text in ["banana", "bee", "igloo"]:
            await store.aput(("notes",), text, {"text": text})
        store.put(("notes",), "plain", {"text": "aaa"}, index=False)
        answers.append(await store.asearch(("notes",), query="papaya"))
    assert [item.key for item in answers[0]] == [item.key for item in answers[1]]
    assert [item.score for item in answers[0][:3]] == pytest.approx(
        [item.score for item in answers[1][:3]], abs=1e-6
    )


def test_a_label_with_a_period_does_not_reach_another_namespace(tmp_path):
    store = SheafStore(tmp_path)
    store.put(("users", "a", "b"), "key", {"text": "secret"})
    with pytest.raises(InvalidNamespaceError):
        store.batch([GetOp(("users", "a.b"), "key")])


def test_values_that_are_not_json_are_stored_as_the_sqlite_store_does(tmp_path):
    now, color = datetime.datetime(2025, 1, 2, 3, 4, 5), enum.Enum("Color", {"RED": "red"})
    value = {"id": uuid.UUID(int=7), "times": (now, now.date()), "color": color.RED}
    ours = SheafStore(tmp_path)
    with SqliteStore.from_conn_string(":memory:") as theirs:
        for store in ours, theirs:
            store.put(("users",), "key", value)
        assert ours.get(("users",), "key").value == theirs.get(("users",), "key").value
    assert len(ours.search(("users",), filter={"id": value["id"]})) == 1
