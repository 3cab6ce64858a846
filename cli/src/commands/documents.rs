//! `list`, `get`, `put` and `delete`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use console::Style;
use indicatif::HumanBytes;
use serde_json::json;
use sheafdb::{Error, Json, Object, Store, Upload, WorkspaceScope, limits};

use super::Context;
use crate::failure::{Failure, Result};
use crate::output::{Output, harmless};
use crate::table::{Column, Table};

const PAGE: usize = 500;

#[derive(Args)]
pub struct Kind {
    /// agent, llm-config, workflow, workflow-run, upload, session, conversation, working-memory, todos,
    /// summary:CHAT, trace:CHAT, vector-template, vector-store, collection:NAME, log:NAME or file
    kind: String,
    /// For `file`: this user's workspace
    #[arg(long, value_name = "U")]
    user: Option<String>,
    /// For `file`: the user's workspace with this agent
    #[arg(long, value_name = "A", requires = "user")]
    agent: Option<String>,
    /// For `file`: this session's workspace
    #[arg(long, value_name = "ID", conflicts_with = "user")]
    session: Option<String>,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    kind: Kind,
    /// Its id; for `working-memory` and `todos` the chat's, and for `file` its path
    id: String,
}

impl Kind {
    /// The workspace, if the kind is `file`. Called first, so that a wrong kind creates no store.
    fn workspace(&self) -> Result<Option<WorkspaceScope>> {
        let scope = match (self.user.clone(), self.agent.clone()) {
            (Some(user), Some(agent)) => Some(WorkspaceScope::UserAndAgent(user, agent)),
            (Some(user), None) => Some(WorkspaceScope::User(user)),
            (None, _) => self.session.as_ref().map(|id| WorkspaceScope::Session(id.into())),
        };
        match (matches!(&*self.kind, "file" | "files"), scope) {
            (true, None) => Err(Failure::Usage("say whose files, with --user or --session")),
            (false, Some(_)) => Err(Failure::Usage("--user, --agent and --session go with the kind `file`")),
            (false, None) => Ok(Store::memory().kind(&self.kind).map(|_| None)?),
            (true, scope) => Ok(scope),
        }
    }

    fn require_upload(&self) -> Result {
        match &*self.kind {
            "upload" | "uploads" => Ok(()),
            _ => Err(Failure::Usage("--content goes with the kind `upload`")),
        }
    }
}

impl Target {
    fn absent(&self) -> Failure {
        Failure::Input(format!("{} {:?} does not exist", self.kind.kind, self.id))
    }
}

pub fn list(context: &mut Context, kind: &Kind, limit: Option<usize>) -> Result {
    let (scope, store, out) = (kind.workspace()?, context.reader()?, &mut context.out);
    let mut left = limit.unwrap_or(usize::MAX);
    if let Some(scope) = scope {
        return store.workspace(scope).list("").limit(left).fetch()?.iter().try_for_each(|file| {
            out.either(file, format_args!("{:>11}  {}", HumanBytes(file.size).to_string(), file.path))
        });
    }
    let (documents, mut after) = (store.kind(&kind.kind)?, None);
    let mut table = Table::new(&[("ID", Column::Id), ("NAME", Column::Text), ("CREATED", Column::Id)]);
    while left > 0 {
        let page = documents.list(after, left.min(PAGE))?;
        page.damage.iter().for_each(|damage| out.warn(damage));
        for document in &page {
            if out.is_json { out.json(document)? } else { add_row(&mut table, &document.parse()?) }
        }
        (left, after) = (if page.next.is_some() { left - page.len() } else { 0 }, page.next);
    }
    if table.is_empty() { out.remark("None.") } else { table.print(out) }
}

fn add_row(table: &mut Table, document: &Object) {
    let first_of = |fields: &[&str]| {
        let value = fields.iter().filter_map(|&field| document.get(field)).find(|value| !value.is_null());
        value.map_or("-".into(), |value| value.parse().unwrap_or_else(|_| value.to_string()))
    };
    let name = first_of(&["name", "title", "topic", "text", "workflow", "model", "turn", "value"]);
    let created: String =
        first_of(&["created_at", "started_at"]).replace('T', " ").chars().take(16).collect();
    table.row(Style::new(), &[&first_of(&["id", "number"]), &name, &created]);
}

pub fn get(context: &mut Context, target: &Target, wants_content: bool) -> Result {
    let Target { kind, id } = target;
    wants_content.then(|| kind.require_upload()).transpose()?;
    let (scope, store) = (kind.workspace()?, context.reader()?);
    let mut content = match scope {
        Some(scope) => store.workspace(scope).open(id)?.ok_or_else(|| target.absent())?,
        None if wants_content => store.uploads().open(id)?,
        None => {
            return print(
                &mut context.out,
                &store.kind(&kind.kind)?.get(id)?.ok_or_else(|| target.absent())?,
            );
        }
    };
    context.out.data(|out| io::copy(&mut content, out).map(drop).map_err(|cause| Error::io(id, cause)))
}

pub fn put(context: &mut Context, Target { kind, id }: &Target, content: Option<PathBuf>) -> Result {
    if let Some(file) = content {
        return kind
            .require_upload()
            .and_then(|()| kind.workspace())
            .and_then(|_| upload(context, id, &file));
    }
    if let Some(scope) = kind.workspace()? {
        let file = context.writer()?.workspace(scope).write(id, io::stdin().lock())?;
        return context.out.either(&file, format_args!("Wrote {} ({})", file.path, HumanBytes(file.size)));
    }
    let mut json = Vec::new();
    let mut input = io::stdin().take(limits::VALUE_BYTES as u64 + 1);
    input.read_to_end(&mut json).map_err(|cause| Error::io("stdin", cause))?;
    let stored = context.writer()?.kind(&kind.kind)?.put(id, &json)?;
    print(&mut context.out, &stored)
}

fn upload(context: &mut Context, id: &str, file: &Path) -> Result {
    let size = super::transfer::size_of_source(file)?;
    let (name, content): (_, Box<dyn Read>) = match file.to_str() {
        Some("-") => (id.into(), Box::new(io::stdin())),
        _ => (
            file.file_name().unwrap_or_default().to_string_lossy(),
            Box::new(File::open(file).map_err(|cause| Error::io(file, cause))?),
        ),
    };
    let (store, progress) = (context.writer()?, context.out.start_progress("Uploading", size));
    let upload =
        store.uploads().add(Upload { id: id.into(), ..Upload::named(name) }, progress.wrap_read(content))?;
    context.out.end_progress();
    print(&mut context.out, &Json::new(&upload)?)
}

pub fn delete(context: &mut Context, target: &Target) -> Result {
    let Target { kind, id } = target;
    let (scope, store) = (kind.workspace()?, context.writer()?);
    let was_there = match scope {
        // To the library this is the whole workspace, but here it is more likely an unset variable.
        Some(_) if id.is_empty() => return Err(Failure::Usage("the path is empty")),
        Some(scope) => store.workspace(scope).delete(id)? > 0,
        None => store.kind(&kind.kind)?.delete(id)?,
    };
    if !was_there {
        return Err(target.absent());
    }
    context.out.either(&json!({ "id": id }), format_args!("Deleted {id}"))
}

/// For people, a field to a line. It is still JSON, which `put` takes back.
fn print(out: &mut Output, document: &Json) -> Result {
    match document.parse::<Object>() {
        Ok(fields) if !out.is_json => {
            out.line(harmless(&serde_json::to_string_pretty(&fields).map_err(io::Error::from)?))
        }
        _ => out.json(document),
    }
}
