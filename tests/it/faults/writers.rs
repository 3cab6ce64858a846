//! Handles that write at once. Each has its own locks and caches, as a process has.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sheafdb::{Agent, Error, NewMessage, Result, SessionId, Store, Transaction};

use super::site::{LOG, PATIENCE, Site, say, sidebar};
use crate::processes::{finish, spawn, worker};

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

#[test]
fn a_commit_that_waits_for_one_chat_does_not_keep_writers_from_its_others() {
    // Whichever of the two is locked first.
    for (held, free) in [("a", "b"), ("b", "a")] {
        let site = Site::with_chats(&["a", "b"]);
        let patient = Store::options().lock_timeout(PATIENCE).open(site.root()).unwrap();
        let impatient = Store::options().lock_timeout(Duration::from_secs(5)).open(site.root()).unwrap();
        let (a, b) = (SessionId::from("a"), SessionId::from("b"));
        std::thread::scope(|scope| {
            let hold = |_: &Transaction| {
                scope.spawn(|| patient.transaction(&[&a, &b], |_| Ok(())).unwrap());
                std::thread::sleep(Duration::from_millis(200));
                impatient.messages(free).append(NewMessage::user("four"))
            };
            site.open().transaction(&[&SessionId::from(held)], hold).unwrap();
        });
    }
}

#[test]
fn eight_processes_append_and_increment_200_times_each_and_lose_nothing() {
    if let Some(root) = worker() {
        let store = Store::open(root).unwrap();
        for round in 0..200 {
            say(&store, "a", "more");
            store.collection::<u64>("counters").update("n", |counter| counter.value += 1).unwrap();
            if round < 20 {
                let created = store.agents().create(Agent::named(format!("agent {round}")));
                assert!(matches!(created, Ok(_) | Err(Error::AlreadyExists { .. })));
            }
        }
        return;
    }
    let site = Site::with_chats(&["a"]);
    site.open().collection::<u64>("counters").save(("n", 0)).unwrap();
    [(); 8].map(|()| spawn(site.root())).into_iter().for_each(|child| drop(finish(child)));
    let store = site.open();
    assert!(
        store.messages("a").all().unwrap().whole().unwrap().iter().map(|message| message.seq).eq(1..=1603)
    );
    assert_eq!(site.read("a", LOG).lines().count(), 1603);
    assert_eq!(store.collection::<u64>("counters").get("n").unwrap().unwrap().value, 1600);
    assert_eq!(store.agents().list().fetch().unwrap().len(), 20);
}
