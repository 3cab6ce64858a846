//! What every kind of document offers.

use std::fmt::Debug;

use super::support::*;
use crate::backend::{Change, Op};
use crate::*;

/// Runs `$check` on each port, with a way to reach a document's metadata and a document to start from.
macro_rules! for_each_port {
    ($store:ident, $check:ident) => {
        $check($store.agents(), |one| &mut one.metadata, Agent::default())?;
        $check($store.llm_configs(), |one| &mut one.metadata, LlmConfig::default())?;
        $check($store.workflows(), |one| &mut one.metadata, Workflow::default())?;
        $check($store.collection::<u8>("Own/1"), |one| &mut one.metadata, (ItemId::default(), 7).into())?;
        $check($store.collection::<u8>("Own/1").logs(), |one| &mut one.metadata, LogInfo::default())?;
        let run = WorkflowRun::suspended(&$store.workflows().create(Workflow::default())?, "frames");
        $check($store.workflow_runs(), |one| &mut one.metadata, run)?;
        // Chats that began together are listed by id, as the other kinds are.
        let created_at = Timestamp::from_second(1).unwrap();
        $check($store.sessions(), |one| &mut one.metadata, Session { created_at, ..Default::default() })?;
        let (apart, room) = ($store.namespace("rooms")?, Conversation { created_at, ..Default::default() });
        $check(apart.conversations(), |one| &mut one.metadata, room)?;
    };
}

type Metadata<T> = fn(&mut T) -> &mut Object;

fn with_id<T: Document>(document: &T, id: &str) -> T {
    let mut document = document.clone();
    document.set_id(id.to_owned().into());
    document
}

fn lifecycle<T: Document + PartialEq + Debug>(
    port: Documents<T>,
    metadata: Metadata<T>,
    blank: T,
) -> Result<()> {
    let id = || "one".to_owned();
    let marked = |mark: &str| {
        let mut document = with_id(&blank, "one");
        *metadata(&mut document) = object("mark", mark);
        document
    };
    assert_eq!(port.get(id())?, None);
    refused!(port.update(id(), |_| {}), NotFound, "one");

    let mut created = port.create(marked(ODD_TEXT))?;
    assert_ne!(*created.created_at(), Timestamp::UNIX_EPOCH);
    refused!(port.create(marked("again")), AlreadyExists, "one");
    assert_eq!(port.get_or_create(marked("again"))?, created);
    let (read, revision) = port.get_with_revision(id())?.unwrap();
    assert_eq!(read, created);

    let mut saved = port.save_if(marked("second"), revision.to_string().parse()?)?;
    assert_eq!(
        (*saved.created_at(), &*metadata(&mut saved)),
        (*created.created_at(), &object("mark", "second"))
    );
    refused!(port.save_if(marked("stale"), revision), Conflict);
    refused!(port.update(id(), |one| one.set_id("two".to_owned().into())), Invalid, "id");
    refused!(port.try_update(id(), |_| Err(Error::Conflict("no".into()))), Conflict);
    assert_eq!(port.get(id())?, Some(saved));

    port.save(marked("third"))?;
    let mut updated = port.update(id(), |one| metadata(one).extend(object("a", "b")))?;
    assert_eq!(Vec::from_iter(metadata(&mut updated).keys()), ["mark", "a"]);
    assert_eq!(port.get(id())?, Some(updated));

    assert!(port.delete(id())? && !port.delete(id())?);
    assert!(port.get(id())?.is_none() && port.list().fetch()?.is_empty());
    refused!(port.save_if(marked("gone"), revision), Conflict);
    let generated = port.get_or_create(blank.clone())?;
    assert!(port.delete(generated.id().unwrap().to_owned())?);
    Ok(())
}

fn odd_ids_in_pages<T: Document>(port: Documents<T>, _: Metadata<T>, blank: T) -> Result<()> {
    // `A` and `a` would be one name.
    let wanted: Vec<_> =
        odd_ids().into_iter().filter(|id| id != "A" || !T::FILE.starts_with(['a', 'l'])).collect();
    for id in wanted.iter().rev() {
        port.create(with_id(&blank, id))?;
        assert_eq!(port.get(id.clone())?.unwrap().id(), Some(&**id));
    }
    assert_eq!(ids(&paged(|after| port.list().after(after).limit(6).fetch())?), wanted);
    refused!(port.create(with_id(&blank, "")), Invalid, "empty");
    refused!(port.create(with_id(&blank, &"x".repeat(513))), TooLarge, "512");
    Ok(())
}

cases! {
    fn every_kind_is_created_saved_updated_and_deleted_alike(store) {
        for_each_port!(store, lifecycle);
    }

    fn every_kind_takes_any_id_and_is_listed_by_it_in_pages(store) {
        for_each_port!(store, odd_ids_in_pages);
    }

    fn a_token_stays_valid_when_its_item_is_deleted(store) {
        ["a", "b", "c"].iter().try_for_each(|&id| store.kind("agent")?.put(id, b"{}").map(drop))?;
        let first = store.agents().list().limit(1).fetch()?;
        store.agents().delete("a")?;
        let rest = store.agents().list().after(first.next).limit(2).fetch()?;
        assert_eq!((ids(&rest), &rest.next), (vec!["b", "c"], &None));
        refused!("nonsense".parse::<PageToken>(), Invalid);
    }

    fn unknown_fields_and_values_survive_an_update(store) {
        let folder = backend::Collection::new("default/agents").folder("a");
        let json = br#"{"status": "paused", "later": {"n": 1.50}}"#;
        let ops = [("agent.json".into(), Op::Put(json.into()))].into();
        let change = Change { create: true, ops, ..Change::new(folder.clone()) };
        store.backend().lock(&[folder])?.commit(vec![change])?;
        let agent = store.agents().update("a", |agent| agent.max_iterations = Some(3))?;
        assert_eq!(agent.status, AgentStatus::Other("paused".into()));
        assert!(holds(store, r#""later": {"n": 1.50}"#)? && holds(store, r#""max_iterations": 3"#)?);
    }

    fn a_document_past_a_limit_is_refused(store) {
        let nested = |depth| (0..depth).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
        store.workflows().create(Workflow { steps: nested(100).into(), ..Default::default() })?;
        refused!(store.workflows().create(Workflow { steps: nested(110).into(), ..Default::default() }), TooLarge);
        refused!(store.kind("workflow")?.put("big", &vec![b' '; limits::VALUE_BYTES + 1]), TooLarge, "64 MiB");
        assert_eq!(store.workflows().list().fetch()?.len(), 1);
    }

    fn every_kind_can_be_reached_by_its_name_as_json(store) {
        chat(store, "c", 2)?;
        store.uploads().add(Upload { id: "u".into(), ..Default::default() }, &b"x"[..])?;
        for (kind, id, json) in [
            ("agent", "a", r#"{"description": "marked"}"#),
            ("llm-config", "l", r#"{"model": "marked"}"#),
            ("workflow", "w", r#"{"steps": ["marked"]}"#),
            ("upload", "u", r#"{"name": "marked"}"#),
            ("collection:own", "k", r#"["marked"]"#),
            ("log:own", "marked", r#"{"entries": [{"value": "marked"}]}"#),
            ("working-memory", "c", r#"{"entries": ["marked"]}"#),
            ("todos", "c", r#"{"items": [{"text": "marked"}]}"#),
            ("summary:c", "1", r#"{"from": 1, "to": 2, "text": "marked"}"#),
            ("trace:c", "t", r#"{"header": {"model": "marked"}}"#),
            ("session", "c", r#"{"title": "marked"}"#),
            ("conversation", "d", r#"{"topic": "marked"}"#),
        ] {
            let (port, is_marked) = (store.kind(kind)?, |json: &Json| json.as_str().contains("marked"));
            assert!(is_marked(&port.put(id, json.as_bytes())?) && is_marked(&port.get(id)?.unwrap()), "{kind}");
            assert_eq!(port.list(None, 9)?.iter().map(is_marked).collect::<Vec<_>>(), [true], "{kind}");
            assert!(port.delete(id)? && port.get(id)?.is_none(), "{kind}");
        }
        assert!(!holds(store, "marked")?);
    }

    fn a_wrong_field_or_kind_is_named_and_nothing_is_written(store) {
        refused!(store.kind("agnet"), Invalid, "agnet");
        for (json, named) in [
            (r#"{"max_iteration": 8}"#, "max_iteration"),
            (r#"{"max_iterations": "8"}"#, "max_iterations"),
            (r#"{"id": "b"}"#, "`id`"),
            ("[]", "object"),
            ("{} {}", "trailing"),
        ] {
            refused!(store.kind("agent")?.put("a", json.as_bytes()), Invalid, named);
        }
        assert!(testing::contents(store)?.is_empty());
    }
}
