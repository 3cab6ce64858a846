//! What the files of a chat say of each other, and of its parent.

use std::io;

use crate::backend::{CheckMode, Finding, Folder, Order, View};
use crate::error::{Damage, Error, Result};
use crate::model::{Conversation, ConversationKind, Session};
use crate::repo::chats::files;
use crate::repo::chats::line::StoredLine;
use crate::repo::logs::objects;
use crate::repo::{Documents, Locks, Reads, Repo, Writes, documents};

pub const NEW_SESSION: &str = "write a new one that is pinned, so that no prune takes the chat";

pub fn check_blobs(repo: &Repo, folder: &Folder, _: CheckMode, findings: &mut Vec<Finding>) -> Result<()> {
    let damage = repo.read(std::slice::from_ref(folder), |view| damaged_blobs(view, folder))?;
    findings.extend(damage.into_iter().map(|damage| Finding::new(damage, None)));
    Ok(())
}

pub fn check_chat(repo: &Repo, folder: &Folder, mode: CheckMode, findings: &mut Vec<Finding>) -> Result<()> {
    let only = std::slice::from_ref(folder);
    if repo.read(only, |view| lost_session(view, folder))?.is_some() {
        let path = folder.join(files::SESSION);
        // Repair may have just set it aside, and that is reported.
        if findings.iter().all(|finding| finding.damage.path != path) {
            findings.push(Finding::new(Damage::new(path, None, "the file is missing"), Some(NEW_SESSION)));
        }
        if mode == CheckMode::Repair {
            repo.write(Ok(Locks::of(folder.clone())), |tx| {
                lost_session(tx, folder)?
                    .map(|session| documents::write(tx, folder, None, session))
                    .transpose()
            })?;
        }
    }
    let Some(session) = repo.read(only, |view| documents::read::<Session>(view, folder))? else {
        return Ok(());
    };
    let Some(parent) = &session.parent else { return Ok(()) };
    let parent_folder = repo.chat(&parent.session).unwrap_or_else(|_| folder.collection().folder("-"));
    if parent_folder == *folder
        || !repo.read(std::slice::from_ref(&parent_folder), |view| files::exists(view, &parent_folder))?
    {
        let problem = format!("its parent {:?} is gone, so no sidebar shows it", parent.session);
        findings.push(Finding::new(
            Damage::new(folder.join(files::SESSION), None, problem),
            Some("make it a top-level session"),
        ));
        if mode == CheckMode::Repair {
            Documents::<Session>::new(repo).update(&session.id, |session| session.parent = None)?;
        }
    }
    Ok(())
}

/// A session to stand in for one that the folder should have and has not.
fn lost_session(view: &dyn View, folder: &Folder) -> Result<Option<Session>> {
    if view.size(folder, files::SESSION)?.is_some() || !files::exists(view, folder)? {
        return Ok(None);
    }
    let unknown =
        Conversation { id: folder.name().into(), kind: ConversationKind::Session, ..Conversation::default() };
    let Conversation { id, kind, created_at, .. } = documents::read(view, folder)?.unwrap_or(unknown);
    Ok((kind == ConversationKind::Session).then(|| Session {
        id,
        created_at,
        pinned: true,
        ..Session::default()
    }))
}

fn damaged_blobs(view: &dyn View, folder: &Folder) -> Result<Vec<Damage>> {
    let (mut damage, stored) = (Vec::new(), view.entries(folder, files::BLOBS)?);
    for line in
        objects::<StoredLine>(view, folder, files::MESSAGES, 1..=u64::MAX, Order::Ascending)?.flatten()
    {
        let missing =
            line.blobs().filter(|blob| stored.binary_search_by(|entry| entry.name.cmp(blob)).is_err());
        damage.extend(missing.map(|blob| {
            Damage::new(folder.join(&blob), None, format!("is missing; message {} needs it", line.seq))
        }));
    }
    for entry in stored {
        let (path, mut hasher) = (folder.join(&entry.name), blake3::Hasher::new());
        let Some(Ok(named)) = entry.name.rsplit('/').next().map(blake3::Hash::from_hex) else { continue };
        let Some(mut content) = view.open(folder, &entry.name)? else { continue };
        io::copy(&mut content, &mut hasher).map_err(|cause| Error::io(&path, cause))?;
        if hasher.finalize() != named {
            damage.push(Damage::new(path, None, "its content no longer has the hash that it is named for"));
        }
    }
    Ok(damage)
}
