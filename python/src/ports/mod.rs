//! Leads a call to its port. A port's `write` serves stores and batches; its `call` adds what only a store can do.

mod catalog;
mod chats;
mod documents;
mod perspectives;
mod search;
mod whole_store;

use sheafdb::{Batch, Json, Result, SessionId, Store};

use crate::adapters;
use crate::call::{Answer, Call};

pub fn in_store(store: &Store, call: &mut Call) -> Result<Answer> {
    match call.port {
        "store" => whole_store::call(store, call),
        "agents" => catalog::agents(store.agents(), call),
        "sessions" => chats::sessions(store.sessions(), call),
        "conversations" => documents::call(store.conversations(), call),
        "messages" => chats::messages(store.messages(messages_of(store, call)?), call),
        "working_memory" => documents::part(store.working_memory(chat(call)?), call),
        "todos" => documents::part(store.todos(chat(call)?), call),
        "summaries" => chats::summaries(store.summaries(chat(call)?), call),
        "traces" => chats::traces(store.traces(chat(call)?), call),
        "llm_configs" => catalog::llm_configs(store.llm_configs(), call),
        "workspace" => catalog::workspace(store.workspace(catalog::scope(call)?), call),
        "uploads" => catalog::uploads(store.uploads(), call),
        "workflows" => documents::call(store.workflows(), call),
        "workflow_runs" => catalog::runs(store.workflow_runs(), call),
        "collection" => catalog::items(store.collection::<Json>(name(call)?), call),
        "log" => catalog::log(store.collection::<Json>(name(call)?), call),
        "vector_templates" => documents::call(store.vector_templates(), call),
        "vector_stores" => search::stores(store.vector_stores(), call),
        "vectors" => search::vectors(store.vectors(name(call)?), call),
        "perspective" => perspectives::call(&store.perspective(&name(call)?)?, call),
        _ => adapters::call(store, call),
    }
}

pub fn in_batch(store: &Store, batch: &mut Batch, call: &mut Call) -> Result<Answer> {
    match call.port {
        "agents" => documents::write(batch.agents(), call),
        "sessions" => chats::write_sessions(batch.sessions(), call),
        "conversations" => documents::write(batch.conversations(), call),
        "messages" => chats::write_messages(batch.messages(messages_of(store, call)?), call),
        "working_memory" => documents::write_part(batch.working_memory(chat(call)?), call),
        "todos" => documents::write_part(batch.todos(chat(call)?), call),
        "summaries" => chats::write_summaries(batch.summaries(chat(call)?), call),
        "traces" => chats::write_traces(batch.traces(chat(call)?), call),
        "llm_configs" => documents::write(batch.llm_configs(), call),
        "workspace" => catalog::write_workspace(batch.workspace(catalog::scope(call)?), call),
        "uploads" => catalog::write_uploads(batch.uploads(), call),
        "workflows" => documents::write(batch.workflows(), call),
        "workflow_runs" => catalog::write_runs(batch.workflow_runs(), call),
        "collection" => documents::write(batch.collection::<Json>(name(call)?), call),
        "log" => catalog::write_log(batch.collection::<Json>(name(call)?), name(call)?, call),
        "vector_templates" => documents::write(batch.vector_templates(), call),
        "vector_stores" => search::write_stores(batch.vector_stores(), call),
        "vectors" => search::write_vectors(batch.vectors(name(call)?), call),
        "perspective" => perspectives::write(&batch.perspective(&name(call)?)?, call),
        _ => Err(call.unknown()),
    }
}

fn chat(call: &mut Call) -> Result<SessionId> {
    call.argument::<String>("chat").map(Into::into)
}

fn messages_of(store: &Store, call: &mut Call) -> Result<SessionId> {
    let chat = chat(call)?;
    if call.method == "purge" {
        adapters::refuse_purge_of_thread(store, &chat).map(|()| chat)
    } else {
        Ok(chat)
    }
}

fn name(call: &mut Call) -> Result<String> {
    call.argument("name")
}
