//! Workspaces and uploads.

use std::io::Read;

use super::support::*;
use crate::*;

fn paths(files: &[WorkspaceFile]) -> Vec<&str> {
    files.iter().map(|file| &*file.path).collect()
}

cases! {
    fn workspace_files_are_written_listed_replaced_and_deleted(store) {
        let (files, content) = (store.workspace(WorkspaceScope::user("ada")), noise(300_000));
        let all = ["100%_ é.txt", "empty", "notes.jsonl", "notes/deep/session.json", "notes/x"];
        all.iter().try_for_each(|path| files.write(path, &b"not JSON"[..]).map(drop))?;
        files.write("empty", &b""[..])?;
        assert_eq!(files.write("notes/x", &content[..])?.size, 300_000);
        assert!(files.read("notes/x")?.unwrap() == content && bytes(files.open("notes/x")?.unwrap()) == content);
        assert_eq!((files.read("empty")?, files.size("empty")?, files.total_size()?), (Some(vec![]), Some(0), 300_024));
        assert_eq!((files.read("absent")?, files.read("notes")?, files.read("empty/below")?), (None, None, None));
        assert_eq!(paths(&paged(|after| files.list("").after(after).limit(2).fetch())?), all);
        assert_eq!(paths(&files.list("notes/").fetch()?), all[3..]);
        assert_eq!([files.delete("notes")?, files.delete("notes")?, files.delete("empty")?], [2, 0, 1]);
        files.write("notes", &b"a file now"[..])?;
        files.write("empty/a directory now", &b""[..])?;
        assert_eq!((files.delete("")?, files.total_size()?), (4, 0));
    }

    fn a_path_cannot_leave_its_scope_or_be_both_file_and_directory(store) {
        chat(store, "a", 1)?;
        let files = store.workspace(&SessionId::from("a"));
        for path in ["../session.json", "/etc/x", "a/../../x", "..", "a//b", "./a", "a\\b", "a\0b"] {
            refused!(files.write(path, &b"x"[..]), Invalid, &format!("{path:?}"));
            refused!(files.read(path), Invalid);
            refused!(files.delete(path), Invalid);
            refused!(files.list(path).fetch(), Invalid);
        }
        files.write("a/b", &b"x"[..])?;
        refused!(files.write("a", &b"x"[..]), Invalid, "a directory");
        refused!(files.write("a/b/c", &b"x"[..]), Invalid, "a file");
        refused!(files.write("a/b", b"half".chain(Broken)), Io);
        assert_eq!((files.read("a/b")?, files.total_size()?), (Some(b"x".into()), 1));
    }

    fn no_scope_sees_anothers_files_and_a_sessions_go_with_it(store) {
        chat(store, "ada", 0)?;
        let scopes = [
            WorkspaceScope::user("ada"),
            WorkspaceScope::user("Ada"),
            WorkspaceScope::user_and_agent("ada", "a-b"),
            WorkspaceScope::user_and_agent("ada-a", "b"),
            WorkspaceScope::Session("ada".into()),
        ];
        scopes.iter().zip(0..).try_for_each(|(scope, mark)| store.workspace(scope).write("f", &[mark][..]).map(drop))?;
        store.sessions().delete("ada")?;
        let read = scopes.iter().map(|scope| store.workspace(scope).read("f")).collect::<Result<Vec<_>>>()?;
        assert_eq!(read, [Some(vec![0]), Some(vec![1]), Some(vec![2]), Some(vec![3]), None]);
    }

    fn an_upload_streams_in_and_out_and_only_its_labels_change(store) {
        let (uploads, content) = (store.uploads(), noise((2 << 20) + 1));
        let upload = uploads.add(Upload { id: "A b".into(), ..Upload::named(ODD_TEXT) }, &content[..])?;
        assert_eq!((upload.size, &*upload.blake3), (content.len() as u64, &*blake3::hash(&content).to_hex()));
        refused!(uploads.add(upload.clone(), &content[..]), AlreadyExists);
        refused!(uploads.update("A b", |upload| upload.blake3 = "0".repeat(64)), Invalid, "cannot be changed");
        let renamed = uploads.save(Upload { id: "A b".into(), ..Upload::named("other") })?;
        assert_eq!(renamed, Upload { name: "other".into(), ..upload });
        assert!(bytes(uploads.open("A b")?) == content);
        assert_eq!(uploads.list().fetch()?.items, [renamed]);
        assert!(uploads.delete("A b")? && testing::contents(store)?.is_empty());
        refused!(uploads.open("A b"), NotFound);
    }

    fn an_upload_needs_whole_content_with_the_hash_that_it_states(store) {
        let (uploads, stating) = (store.uploads(), Upload { blake3: blake3::hash(b"").to_string(), ..Default::default() });
        refused!(uploads.create(stating.clone()), Invalid, "needs its content");
        refused!(uploads.add(stating.clone(), &b"x"[..]), Invalid, "hash");
        refused!(uploads.add(Upload::default(), b"half".chain(Broken)), Io);
        assert!(testing::contents(store)?.is_empty());
        assert_eq!(bytes(uploads.open(uploads.add(stating, &b""[..])?.id)?), b"");
    }
}
