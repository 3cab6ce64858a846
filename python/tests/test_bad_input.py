import itertools
import os

import pytest

import sheafdb
from sheafdb._store import store_at


@pytest.mark.parametrize("opener", [sheafdb.Store, store_at])
def test_a_location_that_is_not_a_folder_makes_none(opener, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        opener(":memory:").sessions.create(id="a")
    for location in ["host=localhost password=hunter2", "postgres:/ada:hunter2@localhost/x", "~/x"]:
        with pytest.raises(sheafdb.InvalidError) as refusal:
            opener(location)
        assert "hunter2" not in str(refusal.value)
    assert not os.listdir()


def test_adapters_share_a_store_at_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert store_at("./host=x") is store_at("host=x") is store_at(tmp_path / "host=x")


def test_append_all_stops_reading_an_endless_iterator(sheaf_store):
    sheaf_store.sessions.create(id="a")
    with pytest.raises(sheafdb.TooLargeError, match="256 MiB"):
        sheaf_store.messages("a").append_all(itertools.repeat({}))
    assert sheaf_store.messages("a").last_seq() == 0
