use std::io::Read;

use super::files;
use super::messages::{self, Messages};
use crate::backend::View;
use crate::error::Result;
use crate::model::{Appended, Attachment, NewMessage};
use crate::repo::content::open_verified;
use crate::repo::{Reads, Writes};

/// A file to send with a message.
pub struct NewAttachment<'a> {
    name: String,
    media_type: String,
    content: Box<dyn Read + 'a>,
}

impl<'a> NewAttachment<'a> {
    /// A file with this name, which is only a label, and this media type.
    pub fn new(name: impl Into<String>, media_type: impl Into<String>, content: impl Read + 'a) -> Self {
        Self { name: name.into(), media_type: media_type.into(), content: Box::new(content) }
    }
}

impl<'f, S: Writes<'f>> Messages<'_, S> {
    /// Appends a message with files, in one commit. They are read to their ends at once, before any lock is
    /// taken. The same content is stored once in a chat.
    pub fn append_with<'r>(
        &self,
        mut message: NewMessage,
        attachments: impl IntoIterator<Item = NewAttachment<'r>>,
    ) -> S::Out<Appended> {
        let stage = |NewAttachment { name, media_type, mut content }| {
            let staged = self.chat.scope.repo().backend().stage(&mut content)?;
            let blake3 = blake3::Hash::from(staged.hash).to_string();
            Ok((Attachment { name, media_type, size: staged.size, blake3 }, staged))
        };
        let staged: Result<(Vec<_>, Vec<_>)> = attachments.into_iter().map(stage).collect();
        self.write(move |tx, tip| {
            let contents;
            (message.attachments, contents) = staged?;
            let appended = messages::append(tx, tip, vec![message])?.remove(0);
            for (attachment, content) in
                appended.message.attachments.iter().zip(contents).filter(|_| !appended.duplicate)
            {
                let entry = files::blob(&attachment.blake3)?;
                if tx.size(&tip.folder, &entry)? != Some(content.size) {
                    tx.attach(&tip.folder, &entry, content)?;
                }
            }
            Ok(appended)
        })
    }
}

impl<S: Reads> Messages<'_, S> {
    /// Streams an attachment. The read at its end fails if it no longer has its hash.
    pub fn open_attachment(&self, attachment: &Attachment) -> Result<Box<dyn Read + Send>> {
        self.read(|view, folder, _| {
            open_verified(view, folder, &files::blob(&attachment.blake3)?, &attachment.blake3)
        })
    }
}
