//! What operations ask of the disk, counted and not timed.

use super::disk::Process;
use super::machine::Machine;
use super::scene::{LOG, Scene, say};
use super::setup::{config, open};
use super::system::System;
use crate::{NewMessage, NewSession, TodoList, Trace, WorkingMemory};

fn flushes_of(scene: &Scene, action: impl FnOnce()) -> usize {
    let before = scene.machine.state().flushes;
    action();
    scene.machine.state().flushes - before
}

fn log_bytes_read_by(scene: &Scene, action: impl FnOnce()) -> usize {
    scene.machine.state().bytes_read.clear();
    action();
    let state = scene.machine.state();
    state.bytes_read.get(&state.files.find(LOG).unwrap()).copied().unwrap_or(0)
}

fn with_messages(count: usize) -> Scene {
    let scene = Scene::new(None);
    scene.store.messages("a").append_all((0..count).map(|_| NewMessage::user("x".repeat(900)))).unwrap();
    scene.store.checkpoint().unwrap();
    scene.machine.state().files.now_ns += 1_000_000_000;
    scene
}

#[test]
fn a_whole_turn_is_one_commit_with_one_flush() {
    let scene = Scene::new(None);
    assert_eq!(flushes_of(&scene, || say(&scene.store, &["a"], "hello").unwrap()), 1);
    // From the second turn on, one also expires a trace's body.
    for number in 1..=3 {
        scene.store.checkpoint().unwrap();
        let mut turn = scene.store.batch();
        turn.messages("a").append_all([NewMessage::user("question"), NewMessage::assistant("answer")]);
        turn.traces("a").record(Trace::new("request", "response"));
        turn.working_memory("a").save(WorkingMemory::default());
        turn.todos("a").save(TodoList::from_iter([format!("step {number}")]));
        turn.sessions().update("a", move |session| session.title = Some(format!("turn {number}")));
        assert_eq!(flushes_of(&scene, || turn.commit().unwrap()), 1);
        let journal = scene.files().text(".sheaf/journal");
        assert!(["answer", "response", &format!("step {number}")].iter().all(|text| journal.contains(text)));
    }
}

#[test]
fn a_listing_from_the_index_reads_no_message_log() {
    let scene = with_messages(100);
    let list =
        |store: &crate::Store| assert_eq!(store.sessions().headers().fetch().unwrap()[0].message_count, 101);
    assert!(log_bytes_read_by(&scene, || list(&scene.store)) > 0);
    assert_eq!(log_bytes_read_by(&scene, || list(&scene.store)), 0);
    assert_eq!(log_bytes_read_by(&scene, || list(&scene.other_process())), 0);
}

#[test]
fn the_last_messages_cost_the_same_from_a_short_log_and_from_one_a_hundred_times_as_long() {
    let [short, long] = [100, 10_000].map(|count| {
        let scene = with_messages(count);
        let store = scene.other_process();
        log_bytes_read_by(&scene, || assert_eq!(store.messages("a").last(20).unwrap().len(), 20))
    });
    assert!(short > 0 && long <= short, "{short} bytes, then {long}");
}

#[test]
fn a_giant_line_planted_in_a_log_is_read_for_one_listing_only() {
    let scene = with_messages(1);
    let giant = format!("{{\"seq\":3,\"body\":{{\"content\":\"{}\"}}}}\n", "x".repeat(4 << 20));
    super::scene::save(&mut scene.machine.state().files, LOG, |log| format!("{log}{giant}"));
    scene.machine.state().files.now_ns += 1_000_000_000;
    let list = |store: &crate::Store| assert_eq!(store.sessions().headers().fetch().unwrap().len(), 2);
    list(&scene.store);
    assert_eq!(log_bytes_read_by(&scene, || list(&scene.other_process())), 0);
    let append_and_list = || say(&scene.store, &["a"], "next").map(|()| list(&scene.store)).unwrap();
    assert!(log_bytes_read_by(&scene, append_and_list) < 64 << 10);
}

/// Each of these is an `F_FULLFSYNC`, which takes milliseconds.
#[test]
fn on_macos_a_commit_takes_one_full_flush_and_a_checkpoint_of_any_size_two() {
    let mut roomy = config();
    roomy.tuning.journal_max_bytes = 1 << 20;
    let scene = Scene::on(System::MacOs, None);
    let store = open(&Process::start(&scene.machine), roomy).unwrap();
    for chat in 0..50 {
        let create = || drop(store.sessions().create(NewSession::new().id(format!("chat-{chat}"))).unwrap());
        assert_eq!(flushes_of(&scene, create), 1);
    }
    assert_eq!(flushes_of(&scene, || store.checkpoint().unwrap()), 2);
}

#[test]
fn listing_a_store_that_was_closed_cleanly_takes_no_flush_even_after_a_restart() {
    for system in System::ALL {
        let Scene { machine, store, .. } = Scene::on(system, None);
        say(&store, &["a"], "new").unwrap();
        drop(store);
        let restarted = Machine::boot(machine.state().files.clone(), 2);
        for machine in [machine, restarted] {
            let before = machine.state().flushes;
            let store = open(&Process::start(&machine), config()).unwrap();
            assert_eq!(store.sessions().headers().fetch().unwrap().len(), 2);
            drop(store);
            assert_eq!(machine.state().flushes, before, "{system:?}");
        }
    }
}
