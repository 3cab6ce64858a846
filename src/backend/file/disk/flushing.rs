//! Flushes several files at about the cost of one, on a system that allows it.

use super::root::{Handle, Root, ancestors};
use super::seam::Flush;
use crate::error::Result;

/// Nothing that it was given is durable before [`finish`](Self::finish).
#[derive(Default)]
pub struct FlushGroup {
    /// A file on each drive whose cache has yet to be emptied.
    drives: Vec<(u64, Handle)>,
}

impl FlushGroup {
    pub fn add(&mut self, file: Handle, why: Flush) -> Result<()> {
        if let Some(drive) = file.write_out(why)?
            && self.drives.iter().all(|(known, _)| *known != drive)
        {
            self.drives.push((drive, file));
        }
        Ok(())
    }

    /// Adds the name of `path`, which is every directory above it up to the root.
    pub fn add_name(&mut self, root: &Root, path: &str, why: Flush) -> Result<()> {
        for directory in ancestors(path) {
            if let Some(directory) = root.open_to_flush(directory)? {
                self.add(directory, why)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.drives.iter().try_for_each(|(_, file)| file.flush_drive())
    }
}

/// Makes a new file durable, and its name.
pub fn flush_with_name(file: Handle, content: Flush, name: Flush) -> Result<()> {
    let root = file.root().clone();
    let path = file.path().to_owned();
    let mut group = FlushGroup::default();
    group.add(file, content)?;
    group.add_name(&root, &path, name)?;
    group.finish()
}
