//! Situations that random workloads do not reach, most of them because a person is involved.

use super::files::Files;
use super::machine::Fault;
use super::scene::{LOG, SESSION, Scene, save, say, texts, title};
use super::setup::{Verdict, config};
use super::system::System;
use crate::backend::config::Config;
use crate::backend::file::disk::Flush;
use crate::{Durability, Error, NewSession, SessionId, Store};

pub fn fork(omitted: Option<Flush>) -> Verdict {
    let scene = Scene::new(omitted);
    scene.cut_during(
        || drop(scene.store.sessions().fork_as("a", None, "c").unwrap()),
        |store, _| Ok(store.sessions().get("c")?.is_none() || texts(store, "c")? == ["old"]),
    )
}

/// A writer dies before its flush, on a system where the next one to open the store must recover it.
pub fn recovery_of_an_unflushed_record(omitted: Option<Flush>) -> Verdict {
    for calls in 1.. {
        let scene = Scene::on(System::UsbDrive, omitted);
        if scene.with_fault(calls, Fault::Kill, || say(&scene.store, &["a", "b"], "new")).is_none() {
            break;
        }
        if scene.machine.state().files.grep("new") == [".sheaf/journal"] {
            scene.cut_during(
                || drop(scene.other_process()),
                |store, _| Ok(texts(store, "a")? == texts(store, "b")?),
            )?;
        }
    }
    Ok(())
}

pub fn private_directory_removed(omitted: Option<Flush>) -> Verdict {
    let scene = Scene::new(omitted);
    say(&scene.store, &["a"], "before").unwrap();
    scene.machine.state().files.remove_tree(".sheaf").unwrap();
    say(&scene.store, &["b"], "after").unwrap();
    scene.cut_now(|store, _| {
        Ok(texts(store, "a")? == ["old", "before"] && texts(store, "b")? == ["old", "after"])
    })
}

pub fn unopenable_file(omitted: Option<Flush>) -> Verdict {
    let scene = Scene::new(omitted);
    say(&scene.store, &["a", "b"], "new").unwrap();
    scene.machine.state().unflushable = Some(LOG.into());
    scene.store.checkpoint().unwrap();
    scene.cut_now(|store, _| Ok(texts(store, "a")? == ["old", "new"] && texts(store, "b")? == ["old", "new"]))
}

/// A writer dies after its commit point, so the next one to open the store must copy the staged file.
pub fn file_without_hard_links(omitted: Option<Flush>) -> Verdict {
    let chat = SessionId::from("a");
    let content = "a report ".repeat(40).into_bytes();
    for calls in 1.. {
        let scene = Scene::on(System::UsbDrive, omitted);
        let write = || scene.store.workspace(&chat).write("report", &content[..]);
        if scene.with_fault(calls, Fault::Kill, write).is_none() {
            break;
        }
        if scene.files().text(".sheaf/journal").contains("workspace/report") {
            let is_whole = |store: &Store, _: &Files| {
                Ok(store.workspace(&chat).read("report")?.is_none_or(|read| read == content))
            };
            scene.cut_during(|| drop(scene.other_process()), is_whole)?;
        }
    }
    Ok(())
}

pub fn erasure(omitted: Option<Flush>) -> Verdict {
    let scene = Scene::new(omitted);
    say(&scene.store, &["a"], "secret").unwrap();
    scene.store.sessions().delete("a").unwrap();
    // Before the store is opened again, since recovery wipes the journal too.
    let cuts = (0..16).map(|seed| scene.files().after_power_cut(&mut fastrand::Rng::with_seed(seed)));
    cuts.flat_map(|files| files.grep("secret")).next().map_or(Ok(()), |path| Err(format!("it is in {path}")))
}

pub fn revert_after_a_checkpoint(omitted: Option<Flush>) -> Verdict {
    let scene = Scene::new(omitted);
    let before = scene.files().text(LOG);
    say(&scene.store, &["a"], "new").and_then(|()| scene.store.checkpoint()).unwrap();
    save(&mut scene.machine.state().files, LOG, |_| before);
    scene.cut_now(|store, _| Ok(texts(store, "a")? == ["old"]))
}

pub fn torn_tail(omitted: Option<Flush>) -> Verdict {
    const FRAGMENT: &str = r#"{"seq":2,"id":"a fragment"#;
    let scene = Scene::new(omitted);
    save(&mut scene.machine.state().files, LOG, |log| format!("{log}{FRAGMENT}"));
    let append = || say(&scene.store, &["a"], "new").and_then(|()| scene.store.checkpoint()).unwrap();
    scene.cut_during(append, |store, files| {
        Ok(texts(store, "a")?.starts_with(&["old".into()]) && !files.grep(FRAGMENT).is_empty())
    })
}

#[test]
fn each_scenario_holds_with_every_flush_in_place() {
    for scenario in [
        fork,
        recovery_of_an_unflushed_record,
        private_directory_removed,
        unopenable_file,
        file_without_hard_links,
        erasure,
        revert_after_a_checkpoint,
        torn_tail,
    ] {
        scenario(None).unwrap();
    }
}

#[test]
fn a_chat_deleted_and_created_again_never_gets_its_old_messages_back() {
    let scene = Scene::new(None);
    let again = || {
        say(&scene.store, &["a"], "doomed").unwrap();
        scene.store.sessions().delete("a").unwrap();
        scene.store.sessions().create(NewSession::new().id("a").title("again")).unwrap();
        say(&scene.store, &["a"], "new").unwrap();
    };
    let is_unmixed = |store: &Store, _: &Files| match title(store)?.as_str() {
        "again" => Ok(texts(store, "a")?.iter().all(|text| text == "new")),
        "old" => Ok(texts(store, "a")?[0] == "old"),
        _ => Ok(matches!(texts(store, "a"), Err(Error::NotFound { .. }))),
    };
    scene.cut_during(again, is_unmixed).unwrap();
    scene
        .cut_now(|store, files| Ok(texts(store, "a")? == ["new"] && files.grep("doomed").is_empty()))
        .unwrap();
}

#[test]
fn a_persons_revert_after_a_kill_is_not_undone() {
    let scene = Scene::new(None);
    say(&scene.store, &["a", "b"], "new").unwrap();
    scene.store.sessions().update("a", |session| session.title = Some("new".into())).unwrap();
    {
        let mut state = scene.machine.state();
        state.kill(scene.process.id);
        save(&mut state.files, LOG, |log| log.split_inclusive('\n').take(1).collect());
        save(&mut state.files, SESSION, |session| session.replace("new", "old"));
        state.files.remove_tree("default/conversations/b").unwrap();
    }
    let is_reverted = |store: &Store| {
        Ok(texts(store, "a")? == ["old"] && title(store)? == "old" && store.sessions().get("b")?.is_none())
    };
    assert!(is_reverted(&scene.other_process()).unwrap());
    scene.cut_now(|store, _| is_reverted(store)).unwrap();
}

#[test]
fn a_document_that_a_person_saves_at_any_moment_of_a_commit_is_never_lost() {
    let mut conflicts = 0;
    for moment in 0.. {
        let scene = Scene::new(None);
        let at = scene.machine.state().calls + 1 + moment;
        scene.machine.state().interference = Some((at, |files| {
            save(files, SESSION, |session| session.replace(r#""user": null"#, r#""user": "a person""#));
        }));
        let outcome = scene.store.sessions().update("a", |session| session.title = Some("new".into()));
        if scene.machine.state().interference.take().is_some() {
            break;
        }
        let session = scene.store.sessions().get("a").unwrap().unwrap();
        assert_eq!(session.user.as_deref(), Some("a person"), "at moment {moment}");
        if session.title.as_deref() != Some("new") {
            let is_set_aside =
                scene.machine.state().files.grep("\"new\"").iter().any(|path| path.contains("lost+found"));
            assert!(
                matches!(outcome, Err(Error::Conflict(_)))
                    || (is_set_aside && !scene.store.take_notices().is_empty())
            );
            conflicts += 1;
        }
    }
    assert!(conflicts > 10);
}

#[test]
fn after_one_processs_flush_fails_anothers_commit_is_still_durable() {
    let mut unknown = 0;
    for calls in 1.. {
        let scene = Scene::new(None);
        let other = scene.other_process();
        let Some(first) = scene.with_fault(calls, Fault::FailOnce, || say(&scene.store, &["a"], "first"))
        else {
            break;
        };
        unknown += usize::from(matches!(first, Err(Error::OutcomeUnknown(_))));
        say(&other, &["b"], "second").unwrap();
        let seen = texts(&other, "a").unwrap();
        scene
            .cut_now(|store, _| Ok(texts(store, "b")? == ["old", "second"] && texts(store, "a")? == seen))
            .unwrap();
    }
    assert!(unknown > 0);
}

#[test]
fn a_power_cut_loses_only_the_latest_buffered_lines() {
    let scene = Scene::with(Config { durability: Durability::Buffered, ..config() }, None);
    let written = ["old", "1", "2", "3", "4", "5"];
    say(&scene.store, &["a"], "1").unwrap();
    say(&scene.store, &["a", "b"], "2").unwrap();
    let buffer = || written[3..].iter().for_each(|text| say(&scene.store, &["a"], text).unwrap());
    let is_sound = |store: &Store, _: &Files| {
        let kept = texts(store, "a")?;
        say(store, &["a"], "next")?;
        let (mut in_order, after) = (written.iter(), texts(store, "a")?);
        let is_subsequence = kept.iter().all(|text| in_order.any(|other| other == text));
        Ok(kept[..3] == written[..3] && is_subsequence && after == [kept, vec!["next".into()]].concat())
    };
    scene.cut_during(buffer, is_sound).unwrap();
}

#[test]
fn a_buffered_line_survives_a_kill_at_any_later_call() {
    for calls in 1.. {
        let scene = Scene::with(Config { durability: Durability::Buffered, ..config() }, None);
        say(&scene.store, &["a"], "1").unwrap();
        if scene.with_fault(calls, Fault::Kill, || say(&scene.store, &["a"], "2")).is_none() {
            break;
        }
        let kept = texts(&scene.other_process(), "a").unwrap();
        assert!(kept == ["old", "1"] || kept == ["old", "1", "2"], "{kept:?}");
    }
}
