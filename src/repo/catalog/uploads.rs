use std::io::Read;

use crate::backend::{Folder, View};
use crate::error::{Error, Result};
use crate::model::{Upload, UploadId};
use crate::repo::content::open_verified;
use crate::repo::documents::{self, document, port};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Reads, Repo, Writes};

pub const CONTENT: &str = "content";

/// Uploads. The content is streamed, has no limit, and never changes; the other fields can.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let upload = store.uploads().add(Upload::named("notes.txt"), &b"Hello"[..])?;
/// assert_eq!(std::io::read_to_string(store.uploads().open(&upload.id)?).unwrap(), "Hello");
/// # Ok::<(), Error>(())
/// ```
pub type Uploads<'a, S = Repo> = Documents<'a, Upload, S>;
port!(uploads, Upload, UploadId);

impl Document for Upload {
    document!(UploadId, "upload", "uploads", "upload.json");

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        match old {
            Some(old) if self.blake3.is_empty() || self.blake3 == old.blake3 => {
                (self.size, self.blake3) = (old.size, old.blake3.clone());
                Ok(())
            }
            None if tx.size(folder, CONTENT)? == Some(self.size) && !self.blake3.is_empty() => Ok(()),
            Some(_) => Err(Error::Invalid(format!("the content of upload {:?} cannot be changed", self.id))),
            None => Err(Error::Invalid(format!("upload {:?} is new, so it needs its content", self.id))),
        }
    }

    fn exists(view: &dyn View, folder: &Folder) -> Result<bool> {
        Ok(view.size(folder, Self::FILE)?.or(view.size(folder, CONTENT)?).is_some())
    }
}

impl<'f, S: Writes<'f>> Uploads<'_, S> {
    /// Stores a new upload. `content` is read to its end at once, before any lock is taken. If `upload` states
    /// a hash, content with another is refused.
    pub fn add(&self, mut upload: Upload, mut content: impl Read) -> S::Out<Upload> {
        let (id, staged) = (self.assign_id(&mut upload), self.scope.repo().backend().stage(&mut content));
        self.write_to(&id, Ok(Locks::default()), move |tx, folder| {
            let staged = staged?;
            let hash = blake3::Hash::from(staged.hash).to_string();
            if Upload::exists(tx, folder)? {
                return Err(Error::exists(Upload::KIND, upload.id));
            }
            if !upload.blake3.is_empty() && !upload.blake3.eq_ignore_ascii_case(&hash) {
                return Err(Error::Invalid(format!(
                    "the content has the hash {hash}, not {}",
                    upload.blake3
                )));
            }
            let upload = Upload { size: staged.size, blake3: hash, ..upload };
            tx.attach(folder, CONTENT, staged)?;
            documents::write(tx, folder, None, upload)
        })
    }
}

impl<S: Reads> Uploads<'_, S> {
    /// Streams the content. The read at its end fails if it no longer has its hash.
    pub fn open(&self, id: impl Into<UploadId>) -> Result<Box<dyn Read + Send>> {
        let id: UploadId = id.into();
        let folder = self.folder(id.as_str())?;
        self.scope.read(std::slice::from_ref(&folder), |view| {
            let upload = documents::read::<Upload>(view, &folder)?
                .ok_or_else(|| Error::not_found(Upload::KIND, &id))?;
            open_verified(view, &folder, CONTENT, &upload.blake3)
        })
    }
}
