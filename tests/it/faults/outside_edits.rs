//! After random edits from outside, the index answers as a scan of the files does.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sheafdb::{Access, NewMessage, SessionHeader, Store};

use super::site::{LOG, PATIENCE, SESSION, Site, copy_tree, sidebar};

const CHATS: [&str; 4] = ["a", "b", "c", "d"];
const FILES: [&str; 4] = [SESSION, LOG, "conversation.json", "amendments.jsonl"];

#[derive(Debug, Clone)]
enum Step {
    /// Swaps two texts of one length, in place or through a rename.
    Swap {
        words: (&'static str, &'static str),
        in_place: bool,
    },
    Cut(&'static str, usize),
    RemoveFile(&'static str),
    CopyFileTo(&'static str, &'static str),
    CopyTo(&'static str),
    MoveTo(&'static str),
    Remove,
    Append,
    Retract,
    List,
    /// Lets the files grow old enough for their stamps to be trusted.
    Settle,
}

fn steps() -> impl Strategy<Value = Vec<(&'static str, Step)>> {
    let (chat, file) = (|| prop::sample::select(&CHATS), || prop::sample::select(&FILES));
    let words =
        prop::sample::select(&[("ada", "bob"), ("false", "true "), ("three", "drei!"), (":2,", ":7,")]);
    let step = prop_oneof![
        6 => (words, any::<bool>()).prop_map(|(words, in_place)| Step::Swap { words, in_place }),
        2 => (file(), 0..400usize).prop_map(|(file, len)| Step::Cut(file, len)),
        2 => file().prop_map(Step::RemoveFile),
        2 => (file(), chat()).prop_map(|(file, to)| Step::CopyFileTo(file, to)),
        2 => chat().prop_map(Step::CopyTo),
        2 => chat().prop_map(Step::MoveTo),
        1 => Just(Step::Remove),
        3 => Just(Step::Append),
        1 => Just(Step::Retract),
        4 => Just(Step::List),
        2 => Just(Step::Settle),
    ];
    prop::collection::vec((chat(), step), 1..16)
}

/// A step that finds nothing to work on fails, and that is fine.
fn take(site: &Site, stores: &[Store], chat: &str, step: &Step) -> Option<()> {
    let folder = site.chat(chat);
    match *step {
        Step::Swap { words: (a, b), in_place } => [SESSION, LOG].into_iter().try_for_each(|file| {
            let text = fs::read_to_string(folder.join(file)).ok()?;
            let swapped = if text.contains(a) { text.replace(a, b) } else { text.replace(b, a) };
            match in_place {
                _ if swapped == text => {}
                true => fs::write(folder.join(file), swapped).ok()?,
                false => site.save(chat, file, swapped),
            }
            Some(())
        }),
        Step::Cut(file, len) => {
            fs::File::options().write(true).open(folder.join(file)).ok()?.set_len(len as u64).ok()
        }
        Step::RemoveFile(file) => fs::remove_file(folder.join(file)).ok(),
        Step::CopyFileTo(file, to) => {
            fs::write(site.chat(to).join(file), fs::read(folder.join(file)).ok()?).ok()
        }
        Step::CopyTo(to) => (to != chat && folder.exists()).then(|| copy_tree(&folder, &site.chat(to))),
        Step::MoveTo(to) => fs::rename(folder, site.chat(to)).ok(),
        Step::Remove => fs::remove_dir_all(folder).ok(),
        Step::Append => stores[0].messages(chat).append(NewMessage::user("more")).ok().map(drop),
        Step::Retract => stores[1].messages(chat).retract(2..).ok(),
        Step::List => {
            stores.iter().try_for_each(|store| store.sessions().headers().limit(1).fetch().ok().map(drop))
        }
        Step::Settle => {
            std::thread::sleep(Duration::from_millis(25));
            stores.iter().try_for_each(|store| store.refresh().ok())
        }
    }
}

fn answers(store: &Store) -> [Vec<Arc<SessionHeader>>; 2] {
    [store.sessions().headers().user("bob").limit(2).fetch().unwrap().items, sidebar(store)]
}

/// From a copy of the plain files alone.
fn fresh_scan(site: &Site) -> [Vec<Arc<SessionHeader>>; 2] {
    let copy = Site::empty();
    copy_tree(&site.chat(""), &copy.chat(""));
    fs::create_dir_all(copy.root())
        .and_then(|()| fs::copy(site.root().join("sheaf.json"), copy.root().join("sheaf.json")))
        .unwrap();
    answers(&Store::options().access(Access::ReadOnly).open(copy.root()).unwrap())
}

/// Takes the steps beneath two open handles, of which the second has a watcher.
fn after(steps: &[(&'static str, Step)]) -> (Site, [Store; 2]) {
    let site = Site::with_chats(&CHATS[..3]);
    let stores = [site.open(), Store::options().watch(true).open(site.root()).unwrap()];
    stores.iter().for_each(|store| drop(sidebar(store)));
    steps.iter().for_each(|(chat, step)| _ = take(&site, &stores, chat, step));
    (site, stores)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, max_shrink_time: 1, ..Config::with_cases(96) })]

    #[test]
    fn after_random_outside_edits_the_index_equals_a_fresh_scan(steps in steps()) {
        let (site, [refreshed, _]) = after(&steps);
        let expected = fresh_scan(&site);
        prop_assert_eq!(&answers(&site.open()), &expected, "newly opened");
        refreshed.refresh().unwrap();
        prop_assert_eq!(&answers(&refreshed), &expected, "after a refresh");
    }

    #[test]
    fn after_random_outside_edits_a_watcher_catches_up_with_a_fresh_scan(steps in steps()) {
        let (site, [_, watched]) = after(&steps);
        let (expected, began) = (fresh_scan(&site), Instant::now());
        while answers(&watched) != expected && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(2));
        }
        prop_assert_eq!(&answers(&watched), &expected);
    }
}
