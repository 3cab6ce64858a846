//! Seeded operations on every port. Ids come from a small pool, so that they collide, and many are refused.

use fastrand::Rng;
use serde_json::json;
use sheafdb::*;

const IDS: [&str; 4] = ["a", "b", "A/é", "c\0"];
const PATHS: [&str; 6] = ["x", "x/y", "x/y/z", "x.y", "é/Y", "../x"];

/// Commits one to three writes as a batch, and describes the outcome.
pub fn write(store: &Store, random: &mut Rng) -> String {
    let mut batch = store.batch();
    let outcomes: Vec<_> =
        (0..[1, 1, 1, 2, 3][random.usize(..5)]).map(|_| queue(&mut batch, random)).collect();
    format!("{:?}", batch.commit().map(|()| Vec::from_iter(outcomes.into_iter().map(|outcome| outcome()))))
}

fn queue(batch: &mut Batch, random: &mut Rng) -> Box<dyn FnOnce() -> String> {
    fn shown<T: std::fmt::Debug + 'static>(pending: Pending<T>) -> Box<dyn FnOnce() -> String> {
        Box::new(|| format!("{:?}", pending.take()))
    }
    let ([id, other], path) = ([(); 2].map(|()| IDS[random.usize(..4)]), PATHS[random.usize(..6)]);
    let (from, text) = (random.u64(..8), format!("text {}", random.u16(..)));
    let (seqs, scope) = (from..=from + random.u64(..3), scope(id, random.bool()));
    let message = match random.u8(..40) {
        0 => NewMessage::user(text.repeat(20_000)),
        1..10 => NewMessage::new(json!({"role": "assistant", "tool_calls": [{"id": other, "name": "find"}]})),
        10..20 => NewMessage::new(json!({"role": "tool", "tool_call_id": other, "content": text})),
        _ => NewMessage::user(&text).external_id(from.to_string()),
    };
    let (content, own) = (text.as_bytes(), "own");
    match random.u8(..48) {
        0..5 => shown(batch.sessions().get_or_create(NewSession::for_user(other).id(id))),
        5 => shown(batch.sessions().create(NewSession::new().id(id).parent(other))),
        6 => shown(
            batch
                .sessions()
                .update(id, |session| (session.title, session.pinned) = (Some(text), !session.pinned)),
        ),
        7 => shown(batch.sessions().fork_as(id, Some(from), other)),
        8 if random.bool() => shown(batch.sessions().delete(id)),
        8 => shown(batch.conversations().save(Conversation {
            id: id.into(),
            topic: Some(text),
            ..Default::default()
        })),
        9..17 => shown(batch.messages(id).append(message)),
        17 => shown(
            batch
                .messages(id)
                .append_with(message, [NewAttachment::new("f", "text/plain", other.as_bytes())]),
        ),
        18 => {
            shown(batch.messages(id).amend(from, Amendment { compressed: Some(text), ..Default::default() }))
        }
        19 => shown(batch.messages(id).retract(seqs)),
        20 => shown(batch.messages(id).restore(seqs)),
        21 => shown(batch.messages(id).purge(seqs)),
        22 | 23 => shown(batch.messages(id).draft(other).push(text)),
        24 if random.bool() => shown(batch.messages(id).draft(other).finish()),
        24 => shown(batch.messages(id).draft(other).discard()),
        25 => shown(batch.summaries(id).save(Summary::new(seqs, text))),
        26 => shown(batch.summaries(id).delete(from)),
        27 => shown(batch.working_memory(id).update(move |memory| memory.entries.push(text.as_str().into()))),
        28 => shown(batch.todos(id).update(|todos| todos.items.push(text.into()))),
        29..32 => shown(batch.traces(id).record(Trace::new(&*text, "").id(from.to_string()).tokens(from, 1))),
        32 => shown(batch.traces(id).delete(from.to_string())),
        33 => shown(batch.agents().save(Agent { id: id.into(), ..Agent::named(other.to_uppercase()) })),
        34 => shown(batch.llm_configs().save(LlmConfig {
            id: id.into(),
            api_key: Some(text.into()),
            ..Default::default()
        })),
        35 | 36 => shown(batch.workspace(scope).write(path, content)),
        37 => shown(batch.workspace(scope).delete(path)),
        38 => shown(batch.uploads().add(Upload { id: id.into(), ..Default::default() }, content)),
        39 => shown(batch.workflows().save(Workflow {
            id: id.into(),
            steps: other.into(),
            ..Default::default()
        })),
        40 => shown(batch.workflow_runs().save(WorkflowRun {
            id: id.into(),
            workflow: other.into(),
            ..Default::default()
        })),
        41 => shown(batch.workflow_runs().resume(id)),
        42 => shown(batch.collection::<String>(own).save((id, text))),
        43 | 44 => shown(batch.collection::<String>(own).log(id).append_keyed(from.to_string(), text)),
        45 => shown(
            batch
                .collection::<String>(own)
                .log(id)
                .rewrite(move |entries| entries.retain(|entry| entry.seq < from)),
        ),
        _ => shown(match from {
            0 => batch.agents().delete(id),
            1 => batch.llm_configs().delete(id),
            2 => batch.uploads().delete(id),
            3 => batch.workflows().delete(id),
            4 => batch.workflow_runs().delete(id),
            5 => batch.working_memory(id).delete(),
            6 => batch.collection::<String>(own).delete(id),
            _ => batch.collection::<String>(own).logs().delete(id),
        }),
    }
}

/// Reads from some port, and describes the outcome.
pub fn read(store: &Store, random: &mut Rng) -> String {
    let (id, count, path) = (IDS[random.usize(..4)], random.u64(..6), PATHS[random.usize(..6)]);
    let (messages, files) = (store.messages(id), store.workspace(scope(id, random.bool())));
    let (traces, own) = (store.traces(id), store.collection::<String>("own"));
    let outcome: &dyn std::fmt::Debug = match random.u8(..10) {
        0 => &(
            store.sessions().headers().limit(count as usize).fetch(),
            store.conversations().headers().fetch(),
        ),
        1 => &(store.sessions().list().user(id).fetch(), store.sessions().list().children_of(id).fetch()),
        2 => &(messages.range(count..), messages.last(count as usize), messages.retracted()),
        3 => &(
            messages.window(Budget::Messages(count)),
            messages.pending_tool_calls(),
            messages.drafts().fetch(),
        ),
        4 => &(
            store.summaries(id).context(),
            store.working_memory(id).get_with_revision(),
            store.todos(id).get(),
        ),
        5 => &(traces.headers().fetch(), traces.get(count.to_string()), traces.tokens()),
        6 => {
            &(files.list(path).fetch(), files.read(path), files.total_size(), store.uploads().list().fetch())
        }
        7 => &(
            store.agents().by_name(id),
            store.llm_configs().list().fetch(),
            store.workflow_runs().list().workflow(id).fetch(),
        ),
        8 => &(own.list().prefix(id).fetch(), own.log(id).list().fetch(), own.logs().list().fetch()),
        _ => &(store.stats(), messages.get_by_external_id(&count.to_string())),
    };
    format!("{outcome:?}")
}

fn scope(id: &str, is_session: bool) -> WorkspaceScope {
    if is_session { WorkspaceScope::Session(id.into()) } else { WorkspaceScope::user(id) }
}
