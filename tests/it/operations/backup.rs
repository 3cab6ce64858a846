use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use sheafdb::testing::{Throwaway, contents};
use sheafdb::*;

use super::frozen;
use crate::faults::site::{LOG, Site};
use crate::processes::{finish, spawn, worker};

const CHATS: usize = 150;

fn restored(file: &Path) -> Throwaway {
    let store = Throwaway::on_disk(Store::options());
    store.restore(&Archive::open(file).unwrap(), |_| {}).unwrap();
    store
}

/// The archive of the frozen store with each path and content passed through `edit`, which may drop the file.
fn rewritten(directory: &Path, edit: impl Fn(&mut String, &mut Vec<u8>) -> bool) -> Result<Archive> {
    let (file, mut tar) = (directory.join("original"), tar::Builder::new(Vec::new()));
    _ = frozen::open().backup(&file, |_| {});
    for entry in
        tar::Archive::new(&*zstd::decode_all(fs::File::open(file).unwrap()).unwrap()).entries().unwrap()
    {
        let (mut entry, mut content) = (entry.unwrap(), Vec::new());
        let (mut path, mut header) = (entry.path().unwrap().display().to_string(), entry.header().clone());
        entry.read_to_end(&mut content).unwrap();
        if edit(&mut path, &mut content) {
            // As a hostile program would write it: the builder refuses such paths.
            tar.append_pax_extensions([("path", path.as_bytes())]).unwrap();
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, "short", &*content).unwrap();
        }
    }
    fs::write(directory.join("edited"), zstd::encode_all(&*tar.into_inner().unwrap(), 0).unwrap()).unwrap();
    Archive::open(directory.join("edited"))
}

#[test]
fn every_kind_comes_back_byte_for_byte_on_any_backend() {
    let (directory, original) =
        (tempfile::tempdir().unwrap(), Throwaway::in_memory(Store::options()).with_fixture(frozen::PATH));
    original.uploads().add(Upload::named("large"), io::repeat(7).take(3 << 20)).unwrap();
    original
        .workspace(WorkspaceScope::user("ada"))
        .write(&format!("line\nbreak/{}", "é".repeat(120)), &b""[..])
        .unwrap();
    let file = directory.path().join("backup.tar.zst");
    let archived = original.backup(&file, |_| {}).unwrap();
    assert_eq!(archived.files as usize, contents(&original).unwrap().len());
    let store = restored(&file);
    assert!(contents(&store).unwrap() == contents(&original).unwrap() && store.check().unwrap().is_empty());

    assert!(matches!(store.backup(&file, |_| {}), Err(Error::AlreadyExists { .. })));
    assert!(
        store.restore(&Archive::open(&file).unwrap(), |_| {}).unwrap_err().to_string().contains("not empty")
    );
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn an_archive_that_is_cut_or_has_a_wrong_bit_is_refused() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(6));
    let (file, harmed) = (directory.path().join("whole"), directory.path().join("harmed"));
    frozen::open().backup(&file, |_| {}).unwrap();
    let content = zstd::decode_all(fs::File::open(&file).unwrap()).unwrap();
    for round in 0..200 {
        let mut bytes = fs::read(&file).unwrap();
        let at = random.usize(..bytes.len());
        if round % 2 == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1 << random.u8(..8)
        }
        // A few bits, such as those of the window's size, may change and leave the content as it was.
        let is_whole = zstd::decode_all(&bytes[..]).is_ok_and(|decoded| decoded == content);
        fs::write(&harmed, bytes).unwrap();
        assert!(is_whole || matches!(Archive::open(&harmed), Err(Error::Damaged(_))), "round {round}");
    }
}

#[test]
fn an_archive_that_was_edited_is_refused_and_the_file_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let problem = |edit: &dyn Fn(&mut String, &mut Vec<u8>) -> bool| {
        rewritten(directory.path(), edit).unwrap_err().to_string()
    };
    rewritten(directory.path(), |_, _| true).unwrap();
    let changed =
        problem(&|path, content| (path.ends_with("todos.json").then(|| content.push(b' ')), true).1);
    assert!(changed.contains("trip/todos.json does not match"), "{changed}");
    assert!(problem(&|path, _| !path.ends_with("todos.json")).contains("does not match"));
    assert!(problem(&|path, _| path != "BLAKE3SUMS").contains("has no BLAKE3SUMS"));
    assert!(
        problem(&|path, content| (path == "sheaf.json")
            .then(|| *content = br#"{"format": 2}"#.into())
            .is_some())
        .contains("upgrade Sheaf")
    );
    for outside in [
        "../x",
        "/tmp/x",
        "default/agents/../../../x",
        ".sheaf/journal",
        ".sheaf/agents/a/x",
        "default/agents/a",
    ] {
        let refusal =
            problem(&|path, _| (path.ends_with("todos.json").then(|| *path = outside.into()), true).1);
        assert!(refusal.contains("no path inside a store"), "{outside}: {refusal}");
    }
}

#[test]
fn a_restore_that_was_stopped_is_reported_and_can_be_finished() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().join("data")).unwrap();
    frozen::open().backup(directory.path().join("a"), |_| {}).unwrap();
    let (archive, mut files) = (Archive::open(directory.path().join("a")).unwrap(), 0..20);
    let stopped = || store.restore(&archive, |_| _ = files.next().expect("stopped on purpose"));
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(stopped)).unwrap_err();
    assert!(
        store
            .check()
            .unwrap()
            .iter()
            .any(|finding| finding.damage.problem.contains("restore has not finished"))
    );
    let reopen = |options: Options| options.open(directory.path().join("data"));
    assert!(reopen(Store::options()).unwrap_err().to_string().contains("restore has not finished"));
    reopen(Store::options().for_restoring()).unwrap().restore(&archive, |_| {}).unwrap();
    assert!(contents(&store).unwrap() == contents(&frozen::open()).unwrap());
}

#[test]
#[cfg(unix)]
fn a_linked_file_is_backed_up_and_one_that_cannot_be_is_named() {
    use std::os::unix::ffi::OsStrExt;
    let site = Site::with_chats(&["a"]);
    let (log, far, file) =
        (site.chat("a").join(LOG), site.outside().join("far"), site.outside().join("backup"));
    fs::rename(&log, &far).and_then(|()| std::os::unix::fs::symlink(far, log)).unwrap();
    let (store, long_path) = (site.open(), vec!["x".repeat(249); 4].join("/"));
    store.workspace(&SessionId::from("a")).write(&long_path, &b"text"[..]).unwrap();
    let latin = |name: &[u8]| site.chat("a").join("workspace").join(std::ffi::OsStr::from_bytes(name));
    fs::write(latin(b"caf\xe9.txt"), "text").and_then(|()| fs::create_dir(latin(b"\xe9t\xe9"))).unwrap();
    assert_eq!(store.backup(&file, |_| {}).unwrap().left_out.len(), 2);
    let restored = restored(&file);
    assert_eq!(crate::faults::site::texts(&restored, "a"), ["one", "two", "three"]);
    assert_eq!(restored.workspace(&SessionId::from("a")).size(&long_path).unwrap(), Some(4));
    let copied = store.copy_to(&Store::memory(), &CopyOptions::default(), |_| {}).unwrap();
    assert!(copied.left_out[0].problem.contains("not UTF-8"));
}

#[test]
fn a_damaged_log_is_refused_at_once_by_a_backend_that_cannot_hold_it() {
    let (site, target) = (Site::with_chats(&["a", "b"]), Store::memory());
    site.save("b", LOG, site.read("b", LOG) + "oops\n");
    site.open().backup(site.outside().join("backup"), |_| {}).unwrap();
    let refusal = target.restore(&Archive::open(site.outside().join("backup")).unwrap(), |_| {}).unwrap_err();
    assert!(refusal.to_string().contains("b/messages.jsonl:4") && contents(&target).unwrap().is_empty());
}

#[test]
fn what_a_route_hides_is_named() {
    let site = Site::with_chats(&["a"]);
    let routed = Store::options().route(Section::Chats, "memory:").open(site.root()).unwrap();
    let left_out = routed.backup(site.outside().join("backup"), |_| {}).unwrap().left_out;
    assert_eq!([&*left_out[0].path, &routed.check().unwrap()[0].damage.path], ["default/conversations"; 2]);
}

#[test]
fn a_backup_under_eight_writers_holds_no_half_commit() {
    under_writers(tempfile::tempdir().unwrap().path());
}

/// Each commit appends to two chats and to a new one, or deletes such a new one and counts that.
pub fn under_writers(location: &Path) {
    if let Some(location) = worker() {
        let (store, is_over) = (Store::open(location).unwrap(), AtomicBool::new(false));
        return std::thread::scope(|scope| {
            scope.spawn(|| is_over.store(io::stdin().lines().next().is_none(), Ordering::SeqCst));
            let mut made = Vec::<SessionId>::new();
            while !is_over.load(Ordering::SeqCst) {
                let (mut batch, id): (_, SessionId) = (store.batch(), store.new_id());
                for chat in [0, 1].map(|_| fastrand::usize(..CHATS).to_string()) {
                    batch.messages(chat).append(NewMessage::user(id.as_str()));
                }
                batch.sessions().create(NewSession::for_user("new").id(&id));
                if let Some(old) = made.pop_if(|_| fastrand::u8(..50) == 0) {
                    batch.sessions().delete(&old);
                    batch.collection::<u8>("gone").save((old.as_str(), 0));
                }
                let began = std::time::Instant::now();
                batch.commit().unwrap();
                made.push(id);
                // Under Wine one server makes every call, and eight writers would outgrow any backup.
                if cfg!(windows) {
                    std::thread::sleep(began.elapsed() * 16);
                }
            }
        });
    }
    let (store, directory) = (Store::open(location).unwrap(), tempfile::tempdir().unwrap());
    (0..CHATS).for_each(|chat| {
        _ = store.sessions().create(NewSession::for_user("old").id(chat.to_string())).unwrap()
    });
    let (writers, mut changes) = ([(); 8].map(|()| spawn(location)), store.subscribe().unwrap());
    let files = ["1", "2", "3"].map(|name| {
        changes.by_ref().take(30).for_each(drop);
        store.backup(directory.path().join(name), |_| {}).map(|_| directory.path().join(name))
    });
    _ = writers.map(finish);
    let commits = files.map(|file| {
        let store = restored(&file.unwrap());
        let said =
            (0..CHATS).flat_map(|chat| store.messages(chat.to_string()).all().unwrap().whole().unwrap());
        let mut said: Vec<_> = said.map(|message| message.content().text).collect();
        let made = store
            .sessions()
            .list()
            .user("new")
            .fetch()
            .unwrap()
            .into_iter()
            .map(|session| session.id.to_string());
        let gone = store
            .collection::<u8>("gone")
            .list()
            .fetch()
            .unwrap()
            .into_iter()
            .map(|item| item.id.to_string());
        let mut expected: Vec<_> = made.chain(gone).flat_map(|id| [id.clone(), id]).collect();
        said.sort();
        expected.sort();
        assert!(
            said == expected && store.check().unwrap().is_empty(),
            "{} and {}",
            said.len(),
            expected.len()
        );
        said.len() / 2
    });
    println!("commits in each backup: {commits:?}");
    assert!(0 < commits[0] && commits[0] < commits[2], "the writers did not go on: {commits:?}");
}
