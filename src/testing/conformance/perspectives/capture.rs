use super::super::support::*;
use super::{said, second, with_clock};
use crate::graph::*;

cases! {
    fn a_capture_resolves_everything_and_a_repeat_changes_nothing(store) {
        let scout = store.perspective("scout")?;
        let first = Observation { sender: Sender::from("U7").name("Ada"), ..said(Place::from("C1").topic("Old"), "", "1", "first") };
        let captured = scout.capture(first)?;
        assert_eq!((captured.message.seq, captured.duplicate), (1, false));
        assert_eq!(scout.connectors().list().fetch()?[0].id, "slack");
        assert_eq!(scout.identities().get(&captured.identity)?.unwrap().actor, captured.actor);
        assert!(scout.actors().get(&captured.actor)?.is_some());

        let before = crate::testing::contents(store)?;
        let repeat = scout.capture(said(Place::from("C1").topic("New").members(["U9"]), "U9", "1", "other"))?;
        assert_eq!((repeat.duplicate, repeat.message), (true, captured.message));
        assert!(crate::testing::contents(store)? == before);

        scout.capture(said(Place::from("C1").topic("New"), "U7", "2", "second"))?;
        let participants = scout.conversations().participants(&captured.conversation).fetch()?;
        assert_eq!((participants.len(), participants[0].messages, participants[0].last_seq), (1, 2, 2));
        assert_eq!(scout.conversations().headers().fetch()?[0].title.as_deref(), Some("New"));
        assert_eq!(scout.identities().get(&captured.identity)?.unwrap().name.as_deref(), Some("Ada"));
        assert_eq!(seqs(&scout.follow(&captured.conversation, 1).wait(PATIENCE)?), [2]);
        assert!(store.conversations().headers().fetch()?.is_empty());
    }

    fn two_agents_each_keep_their_own_observation(store) {
        let batch = store.batch();
        let pending = ["scout", "Scout"].map(|agent| batch.perspective(agent).map(|own| own.capture(said("C1", "U7", "1", "hi"))));
        batch.commit()?;
        let [one, other] = pending.map(|pending| pending.unwrap().take().unwrap());
        assert!(!one.duplicate && !other.duplicate && one.conversation != other.conversation && one.actor != other.actor);
        assert_eq!(store.perspectives()?.len(), 2);
    }

    fn odd_external_ids_stay_apart(store) {
        let scout = store.perspective("../scout")?;
        for id in odd_ids() {
            assert!(!scout.capture(Observation { connector: id.clone(), ..said(&id, &id, &id, ODD_TEXT) })?.duplicate);
        }
        assert_eq!(scout.conversations().list().fetch()?.len(), odd_ids().len());
        assert_eq!(scout.identities().list().fetch()?.len(), odd_ids().len());
        refused!(scout.capture(said("", "U7", "1", "")), Invalid);
        refused!(scout.capture(said("C1", "U7", "", "")), Invalid);
        refused!(scout.capture(Observation { body: "text".into(), ..said("C1", "U7", "1", "") }), Invalid);
        assert_eq!(store.check()?, []);
    }

    fn a_late_event_does_not_bring_back_earlier_members(store) {
        let scout = store.perspective("scout")?;
        let id = scout.capture(said(Place::from("C1").members(["ada", "bob"]), "bob", "2", "").at(second(20)))?.conversation;
        scout.capture(said(Place::from("C1").members(["ada"]), "ada", "1", "").at(second(10)))?;
        assert_eq!(scout.conversations().members(&id)?.external_ids.len(), 2);
        scout.conversations().upsert("slack", Place::from("C1").members(["bob"]))?;
        assert_eq!(scout.conversations().members(&id)?.external_ids, ["bob".to_owned()].into());
    }

    fn members_are_unknown_while_it_cannot_be_told_which_statement_is_newer(store) {
        let (store, pass) = with_clock(store);
        let scout = store.perspective("scout")?;
        let (alone, joined) = (|room| Place::from(room).members(["ada"]), |room| Place::from(room).members(["ada", "eve"]));
        let members = |room| scout.conversations().members(scout.conversation_id("slack", room)).map(|members| members.external_ids.len());
        pass(100);

        // A backlog, in which an event without a time is handled first.
        scout.conversations().upsert("slack", alone("backlog"))?;
        scout.capture(said(joined("backlog"), "eve", "1", "").at(second(70)))?;
        assert_eq!(members("backlog")?, 0);
        scout.capture(said(joined("backlog"), "eve", "2", "").at(second(101)))?;
        assert_eq!(members("backlog")?, 2);

        scout.conversations().upsert("slack", alone("dated").at(second(60)))?;
        scout.capture(said(joined("dated"), "eve", "1", "").at(second(70)))?;
        scout.conversations().upsert("slack", alone("dated").at(second(60)))?;
        assert_eq!(members("dated")?, 2);

        for (room, times, expected) in [("tie", [90, 90], 0), ("ahead", [102, 101], 2), ("far ahead", [9999, 101], 1)] {
            scout.capture(said(joined(room), "eve", "1", "").at(second(times[0])))?;
            scout.capture(said(alone(room), "ada", "2", "").at(second(times[1])))?;
            assert_eq!(members(room)?, expected, "{room}");
        }

        scout.capture(said(alone("mixed"), "ada", "1", "").at(second(102)))?;
        let join = said(joined("mixed"), "eve", "2", "");
        scout.intake().enqueue(NewEvent::of(&join)?)?;
        scout.capture(join)?;
        assert_eq!(members("mixed")?, 0);

        let waiting = said(alone("queued"), "ada", "1", "");
        scout.intake().enqueue(NewEvent::of(&waiting)?)?;
        pass(1);
        scout.conversations().upsert("slack", joined("queued"))?;
        scout.capture(waiting)?;
        assert_eq!(members("queued")?, 0);
    }

    fn a_deletion_hides_the_message_and_its_edits_in_whatever_order_they_come(store) {
        let scout = store.perspective("scout")?;
        let orders = (0..256).map(|digits| [0, 2, 4, 6].map(|shift| digits >> shift & 3));
        for (place, order) in orders.filter(|order| (0..4).all(|index| order.contains(&index))).enumerate() {
            let event = |id, text| said(place.to_string(), "U7", id, text);
            let edits = [event("2", "edited").edit_of("1"), event("4", "again").edit_of("2")];
            let events = [[event("1", "original"), event("3", "").deletion_of("1")], edits].concat();
            order.iter().try_for_each(|&index| scout.capture(events[index].clone()).map(drop))?;
            let left = scout.messages(scout.conversation_id("slack", &place.to_string())).all()?;
            assert_eq!(Vec::from_iter(left.iter().map(|message| message.external_id.as_deref())), [Some("3")]);
            assert_eq!(scout.runs().start(scout.reference(&events[0]), &Worker::default())?, None);
        }
    }

    fn identities_are_linked_and_annotated(store) {
        let scout = store.perspective("scout")?;
        let (slack, phone) = (scout.identities().upsert("slack", "U7")?, scout.identities().upsert("phone", "+1")?);
        scout.identities().link(&phone.id, &slack.actor)?;
        assert_eq!(scout.capture(Observation { connector: "phone".into(), ..said("call", "+1", "1", "") })?.actor, slack.actor);
        assert_eq!(scout.identities().list().actor(&slack.actor).fetch()?.len(), 2);
        assert_eq!(scout.actors().annotate(&slack.actor, object("team", "rail"))?.metadata, object("team", "rail"));
        assert_eq!(scout.connectors().annotate("phone", object("line", "2"))?.metadata, object("line", "2"));
    }

    fn deleting_a_conversation_erases_its_messages_runs_and_events(store) {
        let (scout, secret) = (store.perspective("scout")?, said("C1", "U7", "1", "the secret"));
        scout.intake().enqueue(NewEvent::of(&secret)?)?;
        let captured = scout.capture(secret.clone())?;
        let lease = scout.runs().start(captured.reference(), &Worker::default())?.unwrap().lease;
        scout.runs().checkpoint(&lease, "the secret")?;
        assert!(scout.conversations().delete(&captured.conversation)? && !holds(store, "the secret")?);
        assert!(scout.intake().enqueue(NewEvent::of(&secret)?)?.duplicate);
        assert!(scout.intake().claim(&Worker::default())?.is_none() && !scout.conversations().delete(&captured.conversation)?);
    }

    fn a_redelivery_brings_back_nothing_of_a_deleted_conversation(store) {
        let (scout, place) = (store.perspective("scout")?, Place::from("C1").members(["U7"]));
        let (secret, late) = (said(place.clone(), "U7", "1", "the secret"), said("C1", "U7", "2", "the secret too"));
        let captured = scout.capture(secret.clone())?;
        scout.capture(said("C1", "U7", "3", "").deletion_of("2"))?;
        scout.memories().remember(NewMemory::new("noted", Audience::Everyone).citing(captured.reference()))?;
        for id in ["4", "5"] {
            assert!(scout.conversations().delete(&captured.conversation)?);
            assert!(scout.capture(secret.clone())?.duplicate && scout.capture(late.clone())?.duplicate);
            let edit = scout.capture(said("C1", "U7", &format!("edit {id}"), "the secret, edited").edit_of("1"))?;
            for message in [captured.reference(), edit.reference()] {
                assert_eq!(scout.runs().start(message, &Worker::default())?, None);
            }
            assert!(scout.conversations().list().fetch()?.is_empty() && !holds(store, "the secret")?);
            assert!(!scout.capture(said(place.clone(), "U7", id, "new"))?.duplicate);
            assert!(scout.context(&captured.conversation).memories().fetch()?.is_empty());
        }
        assert_eq!(store.check()?, []);
    }

    fn a_transaction_captures_and_starts_a_run_or_does_neither(store) {
        let (scout, seen) = (store.perspective("scout")?, said("C1", "U7", "1", ""));
        let attempt = |outcome: crate::Result<()>| store.transaction(&[&scout.lock_capture(&seen)], |tx| {
            let inside = tx.perspective("scout")?;
            inside.runs().start(inside.capture(seen.clone())?.reference(), &Worker::default()).and(outcome)
        });
        refused!(attempt(Err(crate::Error::ReadOnly)), ReadOnly);
        assert!(crate::testing::contents(store)?.is_empty());
        attempt(Ok(()))?;
        assert_eq!(scout.runs().list().fetch()?.len(), 1);
    }
}
