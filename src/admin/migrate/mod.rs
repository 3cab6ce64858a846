//! Applies migrations. Each commit transforms some folders and moves the migration's record past them, so no
//! document is transformed twice, whoever is killed and however many run at once.

mod files;
mod guard;
mod program;
mod target;

use serde::Serialize;

use self::files::Migration;
pub use self::files::Migrations;
use super::ledger::{Applied, MIGRATION};
use super::sections::Section;
use crate::backend::{Collection, Folder, View};
use crate::error::{Damage, Error, Result};
use crate::repo::{Locks, Reads, Repo, Writes, slot};
use crate::versions::{self, Version};
use crate::{limits, text};

const COMMIT_FOLDERS: usize = 256;
const COMMIT_BYTES: usize = 8 << 20;

/// How far a migration has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MigrationState {
    /// It has not begun.
    Pending,
    /// It was stopped, or is running elsewhere.
    Begun,
    /// It has ended.
    Applied,
}

/// A migration, as its file and the store's ledger know it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MigrationStatus {
    /// Its number.
    pub version: u64,
    /// Its name.
    pub name: String,
    /// What it transforms; `None` if only the ledger knows it.
    pub kind: Option<String>,
    /// How far it has come.
    pub state: MigrationState,
    /// How many documents it has changed, with those that it would in a dry run.
    pub changed: u64,
}

/// How much [`migrate`] does.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Status,
    DryRun,
    Apply,
}

struct Due<'a> {
    /// Its place among the statuses.
    index: usize,
    version: Version,
    migration: &'a Migration,
    done_through: String,
}

pub fn migrate(repo: &Repo, migrations: &Migrations, extent: Extent) -> Result<Vec<MigrationStatus>> {
    let (mut statuses, mut due) = (Vec::new(), Vec::new());
    let files = migrations.0.iter().map(|(version, migration)| (version.clone(), migration));
    for (index, (version, step)) in versions::plan(files, ledger(repo)?)?.into_iter().enumerate() {
        let state = match &step.record {
            None => MigrationState::Pending,
            Some(Applied { finished_at: None, .. }) => MigrationState::Begun,
            Some(_) => MigrationState::Applied,
        };
        let (Applied { changed, done_through, .. }, kind) =
            (step.record.unwrap_or_default(), step.file.map(|file| file.target.kind.clone()));
        statuses.push(MigrationStatus {
            version: version.number,
            name: version.name.clone(),
            kind,
            state,
            changed,
        });
        match step.file {
            _ if state == MigrationState::Applied || extent == Extent::Status => {}
            Some(migration) => due.push(Due { index, version, migration, done_through }),
            None => {
                return Err(Error::Invalid(format!(
                    "the migration {version} has begun, and its file is missing"
                )));
            }
        }
    }
    // One that has begun ends first, or the documents would get the two in different orders.
    due.sort_by_key(|step| step.done_through.is_empty());
    // A program that fails on some document must not have begun, since it could then no longer be mended.
    let would_change = rehearse(repo, &due)?;
    for (step, would_change) in due.iter().zip(would_change) {
        let status = &mut statuses[step.index];
        if extent == Extent::Apply {
            (status.changed, status.state) = (step.apply(repo)?, MigrationState::Applied);
        } else {
            status.changed += would_change;
        }
    }
    Ok(statuses)
}

fn ledger(repo: &Repo) -> Result<Vec<(Version, Applied)>> {
    let mut ledger = Vec::new();
    for collection in Section::all().map(ledger_of) {
        for folder in
            repo.read(&[], |view| view.folders(&collection))?.iter().map(|name| collection.folder(name))
        {
            let stored = repo.read(std::slice::from_ref(&folder), |view| {
                slot::load::<Applied>(view, &folder, MIGRATION)
            })?;
            // Taken for absent, the migration would run a second time.
            let problem = "is missing; put it back, or remove its folder to have the migration run again";
            let record =
                stored.ok_or_else(|| Error::Invalid(format!("{} {problem}", folder.join(MIGRATION))))?.value;
            let Applied { version: number, name, checksum, .. } = record.clone();
            ledger.push((Version { number, name, checksum }, record));
        }
    }
    Ok(ledger)
}

/// One ledger serves all namespaces, so that one made later is not taken for unmigrated.
fn ledger_of(section: Section) -> Collection {
    Collection::new(&format!("default/{}", section.ledger()))
}

/// Runs the steps in memory, each on what those before it give, and counts the documents that each changes.
fn rehearse(repo: &Repo, due: &[Due]) -> Result<Vec<u64>> {
    let mut changed = vec![0; due.len()];
    for (first, Due { migration: Migration { target, .. }, .. }) in due.iter().enumerate() {
        if due[..first].iter().any(|earlier| earlier.migration.target == *target) {
            continue;
        }
        for folder in target.folders(&**repo.backend())? {
            let counts = repo.read(std::slice::from_ref(&folder), |view| {
                let mut changed = vec![0; due.len()];
                let applies = |step: &Due| {
                    step.migration.target == *target && folder.path() > step.done_through.as_str()
                };
                for entry in target.entries(view, &folder)? {
                    let Some(mut json) = view.get(&folder, &entry)? else { continue };
                    for (step, changed) in due.iter().zip(&mut changed).filter(|(step, _)| applies(step)) {
                        if let Some(new) = step.transform(repo, &folder, &entry, &json)? {
                            (json, *changed) = (new, *changed + 1);
                        }
                    }
                }
                Ok(changed)
            });
            match counts {
                Ok(counts) => changed.iter_mut().zip(counts).for_each(|(total, count)| *total += count),
                Err(error) => unless_overtaken(repo, due, error)?,
            }
        }
    }
    Ok(changed)
}

/// A document that another process has just transformed may well fail a second time.
fn unless_overtaken(repo: &Repo, due: &[Due], error: Error) -> Result<()> {
    let has_moved = |(version, record): &(Version, Applied)| {
        due.iter().any(|step| step.version == *version && step.done_through != record.done_through)
    };
    if ledger(repo)?.iter().any(has_moved) { Ok(()) } else { Err(error) }
}

impl Due<'_> {
    /// Returns how many documents it has changed in all.
    fn apply(&self, repo: &Repo) -> Result<u64> {
        let (target, Version { number: version, name, checksum }) =
            (&self.migration.target, self.version.clone());
        let (all, ledger) =
            (target.folders(&**repo.backend())?, ledger_of(target.section()).folder(&version.to_string()));
        let mut record = Applied {
            version,
            name,
            checksum,
            done_through: self.done_through.clone(),
            ..Applied::default()
        };
        while record.finished_at.is_none() {
            let rest = &all[all.partition_point(|folder| folder.path() <= record.done_through.as_str())..];
            let next = &rest[..rest.len().min(COMMIT_FOLDERS)];
            record = repo.write(Ok(Locks::all(next.iter().chain([&ledger]))), |tx| {
                let old = slot::load::<Applied>(tx, &ledger, MIGRATION)?;
                let (mut new, mut bytes) = (old.as_ref().map_or(record.clone(), |old| old.value.clone()), 0);
                if new.checksum != record.checksum {
                    return Err(Error::Conflict(format!(
                        "another version of the migration {} is running",
                        self.version
                    )));
                }
                if new.finished_at.is_some() || new.done_through != record.done_through {
                    return Ok(new);
                }
                for folder in next {
                    for entry in target.entries(tx, folder)? {
                        let json =
                            tx.get(folder, &entry)?.map(|json| self.transform(repo, folder, &entry, &json));
                        if let Some(json) = json.transpose()?.flatten() {
                            (bytes, new.changed) = (bytes + json.len(), new.changed + 1);
                            tx.put(folder, &entry, json)?;
                        }
                    }
                    new.done_through = folder.path().into();
                    if bytes > COMMIT_BYTES {
                        break;
                    }
                }
                new.finished_at =
                    rest.last().is_none_or(|last| last.path() == new.done_through).then(|| tx.now());
                tx.create_folder(&ledger)?;
                slot::store(tx, &ledger, MIGRATION, old.as_ref(), &new).map(|()| new)
            })?;
        }
        Ok(record.changed)
    }

    /// `None` if the document stays as it is.
    fn transform(&self, repo: &Repo, folder: &Folder, entry: &str, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        let (path, old, schema) = (folder.join(entry), text::decode(stored), repo.backend().schema());
        serde_json::from_slice::<text::Json>(&old).map_err(|error| Damage::from_json(&path, &error))?;
        let checked = self.migration.program.run(&old).and_then(|new| {
            let Some(new) = new else { return Ok(None) };
            let valid = schema.validate(&folder.collection(), entry, &new);
            valid.map_err(|error| format!("its result is not valid: {}", text::reason(&error)))?;
            let within = limits::check_bytes("its result", new.len(), limits::VALUE_BYTES)
                .and(text::check_depth(&new, 3));
            within.map_err(|error| error.to_string())?;
            self.migration.target.check_change(&old, &new)?;
            Ok(Some(new))
        });
        checked.map_err(|problem| {
            Error::Invalid(format!("the migration {} fails on {path}: {problem}", self.version))
        })
    }
}
