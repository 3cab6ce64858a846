//! Stores a chat that Sheaf has exported, file by file and byte for byte.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::ImportedChat;
use crate::backend::{Change, Op, check_entry};
use crate::error::{Error, Result};
use crate::model::{Session, SessionId};
use crate::repo::chats::files;
use crate::repo::{Repo, slot};
use crate::text::{self, Object};

/// Past this much of one chat, its files are staged, which costs a flush for each.
const HELD_BYTES: u64 = 8 << 20;

/// The files of the chat that is being read.
#[derive(Default)]
pub struct Files {
    ops: BTreeMap<String, (blake3::Hash, Op)>,
    held_bytes: u64,
}

impl Files {
    pub fn add(&mut self, repo: &Repo, name: String, content: &mut dyn Read) -> Result<()> {
        check_entry(&name)?;
        let mut start = Vec::new();
        let room =
            if name == files::SESSION { HELD_BYTES } else { HELD_BYTES.saturating_sub(self.held_bytes) };
        content.take(room + 1).read_to_end(&mut start).map_err(|cause| Error::io(&name, cause))?;
        let file = if start.len() as u64 <= room {
            self.held_bytes += start.len() as u64;
            (blake3::hash(&start), Op::Put(start))
        } else {
            let staged = repo.backend().stage(&mut start.chain(content))?;
            (staged.hash.into(), Op::Attach(staged))
        };
        self.ops.insert(name, file);
        Ok(())
    }

    pub fn store(mut self, repo: &Repo, id: SessionId, user: Option<&str>) -> Result<ImportedChat> {
        if ![files::SESSION, files::CONVERSATION, files::MESSAGES]
            .iter()
            .any(|name| self.ops.contains_key(*name))
        {
            return Err(Error::Invalid(format!(
                "the chat {id:?} has no session, no conversation and no messages"
            )));
        }
        user.map(|user| self.give_to(user)).transpose()?;
        let folder = repo.chat(&id)?;
        let txn = repo.backend().lock(std::slice::from_ref(&folder))?;
        let duplicate = files::exists(&*txn, &folder)?;
        if duplicate {
            for (name, (hash, _)) in &self.ops {
                let mut hasher = blake3::Hasher::new();
                let copied =
                    txn.open(&folder, name)?.map(|mut stored| io::copy(&mut stored, &mut hasher)).transpose();
                if copied.map_err(|cause| Error::io(folder.join(name), cause))?.is_none()
                    || hasher.finalize() != *hash
                {
                    return Err(Error::Invalid(format!(
                        "the store has the chat {id:?} with another {name}; remove it, or import into another namespace"
                    )));
                }
            }
            drop(txn);
        } else {
            let ops = self.ops.into_iter().map(|(name, (_, op))| (name, op)).collect();
            txn.commit(vec![Change {
                create: true,
                escapes_names: true,
                ops,
                ..Change::new(folder.clone())
            }])?;
        }
        let messages =
            repo.backend().view(std::slice::from_ref(&folder))?.log_state(&folder, files::MESSAGES)?.count
                as usize;
        Ok(ImportedChat {
            id,
            format: "sheaf",
            messages,
            added: if duplicate { 0 } else { messages },
            duplicate,
        })
    }

    fn give_to(&mut self, user: &str) -> Result<()> {
        let Some((hash, Op::Put(json))) = self.ops.get_mut(files::SESSION) else { return Ok(()) };
        if slot::parse::<Session>(&text::decode(json))
            .is_ok_and(|session| session.user.as_deref() == Some(user))
        {
            return Ok(());
        }
        let mut fields: Object = text::parse_document(|| files::SESSION.into(), json)?;
        fields.insert("user".into(), user.into());
        *json = serde_json::to_vec_pretty(&fields).map_err(|error| Error::Invalid(error.to_string()))?;
        json.push(b'\n');
        *hash = blake3::hash(json);
        Ok(())
    }
}
