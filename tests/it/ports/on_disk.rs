//! What the ports leave in the files of a store that is still open, and what people can do to those files.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use sheafdb::testing::{Throwaway, assert_golden, deterministic, difference};
use sheafdb::*;

const SECRET: &str = "confidential";

/// Whether any file has the secret, the journal and the caches included.
fn is_on_disk(store: &Throwaway) -> bool {
    let entries = walkdir::WalkDir::new(store.path().unwrap()).into_iter().flatten();
    let mut contents = entries.filter_map(|entry| fs::read(entry.path()).ok());
    contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(SECRET))
}

fn with_chat() -> Throwaway {
    let store = Throwaway::on_disk(deterministic());
    store.sessions().create(NewSession::new().id("a")).unwrap();
    store
}

#[test]
fn an_api_key_never_reaches_a_file() -> Result<()> {
    let store = with_chat();
    store.llm_configs().create(LlmConfig { api_key: Some(SECRET.into()), ..LlmConfig::named("large") })?;
    store.traces("a").record(Trace::new(serde_json::json!({"headers": {"Authorization": SECRET}}), ""))?;
    assert!(!is_on_disk(&store));
    Ok(())
}

#[test]
fn whatever_is_deleted_is_in_no_file() -> Result<()> {
    type Step = fn(&Store) -> Result<()>;
    let say: Step = |store| store.messages("a").append(NewMessage::user(SECRET)).map(drop);
    let steps: [(Step, Step); 5] = [
        (say, |store| store.sessions().delete("a").map(drop)),
        (say, |store| store.messages("a").purge(..)),
        (
            |store| {
                let draft = store.messages("a").draft("d");
                draft.push(SECRET).and_then(|_| draft.finish()).map(drop)
            },
            |store| store.messages("a").purge(..),
        ),
        (
            |store| store.messages("a").draft("d").push(SECRET).map(drop),
            |store| store.messages("a").draft("d").discard().map(drop),
        ),
        (
            |store| store.collection::<String>("own").log("l").append(SECRET.into()).map(drop),
            |store| store.collection::<String>("own").log("l").rewrite(Vec::clear),
        ),
    ];
    for (index, (write, erase)) in steps.into_iter().enumerate() {
        let store = with_chat();
        write(&store)?;
        store.sessions().headers().fetch()?;
        assert!(is_on_disk(&store));
        erase(&store)?;
        assert!(!is_on_disk(&store), "case {index}");
    }
    for (kind, id, json) in [
        ("agent", "g", r#"{"name": "confidential"}"#),
        ("todos", "a", r#"{"items": [{"text": "confidential"}]}"#),
        ("trace:a", "t", r#"{"header": {"model": "confidential"}, "body": {"request": "confidential"}}"#),
        ("collection:own", "k", r#""confidential""#),
    ] {
        let store = with_chat();
        store.kind(kind)?.put(id, json.as_bytes())?;
        assert!(is_on_disk(&store) && store.kind(kind)?.delete(id)? && !is_on_disk(&store), "{kind}");
    }
    Ok(())
}

#[test]
fn trace_headers_are_listed_without_opening_a_body() -> Result<()> {
    let store = with_chat();
    store.traces("a").record(Trace::new("in", "out").id("t"))?;
    fs::write(store.path().unwrap().join("default/conversations/a/traces/t.json"), "not JSON").unwrap();
    assert_eq!(store.traces("a").headers().fetch()?.whole()?.len(), 1);
    assert!(matches!(store.traces("a").get("t"), Err(Error::Damaged(_))));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_link_does_not_lead_out_of_a_workspace() -> Result<()> {
    let (store, outside) = (with_chat(), tempfile::tempdir().unwrap());
    let (files, kept) = (store.workspace(&SessionId::from("a")), outside.path().join("kept"));
    files.write("own", &b"x"[..])?;
    fs::write(&kept, SECRET).unwrap();
    let workspace = store.path().unwrap().join("default/conversations/a/workspace");
    std::os::unix::fs::symlink(outside.path(), workspace.join("directory")).unwrap();
    std::os::unix::fs::symlink(&kept, workspace.join("file")).unwrap();
    for path in ["file", "directory/kept"] {
        assert!(!matches!(files.read(path), Ok(Some(_))), "{path}");
        _ = (files.write(path, &b"overwritten"[..]), files.delete(path));
    }
    assert!(files.write("directory/new", &b"x"[..]).is_err());
    assert_eq!(files.list("").fetch()?.len(), 1);
    store.sessions().delete("a")?;
    assert_eq!(
        (fs::read_to_string(kept).unwrap(), fs::read_dir(outside.path()).unwrap().count()),
        (SECRET.into(), 1)
    );
    Ok(())
}

#[test]
fn a_store_that_differs_from_its_golden_folder_fails_with_a_diff() -> Result<()> {
    let (golden, store) = (with_chat(), with_chat());
    assert_eq!(difference(&golden, &store)?, "");
    store.sessions().update("a", |session| session.pinned = true)?;
    let diff = difference(&golden, &store)?;
    assert!(diff.starts_with("--- expected/default/conversations/a/session.json\n"), "{diff}");
    assert!(diff.contains("-  \"pinned\": false,\n+  \"pinned\": true,\n"), "{diff}");
    let is_accepting = std::env::var("SHEAF_ACCEPT").is_ok_and(|value| value == "1");
    let compared = catch_unwind(AssertUnwindSafe(|| assert_golden(&store, golden.path().unwrap())));
    assert_eq!(compared.is_ok(), is_accepting);
    Ok(())
}
