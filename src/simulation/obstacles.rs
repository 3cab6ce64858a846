//! A file that begins to refuse changes after a commit's point of no return.

use super::disk::Process;
use super::machine::{Fault, Machine};
use super::scene::{LOG, Scene, say, texts};
use super::setup::{Verdict, config, open};
use super::system::System;
use crate::backend::file::disk::Flush;
use crate::{Error, Store};

/// Chat `a` has the message "held", which its log refuses.
fn held_up(system: System, omitted: Option<Flush>) -> Scene {
    let scene = Scene::on(system, omitted);
    let outcome = scene.with_fault(1, Fault::Refuse(usize::MAX), || say(&scene.store, &["a", "b"], "held"));
    assert!(matches!(outcome, Some(Err(Error::OutcomeUnknown(_)))), "{outcome:?}");
    assert!(scene.machine.state().refuses(LOG));
    scene
}

fn assert_trouble_is_local(store: &Store) {
    assert_eq!(texts(store, "a").unwrap(), ["old", "held"]);
    assert!(store.take_notices().iter().any(|notice| notice.problem.contains(LOG)));
    let refusal = say(store, &["a"], "refused").unwrap_err().to_string();
    assert!(refusal.contains(LOG) && refusal.contains("denied"), "{refusal}");
    say(store, &["b"], "goes on").unwrap();
    store.checkpoint().unwrap();
    let listed = store.sessions().headers().fetch().unwrap();
    assert_eq!(listed.iter().find(|row| row.id.as_str() == "a").unwrap().message_count, 2);
    for findings in [store.check().unwrap(), store.repair().unwrap()] {
        assert!(matches!(&findings[..], [finding] if finding.damage.problem.contains(LOG)), "{findings:?}");
    }
}

pub fn power_cut_while_held_up(omitted: Option<Flush>) -> Verdict {
    let scene = held_up(System::Linux, omitted);
    scene.cut_during(
        || scene.store.checkpoint().unwrap(),
        |store, _| Ok(texts(store, "a")? == ["old", "held"]),
    )
}

#[test]
fn a_held_commit_survives_a_power_cut() {
    power_cut_while_held_up(None).unwrap();
}

#[test]
fn only_its_own_chat_is_held_up_and_it_catches_up_when_it_is_read() {
    for system in System::ALL {
        let scene = held_up(system, None);
        assert_trouble_is_local(&scene.store);
        assert_trouble_is_local(&scene.other_process());
        scene.machine.state().refusing = None;
        texts(&scene.store, "a").unwrap();
        assert!(scene.files().text(LOG).contains("held"));
        say(&scene.store, &["a"], "next").unwrap();
        assert_eq!(texts(&scene.store, "a").unwrap(), ["old", "held", "next"]);
        assert_eq!(scene.store.check().unwrap(), []);
    }
}

#[test]
fn recovery_goes_round_a_file_that_still_refuses() {
    for system in System::ALL {
        let machine = Machine::boot(held_up(system, None).files(), 2);
        machine.state().refusing = Some((LOG.into(), usize::MAX));
        assert_trouble_is_local(&open(&Process::start(&machine), config()).unwrap());
        machine.state().refusing = None;
        drop(open(&Process::start(&machine), config()).unwrap());
        assert_eq!(machine.state().files.text(LOG).lines().count(), 2);
    }
}

#[test]
fn other_chats_can_fill_the_journal_many_times_over() {
    let scene = held_up(System::Linux, None);
    (0..100).for_each(|_| say(&scene.store, &["b"], &"x".repeat(500)).unwrap());
    assert!(scene.files().text(".sheaf/journal").len() < 20 << 10);
    scene
        .cut_now(|store, _| Ok(texts(store, "a")? == ["old", "held"] && texts(store, "b")?.len() == 102))
        .unwrap();
}

#[test]
fn a_file_that_refuses_already_fails_the_commit_with_nothing_written() {
    for system in System::ALL {
        let scene = Scene::on(system, None);
        scene.machine.state().refusing = Some((LOG.into(), usize::MAX));
        assert!(matches!(say(&scene.store, &["a", "b"], "new"), Err(Error::Io { .. })));
        assert!(matches!(scene.store.sessions().delete("a"), Err(Error::Io { .. })));
        assert_eq!(scene.files().grep("new"), [""; 0]);
        assert_eq!(texts(&scene.store, "a").unwrap(), ["old"]);
    }
}
