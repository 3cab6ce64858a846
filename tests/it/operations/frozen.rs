//! The store in `fixtures/format-1`, which holds every kind and never changes. Every release must open it whole.

use std::fs;
use std::io::read_to_string;

use sheafdb::graph::{EffectStatus, IntakeState};
use sheafdb::testing::{Throwaway, contents, deterministic};
use sheafdb::*;

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");

pub fn open() -> Store {
    deterministic().access(Access::ReadOnly).open(PATH).unwrap()
}

pub fn read_every_kind(store: &Store) -> Result<()> {
    assert_eq!(store.check()?, []);
    let sidebar = store.sessions().headers().user("ada").fetch()?;
    let rows = sidebar.iter().map(|header| (header.id.as_str(), header.message_count, header.pinned));
    assert_eq!(Vec::from_iter(rows), [("trip", 5, true), ("Fork/é", 2, false)]);
    assert_eq!(store.sessions().list().children_of("trip").fetch()?[0].id, "research");
    assert_eq!(store.conversations().get("room")?.unwrap().topic.as_deref(), Some("Release"));
    assert_eq!(store.namespace("Staging")?.sessions().list().fetch()?.len(), 1);

    let (port, messages) = (store.messages("trip"), store.messages("trip").all()?.whole()?);
    assert_eq!(Vec::from_iter(messages.iter().map(|message| message.seq)), [1, 2, 3, 6, 7]);
    assert_eq!(
        messages[0].body.as_str(),
        r#"{"role":"user","content":"To Lyon?","n":[1.50,12345678901234567890123]}"#
    );
    assert_eq!((messages[0].token_count, messages[3].content().text.len()), (Some(3), 132_000));
    assert_eq!(read_to_string(port.open_attachment(&messages[4].attachments[0])?).unwrap(), "ticket");
    assert_eq!((port.retracted()?[0].seq, &*port.drafts().fetch()?[0].text), (4, "The 09:04"));
    assert_eq!(store.summaries("trip").context()?.summaries[0].text, "Asked for Lyon.");
    assert_eq!(store.working_memory("trip").get()?.unwrap().entries, ["home: Paris".into()]);
    assert_eq!(store.todos("trip").get()?.unwrap().items[0].text, "Book");
    assert_eq!(store.traces("trip").get("call")?.unwrap().body.unwrap().response, "out".into());

    assert_eq!(store.agents().by_name("ASSISTANT")?.unwrap().id, "assistant");
    assert_eq!(
        open().llm_configs().reveal(&store.llm_configs().resolve("large")?)?.unwrap().as_str(),
        "not-a-real-key"
    );
    assert_eq!(read_to_string(store.uploads().open("timetable")?).unwrap(), "09:04\n");
    assert_eq!(
        store.workflow_runs().list().workflow("draft-and-approve").fetch()?[0].frames,
        "waiting".into()
    );
    for scope in [
        WorkspaceScope::user("ada"),
        WorkspaceScope::user_and_agent("ada", "assistant"),
        WorkspaceScope::Session("trip".into()),
    ] {
        assert_eq!(store.workspace(scope).read("notes/a.md")?.unwrap(), b"# Notes\n");
    }
    let own = store.collection::<u64>("counters");
    assert_eq!(
        (own.get("users/ada")?.unwrap().value, own.log("history").get("monday")?.unwrap().value),
        (2, 7)
    );
    let vectors = store.vectors(store.vector_stores().id_for("notes", &VectorScope::Global));
    assert_eq!(vectors.search(&[1.0, 0.0], 1, &Object::new())?[0].chunk.embedding, [0.75, 0.25]);

    let scout = store.perspective("scout")?;
    let (channel, run) =
        (scout.conversation_id("slack", "C42"), scout.runs().list().fetch()?.items.remove(0));
    assert_eq!(
        (scout.messages(&channel).all()?.len(), scout.conversations().participants(&channel).fetch()?.len()),
        (2, 1)
    );
    assert_eq!(scout.context(&channel).memories().fetch()?[0].revision, 2);
    let states = scout.intake().items(&channel).fetch()?.into_iter().map(|item| item.state);
    assert_eq!(Vec::from_iter(states), [IntakeState::Done, IntakeState::Dead, IntakeState::Waiting]);
    assert_eq!((run.rounds, scout.runs().steps(&run.id).fetch()?.len()), (1, 3));
    assert_eq!(scout.recover()?.uncertain_replies[0].status, EffectStatus::Started);
    assert_eq!(
        [
            scout.identities().list().fetch()?.len(),
            scout.actors().list().fetch()?.len(),
            scout.connectors().list().fetch()?.len()
        ],
        [1; 3]
    );
    #[cfg(feature = "migrate")]
    assert_eq!(
        store.migration_status(&Migrations::from_sources([("", ""); 0])?)?[0].state,
        MigrationState::Applied
    );
    Ok(())
}

#[test]
fn format_1_opens_whole_and_takes_writes() -> Result<()> {
    read_every_kind(&open())?;
    let copy = Throwaway::on_disk(Store::options()).with_fixture(PATH);
    assert!(copy.seed(&Starter::bundled())?.iter().all(|seeded| !seeded.added));
    assert_eq!(copy.messages("trip").append(NewMessage::user("Thanks"))?.message.seq, 8);
    let erased = graph::Observation::new("slack", "D7", "U7", "1", serde_json::json!({}));
    assert!(copy.perspective("scout")?.capture(erased)?.duplicate);
    Ok(())
}

/// The journal is all that a power cut has left of the last commits.
#[test]
fn a_format_1_journal_is_replayed() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join(".sheaf")).unwrap();
    fs::copy(format!("{PATH}/sheaf.json"), directory.path().join("sheaf.json")).unwrap();
    fs::copy(format!("{PATH}.journal"), directory.path().join(".sheaf/journal")).unwrap();
    let store = Store::open(directory.path()).unwrap();
    assert_eq!(store.messages("late").all().unwrap()[0].content().text, "Only in the journal");
    assert_eq!(contents(&store).unwrap().len(), 3);
}
