//! Takes large inline media out of a body, so that a chat stores each image once however many messages repeat it.
//!
//! The body keeps a placeholder where the string was, and the blob has the string's JSON text without its quotes.

use crate::text;

const PLACEHOLDER: &str = "sheaf:blob:";
const SHORTEST_BYTES: usize = 32 << 10;

/// The body with placeholders, and each string that was taken out with its hash. `None` if there is nothing to take.
pub fn take_out(body: &str) -> Option<(String, Vec<(String, &str)>)> {
    // A body that looks as if it had placeholders could not be put together again.
    if body.len() < SHORTEST_BYTES || body.contains(PLACEHOLDER) {
        return None;
    }
    let mut rest = String::new();
    let mut media = Vec::new();
    for (between, string) in text::split_strings(body.as_bytes()) {
        let [between, string] =
            [between, string].map(|bytes| str::from_utf8(bytes).expect("it was cut at quotes"));
        rest.push_str(between);
        // Base64 has no spaces. Text that people read stays where `grep` finds it.
        if string.len() >= SHORTEST_BYTES && string.is_ascii() && !string.contains(' ') {
            let content = &string[1..string.len() - 1];
            let hash = blake3::hash(content.as_bytes()).to_string();
            rest.extend(["\"", PLACEHOLDER, &hash, "\""]);
            media.push((hash, content));
        } else {
            rest.push_str(string);
        }
    }
    (!media.is_empty()).then_some((rest, media))
}

/// `fetch` gives the content that has a hash.
pub fn put_back<E>(
    body: &str,
    hashes: &[String],
    fetch: impl Fn(&str) -> Result<String, E>,
) -> Result<String, E> {
    let mut pieces = body.split(PLACEHOLDER);
    let mut whole = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match hashes.iter().find(|hash| piece.starts_with(*hash)) {
            Some(hash) => whole.extend([&*fetch(hash)?, &piece[hash.len()..]]),
            None => whole.extend([PLACEHOLDER, piece]),
        }
    }
    Ok(whole)
}
