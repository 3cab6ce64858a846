//! `backup`, `restore`, `copy`, `unroute` and `prune`.

use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use console::Style;
use indicatif::{HumanBytes, ProgressStyle};
use sheafdb::{Archive, Archived, CopyOptions, Prunable, PruneReport, Retention, Section, Store, Timestamp};

use super::Context;
use super::sessions::age;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::table::{Column, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the whole store, as it is at one moment, to a new archive; writers go on meanwhile
    #[command(after_help = "Example:\n  sheaf backup monday.tar.zst")]
    Backup {
        /// The archive
        file: PathBuf,
    },
    /// Verify an archive, and fill an empty store from it
    #[command(after_help = "Example:\n  sheaf --data restored restore monday.tar.zst")]
    Restore {
        /// The archive
        file: PathBuf,
    },
    /// Copy the store to another place or backend, and verify it; run it again to resume
    #[command(after_help = "Example:\n  sheaf copy --to postgres://app@localhost/agents")]
    Copy {
        /// The target
        #[arg(long, value_name = "DIR|URL")]
        to: PathBuf,
        /// Only these: agents, chats, collections, llm-configs, perspectives, uploads, workflows, workspaces
        #[arg(long, value_name = "SECTION", value_delimiter = ',')]
        kind: Vec<Section>,
        /// Replace folders that the target has with other content
        #[arg(long)]
        overwrite: bool,
    },
    /// Make the store forget that a section is kept elsewhere; nothing is moved
    #[command(after_help = "Example:\n  sheaf unroute uploads")]
    Unroute {
        /// The sections
        #[arg(required = true, value_name = "SECTION")]
        sections: Vec<Section>,
    },
    /// Show what is too old, too many or too large, and with --yes erase it; pinned chats are spared
    #[command(
        after_help = "Example:\n  sheaf prune chats --older-than 90d\n  sheaf prune traces --max-size 500MB --yes"
    )]
    Prune {
        /// What to prune
        what: What,
        #[command(flatten)]
        limits: Limits,
        /// Erase it
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum What {
    /// Chats with their sub-sessions
    Chats,
    /// The bodies of traces
    Traces,
    /// Finished intake events
    Intake,
}

#[derive(clap::Args)]
#[group(required = true)]
pub struct Limits {
    /// What has not been active since: an age such as 90d, a date or a time
    #[arg(long, value_name = "WHEN", value_parser = crate::input::moment)]
    older_than: Option<Timestamp>,
    /// All but the newest N
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// The oldest, until the rest take no more than this, such as 2GB
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
}

pub fn run(command: Command, context: &mut Context) -> Result {
    match command {
        Command::Backup { file } => backup(context, &file),
        Command::Restore { file } => restore(context, &file),
        Command::Copy { to, kind, overwrite } => {
            copy(context, &to, &CopyOptions { sections: kind, overwrite })
        }
        Command::Unroute { sections } => unroute(context, &sections),
        Command::Prune { what, limits, yes } => prune(context, what, &limits, yes),
    }
}

fn backup(context: &mut Context, file: &Path) -> Result {
    let (store, progress) = (context.reader()?, context.out.start_progress("Backing up", None));
    let archived = store.backup(file, |bytes| progress.inc(bytes))?;
    report(context, "Backed up", &archived)
}

fn restore(context: &mut Context, file: &Path) -> Result {
    let target = &context.location.data;
    let is_occupied =
        fs::read_dir(target).into_iter().flatten().flatten().any(|file| file.file_name() != ".gitkeep");
    if is_occupied && !target.join("sheaf.json").exists() {
        return Err(Failure::Input(format!(
            "{} is not empty; restore into a new directory",
            target.display()
        )));
    }
    context.out.start_progress("Verifying", None);
    let archive =
        Archive::open(file).map_err(|error| Failure::Input(format!("{error}; nothing was written")))?;
    let (store, progress) = (
        context.open(Store::options().for_restoring())?,
        context.out.start_progress("Restoring", Some(archive.contents().bytes)),
    );
    store.restore(&archive, |bytes| progress.inc(bytes)).map_err(Failure::of_steps)?;
    report(context, "Restored", archive.contents())
}

fn report(context: &mut Context, verb: &str, archived: &Archived) -> Result {
    context.out.end_progress();
    archived.left_out.iter().for_each(|damage| context.out.warn(damage));
    context.out.either(
        archived,
        format_args!("{verb} {} ({}).", count(archived.files, "file"), HumanBytes(archived.bytes)),
    )
}

fn copy(context: &mut Context, to: &Path, options: &CopyOptions) -> Result {
    let (store, out) = (context.reader()?, &mut context.out);
    let (target, progress) = (Store::open(to)?, out.start_progress("Copying", Some(0)));
    progress.set_style(
        ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} folders").expect("it is valid"),
    );
    let copied = store.copy_to(&target, options, |so_far| {
        progress.set_length(so_far.folders);
        progress.inc(1);
    });
    let copied = copied.map_err(Failure::of_steps)?;
    out.end_progress();
    copied.left_out.iter().for_each(|damage| out.warn(damage));
    let (folders, bytes) = (count(copied.copied, "folder"), HumanBytes(copied.bytes));
    out.either(
        &copied,
        format_args!("Copied and verified {folders} ({bytes}); {} were there already.", copied.unchanged),
    )
}

fn unroute(context: &mut Context, sections: &[Section]) -> Result {
    let options = Store::options().access(sheafdb::Access::Write);
    context.open(sections.iter().copied().fold(options, sheafdb::Options::forget_route))?;
    sections.iter().try_for_each(|section| {
        let line = serde_json::json!({"section": section.to_string()});
        context.out.either(&line, format_args!("The store keeps its {section} itself."))
    })
}

fn prune(context: &mut Context, what: What, limits: &Limits, is_confirmed: bool) -> Result {
    let (what, noun, headings) = match what {
        What::Chats => (Prunable::Chats, "chat", ["CHAT", "TITLE"]),
        What::Traces => (Prunable::Traces, "trace", ["CHAT", "TRACE"]),
        What::Intake => (Prunable::Intake, "event", ["AGENT", "KEY"]),
    };
    let keep =
        Retention { since: limits.older_than, count: limits.keep, bytes: limits.max_size.map(|size| size.0) };
    let store = if is_confirmed {
        context.open(Store::options().access(sheafdb::Access::Write))?
    } else {
        context.reader()?
    };
    let out = &mut context.out;
    out.start_progress("Pruning", None);
    let PruneReport { items, damage, .. } = if is_confirmed {
        store.prune(what, &keep).map_err(Failure::of_steps)?
    } else {
        store.plan_prune(what, &keep)?
    };
    out.end_progress();
    damage.iter().for_each(|damage| out.warn(damage));
    if out.is_json {
        return items.iter().try_for_each(|item| {
            let mut line = serde_json::json!(item);
            line["erased"] = is_confirmed.into();
            out.json(&line)
        });
    }
    let mut table = Table::new(&[
        (headings[0], Column::Id),
        (headings[1], Column::Text),
        ("SIZE", Column::Number),
        ("ACTIVE", Column::Id),
    ]);
    for item in &items {
        let size = HumanBytes(item.bytes).to_string();
        table.row(
            Style::new(),
            &[&item.id, item.detail.as_deref().unwrap_or("-"), &size, &age(item.active_at)],
        );
    }
    if table.is_empty() {
        return out.line("Nothing to prune.");
    }
    table.print(out)?;
    let total = format!(
        "{} ({})",
        count(items.len() as u64, noun),
        HumanBytes(items.iter().map(|item| item.bytes).sum())
    );
    out.line(if is_confirmed {
        format!("Erased {total}.")
    } else {
        format!("With --yes, this erases {total}.")
    })
}
