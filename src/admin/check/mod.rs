//! Verifies a whole store: first the backend checks the bytes, then what the files say of each other is checked.

mod catalog;
mod chats;
mod perspectives;

use super::ledger;
use crate::backend::{CheckMode, Finding, Folder, is_folder_name};
use crate::error::{Error, Result};
use crate::graph::{Perspective, memories};
use crate::model::{Agent, LlmConfig, Upload};
use crate::repo::chats::files;
use crate::repo::{Document, Reads, Repo, Scope};

/// Adds what is wrong with one folder to the findings.
type Check = fn(&Repo, &Folder, CheckMode, &mut Vec<Finding>) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[
    (files::COLLECTION, chats::check_blobs),
    (files::COLLECTION, chats::check_chat),
    (Agent::COLLECTION, catalog::check_name::<Agent>),
    (LlmConfig::COLLECTION, catalog::check_name::<LlmConfig>),
    (LlmConfig::COLLECTION, catalog::check_api_key),
    (Upload::COLLECTION, catalog::check_upload),
];

const PERSPECTIVE_CHECKS: &[(&str, Check)] = &[
    (files::COLLECTION, chats::check_blobs),
    (files::COLLECTION, perspectives::check_deletions),
    (files::COLLECTION, perspectives::check_edits),
];

/// What follows from the backend's repair of a file.
const CONSEQUENCES: &[(&str, &str)] = &[
    (files::SESSION, chats::NEW_SESSION),
    (files::AMENDMENTS, "so undo what the line retracted or amended"),
];

pub fn check(repo: &Repo, mode: CheckMode) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (_, repo) in repo.namespaces()? {
        for perspective in Perspective::all(&repo)? {
            run(
                &[(memories::COLLECTION, perspectives::check_revisions)],
                perspective.repo(),
                mode,
                &mut findings,
            )?;
        }
    }
    findings.extend(repo.backend().check(mode)?);
    for Finding { damage, repair } in &mut findings {
        let consequence = CONSEQUENCES.iter().find(|(file, _)| damage.path.rsplit('/').next() == Some(file));
        repair
            .iter_mut()
            .zip(consequence)
            .for_each(|(repair, (_, more))| *repair += &format!(", and {more}"));
    }
    findings.extend(ledger::unfinished_restore(repo)?.map(|damage| Finding::new(damage, None)));
    for (_, repo) in repo.namespaces()? {
        run(CHECKS, &repo, mode, &mut findings)?;
        for perspective in Perspective::all(&repo)? {
            run(PERSPECTIVE_CHECKS, perspective.repo(), mode, &mut findings)?;
        }
    }
    Ok(findings)
}

fn run(checks: &[(&str, Check)], repo: &Repo, mode: CheckMode, findings: &mut Vec<Finding>) -> Result<()> {
    for (kind, check) in checks {
        let collection = repo.collection(kind);
        let names = repo.read(&[], |view| view.folders(&collection))?;
        for name in names.iter().filter(|name| is_folder_name(name)) {
            match check(repo, &collection.folder(name), mode, findings) {
                // The backend has reported the files that cannot be read.
                Err(Error::Damaged(_) | Error::Io { .. }) => {}
                checked => checked?,
            }
        }
    }
    Ok(())
}
