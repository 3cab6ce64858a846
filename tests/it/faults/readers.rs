//! Readers cannot starve a writer.

use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sheafdb::{Amendment, NewMessage, Store};

use super::site::{Site, say};
use crate::processes::{finish, spawn, worker};

/// Reads in eight threads, which always overlap, until standard input closes.
fn keep_reading(store: &Store) {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    assert_eq!(store.messages("a").last(50).unwrap().len(), 50);
                }
            });
        }
        println!("\nreading");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        is_done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn appends_get_through_between_slow_readers_in_four_processes() {
    if let Some(root) = worker() {
        return keep_reading(&Store::open(root).unwrap());
    }
    let site = Site::with_chats(&["a"]);
    let store = Store::options().lock_timeout(Duration::from_secs(20)).open(site.root()).unwrap();
    let mut batch = store.batch();
    batch.messages("a").append_all(vec![NewMessage::user("more"); 47]);
    for count in 0..2000 {
        batch
            .messages("a")
            .amend(count % 50 + 1, Amendment { token_count: Some(count), ..Amendment::default() });
    }
    batch.commit().unwrap();

    let mut readers = [(); 4].map(|()| spawn(site.root()));
    for reader in &mut readers {
        let mut lines = BufReader::with_capacity(1, reader.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "reading"));
    }
    assert!((51..=60).all(|seq| say(&store, "a", "through").seq == seq));
    readers.iter_mut().for_each(|reader| drop(reader.stdin.take()));
    readers.into_iter().for_each(|reader| drop(finish(reader)));
}
