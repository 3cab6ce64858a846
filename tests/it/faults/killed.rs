//! What a killed writer leaves behind.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use sheafdb::{NewMessage, NewSession, Store};

use super::site::{PATIENCE, Site, listed};
use crate::processes::{spawn, worker};

const SECRET: &str = "a private remark";

fn create_chats_for_ever(store: &Store) -> ! {
    loop {
        let mut batch = store.batch();
        for _ in 0..50 {
            let id = format!("chat-{}", fastrand::u64(..));
            batch.sessions().create(NewSession::new().id(id.as_str()).title(SECRET));
            batch.messages(id.as_str()).append(NewMessage::user(SECRET));
        }
        batch.commit().unwrap();
    }
}

fn half_built(site: &Site) -> Vec<PathBuf> {
    let folders = fs::read_dir(site.chat("")).unwrap().flatten();
    folders
        .filter(|folder| folder.file_name().to_string_lossy().starts_with('.'))
        .map(|folder| folder.path())
        .collect()
}

#[test]
fn the_text_of_a_create_that_was_killed_does_not_outlive_the_chats() {
    if let Some(root) = worker() {
        create_chats_for_ever(&Store::open(root).unwrap());
    }
    let site = Site::with_chats(&["a"]);
    let began = Instant::now();
    for _ in 0..5 {
        let mut writer = spawn(site.root());
        while half_built(&site).len() < 5 && began.elapsed() < PATIENCE {}
        writer.kill().and_then(|()| writer.wait()).unwrap();
        assert!(began.elapsed() < PATIENCE, "no create was seen");

        let store = site.open();
        listed(&store).into_iter().for_each(|chat| _ = store.sessions().delete(chat).unwrap());
        assert_eq!((site.holders_of(SECRET), half_built(&site)), (vec![], vec![]));
    }
}
