//! A line of a thread's log.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sheafdb::Object;

use super::encoder::Places;
use super::values::Value;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The namespace of a subgraph.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ns: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Writes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transcripts: Vec<TranscriptPart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<ChatChange>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: String,
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    pub versions: Object,
    /// The values that are new. In memory they are among the thread's values, and named in `places`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub values: IndexMap<String, Value>,
    /// The channels whose values earlier records hold.
    #[serde(default, rename = "unchanged", skip_serializing_if = "IndexMap::is_empty")]
    pub places: Places,
    /// The rest of LangGraph's checkpoint.
    pub state: Value,
    pub metadata: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

impl Checkpoint {
    /// The nearest of its ancestors that has not been deleted.
    pub fn ancestor(&self) -> Option<&str> {
        self.gap.as_ref().map_or(&self.parent, |gap| &gap.ancestor).as_deref()
    }
}

/// Stands in for deleted ancestors, from whose writes a delta channel is replayed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gap {
    pub ancestor: Option<String>,
    pub channels: IndexMap<String, History<Value>>,
}

/// What a channel is replayed from.
#[derive(Clone, Serialize, Deserialize)]
pub struct History<V> {
    /// The value to start from, if there is one. A list, since that value may be `null`.
    pub seed: Vec<V>,
    /// By task, oldest first.
    pub writes: Vec<(String, V)>,
}

impl<V> History<V> {
    pub fn try_map<U, E>(self, convert: impl Fn(V) -> Result<U, E>) -> Result<History<U>, E> {
        let writes = self.writes.into_iter().map(|(task, value)| Ok((task, convert(value)?)));
        Ok(History {
            writes: writes.collect::<Result<_, E>>()?,
            seed: self.seed.into_iter().map(convert).collect::<Result<_, E>>()?,
        })
    }
}

/// What a task wrote after a checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct Writes {
    pub checkpoint: String,
    pub task: String,
    pub path: String,
    /// The index, the channel and the value of each write.
    pub values: Vec<(i64, String, Value)>,
}

/// Entries that are added to a transcript. The first part makes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct TranscriptPart {
    pub id: String,
    /// The transcript whose first so many entries it shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<(String, usize)>,
    /// Each with its message's id.
    pub entries: Vec<(String, Value)>,
}

/// What was done to the thread's chat.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChatChange {
    /// The chat was made anew, so earlier changes are void.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub anew: bool,
    /// Seqs, ascending.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retracted: Vec<u64>,
    /// Each seq, with a hash of the message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub appended: Vec<(u64, u64)>,
}
