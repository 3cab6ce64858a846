//! `import` and `export`.

use std::collections::HashSet;
use std::path::Path;
use std::{fmt, fs, io};

use sheafdb::{
    Error, ExportFormat, ImportEvent, ImportOptions, ImportedChat, SessionHeader, SessionId, Store,
};

use super::Context;
use crate::args::{Export, Format, Import};
use crate::failure::{Failure, Result};
use crate::output::{complain, count, unless_closed};

pub fn import(context: &mut Context, Import { paths, format, user }: Import) -> Result {
    // A wrong name is found before anything is written.
    for path in paths.iter().filter(|path| *path != Path::new("-")) {
        fs::metadata(path).map_err(|cause| Error::io(path, cause))?;
    }
    let (store, options, out) = (context.writer()?, ImportOptions { user, format }, &mut context.out);
    let mut tally = Tally::default();
    let mut printed = Ok(());
    for path in &paths {
        let progress = out.start_progress("Importing", (path != Path::new("-")).then_some(0));
        let report = |event| match event {
            ImportEvent::Skipped(damage) => out.warn(damage),
            ImportEvent::Progress { done, total } => progress.update(|bar| {
                bar.set_len(total);
                bar.set_pos(done);
            }),
            ImportEvent::Agent(_) => tally.agents += 1,
            ImportEvent::Stored(chat) => {
                tally.add(&chat);
                if out.is_json && printed.is_ok() {
                    printed = out.json(&chat);
                }
            }
            _ => {}
        };
        let imported = match path.to_str() {
            Some("-") => store.import("stdin", io::stdin(), &options, report),
            _ => store.import_path(path, &options, report),
        };
        imported.map_err(Failure::of_steps)?;
    }
    out.end_progress();
    unless_closed(printed)?;
    if out.is_json { Ok(()) } else { out.line(tally) }
}

#[derive(Default)]
struct Tally {
    chats: u64,
    messages: u64,
    duplicates: u64,
    agents: u64,
}

impl Tally {
    fn add(&mut self, chat: &ImportedChat) {
        *(if chat.duplicate { &mut self.duplicates } else { &mut self.chats }) += 1;
        self.messages += chat.added as u64;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Imported {} with {}", count(self.chats, "chat"), count(self.messages, "message"))?;
        if self.agents > 0 {
            write!(f, ", and {}", count(self.agents, "agent"))?;
        }
        if self.duplicates > 0 {
            write!(f, "; {} had been imported before", count(self.duplicates, "chat"))?;
        }
        f.write_str(".")
    }
}

/// `None` for a pipe.
pub(super) fn size_of_source(file: &Path) -> Result<Option<u64>> {
    if file == Path::new("-") {
        return Ok(None);
    }
    match fs::metadata(file).map_err(|cause| Error::io(file, cause))? {
        metadata if metadata.is_dir() => Err(Error::io(file, io::ErrorKind::IsADirectory.into()).into()),
        metadata => Ok(metadata.is_file().then_some(metadata.len())),
    }
}

pub fn export(context: &mut Context, args: &Export) -> Result {
    let (store, out) = (context.reader()?, &mut context.out);
    let format = match args.format {
        Format::Openai => ExportFormat::OpenAi,
        Format::Markdown => ExportFormat::Markdown,
        Format::Sheaf => ExportFormat::Sheaf,
    };
    args.ids.iter().try_for_each(|id| store.messages(id).last_seq().map(drop))?;
    let ids =
        if args.all { oldest_first(&store, format)? } else { args.ids.iter().map(Into::into).collect() };
    for id in ids {
        // Deleted since it was listed, or unreadable: the others are still exported.
        if let Err(error) = store.messages(&id).last_seq() {
            out.warn(error);
            continue;
        }
        out.data(|out| store.export(&id, format, out))?.into_iter().for_each(|damage| out.warn(damage));
    }
    out.flush()?;
    if let Some(parts) = format.leaves_out() {
        complain(&format_args!("this format leaves out {parts}; `--format sheaf` keeps everything"));
    }
    Ok(())
}

fn oldest_first(store: &Store, format: ExportFormat) -> Result<Vec<SessionId>> {
    let mut headers = store.conversations().headers().fetch()?.items;
    headers.sort_by_key(|header| (header.created_at, header.id.clone()));
    let all: HashSet<_> = headers.iter().map(|header| &header.id).collect();
    let is_exported =
        |header: &SessionHeader| match header.parent.as_ref().filter(|parent| all.contains(parent)) {
            None => true,
            // It comes with its parent.
            Some(_) if format == ExportFormat::Sheaf => false,
            // A LangGraph thread's log is no chat.
            Some(parent) => header.id.as_str() != format!("{parent}#checkpoints"),
        };
    Ok(headers.iter().filter(|header| is_exported(header)).map(|header| header.id.clone()).collect())
}
