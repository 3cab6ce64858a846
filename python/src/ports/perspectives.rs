//! An agent's perspective.

use sheafdb::graph::*;
use sheafdb::{Json, Object, Result, Timestamp};

use super::documents;
use super::search::narrowed;
use crate::call::{Answer, Call, Paging, Writer, page, value};
use crate::handles::seconds;

pub fn call(own: &Perspective, call: &mut Call) -> Result<Answer> {
    let kind = call.argument::<String>("part")?;
    let read = match &*kind {
        "conversations" => methods!(call {
            headers(paging: Paging) => fetch!(own.conversations().headers(), paging).map(Some),
            members(id: String) => value(own.conversations().members(id)).map(Some),
            participants(paging: Paging, id: String) => fetch!(own.conversations().participants(id), paging).map(Some),
            _ => documents::read(&own.conversations(), call),
        }),
        "messages" => {
            let id: String = call.argument("conversation")?;
            super::chats::read_messages(&own.messages(&id), |after| own.follow(&id, after), call)
        }
        "identities" => documents::read(&own.identities(), call),
        "actors" => documents::read(&own.actors(), call),
        "connectors" => documents::read(&own.connectors(), call),
        "runs" => methods!(call {
            steps(paging: Paging, id: String) => fetch!(own.runs().steps(id), paging).map(Some),
            effects(paging: Paging, id: String) => fetch!(own.runs().effects(id), paging).map(Some),
            _ => documents::read(&own.runs(), call),
        }),
        "context" => context(&own.context(call.argument::<String>("conversation")?), call).map(Some),
        _ => read_other(own, call),
    };
    read.transpose().unwrap_or_else(|| write_to(own, &kind, call))
}

fn read_other(own: &Perspective, call: &mut Call) -> Result<Option<Answer>> {
    let (intake, memories) = (own.intake(), own.memories());
    let answer = methods!(call {
        recover() => value(own.recover()),
        search_unfiltered(text: String) => page(narrowed(own.search_unfiltered(&text), call)?.fetch()),
        claim(worker: Worker, timeout: f64) => value(intake.wait_to_claim(&worker, seconds(timeout)?)),
        queues(paging: Paging) => fetch!(intake.queues(), paging),
        items(paging: Paging, conversation: String) => fetch!(intake.items(conversation), paging),
        dead_letters(paging: Paging) => fetch!(intake.dead_letters(), paging),
        prune(before: Timestamp) => value(intake.prune(&Pruning::before(before))),
        get(id: String) => value(memories.get(id)),
        list(paging: Paging) => fetch!(memories.list(), paging),
        revisions(paging: Paging, id: String) => fetch!(memories.revisions(id), paging),
        _ => return Ok(None),
    });
    answer.map(Some)
}

fn context(context: &Context, call: &mut Call) -> Result<Answer> {
    methods!(call {
        memories(paging: Paging) => fetch!(context.memories(), paging),
        recall(source: Source) => value(context.recall(source)),
        search(text: String) => page(narrowed(context.search(&text), call)?.fetch()),
    })
}

pub fn write<S: Writer>(own: &Perspective<S>, call: &mut Call) -> Result<Answer> {
    write_to(own, &call.argument::<String>("part")?, call)
}

fn write_to<S: Writer>(own: &Perspective<S>, part: &str, call: &mut Call) -> Result<Answer> {
    let (intake, runs, memories) = (own.intake(), own.runs(), own.memories());
    match part {
        "conversations" => methods!(call {
            upsert(connector: String, place: Place) => S::answer(own.conversations().upsert(&connector, place)),
            delete(id: String) => S::answer(own.conversations().delete(id)),
            erase_message(message: MessageRef) => S::answer(own.conversations().erase_message(message)),
        }),
        "identities" => methods!(call {
            upsert(connector: String, sender: Sender) => S::answer(own.identities().upsert(&connector, sender)),
            link(identity: String, actor: String) => S::answer(own.identities().link(identity, actor)),
        }),
        "actors" => methods!(call {
            annotate(id: String, metadata: Object) => S::answer(own.actors().annotate(id, metadata)),
        }),
        "connectors" => methods!(call {
            annotate(id: String, metadata: Object) => S::answer(own.connectors().annotate(id, metadata)),
        }),
        "intake" => methods!(call {
            enqueue(event: NewEvent) => S::answer(intake.enqueue(event)),
            enqueue_observation(seen: Observation) => S::answer(intake.enqueue(NewEvent::of(&seen)?)),
            renew(claim: Claim) => S::answer(intake.renew(&claim)),
            complete(claim: Claim) => S::answer(intake.complete(&claim)),
            fail(claim: Claim, error: String) => S::answer(intake.fail(&claim, error)),
            requeue(conversation: String, seq: u64) => S::answer(intake.requeue(conversation, seq)),
            dismiss(conversation: String, seq: u64) => S::answer(intake.dismiss(conversation, seq)),
        }),
        "runs" => methods!(call {
            start(run: NewRun, worker: Worker) => S::answer(runs.start(run, &worker)),
            resume(id: String, worker: Worker) => S::answer(runs.resume(id, &worker)),
            renew(lease: RunLease) => S::answer(runs.renew(&lease)),
            release(lease: RunLease) => S::answer(runs.release(&lease)),
            record_model_call(lease: RunLease, model: String, tokens: u64, response: Json) => {
                S::answer(runs.record_model_call(&lease, &model, tokens, response))
            },
            record_tool(lease: RunLease, tool: String, outcome: Json) => S::answer(runs.record_tool(&lease, &tool, outcome)),
            checkpoint(lease: RunLease, state: Json) => S::answer(runs.checkpoint(&lease, state)),
            finish(lease: RunLease, status: RunStatus) => S::answer(runs.finish(&lease, status)),
            begin_effect(lease: RunLease, key: String, request: Json) => S::answer(runs.begin_effect(&lease, &key, request)),
            begin_reply(lease: RunLease, key: String, body: Json) => S::answer(runs.begin_reply(&lease, &key, body)),
            end_effect(lease: RunLease, key: String, resolution: Resolution) => S::answer(runs.end_effect(&lease, &key, resolution)),
            resolve(effect: Effect, resolution: Resolution) => S::answer(runs.resolve(&effect, resolution)),
        }),
        "memories" => methods!(call {
            remember(memory: NewMemory) => S::answer(memories.remember(memory)),
            revise(id: String, memory: NewMemory) => S::answer(memories.revise(id, memory)),
            widen(memory: Memory, audience: Audience, widening: Widening) => S::answer(memories.widen(&memory, audience, widening)),
            forget(id: String) => S::answer(memories.forget(id)),
        }),
        _ => methods!(call {
            capture(observation: Observation) => S::answer(own.capture(observation)),
            reference(observation: Observation) => value(Ok(own.reference(&observation))),
            conversation_id(connector: String, id: String) => value(Ok(own.conversation_id(&connector, &id))),
            identity_id(connector: String, id: String) => value(Ok(own.identity_id(&connector, &id))),
        }),
    }
}
