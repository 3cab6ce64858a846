use std::fs;
use std::time::Duration;

use sheafdb::testing::contents;
use sheafdb::*;

use crate::faults::site::{SESSION, Site};
use crate::processes::{finish, spawn, worker};

fn set(sources: &[(&str, &str)]) -> Result<Migrations> {
    Migrations::from_sources(
        sources.iter().map(|(name, program)| (name, format!("# kind: session\n{program}"))),
    )
}

fn tags(store: &Store) -> Vec<String> {
    store.sessions().get("a").unwrap().unwrap().tags
}

#[test]
fn missing_versions_are_applied_in_numeric_order_even_below_the_highest() -> Result<()> {
    let site = Site::with_chats(&["a"]);
    let (store, files) = (
        site.open(),
        [("10_ten", r#".tags += ["10"]"#), ("9_nine", r#".tags += ["9"]"#), ("2", r#".tags += ["2"]"#)],
    );
    store.namespace("other")?.sessions().create(NewSession::new().id("a"))?;
    let rehearsed = store.rehearse_migrations(&set(&files)?)?;
    assert!(
        rehearsed.iter().all(|status| (status.state, status.changed) == (MigrationState::Pending, 2))
            && tags(&store).is_empty()
    );
    store.migrate(&set(&files[..2])?)?;
    store.migrate(&set(&files)?)?;
    assert_eq!([tags(&store), tags(&store.namespace("other")?)], [["9", "10", "2"]; 2]);
    assert_eq!(store.sessions().headers().tag("2").fetch()?.len(), 1);

    store.namespace("later")?.sessions().create(NewSession::new().id("a"))?;
    let copy = Store::memory();
    store.copy_to(&copy, &CopyOptions { sections: vec![Section::Chats], overwrite: false }, |_| {})?;
    assert!(copy.migrate(&set(&files)?)?.iter().all(|status| status.state == MigrationState::Applied));
    assert_eq!((tags(&copy).len(), tags(&copy.namespace("later")?).len()), (3, 0));
    assert_eq!(store.migration_status(&set(&[])?)?[0].kind, None);
    Ok(())
}

#[test]
fn what_a_program_leaves_alone_keeps_its_order_and_its_digits() -> Result<()> {
    let site = Site::with_chats(&["a", "b"]);
    site.save(
        "a",
        SESSION,
        "\u{feff}{\"z\": [1.50, 12345678901234567890123, 1e3, \"é\\u0000\"], \"title\": \"a\"}\r\n",
    );
    let untouched = site.read("b", SESSION);
    site.open().migrate(&set(&[("1", r#"if .z then .title = "new" end"#)])?)?;
    let expected = r#"{"z":[1.50,12345678901234567890123,1e3,"é\u0000"],"title":"new"}"#;
    assert_eq!(
        (site.read("a", SESSION).replace([' ', '\n'], ""), site.read("b", SESSION)),
        (expected.into(), untouched)
    );
    Ok(())
}

#[test]
fn a_bad_set_is_refused_with_nothing_written() {
    let site = Site::with_chats(&["a", "b"]);
    let store = site.open();
    store.migrate(&set(&[("1_first", ".")]).unwrap()).unwrap();
    store.llm_configs().create(LlmConfig::named("large")).unwrap();
    let (before, good) = (contents(&store).unwrap(), ("2_good", ".pinned = true"));
    for (name, program, problem) in [
        ("1_first", ". | .", "was edited"),
        ("2_other", ".", "share a version"),
        ("later", ".", "is not named"),
        ("3", ".\n| .title = (", "line 3: expected"),
        ("3", "shout", "no filter `shout`"),
        ("3", r#"if .id == "b" then error("no") end"#, "conversations/b/session.json"),
        ("3", ".pinned = 1", "not valid"),
        ("3", ".title = nan", "not valid"),
        ("3", ".id = \"c\"", "change an id"),
        ("3", "empty", "one object"),
        ("3", "repeat(.)", "one object"),
        ("3", "halt", "halts"),
    ] {
        let error = set(&[good, (name, program)]).and_then(|set| store.migrate(&set)).unwrap_err();
        assert!(error.to_string().contains(problem), "{program}: {error}");
    }
    for (source, problem) in [
        (".", "# kind:"),
        ("# kind: message\n.", "no kind"),
        ("# kind: llm-config\n.api_key = \"sk\"", "API key"),
    ] {
        let error =
            Migrations::from_sources([("2", source)]).and_then(|set| store.migrate(&set)).unwrap_err();
        assert!(error.to_string().contains(problem), "{source}: {error}");
    }
    assert!(contents(&store).unwrap() == before);
}

#[test]
fn a_program_that_runs_away_ends_with_an_error() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    for program in [
        "def f: 1+f; .a=f",
        ".a = [range(1e18)]",
        "until(false; .)",
        "last(repeat(.))",
        "try until(false; .) catch {}",
        r#".a = "x" * 1e12"#,
        r#".a = ("x" | until(false; . + .))"#,
        "until(false; {a: .})",
        ".a = reduce range(60) as $i (0; [., .])",
    ] {
        let error = set(&[("1", program)]).and_then(|set| store.migrate(&set)).unwrap_err().to_string();
        assert!(
            error.contains("runs away") || error.contains("larger than a document"),
            "{program}: {error}"
        );
    }
}

#[test]
fn join_and_del_give_what_they_do_in_jq() -> Result<()> {
    let site = Site::with_chats(&["a"]);
    let program = r#".tags = ["0", "1", "2", "3", ([1, null, "a"] | join(","))]
        | del(.tags[0, 1]) | del(.tags[] | select(. == "3")) | del(.absent)"#;
    site.open().migrate(&set(&[("1", program)])?)?;
    assert_eq!(tags(&site.open()), ["2", "1,,a"]);
    Ok(())
}

#[test]
fn files_are_read_as_editors_save_them() -> Result<()> {
    let (folder, store) = (tempfile::tempdir().unwrap(), Store::memory());
    let [first, second] = ["one", "two"].map(|name| Migrations::create(&folder, name, "agent").unwrap());
    fs::write(folder.path().join("._x.jq"), [0xff])
        .and_then(|()| fs::write(folder.path().join("README.md"), ""))
        .unwrap();
    assert!(first < second && store.migrate(&Migrations::from_folder(&folder)?)?.len() == 2);
    fs::write(&first, format!("\u{feff}{}", fs::read_to_string(&first).unwrap().replace('\n', "\r\n")))
        .unwrap();
    store.migrate(&Migrations::from_folder(&folder)?)?;
    assert!(Migrations::create(&folder, "../x", "agent").is_err());
    Ok(())
}

#[test]
fn a_migration_that_is_killed_and_raced_transforms_each_document_once() -> Result<()> {
    let migrations = Migrations::from_sources([("1_count", "# kind: collection:counters\n.value += 1")])?;
    if let Some(root) = worker() {
        return Store::open(root)?.migrate(&migrations).map(drop);
    }
    let (site, documents) =
        (Site::empty(), std::env::var("SHEAF_DOCUMENTS").map_or(6000, |count| count.parse().unwrap()));
    let store = site.open();
    for ids in Vec::from_iter(0..documents).chunks(500) {
        let mut batch = store.batch();
        ids.iter().for_each(|id: &u64| _ = batch.collection::<u8>("counters").save((id.to_string(), 0)));
        batch.commit()?;
    }
    let changed = || store.migration_status(&migrations).unwrap()[0].changed;
    // The file is read directly: waiting for its lock would let the runner get far ahead, even to its end.
    let record = || fs::read(site.root().join("default/migrations/collections/1/migration.json")).ok();
    for kill in 0..4 {
        let (before, mut runner) = (record(), spawn(site.root()));
        while record() == before {
            assert!(runner.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(7 * kill));
        runner.kill().and_then(|()| runner.wait()).unwrap();
        println!("killed after {}", changed());
    }
    assert_eq!(store.migration_status(&migrations)?[0].state, MigrationState::Begun);
    _ = [(); 2].map(|()| spawn(site.root())).map(finish);
    let counters = store.collection::<u8>("counters").list().fetch()?.whole()?;
    assert_eq!(
        [counters.iter().filter(|counter| counter.value == 1).count() as u64, changed()],
        [documents; 2]
    );
    Ok(())
}
