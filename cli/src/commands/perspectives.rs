//! `capture`, `recover`, and `rm` in a perspective.

use serde::Serialize;
use serde_json::json;
use sheafdb::graph::{Effect, MessageRef, Observation, Perspective, Recovery};
use sheafdb::{Error, Json, Store};

use super::Context;
use crate::failure::{Failure, Result};
use crate::input::each_line;
use crate::output::unless_closed;

/// Stops at the first line that fails, as `append` does.
pub fn capture(context: &mut Context, agent: &str) -> Result {
    sheafdb::backend::name_for(agent)?;
    let perspective = context.writer()?.perspective(agent)?;
    each_line(|line| {
        let observation = line.parse::<Json>()?;
        if !observation.as_str().starts_with('{') {
            return Err(Error::Invalid("an observation must be a JSON object".into()).into());
        }
        let captured = perspective.capture(observation.parse::<Observation>()?)?;
        let (conversation, seq) = (&captured.conversation, captured.message.seq);
        let acknowledgement = json!({
            "conversation_id": conversation, "seq": seq, "id": captured.message.id, "duplicate": captured.duplicate,
        });
        let note = if captured.duplicate { " (duplicate)" } else { "" };
        unless_closed(context.out.either(&acknowledgement, format_args!("{conversation} {seq}{note}")))?;
        unless_closed(context.out.flush())
    })
}

#[derive(Serialize)]
struct Listed<'a, T> {
    agent: &'a str,
    problem: &'a str,
    #[serde(flatten)]
    item: &'a T,
}

pub fn recover(context: &mut Context, agent: Option<&str>) -> Result {
    let (store, out) = (context.reader()?, &mut context.out);
    let perspectives = match agent {
        Some(agent) => vec![existing(&store, agent)?],
        None => store.perspectives()?,
    };
    let mut listed = 0;
    for perspective in &perspectives {
        let Recovery { abandoned_runs, unknown_effects, uncertain_replies, damage, .. } =
            perspective.recover()?;
        let agent = perspective.agent();
        listed += abandoned_runs.len() + unknown_effects.len() + uncertain_replies.len();
        damage.iter().for_each(|damage| out.warn(damage));
        for run in &abandoned_runs {
            let (id, rounds, conversation) = (&run.id, run.rounds, &run.message.conversation);
            out.either(
                &Listed { agent, problem: "abandoned_run", item: run },
                format_args!("{agent}: abandoned run    {id} in {conversation}, after round {rounds}"),
            )?;
        }
        for (problem, effects) in
            [("unknown_effect", unknown_effects), ("uncertain_reply", uncertain_replies)]
        {
            for effect @ Effect { run, key, request, .. } in &effects {
                out.either(
                    &Listed { agent, problem, item: effect },
                    format_args!("{agent}: {:<16} {key:?} of {run}: {request}", problem.replace('_', " ")),
                )?;
            }
        }
    }
    if listed == 0 { out.remark("Nothing is left to recover.") } else { Ok(()) }
}

/// One commit erases the conversations, or the message in each. What was not there is a failure.
pub fn rm(context: &mut Context, agent: &str, ids: &[String], message: Option<String>) -> Result {
    let store = context.writer()?;
    let (own, batch) = (existing(&store, agent)?, store.batch());
    let together = batch.perspective(agent)?;
    let mut erased = Vec::new();
    for id in ids {
        if own.conversations().get(id).is_ok_and(|found| found.is_none())
            && own.intake().items(id).limit(1).fetch()?.is_empty()
        {
            return Err(Failure::Input(format!("agent {agent:?} has no conversation {id:?}")));
        }
        erased.push(match message.clone() {
            Some(external_id) => {
                together.conversations().erase_message(MessageRef { conversation: id.into(), external_id })
            }
            None => together.conversations().delete(id),
        });
    }
    batch.commit()?;
    for (id, erased) in ids.iter().zip(erased) {
        let what = message.as_ref().map_or(id.clone(), |message| format!("message {message:?} of {id}"));
        if erased.take() != Some(true) {
            return Err(Failure::Input(format!("there is no {what}")));
        }
        context.out.either(&json!({"id": id, "message": message}), format_args!("Deleted {what}"))?;
    }
    Ok(())
}

/// A mistyped name must not pass for an agent with nothing to show.
pub fn existing(store: &Store, agent: &str) -> Result<Perspective> {
    let name = sheafdb::backend::name_for(agent)?;
    if !store.perspectives()?.iter().any(|known| known.agent() == name) {
        return Err(Failure::Input(format!("agent {agent:?} has no perspective in this store")));
    }
    Ok(store.perspective(agent)?)
}
