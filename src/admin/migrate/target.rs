//! The documents that a migration transforms.

use crate::admin::loader;
use crate::admin::sections::Section;
use crate::backend::{Backend, Folder, View, name_for};
use crate::error::Result;
use crate::model::*;
use crate::repo::Document;
use crate::repo::chats::files;
use crate::text::{Json, Object};

#[derive(PartialEq)]
pub struct Target {
    pub kind: String,
    /// Below any namespace.
    collection: String,
    /// A file, or a directory of them.
    entry: &'static str,
}

const fn of<T: Document>(kind: &'static str) -> (&'static str, &'static str, &'static str) {
    (kind, T::COLLECTION, T::FILE)
}

const KINDS: &[(&str, &str, &str)] = &[
    of::<Agent>("agent"),
    of::<Conversation>("conversation"),
    of::<LlmConfig>("llm-config"),
    of::<Session>("session"),
    ("summary", files::COLLECTION, files::SUMMARIES),
    of::<TodoList>("todos"),
    ("trace", files::COLLECTION, files::TRACE_BODIES),
    of::<Upload>("upload"),
    of::<VectorStore>("vector-store"),
    of::<VectorTemplate>("vector-template"),
    of::<Workflow>("workflow"),
    of::<WorkflowRun>("workflow-run"),
    of::<WorkingMemory>("working-memory"),
];

impl Target {
    pub fn parse(kind: &str) -> Result<Self, String> {
        let own = kind.strip_prefix("collection:").and_then(|name| name_for(name).ok());
        let own = own.map(|name| ([Item::<Json>::COLLECTION, &name].concat(), Item::<Json>::FILE));
        let known = KINDS
            .iter()
            .find(|(name, ..)| *name == kind)
            .map(|&(_, collection, entry)| (collection.into(), entry));
        let (collection, entry) = own.or(known).ok_or_else(|| {
            let names: Vec<_> = KINDS.iter().map(|(name, ..)| *name).collect();
            format!(
                "there is no kind {kind:?} to migrate; the kinds are {} and collection:NAME",
                names.join(", ")
            )
        })?;
        Ok(Self { kind: kind.into(), collection, entry })
    }

    pub fn section(&self) -> Section {
        Section::all()
            .find(|section| section.holds(&format!("/{}", self.collection)))
            .expect("every kind has one")
    }

    /// In every namespace, in the order of their paths.
    pub fn folders(&self, backend: &dyn Backend) -> Result<Vec<Folder>> {
        let mut folders = loader::folders(backend)?;
        folders.retain(|folder| {
            folder.collection().path().split_once('/').is_some_and(|(_, rest)| rest == self.collection)
        });
        folders.sort_unstable();
        Ok(folders)
    }

    pub fn entries(&self, view: &dyn View, folder: &Folder) -> Result<Vec<String>> {
        if self.entry.ends_with(".json") {
            return Ok(vec![self.entry.into()]);
        }
        let names = files::named_in(view, folder, self.entry, ".json")?;
        Ok(names.iter().map(|name| format!("{}/{name}.json", self.entry)).collect())
    }

    /// Refuses a change that no write through a port could make, and that would lose or leak something.
    pub fn check_change(&self, old: &[u8], new: &[u8]) -> Result<(), &'static str> {
        let [old, new] = [old, new].map(|json| serde_json::from_slice::<Object>(json).ok());
        let Some((old, new)) = old.zip(new) else { return Ok(()) };
        let differs = |field: &str| old.get(field) != new.get(field);
        let of_content: &[&str] = match self.entry {
            Upload::FILE => &["size", "blake3"],
            VectorStore::FILE => &["dimensions", "backend", "backend_key"],
            _ => &[],
        };
        let new_key = new.get("api_key").filter(|_| self.entry == LlmConfig::FILE && differs("api_key"));
        match new_key.and_then(|key| key.parse::<Secret>().ok()) {
            _ if differs("id") => Err("a migration cannot change an id"),
            _ if of_content.iter().any(|field| differs(field)) => {
                Err("a migration cannot change what describes stored content")
            }
            Some(key) if !matches!(key.form(), SecretForm::Variable { .. }) => {
                Err("a migration can set an API key only to a reference such as ${OPENAI_API_KEY}")
            }
            _ => Ok(()),
        }
    }
}
