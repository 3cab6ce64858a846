//! Cases that need `fork`, or Unix users, modes and limits.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Resource, Rlimit};
use sheafdb::{Error, NewMessage, NewSession, SessionId, Store, Upload};
use walkdir::WalkDir;

use super::opening::{open_read_only, use_read_only};
use super::site::{LOG, Site, listed, row, say, texts};
use crate::processes::{finish, spawn, worker};

fn in_a_process_of_its_own(test: impl FnOnce()) {
    if worker().is_some() { test() } else { drop(finish(spawn(Site::empty().root()))) }
}

/// Runs `child` in a copy of this process, whose exit status says whether it panicked.
#[expect(unsafe_code)]
fn fork(child: impl FnOnce()) -> rustix::process::Pid {
    // SAFETY: the child has one thread, and leaves without running the parent's handlers.
    match unsafe { libc::fork() } {
        0 => unsafe {
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).is_err().into())
        },
        pid => rustix::process::Pid::from_raw(pid).unwrap(),
    }
}

/// Root may read and write anything, so it becomes someone else.
#[expect(unsafe_code)]
fn give_up_root() {
    const NOBODY: u32 = 65534;
    // SAFETY: it takes a number, and touches no memory.
    assert!(!rustix::process::geteuid().is_root() || unsafe { libc::setuid(NOBODY) } == 0);
}

#[test]
fn a_killed_writers_lock_is_free_although_its_children_live_on() {
    let site = Site::empty();
    kill_a_writer_that_has_children(&worker().unwrap_or(site.root()));
}

pub fn kill_a_writer_that_has_children(location: &Path) {
    let until_stdin_closes = || drop(std::io::stdin().read_to_end(&mut Vec::new()));
    if let Some(root) = worker() {
        let store = Store::open(root).unwrap();
        store.sessions().create(NewSession::new().id("a")).unwrap();
        fork(until_stdin_closes);
        let hold = |_: &sheafdb::Transaction| {
            let mut child = Command::new("cat").spawn().unwrap();
            println!("\nlocked");
            Ok(child.wait())
        };
        return drop(store.transaction(&[&SessionId::from("a")], hold));
    }
    let mut holder = spawn(location);
    let _keeps_the_children_alive = holder.stdin.take();
    assert!(BufReader::new(holder.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "locked"));
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert_eq!(say(&Store::open(location).unwrap(), "a", "one").seq, 1);
}

#[test]
fn parent_and_child_both_write_after_a_fork() {
    in_a_process_of_its_own(|| {
        let site = Site::with_chats(&["a"]);
        let store = site.open();
        let write =
            || (0..100).for_each(|_| assert!(say(&store, "a", "more").seq <= row(&store, "a").message_count));
        write();
        let child = fork(write);
        write();
        let (_, status) =
            rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty()).unwrap().unwrap();
        assert_eq!((status.exit_status(), texts(&store, "a").len()), (Some(0), 303));
        assert_eq!(store.check().unwrap(), []);
    });
}

#[test]
fn under_umask_000_nothing_is_open_to_others() {
    in_a_process_of_its_own(|| {
        rustix::process::umask(rustix::fs::Mode::empty());
        let site = Site::with_chats(&["a"]);
        fs::write(site.chat("a").join(LOG), site.read("a", LOG) + "{torn").unwrap();
        let store = site.open();
        store.messages("a").append_all(vec![NewMessage::user("x".repeat(1000)); 100]).unwrap();
        store.messages("a").get("absent").unwrap();
        store.sessions().update("a", |session| session.pinned = true).unwrap();
        store.sessions().fork("a", None).unwrap();
        store.uploads().add(Upload::named("notes"), &b"text"[..]).unwrap();
        listed(&store);
        store
            .backend()
            .derived_directory(&sheafdb::backend::Collection::new("default/conversations"))
            .unwrap();
        let _staged = store.backend().stage(&mut &b"not attached yet"[..]).unwrap();
        for entry in WalkDir::new(site.root()).into_iter().flatten() {
            let mode = fs::metadata(entry.path()).map_or(0, |metadata| metadata.permissions().mode());
            assert_eq!(mode & 0o077, 0, "{:?}", entry.path());
        }
    });
}

#[test]
fn a_store_in_a_read_only_directory_can_be_read() {
    in_a_process_of_its_own(|| {
        give_up_root();
        for has_private_directory in [true, false] {
            let site = Site::with_chats(&["a"]);
            if !has_private_directory {
                fs::remove_dir_all(site.root().join(".sheaf")).unwrap();
            }
            let chmod = |mode| {
                assert!(Command::new("chmod").args(["-R", mode]).arg(site.root()).status().unwrap().success())
            };
            chmod("a-w");
            use_read_only(&open_read_only(&site).unwrap());
            let refused = Store::open(site.root()).unwrap_err();
            assert_eq!(refused.io_kind(), Some(std::io::ErrorKind::PermissionDenied));
            chmod("u+w");
        }
    });
}

#[test]
fn an_unreadable_file_is_neither_absent_nor_damaged_nor_overwritten() {
    in_a_process_of_its_own(|| {
        give_up_root();
        let site = Site::with_chats(&["a", "b"]);
        let (store, session) = (site.open(), site.chat("a").join("session.json"));
        let before = fs::read(&session).unwrap();
        fs::set_permissions(&session, fs::Permissions::from_mode(0o000)).unwrap();
        assert!(matches!(store.sessions().get("a"), Err(Error::Io { .. })));
        assert!(matches!(store.sessions().save(NewSession::new().id("a")), Err(Error::Io { .. })));
        assert_eq!((row(&store, "a").damaged, row(&store, "b").damaged), (true, false));
        assert_eq!(
            store.repair().unwrap().iter().map(|finding| &finding.repair).collect::<Vec<_>>(),
            [&None]
        );
        fs::set_permissions(&session, fs::Permissions::from_mode(0o600)).unwrap();
        assert_eq!((row(&store, "a").damaged, fs::read(&session).unwrap()), (false, before));
    });
}

#[test]
fn a_delete_that_could_not_be_finished_is_refused_and_holds_up_nothing() {
    in_a_process_of_its_own(|| {
        give_up_root();
        let site = Site::with_chats(&["a", "b"]);
        let (store, modules) = (site.open(), site.chat("a").join("workspace/modules"));
        let workspace = store.workspace(&SessionId::from("a"));
        workspace.write("modules/go.mod", &b"text"[..]).unwrap();
        fs::set_permissions(&modules, fs::Permissions::from_mode(0o555)).unwrap();
        for refused in [store.sessions().delete("a").unwrap_err(), workspace.delete("modules").unwrap_err()] {
            assert!(matches!(refused, Error::Io { path, .. } if path == modules));
        }
        assert_eq!((say(&store, "b", "four").seq, texts(&store, "a").len()), (4, 3));
        fs::set_permissions(&modules, fs::Permissions::from_mode(0o700)).unwrap();
        assert!(store.sessions().delete("a").unwrap());
    });
}

#[test]
fn the_store_works_within_256_open_files() {
    in_a_process_of_its_own(|| {
        let limit = Rlimit { current: Some(256), ..rustix::process::getrlimit(Resource::Nofile) };
        rustix::process::setrlimit(Resource::Nofile, limit).unwrap();
        let site = Site::with_chats(&["root"]);
        let store = Store::options().watch(true).open(site.root()).unwrap();
        let children: Vec<_> = (0..600).map(|child| format!("child-{child}")).collect();
        let mut batch = store.batch();
        for child in &children {
            batch.sessions().create(NewSession::new().id(child.as_str()).parent("root"));
            batch.messages(child.as_str()).append(NewMessage::user("one"));
        }
        batch.commit().unwrap();
        let write_to_all = || {
            let mut batch = store.batch();
            for child in &children {
                batch.messages(child.as_str()).append(NewMessage::user("more"));
            }
            batch.commit().unwrap();
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(write_to_all))));
        let mut batch = store.batch();
        for child in &children[..300] {
            batch.workspace(&SessionId::from(child.as_str())).write("file", &b"text"[..]);
        }
        batch.commit().unwrap();
        let headers = store.sessions().headers().children_of("root").limit(600).fetch().unwrap();
        assert_eq!(headers.iter().filter(|header| header.message_count == 9).count(), 600);
        assert_eq!(store.repair().unwrap(), []);
        assert!(store.sessions().delete("root").unwrap());
        assert_eq!(fs::read_dir(site.chat("")).unwrap().count(), 0);
    });
}
