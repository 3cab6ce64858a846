//! Keeps damage to a perspective, and its repair, from letting out what was held back.

use crate::backend::{CheckMode, Finding, Folder};
use crate::error::{Damage, Result};
use crate::graph::{Conversation, deletions, edits, memories};
use crate::repo::chats::files;
use crate::repo::{Locks, Reads, Repo, Writes, documents};

/// It runs before the backend's repair, which takes the damaged lines away.
pub fn check_revisions(
    repo: &Repo,
    folder: &Folder,
    mode: CheckMode,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    if !repo.read(std::slice::from_ref(folder), |view| memories::is_damaged(view, folder))? {
        return Ok(());
    }
    let problem = "a revision that cannot be read may have narrowed the audience";
    let repair = "add a revision that nobody may hear, until the memory is widened again";
    findings.push(Finding::new(Damage::new(folder.join(memories::REVISIONS), None, problem), Some(repair)));
    if mode == CheckMode::Report {
        return Ok(());
    }
    repo.write(Ok(Locks::of(folder.clone())), |tx| memories::withdraw(tx, folder))
}

pub fn check_deletions(
    repo: &Repo,
    folder: &Folder,
    mode: CheckMode,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    for external_id in repo.read(std::slice::from_ref(folder), |view| deletions::shown_again(view, folder))? {
        let problem = format!("message {external_id:?} was deleted at its source, and is not retracted");
        findings.push(Finding::new(
            Damage::new(folder.join(files::AMENDMENTS), None, problem),
            Some("retract it"),
        ));
        if mode == CheckMode::Repair {
            repo.write(Ok(Locks::of(folder.clone())), |tx| deletions::hide(tx, folder, external_id))?;
        }
    }
    Ok(())
}

pub fn check_edits(repo: &Repo, folder: &Folder, mode: CheckMode, findings: &mut Vec<Finding>) -> Result<()> {
    let unlisted = repo.read(std::slice::from_ref(folder), |view| {
        let is_relied_on =
            documents::read::<Conversation>(view, folder)?.is_some_and(|found| found.is_tracked);
        if is_relied_on { edits::unlisted(view, folder) } else { Ok(Vec::new()) }
    })?;
    for edit in &unlisted {
        let problem = format!("message {:?} was edited, and that is not listed", edit.external_id);
        findings.push(Finding::new(Damage::new(folder.join(edits::EDITS), None, problem), Some("list it")));
    }
    if unlisted.is_empty() || mode == CheckMode::Report {
        return Ok(());
    }
    repo.write(Ok(Locks::of(folder.clone())), |tx| edits::list_missing(tx, folder))
}
