use std::fs;
use std::time::{Duration, SystemTime};

use sheafdb::graph::{NewEvent, Worker};
use sheafdb::testing::{Throwaway, contents, deterministic};
use sheafdb::*;

use crate::faults::site::{LOG, Site, files_in, listed};

fn ids(report: Result<PruneReport>) -> Vec<String> {
    report.unwrap().items.into_iter().map(|item| item.id).collect()
}

fn newest(count: usize) -> Retention {
    Retention { count: Some(count), ..Retention::default() }
}

/// Oldest first, a second apart.
fn with_chats(ids: &[&str]) -> Throwaway {
    let store = Throwaway::on_disk(deterministic());
    ids.iter().for_each(|&id| _ = store.sessions().create(NewSession::new().id(id)).unwrap());
    store
}

#[test]
fn the_oldest_go_by_age_count_or_size_and_only_when_confirmed() -> Result<()> {
    let store = with_chats(&["a", "b", "c", "d"]);
    let (before, since) = (contents(&store)?, store.sessions().get("b")?.map(|session| session.created_at));
    let bytes = Some(store.stats()?.chats[0].bytes * 2);
    assert_eq!(ids(store.plan_prune(Prunable::Chats, &Retention { since, ..Retention::default() })), ["a"]);
    assert_eq!(ids(store.plan_prune(Prunable::Chats, &Retention { since, bytes, count: None })), ["b", "a"]);
    assert_eq!(ids(store.plan_prune(Prunable::Chats, &newest(1))), ["c", "b", "a"]);
    assert!(store.prune(Prunable::Chats, &Retention::default()).is_err() && contents(&store)? == before);
    assert_eq!((ids(store.prune(Prunable::Chats, &newest(3))), listed(&store).len()), (vec!["a".into()], 3));
    Ok(())
}

#[test]
fn any_activity_in_a_tree_counts_and_a_pin_anywhere_spares_it() -> Result<()> {
    let store =
        with_chats(&["pinned", "child-pinned", "idle", "child-spoke", "traced", "streaming", "compacted"]);
    store.messages("compacted").append(NewMessage::user("Hi"))?;
    for parent in ["child-pinned", "idle", "child-spoke"] {
        store.sessions().create(NewSession::new().id(format!("{parent}/sub")).parent(parent))?;
    }
    let since = Some(store.messages("child-spoke/sub").append(NewMessage::user("Hi"))?.message.at);
    store.summaries("compacted").save(Summary::new(1..=1, "A greeting"))?;
    store.traces("traced").record(Trace::new("", ""))?;
    store.messages("streaming").draft("reply").push("The")?;
    ["pinned", "child-pinned/sub"]
        .iter()
        .try_for_each(|&id| store.sessions().update(id, |own| own.pinned = true).map(drop))?;
    assert_eq!(ids(store.prune(Prunable::Chats, &Retention { since, ..Retention::default() })), ["idle"]);
    assert_eq!((store.sessions().get("idle/sub")?, store.check()?), (None, vec![]));
    Ok(())
}

#[test]
fn a_chat_is_in_use_whichever_port_has_written_to_it() -> Result<()> {
    let store = with_chats(&["idle", "renamed", "workspace", "todos", "memory", "vectors", "parent"]);
    store.sessions().create(NewSession::new().id("child").parent("parent"))?;
    store.vector_templates().save(VectorTemplate::new("notes", 1))?;
    let vectors = store.vector_stores().register("notes", VectorScope::Session("vectors".into()))?.id;
    let write = |chat: &str| store.workspace(&SessionId::from(chat)).write("notes.txt", &b"text"[..]);
    write("idle")?;

    let since = Some(store.agents().create(Agent::named("now"))?.created_at);
    store.sessions().update("renamed", |session| session.title = Some("Old".into()))?;
    write("workspace").and(write("child"))?;
    store.todos("todos").save(TodoList::default())?;
    store.working_memory("memory").save(WorkingMemory::default())?;
    let chunk = Chunk { id: "a".into(), file: "f".into(), embedding: vec![1.0], ..Chunk::default() };
    store.vectors(&vectors).upsert([chunk])?;
    let old = Retention { since, ..Retention::default() };
    assert_eq!(ids(store.prune(Prunable::Chats, &old)), ["idle", "renamed"]);
    Ok(())
}

#[test]
fn a_workspace_whose_use_was_not_noted_goes_by_its_files() {
    let site = Site::empty();
    let store = deterministic().open(site.root()).unwrap();
    ["idle", "edited"].iter().for_each(|&id| _ = store.sessions().create(NewSession::new().id(id)).unwrap());
    fs::create_dir(site.chat("edited").join("workspace")).unwrap();
    site.save("edited", "workspace/notes.txt", "written today");
    let since = Some(Timestamp::now() - Duration::from_secs(86_400));
    assert_eq!(ids(store.prune(Prunable::Chats, &Retention { since, ..Retention::default() })), ["idle"]);
}

#[test]
fn a_fresh_chat_whose_files_say_2001_survives_and_so_does_a_damaged_one() {
    let site = Site::with_chats(&["a", "b"]);
    site.save("b", LOG, "{torn\n");
    for file in files_in(&site.chat("a")) {
        fs::File::open(file)
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))
            .unwrap();
    }
    let (store, since) = (site.open(), Some(Timestamp::now() - Duration::from_secs(86_400)));
    assert!(ids(store.prune(Prunable::Chats, &Retention { since, ..Retention::default() })).is_empty());
    let report = store.prune(Prunable::Chats, &newest(0)).unwrap();
    assert_eq!((report.items.len(), report.damage.len(), listed(&store)), (1, 1, vec!["b".into()]));
}

#[test]
fn trace_bodies_go_and_their_headers_stay() -> Result<()> {
    let store = with_chats(&["pinned", "a"]);
    store.sessions().update("pinned", |session| session.pinned = true)?;
    ["pinned", "a", "a"]
        .iter()
        .try_for_each(|&chat| store.traces(chat).record(Trace::new("", "")).map(drop))?;
    assert_eq!(ids(store.prune(Prunable::Traces, &newest(1))), ["a"]);
    let expired = |chat| {
        store.traces(chat).headers().fetch().map(|all| Vec::from_iter(all.iter().map(|one| one.body_expired)))
    };
    assert_eq!((expired("a")?, expired("pinned")?), (vec![true, false], vec![false]));
    Ok(())
}

#[test]
fn finished_intake_goes_and_what_waits_stays() -> Result<()> {
    let store = with_chats(&[]);
    let scout = store.perspective("scout")?;
    let event = |key: &str| NewEvent {
        connector: "c".into(),
        conversation: "c".into(),
        key: key.into(),
        event: key.into(),
    };
    ["1", "2", "3"].iter().try_for_each(|key| scout.intake().enqueue(event(key)).map(drop))?;
    (0..2).try_for_each(|_| scout.intake().complete(&scout.intake().claim(&Worker::default())?.unwrap()))?;
    assert_eq!(ids(store.prune(Prunable::Intake, &newest(1))), ["scout"]);
    let left = scout
        .intake()
        .items(scout.conversation_id("c", "c"))
        .fetch()?
        .into_iter()
        .map(|item| item.event.to_string());
    assert_eq!(Vec::from_iter(left), ["null", "\"2\"", "\"3\""]);
    Ok(())
}

#[test]
fn a_chat_whose_pin_may_have_been_lost_to_a_repair_is_spared() {
    let site = Site::with_chats(&["a", "b"]);
    site.save("a", "session.json", r#"{"pinned": true,}"#);
    let store = site.open();
    store.repair().unwrap();
    assert_eq!(ids(store.prune(Prunable::Chats, &newest(0))), ["b"]);
}
