//! Feeds mutated files to every reader: the journal, the shared state, logs, documents, caches and imports.
//!
//! `SHEAF_FUZZ_SECONDS=<seconds>` runs each for that long, in place of a fixed number of seeds.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::disk::Process;
use super::files::Files;
use super::machine::Machine;
use super::setup::{config, open};
use crate::{ImportEvent, ImportOptions, NewMessage, NewSession, Store};

const CHAT: &str = "default/conversations/a";
const TOKENS: &[&[u8]] = &[
    b"{",
    b"}",
    b"[",
    b"]",
    b"\"",
    b"\\",
    b",",
    b":",
    b"\n",
    b"\r\n",
    b"\0\0\0\0",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"null",
    b"\\ud800",
    b"-1",
    b"1e999",
    b"9007199254740991",
    b"18446744073709551615",
    b"{\"seq\":",
    b",\"body\":",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\"9999-12-30T00:00:00Z\"",
];

fn fuzz(check: impl Fn(&mut Rng)) {
    let seconds = std::env::var("SHEAF_FUZZ_SECONDS").ok().map(|seconds| seconds.parse().expect("a number"));
    let began = Instant::now();
    let goes_on =
        |seed: &u64| seconds.map_or(*seed < 150, |seconds| began.elapsed() < Duration::from_secs(seconds));
    let attempt = |seed| {
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "with seed {seed}");
    };
    println!("{} inputs", (0..).take_while(goes_on).map(attempt).count());
}

fn mutate(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..5) {
        // Preallocated zeros are not worth mutating.
        let anywhere = random.usize(..=bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0));
        // Readers decide the most at the start of a file and of a line.
        let start = match random.u8(..8) {
            0 => 0,
            1 | 2 => memchr::memrchr(b'\n', &bytes[..anywhere]).map_or(0, |end| end + 1),
            _ => anywhere,
        };
        let longest = if random.bool() { 8 } else { 400 };
        let end = bytes.len().min(start + random.usize(..longest));
        let token = TOKENS[random.usize(..TOKENS.len())];
        let (replaced, with) = match random.u8(..8) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (start..end, Vec::new()),
            2 => (start..end, vec![0; end - start]),
            3 => (start..end, (start..end).map(|_| random.u8(..)).collect()),
            4 => (end..end, bytes[start..end].to_vec()),
            5 => (start..bytes.len().min(start + token.len()), token.to_vec()),
            6 => (
                start..start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count(),
                token.to_vec(),
            ),
            _ => (start..start, token.to_vec()),
        };
        bytes.splice(replaced, with);
    }
    bytes
}

/// A store whose writer was killed with commits in its journal, after `messages` messages to chat `a`.
fn sample(messages: usize) -> Files {
    let machine = Machine::boot(Files::new(), 0);
    let store = open(&Process::start(&machine), config()).unwrap();
    for chat in ["a", "b"] {
        store.sessions().create(NewSession::for_user("ada").id(chat).title(chat)).unwrap();
    }
    let message = |index| NewMessage::user(format!("message \"{index}\" é")).external_id(format!("e{index}"));
    store.messages("a").append_all((1..=messages).map(message)).unwrap();
    store.messages("a").retract(2..=2).unwrap();
    store.sessions().headers().fetch().unwrap();
    drop(store);
    let process = Process::start(&machine);
    let store = open(&process, config()).unwrap();
    store.messages("a").get_by_external_id("e1").unwrap();
    (0..3).for_each(|_| drop(store.messages("b").append(NewMessage::user("late")).unwrap()));
    machine.state().kill(process.id);
    machine.state().files.clone()
}

/// Opens `files` with one of those below `directory` mutated.
fn mutated(files: &Files, directory: &str, random: &mut Rng) -> (Store, Process) {
    let (mut files, path) = (
        files.clone(),
        random.choice(
            files.walk("").into_iter().filter(|path| path.starts_with(directory)).collect::<Vec<_>>(),
        ),
    );
    let path = path.unwrap();
    let bytes = mutate(random, files.bytes(files.find(&path).unwrap()));
    files.now_ns += 1_000_000_000;
    files.overwrite(&path, &bytes);
    // The first seed boots with the sample's own boot id, as after a mere kill.
    let machine = Machine::boot(files, random.u64(..2));
    // New ids must not repeat the sample's.
    machine.state().random = random.fork();
    let process = Process::start(&machine);
    (open(&process, config()).unwrap(), process)
}

fn counts(store: &Store) -> Vec<u64> {
    let mut counts: Vec<_> =
        store.sessions().headers().fetch().unwrap().iter().map(|row| row.message_count).collect();
    counts.sort_unstable();
    counts
}

#[test]
fn a_mutated_journal_or_state_changes_no_applied_commit() {
    let files = sample(5);
    fuzz(|random| {
        let (store, _) =
            mutated(&files, if random.bool() { ".sheaf/journal" } else { ".sheaf/state" }, random);
        assert_eq!(store.messages("b").append(NewMessage::user("next")).unwrap().message.seq, 4);
        assert_eq!((counts(&store), store.check().unwrap()), (vec![4, 4], Vec::new()));
    });
}

#[test]
fn a_mutated_snapshot_hides_no_chat() {
    let files = sample(5);
    fuzz(|random| {
        let (store, _) = mutated(&files, ".sheaf/cache/headers", random);
        assert!(store.sessions().headers().user("ada").cached().fetch().unwrap().len() <= 2);
        assert_eq!(counts(&store), [3, 4]);
        assert!(store.sessions().delete("a").unwrap());
    });
}

#[test]
fn a_mutated_key_index_hides_no_message() {
    let files = sample(300);
    fuzz(|random| {
        let (store, _) = mutated(&files, ".sheaf/cache/keys", random);
        for seq in 3..=300 {
            assert_eq!(store.messages("a").get_by_external_id(&format!("e{seq}")).unwrap().unwrap().seq, seq);
        }
    });
}

#[test]
fn a_mutated_chat_hides_nothing_else_and_repair_loses_no_message() {
    let files = sample(40);
    fuzz(|random| {
        let name = ["messages", "messages", "amendments", "session", "conversation"][random.usize(..5)];
        let (store, process) = mutated(&files, &format!("{CHAT}/{name}"), random);
        let (messages, ids) = (store.messages("a"), |page: crate::Page<crate::Message>| {
            page.into_iter().map(|message| message.body.to_string()).collect::<Vec<_>>()
        });
        let before = ids(messages.all().unwrap());
        assert!(before.ends_with(&ids(messages.last(7).unwrap())));
        assert_eq!(store.sessions().headers().fetch().unwrap().len(), 2);
        match messages.append(NewMessage::user("next")) {
            Ok(next) => assert_eq!(
                messages.get(&next.message.id).unwrap().is_some(),
                messages.last(1).unwrap().last() == Some(&next.message)
            ),
            Err(error) => assert!(matches!(error, crate::Error::TooLarge { .. }), "{error}"),
        }
        store.repair().unwrap();
        assert_eq!(store.check().unwrap(), []);
        let after = [ids(messages.all().unwrap()), ids(messages.retracted().unwrap())].concat();
        assert!(
            before.iter().all(|body| after.contains(body)),
            "{:?}",
            process.machine.state().files.walk(".sheaf/lost+found")
        );
    });
}

#[test]
fn whatever_a_mutated_import_stores_is_exported_as_json() {
    let chat = r#"{"tools":[{"a":1.50}],"messages":[{"role":"user","content":"é \"x\""},{"content":[{"text":"b"}]}]}"#;
    let indented =
        serde_json::to_string_pretty(&vec![chat.parse::<serde_json::Value>().unwrap(); 3]).unwrap();
    let samples = [format!("{chat}\n").repeat(4), indented];
    fuzz(|random| {
        let (sample, store, mut stored) = (&samples[random.usize(..2)], Store::memory(), Vec::new());
        let keep =
            |event| stored.extend(if let ImportEvent::Stored(chat) = event { Some(chat) } else { None });
        store
            .import("file", &mutate(random, sample.as_bytes())[..], &ImportOptions::default(), keep)
            .unwrap();
        for chat in stored {
            let mut exported = Vec::new();
            assert_eq!(store.export(&chat.id, crate::ExportFormat::OpenAi, &mut exported).unwrap(), []);
            serde_json::from_slice::<serde::de::IgnoredAny>(&exported).unwrap();
            assert_eq!(store.messages(&chat.id).all().unwrap().len(), chat.messages);
        }
    });
}
