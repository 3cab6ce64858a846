//! `.sheaf/lost+found/`: bytes that lost a conflict or were damaged, under the path that they came from.

use super::flushing::FlushGroup;
use super::paths;
use super::root::{Root, join, parent};
use super::seam::Flush;
use super::stream::Sink;
use crate::error::{Damage, Result};

const HASH_DIGITS: usize = 16;

/// Collects bytes on their way out of one file.
pub struct LostBytes<'a> {
    root: &'a Root,
    origin: &'a str,
    sink: Option<Sink>,
    hasher: blake3::Hasher,
}

impl<'a> LostBytes<'a> {
    pub fn new(root: &'a Root, origin: &'a str) -> Self {
        Self { root, origin, sink: None, hasher: blake3::Hasher::new() }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let sink = match &mut self.sink {
            Some(sink) => sink,
            None => {
                let temp = self.temp();
                self.root.make_dirs("", parent(&temp))?;
                self.sink.insert(Sink::new(self.root.create(&temp)?))
            }
        };
        self.hasher.update(bytes);
        sink.write(bytes)
    }

    /// Makes the bytes durable, so that the original may go, and reports them. The same bytes set aside
    /// twice get the same name.
    pub fn finish(mut self, why: &str) -> Result<()> {
        let Some(sink) = self.sink.take() else { return Ok(()) };
        sink.finish()?.flush(Flush::Aside)?;
        let name = stem(self.origin) + &self.hasher.finalize().to_hex()[..HASH_DIGITS];
        let temp = self.temp();
        let path = join(parent(&temp), &name);
        self.root.rename(&temp, &path)?;
        let mut group = FlushGroup::default();
        group.add_name(self.root, &path, Flush::AsideName)?;
        group.finish()?;
        self.root.notify(Damage::new(self.origin, None, format!("{why} set aside as {path}")));
        Ok(())
    }

    fn temp(&self) -> String {
        paths::redone(&join(paths::LOST_AND_FOUND, self.origin))
    }
}

pub fn set_aside(root: &Root, origin: &str, bytes: &[u8], why: &str) -> Result<()> {
    let mut lost = LostBytes::new(root, origin);
    lost.write(bytes)?;
    lost.finish(why)
}

/// Sets aside a copy of the file `source`, of any size.
pub fn set_file_aside(root: &Root, origin: &str, source: &str, why: &str) -> Result<()> {
    let Some(file) = root.open_if_present(source, super::seam::OpenMode::Read)? else { return Ok(()) };
    let mut lost = LostBytes::new(root, origin);
    const PIECE_BYTES: usize = 1 << 20;
    for offset in (0..file.stat_regular()?.stamp.len).step_by(PIECE_BYTES) {
        lost.write(&file.read_range(offset, PIECE_BYTES)?)?;
    }
    lost.finish(why)
}

/// Removes what was set aside from `origin`.
pub fn erase(root: &Root, origin: &str) -> Result<()> {
    let (directory, stem) = (join(paths::LOST_AND_FOUND, parent(origin)), stem(origin));
    let is_copy = |name: &str| name.strip_prefix(&stem).is_some_and(|hash| hash.len() == HASH_DIGITS);
    let mut copies = root.list(&directory)?.into_iter().filter(|(name, _)| is_copy(name));
    copies.try_for_each(|(name, _)| root.remove(&join(&directory, &name)))
}

/// How the names of the bytes from `origin` begin. A name that is too long to go on from is hashed.
fn stem(origin: &str) -> String {
    let name = origin.rsplit('/').next().unwrap_or_default();
    if name.len() > 200 { paths::digest(name) + "." } else { format!("{name}.") }
}

/// Whether `found` is what a crash leaves of `written` and so tells nothing: a beginning, then zeros.
pub fn is_remnant(found: &[u8], written: &[u8]) -> bool {
    written.starts_with(&found[..found.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
}
