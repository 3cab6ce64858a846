//! `new`, `ls`, `fork`, `rm` and `watch`.

use console::Style;
use serde_json::json;
use sheafdb::{ChangeKind, Error, Session, SessionHeader, Store, Timestamp};

use super::{Context, perspectives};
use crate::args::{Ls, New};
use crate::failure::Result;
use crate::output::{Output, count};
use crate::table::{Column, Table};

const DEFAULT_LIMIT: usize = 50;

pub fn new(context: &mut Context, New { id, user, title, parent }: New) -> Result {
    let session = Session {
        id: id.map(Into::into).unwrap_or_default(),
        user,
        title,
        parent: parent.map(Into::into),
        ..Session::default()
    };
    let session = context.writer()?.sessions().create(session)?;
    context.out.either(&session, &session.id)
}

pub fn fork(context: &mut Context, id: &str, at: Option<u64>) -> Result {
    let session = context.writer()?.sessions().fork(id, at)?;
    context.out.either(&session, &session.id)
}

pub fn rm(context: &mut Context, ids: &[String]) -> Result {
    let store = context.writer()?;
    let mut batch = store.batch();
    for id in ids {
        // One wrong id deletes nothing. A chat that cannot be read can still be deleted.
        if let Err(error @ (Error::NotFound { .. } | Error::Invalid(_) | Error::TooLarge { .. })) =
            store.messages(id).last_seq()
        {
            return Err(error.into());
        }
        batch.conversations().delete(id);
    }
    batch.commit()?;
    ids.iter().try_for_each(|id| context.out.either(&json!({ "id": id }), format_args!("Deleted {id}")))
}

pub fn ls(store: &Store, out: &mut Output, args: &Ls) -> Result {
    let limit = if args.all { usize::MAX } else { args.limit.unwrap_or(DEFAULT_LIMIT) };
    let page = match (&args.agent, &args.user) {
        (Some(agent), _) => {
            perspectives::existing(store, agent)?.conversations().headers().limit(limit).fetch()
        }
        (None, Some(user)) => store.sessions().headers().user(user).limit(limit).fetch(),
        (None, None) => store.sessions().headers().limit(limit).fetch(),
    }?;
    page.iter().filter_map(|header| header.problem.as_ref()).for_each(|problem| out.warn(problem));
    if out.is_json {
        return page.iter().try_for_each(|header| out.json(header));
    }
    if page.is_empty() && limit > 0 {
        return out.remark("No sessions.");
    }
    let mut table = Table::new(&[
        ("ID", Column::Id),
        ("TITLE", Column::Text),
        ("USER", Column::Text),
        ("MESSAGES", Column::Number),
        ("ACTIVE", Column::Id),
    ]);
    for header in &page {
        let style = match **header {
            SessionHeader { damaged: true, .. } => Style::new().red(),
            SessionHeader { pinned: true, .. } => Style::new().bold(),
            _ => Style::new(),
        };
        let (user, messages) = (header.user.as_deref().unwrap_or("-"), header.message_count.to_string());
        table.row(style, &[header.id.as_str(), &label(header), user, &messages, &age(header.updated_at)]);
    }
    table.print(out)?;
    if page.next.is_some() { out.remark("There are more; see --limit and --all.") } else { Ok(()) }
}

pub fn watch(context: &mut Context) -> Result {
    let changes = context.reader_with(Store::options().watch(true))?.subscribe()?;
    let out = &mut context.out;
    out.remark("Watching for changes; Ctrl-C stops.")?;
    out.flush()?;
    for change in changes {
        let change = change?;
        let verb = match change.change {
            ChangeKind::Added => "added  ",
            ChangeKind::Updated => "updated",
            ChangeKind::Removed => "removed",
        };
        let detail = change
            .header
            .as_ref()
            .map(|header| format!("  {} ({})", label(header), count(header.message_count, "message")));
        out.either(&change, format_args!("{verb}  {}{}", change.id, detail.unwrap_or_default()))?;
        out.flush()?;
    }
    Ok(())
}

fn label(header: &SessionHeader) -> String {
    let marks =
        [(header.damaged, "[damaged] "), (header.pinned, "[pinned] "), (header.archived, "[archived] ")];
    let title = header.title.as_deref().or(header.preview.as_deref()).unwrap_or("(untitled)");
    marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| *mark).chain([title]).collect()
}

pub(super) fn age(time: Timestamp) -> String {
    match Timestamp::now().as_second() - time.as_second() {
        _ if time == Timestamp::UNIX_EPOCH => "-".into(),
        -60..60 => "just now".into(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..86_400 => format!("{} h ago", seconds / 3600),
        _ => time.strftime("%Y-%m-%d").to_string(),
    }
}
