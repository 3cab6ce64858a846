//! Turns the operating system's file events into the names of changed folders.
//!
//! An event only says where to look. If events are lost or the store is replaced, watching starts afresh; if
//! the system has no watches left, everything is looked at over and over.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use notify::event::{CreateKind, ModifyKind, RenameMode};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher as System, RecursiveMode, Watcher as _};

use super::disk::FileKind;
use super::disk::paths::MARKER;
use super::disk::root::{Root, join};
use super::disk::tree::COLLECTION_DEPTH;
use crate::backend::feed::Feed;
use crate::backend::{Schema, folder_of};
use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Polling takes no more than this share of a core.
const POLL_REST: u32 = 10;

enum Signal {
    Event(notify::Result<Event>),
    Stop,
}

enum Ending {
    Stopped,
    Outdated,
}

pub struct Watcher {
    signals: Sender<Signal>,
    thread: Option<JoinHandle<()>>,
}

pub struct Watched {
    pub root: Root,
    pub schema: Arc<dyn Schema>,
    pub feed: Arc<Feed>,
    /// Compares the index with the files, and wakes followers if they differ.
    pub poll: Box<dyn FnMut() + Send>,
}

impl Watcher {
    /// Returns when every watch is in place.
    pub fn start(mut watched: Watched) -> Result<Self> {
        let (signals, received) = mpsc::channel();
        let (system, events, root) = (watched.watch_all(&signals), signals.clone(), watched.root.clone());
        let thread = std::thread::Builder::new()
            .name("sheaf-watch".into())
            .spawn(move || watched.run(system, &events, &received));
        Ok(Self { signals, thread: Some(root.at("", thread)?) })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.signals.send(Signal::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Watched {
    fn run(
        &mut self,
        mut system: notify::Result<System>,
        events: &Sender<Signal>,
        signals: &Receiver<Signal>,
    ) {
        let error = loop {
            match system.and_then(|system| self.follow(system, signals)) {
                Ok(Ending::Stopped) => return,
                Ok(Ending::Outdated) => system = self.watch_all(events),
                Err(error) => break error,
            }
            self.feed.lose_track();
        };
        tracing::warn!("cannot watch {}, so polling it: {error}", self.root.path().display());
        loop {
            let began = Instant::now();
            (self.poll)();
            let rest = (began.elapsed() * POLL_REST).max(POLL_INTERVAL);
            if let Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) = signals.recv_timeout(rest) {
                return;
            }
        }
    }

    fn follow(&self, mut system: System, signals: &Receiver<Signal>) -> notify::Result<Ending> {
        // Open files put off the event for the root's own removal, so that of the marker stands in for it.
        let marker = self.root.path().join(MARKER);
        let mut is_gone = !marker.exists();
        while !(is_gone && marker.exists()) {
            match signals.recv_timeout(if is_gone { POLL_INTERVAL } else { Duration::MAX }) {
                Ok(Signal::Event(Ok(event))) if event.need_rescan() => break,
                Ok(Signal::Event(Ok(event))) => {
                    is_gone |= takes_away(&event, &marker) || takes_away(&event, self.root.path());
                    unless_gone(self.handle(&mut system, &event))?;
                }
                Ok(Signal::Event(Err(error))) => unless_gone(Err(error))?,
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Signal::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(Ending::Stopped),
            }
        }
        Ok(Ending::Outdated)
    }

    fn handle(&self, system: &mut System, event: &Event) -> notify::Result<()> {
        let is_arrival = brings_directory(event);
        if is_arrival {
            // notify tells of a directory before it watches it. An edit in between raises no event, so
            // nobody may look until then. Its thread answers this call only once the watch is there.
            system.configure(config())?;
        }
        for path in event.paths.iter().filter_map(|path| self.relative(path)) {
            let folder = folder_of(&*self.schema, &path);
            if is_arrival && folder.as_ref().is_none_or(|folder| folder.path() == path) {
                self.watch(system, &path, self.root.path().join(&path).is_symlink())?;
            }
            match folder {
                Some(folder) if folder.name().starts_with('.') => {}
                Some(folder) => self.feed.publish([folder]),
                None if path.starts_with('.') || path == MARKER => {}
                // Windows reports each new file as a change of its directory too.
                None if event.kind == EventKind::Modify(ModifyKind::Any) => {}
                // A whole namespace or collection came or went, with who knows what in it.
                None => self.feed.lose_track(),
            }
        }
        Ok(())
    }

    fn watch_all(&self, events: &Sender<Signal>) -> notify::Result<System> {
        let events = events.clone();
        let mut system = System::new(move |event| drop(events.send(Signal::Event(event))), config())?;
        // `.sheaf/` is left out: it is written for every commit, and for every read of a changed log.
        system.watch(self.root.path(), RecursiveMode::NonRecursive)?;
        self.watch(&mut system, "", false).map(|()| system)
    }

    /// Watches what no other watch reaches at or below `path`, down to the folders: namespaces, and links.
    /// Links further down are not followed, since a workspace may hold one to anywhere.
    fn watch(&self, system: &mut System, path: &str, is_link: bool) -> notify::Result<()> {
        if path.split('/').any(|name| name.starts_with('.')) {
            return Ok(());
        }
        if is_link || !(path.is_empty() || path.contains('/')) {
            unless_gone(system.watch(&self.root.path().join(path), RecursiveMode::Recursive))?;
        }
        if folder_of(&*self.schema, path).is_some() || path.split('/').count() > COLLECTION_DEPTH {
            return Ok(());
        }
        let entries = self.root.list(path).map_err(|error| notify::Error::generic(&error.to_string()))?;
        let is_collection = self.schema.is_collection(path);
        entries.into_iter().try_for_each(|(name, kind)| match kind {
            FileKind::Dir if !is_collection => self.watch(system, &join(path, &name), false),
            FileKind::Other if self.root.is_dir(&join(path, &name)).unwrap_or(false) => {
                self.watch(system, &join(path, &name), true)
            }
            _ => Ok(()),
        })
    }

    fn relative(&self, path: &Path) -> Option<String> {
        let inside: PathBuf = path.strip_prefix(self.root.path()).ok()?.into();
        Some(inside.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"))
    }
}

fn config() -> notify::Config {
    notify::Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false)
}

/// A link to a directory counts too.
fn brings_directory(event: &Event) -> bool {
    match event.kind {
        EventKind::Create(CreateKind::Folder) => true,
        EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Any)) => {
            event.paths.iter().any(|path| path.is_dir())
        }
        _ => false,
    }
}

fn takes_away(event: &Event, path: &Path) -> bool {
    let is_departure = matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)));
    is_departure && event.paths.first().is_some_and(|first| first == path)
}

/// A directory that is gone before it could be watched needs no watch.
fn unless_gone(outcome: notify::Result<()>) -> notify::Result<()> {
    match outcome.as_ref().map_err(|error| &error.kind) {
        Err(notify::ErrorKind::PathNotFound) => Ok(()),
        Err(notify::ErrorKind::Io(cause)) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
        _ => outcome,
    }
}
