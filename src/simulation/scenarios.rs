//! Situations that random workloads do not reach, most of them because a person is involved.

use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::disk::Process;
use super::files::Files;
use super::machine::{Fault, Machine};
use super::run::{Verdict, config, open};
use crate::backend::file::Config;
use crate::backend::file::disk::{Flush, Kind};
use crate::{Durability, Error, NewMessage, NewSession, Result, Store, sync};

const LOG: &str = "default/conversations/a/messages.jsonl";
const SESSION: &str = "default/conversations/a/session.json";
/// How many of the states that a power cut could leave are tried at each call.
const CUTS: u64 = 6;

/// A machine with the chats `a` and `b`, each holding the message "old", all of it durable.
struct Scene {
    machine: Arc<Machine>,
    process: Process,
    store: Store,
    omitted: Option<Flush>,
}

impl Scene {
    fn new(omitted: Option<Flush>) -> Self {
        Self::with(config(), omitted)
    }

    fn with(config: Config, omitted: Option<Flush>) -> Self {
        let machine = Machine::boot(Files::new(), 1);
        let process = Process::start(&machine);
        let store = open(&process, config).unwrap();
        for chat in ["a", "b"] {
            store.sessions().create(NewSession::new().id(chat).title("old")).unwrap();
            say(&store, &[chat], "old").unwrap();
        }
        store.checkpoint().unwrap();
        machine.state().omitted = omitted;
        Self { machine, process, store, omitted }
    }

    fn other_process(&self) -> Store {
        open(&Process::start(&self.machine), config()).unwrap()
    }

    /// Makes `fault` happen `calls` calls into `action`. `None` if it was over before that.
    fn with_fault<T>(&self, calls: usize, fault: Fault, action: impl FnOnce() -> T) -> Option<T> {
        let at = self.machine.state().calls + calls;
        self.machine.state().fault = Some((at, fault));
        let outcome = action();
        let mut state = self.machine.state();
        state.fault = None;
        (state.calls >= at).then_some(outcome)
    }

    /// Cuts the power after each call of `action`, and at its end, and passes each restarted store to `check`.
    fn cut_during(&self, action: impl FnOnce(), check: impl Fn(&Store, &Files) -> Result<bool>) -> Verdict {
        let moments = Arc::<Mutex<Vec<Files>>>::default();
        let seen = moments.clone();
        self.machine.state().observer =
            Some(Box::new(move |files, _, _| sync::lock(&seen).push(files.clone())));
        action();
        let mut state = self.machine.state();
        state.observer = None;
        sync::lock(&moments).push(state.files.clone());
        for (moment, files) in sync::lock(&moments).iter().enumerate() {
            for seed in (0..CUTS).map(|cut| moment as u64 * CUTS + cut) {
                let machine = Machine::boot(files.after_power_cut(&mut Rng::with_seed(seed)), seed + 2);
                machine.state().omitted = self.omitted;
                let store = open(&Process::start(&machine), config()).map_err(|error| error.to_string())?;
                let files = machine.state().files.clone();
                match check(&store, &files) {
                    Ok(true) => {}
                    found => {
                        return Err(format!(
                            "{found:?} at moment {moment}: {:?}",
                            [texts(&store, "a"), texts(&store, "b")]
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn cut_now(&self, check: impl Fn(&Store, &Files) -> Result<bool>) -> Verdict {
        self.cut_during(|| {}, check)
    }
}

/// One commit that appends `text` to each of `chats`.
fn say(store: &Store, chats: &[&str], text: &str) -> Result<()> {
    let mut batch = store.batch();
    chats.iter().for_each(|&chat| drop(batch.messages(chat).append(NewMessage::user(text))));
    batch.commit()
}

fn texts(store: &Store, chat: &str) -> Result<Vec<String>> {
    Ok(store.messages(chat).all()?.iter().map(|message| message.content().text).collect())
}

fn title(store: &Store) -> Result<String> {
    Ok(store.sessions().get("a")?.and_then(|session| session.title).unwrap_or_default())
}

/// Replaces a file as an editor does.
fn save(files: &mut Files, path: &str, change: impl FnOnce(&str) -> String) {
    let text = change(str::from_utf8(files.bytes(files.find(path).unwrap())).unwrap());
    files.now_ns += 1000;
    files.name(&[(path, None)]).unwrap();
    let inode = files.create(path, Kind::File).unwrap();
    files.write(inode, 0, text.as_bytes());
    files.flush(inode);
    files.flush(files.find(path.rsplit_once('/').unwrap().0).unwrap());
}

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
        let scene = Scene::new(omitted);
        scene.machine.state().cache_token = None;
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
    for scenario in
        [fork, recovery_of_an_unflushed_record, private_directory_removed, unopenable_file, torn_tail]
    {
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
