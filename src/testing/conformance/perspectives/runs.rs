use super::super::support::*;
use super::{said, with_clock};
use crate::Result;
use crate::graph::*;

fn start(scout: &Perspective, budget: RunBudget) -> Result<RunLease> {
    let message = scout.capture(said("C1", "U7", "1", "Book it"))?.reference();
    Ok(scout
        .runs()
        .start(NewRun { budget, ..message.into() }, &Worker::default())?
        .expect("it is the first")
        .lease)
}

cases! {
    fn a_run_starts_once_and_only_from_a_captured_message(store) {
        let scout = store.perspective("scout")?;
        let message = scout.reference(&said("C1", "U7", "1", ""));
        refused!(scout.runs().start(message.clone(), &Worker::default()), NotFound, "captured message");
        let lease = start(&scout, RunBudget::default())?;
        assert_eq!((scout.runs().start(message.clone(), &Worker::default())?, &lease.run), (None, &scout.run_id(&message)));
        refused!(scout.runs().finish(&lease, RunStatus::Running), Invalid);
        scout.runs().finish(&lease, RunStatus::Completed)?;
        refused!(scout.runs().checkpoint(&lease, ""), Conflict);
        refused!(scout.runs().resume(&lease.run, &Worker::default()), Conflict, "ended");
        assert_eq!(scout.runs().list().conversation(&lease.conversation).status(RunStatus::Completed).fetch()?.len(), 1);
    }

    fn work_past_the_budget_is_refused(store) {
        let scout = store.perspective("scout")?;
        let (runs, lease) = (scout.runs(), start(&scout, RunBudget { model_calls: None, tool_calls: Some(1), tokens: Some(100) })?);
        assert!(runs.record_model_call(&lease, "large", 60, "")?.may_call_model());
        assert!(!runs.record_model_call(&lease, "large", 60, "")?.may_call_model());
        refused!(runs.record_model_call(&lease, "large", 1, ""), TooLarge, "100 tokens");
        assert_eq!(runs.record_tool(&lease, "find", "")?.used, Usage { model_calls: 2, tool_calls: 1, tokens: 120 });
        refused!(runs.begin_effect(&lease, "pay", ""), TooLarge, "1 tool calls");
        assert!(matches!(runs.begin_reply(&lease, "sorry", said("", "", "", "I stop").body)?, Begun::Perform(_)));
        assert_eq!(runs.steps(&lease.run).fetch()?.len(), 4);
    }

    fn one_worker_resumes_an_abandoned_run_after_its_last_checkpoint(store) {
        let (store, pass) = with_clock(store);
        let scout = store.perspective("scout")?;
        let (runs, lease) = (scout.runs(), start(&scout, RunBudget::default())?);
        runs.checkpoint(&lease, "after one")?;
        pass(20);
        runs.renew(&lease)?;
        pass(20);
        refused!(runs.resume(&lease.run, &Worker::default()), Conflict, "belongs to");
        assert!(scout.recover()?.abandoned_runs.is_empty());
        pass(10);
        assert_eq!(scout.recover()?.abandoned_runs[0].id, lease.run);

        let mut resumed: Vec<_> = race(4, |_| runs.resume(&lease.run, &Worker::default())).into_iter().flatten().collect();
        let OwnedRun { run, lease: next } = resumed.remove(0);
        assert_eq!((resumed.len(), run.rounds, run.checkpoint), (0, 1, "after one".into()));
        refused!(runs.checkpoint(&lease, "late"), Conflict, "lease");
        runs.release(&next)?;
        runs.resume(&lease.run, &Worker::default())?;
    }

    fn an_effect_without_an_outcome_is_unknown_until_it_is_resolved(store) {
        let scout = store.perspective("scout")?;
        let (runs, lease) = (scout.runs(), start(&scout, RunBudget::default())?);
        let Begun::Perform(effect) = runs.begin_effect(&lease, "pay", "35")? else { panic!("it is new") };
        refused!(runs.resolve(&effect, Resolution::DidNotHappen), Conflict, "owner");
        assert!(scout.recover()?.unknown_effects.is_empty());
        runs.release(&lease)?;
        assert_eq!(scout.recover()?.unknown_effects, std::slice::from_ref(&effect));

        let lease = runs.resume(&lease.run, &Worker::default())?.lease;
        assert_eq!(runs.begin_effect(&lease, "pay", "35")?, Begun::Unknown(effect.clone()));
        refused!(runs.end_effect(&lease, "pay", Resolution::DidNotHappen), Conflict, "earlier owner");
        runs.resolve(&effect, Resolution::DidNotHappen)?;
        assert!(matches!(runs.begin_effect(&lease, "pay", "35")?, Begun::Perform(Effect { attempt: 2, .. })));
        refused!(runs.resolve(&effect, Resolution::DidNotHappen), Conflict, "again");
        let done = runs.end_effect(&lease, "pay", Resolution::Happened("paid".into()))?;
        assert_eq!(runs.begin_effect(&lease, "pay", "35")?, Begun::Happened(done.clone()));
        assert_eq!(runs.effects(&lease.run).fetch()?.items, [done]);
    }

    fn a_reply_is_uncertain_until_its_id_is_recorded_with_the_message(store) {
        let scout = store.perspective("scout")?;
        let (runs, lease) = (scout.runs(), start(&scout, RunBudget::default())?);
        let body = said("", "", "", "Seat 41").body;
        refused!(runs.begin_reply(&lease, "answer", "not an object"), Invalid);
        assert!(matches!(runs.begin_reply(&lease, "answer", body.clone())?, Begun::Perform(_)));
        runs.finish(&lease, RunStatus::Failed)?;
        let Recovery { abandoned_runs, uncertain_replies, .. } = scout.recover()?;
        assert_eq!((abandoned_runs.len(), seqs(&scout.messages(&lease.conversation).all()?)), (0, vec![1]));

        refused!(runs.resolve(&uncertain_replies[0], Resolution::Happened("".into())), Invalid);
        runs.resolve(&uncertain_replies[0], Resolution::Sent("2".into()))?;
        assert_eq!(scout.messages(&lease.conversation).get_by_external_id("2")?.unwrap().body, body);
        assert!(scout.capture(said("C1", "bot", "2", "Seat 41"))?.duplicate);
        assert_eq!(scout.recover()?, Recovery::default());
    }
}
