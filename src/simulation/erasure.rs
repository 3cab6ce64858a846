//! What is deleted stays deleted, in every file.

use super::files::Files;
use super::machine::Fault;
use super::scene::{Scene, say};
use crate::Store;
use crate::backend::file::disk::FileKind;
use crate::backend::{Collection, derived};

const DERIVED: &str = ".sheaf/cache/derived";

#[test]
fn deleting_a_chat_erases_what_a_killed_fork_had_copied_of_it() {
    let mut half_built = 0;
    let check = |scene: &Scene, _| {
        half_built += usize::from(scene.files().grep("secret").iter().any(|path| path.contains("/.sheaf-")));
        let other = scene.other_process();
        ["a", "c"].into_iter().for_each(|chat| _ = other.sessions().delete(chat).unwrap());
        assert_eq!(scene.files().grep("secret"), [""; 0]);
    };
    let set_up = |scene: &Scene| say(&scene.store, &["a"], "secret").unwrap();
    Scene::at_every_call(Fault::Kill, set_up, |scene| scene.store.sessions().fork_as("a", None, "c"), check);
    assert!(half_built > 0);
}

#[test]
fn a_power_cut_brings_back_no_cached_text_of_a_deleted_chat() {
    let scene = Scene::new(None);
    say(&scene.store, &["a"], "secret").unwrap();
    scene.store.sessions().headers().fetch().unwrap();
    scene
        .store
        .backend()
        .derived_directory(&crate::backend::Collection::new("default/conversations"))
        .unwrap();
    let list_of = |chat| derived::list_of([Collection::new("default/conversations").folder(chat)].iter());
    {
        let files = &mut scene.machine.state().files;
        let with_text = |chat| [list_of(chat), b"secret".into()].concat();
        let derived = [
            ("of-a", with_text("a")),
            ("of-b", list_of("b")),
            ("torn", b"secret".into()),
            ("x.lock", vec![]),
        ];
        for (name, bytes) in derived {
            files.create(&format!("{DERIVED}/{name}"), FileKind::File).unwrap();
            files.overwrite(&format!("{DERIVED}/{name}"), &bytes);
        }
        files.inodes().for_each(|inode| files.flush(inode));
        assert!(files.grep("secret").iter().any(|path| path.starts_with(".sheaf/cache/headers")));
    }
    scene.store.sessions().delete("a").unwrap();
    assert_eq!(scene.files().walk(DERIVED), ["of-b", "x.lock"].map(|name| format!("{DERIVED}/{name}")));
    scene.cut_now(|_: &Store, files: &Files| Ok(files.grep("secret").is_empty())).unwrap();
}
