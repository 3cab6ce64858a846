//! `import` and `export`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use sheafdb::{Error, ExportFormat, ImportEvent, ImportOptions, SessionId, Store};

use super::Context;
use crate::args::{Export, Format, Import};
use crate::failure::{Failure, Result};
use crate::output::{count, unless_closed};

pub fn import(context: &mut Context, Import { files, user }: Import) -> Result {
    // A wrong name is found before anything is written.
    let sizes = files.iter().map(|file| size_of_source(file)).collect::<Result<Vec<_>>>()?;
    let (store, options, out) = (context.writer()?, ImportOptions { user }, &mut context.out);
    let progress = out.start_progress("Importing", sizes.into_iter().sum());
    let (mut chats, mut messages, mut duplicates, mut printed) = (0, 0, 0, Ok(()));
    for file in &files {
        let (name, source): (_, Box<dyn Read>) = match file.to_str() {
            Some("-") => ("stdin".into(), Box::new(io::stdin())),
            _ => (
                file.to_string_lossy(),
                Box::new(File::open(file).map_err(|cause| Failure::of_steps(Error::io(file, cause)))?),
            ),
        };
        let imported = store.import(&name, progress.wrap_read(source), &options, |event| match event {
            ImportEvent::Skipped(damage) => out.warn(damage),
            ImportEvent::Stored(chat) => {
                *(if chat.duplicate { &mut duplicates } else { &mut chats }) += 1;
                messages += if chat.duplicate { 0 } else { chat.messages as u64 };
                if out.is_json && printed.is_ok() {
                    printed = out.json(&chat);
                }
            }
        });
        imported.map_err(Failure::of_steps)?;
    }
    out.end_progress();
    unless_closed(printed)?;
    if out.is_json {
        return Ok(());
    }
    let known = if duplicates > 0 {
        format!("; {} had been imported before", count(duplicates, "chat"))
    } else {
        String::new()
    };
    out.line(format_args!("Imported {} with {}{known}.", count(chats, "chat"), count(messages, "message")))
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
    };
    args.ids.iter().try_for_each(|id| store.messages(id).last_seq().map(drop))?;
    let ids = if args.all { oldest_first(&store)? } else { args.ids.iter().map(Into::into).collect() };
    for id in ids {
        // Deleted since it was listed, or unreadable: the others are still exported.
        if let Err(error) = store.messages(&id).last_seq() {
            out.warn(error);
            continue;
        }
        out.data(|out| store.export(&id, format, out))?.into_iter().for_each(|damage| out.warn(damage));
    }
    Ok(())
}

fn oldest_first(store: &Store) -> Result<Vec<SessionId>> {
    let headers = store.conversations().headers().fetch()?;
    let mut chats: Vec<_> = headers.iter().map(|header| (header.created_at, header.id.clone())).collect();
    chats.sort();
    Ok(chats.into_iter().map(|(_, id)| id).collect())
}
