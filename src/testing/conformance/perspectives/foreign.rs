//! Every operation, given the ids of another agent who has seen the very same things.

use std::time::Duration;

use super::super::support::*;
use super::said;
use crate::Result;
use crate::graph::*;

struct Things {
    captured: Captured,
    claim: Claim,
    lease: RunLease,
    effect: Effect,
    memory: Memory,
}

fn fill(agent: &Perspective) -> Result<Things> {
    let seen = |id| said(Place::from("C1").members(["U7"]), "U7", id, "hello");
    let (captured, worker) = (agent.capture(seen("1"))?, Worker::default().lease(Duration::from_secs(3600)));
    ["1", "2"].into_iter().try_for_each(|id| agent.intake().enqueue(NewEvent::of(&seen(id))?).map(drop))?;
    let dead = agent.intake().claim(&Worker { max_attempts: 1, ..worker.clone() })?.expect("it is due");
    agent.intake().fail(&dead, "")?;
    let claim = agent.intake().claim(&worker)?.expect("it is due");
    let lease = agent.runs().start(captured.reference(), &worker)?.expect("it is the first").lease;
    let Begun::Perform(effect) = agent.runs().begin_effect(&lease, "pay", "")? else { panic!("it is new") };
    let memory = agent.memories().remember(NewMemory::new("hello", Audience::Everyone))?;
    Ok(Things { captured, claim, lease, effect, memory })
}

cases! {
    fn another_agents_ids_are_not_found_on_read(store) {
        let (agent, Things { captured, lease, memory, .. }) = (store.perspective("clerk")?, fill(&store.perspective("scout")?)?);
        let (own, conversation) = (fill(&agent)?.captured.conversation, &captured.conversation);
        assert_eq!(agent.conversations().get(conversation)?, None);
        refused!(agent.conversations().members(conversation), NotFound);
        refused!(agent.conversations().participants(conversation).fetch(), NotFound);
        refused!(agent.messages(conversation).all(), NotFound);
        refused!(agent.follow(conversation, 0).wait(Duration::ZERO), NotFound);
        assert_eq!((agent.identities().get(&captured.identity)?, agent.actors().get(&captured.actor)?), (None, None));
        assert!(agent.identities().list().actor(&captured.actor).fetch()?.is_empty());
        assert!(agent.intake().items(conversation).fetch()?.is_empty());
        assert!(agent.runs().get(&lease.run)?.is_none() && agent.runs().list().conversation(conversation).fetch()?.is_empty());
        refused!(agent.runs().steps(&lease.run).fetch(), NotFound);
        refused!(agent.runs().effects(&lease.run).fetch(), NotFound);
        assert_eq!(agent.memories().get(&memory.id)?, None);
        refused!(agent.memories().revisions(&memory.id).fetch(), NotFound);
        refused!(agent.context(conversation).memories().fetch(), NotFound);
        refused!(agent.context(conversation).messages().all(), NotFound);
        assert_eq!((agent.context(&own).recall(&memory)?, agent.context(&own).recall(captured.reference())?), (None, None));
        assert_eq!(agent.context(&own).memories().fetch()?.len(), 1);
        assert_eq!([agent.intake().queues().fetch()?.len(), agent.intake().dead_letters().fetch()?.len()], [1, 1]);
        refused!(store.messages(conversation.as_str()).all(), NotFound);
        #[cfg(feature = "search")]
        {
            refused!(agent.context(conversation).search("hello").fetch(), NotFound);
            assert!(agent.search_unfiltered("hello").session(conversation).fetch()?.is_empty());
            assert_eq!([agent.search_unfiltered("hello").fetch()?.len(), store.search("hello").fetch()?.len()], [2, 0]);
        }
    }

    fn another_agents_ids_are_refused_on_write(store) {
        let Things { captured, claim, lease, effect, memory } = fill(&store.perspective("scout")?)?;
        let agent = store.perspective("clerk")?;
        let (own, before, worker) = (fill(&agent)?, crate::testing::contents(store)?, Worker::default());
        let (intake, runs, memories) = (agent.intake(), agent.runs(), agent.memories());
        let (public, widening) = (NewMemory::new("", Audience::Everyone), Widening { by: "a".into(), reason: "b".into(), releases_lineage: true });
        refused!(agent.identities().link(&captured.identity, &own.captured.actor), NotFound);
        refused!(agent.identities().link(&own.captured.identity, &captured.actor), NotFound);
        refused!(agent.actors().annotate(&captured.actor, object("a", "b")), NotFound);
        refused!(intake.renew(&claim), NotFound);
        refused!(intake.complete(&claim), NotFound);
        refused!(intake.fail(&claim, ""), NotFound);
        refused!(intake.requeue(&claim.conversation, 1), NotFound);
        refused!(intake.dismiss(&claim.conversation, 1), NotFound);
        refused!(runs.start(captured.reference(), &worker), NotFound);
        refused!(runs.resume(&lease.run, &worker), NotFound);
        refused!(runs.renew(&lease), NotFound);
        refused!(runs.release(&lease), NotFound);
        refused!(runs.record_model_call(&lease, "", 1, ""), NotFound);
        refused!(runs.record_tool(&lease, "", ""), NotFound);
        refused!(runs.checkpoint(&lease, ""), NotFound);
        refused!(runs.finish(&lease, RunStatus::Failed), NotFound);
        refused!(runs.begin_effect(&lease, "other", ""), NotFound);
        refused!(runs.begin_reply(&lease, "other", captured.message.body.clone()), NotFound);
        refused!(runs.end_effect(&lease, "pay", Resolution::DidNotHappen), NotFound);
        refused!(runs.resolve(&effect, Resolution::DidNotHappen), NotFound);
        refused!(memories.remember(public.clone().citing(captured.reference())), NotFound);
        refused!(memories.remember(public.clone().citing(&memory)), NotFound);
        refused!(memories.remember(NewMemory::new("", Audience::actors([&captured.actor]))), NotFound);
        refused!(memories.remember(NewMemory::new("", Audience::Conversation(captured.conversation.clone()))), NotFound);
        refused!(memories.revise(&memory.id, public.clone()), NotFound);
        refused!(memories.revise(&own.memory.id, public.citing(&memory)), NotFound);
        refused!(memories.widen(&memory, Audience::Everyone, widening.clone()), NotFound);
        refused!(memories.widen(&own.memory, Audience::actors([&captured.actor]), widening), NotFound);
        assert!(!memories.forget(&memory.id)? && !agent.conversations().delete(&captured.conversation)?);
        assert!(crate::testing::contents(store)? == before);
    }
}
