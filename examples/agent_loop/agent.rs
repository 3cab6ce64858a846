//! The loop. It keeps nothing of its own: each step is decided from the store, so starting is resuming.

use serde_json::json;
use sheafdb::*;

use super::model::{self, Reply};

/// The id of the one chat.
pub const CHAT: &str = "trip";
const QUESTIONS: [&str; 3] = ["Find me a train to Lyon", "Find me a train to Turin", "Where do we stand?"];
/// A longer context is compacted.
const MOST_MESSAGES: usize = 6;

/// Works through the questions, and tells `report` of each step once it is stored.
pub fn converse(store: &Store, report: impl Fn(&str)) -> Result<()> {
    let mut start = store.batch();
    start.sessions().get_or_create(NewSession::for_user("ada").id(CHAT).agent("guide"));
    start.todos(CHAT).get_or_create(TodoList::from_iter(QUESTIONS));
    start.commit()?;
    for (index, todo) in store.todos(CHAT).get()?.unwrap_or_default().items.iter().enumerate() {
        if todo.status != TodoStatus::Completed {
            take_turn(store, index, &todo.text, &report)?;
        }
    }
    Ok(())
}

fn take_turn(store: &Store, index: usize, question: &str, report: &impl Fn(&str)) -> Result<()> {
    let (messages, turn) = (store.messages(CHAT), format!("turn-{index}"));
    let asked = messages.append(NewMessage::user(question).turn(&turn).external_id(&turn))?;
    report(&format!("{}: {question}", if asked.duplicate { "resumes" } else { "is asked" }));
    compact(store, asked.message.seq - 1, report)?;
    let draft = messages.draft(format!("{turn}-reply"));
    loop {
        for PendingCall { call, .. } in messages.pending_tool_calls()? {
            let result = json!({"role": "tool", "tool_call_id": call.id, "content": model::run_tool(&call)});
            messages.append(NewMessage::new(result).turn(&turn))?;
            report(&format!("ran {}({})", call.name, call.arguments));
        }
        let (context, so_far) = (store.summaries(CHAT).context()?, draft.get()?.map(|draft| draft.text));
        let prompt = Vec::from_iter(context.messages.iter().map(|message| message.body.clone()));
        let trace = |response: Json| Ok::<_, Error>(Trace::new(Json::new(&prompt)?, response).turn(&turn));
        let mut batch = store.batch();
        match model::respond(&context, &so_far.unwrap_or_default()) {
            Reply::Call(body) => {
                batch.traces(CHAT).record(trace(body.clone())?);
                batch.messages(CHAT).append(NewMessage::new(body).turn(&turn));
                batch.commit()?;
                report("calls a tool");
            }
            Reply::Text(chunks) => {
                for chunk in chunks {
                    draft.push(&chunk)?;
                    report(&format!("streams {chunk:?}"));
                }
                // The end of the turn is one commit and one flush.
                batch
                    .traces(CHAT)
                    .record(trace(draft.get()?.map(|draft| draft.text).as_deref().unwrap_or("").into())?);
                batch.messages(CHAT).draft(format!("{turn}-reply")).finish();
                let memory = WorkingMemory { turn: Some(turn), entries: prompt, ..Default::default() };
                batch.working_memory(CHAT).save(memory);
                batch.todos(CHAT).update(move |todos| todos.items[index].status = TodoStatus::Completed);
                let status = if index + 1 == QUESTIONS.len() {
                    SessionStatus::Completed
                } else {
                    SessionStatus::Active
                };
                batch.sessions().update(CHAT, |session| session.status = status);
                return batch.commit();
            }
        }
    }
}

/// Replaces the messages up to `through` with a summary, in the context only: the log keeps them.
fn compact(store: &Store, through: u64, report: &impl Fn(&str)) -> Result<()> {
    let mut context = store.summaries(CHAT).context()?;
    context.messages.retain(|message| message.seq <= through);
    if context.messages.len() > MOST_MESSAGES {
        store.summaries(CHAT).save(Summary::new(1..=through, model::summarize(&context)))?;
        report(&format!("compacts messages 1 to {through}"));
    }
    Ok(())
}
