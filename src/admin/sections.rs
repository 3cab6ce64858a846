//! The sections of a store that do not depend on each other, and so can be kept or moved apart.

use std::fmt;
use std::str::FromStr;

use crate::backend::routed::lies_in;
use crate::error::{Error, Result};

/// Collections that belong together. It is parsed from its name, such as `uploads`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Section {
    /// Agents, and the record of what has been seeded.
    Agents,
    /// Sessions and conversations with all that is in their folders, and vector stores.
    Chats,
    /// The application's own documents and logs.
    Collections,
    /// LLM configs.
    LlmConfigs,
    /// Every agent's perspective.
    Perspectives,
    /// Uploads.
    Uploads,
    /// Workflows and their runs.
    Workflows,
    /// Users' workspaces. A session's is part of its chat.
    Workspaces,
}

/// Each with its name and its paths below a namespace.
const SECTIONS: [(Section, &str, &[&str]); 8] = [
    (Section::Agents, "agents", &["agents", "seeds"]),
    (Section::Chats, "chats", &["conversations", "vector-stores", "vector-templates"]),
    (Section::Collections, "collections", &["collections", "logs"]),
    (Section::LlmConfigs, "llm-configs", &["llm-configs"]),
    (Section::Perspectives, "perspectives", &["perspectives"]),
    (Section::Uploads, "uploads", &["uploads"]),
    (Section::Workflows, "workflows", &["workflows", "workflow-runs"]),
    (Section::Workspaces, "workspaces", &["workspaces"]),
];

impl Section {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        SECTIONS.iter().map(|(section, ..)| *section)
    }

    /// Where its migrations are recorded. That goes wherever it does, so that a document and the record of its
    /// transformation are one commit, and a copy is not transformed again.
    pub(crate) fn ledger(self) -> String {
        format!("{}{self}", super::ledger::COLLECTION)
    }

    pub(crate) fn prefixes(self) -> impl Iterator<Item = String> {
        SECTIONS[self as usize].2.iter().map(|&prefix| prefix.into()).chain([self.ledger()])
    }

    /// Whether a path that begins with a namespace lies in it.
    pub(crate) fn holds(self, path: &str) -> bool {
        self.prefixes().any(|prefix| lies_in(path, &prefix))
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(SECTIONS[*self as usize].1)
    }
}

impl FromStr for Section {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|section| section.to_string() == name).ok_or_else(|| {
            // The name is not repeated, since a slip of the hand could make it a URL with a password.
            let names: Vec<_> = Self::all().map(|section| section.to_string()).collect();
            Error::Invalid(format!("there is no such section; the sections are {}", names.join(", ")))
        })
    }
}
