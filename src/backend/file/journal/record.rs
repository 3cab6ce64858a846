//! What the journal says of one commit: enough to apply it again.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::backend::file::disk::Stamp;
use crate::backend::file::shared::stripes::Stripes;
use crate::backend::{Erasure, Folder, Lines};

pub type Hash = [u8; 32];

#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct Record {
    pub stripes: Stripes,
    /// By the clock that stamps files. Only a file stamped later can be a person's answer to this commit.
    pub time_ns: i64,
    pub folders: Vec<FolderRecord>,
}

#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub struct FolderRecord {
    pub folder: Folder,
    pub remove: bool,
    pub create: bool,
    pub erase: Erasure,
    pub edits: Vec<(String, Edit)>,
}

#[derive(Debug, Clone, BorshSerialize, BorshDeserialize)]
pub enum Edit {
    Put {
        before: Option<Hash>,
        bytes: Vec<u8>,
    },
    Append {
        /// Where the log ended. Only a hint: lines are merged by seq if the file says otherwise.
        offset: u64,
        lines: Lines,
    },
    Attach {
        before: Option<Stamp>,
        /// A file in the staging directory. It stays there for as long as the record is kept.
        staged: String,
    },
    Remove {
        before: Option<Stamp>,
    },
}

impl Record {
    pub fn erases(&self) -> bool {
        self.folders.iter().any(|folder| folder.erase != Erasure::Nothing)
    }

    /// The record with only those of its folders that `keep` returns, or `None` if that is none.
    pub fn narrowed(&self, keep: impl FnMut(&FolderRecord) -> Option<FolderRecord>) -> Option<Self> {
        let folders: Vec<_> = self.folders.iter().filter_map(keep).collect();
        (!folders.is_empty()).then_some(Self { stripes: self.stripes, time_ns: self.time_ns, folders })
    }

    pub fn part_for(&self, folder: &Folder) -> Option<Self> {
        self.narrowed(|change| (change.folder == *folder).then(|| change.clone()))
    }

    /// A record for each of its folders.
    pub fn into_parts(self) -> impl Iterator<Item = (Folder, Self)> {
        let Self { stripes, time_ns, folders } = self;
        folders
            .into_iter()
            .map(move |change| (change.folder.clone(), Self { stripes, time_ns, folders: vec![change] }))
    }

    /// The staged files that it refers to.
    pub fn staged(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().flat_map(|change| &change.edits).filter_map(|(_, edit)| match edit {
            Edit::Attach { staged, .. } => Some(staged.as_str()),
            _ => None,
        })
    }

    pub fn is_one_log_line(&self) -> bool {
        let [FolderRecord { remove: false, create: false, erase: Erasure::Nothing, edits, .. }] =
            &self.folders[..]
        else {
            return false;
        };
        matches!(&edits[..], [(_, Edit::Append { lines, .. })] if lines.seqs().count() == 1)
    }

    /// Whether every path stays inside the store. The checksums catch accidents, but a journal can also
    /// arrive inside somebody else's folder.
    pub fn is_contained(&self) -> bool {
        let is_safe = |path: &str| crate::backend::check_entry(path).is_ok();
        self.folders.iter().all(|FolderRecord { folder, edits, .. }| {
            let is_safe_edit = |(entry, edit): &(String, Edit)| {
                is_safe(entry) && !matches!(edit, Edit::Attach { staged, .. } if !is_safe(staged))
            };
            let path = folder.path();
            is_safe(path) && path.contains('/') && !path.starts_with('.') && edits.iter().all(is_safe_edit)
        })
    }
}
