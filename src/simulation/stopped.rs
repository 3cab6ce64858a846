//! A process that is stopped at each call in turn, and what others can do meanwhile.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::disk::Process;
use super::machine::{Fault, Machine};
use super::scene::{Scene, say, texts};
use super::setup::{config, open};
use super::system::System;
use crate::backend::config::Config;
use crate::{Error, Store, sync};

/// Stops the scene's process at each call of `action`, runs `meanwhile`, and passes its outcome to `afterwards`.
fn stop_at_every_call<T: Send>(
    system: System,
    action: impl Fn(&Store) + Sync,
    meanwhile: impl Fn(&Scene) -> T + Sync,
    mut afterwards: impl FnMut(&Scene, T),
) {
    let both = |scene: &Scene| {
        let (has_ended, outcome) = (AtomicBool::new(false), Mutex::new(None));
        let first = || {
            action(&scene.store);
            has_ended.store(true, Ordering::SeqCst);
        };
        let second = || {
            while scene.machine.state().stopped.is_empty() && !has_ended.load(Ordering::SeqCst) {
                scene.machine.yield_turn();
            }
            if !has_ended.load(Ordering::SeqCst) {
                *sync::lock(&outcome) = Some(meanwhile(scene));
            }
        };
        scene.machine.run(vec![Box::new(first), Box::new(second)]);
        outcome.into_inner().unwrap()
    };
    Scene::at_every_call_on(
        system,
        Fault::Stop,
        |_| {},
        both,
        |scene, outcome| afterwards(scene, outcome.unwrap()),
    );
}

fn append_and_checkpoint(store: &Store) {
    say(store, &["a"], "new").and_then(|()| store.checkpoint()).unwrap();
}

#[test]
fn opening_listing_and_reading_never_wait() {
    let read = |scene: &Scene| {
        let began = scene.machine.state().elapsed;
        let store = scene.other_process();
        let seen = texts(&store, "a").unwrap();
        assert!(seen == ["old"] || seen == ["old", "new"]);
        assert_eq!(texts(&store, "b").unwrap(), ["old"]);
        let listed = store.sessions().headers().fetch().unwrap();
        assert_eq!(listed.iter().map(|row| row.message_count).sum::<u64>(), seen.len() as u64 + 1);
        assert_eq!(store.check().unwrap(), []);
        drop(store);
        assert_eq!(scene.machine.state().elapsed, began);
    };
    System::ALL
        .into_iter()
        .for_each(|system| stop_at_every_call(system, append_and_checkpoint, read, |_, ()| {}));
}

#[test]
fn a_write_to_another_chat_succeeds_or_is_busy_and_never_lands_later() {
    let write = |scene: &Scene| {
        let config = Config { lock_timeout: Duration::from_millis(20), ..config() };
        say(&open(&Process::start(&scene.machine), config).unwrap(), &["b"], "other")
    };
    let (mut succeeded, mut busy) = (0, 0);
    let check = |scene: &Scene, outcome| {
        let expected: &[_] = match outcome {
            Ok(()) => &["old", "other"],
            Err(Error::Busy(_)) => &["old"],
            Err(error) => panic!("{error}"),
        };
        *(if expected.len() == 2 { &mut succeeded } else { &mut busy }) += 1;
        scene
            .cut_now(|store, _| Ok(texts(store, "b")? == expected && texts(store, "a")? == ["old", "new"]))
            .unwrap();
    };
    stop_at_every_call(System::Linux, |store| say(store, &["a"], "new").unwrap(), write, check);
    // Only the moments under the journal lock hold others up.
    assert!(busy > 0 && succeeded > 2 * busy, "{succeeded} succeeded and {busy} were busy");
}

#[test]
fn a_stopped_reader_holds_up_no_writer() {
    let read = |store: &Store| {
        assert!(texts(store, "a").unwrap().starts_with(&["old".into()]));
        store.sessions().headers().fetch().unwrap();
    };
    let write = |scene: &Scene| {
        let store = scene.other_process();
        say(&store, &["a"], "new").unwrap();
        store.sessions().update("a", |session| session.title = Some("new".into())).unwrap();
        store.sessions().delete("b").unwrap();
    };
    System::ALL.into_iter().for_each(|system| stop_at_every_call(system, read, write, |_, ()| {}));
}

#[test]
fn asking_the_time_and_making_a_backup_never_wait() {
    let read = |scene: &Scene| {
        let began = scene.machine.state().elapsed;
        let store = scene.other_process();
        store.scope().now().unwrap();
        #[cfg(feature = "backup")]
        store.backup(tempfile::tempdir().unwrap().path().join("backup"), |_| {}).unwrap();
        assert_eq!(scene.machine.state().elapsed, began);
    };
    stop_at_every_call(
        System::Linux,
        |store| assert!(store.sessions().delete("a").unwrap()),
        read,
        |_, ()| {},
    );
}

#[test]
fn reading_never_waits_for_a_process_that_is_stopped_in_recovery() {
    let scene = Scene::new(None);
    say(&scene.store, &["a"], "new").unwrap();
    for calls in 1.. {
        let (machine, has_ended) = (Machine::boot(scene.files(), 2), AtomicBool::new(false));
        machine.state().fault = Some((calls, Fault::Stop));
        let recover = || {
            let _store = open(&Process::start(&machine), config()).unwrap();
            machine.state().fault = None;
            has_ended.store(true, Ordering::SeqCst);
        };
        let has_read = AtomicBool::new(false);
        let read = || {
            while machine.state().stopped.is_empty() && !has_ended.load(Ordering::SeqCst) {
                machine.yield_turn();
            }
            if !has_ended.load(Ordering::SeqCst) {
                let config = Config { lock_timeout: Duration::from_millis(20), ..config() };
                let store = open(&Process::start(&machine), config).unwrap();
                assert_eq!(texts(&store, "a").unwrap(), ["old", "new"]);
                has_read.store(true, Ordering::SeqCst);
            }
        };
        machine.run(vec![Box::new(recover), Box::new(read)]);
        if !has_read.into_inner() {
            return assert!(calls > 50, "recovery does next to nothing");
        }
    }
}
