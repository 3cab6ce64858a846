//! One file for each format that can be imported. A format turns records into [`Chat`]s, and stores nothing itself.
//!
//! A message's body is its record as the source has it, so a format also says how such a body is read.

mod chat;
mod chatgpt;
mod claude_ai;
mod claude_code;
mod codex;
mod gemini_cli;
mod mindconnect;
mod open_webui;
mod openai;
mod opencode;
mod sharegpt;
pub mod sheaf;
mod tree;

pub use self::chat::{Chat, ChatId, ContentIds, Extras, Said};
pub use super::node::{Fields, Node};
use super::reader::Reader;
use crate::error::Result;
use crate::limits;
use crate::model::{Agent, SessionId};
use crate::text::Json;

/// In the order in which they are tried. The last takes any object with `messages`.
pub const FORMATS: &[&dyn Format] = &[
    &sheaf::Sheaf,
    &chatgpt::ChatGpt,
    &claude_ai::ClaudeAi,
    &gemini_cli::GeminiCli,
    &codex::Codex,
    &claude_code::ClaudeCode,
    &sharegpt::ShareGpt,
    &opencode::Opencode,
    &open_webui::OpenWebUi,
    &mindconnect::Mindconnect,
    &openai::OpenAi,
];

pub trait Format: Sync {
    /// What `--format` calls it.
    fn name(&self) -> &'static str;

    /// Whether a chat in this format begins with `record`.
    fn recognises(&self, record: &Fields) -> bool;

    /// Reads that chat, with as many more records of the file as belong to it. [`Error::Invalid`](crate::Error) and
    /// [`Error::TooLarge`](crate::Error) skip the chat.
    fn read(&self, first: &Fields, import: &mut dyn Import) -> Result<()>;

    /// For a format that spreads a chat over many files. It is called once, before any file of a folder or zip is read.
    fn read_folder(&self, _import: &mut dyn Import) -> Result<()> {
        Ok(())
    }

    /// Whether a file of this name comes with such chats, and holds none.
    fn is_companion(&self, _file_name: &str) -> bool {
        false
    }

    /// Reads a body, if it is one of this format's records and in no provider's shape.
    fn read_message(&self, _body: &Fields, _reader: &mut Reader) -> bool {
        false
    }
}

/// What a format reads from, and gives its chats to.
pub trait Import {
    /// The next record of the file. Damage before it has been reported.
    fn next_record(&mut self) -> Result<Option<Json>>;

    /// Has `next_record` give this one again.
    fn put_back(&mut self, record: Json);

    /// The file's path within what is imported, parted by `/`.
    fn path(&self) -> &str;

    /// The paths of all files that are imported, in order.
    fn paths(&self) -> std::rc::Rc<[String]>;

    /// Every record of another file; none if it is absent. Damage has been reported.
    fn records_of(&mut self, path: &str) -> Result<Vec<Json>>;

    /// For [`Format::read_folder`]: the file is not to be read by itself.
    fn mark_as_read(&mut self, path: &str);

    fn add(&mut self, chat: Chat) -> Result<()>;

    fn add_agent(&mut self, agent: Agent) -> Result<()>;

    /// Keeps one file of a Sheaf chat, whose content follows as records.
    fn add_file(&mut self, name: String, content: sheaf::NextChunk) -> Result<()>;

    /// Makes a chat of the files that have been added, or with `None` drops them.
    fn add_folder(&mut self, id: Option<SessionId>) -> Result<()>;
}

/// `first` and the records after it, up to one that `begins_another` chat.
fn transcript(
    first: &Fields,
    import: &mut dyn Import,
    mut begins_another: impl FnMut(Node) -> bool,
) -> Result<Vec<Json>> {
    let mut records = Held::default();
    let mut outcome = records.push(first.whole.to_json());
    begins_another(first.whole);
    while let Some(record) = import.next_record()? {
        if begins_another(Node::of(record.as_str())) {
            import.put_back(record);
            break;
        }
        outcome = outcome.and_then(|()| records.push(record));
    }
    outcome.map(|()| records.all)
}

/// Records in memory, which must fit in one commit.
#[derive(Default)]
pub struct Held {
    pub all: Vec<Json>,
    bytes: usize,
}

impl Held {
    pub fn push(&mut self, record: Json) -> Result<()> {
        /// About what a record gains, in memory or in the store.
        const ENVELOPE_BYTES: usize = 200;
        self.bytes += record.as_str().len() + ENVELOPE_BYTES;
        limits::check_bytes("a chat", self.bytes, limits::COMMIT_BYTES).map(|()| self.all.push(record))
    }
}

fn fields_of(records: &[Json]) -> Vec<Fields<'_>> {
    records.iter().map(|record| Node::of(record.as_str()).fields()).collect()
}
