//! Several processes on one queue.

use std::path::Path;
use std::time::Duration;

use sheafdb::graph::{NewEvent, Worker};
use sheafdb::{Error, Store};

use crate::processes::{finish, spawn, worker};

const CONVERSATIONS: u32 = 12;
const EVENTS: u32 = 30;
const LEASE: Duration = Duration::from_millis(500);

#[test]
fn eight_workers_drain_a_queue_in_order_and_a_late_one_cannot_write() {
    drain(tempfile::tempdir().unwrap().path());
}

/// In a worker's process, `location` is not used.
pub fn drain(location: &Path) {
    if let Some(location) = worker() {
        return work(&Store::open(location).unwrap());
    }
    let store = Store::open(location).unwrap();
    let (batch, event) = (store.batch(), |number: u32| NewEvent {
        connector: "chat".into(),
        conversation: (number % CONVERSATIONS).to_string(),
        key: (number / CONVERSATIONS).to_string(),
        event: Default::default(),
    });
    (0..CONVERSATIONS * EVENTS)
        .for_each(|number| _ = batch.perspective("scout").unwrap().intake().enqueue(event(number)));
    batch.commit().unwrap();

    let (mut victim, workers) = (spawn(location), [(); 8].map(|()| spawn(location)));
    while store.collection::<u32>("done").logs().list().fetch().unwrap().is_empty() {
        std::thread::sleep(Duration::from_millis(5));
    }
    victim.kill().and_then(|()| victim.wait()).unwrap();
    let refusals: usize = workers.map(|worker| finish(worker).matches("fenced").count()).iter().sum();
    assert!(refusals > 0, "no lease ran out");

    let scout = store.perspective("scout").unwrap();
    for conversation in 0..CONVERSATIONS {
        let id = scout.conversation_id("chat", &conversation.to_string());
        let done = store.collection::<u32>("done").log(id.as_str()).list().fetch().unwrap();
        assert_eq!(Vec::from_iter(done.iter().map(|entry| entry.value)), Vec::from_iter(0..EVENTS));
    }
}

fn work(store: &Store) {
    let (scout, worker) =
        (store.perspective("scout").unwrap(), Worker { max_attempts: 100, ..Worker::default().lease(LEASE) });
    while !scout.intake().queues().fetch().unwrap().is_empty() {
        let Some(claim) = scout.intake().wait_to_claim(&worker, LEASE / 5).unwrap() else { continue };
        let is_late = claim.key == "7" && claim.attempts == 1;
        std::thread::sleep(if is_late { LEASE } else { Duration::ZERO });
        let mut batch = store.batch();
        batch.collection::<u32>("done").log(claim.conversation.as_str()).append(claim.key.parse().unwrap());
        batch.perspective("scout").unwrap().intake().complete(&claim);
        match batch.commit() {
            Err(Error::Conflict(_)) => println!("fenced"),
            outcome => assert!(outcome.is_ok() && !is_late, "{outcome:?}"),
        }
    }
}
