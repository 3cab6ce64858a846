use std::time::Duration;

use super::super::support::*;
use super::{said, second, with_clock};
use crate::Result;
use crate::graph::*;

fn enqueue(scout: &Perspective, conversation: &str, key: &str) -> Result<Enqueued> {
    scout.intake().enqueue(NewEvent::of(&said(conversation, "U7", key, &format!("text of {key}")))?)
}

fn next_key(scout: &Perspective, worker: &Worker) -> Result<Option<String>> {
    Ok(scout.intake().claim(worker)?.map(|claim| claim.key))
}

cases! {
    fn each_conversation_has_one_item_out_at_a_time_in_order(store) {
        let (scout, worker) = (store.perspective("scout")?, Worker::default().lease(Duration::from_secs(3600)));
        for (conversation, key) in [("A", "a1"), ("A", "a2"), ("B", "b1")] {
            assert!(!enqueue(&scout, conversation, key)?.duplicate);
        }
        assert!(enqueue(&scout, "A", "a1")?.duplicate);
        let first = scout.intake().claim(&worker)?.unwrap();
        assert_eq!((&*first.key, next_key(&scout, &worker)?.as_deref()), ("a1", Some("b1")));
        assert_eq!(next_key(&scout, &worker)?, None);
        scout.intake().complete(&first)?;
        refused!(scout.intake().complete(&first), Conflict);
        assert_eq!(next_key(&scout, &worker)?.as_deref(), Some("a2"));
        let states = scout.intake().items(&first.conversation).fetch()?.into_iter().map(|item| item.state);
        assert_eq!(Vec::from_iter(states), [IntakeState::Done, IntakeState::Claimed]);
    }

    fn a_worker_whose_lease_has_ended_cannot_write(store) {
        let (store, pass) = with_clock(store);
        let (scout, worker) = (store.perspective("scout")?, Worker::default());
        enqueue(&scout, "A", "1")?;
        let slow = scout.intake().claim(&worker)?.unwrap();
        pass(29);
        assert_eq!(scout.intake().renew(&slow)?.expires_at, second(59));
        pass(29);
        assert_eq!(next_key(&scout, &worker)?, None);
        pass(1);
        refused!(scout.intake().renew(&slow), Conflict);

        let next = scout.intake().claim(&worker)?.unwrap();
        assert!(next.lease.token > slow.lease.token && next.attempts == 2);
        let batch = store.batch();
        batch.perspective("scout")?.capture(said("A", "U7", "1", ""));
        batch.perspective("scout")?.intake().complete(&slow);
        refused!(batch.commit(), Conflict, "lease");
        refused!(scout.intake().fail(&slow, ""), Conflict);
        assert!(scout.conversations().list().fetch()?.is_empty());
        scout.intake().complete(&next)?;
    }

    fn failures_back_off_and_end_as_dead_letters(store) {
        let (store, pass) = with_clock(store);
        let (scout, worker) = (store.perspective("scout")?, Worker { max_attempts: 3, ..Worker::default() });
        let conversation = enqueue(&scout, "A", "bad").and(enqueue(&scout, "A", "good"))?.conversation;
        let fail = || scout.intake().fail(&scout.intake().claim(&worker)?.unwrap(), "no luck");
        for seconds in [1, 2] {
            assert_eq!(fail()?, IntakeState::Retrying);
            pass(seconds - 1);
            assert_eq!(next_key(&scout, &worker)?, None);
            pass(1);
        }
        assert_eq!(fail()?, IntakeState::Dead);
        let (dead, queue) = (scout.intake().dead_letters().fetch()?, scout.intake().queues().fetch()?);
        assert_eq!((&*dead[0].key, dead[0].attempt.clone().unwrap().error.as_deref()), ("bad", Some("no luck")));
        assert_eq!((queue[0].waiting, queue[0].dead), (1, 1));

        scout.intake().requeue(&conversation, 1)?;
        let again = scout.intake().claim(&Worker { max_attempts: 1, ..Worker::default() })?.unwrap();
        assert_eq!((&*again.key, again.attempts, scout.intake().fail(&again, "")?), ("bad", 1, IntakeState::Dead));
        scout.intake().dismiss(&conversation, 1)?;
        refused!(scout.intake().requeue(&conversation, 1), NotFound);
        assert_eq!(next_key(&scout, &worker)?.as_deref(), Some("good"));
    }

    fn an_item_that_kills_its_workers_does_not_hold_up_the_rest_for_ever(store) {
        let (store, pass) = with_clock(store);
        let (scout, worker) = (store.perspective("scout")?, Worker { max_attempts: 2, ..Worker::default() });
        enqueue(&scout, "A", "poison").and(enqueue(&scout, "A", "next"))?;
        for key in ["poison", "poison", "next"] {
            assert_eq!(next_key(&scout, &worker)?.as_deref(), Some(key));
            pass(30);
        }
        assert_eq!(scout.intake().dead_letters().fetch()?.len(), 1);
    }

    fn a_waiting_worker_gets_what_arrives(store) {
        let scout = store.perspective("scout")?;
        let outcomes = race(2, |index| match index {
            0 => scout.intake().wait_to_claim(&Worker::default(), PATIENCE).map(|claim| claim.is_some()),
            _ => enqueue(&scout, "A", "1").map(|_| true),
        });
        assert_eq!(outcomes.into_iter().collect::<Result<Vec<_>>>()?, [true, true]);
    }

    fn pruning_erases_finished_events_and_keeps_their_keys_for_a_while(store) {
        let (store, pass) = with_clock(store);
        let scout = store.perspective("scout")?;
        enqueue(&scout, "A", "done").and(enqueue(&scout, "A", "waiting"))?;
        scout.intake().complete(&scout.intake().claim(&Worker::default())?.unwrap())?;
        pass(10);
        let pruning = Pruning::before(second(5));
        assert_eq!(scout.intake().prune(&Pruning { dry_run: true, ..pruning.clone() })?.events, 1);
        assert!(holds(&store, "text of done")?);
        assert_eq!(scout.intake().prune(&pruning)?.events, 1);
        assert!(!holds(&store, "text of done")? && enqueue(&scout, "A", "done")?.duplicate);

        pass(31 * 86_400);
        assert_eq!(scout.intake().prune(&pruning)?.keys, 1);
        assert_eq!(enqueue(&scout, "A", "done")?.seq, 3);
        assert_eq!(next_key(&scout, &Worker::default())?.as_deref(), Some("waiting"));
    }
}
