//! Kills, failed calls and garbage, each at the moment at which it could do most harm.

use std::sync::{Arc, OnceLock};

use fastrand::Rng;

use super::disk::Process;
use super::files::{Files, SECTOR_BYTES};
use super::machine::{Fault, Machine};
use super::scene::{LOG, SESSION, Scene, save, say, texts, title};
use super::setup::{config, open};
use super::system::System;
use crate::backend::file::disk::FileKind;
use crate::{Error, NewSession, Result, Store};

fn rename(store: &Store) -> Result<()> {
    store.sessions().update("a", |session| session.title = Some("new".into())).map(drop)
}

fn say_and_rename(scene: &Scene) {
    say(&scene.store, &["a", "b"], "new").and_then(|()| rename(&scene.store)).unwrap();
}

/// A kill inside a flush fails it too, and nobody learns of that.
#[test]
fn a_kill_inside_a_checkpoints_failing_flush_loses_nothing() {
    let check = |scene: &Scene, _| {
        scene.other_process().checkpoint().unwrap();
        scene.cut_now(|store, _| Ok(texts(store, "a")? == ["old", "new"] && title(store)? == "new")).unwrap();
    };
    Scene::at_every_call(Fault::Kill, say_and_rename, |scene| scene.store.checkpoint(), check);
}

#[test]
fn a_revert_after_a_kill_inside_a_checkpoint_is_not_undone() {
    let check = |scene: &Scene, _| {
        save(&mut scene.machine.state().files, LOG, |log| log.split_inclusive('\n').take(1).collect());
        save(&mut scene.machine.state().files, SESSION, |session| session.replace("new", "old"));
        let store = scene.other_process();
        assert_eq!((texts(&store, "a").unwrap(), title(&store).unwrap()), (vec!["old".into()], "old".into()));
    };
    Scene::at_every_call(Fault::Kill, say_and_rename, |scene| scene.store.checkpoint(), check);
}

#[test]
fn a_checkpoint_between_a_writers_flush_and_its_apply_keeps_the_commit_whole() {
    let mut finished_by_the_checkpoint = 0;
    let check = |scene: &Scene, _| {
        let was_unapplied = scene.files().grep("new") == [".sheaf/journal"];
        let other = scene.other_process();
        let seen = texts(&other, "a").unwrap();
        finished_by_the_checkpoint += usize::from(was_unapplied && seen.len() == 2);
        scene.cut_now(|store, _| Ok(texts(store, "a")? == seen && texts(store, "b")? == seen)).unwrap();
    };
    Scene::at_every_call(Fault::Kill, |_| {}, |scene| say(&scene.store, &["a", "b"], "new"), check);
    assert!(finished_by_the_checkpoint > 0);
}

#[test]
fn a_writer_that_dies_between_two_folders_shows_others_all_or_nothing() {
    let mut caught_halfway = 0;
    for calls in 1.. {
        let scene = Scene::new(None);
        let other = scene.other_process();
        if scene.with_fault(calls, Fault::Kill, || say(&scene.store, &["a", "b"], "new")).is_none() {
            break;
        }
        caught_halfway += usize::from(scene.files().grep("new") == [".sheaf/journal", LOG]);
        let seen = texts(&other, "b").unwrap();
        assert_eq!(texts(&other, "a").unwrap(), seen);
        say(&other, &["a", "b"], "next").unwrap();
        assert_eq!(texts(&other, "a").unwrap(), [seen, vec!["next".into()]].concat());
    }
    assert!(caught_halfway > 0);
}

#[test]
fn what_a_reader_saw_of_a_killed_writers_commit_still_holds_after_a_power_cut() {
    for calls in 1.. {
        let scene = Scene::new(None);
        let other = scene.other_process();
        if scene.with_fault(calls, Fault::Kill, || say(&scene.store, &["a"], "new")).is_none() {
            break;
        }
        let seen = texts(&other, "a").unwrap();
        let restarted = scene.restart_after(|_| {});
        assert_eq!(texts(&restarted, "a").unwrap(), seen, "killed at call {calls}");
    }
}

#[test]
fn a_failed_call_in_an_update_is_an_error_and_leaves_the_bytes_unchanged() {
    let before = Scene::new(None).files().text(SESSION);
    let mut refused = 0;
    let check = |scene: &Scene, outcome| match outcome {
        Ok(()) => assert_eq!(title(&scene.store).unwrap(), "new"),
        Err(Error::OutcomeUnknown(_)) => assert!(["old", "new"].contains(&&*title(&scene.store).unwrap())),
        Err(error) => {
            assert!(matches!(error, Error::Io { .. }), "{error}");
            scene.store.checkpoint().unwrap();
            assert_eq!(scene.files().text(SESSION), before);
            refused += 1;
        }
    };
    Scene::at_every_call(Fault::FailOnce, |_| {}, |scene| rename(&scene.store), check);
    assert!(refused > 10);
}

#[test]
fn a_write_that_met_a_full_disk_works_once_there_is_room() {
    let mut refused = 0;
    let check = |scene: &Scene, outcome: Result<()>| {
        if outcome.is_err_and(|error| error.io_kind() == Some(std::io::ErrorKind::StorageFull)) {
            assert_eq!(texts(&scene.store, "a").unwrap(), ["old"]);
            say(&scene.store, &["a", "b"], "new").unwrap();
            refused += 1;
        }
        assert_eq!(["a", "b"].map(|chat| texts(&scene.store, chat).unwrap()), [["old", "new"]; 2]);
        assert_eq!(scene.store.check().unwrap(), []);
    };
    Scene::at_every_call(Fault::DiskFull, |_| {}, |scene| say(&scene.store, &["a", "b"], "new"), check);
    assert!(refused > 0);
}

#[test]
fn a_document_is_never_absent_while_it_is_replaced() {
    for system in System::ALL {
        let check = |scene: &Scene, _| assert!(scene.files().text(SESSION).ends_with("}\n"));
        Scene::at_every_call_on(system, Fault::Kill, |_| {}, |scene| rename(&scene.store), check);
    }
}

#[test]
fn garbage_that_happens_to_be_json_does_not_pass_for_a_persons_edit() {
    const MINUTE_NS: i64 = 60_000_000_000;
    // Only an object that is clearly younger than the commit is a person's.
    for (content, age_ns, expected) in
        [("{}", 0, "new"), ("7", MINUTE_NS, "new"), (r#"{"title": "mine"}"#, MINUTE_NS, "mine")]
    {
        let scene = Scene::new(None);
        rename(&scene.store).unwrap();
        let store = scene.restart_after(|files| {
            files.now_ns += age_ns;
            files.overwrite(SESSION, content.as_bytes());
        });
        assert_eq!(title(&store).unwrap(), expected);
    }
    for (from, to, age_ns, expected) in
        [("new", "n#w", 0, "new"), (r#""seq":2"#, r#""seq":7"#, 0, "new"), ("new", "mine", MINUTE_NS, "mine")]
    {
        let scene = Scene::new(None);
        say(&scene.store, &["a"], "new").unwrap();
        let store = scene.restart_after(|files| {
            files.now_ns += age_ns;
            files.overwrite(LOG, files.text(LOG).replace(from, to).as_bytes());
        });
        assert_eq!(texts(&store, "a").unwrap(), ["old", expected]);
    }
}

#[test]
fn a_power_cut_while_recovery_finishes_a_torn_line_leaves_no_garbage_in_it() {
    let (scene, text) = (Scene::new(None), "x".repeat(3 * SECTOR_BYTES));
    say(&scene.store, &["a"], &text).unwrap();
    let mut files = scene.files();
    // One byte of a sector is missing, so that garbage in its place can be valid JSON.
    let torn_at = (files.text(LOG).find(&text).unwrap() + 1).next_multiple_of(SECTOR_BYTES) - 1;
    let log = files.find(LOG).unwrap();
    files.resize(log, torn_at);
    files.inodes().for_each(|inode| files.flush(inode));
    files.now_ns += 60_000_000_000;
    let (machine, finished) = (Machine::boot(files, 2), Arc::new(OnceLock::new()));
    let first_moment = finished.clone();
    machine.state().observer = Some(Box::new(move |files, _, _| {
        if files.text(LOG).len() > torn_at {
            first_moment.get_or_init(|| files.clone());
        }
    }));
    open(&Process::start(&machine), config()).unwrap();
    for seed in 0..1000 {
        let files = finished.get().unwrap().after_power_cut(&mut Rng::with_seed(seed));
        let store = open(&Process::start(&Machine::boot(files, 3)), config()).unwrap();
        assert_eq!(texts(&store, "a").unwrap(), ["old", &text]);
    }
}

#[test]
fn a_directory_in_a_files_place_does_not_stop_recovery() {
    for path in [LOG, SESSION] {
        let scene = Scene::new(None);
        say_and_rename(&scene);
        let store = scene.restart_after(|files| {
            files.name(&[(path, None)]).and_then(|()| files.create(path, FileKind::Dir)).unwrap();
        });
        assert_eq!(texts(&store, "b").unwrap(), ["old", "new"]);
        assert!(
            store
                .take_notices()
                .iter()
                .any(|notice| notice.path == path && notice.problem.contains("lost+found"))
        );
    }
}

/// Among those calls is the one that opens the directory above the store, to flush the store's own name.
#[test]
fn a_store_that_opened_despite_a_failed_call_survives_a_power_cut() {
    for calls in 1.. {
        let machine = Machine::boot(Files::new(), 1);
        machine.state().fault = Some((calls, Fault::FailOnce));
        let process = Process::start(&machine);
        let opened = open(&process, config());
        if machine.state().calls < calls {
            return assert!(calls > 20);
        }
        let store = opened.or_else(|_| open(&process, config())).unwrap();
        store.sessions().create(NewSession::new().id("a").title("kept")).unwrap();
        Scene::around(process, store).cut_now(|store, _| Ok(title(store)? == "kept")).unwrap();
    }
}
