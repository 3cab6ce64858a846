//! Stores on exFAT, on NTFS and on a full btrfs.

use std::cell::Cell;
use std::fs;
use std::io::Write;

use serde_json::json;
use sheafdb::testing::conformance;
use sheafdb::{NewSession, SessionId, Store};

use super::mounts::Mount;
use crate::support::{Sandbox, assert_ends, column};

/// Each of these is another's name on some disk, or is refused by one.
const AWKWARD_NAMES: &[&str] = &[
    "Makefile",
    "makefile",
    "Docs/a.md",
    "docs/a.md",
    "caf\u{e9}",
    "cafe\u{301}",
    "what?.txt",
    "10:30.log",
    "con",
    "x",
    "x.",
];

fn conforms(mount: Option<Mount>) {
    let Some(mount) = mount else { return };
    // The disk is small, so each case's store takes the place of the last.
    let directory = Cell::new(None);
    conformance::run(|options| {
        let next = tempfile::tempdir_in(mount.path()).unwrap();
        let store = options.open(next.path()).unwrap();
        directory.set(Some(next));
        Box::new(store)
    });
}

#[test]
fn the_file_backend_conforms_on_exfat() {
    conforms(Mount::exfat());
}

#[test]
fn the_file_backend_conforms_on_ntfs() {
    conforms(Mount::ntfs());
}

fn on_exfat_and_ntfs(test: impl Fn(&Sandbox)) {
    for mount in [Mount::exfat, Mount::ntfs].into_iter().filter_map(|mount| mount()) {
        test(&Sandbox::within(&mount.path()));
    }
}

#[test]
fn the_demo_works_on_exfat_and_ntfs() {
    on_exfat_and_ntfs(|sandbox| {
        sandbox.json(&["demo"], "");
        assert!(!sandbox.json(&["search", "train"], "").is_empty());
        sandbox.json(&["backup", "backup"], "");
        sandbox.json(&["rm", "demo-trip"], "");
        assert!(sandbox.json(&["check"], "").is_empty());
    });
}

#[test]
fn a_name_that_the_disk_refuses_is_refused_and_nothing_is_written() {
    let Some(mount) = Mount::ntfs() else { return };
    let sandbox = Sandbox::within(&mount.path());
    for name in ["what?.txt", "notes/con", "a:b/c", "dot."] {
        assert_ends(&sandbox.run(&["put", "file", name, "--user", "ada"], "text"), 1, "cannot be stored");
    }
    sandbox.json(&["put", "file", "what.txt", "--user", "ada"], "text");
    assert_eq!(column(&sandbox.json(&["list", "file", "--user", "ada"], ""), "path"), json!(["what.txt"]));
    assert!(sandbox.json(&["check"], "").is_empty());
}

fn write_in_one_batch(store: &Store, names: &[&str]) {
    let mut batch = store.batch();
    batch.sessions().create(NewSession::new().id("a"));
    for name in names {
        batch.workspace(&SessionId::from("a")).write(name, name.as_bytes());
    }
    batch.commit().unwrap();
}

#[track_caller]
fn assert_has_files(store: &Store, names: &[&str]) {
    let workspace = store.workspace(&SessionId::from("a"));
    for name in names {
        assert_eq!(workspace.read(name).unwrap().as_deref(), Some(name.as_bytes()), "{name}");
    }
    assert_eq!(workspace.total_size().unwrap(), names.concat().len() as u64);
    assert_eq!(store.check().unwrap(), []);
}

#[test]
fn names_that_differ_only_by_case_are_two_files() {
    on_exfat_and_ntfs(|sandbox| {
        let store = Store::open(sandbox.path("data")).unwrap();
        write_in_one_batch(&store, &AWKWARD_NAMES[..6]);
        assert_has_files(&store, &AWKWARD_NAMES[..6]);
        assert_eq!(store.workspace(&SessionId::from("a")).delete("Makefile").unwrap(), 1);
        assert_has_files(&store, &AWKWARD_NAMES[1..6]);
    });
}

#[test]
fn a_store_from_linux_is_restored_and_copied_whole_and_comes_back_whole() {
    let linux = Sandbox::new();
    write_in_one_batch(&Store::open(linux.path("data")).unwrap(), AWKWARD_NAMES);
    linux.json(&["backup", "backup"], "");
    on_exfat_and_ntfs(|sandbox| {
        let [backup, copied] = [linux.path("backup"), sandbox.path("copied")];
        sandbox.json(&["restore", backup.to_str().unwrap()], "");
        linux.json(&["copy", "--to", copied.to_str().unwrap()], "");
        let back = Sandbox::new();
        sandbox.json(&["copy", "--to", back.path("data").to_str().unwrap()], "");
        for location in [sandbox.path("data"), copied, back.path("data")] {
            assert_has_files(&Store::open(location).unwrap(), AWKWARD_NAMES);
        }
    });
}

#[test]
fn a_full_disk_that_copies_on_write_gives_an_error_and_loses_nothing() {
    let Some(mount) = Mount::small_btrfs() else { return };
    let sandbox = Sandbox::within(&mount.path());
    sandbox.json(&["new", "--id", "a"], "");
    let mut stored = sandbox.json(&["append", "a"], "{}").len();
    // After a snapshot every block is copied when it is written, even of a file that is exempt from that.
    let mut snapshot = std::process::Command::new("btrfs");
    super::mounts::run(
        snapshot.args(["subvolume", "snapshot", "."]).arg("snapshot").current_dir(mount.path()),
    );
    let mut ballast = fs::File::create(sandbox.path("ballast")).unwrap();
    for piece_bytes in [1 << 20, 4096] {
        while ballast.write_all(&vec![1; piece_bytes]).and_then(|()| ballast.sync_all()).is_ok() {}
    }

    let outcome = sandbox.run(&["--json", "append", "a"], "{}\n".repeat(100_000));
    assert_ends(&outcome, 1, "No space left");
    stored += outcome.lines().len();
    assert!(sandbox.json(&["show", "a"], "").len() >= stored);
    assert_eq!(sandbox.json(&["ls"], "").len(), 1);

    drop(ballast);
    fs::remove_file(sandbox.path("ballast")).unwrap();
    super::mounts::run(std::process::Command::new("sync").arg("-f").arg(mount.path()));
    sandbox.json(&["append", "a"], "{}");
    assert!(sandbox.json(&["check"], "").is_empty());
}
