use super::super::support::*;
use super::said;
use crate::Result;
use crate::graph::*;

fn room(scout: &Perspective, members: &[&str]) -> Result<ConversationId> {
    let place = Place::from(format!("room of {members:?}")).members(members.iter().copied());
    Ok(scout.conversations().upsert("slack", place)?.id)
}

fn heard_by(scout: &Perspective, members: &[&str]) -> Result<Vec<String>> {
    Ok(scout
        .context(room(scout, members)?)
        .memories()
        .fetch()?
        .into_iter()
        .map(|memory| memory.text)
        .collect())
}

fn consent(releases_lineage: bool) -> Widening {
    Widening { by: "ada".into(), reason: "she asked".into(), releases_lineage }
}

cases! {
    fn a_memory_enters_only_where_all_may_hear_its_whole_lineage(store) {
        let scout = store.perspective("scout")?;
        let told = scout.capture(said(Place::from("D").members(["ada", "bob"]), "ada", "1", "secret"))?;
        let direct = scout.memories().remember(NewMemory::new("direct", Audience::Everyone).citing(told.reference()))?;
        scout.memories().remember(NewMemory::new("derived", Audience::Everyone).citing(&direct))?;
        scout.memories().remember(NewMemory::new("hers", Audience::actors([&told.actor])))?;
        scout.memories().remember(NewMemory::new("public", Audience::Everyone))?;
        assert_eq!(heard_by(&scout, &["ada"])?, ["public", "hers", "derived", "direct"]);
        assert_eq!(heard_by(&scout, &["bob"])?, ["public", "derived", "direct"]);
        assert_eq!(heard_by(&scout, &["ada", "eve"])?, ["public"]);
        assert_eq!(heard_by(&scout, &[])?, ["public"]);
        let context = scout.context(room(&scout, &["ada"])?);
        assert_eq!(paged(|token| context.memories().after(token).limit(1).fetch())?.len(), 4);

        // Eve has never spoken there, and reads it all the same.
        scout.conversations().upsert("slack", Place::from("D").members(["ada", "eve"]))?;
        assert_eq!((heard_by(&scout, &["bob"])?.len(), heard_by(&scout, &["eve"])?.len()), (1, 3));
    }

    fn a_turn_has_its_own_messages_while_its_members_are_unknown(store) {
        let scout = store.perspective("scout")?;
        let (own, other) = (scout.capture(said("A", "ada", "1", ""))?, scout.capture(said("B", "ada", "1", ""))?);
        let context = scout.context(&own.conversation);
        assert_eq!(context.recall(own.reference())?, Some(Recalled::Message(own.message)));
        assert_eq!((context.recall(other.reference())?, context.messages().all()?.len()), (None, 1));
    }

    fn a_missing_source_excludes_a_memory_even_after_widening(store) {
        let scout = store.perspective("scout")?;
        let told = scout.capture(said(Place::from("D").members(["ada"]), "ada", "1", "secret"))?;
        let first = scout.memories().remember(NewMemory::new("first", Audience::Everyone).citing(told.reference()))?;
        let base = scout.memories().remember(NewMemory::new("base", Audience::Everyone))?;
        scout.memories().remember(NewMemory::new("second", Audience::Everyone).citing(&base))?;
        scout.memories().widen(&first, Audience::Everyone, consent(true))?;
        assert_eq!(heard_by(&scout, &["eve"])?.len(), 3);
        scout.capture(said("D", "ada", "2", "").deletion_of("1"))?;
        assert!(scout.memories().forget(&base.id)? && !scout.memories().forget(&base.id)?);
        assert!(heard_by(&scout, &["ada"])?.is_empty());
    }

    fn only_a_recorded_act_widens_a_memory(store) {
        let (scout, memories);
        scout = store.perspective("scout")?;
        memories = scout.memories();
        let told = scout.capture(said(Place::from("D").members(["ada"]), "ada", "1", "secret"))?;
        let hers = Audience::actors([&told.actor]);
        let first = memories.remember(NewMemory::new("one", hers.clone()).citing(told.reference()))?;
        refused!(memories.revise(&first.id, NewMemory::new("two", Audience::Everyone)), Invalid, "widen");
        let second = memories.revise(&first.id, NewMemory::new("two", hers))?;
        assert_eq!((&second.lineage, memories.get(&first.id)?.as_ref()), (&first.lineage, Some(&second)));
        refused!(memories.widen(&first, Audience::Everyone, consent(true)), Conflict);
        refused!(memories.widen(&second, Audience::Everyone, Widening { by: " ".into(), ..consent(true) }), Invalid);

        let third = memories.widen(&second, Audience::Everyone, consent(false))?;
        assert!(heard_by(&scout, &["eve"])?.is_empty());
        memories.widen(&third, Audience::Everyone, consent(true))?;
        assert_eq!(heard_by(&scout, &["eve"])?, ["two"]);
        let context = scout.context(room(&scout, &["eve"])?);
        assert_eq!((context.recall(&first)?, context.recall(told.reference())?), (None, None));
        let revisions = memories.revisions(&first.id).fetch()?;
        assert_eq!((revisions.len(), &revisions[0], &revisions[3].widening), (4, &first, &Some(consent(true))));
        assert_eq!((memories.list().fetch()?.len(), &context.memories().fetch()?[0].widening), (1, &None));

        // What was agreed to was one text.
        memories.revise(&first.id, NewMemory::new("three", Audience::Everyone))?;
        assert_eq!((heard_by(&scout, &["eve"])?.len(), heard_by(&scout, &["ada"])?.len()), (0, 1));
    }

    fn a_linked_identity_hears_what_its_actor_may(store) {
        let scout = store.perspective("scout")?;
        let told = scout.capture(said(Place::from("D").members(["ada"]), "ada", "1", "secret"))?;
        scout.memories().remember(NewMemory::new("hers", Audience::actors([&told.actor])).citing(told.reference()))?;
        let second_account = scout.identities().upsert("slack", "ada2")?;
        assert!(heard_by(&scout, &["ada2"])?.is_empty());
        scout.identities().link(&second_account.id, &told.actor)?;
        assert_eq!(heard_by(&scout, &["ada2"])?, ["hers"]);
        scout.identities().link(&second_account.id, &second_account.actor)?;
        assert!(heard_by(&scout, &["ada2"])?.is_empty());
    }
}
