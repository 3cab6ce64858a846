//! A file system that keeps a live and a durable copy of every file's content and every directory's entries.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};

use fastrand::Rng;

use super::system::System;
use crate::backend::file::disk::{FileKind, Stamp, Stat};

/// Far smaller than a real one, so that short writes tear too.
pub const SECTOR_BYTES: usize = 96;
/// The directory that holds the store's.
const TOP: Inode = 0;

pub type Inode = usize;

#[derive(Clone)]
pub struct Files {
    nodes: Vec<Node>,
    pub now_ns: i64,
    pub system: System,
}

#[derive(Clone, Default)]
struct Node {
    is_dir: bool,
    live: Content,
    durable: Content,
    /// What a flush would make durable.
    unflushed: Vec<Step>,
    /// How many of those steps are in the drive's cache.
    written_out: usize,
}

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    entries: BTreeMap<String, Inode>,
    modified_ns: i64,
    changed_ns: i64,
}

/// What reaches the disk whole or not at all.
#[derive(Clone)]
enum Step {
    Write(usize, Vec<u8>),
    Resize(usize),
    Name(Vec<(String, Option<Inode>)>),
}

impl Content {
    /// `filler` is what a hole reads as.
    fn take(&mut self, step: &Step, filler: impl FnMut() -> u8) {
        match step {
            Step::Write(offset, bytes) => {
                self.bytes.resize_with(self.bytes.len().max(offset + bytes.len()), filler);
                self.bytes[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Step::Resize(len) => self.bytes.resize_with(*len, filler),
            Step::Name(names) => {
                for (name, inode) in names {
                    self.entries.remove(name);
                    self.entries.extend(inode.map(|inode| (name.clone(), inode)));
                }
            }
        }
    }
}

impl Node {
    fn persist_written_out(&mut self) {
        let Self { live, durable, unflushed, written_out, .. } = self;
        unflushed.drain(..std::mem::take(written_out)).for_each(|step| durable.take(&step, || 0));
        if unflushed.is_empty() {
            durable.bytes.resize(live.bytes.len(), 0);
            (durable.modified_ns, durable.changed_ns) = (live.modified_ns, live.changed_ns);
        }
    }
}

impl Files {
    pub fn new() -> Self {
        Self::on(System::Linux)
    }

    pub fn on(system: System) -> Self {
        Self {
            nodes: vec![Node { is_dir: true, ..Node::default() }],
            now_ns: 1_700_000_000_000_000_001,
            system,
        }
    }

    pub fn find(&self, path: &str) -> io::Result<Inode> {
        if path == ".." {
            return Ok(TOP);
        }
        let (directory, name) = self.place(path)?;
        self.nodes[directory].live.entries.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }

    /// The directory that `path` is in, and its name there.
    fn place<'a>(&self, path: &'a str) -> io::Result<(Inode, &'a str)> {
        if path.is_empty() {
            return Ok((TOP, "store"));
        }
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let directory = self.find(parent)?;
        if self.nodes[directory].is_dir {
            Ok((directory, name))
        } else {
            Err(ErrorKind::NotADirectory.into())
        }
    }

    pub fn bytes(&self, inode: Inode) -> &[u8] {
        &self.nodes[inode].live.bytes
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(self.bytes(self.find(path).unwrap())).into()
    }

    /// Gives a file other bytes, in place.
    pub fn overwrite(&mut self, path: &str, bytes: &[u8]) {
        let inode = self.find(path).unwrap();
        self.resize(inode, 0);
        self.write(inode, 0, bytes);
    }

    pub fn stat(&self, inode: Inode) -> Stat {
        let Node { is_dir, live: Content { bytes, modified_ns, changed_ns, .. }, .. } = &self.nodes[inode];
        let stamp = Stamp {
            inode: inode as u64,
            len: bytes.len() as u64,
            modified_ns: *modified_ns,
            changed_ns: *changed_ns,
        };
        Stat { kind: if *is_dir { FileKind::Dir } else { FileKind::File }, stamp }
    }

    pub fn list(&self, path: &str) -> io::Result<Vec<(String, FileKind)>> {
        let Node { is_dir: true, live, .. } = &self.nodes[self.find(path)?] else {
            return Err(ErrorKind::NotADirectory.into());
        };
        Ok(live.entries.iter().map(|(name, inode)| (name.clone(), self.stat(*inode).kind)).collect())
    }

    /// The paths of all files below `directory`.
    pub fn walk(&self, directory: &str) -> Vec<String> {
        let below = |(name, kind): (String, FileKind)| {
            let path = if directory.is_empty() { name } else { format!("{directory}/{name}") };
            if kind == FileKind::Dir { self.walk(&path) } else { vec![path] }
        };
        self.list(directory).unwrap_or_default().into_iter().flat_map(below).collect()
    }

    /// The paths of the files that hold `text`.
    pub fn grep(&self, text: &str) -> Vec<String> {
        let holds = |inode| memchr::memmem::find(self.bytes(inode), text.as_bytes()).is_some();
        self.walk("").into_iter().filter(|path| self.find(path).is_ok_and(holds)).collect()
    }

    pub fn create(&mut self, path: &str, kind: FileKind) -> io::Result<Inode> {
        let content = Content { modified_ns: self.now_ns, changed_ns: self.now_ns, ..Content::default() };
        self.link(self.nodes.len(), path)?;
        let node = Node {
            is_dir: kind == FileKind::Dir,
            live: content.clone(),
            durable: content,
            ..Node::default()
        };
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    pub fn link(&mut self, inode: Inode, path: &str) -> io::Result<()> {
        if self.find(path).is_ok() {
            Err(ErrorKind::AlreadyExists.into())
        } else {
            self.name(&[(path, Some(inode))])
        }
    }

    /// Changes names in one directory, as one step.
    pub fn name(&mut self, names: &[(&str, Option<Inode>)]) -> io::Result<()> {
        let (directory, _) = self.place(names[0].0)?;
        let local = |&(path, inode): &(&str, _)| {
            let (other, name) = self.place(path)?;
            assert_eq!(other, directory, "a rename between directories is not atomic on every disk");
            Ok((name.to_owned(), inode))
        };
        let step = Step::Name(names.iter().map(local).collect::<io::Result<_>>()?);
        self.take(directory, step);
        for node in names.iter().filter_map(|(_, inode)| *inode) {
            self.nodes.get_mut(node).into_iter().for_each(|node| node.live.changed_ns = self.now_ns);
        }
        Ok(())
    }

    pub fn remove_tree(&mut self, path: &str) -> io::Result<()> {
        for (name, kind) in self.list(path)? {
            let inside = format!("{path}/{name}");
            if kind == FileKind::Dir { self.remove_tree(&inside) } else { self.name(&[(&inside, None)]) }?;
        }
        self.name(&[(path, None)])
    }

    pub fn write(&mut self, inode: Inode, mut offset: usize, mut bytes: &[u8]) {
        if offset + bytes.len() > self.bytes(inode).len() {
            self.resize(inode, offset + bytes.len());
        }
        while !bytes.is_empty() {
            let (sector, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
            self.take(inode, Step::Write(offset, sector.into()));
            (offset, bytes) = (offset + sector.len(), rest);
        }
    }

    pub fn resize(&mut self, inode: Inode, len: usize) {
        self.take(inode, Step::Resize(len));
    }

    pub fn set_modified(&mut self, inode: Inode, time_ns: i64) {
        self.nodes[inode].live.modified_ns = time_ns;
    }

    fn take(&mut self, inode: Inode, step: Step) {
        let node = &mut self.nodes[inode];
        node.live.take(&step, || 0);
        (node.live.modified_ns, node.live.changed_ns) = (self.now_ns, self.now_ns);
        node.unflushed.push(step);
    }

    /// Flushing a file does not flush its name.
    pub fn flush(&mut self, inode: Inode) {
        self.write_out(inode);
        self.nodes[inode].persist_written_out();
    }

    /// Hands a file to the drive, which may still lose any of it.
    pub fn write_out(&mut self, inode: Inode) {
        self.nodes[inode].written_out = self.nodes[inode].unflushed.len();
    }

    pub fn flush_drive(&mut self) {
        self.nodes.iter_mut().filter(|node| node.written_out > 0).for_each(Node::persist_written_out);
    }

    /// A failed flush takes the data for written, and the next one reports success.
    pub fn fail_flush(&mut self, inode: Inode, random: &mut Rng) {
        let keeps_some = random.bool();
        let node = &mut self.nodes[inode];
        let mut later = node.unflushed.split_off(node.written_out);
        later.retain(|step| matches!(step, Step::Name(_)) || (keeps_some && random.bool()));
        node.unflushed.extend(later);
    }

    pub fn inodes(&self) -> std::ops::Range<Inode> {
        0..self.nodes.len()
    }

    /// What might be on the disk if the power failed now: any subset of what was not flushed.
    pub fn after_power_cut(&self, random: &mut Rng) -> Self {
        let mut survivors = HashMap::new();
        // Some cuts treat every file alike, since a fault may need many things lost or kept together.
        let shared_odds = random.choice([None, None, None, Some(0.0), Some(0.5), Some(0.9)]).flatten();
        self.survive(TOP, shared_odds, random, &mut survivors);
        // Inode numbers stay, as they do on a real disk.
        let nodes = self.inodes().map(|inode| survivors.remove(&inode).unwrap_or_default()).collect();
        Self { nodes, now_ns: self.now_ns + 60_000_000_000, system: self.system }
    }

    fn survive(
        &self,
        inode: Inode,
        odds: Option<f32>,
        random: &mut Rng,
        survivors: &mut HashMap<Inode, Node>,
    ) {
        if survivors.contains_key(&inode) {
            return;
        }
        let Node { is_dir, live, durable, unflushed, .. } = &self.nodes[inode];
        let (mut content, own_odds) =
            (durable.clone(), odds.or(random.choice([0.0, 0.5, 0.9, 1.0])).unwrap_or(0.0));
        let mut garbage = random.bool().then(|| random.fork());
        for step in unflushed.iter().filter(|_| random.f32() < own_odds) {
            content.take(step, || garbage.as_mut().map_or(0, |garbage| garbage.u8(..)));
        }
        if content.bytes.len() > durable.bytes.len() && random.u8(..4) == 0 {
            content.bytes.truncate(random.usize(durable.bytes.len()..content.bytes.len()));
        }
        if random.bool() {
            (content.modified_ns, content.changed_ns) = (live.modified_ns, live.changed_ns);
        }
        let inside: Vec<_> = content.entries.values().copied().collect();
        survivors.insert(
            inode,
            Node { is_dir: *is_dir, live: content.clone(), durable: content, ..Node::default() },
        );
        inside.into_iter().for_each(|inode| self.survive(inode, odds, random, survivors));
    }
}
