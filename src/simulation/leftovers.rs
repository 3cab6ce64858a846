//! What an unfinished commit does to the people and the handles that come after it.

use super::files::Files;
use super::machine::Fault;
use super::scene::{Scene, say, texts};
use crate::backend::file::disk::FileKind;
use crate::{SessionId, Store};

const REPORT: &str = "default/conversations/a/workspace/report";
const A_MINUTE_NS: i64 = 60_000_000_000;

fn write_report(store: &Store, text: &str) -> crate::Result<()> {
    store.workspace(&SessionId::from("a")).write("report", text.as_bytes()).map(drop)
}

/// As `mv` does it: the file keeps the time at which it was written.
fn move_in(files: &mut Files, path: &str) {
    files.name(&[(path, None)]).unwrap();
    let inode = files.create(path, FileKind::File).unwrap();
    files.write(inode, 0, b"a person's");
    files.set_modified(inode, 1);
}

fn has_a_persons(scene: &Scene) -> bool {
    !scene.files().grep("a person's").is_empty()
}

#[test]
fn an_old_file_that_is_moved_in_after_the_commit_point_is_kept() {
    Scene::at_every_call(
        Fault::Kill,
        |scene| write_report(&scene.store, "first").unwrap(),
        |scene| write_report(&scene.store, "second"),
        |scene, _| {
            move_in(&mut scene.machine.state().files, REPORT);
            texts(&scene.other_process(), "a").unwrap();
            assert_eq!(scene.files().text(REPORT), "a person's");
        },
    );
}

#[test]
fn an_old_file_that_is_moved_in_before_a_recovery_is_set_aside() {
    let scene = Scene::new(None);
    write_report(&scene.store, "first").unwrap();
    let store = scene.restart_after(|files| {
        files.now_ns += A_MINUTE_NS;
        move_in(files, REPORT);
    });
    assert!(
        store
            .take_notices()
            .iter()
            .any(|notice| notice.path == REPORT && notice.problem.contains("lost+found"))
    );
}

#[test]
fn what_is_written_after_an_interrupted_delete_is_kept() {
    let mut restored = 0;
    Scene::at_every_call(
        Fault::Kill,
        |_| {},
        |scene| scene.store.sessions().delete("a"),
        |scene, _| {
            {
                let files = &mut scene.machine.state().files;
                files.now_ns += A_MINUTE_NS;
                drop(files.create("default/conversations/a", FileKind::Dir));
                let notes = files.create("default/conversations/a/notes", FileKind::File).unwrap();
                files.write(notes, 0, b"a person's");
            }
            let store = scene.other_process();
            drop(texts(&store, "a"));
            restored += store.take_notices().len();
            assert!(has_a_persons(scene));
        },
    );
    assert!(restored > 0);
}

#[test]
fn whoever_finishes_an_interrupted_delete_erases_it_from_the_journal() {
    let mut finished = 0;
    for calls in 1.. {
        let scene = Scene::new(None);
        let other = scene.other_process();
        say(&scene.store, &["a"], "doomed").unwrap();
        if scene.with_fault(calls, Fault::Kill, || scene.store.sessions().delete("a")).is_none() {
            break;
        }
        finished += usize::from(!other.sessions().delete("a").unwrap());
        assert_eq!(scene.files().grep("doomed"), [""; 0], "after {calls} calls");
    }
    assert!(finished > 0);
}

#[test]
fn closing_empties_a_journal_that_another_process_has_left() {
    let scene = Scene::new(None);
    let idle = scene.other_process();
    say(&scene.store, &["a"], "new").unwrap();
    scene.store.sessions().create(crate::NewSession::new().id("c")).unwrap();
    scene.machine.state().kill(scene.process.id);
    drop(idle);
    let store = scene.restart_after(|files| files.remove_tree("default/conversations/c").unwrap());
    assert_eq!(store.sessions().get("c").unwrap(), None);
}

#[test]
fn a_file_arrives_with_its_commit_although_the_private_directory_is_removed_meanwhile() {
    for moment in 0.. {
        let scene = Scene::new(None);
        let at = scene.machine.state().calls + 1 + moment;
        scene.machine.state().interference = Some((at, |files| files.remove_tree(".sheaf").unwrap()));
        let outcome = write_report(&scene.store, "first");
        if scene.machine.state().interference.take().is_some() {
            break;
        }
        assert!(outcome.is_err() || scene.files().find(REPORT).is_ok(), "at moment {moment}");
    }
}
