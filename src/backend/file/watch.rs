//! Turns the operating system's file events into the names of changed folders.
//!
//! An event only says where to look. If events are lost, everything is looked at again; if the system has
//! no watches left, that is done over and over.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use notify::event::{CreateKind, ModifyKind, RenameMode};
use notify::{Event, EventKind, EventKindMask, RecursiveMode, Watcher as _};

use super::root::Root;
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
        let events = signals.clone();
        let system =
            notify::RecommendedWatcher::new(move |event| drop(events.send(Signal::Event(event))), config());
        let system = system.and_then(|mut system| watched.watch_all(&mut system).map(|()| system));
        let root = watched.root.clone();
        let thread = std::thread::Builder::new()
            .name("sheaf-watch".into())
            .spawn(move || watched.run(system, &received));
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
    /// `.sheaf/` is left out: it is written for every commit, and for every read of a changed log.
    fn watch_all(&self, system: &mut notify::RecommendedWatcher) -> notify::Result<()> {
        system.watch(self.root.path(), RecursiveMode::NonRecursive)?;
        let namespaces =
            self.root.list_dirs("").map_err(|error| notify::Error::generic(&error.to_string()))?;
        namespaces.iter().try_for_each(|namespace| self.watch_namespace(system, namespace))
    }

    fn watch_namespace(&self, system: &mut notify::RecommendedWatcher, name: &str) -> notify::Result<()> {
        unless_gone(system.watch(&self.root.path().join(name), RecursiveMode::Recursive))
    }

    fn run(&mut self, system: notify::Result<notify::RecommendedWatcher>, signals: &Receiver<Signal>) {
        let follow = |mut system| {
            while let Ok(Signal::Event(event)) = signals.recv() {
                unless_gone(event.and_then(|event| self.handle(&mut system, &event)))?;
            }
            Ok(())
        };
        let Err(error) = system.and_then(follow) else { return };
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

    fn handle(&self, system: &mut notify::RecommendedWatcher, event: &Event) -> notify::Result<()> {
        if event.need_rescan() {
            self.watch_all(system)?;
            self.feed.lose_track();
        }
        if brings_directory(event) {
            // notify tells of a directory before it watches it. An edit in between raises no event, so
            // nobody may look until then. Its thread answers this call only once the watch is there.
            system.configure(config())?;
        }
        for path in event.paths.iter().filter_map(|path| self.relative(path)) {
            match folder_of(&*self.schema, &path) {
                Some(folder) if folder.name().starts_with('.') => {}
                Some(folder) => self.feed.publish([folder]),
                None if path.is_empty() && event.kind.is_remove() => {
                    return Err(notify::Error::generic("it was removed"));
                }
                None if path.starts_with('.') || path == super::paths::MARKER => {}
                // A whole namespace or collection came or went, with who knows what in it.
                None => {
                    if !path.is_empty() && !path.contains('/') && self.root.is_dir(&path).unwrap_or(false) {
                        self.watch_namespace(system, &path)?;
                    }
                    self.feed.lose_track();
                }
            }
        }
        Ok(())
    }

    fn relative(&self, path: &Path) -> Option<String> {
        let inside: PathBuf = path.strip_prefix(self.root.path()).ok()?.into();
        Some(inside.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"))
    }
}

fn config() -> notify::Config {
    notify::Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false)
}

fn brings_directory(event: &Event) -> bool {
    match event.kind {
        EventKind::Create(kind) => kind == CreateKind::Folder,
        EventKind::Modify(ModifyKind::Name(RenameMode::To)) => event.paths.iter().any(|path| path.is_dir()),
        _ => false,
    }
}

/// A directory that is gone before it could be watched needs no watch.
fn unless_gone(outcome: notify::Result<()>) -> notify::Result<()> {
    match outcome.as_ref().map_err(|error| &error.kind) {
        Err(notify::ErrorKind::PathNotFound) => Ok(()),
        Err(notify::ErrorKind::Io(cause)) if cause.kind() == std::io::ErrorKind::NotFound => Ok(()),
        _ => outcome,
    }
}
