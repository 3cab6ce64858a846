//! What the cases share.

use std::io::Read;
use std::sync::Barrier;
use std::time::Duration;

use serde_json::json;

use crate::*;

/// How long a case waits for something that must come.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub const ODD_TEXT: &str = "nul \0 line\nbreak \r \u{2028} 'quote\" \\u0000 %_ 日本語 🚄 \u{1b}[31m";

/// Ids that file systems, SQL or collations would confuse, in order of their bytes.
pub fn odd_ids() -> Vec<String> {
    let ids = [
        " ",
        "%",
        "'; --",
        ".",
        "..",
        "../up",
        "A",
        "a",
        "a\0b",
        "a\nb",
        "a b",
        "a/b",
        "a_b",
        "con",
        "e\u{301}",
        "é",
        "日本語",
    ];
    let mut ids: Vec<_> = ids.into_iter().map(String::from).chain(["x".repeat(limits::ID_BYTES)]).collect();
    ids.sort();
    ids
}

/// Makes a session whose messages are `m1` to `m<count>`.
pub fn chat<'a>(store: &'a Store, id: &str, count: u64) -> Result<Messages<'a>> {
    store.sessions().create(NewSession::for_user("ada").id(id))?;
    store.messages(id).append_all((1..=count).map(|seq| NewMessage::user(format!("m{seq}"))))?;
    Ok(store.messages(id))
}

pub fn call(ids: &[&str]) -> NewMessage {
    let calls: Vec<_> =
        ids.iter().map(|id| json!({"id": id, "function": {"name": "find", "arguments": "{}"}})).collect();
    NewMessage::new(json!({"role": "assistant", "tool_calls": calls}))
}

pub fn answer(id: &str) -> NewMessage {
    NewMessage::new(json!({"role": "tool", "tool_call_id": id, "content": "found"}))
}

pub fn seqs(messages: &[Message]) -> Vec<u64> {
    messages.iter().map(|message| message.seq).collect()
}

pub fn ids<T: Document>(documents: &[T]) -> Vec<&str> {
    documents.iter().flat_map(Document::id).collect()
}

pub fn object(key: &str, value: &str) -> Object {
    Object::from([(key.into(), value.into())])
}

pub fn bytes(mut content: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    content.read_to_end(&mut bytes).expect("cannot read the content");
    bytes
}

/// Bytes of every value, with no period, so that a misplaced chunk shows.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

/// Every item, fetched page by page with tokens that have travelled as text.
pub fn paged<T>(fetch: impl Fn(Option<PageToken>) -> Result<Page<T>>) -> Result<Vec<T>> {
    let Page { mut items, mut next, .. } = fetch(None)?;
    assert!(next.is_some(), "everything came in one page");
    while let Some(token) = next {
        let page = fetch(Some(token.to_string().parse()?))?;
        assert!(!page.is_empty(), "a token led to an empty page");
        next = page.next;
        items.extend(page.items);
    }
    Ok(items)
}

/// Whether any entry of the store holds `text`.
pub fn holds(store: &Store, text: &str) -> Result<bool> {
    let contents = testing::contents(store)?;
    Ok(contents.values().any(|bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some()))
}

/// Runs `work` in this many threads, which start together.
pub fn race<T: Send>(threads: u64, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(threads as usize);
    let run = |index| {
        start.wait();
        work(index)
    };
    std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        running.into_iter().map(|thread| thread.join().expect("a thread panicked")).collect()
    })
}

/// A stream that fails.
pub struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        Err(std::io::Error::other("the stream broke"))
    }
}
