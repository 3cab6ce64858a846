//! What starts a run, and who owns a conversation.

use super::super::support::race;
use super::{said, with_clock};
use crate::Result;
use crate::graph::*;

/// Takes an observation through intake, and returns the run that it starts.
fn hear(scout: &Perspective, seen: Observation) -> Result<Option<RunLease>> {
    assert!(!scout.intake().enqueue(NewEvent::of(&seen)?)?.duplicate);
    let claim = scout.intake().claim(&Worker::default())?.expect("it is due");
    let started = scout.runs().start(scout.capture(claim.event.parse()?)?.reference(), &Worker::default())?;
    scout.intake().complete(&claim)?;
    Ok(started.map(|owned| owned.lease))
}

fn starts_a_run(scout: &Perspective, seen: Observation) -> Result<bool> {
    let finish = |lease| scout.runs().finish(&lease, RunStatus::Completed);
    Ok(hear(scout, seen)?.map(finish).transpose()?.is_some())
}

fn begin_reply(scout: &Perspective, lease: &RunLease, key: &str) -> Result<Begun> {
    scout.runs().begin_reply(lease, key, said("", "", "", "Hi").body)
}

cases! {
    fn the_agents_own_messages_start_no_run(store) {
        let scout = store.perspective("scout")?;
        let lease = hear(&scout, said("C1", "ada", "1", "Hello"))?.expect("it is a question");
        _ = begin_reply(&scout, &lease, "answer")?;
        scout.runs().end_effect(&lease, "answer", Resolution::Sent("2".into()))?;
        scout.runs().finish(&lease, RunStatus::Completed)?;
        assert!(!starts_a_run(&scout, said("C1", "bot", "2", "Hi"))?);
        assert!(!starts_a_run(&scout, said("C1", "bot", "2", "Hi there").edit_of("2"))?);
        assert!(!starts_a_run(&scout, said("C1", "bot", "3", "Posted by another part of the program"))?);
        let announcement = Observation { sender: Sender::from("bot").is_agent(true), ..said("C2", "", "1", "News") };
        assert!(!starts_a_run(&scout, announcement)?);
        assert!(starts_a_run(&scout, said("C1", "ada", "4", "Hi"))?);
    }

    fn the_echo_of_an_uncertain_reply_starts_no_run(store) {
        let scout = store.perspective("scout")?;
        let lease = hear(&scout, said("C1", "ada", "1", "Hello"))?.expect("it is a question");
        let Begun::Perform(reply) = begin_reply(&scout, &lease, "answer")? else { panic!("it is new") };
        scout.runs().release(&lease)?;
        assert!(!starts_a_run(&scout, said("C1", "bot", "2", "Hi"))?);
        assert!(starts_a_run(&scout, said("C1", "ada", "3", "Hi"))?);
        scout.runs().resolve(&reply, Resolution::Sent("2".into()))?;
        assert!(!starts_a_run(&scout, said("C1", "bot", "4", "Posted by another part of the program"))?);
        let roles = scout.messages(&lease.conversation).all()?.into_iter().map(|message| message.role.to_string());
        assert_eq!(Vec::from_iter(roles), ["user", "assistant", "user", "assistant"]);
    }

    fn only_an_edit_that_changes_the_text_starts_a_run(store) {
        let scout = store.perspective("scout")?;
        assert!(starts_a_run(&scout, said("C1", "ada", "1", "To Lyon"))?);
        assert!(!starts_a_run(&scout, said("C1", "ada", "2", "To Lyon").edit_of("1"))?);
        assert!(!starts_a_run(&scout, said("C1", "ada", "1", "To Lyon").edit_of("1"))?);
        assert!(starts_a_run(&scout, said("C1", "ada", "1", "To Turin").edit_of("1"))?);
        assert!(!starts_a_run(&scout, said("C1", "ada", "3", "This message was deleted").deletion_of("1"))?);
        assert!(!starts_a_run(&scout, Observation::deletion("slack", "C1", "4"))?);
        assert!(!starts_a_run(&scout, said("C1", "ada", "4", "Overtaken by its deletion"))?);
    }

    fn one_run_at_a_time_owns_a_conversation(store) {
        let (store, pass) = with_clock(store);
        let scout = store.perspective("scout")?;
        let (runs, worker) = (scout.runs(), Worker::named("second"));
        let first = hear(&scout, said("C1", "ada", "1", "One"))?.expect("it is a question");
        scout.intake().enqueue(NewEvent::of(&said("C1", "ada", "2", "Two"))?)?;
        assert_eq!(scout.intake().claim(&worker)?, None);
        assert!(starts_a_run(&scout, said("C2", "ada", "1", "Elsewhere"))?);
        let capture = |id: u64| scout.capture(said("C1", "ada", &format!("direct {id}"), "More"));
        refused!(runs.start(capture(0)?.reference(), &worker), Conflict, "one run at a time");

        pass(31);
        let started = race(4, |id| runs.start(capture(id)?.reference(), &worker));
        let [Some(second)] = &Vec::from_iter(started.into_iter().flatten())[..] else { panic!("one must win") };
        refused!(runs.resume(&first.run, &worker), Conflict, "one run at a time");
        runs.finish(&second.lease, RunStatus::Completed)?;
        assert_eq!(scout.intake().claim(&worker)?.map(|claim| claim.key), Some("2".into()));
    }

    fn an_uncertain_reply_is_settled_before_another_is_sent(store) {
        let scout = store.perspective("scout")?;
        let (runs, lease) = (scout.runs(), hear(&scout, said("C1", "ada", "1", "One"))?.expect("it is a question"));
        _ = begin_reply(&scout, &lease, "answer")?;
        runs.release(&lease)?;
        let lease = runs.resume(&lease.run, &Worker::default())?.lease;
        refused!(begin_reply(&scout, &lease, "another key"), Conflict, "settle it");
        runs.finish(&lease, RunStatus::Failed)?;

        let lease = hear(&scout, said("C1", "ada", "2", "Two"))?.expect("it is a question");
        refused!(begin_reply(&scout, &lease, "answer"), Conflict, "settle it");
        runs.resolve(&scout.recover()?.uncertain_replies[0], Resolution::DidNotHappen)?;
        assert!(matches!(begin_reply(&scout, &lease, "answer")?, Begun::Perform(_)));
    }

    fn a_lease_ends_when_the_clock_is_corrected(store) {
        for (agent, error) in [("fast", 86_400), ("slow", -86_400)] {
            let (store, pass) = with_clock(store);
            let (own, worker) = (store.perspective(agent)?, Worker::default());
            pass(error);
            let lease = hear(&own, said("C1", "ada", "1", "Running"))?.expect("it is a question");
            for room in ["C1", "claimed", "failed"] {
                own.intake().enqueue(NewEvent::of(&said(room, "ada", "2", "Waiting"))?)?;
            }
            let claims = [own.intake().claim(&worker)?, own.intake().claim(&worker)?].map(Option::unwrap);
            own.intake().fail(&claims[1], "busy")?;

            pass(-error);
            assert_eq!(own.recover()?.abandoned_runs[0].id, lease.run);
            refused!(own.runs().checkpoint(&lease, ""), Conflict);
            refused!(own.intake().complete(&claims[0]), Conflict);
            assert_eq!(std::iter::from_fn(|| own.intake().claim(&worker).unwrap()).count(), 3);
        }
    }

    fn a_lease_outlasts_a_small_step_back(store) {
        let (store, pass) = with_clock(store);
        let scout = store.perspective("scout")?;
        let lease = hear(&scout, said("C1", "ada", "1", "One"))?.expect("it is a question");
        pass(-5);
        scout.runs().finish(&lease, RunStatus::Completed)?;
    }
}
