//! Verifies a whole store: first the backend checks the bytes, then what the files say of each other is checked.

mod catalog;
mod chats;
mod perspectives;

use super::ledger;
use crate::backend::{Finding, Folder, Mend, is_folder_name};
use crate::error::{Damage, Error, Result};
use crate::graph::{Perspective, memories};
use crate::model::{Agent, LlmConfig, Upload};
use crate::repo::chats::files;
use crate::repo::{Document, Reads, Repo, Scope};

/// Adds what is wrong with one folder to the findings.
type Check = fn(&Repo, &Folder, Mend, &mut Vec<Finding>) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[
    (files::COLLECTION, chats::check_blobs),
    (files::COLLECTION, chats::check_chat),
    (Agent::COLLECTION, catalog::check_name::<Agent>),
    (LlmConfig::COLLECTION, catalog::check_name::<LlmConfig>),
    (LlmConfig::COLLECTION, catalog::check_api_key),
    (Upload::COLLECTION, catalog::check_upload),
];

const PERSPECTIVE_CHECKS: &[(&str, Check)] =
    &[(files::COLLECTION, chats::check_blobs), (files::COLLECTION, perspectives::check_deletions)];

pub fn check(repo: &Repo, mend: Mend) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (_, repo) in repo.namespaces()? {
        for perspective in Perspective::all(&repo)? {
            run(
                &[(memories::COLLECTION, perspectives::check_revisions)],
                perspective.repo(),
                mend,
                &mut findings,
            )?;
        }
    }
    findings.extend(repo.backend().check(mend)?);
    let restore = ledger::restore_folder();
    if repo.read(std::slice::from_ref(&restore), |view| view.size(&restore, ledger::RESTORE))?.is_some() {
        let problem = "a restore has not finished, so the store is incomplete; run it again";
        findings.push(Finding::new(Damage::new(restore.join(ledger::RESTORE), None, problem), None));
    }
    for (_, repo) in repo.namespaces()? {
        run(CHECKS, &repo, mend, &mut findings)?;
        for perspective in Perspective::all(&repo)? {
            run(PERSPECTIVE_CHECKS, perspective.repo(), mend, &mut findings)?;
        }
    }
    Ok(findings)
}

fn run(checks: &[(&str, Check)], repo: &Repo, mend: Mend, findings: &mut Vec<Finding>) -> Result<()> {
    for (kind, check) in checks {
        let collection = repo.collection(kind);
        let names = repo.read(&[], |view| view.folders(&collection))?;
        for name in names.iter().filter(|name| is_folder_name(name)) {
            match check(repo, &collection.folder(name), mend, findings) {
                // The backend has reported the files that cannot be read.
                Err(Error::Damaged(_) | Error::Io { .. }) => {}
                checked => checked?,
            }
        }
    }
    Ok(())
}
