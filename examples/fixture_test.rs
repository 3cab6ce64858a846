//! A test that runs application code on a copy of a fixture, and compares the result with a golden folder.
//!
//! Run it with `cargo test --example fixture_test`. After a change that is meant, run it with `SHEAF_ACCEPT=1`
//! and review the golden folder's diff.

use sheafdb::testing::{Throwaway, assert_golden, deterministic};
use sheafdb::{NewMessage, Result, SessionStatus, Store};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/support-desk");
const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/support-desk-closed");

/// The code under test: closes each open chat whose last message says thanks.
fn close_settled_chats(store: &Store) -> Result<()> {
    for chat in store.sessions().headers().archived(false).fetch()? {
        if chat.preview.as_ref().is_some_and(|said| said.starts_with("Thanks")) {
            let mut batch = store.batch();
            batch
                .messages(&chat.id)
                .append(NewMessage::assistant("You are welcome. I am closing this chat."));
            batch.sessions().update(&chat.id, |session| {
                (session.status, session.archived) = (SessionStatus::Completed, true);
            });
            batch.commit()?;
        }
    }
    Ok(())
}

#[cfg_attr(test, test)]
fn main() -> Result<()> {
    for store in [Throwaway::in_memory(deterministic()), Throwaway::on_disk(deterministic())] {
        let store = store.with_fixture(FIXTURE);
        close_settled_chats(&store)?;
        assert_golden(&store, GOLDEN);
    }
    Ok(())
}
