//! What a bot knows when it opens a store that it has not just written.

use std::fs;

use serde_json::{Value, json};
use sheafdb::graph::*;
use sheafdb::{Error, Result};

use crate::faults::site::Site;

fn said(place: impl Into<Place>, sender: &str, id: &str, text: &str) -> Observation {
    Observation::new("chat", place, sender, id, json!({ "text": text }))
}

#[test]
fn a_run_owns_its_conversation_although_the_saved_headers_are_older() -> Result<()> {
    let (site, saved) = (Site::empty(), tempfile::tempdir().unwrap());
    let start = |room: &str, id: &str| {
        let scout = site.open().perspective("scout")?;
        scout.runs().list().fetch()?;
        scout.runs().start(scout.capture(said(room, "ada", id, "Hello"))?.reference(), &Worker::default())
    };
    let (cache, old_cache) = (site.root().join(".sheaf/cache"), saved.path().join("cache"));
    start("elsewhere", "1")?;
    fs::rename(&cache, &old_cache).unwrap();
    start("C1", "1")?;
    // As after a power cut.
    fs::remove_dir_all(&cache).and_then(|()| fs::rename(&old_cache, &cache)).unwrap();
    fs::remove_file(site.root().join(".sheaf/state")).unwrap();

    let scout = site.open().perspective("scout")?;
    let second = scout.capture(said("C1", "ada", "2", "Hello"))?.reference();
    assert!(matches!(scout.runs().start(second, &Worker::default()), Err(Error::Conflict(_))));
    Ok(())
}

#[test]
fn the_strangers_and_edits_of_a_store_from_the_first_release_count() -> Result<()> {
    let site = Site::empty();
    let scout = site.open().perspective("scout")?;
    let [direct, other] = ["D", "E"].map(|id| Place::from(id).members(["ada"]));
    let hello = scout.capture(said(direct, "ada", "1", "Hello"))?;
    scout.memories().remember(NewMemory::new("hers", Audience::actors([&hello.actor])))?;
    scout.capture(said("D", "eve", "2", "Hello"))?;
    scout.capture(said("D", "ada", "3", "Goodbye").edit_of("1"))?;
    let elsewhere = scout.conversations().upsert("chat", other)?.id;

    let folder =
        site.root().join("default/perspectives/scout/conversations").join(hello.conversation.as_str());
    fs::remove_file(folder.join("edits.jsonl")).unwrap();
    for (file, field) in [("conversation.json", "is_tracked"), ("members.json", "strangers")] {
        let mut document: Value = serde_json::from_slice(&fs::read(folder.join(file)).unwrap()).unwrap();
        document.as_object_mut().unwrap().remove(field).unwrap();
        fs::write(folder.join(file), document.to_string()).unwrap();
    }
    for id in ["4", "5"] {
        assert!(scout.context(&hello.conversation).memories().fetch()?.is_empty());
        assert_eq!(scout.context(&elsewhere).recall(hello.reference())?, None);
        scout.capture(said("D", "ada", id, "More"))?;
    }
    Ok(())
}
