//! Starter data, and the ledger that keeps it from coming back once a user has deleted it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::backend::{View, name_for};
use crate::error::{Error, Result};
use crate::model::{Agent, ItemId, LlmConfig, Workflow};
use crate::repo::documents::{self, document, locks_of};
use crate::repo::tx::Tx;
use crate::repo::{Document, Locks, Repo, Writes};
use crate::text;

const LEDGER: &str = "ledger";

macro_rules! bundled {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/starter/", $path)))),*]
    };
}

/// Documents for a new store to begin with.
#[derive(Debug, Clone, Default)]
pub struct Starter {
    /// Agents.
    pub agents: Vec<Agent>,
    /// LLM configs.
    pub llm_configs: Vec<LlmConfig>,
    /// Workflows.
    pub workflows: Vec<Workflow>,
}

/// What became of one document of the starter data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Seeded {
    /// Its collection, such as `agents`.
    pub kind: &'static str,
    /// Its id.
    pub id: String,
    /// If not, its id or name was taken, or it had been seeded before.
    pub added: bool,
}

impl Starter {
    /// Two agents, configs for three providers with keys from the environment, and a workflow.
    pub fn bundled() -> Self {
        let (mut starter, files) = (
            Self::default(),
            bundled![
                "agents/assistant.json",
                "agents/summarizer.json",
                "llm-configs/anthropic.json",
                "llm-configs/default.json",
                "llm-configs/ollama.json",
                "llm-configs/openai.json",
                "workflows/draft-and-approve.json"
            ],
        );
        files
            .iter()
            .for_each(|(path, json)| starter.add(path.as_ref(), json.as_bytes()).expect("it is valid"));
        starter
    }

    /// Reads `agents/*.json`, `llm-configs/*.json` and `workflows/*.json` in a folder. A document without an id
    /// has its file's name.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, mut files) = (folder.as_ref(), Vec::new());
        let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
            let file = entry
                .map_err(|error| Error::io(error.path().unwrap_or(folder).to_owned(), error.into()))?
                .into_path();
            files.extend(
                file.extension()
                    .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
                    .then_some(file),
            );
        }
        if files.is_empty() {
            return Err(Error::Invalid(format!(
                "{} has no starter data, such as agents/NAME.json",
                folder.display()
            )));
        }
        let mut starter = Self::default();
        for file in &files {
            starter.add(file, &std::fs::read(file).map_err(|cause| Error::io(file, cause))?)?;
        }
        Ok(starter)
    }

    fn add(&mut self, file: &Path, json: &[u8]) -> Result<()> {
        fn parse<T: Document>(into: &mut Vec<T>, file: &Path, json: &[u8]) -> Result<(), String> {
            let mut document: T = text::parse_strictly(json)?;
            if document.id().is_none() {
                document.set_id(file.file_stem().unwrap_or_default().to_string_lossy().into_owned().into());
            }
            into.push(document);
            Ok(())
        }
        let parsed = match file.parent().and_then(Path::file_name).and_then(|name| name.to_str()) {
            Some(Agent::COLLECTION) => parse(&mut self.agents, file, json),
            Some(LlmConfig::COLLECTION) => parse(&mut self.llm_configs, file, json),
            Some(Workflow::COLLECTION) => parse(&mut self.workflows, file, json),
            _ => Err("starter data belongs in agents/, llm-configs/ or workflows/".into()),
        };
        parsed.map_err(|problem| Error::Invalid(format!("{}: {problem}", file.display())))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SeedLedger {
    id: ItemId,
    created_at: Timestamp,
    /// The ids that have been offered, by collection.
    seeded: BTreeMap<String, BTreeSet<String>>,
}

impl Document for SeedLedger {
    document!(ItemId, "seed ledger", "seeds", "ledger.json");
}

pub fn seed(repo: &Repo, Starter { agents, llm_configs, workflows }: &Starter) -> Result<Vec<Seeded>> {
    let locks = locks_of::<SeedLedger>(repo, LEDGER)?;
    let locks = locks
        .and(locks_for(repo, agents)?)
        .and(locks_for(repo, llm_configs)?)
        .and(locks_for(repo, workflows)?);
    let (agents, llm_configs, workflows) = (agents.clone(), llm_configs.clone(), workflows.clone());
    repo.write(Ok(locks), |tx| {
        let folder = tx.repo().collection(SeedLedger::COLLECTION).folder(LEDGER);
        let old = documents::load::<SeedLedger>(tx, &folder)?;
        let mut ledger = old
            .as_ref()
            .map_or(SeedLedger { id: LEDGER.into(), ..SeedLedger::default() }, |old| old.value.clone());
        let outcomes = [
            offer(tx, &mut ledger, agents)?,
            offer(tx, &mut ledger, llm_configs)?,
            offer(tx, &mut ledger, workflows)?,
        ];
        documents::write(tx, &folder, old.as_ref(), ledger).map(|_| outcomes.concat())
    })
}

fn locks_for<T: Document>(repo: &Repo, documents: &[T]) -> Result<Locks> {
    documents.iter().try_fold(Locks::default(), |locks, document| {
        let id = document
            .id()
            .ok_or_else(|| Error::Invalid(format!("each {} of starter data needs an id", T::KIND)))?;
        Ok(locks.and(locks_of::<T>(repo, id)?))
    })
}

fn offer<T: Document>(tx: &mut Tx, ledger: &mut SeedLedger, documents: Vec<T>) -> Result<Vec<Seeded>> {
    let offer_one = |document: T| {
        let id = document.id().unwrap_or_default().to_owned();
        let folder = tx.repo().collection(T::COLLECTION).folder(&name_for(&id)?);
        let is_new = ledger.seeded.entry(T::COLLECTION.into()).or_default().insert(id.clone());
        let added = is_new
            && tx.size(&folder, T::FILE)?.is_none()
            && match documents::write(tx, &folder, None, document) {
                Err(Error::AlreadyExists { .. }) => false,
                written => written.map(|_| true)?,
            };
        Ok(Seeded { kind: T::COLLECTION, id, added })
    };
    documents.into_iter().map(offer_one).collect()
}
