//! Two agents that each book a trip and reply, for every message. The bot may be killed at any moment.

use std::path::Path;

use serde_json::json;
use sheafdb::graph::*;
use sheafdb::{Error, Json, Result, Store};

use super::connector::Connector;

pub const AGENTS: [&str; 2] = ["scout", "clerk"];

pub struct Bot {
    pub store: Store,
    pub connector: Connector,
    /// Is told of each step.
    step: fn(&str),
}

impl Bot {
    pub fn start(directory: &Path, step: fn(&str)) -> Result<Self> {
        let connector = Connector::in_directory(directory);
        let now = connector.start();
        Ok(Self { store: Store::options().clock(move || now).open(directory.join("data"))?, connector, step })
    }

    /// Does all that can be done without a person.
    pub fn serve(&self) -> Result<()> {
        self.receive()?;
        for agent in AGENTS {
            let (own, worker) = (self.store.perspective(agent)?, Worker::named(agent));
            for run in own.recover()?.abandoned_runs {
                self.work(&own, own.runs().resume(&run.id, &worker)?)?;
            }
            while let Some(claim) = own.intake().claim(&worker)? {
                (self.step)(&format!("{agent} claimed {}", claim.key));
                let (batch, seen): (_, Observation) = (self.store.batch(), claim.event.parse()?);
                let (together, message) = (batch.perspective(agent)?, own.reference(&seen));
                together.capture(seen);
                let started = together.runs().start(message, &worker);
                together.intake().complete(&claim);
                batch.commit()?;
                started.take().flatten().map(|run| self.work(&own, run)).transpose()?;
            }
        }
        Ok(())
    }

    /// An event is stored, for both agents at once, before it is acknowledged.
    fn receive(&self) -> Result<()> {
        while let Some(seen) = self.connector.deliver() {
            let batch = self.store.batch();
            for agent in AGENTS {
                batch.perspective(agent)?.intake().enqueue(NewEvent::of(&seen)?);
            }
            batch.commit()?;
            (self.step)(&format!("stored {}", seen.external_id));
            self.connector.note("acknowledged");
        }
        Ok(())
    }

    /// One round books and one replies. A run whose effect is in doubt is left for a person.
    fn work(&self, own: &Perspective, OwnedRun { run, lease, .. }: OwnedRun) -> Result<()> {
        let (runs, job) = (own.runs(), format!("{} {}", own.agent(), run.message.external_id));
        for round in run.rounds + 1..=2 {
            (self.step)(&format!("{job}: round {round}"));
            self.connector.note(&format!("began {job} {round}"));
            runs.record_model_call(&lease, "scripted", 100, Json::default())?;
            let begun = match round {
                1 => runs.begin_effect(&lease, &format!("booked {job}"), json!({"train": "09:04"})),
                _ => runs.begin_reply(&lease, &format!("sent {job}"), json!({"text": "Booked."})),
            };
            // After a conflict, an earlier reply is in doubt.
            if matches!(begun, Err(Error::Conflict(_))) || !self.see_through(own, &lease, begun?)? {
                return runs.release(&lease).map(drop);
            }
            (self.step)(&format!("{job}: outcome recorded"));
            runs.checkpoint(&lease, json!({ "round": round }))?;
            self.connector.note(&format!("finished {job} {round}"));
        }
        (self.step)(&format!("{job}: done"));
        runs.finish(&lease, RunStatus::Completed).map(drop)
    }

    /// Says whether the effect is known to have happened.
    fn see_through(&self, own: &Perspective, lease: &RunLease, begun: Begun) -> Result<bool> {
        let effect = match begun {
            Begun::Perform(effect) => effect,
            begun => return Ok(matches!(begun, Begun::Happened(_))),
        };
        (self.step)(&format!("about to have {}", effect.key));
        let answer = self.connector.perform(&effect.key);
        (self.step)(&effect.key);
        if answer.is_ok() {
            own.runs().end_effect(lease, &effect.key, success(&effect))?;
        }
        Ok(answer.is_ok())
    }

    /// What a person does with the list from `recover`: find out what happened, and say so.
    pub fn resolve_doubts(&self) -> Result<()> {
        for own in self.store.perspectives()? {
            let Recovery { unknown_effects, uncertain_replies, .. } = own.recover()?;
            for effect in unknown_effects.iter().chain(&uncertain_replies) {
                let happened = self.connector.record().contains(&effect.key);
                (self.step)(&format!(
                    "in doubt: {}; it {}",
                    effect.key,
                    if happened { "happened" } else { "did not" }
                ));
                own.runs()
                    .resolve(effect, if happened { success(effect) } else { Resolution::DidNotHappen })?;
            }
        }
        Ok(())
    }
}

fn success(effect: &Effect) -> Resolution {
    match effect.kind {
        EffectKind::Tool => Resolution::Happened(json!({"seat": 41}).into()),
        EffectKind::Reply => Resolution::Sent(effect.key.clone()),
    }
}
