//! `check` names each fault, and `repair` mends it without discarding a byte.

use std::fs;

use sheafdb::{Error, Finding, NewSession};

use super::site::{LOG, SESSION, Site, copy_tree, listed, row, say, sidebar, texts};

fn places(findings: &[Finding]) -> Vec<(&str, Option<u64>)> {
    let places = findings.iter().map(|Finding { damage, .. }| (&*damage.path, damage.line));
    places.map(|(path, line)| (path.trim_start_matches("default/conversations/"), line)).collect()
}

#[test]
fn check_names_file_line_and_remedy_and_repair_can_be_run_twice() {
    let site = Site::with_chats(&["a", "b", "c", "healthy"]);
    site.open().sessions().create(NewSession::new().id("orphan").parent("c")).unwrap();
    site.replace("a", LOG, r#""two"}"#, r#""two, with a typo}"#);
    site.replace("b", SESSION, r#""title": "b","#, r#""title": "a lost title" oops"#);
    fs::remove_dir_all(site.chat("c")).unwrap();
    copy_tree(&site.chat("healthy"), &site.chat("healthy (Copy)"));
    let store = site.open();
    let before = site.stored_contents();
    let findings = store.check().unwrap();
    let expected = [
        ("a/messages.jsonl", Some(2)),
        ("b/session.json", Some(3)),
        ("healthy (Copy)", None),
        ("orphan/session.json", None),
    ];
    assert_eq!(places(&findings), expected);
    assert!(findings.iter().all(|finding| finding.repair.is_some()));
    assert!(before.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes));

    assert_eq!(store.repair().unwrap(), findings);
    assert!(site.has_set_aside("two, with a typo") && site.has_set_aside("a lost title"));
    assert_eq!(listed(&store), ["a", "b", "healthy", "healthy-copy", "orphan"]);
    assert!(sidebar(&store).iter().all(|header| !header.damaged));
    assert_eq!((texts(&store, "a"), texts(&store, "b").len()), (vec!["one".into(), "three".into()], 3));

    store.checkpoint().unwrap();
    let repaired = site.stored_contents();
    assert_eq!((store.repair().unwrap(), store.check().unwrap()), Default::default());
    assert!(repaired.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes));
}

#[test]
fn repair_does_not_free_the_seq_of_a_damaged_last_line_for_a_retraction_to_hide() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    store.messages("a").retract(3..).unwrap();
    site.replace("a", LOG, r#""three""#, r#""three"#);
    store.repair().unwrap();
    say(&store, "a", "new");
    assert_eq!(texts(&store, "a"), ["one", "two", "new"]);
}

#[test]
fn a_damaged_document_is_not_taken_for_an_absent_one() {
    let site = Site::with_chats(&["a"]);
    site.save("a", SESSION, "{\"title\": ");
    let store = site.open();
    assert!(matches!(store.sessions().get("a"), Err(Error::Damaged(_))));
    assert!(store.sessions().get_or_create(NewSession::new().id("a")).is_err());
    assert!(store.sessions().update("a", |session| session.pinned = true).is_err());
    assert_eq!(site.read("a", SESSION), "{\"title\": ");
}

#[test]
fn a_conflicted_copy_is_reported_and_neither_merged_nor_deleted() {
    let site = Site::with_chats(&["a"]);
    let names = ["messages (ada's conflicted copy 2026-01-02).jsonl", "session.sync-conflict-20260102.json"];
    let theirs = site.read("a", LOG).replace("three", "theirs");
    names.iter().for_each(|name| site.save("a", name, &theirs));
    let store = site.open();
    let findings = store.repair().unwrap();
    assert_eq!(places(&findings).iter().map(|(path, _)| &path[2..]).collect::<Vec<_>>(), names);
    assert!(findings.iter().all(|finding| finding.repair.is_none()));
    assert_eq!(texts(&store, "a"), ["one", "two", "three"]);
    assert_eq!(names.map(|name| site.read("a", name)), [theirs.as_str(); 2]);
}

#[test]
fn the_marks_of_a_git_merge_hide_neither_side() {
    let site = Site::with_chats(&["a"]);
    let line = |text| format!("{{\"seq\":4,\"body\":{{\"role\":\"user\",\"content\":\"{text}\"}}}}\n");
    let merged = ["<<<<<<< HEAD\n", &line("ours"), "=======\n", &line("theirs"), ">>>>>>> other\n"].concat();
    site.save("a", LOG, site.read("a", LOG) + &merged);
    let store = site.open();
    assert!(row(&store, "a").damaged);
    assert_eq!(texts(&store, "a")[3..], ["ours", "theirs"]);
    store.repair().unwrap();
    assert_eq!((texts(&store, "a").len(), say(&store, "a", "new").seq), (5, 6));
}

#[cfg(unix)]
#[test]
fn a_pipe_a_directory_or_a_dangling_link_in_a_files_place_stops_nothing() {
    let site = Site::with_chats(&["directory", "healthy", "link", "pipe"]);
    let vacated = |chat| site.chat(chat).join(SESSION);
    ["directory", "link", "pipe"].into_iter().for_each(|chat| fs::remove_file(vacated(chat)).unwrap());
    fs::create_dir(vacated("directory")).unwrap();
    std::os::unix::fs::symlink("nowhere", vacated("link")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(vacated("pipe")).status().unwrap().success());
    let store = site.open();
    assert_eq!(
        listed(&store).into_iter().map(|chat| row(&store, &chat).damaged).collect::<Vec<_>>(),
        [true, false, true, true]
    );
    let findings = store.check().unwrap();
    for chat in ["directory", "link", "pipe"] {
        assert!(places(&findings).contains(&(&format!("{chat}/{SESSION}"), None)), "{chat}: {findings:?}");
        assert_eq!(say(&store, chat, "four").seq, 4);
    }
}
