//! Stores that are reached through a shared folder, and drives that are pulled and put back.

use fastrand::Rng;

use super::disk::Process;
use super::machine::{Fault, Machine};
use super::scene::{LOG, SESSION, Scene, save, say, texts, title};
use super::setup::{config, open};
use super::system::System;
use crate::backend::config::Config;
use crate::{Access, Store};

fn distant_reader(scene: &Scene, access: Access) -> Store {
    open(&Process::start_distant(&scene.machine), Config { access, is_for_reading: true, ..config() })
        .unwrap()
}

#[test]
fn a_reader_on_another_mount_changes_nothing_and_shows_no_half_of_a_commit() {
    for access in [Access::ReadOnly, Access::Write] {
        let check = |scene: &Scene, _| {
            scene.machine.state().observer =
                Some(Box::new(|_, call, _| panic!("the reader made a {call:?}")));
            let reader = distant_reader(scene, access);
            let seen = texts(&reader, "a").unwrap();
            assert_eq!(texts(&reader, "b").unwrap(), seen);
            let listed = reader.sessions().headers().fetch().unwrap();
            assert_eq!(
                listed.iter().map(|row| row.message_count as usize).collect::<Vec<_>>(),
                [seen.len(); 2]
            );
            assert_eq!(reader.check().unwrap(), []);
        };
        Scene::at_every_call(Fault::Kill, |_| {}, |scene| say(&scene.store, &["a", "b"], "new"), check);
    }
}

#[test]
fn a_reader_on_another_mount_hears_of_commits() {
    let scene = Scene::new(None);
    let reader = distant_reader(&scene, Access::Write);
    let cursor = reader.backend().changes(None, Default::default()).unwrap().cursor;
    say(&scene.store, &["a", "b"], "new").unwrap();
    let changes = reader.backend().changes(Some(cursor), Default::default()).unwrap();
    assert!(changes.folders.is_none_or(|folders| folders.len() == 2));
    assert_eq!(texts(&reader, "a").unwrap(), ["old", "new"]);
}

#[test]
fn a_writer_on_another_mount_takes_over_from_one_that_was_killed() {
    let check = |scene: &Scene, _| {
        let writer = open(&Process::start_distant(&scene.machine), config()).unwrap();
        let seen = texts(&writer, "a").unwrap();
        say(&writer, &["a", "b"], "next").unwrap();
        let expected = [seen, vec!["next".into()]].concat();
        assert_eq!(
            [texts(&writer, "a").unwrap(), texts(&writer, "b").unwrap()],
            [expected.clone(), expected]
        );
    };
    Scene::at_every_call(Fault::Kill, |_| {}, |scene| say(&scene.store, &["a", "b"], "new"), check);
}

fn killed_after_commits(system: System) -> Scene {
    let scene = Scene::on(system, None);
    say(&scene.store, &["a", "b"], "new").unwrap();
    scene.store.sessions().update("a", |session| session.title = Some("new".into())).unwrap();
    scene.machine.state().kill(scene.process.id);
    scene
}

#[test]
fn a_checkout_after_a_killed_writer_stands() {
    for system in [System::Linux, System::MacOs, System::Windows] {
        let scene = killed_after_commits(system);
        save(&mut scene.machine.state().files, LOG, |log| log.split_inclusive('\n').take(1).collect());
        save(&mut scene.machine.state().files, SESSION, |session| session.replace("new", "old"));
        let store = scene.other_process();
        assert_eq!((texts(&store, "a").unwrap(), title(&store).unwrap()), (vec!["old".into()], "old".into()));
    }
}

#[test]
fn a_drive_that_is_pulled_and_put_back_is_recovered() {
    for system in System::ALL {
        let scene = killed_after_commits(system);
        let mount = scene.machine.state().mount;
        for seed in 0..40 {
            let mut files = scene.files();
            // The worst case: the state still says that all is well.
            files.flush(files.find(".sheaf/state").unwrap());
            let machine = Machine::boot(files.after_power_cut(&mut Rng::with_seed(seed)), seed);
            machine.state().mount = mount;
            machine.state().mount.attachment = Some(2);
            let store = open(&Process::start(&machine), config()).unwrap();
            assert_eq!(texts(&store, "b").unwrap(), ["old", "new"], "{system:?}");
            assert_eq!(title(&store).unwrap(), "new", "{system:?}");
        }
    }
}
