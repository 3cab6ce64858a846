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
mod ui;

use sheafdb::{Options, Store};

use crate::args::Command;
use crate::failure::Result;
use crate::location::Location;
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
        Command::Rm { ids, agent: None, .. } => sessions::rm(context, &ids),
        Command::Rm { ids, agent: Some(agent), message } => perspectives::rm(context, &agent, &ids, message),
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
        Command::Ui { port } => ui::ui(context, port),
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

    pub fn reader_with(&mut self, options: Options) -> Result<Store> {
        Ok(self.store.insert(self.location.open_to_read(options)?).clone())
    }

    pub fn open(&mut self, options: Options) -> sheafdb::Result<Store> {
        Ok(self.store.insert(self.location.open(options)?).clone())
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
