//! The message bodies that both sides store.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use sheafdb::Json;

pub struct Corpus(Vec<Json>);

#[derive(Deserialize)]
pub struct Chat {
    pub messages: Vec<Json>,
}

impl Corpus {
    /// Short questions, longer answers, and tool calls with results of up to a few kilobytes.
    pub fn generated() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let bodies = (0..4096).map(|index| {
            let mut text = |words| prose(&mut random, words);
            match index % 6 {
                0 | 4 => json!({"role": "user", "content": text(5..60)}),
                1 => json!({"role": "assistant", "content": null, "tool_calls": [{
                    "id": format!("call_{index}"),
                    "type": "function",
                    "function": {"name": "search", "arguments": json!({"query": text(2..12)}).to_string()},
                }]}),
                2 => json!({
                    "role": "tool",
                    "tool_call_id": format!("call_{}", index - 1),
                    "content": json!({"rows": [text(10..300), text(10..300)]}).to_string(),
                }),
                _ => json!({"role": "assistant", "content": text(20..300)}),
            }
        });
        Self(bodies.map(Json::from).collect())
    }

    pub fn read(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file)?;
        let chats =
            serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Chat>, _>>()?;
        let bodies: Vec<_> = chats.into_iter().flat_map(|chat| chat.messages).collect();
        ensure!(!bodies.is_empty(), "{} holds no messages", file.display());
        Ok(Self(bodies))
    }

    pub fn body(&self, index: usize) -> &Json {
        &self.0[index % self.0.len()]
    }

    pub fn mean_bytes(&self) -> usize {
        self.0.iter().map(|body| body.as_str().len()).sum::<usize>() / self.0.len()
    }
}

/// Made-up words, of which a few are common and most are rare, as in a language.
pub fn prose(random: &mut fastrand::Rng, words: std::ops::Range<usize>) -> String {
    let count = random.usize(words);
    (0..count).map(|_| word(50_000f64.powf(random.f64()) as u64)).collect::<Vec<_>>().join(" ")
}

/// The word of this rank.
pub fn word(mut rank: u64) -> String {
    let mut word = String::new();
    while rank > 0 {
        word.extend(
            [b"bdfgklmnprstvz"[(rank % 14) as usize], b"aeiou"[(rank / 14 % 5) as usize]].map(char::from),
        );
        rank /= 70;
    }
    word
}
