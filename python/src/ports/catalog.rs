//! The ports that are not a chat's.

use serde::Serialize;
use sheafdb::{
    Agents, Items, Json, LlmConfig, LlmConfigs, LogEntry, Page, Result, Timestamp, Upload, Uploads,
    WorkflowRunStatus, WorkflowRuns, Workspace, WorkspaceScope,
};

use super::documents;
use crate::call::{Answer, Call, Paging, Writer, invalid, value};

pub fn agents(port: Agents, call: &mut Call) -> Result<Answer> {
    methods!(call {
        by_name(name: String) => value(port.by_name(&name)),
        _ => documents::call(port, call),
    })
}

pub fn llm_configs(port: LlmConfigs, call: &mut Call) -> Result<Answer> {
    methods!(call {
        by_name(name: String) => value(port.by_name(&name)),
        resolve(name: String) => value(port.resolve(&name)),
        // By name, since a key that a person typed into the file reaches Python masked.
        reveal(name: String) => {
            let config: LlmConfig = port.resolve(&name)?;
            value(Ok(port.reveal(&config)?.as_ref().map(|key| key.as_str())))
        },
        rotate_keys() => value(port.rotate_keys()),
        _ => documents::call(port, call),
    })
}

pub fn scope(call: &mut Call) -> Result<WorkspaceScope> {
    match call.argument::<[Option<String>; 3]>("workspace")? {
        [Some(user), None, None] => Ok(WorkspaceScope::user(user)),
        [Some(user), Some(agent), None] => Ok(WorkspaceScope::user_and_agent(user, agent)),
        [None, None, Some(session)] => Ok(WorkspaceScope::Session(session.into())),
        _ => Err(invalid("a workspace is a user's, a user's with an agent, or a session's")),
    }
}

pub fn workspace(port: Workspace, call: &mut Call) -> Result<Answer> {
    methods!(call {
        open(path: String) => port.open(&path)?.map_or_else(|| value(Ok(())), |file| Ok(Answer::Content(file))),
        size(path: String) => value(port.size(&path)),
        total_size() => value(port.total_size()),
        list(paging: Paging, directory: String) => fetch!(port.list(&directory), paging),
        _ => write_workspace(port, call),
    })
}

pub fn write_workspace<S: Writer>(port: Workspace<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        write(path: String) => S::answer(port.write(&path, call.content()?)),
        delete(path: String) => S::answer(port.delete(&path)),
    })
}

pub fn uploads(port: Uploads, call: &mut Call) -> Result<Answer> {
    methods!(call {
        open(id: String) => port.open(id).map(Answer::Content),
        _ => documents::read(&port, call).transpose().unwrap_or_else(|| write_uploads(port, call)),
    })
}

pub fn write_uploads<S: Writer>(port: Uploads<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        add(upload: Upload) => S::answer(port.add(upload, call.content()?)),
        _ => documents::write(port, call),
    })
}

pub fn runs(port: WorkflowRuns, call: &mut Call) -> Result<Answer> {
    methods!(call {
        list(paging: Paging, workflow: Option<String>, status: Option<WorkflowRunStatus>) => {
            let query = workflow.into_iter().fold(port.list(), |query, workflow| query.workflow(workflow));
            fetch!(status.into_iter().fold(query, |query, status| query.status(status)), paging)
        },
        _ => documents::read(&port, call).transpose().unwrap_or_else(|| write_runs(port, call)),
    })
}

pub fn write_runs<S: Writer>(port: WorkflowRuns<S>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        resume(id: String) => S::answer(port.resume(id)),
        _ => documents::write(port, call),
    })
}

pub fn items(port: Items<Json>, call: &mut Call) -> Result<Answer> {
    methods!(call {
        list(paging: Paging, prefix: String) => fetch!(port.list().prefix(&prefix), paging),
        logs(paging: Paging, prefix: String) => fetch!(port.logs().list().prefix(&prefix), paging),
        _ => documents::call(port, call),
    })
}

#[derive(Serialize)]
struct Entry {
    seq: u64,
    key: Option<String>,
    at: Timestamp,
    value: Json,
}

impl From<LogEntry<Json>> for Entry {
    fn from(LogEntry { seq, key, at, value }: LogEntry<Json>) -> Self {
        Self { seq, key, at, value }
    }
}

pub fn log(port: Items<Json>, call: &mut Call) -> Result<Answer> {
    let entries = |Page { items, next, damage, .. }: Page<LogEntry<Json>>| {
        (items.into_iter().map(Entry::from).collect::<Vec<_>>(), next.map(|next| next.to_string()), damage)
    };
    let log: String = call.argument("log")?;
    methods!(call {
        list(paging: Paging) => {
            value(port.log(log).list().limit(paging.limit()).after(paging.after()?).fetch().map(entries))
        },
        last(count: usize) => value(port.log(log).last(count).map(entries)),
        get(key: String) => value(Ok(port.log(log).get(&key)?.map(Entry::from))),
        _ => write_log(port, log, call),
    })
}

pub fn write_log<S: Writer>(port: Items<Json, S>, log: String, call: &mut Call) -> Result<Answer> {
    methods!(call {
        append(value: Json, key: Option<String>) => match key {
            Some(key) => S::shaped(port.log(log).append_keyed(key, value), |(entry, _)| Entry::from(entry)),
            None => S::shaped(port.log(log).append(value), Entry::from),
        },
        delete() => S::answer(port.logs().delete(log)),
    })
}
