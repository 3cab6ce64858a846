//! What the journal says of one commit: enough to apply it again.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::backend::file::disk::Stamp;
use crate::backend::file::shared::lock::Stripes;
use crate::backend::{Erasure, Folder, Lines};

pub type Hash = [u8; 32];

#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub struct Record {
    pub stripes: Stripes,
    /// By the clock that stamps files. Only a file stamped later can be a person's answer to this commit.
    pub time_ns: i64,
    pub folders: Vec<FolderRecord>,
}

#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub struct FolderRecord {
    pub folder: Folder,
    pub remove: bool,
    pub create: bool,
    pub erase: Erasure,
    pub edits: Vec<(String, Edit)>,
}

#[derive(Debug, BorshSerialize, BorshDeserialize)]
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
        /// A file in the staging directory. It stays there, linked, until the next checkpoint.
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
