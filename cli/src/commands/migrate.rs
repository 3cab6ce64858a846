//! `migrate`.

use std::path::PathBuf;

use console::Style;
use serde_json::json;
use sheafdb::{MigrationState, Migrations};

use super::Context;
use crate::failure::{Failure, Result};
use crate::table::Column::{Id, Number, Text};
use crate::table::Table;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Try them on every document, and count what they would change
    #[arg(long)]
    dry_run: bool,
    /// Where the files are
    #[arg(long, global = true, default_value = "migrations", value_name = "DIR")]
    dir: PathBuf,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create the file for a migration
    #[command(after_help = "Example:\n  sheaf migrate new tag_old --kind session")]
    New {
        /// What it does, in a word or two
        name: String,
        /// The kind of document that it transforms, such as agent or collection:NAME
        #[arg(long, default_value = "session")]
        kind: String,
    },
    /// Show how far each migration has come
    #[command(after_help = "Example:\n  sheaf migrate status")]
    Status,
}

pub fn migrate(context: &mut Context, Args { command, dry_run, dir }: Args) -> Result {
    if let Some(Command::New { name, kind }) = &command {
        let path = Migrations::create(dir, name, kind)?;
        return context.out.either(&json!({ "path": path.to_string_lossy() }), path.display());
    }
    let migrations = Migrations::from_folder(dir)?;
    context.out.start_progress("Migrating", None);
    let statuses = match command {
        Some(_) => context.reader()?.migration_status(&migrations)?,
        None if dry_run => context.reader()?.rehearse_migrations(&migrations)?,
        None => context.writer()?.migrate(&migrations).map_err(Failure::of_steps)?,
    };
    let out = &mut context.out;
    out.end_progress();
    if out.is_json {
        return statuses.iter().try_for_each(|status| out.json(status));
    }
    let changed = if dry_run { "CHANGES" } else { "CHANGED" };
    let mut table =
        Table::new(&[("VERSION", Id), ("NAME", Text), ("KIND", Id), ("STATE", Id), (changed, Number)]);
    for status in &statuses {
        let (state, style) = match status.state {
            MigrationState::Pending => ("pending", Style::new().yellow()),
            MigrationState::Begun => ("begun", Style::new().yellow()),
            MigrationState::Applied => ("applied", Style::new()),
        };
        let kind = status.kind.as_deref().unwrap_or("(no file)");
        table.row(
            style,
            &[&status.version.to_string(), &status.name, kind, state, &status.changed.to_string()],
        );
    }
    if table.is_empty() { out.remark("No migrations.") } else { table.print(out) }
}
