//! Neither damage nor its repair lets out what was held back.

use std::fs;

use serde_json::json;
use sheafdb::graph::*;
use sheafdb::{Error, Store};

use crate::faults::site::{Site, files_in};

/// A store in which Ada has told the agent a secret, and Eve has a conversation of her own.
fn told(site: &Site) -> (Store, Perspective, Captured, ConversationId) {
    let store = site.open();
    let scout = store.perspective("scout").unwrap();
    let secret =
        Observation::new("chat", Place::from("D").members(["ada"]), "ada", "1", json!({"text": "secret"}));
    let captured = scout.capture(secret).unwrap();
    let eves = scout.conversations().upsert("chat", Place::from("E").members(["eve"])).unwrap().id;
    (store, scout, captured, eves)
}

/// Takes the last closing brace out of the one file with this name.
fn spoil(site: &Site, name: &str) {
    let path = files_in(&site.root()).into_iter().find(|path| path.ends_with(name)).unwrap();
    let mut text = fs::read_to_string(&path).unwrap();
    text.remove(text.rfind('}').unwrap());
    fs::write(path, text).unwrap();
}

#[test]
fn a_memory_whose_narrowing_is_lost_is_heard_by_nobody() {
    let site = Site::empty();
    let (store, scout, captured, eves) = told(&site);
    let memory = scout.memories().remember(NewMemory::new("secret", Audience::Everyone)).unwrap();
    scout
        .memories()
        .revise(&memory.id, NewMemory::new("secret", Audience::actors([&captured.actor])))
        .unwrap();
    #[cfg(feature = "search")]
    assert!(scout.context(&eves).search("secret").fetch().unwrap().is_empty());
    spoil(&site, "revisions.jsonl");
    #[cfg(feature = "search")]
    {
        let [matching, other] =
            ["secret", "other"].map(|word| scout.context(&eves).search(word).fetch().unwrap());
        assert_eq!(matching, other);
    }
    store.repair().unwrap();
    assert!(scout.context(&eves).memories().fetch().unwrap().is_empty());
    assert_eq!(store.check().unwrap(), []);
}

#[test]
fn a_deleted_message_whose_retraction_is_lost_is_retracted_again() {
    let site = Site::empty();
    let (store, scout, captured, _) = told(&site);
    scout.capture(Observation::new("chat", "D", "ada", "2", json!({})).deletion_of("1")).unwrap();
    spoil(&site, "amendments.jsonl");
    store.repair().unwrap();
    assert_eq!(scout.context(&captured.conversation).recall(captured.reference()).unwrap(), None);
    assert_eq!(store.check().unwrap(), []);
}

#[test]
fn an_effect_whose_record_is_lost_is_not_offered_again() {
    let site = Site::empty();
    let (store, scout, captured, _) = told(&site);
    let runs = scout.runs();
    let lease = runs.start(captured.reference(), &Worker::default()).unwrap().unwrap().lease;
    assert!(matches!(runs.begin_effect(&lease, "pay", json!({})), Ok(Begun::Perform(_))));
    runs.end_effect(&lease, "pay", Resolution::Happened(json!({}).into())).unwrap();
    spoil(&site, "pay.json");
    store.repair().unwrap();
    assert!(matches!(runs.begin_effect(&lease, "pay", json!({})), Err(Error::Damaged(_))));
}
