//! The seam itself, below the ports.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use super::support::*;
use crate::backend::*;
use crate::{NewSession, Result, Store};

const LOG: &str = "messages.jsonl";
const DOCUMENT: &str = "todos.json";

pub fn folder(name: &str) -> Folder {
    chats().folder(name)
}

fn chats() -> Collection {
    Collection::new("default/conversations")
}

fn change<const N: usize>(name: &str, ops: [(&str, Op); N]) -> Change {
    let ops = ops.into_iter().map(|(entry, op)| (entry.into(), op)).collect();
    Change { create: true, ops, ..Change::new(folder(name)) }
}

fn commit<const N: usize>(store: &Store, changes: [Change; N]) -> Result<()> {
    let folders: Vec<_> = changes.iter().map(|change| change.folder.clone()).collect();
    store.backend().lock(&folders)?.commit(changes.into())
}

fn view<'a>(store: &'a Store, name: &str) -> Result<Box<dyn View + 'a>> {
    store.backend().view(&[folder(name)])
}

fn put(json: &str) -> Op {
    Op::Put(json.into())
}

fn attach(store: &Store, mut content: &[u8]) -> Result<Op> {
    store.backend().stage(&mut content).map(Op::Attach)
}

fn line(seq: u64) -> String {
    format!(r#"{{"seq":{seq},"id":"i{seq}","external_id":"e\u0000{}","body":{{"z": 1.50}}}}"#, seq % 2)
}

fn append(seqs: Seqs) -> Op {
    let mut lines = Lines::starting_at(*seqs.start());
    let write = |seq, bytes: &mut Vec<u8>| {
        bytes.write_all(line(seq).as_bytes()).map_err(|cause| crate::Error::io("memory", cause))
    };
    seqs.for_each(|_| _ = lines.push(write).expect("memory takes any line"));
    Op::Append(lines)
}

fn drain(mut reader: Box<dyn LogReader>) -> Result<Vec<u64>> {
    let mut seqs = Vec::new();
    while let Some(Line { seq, json }) = reader.next_line()? {
        assert_eq!(json, line(seq).as_bytes());
        seqs.push(seq);
    }
    Ok(seqs)
}

fn logged(store: &Store, seqs: Seqs, order: Order) -> Result<Vec<u64>> {
    drain(view(store, "a")?.read_log(&folder("a"), LOG, seqs, order)?)
}

fn names(store: &Store, directory: &str) -> Result<Vec<String>> {
    Ok(view(store, "a")?.entries(&folder("a"), directory)?.into_iter().map(|entry| entry.name).collect())
}

cases! {
    fn what_is_absent_reads_as_nothing(store) {
        let (view, a) = (view(store, "a")?, folder("a"));
        assert_eq!((view.get(&a, DOCUMENT)?, view.size(&a, DOCUMENT)?), (None, None));
        assert!(view.open(&a, "blobs/x")?.is_none() && view.header(&a)?.is_none());
        assert_eq!(view.log_state(&a, LOG)?, LogState::default());
        assert_eq!(view.find(&a, LOG, Key::Id, "i1")?, None);
        assert!(drain(view.read_log(&a, LOG, 1..=u64::MAX, Order::Descending)?)?.is_empty());
        assert!(view.entries(&a, "")?.is_empty() && view.folders(&chats())?.is_empty());
    }

    fn a_document_comes_back_byte_for_byte(store) {
        let json = "{\n  \"z\": 1.50, \"a\": \"\\u0000\\ud800é\",\t\"z\": 1e400\n}\n";
        commit(store, [change("a", [(DOCUMENT, put("{}"))])])?;
        commit(store, [change("a", [(DOCUMENT, put(json))])])?;
        let (view, a) = (view(store, "a")?, folder("a"));
        assert_eq!(view.get(&a, DOCUMENT)?.unwrap(), json.as_bytes());
        assert_eq!(bytes(view.open(&a, DOCUMENT)?.unwrap()), json.as_bytes());
        assert_eq!(view.size(&a, DOCUMENT)?, Some(json.len() as u64));
    }

    fn a_log_is_read_by_range_in_both_directions(store) {
        commit(store, [change("a", [(LOG, append(1..=2))])])?;
        commit(store, [change("a", [(LOG, append(3..=2500))])])?;
        assert_eq!(logged(store, 1..=u64::MAX, Order::Ascending)?, Vec::from_iter(1..=2500));
        assert_eq!(logged(store, 0..=u64::MAX, Order::Descending)?, Vec::from_iter((1..=2500).rev()));
        assert_eq!(logged(store, 2..=4, Order::Descending)?, [4, 3, 2]);
        for empty in [2501..=u64::MAX, u64::MAX..=u64::MAX, Seqs::new(3, 2), Seqs::new(1, 0)] {
            assert!(logged(store, empty, Order::Ascending)?.is_empty());
        }
    }

    fn a_log_may_have_gaps_and_reads_as_a_file_too(store) {
        commit(store, [change("a", [(LOG, append(1..=2))])])?;
        commit(store, [change("a", [(LOG, append(7..=7))])])?;
        assert_eq!(logged(store, 2..=9, Order::Ascending)?, [2, 7]);
        let (view, a, text) = (view(store, "a")?, folder("a"), [1, 2, 7].map(|seq| line(seq) + "\n").concat());
        let LogState { count, last_seq, damaged, .. } = view.log_state(&a, LOG)?;
        assert_eq!((count, last_seq, damaged), (3, 7, 0));
        assert_eq!(bytes(view.open(&a, LOG)?.unwrap()), text.as_bytes());
        assert_eq!(view.get(&a, LOG)?.unwrap(), text.as_bytes());
        assert_eq!(view.size(&a, LOG)?, Some(text.len() as u64));
        assert_eq!(view.entries(&a, "")?, [Entry { name: LOG.into(), size: text.len() as u64 }]);
    }

    fn a_key_finds_the_first_line_that_has_it(store) {
        commit(store, [change("a", [(LOG, append(1..=4))]), change("b", [(LOG, append(5..=5))])])?;
        let find = |key, value| view(store, "a")?.find(&folder("a"), LOG, key, value);
        assert_eq!(find(Key::Id, "i3")?, Some(line(3).into()));
        assert_eq!(find(Key::ExternalId, "e\u{0}0")?, Some(line(2).into()));
        assert_eq!([find(Key::ExternalId, "i3")?, find(Key::ExternalId, "e")?, find(Key::Id, "i5")?], [None, None, None]);
    }

    fn staged_lines_replace_a_log_and_its_keys(store) {
        commit(store, [change("a", [(LOG, append(1..=4))])])?;
        let find = |id| view(store, "a")?.find(&folder("a"), LOG, Key::Id, id);
        assert!(find("i1")?.is_some());
        commit(store, [change("a", [(LOG, attach(store, (line(2) + "\n").as_bytes())?)])])?;
        commit(store, [change("a", [(LOG, append(3..=3))])])?;
        assert_eq!(logged(store, 1..=9, Order::Ascending)?, [2, 3]);
        assert_eq!((find("i1")?, find("i2")?), (None, Some(line(2).into())));
        commit(store, [change("a", [(LOG, attach(store, b"")?)])])?;
        assert_eq!(view(store, "a")?.log_state(&folder("a"), LOG)?, LogState::default());
        assert_eq!(view(store, "a")?.size(&folder("a"), LOG)?, Some(0));
    }

    fn a_reader_keeps_what_it_began_with_and_holds_no_lock(store) {
        let content = noise(3 << 20);
        commit(store, [change("a", [(LOG, append(1..=2500)), ("blobs/x", attach(store, &content)?)])])?;
        let (first, a) = (view(store, "a")?, folder("a"));
        let (lines, blob) = (first.read_log(&a, LOG, 1..=u64::MAX, Order::Ascending)?, first.open(&a, "blobs/x")?);
        drop(first);
        commit(store, [change("a", [(LOG, append(2501..=2501)), ("blobs/x", attach(store, b"new")?)])])?;
        assert_eq!(drain(lines)?, Vec::from_iter(1..=2500));
        assert!(bytes(blob.unwrap()) == content);
    }

    fn staged_content_has_its_size_and_hash_and_is_no_entry_yet(store) {
        let content = noise(100_001);
        let staged = store.backend().stage(&mut &content[..])?;
        assert_eq!((staged.size, staged.hash), (100_001, blake3::hash(&content).into()));
        assert!(bytes(staged.bytes.open()?) == content && bytes(staged.bytes.open()?) == content);
        refused!(store.backend().stage(&mut content.chain(Broken)), Io, "the stream broke");
        assert!(crate::testing::contents(store)?.is_empty());
    }

    fn entries_are_listed_by_their_bytes_below_a_whole_directory_name(store) {
        let all = ["workspace/B", "workspace/a.b", "workspace/a/b/c", "workspace/a0", "workspace/a_/d", "workspace/ab/e"];
        let ops = all.map(|name| (name, attach(store, b"x").unwrap()));
        commit(store, [change("a", ops), change("a-b", [(DOCUMENT, put("{}"))])])?;
        assert_eq!(names(store, "")?, all);
        assert_eq!(names(store, "workspace/a")?, ["workspace/a/b/c"]);
        assert_eq!(names(store, "workspace/a_")?, ["workspace/a_/d"]);
        assert!(names(store, "workspace/a0")?.is_empty());
        assert_eq!(view(store, "a")?.size(&folder("a"), "workspace/a")?, None);
    }

    fn removing_takes_an_entry_or_a_whole_folder_and_nothing_beside_it(store) {
        let full = |name| change(name, [(DOCUMENT, put("{}")), (LOG, append(1..=2))]);
        commit(store, [full("a"), full("a-b"), full("a_b"), full("a0")])?;
        commit(store, [change("a", [(DOCUMENT, Op::Remove), ("blobs/absent", Op::Remove)])])?;
        assert_eq!(names(store, "")?, [LOG]);
        commit(store, [Change { remove: true, ..change("a", [(LOG, append(1..=1))]) }])?;
        assert_eq!(logged(store, 1..=9, Order::Ascending)?, [1]);
        commit(store, ["a", "absent"].map(|name| Change { remove: true, ..Change::new(folder(name)) }))?;
        assert!(names(store, "")?.is_empty());
        assert_eq!(store.backend().view(&[])?.folders(&chats())?, ["a-b", "a0", "a_b"]);
        assert!(store.backend().collections()?.contains(&chats()));
    }

    fn a_commit_that_writes_to_an_absent_folder_changes_nothing(store) {
        let absent = Change { create: false, ..change("b", [(DOCUMENT, put("{}"))]) };
        refused!(commit(store, [change("a", [(LOG, append(1..=1))]), absent]), NotFound);
        assert!(store.backend().view(&[])?.folders(&chats())?.is_empty());
    }

    fn headers_are_scanned_by_group_from_a_position(store) {
        for (id, user) in [("a", "ada"), ("b", "bo"), ("c", "ada"), ("d", "ada")] {
            store.sessions().create(NewSession::for_user(user).id(id))?;
        }
        let (view, all) = (store.backend().view(&[])?, Scan::new(chats(), Vec::new()));
        let scan = |scan| view.scan(&scan).map(|rows| rows.iter().map(|row| &*row.name).collect::<String>());
        let (groups, after) = (vec![Group::new("user", "ada")], view.header(&folder("d"))?.unwrap().position());
        assert_eq!(scan(all.clone())?, "dcba");
        assert_eq!(scan(Scan { groups: groups.clone(), after, ..all.clone() })?, "ca");
        assert_eq!(scan(Scan { groups, limit: 2, cached: true, ..all.clone() })?, "dc");
        assert_eq!(scan(Scan { groups: ["ada", "bo"].map(|user| Group::new("user", user)).into(), ..all })?, "");
    }

    fn a_follower_hears_of_every_changed_folder(store) {
        let mut cursor = store.backend().changes(None, PATIENCE)?.cursor;
        commit(store, [change("a", [(LOG, append(1..=1))]), change("b", [(DOCUMENT, put("{}"))])])?;
        let (mut unheard, began) = (vec![folder("a"), folder("b")], Instant::now());
        while !unheard.is_empty() {
            let changes = store.backend().changes(Some(cursor), PATIENCE)?;
            unheard.retain(|folder| changes.folders.as_ref().is_some_and(|changed| !changed.contains(folder)));
            cursor = changes.cursor;
            assert!(began.elapsed() < PATIENCE, "nothing was said of {unheard:?}");
        }
    }

    fn waking_ends_a_wait_for_changes(store) {
        let (cursor, began) = (store.backend().changes(None, Duration::ZERO)?.cursor, Instant::now());
        store.backend().wake();
        store.backend().changes(Some(cursor), PATIENCE)?;
        assert!(began.elapsed() < PATIENCE);
    }
}
