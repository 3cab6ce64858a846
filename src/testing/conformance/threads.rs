//! Many threads on one store.

use super::support::*;
use crate::*;

const THREADS: u64 = 6;
const ROUNDS: u64 = 10;

/// Runs `work` `ROUNDS` times in each thread.
fn hammer(work: impl Fn(u64, u64) -> Result<()> + Sync) -> Result<()> {
    race(THREADS, |thread| (0..ROUNDS).try_for_each(|round| work(thread, round))).into_iter().collect()
}

/// Asserts that one thread succeeds, and that the others are told so.
fn one_wins<T: Send>(work: impl Fn(u64) -> Result<T> + Sync) {
    let lost: Vec<_> = race(THREADS, work).into_iter().filter_map(Result::err).collect();
    assert_eq!(lost.len() as u64, THREADS - 1, "{lost:?}");
    assert!(
        lost.iter().all(|error| matches!(error, Error::Conflict(_) | Error::AlreadyExists { .. })),
        "{lost:?}"
    );
}

cases! {
    fn concurrent_appends_leave_no_gap_and_store_a_shared_key_once(store) {
        let messages = chat(store, "a", 0)?;
        hammer(|_, round| {
            let shared = NewMessage::user("shared").external_id(round.to_string());
            messages.append_all([NewMessage::user("own"), shared]).map(drop)
        })?;
        assert_eq!(seqs(&messages.all()?), Vec::from_iter(1..=(THREADS + 1) * ROUNDS));
        assert_eq!(store.sessions().headers().fetch()?[0].message_count, (THREADS + 1) * ROUNDS);
    }

    fn concurrent_updates_lose_nothing(store) {
        let counters = store.collection::<u64>("own");
        hammer(|_, _| {
            counters.get_or_create(("n", 0))?;
            counters.update("n", |counter| counter.value += 1).map(drop)
        })?;
        assert_eq!(counters.get("n")?.unwrap().value, THREADS * ROUNDS);
    }

    fn of_several_rivals_exactly_one_wins(store) {
        one_wins(|_| store.sessions().create(NewSession::new().id("a")));
        one_wins(|_| store.messages("a").if_last_seq(0).append(NewMessage::user("first")));
        one_wins(|_| store.agents().create(Agent::named("guide")));
        let (session, revision) = store.sessions().get_with_revision("a")?.unwrap();
        one_wins(|thread| store.sessions().save_if(Session { title: Some(thread.to_string()), ..session.clone() }, revision));
        let run = store.workflow_runs().create(WorkflowRun::suspended(&store.workflows().create(Workflow::default())?, ""))?;
        one_wins(|_| store.workflow_runs().resume(&run.id));
    }

    fn batches_that_name_chats_in_any_order_neither_deadlock_nor_show_by_halves(store) {
        let chats = [SessionId::from("a"), "b".into()];
        chats.iter().try_for_each(|id| chat(store, id.as_str(), 0).map(drop))?;
        hammer(|thread, _| {
            let (mut batch, [one, other]) = (store.batch(), [thread, thread + 1].map(|at| &chats[at as usize % 2]));
            batch.messages(one).append(NewMessage::user("x"));
            batch.messages(other).append(NewMessage::user("x"));
            batch.commit()?;
            let counts = store.transaction(&[one, other], |tx| Ok([tx.messages(one).last_seq()?, tx.messages(other).last_seq()?]))?;
            let sidebar = store.sessions().headers().fetch()?;
            assert_eq!((counts[0], sidebar[0].message_count), (counts[1], sidebar[1].message_count));
            Ok(())
        })?;
    }

    fn a_delete_that_races_with_new_children_leaves_no_orphan(store) {
        for _ in 0..ROUNDS / 2 {
            chat(store, "a", 0)?;
            let outcomes = race(THREADS, |thread| match thread {
                0 => store.sessions().delete("a").map(drop),
                _ => store.sessions().create(NewSession::new().parent("a")).map(drop),
            });
            assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(()) | Err(Error::NotFound { .. }))), "{outcomes:?}");
            assert!(testing::contents(store)?.is_empty());
        }
    }
}
