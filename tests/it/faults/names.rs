//! Ids never collide, and never lead out of the store.

use std::collections::HashSet;
use std::fs;

use sheafdb::{Agent, NewSession, Store, Trace, Upload, WorkspaceScope};

use super::site::{Site, copy_tree, files_in, listed, say, texts};

const IDS: &[&str] = &[
    "k:1",
    "k_1",
    "Run",
    "run",
    "..",
    ".",
    "../../../escape",
    "/escape",
    "a/b",
    "a\\b",
    "a-b",
    "CON",
    "con",
    "x.",
    "x",
    " ",
    "чат",
    "聊天",
    "é",
    "e\u{301}",
    "a\0b",
    ".sheaf",
];

/// A way to store a text under an id, and to read it back.
type Place = (fn(&Store, &str), fn(&Store, &str) -> String);

const PLACES: &[Place] = &[
    (
        |store, id| {
            store.sessions().create(NewSession::new().id(id)).unwrap();
            say(store, id, id);
        },
        |store, id| texts(store, id).concat(),
    ),
    (
        |store, id| {
            drop(store.namespace(id).unwrap().sessions().create(NewSession::new().id("a").title(id)).unwrap())
        },
        |store, id| store.namespace(id).unwrap().sessions().get("a").unwrap().unwrap().title.unwrap(),
    ),
    (
        |store, id| drop(store.collection::<String>(id).create((id, id.to_owned())).unwrap()),
        |store, id| store.collection::<String>(id).get(id).unwrap().unwrap().value,
    ),
    (
        |store, id| drop(store.collection::<String>("logs").log(id).append(id.into()).unwrap()),
        |store, id| {
            store
                .collection::<String>("logs")
                .log(id)
                .last(9)
                .unwrap()
                .into_iter()
                .map(|entry| entry.value)
                .collect()
        },
    ),
    (
        |store, id| {
            let agent = Agent { id: id.into(), ..Agent::named(format!("agent {:?}", id.as_bytes())) };
            store.agents().create(agent).unwrap();
        },
        |store, id| store.agents().get(id).unwrap().unwrap().id.to_string(),
    ),
    (
        |store, id| {
            drop(store.uploads().add(Upload { id: id.into(), ..Upload::named(id) }, id.as_bytes()).unwrap())
        },
        |store, id| std::io::read_to_string(store.uploads().open(id).unwrap()).unwrap(),
    ),
    (
        |store, id| {
            drop(store.workspace(WorkspaceScope::user_and_agent(id, id)).write("f", id.as_bytes()).unwrap())
        },
        |store, id| {
            let file = store.workspace(WorkspaceScope::user_and_agent(id, id)).read("f").unwrap().unwrap();
            String::from_utf8(file).unwrap()
        },
    ),
    (
        |store, id| drop(store.traces("host").record(Trace::new(id, "").id(id)).unwrap()),
        |store, id| store.traces("host").get(id).unwrap().unwrap().body.unwrap().request.parse().unwrap(),
    ),
    (
        |store, id| _ = store.messages("host").draft(id).push(id).unwrap(),
        |store, id| store.messages("host").draft(id).get().unwrap().unwrap().text,
    ),
];

#[test]
fn awkward_ids_stay_distinct_and_inside_the_store_wherever_an_id_is_taken() {
    let site = Site::with_chats(&["host"]);
    let store = site.open();
    for (write, read) in PLACES {
        IDS.iter().for_each(|id| write(&store, id));
        assert_eq!(IDS.iter().map(|id| read(&store, id)).collect::<Vec<_>>(), IDS);
    }
    assert_eq!((listed(&store).len(), store.check().unwrap()), (IDS.len() + 1, Vec::new()));
    assert_eq!(fs::read_dir(site.outside()).unwrap().count(), 1);
    // They would stay distinct on a disk that ignores case, or normalises Unicode.
    let files = files_in(&site.root());
    let paths = files.iter().map(|file| file.strip_prefix(site.root()).unwrap().to_str().unwrap());
    let folded: HashSet<_> = paths.filter(|path| path.is_ascii()).map(str::to_lowercase).collect();
    assert_eq!(folded.len(), files.len());
}

#[test]
fn a_workspace_path_cannot_leave_its_scope() {
    let site = Site::empty();
    let store = site.open();
    let files = store.workspace(WorkspaceScope::user("ada"));
    files.write("inside", &b""[..]).unwrap();
    let outside = site.outside().join("escape");
    #[cfg(unix)]
    {
        let inside = files_in(&site.root()).into_iter().find(|file| file.ends_with("inside")).unwrap();
        std::os::unix::fs::symlink(site.outside(), inside.with_file_name("link")).unwrap();
        assert!(
            files.write("link/escape", &b"x"[..]).is_err() && files.read("link/data/sheaf.json").is_err()
        );
    }
    for path in ["..", "../../../../../escape", "a/../../escape", "..\\escape", outside.to_str().unwrap(), ""]
    {
        assert!(files.write(path, &b"x"[..]).is_err() && files.read(path).is_err(), "{path}");
    }
    assert!(!outside.exists());
}

#[test]
fn a_moved_store_opens() {
    let site = Site::with_chats(&["a", "Чат"]);
    listed(&site.open());
    let moved = site.outside().join("elsewhere é");
    fs::rename(site.root(), &moved).unwrap();
    let store = Store::open(moved).unwrap();
    assert_eq!((listed(&store), say(&store, "Чат", "four").seq), (vec!["a".into(), "Чат".into()], 4));
    assert!(!site.root().exists());
}

#[test]
fn a_copied_folder_is_a_chat_of_its_own() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    copy_tree(&site.chat("a"), &site.chat("b"));
    say(&store, "b", "four");
    store.sessions().update("b", |session| session.pinned = true).unwrap();
    assert_eq!(listed(&store), ["a", "b"]);
    assert_eq!((texts(&store, "a").len(), store.sessions().get("a").unwrap().unwrap().pinned), (3, false));
}
