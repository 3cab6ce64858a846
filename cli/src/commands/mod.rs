//! One function for each command.

mod append;
mod check;
mod demo;
pub mod documents;
pub mod migrate;
pub mod operations;
mod perspectives;
pub mod search;
mod sessions;
pub mod setup;
mod show;
mod stats;
mod transfer;

use std::io::ErrorKind;

use sheafdb::{Access, Options, Store};

use crate::args::{Command, Location};
use crate::failure::Result;
use crate::output::Output;

pub fn run(command: Command, context: &mut Context) -> Result {
    match command {
        Command::Demo => demo::demo(context),
        Command::New(args) => sessions::new(context, args),
        Command::Append(args) => append::append(context, &args),
        Command::Ls(args) => sessions::ls(&context.reader()?, &mut context.out, &args),
        Command::Show(args) => show::show(context, &args),
        Command::Import(args) => transfer::import(context, args),
        Command::Export(args) => transfer::export(context, &args),
        Command::Fork { id, at } => sessions::fork(context, &id, at),
        Command::Rm { ids } => sessions::rm(context, &ids),
        Command::Check { repair } => check::check(context, repair),
        Command::Watch => sessions::watch(context),
        Command::List { kind, limit } => documents::list(context, &kind, limit),
        Command::Get { target, content } => documents::get(context, &target, content),
        Command::Put { target, content } => documents::put(context, &target, content),
        Command::Delete(target) => documents::delete(context, &target),
        Command::Stats { limit } => stats::stats(context, limit),
        Command::Seed { from } => setup::seed(context, from),
        Command::Key(command) => setup::key(context, &command),
        Command::Search(args) => search::search(context, &args),
        Command::Capture { agent } => perspectives::capture(context, &agent),
        Command::Recover { agent } => perspectives::recover(context, agent.as_deref()),
        Command::Migrate(args) => migrate::migrate(context, args),
        Command::Completions { shell } => setup::completions(context, shell),
        Command::Operations(command) => operations::run(command, context),
    }
}

pub struct Context {
    pub location: Location,
    pub out: Output,
    store: Option<Store>,
}

impl Context {
    pub fn new(location: Location, out: Output) -> Self {
        Self { location, out, store: None }
    }

    /// Opens the store, creating it if it is missing.
    pub fn writer(&mut self) -> Result<Store> {
        Ok(self.open(Store::options())?)
    }

    pub fn reader(&mut self) -> Result<Store> {
        self.reader_with(Store::options())
    }

    /// Opens a store that exists. One that a writer has kept is opened for writing where that is allowed, so that
    /// it is recovered if need be and its caches are kept; a fresh checkout is left exactly as it is.
    pub fn reader_with(&mut self, options: Options) -> Result<Store> {
        if self.location.data.join(".sheaf").exists() {
            match self.open(options.clone().access(Access::Write)) {
                Err(error) if is_unwritable(&error) => {}
                opened => return Ok(opened?),
            }
        }
        Ok(self.open(options.access(Access::ReadOnly))?)
    }

    pub fn open(&mut self, mut options: Options) -> sheafdb::Result<Store> {
        let Location { data, namespace, route, pgvector } = &self.location;
        for route in route.iter().filter(|route| !route.trim().is_empty()) {
            let malformed = || sheafdb::Error::Invalid("a route is SECTION=DIR or SECTION=URL".into());
            let (section, location) = route.split_once('=').ok_or_else(malformed)?;
            options = options.route(section.trim().parse()?, location);
        }
        let store = pgvector.iter().fold(options, Options::pgvector).namespace(namespace).open(data)?;
        Ok(self.store.insert(store).clone())
    }

    /// Closes the store, after naming whatever it has set aside.
    pub fn close(mut self) -> Output {
        self.out.end_progress();
        // A failure to write shows again at the caller's flush.
        let _ = self.out.flush();
        self.store.iter().flat_map(Store::take_notices).for_each(|notice| self.out.warn(notice));
        self.out
    }
}

fn is_unwritable(error: &sheafdb::Error) -> bool {
    matches!(
        error.io_kind(),
        Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::StorageFull)
    )
}
