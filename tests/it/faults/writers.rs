//! Handles that write at once. Each has its own locks and caches, as a process has.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sheafdb::{Agent, Error, NewMessage, Result, SessionId, Store};

use super::site::{Site, say, sidebar};

fn race<T: Send>(site: &Site, write: impl Fn(&Store) -> Result<T> + Sync) -> Vec<Error> {
    let start = Barrier::new(2);
    std::thread::scope(|scope| {
        let racers = [site.open(), site.open()].map(|store| {
            let (start, write) = (&start, &write);
            scope.spawn(move || (start.wait(), write(&store)).1)
        });
        racers.into_iter().filter_map(|racer| racer.join().unwrap().err()).collect()
    })
}

#[test]
fn of_two_writers_that_expect_the_same_seq_one_conflicts() {
    let site = Site::with_chats(&["a"]);
    for seq in 3..23 {
        let errors =
            race(&site, |store| store.messages("a").if_last_seq(seq).append(NewMessage::user("mine")));
        assert!(matches!(errors[..], [Error::Conflict(_)]), "{errors:?}");
    }
}

#[test]
fn of_two_agents_created_at_once_with_one_name_one_is_refused() {
    let site = Site::empty();
    for round in 0..20 {
        let errors = race(&site, |store| store.agents().create(Agent::named(format!("agent {round}"))));
        assert!(matches!(errors[..], [Error::AlreadyExists { .. }]), "{errors:?}");
    }
}

#[test]
fn a_listing_never_shows_half_of_a_commit_to_two_chats() {
    let site = Site::with_chats(&["a", "b"]);
    let (writer, reader, is_done) = (site.open(), site.open(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let both = |_| {
                let mut batch = writer.batch();
                ["a", "b"]
                    .into_iter()
                    .for_each(|chat| drop(batch.messages(chat).append(NewMessage::user("hi"))));
                batch.commit()
            };
            let outcome = (0..300).try_for_each(both);
            is_done.store(true, Ordering::Release);
            outcome.unwrap();
        });
        while !is_done.load(Ordering::Acquire) {
            let rows = sidebar(&reader);
            assert_eq!(rows[0].message_count, rows[1].message_count);
        }
    });
}

#[test]
fn a_lock_that_stays_taken_is_a_timely_error() {
    let site = Site::with_chats(&["a"]);
    let impatient = Store::options().lock_timeout(Duration::from_millis(20)).open(site.root()).unwrap();
    let refused = site.open().transaction(&[&SessionId::from("a")], |_| {
        Ok(impatient.messages("a").append(NewMessage::user("four")))
    });
    assert!(matches!(refused, Ok(Err(Error::Busy(_)))));
    assert_eq!(say(&impatient, "a", "four").seq, 4);
}
