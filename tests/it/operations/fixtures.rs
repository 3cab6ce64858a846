use std::collections::BTreeSet;

use sheafdb::testing::{Throwaway, contents, deterministic};
use sheafdb::*;

/// Returns the chat that it makes, and the ids of its messages.
fn chat(store: &Store) -> Result<(SessionId, Vec<String>)> {
    let id = store.sessions().create(NewSession::new())?.id;
    let appended =
        store.messages(&id).append_all([NewMessage::user("Hi"), NewMessage::assistant("Hello")])?;
    Ok((id, appended.iter().map(|one| one.message.id.to_string()).collect()))
}

#[test]
fn ids_and_the_clock_go_on_from_what_a_fixture_holds() -> Result<()> {
    let golden = Throwaway::on_disk(deterministic());
    let (folder, old) = (golden.path().unwrap(), [chat(&golden)?, chat(&golden)?]);
    let copies =
        [Throwaway::in_memory, Throwaway::on_disk].map(|open| open(deterministic()).with_fixture(folder));
    for store in [&*copies[0], &*copies[1], &deterministic().open(folder)?] {
        let new = chat(store)?;
        assert_eq!(store.sessions().headers().fetch()?[0].id, new.0);
        let ids =
            old.iter().chain([&new]).flat_map(|(chat, ids)| ids.iter().cloned().chain([chat.to_string()]));
        assert_eq!(BTreeSet::from_iter(ids).len(), 9);
    }
    assert!(contents(&copies[0])? == contents(&copies[1])?);
    Ok(())
}

#[test]
fn the_frozen_store_can_be_written_to() -> Result<()> {
    let store = Throwaway::in_memory(deterministic()).with_fixture(super::frozen::PATH);
    let before = store.messages("trip").all()?;
    let added = store.messages("trip").append(NewMessage::user("And back?"))?.message;
    assert!(before.iter().all(|old| old.id != added.id && old.at < added.at));
    chat(&store).map(drop)
}
