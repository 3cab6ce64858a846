//! Logs that were torn, filled with zeros, or replaced under a writer.

use std::fs;

use sheafdb::{Error, NewMessage};

use super::site::{LOG, Site, files_in, listed, row, say, texts};

const WORDS: [&str; 3] = ["one", "two", "three"];

#[test]
fn append_after_a_cut_at_any_byte_keeps_every_whole_line_and_sets_the_fragment_aside() {
    let site = Site::with_chats(&["a"]);
    let (store, log) = (site.open(), site.read("a", LOG));
    for cut in 0..=log.len() {
        site.save("a", LOG, &log[..cut]);
        let appended = say(&store, "a", "new");
        // A last line that lacks only its line break is whole.
        let whole = log[..log.len().min(cut + 1)].matches('\n').count();
        assert_eq!(texts(&store, "a"), [&WORDS[..whole], &["new"]].concat(), "cut at {cut}");
        assert_eq!((appended.seq, site.read("a", LOG).lines().count()), (whole as u64 + 1, whole + 1));
        let fragment = log[..cut].split_inclusive('\n').nth(whole);
        let notices = store.take_notices();
        let aside = notices.iter().map(|notice| notice.problem.rsplit(' ').next().unwrap());
        let aside: Vec<_> = aside.map(|path| fs::read_to_string(site.root().join(path)).unwrap()).collect();
        assert_eq!(aside, Vec::from_iter(fragment), "cut at {cut}");
        store.checkpoint().unwrap();
    }
}

#[test]
fn zeros_in_the_middle_or_at_the_end_are_reported_and_hide_no_line() {
    for lines_before in [1, 3] {
        let site = Site::with_chats(&["a"]);
        let log = site.read("a", LOG);
        let (head, tail) = log.split_at(log.split_inclusive('\n').take(lines_before).map(str::len).sum());
        site.save("a", LOG, [head, &"\0".repeat(512), tail].concat());
        let store = site.open();
        let page = store.messages("a").all().unwrap();
        assert_eq!(
            (page.len(), page.damage.len(), page.damage[0].line),
            (3, 1, Some(lines_before as u64 + 1))
        );
        assert!(row(&store, "a").damaged);
        assert_eq!(say(&store, "a", "new").seq, 4);
        assert_eq!(texts(&store, "a"), ["one", "two", "three", "new"]);
    }
}

#[test]
fn a_repeated_seq_is_reported_and_hides_nothing() {
    let site = Site::with_chats(&["a"]);
    site.replace("a", LOG, r#""seq":3"#, r#""seq":2"#);
    let store = site.open();
    assert_eq!(store.messages("a").all().unwrap().damage[0].line, Some(3));
    assert_eq!(texts(&store, "a"), WORDS);
    assert_eq!(store.repair().unwrap().len(), 1);
    let mended = store.messages("a").all().unwrap().whole().unwrap();
    assert_eq!(mended.iter().map(|message| message.seq).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_line_with_a_typo_keeps_its_seq_until_it_is_mended() {
    let site = Site::with_chats(&["a"]);
    site.replace("a", LOG, r#""three""#, r#""three"#);
    let store = site.open();
    assert_eq!(say(&store, "a", "new").seq, 4);
    site.replace("a", LOG, r#""three"#, r#""three""#);
    assert_eq!(texts(&store, "a"), ["one", "two", "three", "new"]);
}

#[test]
fn damage_of_any_shape_stays_as_it_is_and_blocks_no_append() {
    let long = format!("{{\"seq\":4,\"body\":oops{}}}\n", "x".repeat(1 << 20));
    let indented = "{\n  \"a\": oops,\n  \"b\":\n    [\n      {}\n    ]\n}\n";
    for damage in ["écrit à la main\n", "\0\0\u{feff}\0text\n", &long, indented] {
        for is_first in [true, false] {
            let site = Site::with_chats(&["a"]);
            let log = site.read("a", LOG);
            let kept = if is_first { [damage, &log] } else { [&log, damage] }.concat();
            // The torn tail has the log written anew.
            site.save("a", LOG, [&kept, "{\"se"].concat());
            let store = site.open();
            say(&store, "a", "new");
            assert_eq!(texts(&store, "a"), ["one", "two", "three", "new"]);
            assert!(site.read("a", LOG).starts_with(&kept), "{damage:.40}");
        }
    }
}

#[test]
fn two_damaged_messages_on_one_line_keep_their_seqs() {
    let site = Site::with_chats(&["a"]);
    site.save("a", LOG, site.read("a", LOG) + "{\"seq\":4,\0\0{\"seq\":5,oops\n{\"se");
    assert_eq!(say(&site.open(), "a", "new").seq, 6);
}

#[test]
fn a_retraction_that_reaches_past_its_last_message_hides_no_later_one() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    store.messages("a").retract(3..).unwrap();
    site.replace("a", "amendments.jsonl", r#""to":3"#, r#""to":99"#);
    let appended = say(&store, "a", "new");
    assert_eq!(texts(&store, "a"), ["one", "two", "new"]);
    assert_eq!(store.messages("a").get(&appended.id).unwrap(), Some(appended));
    assert_eq!(row(&store, "a").message_count, 3);
}

#[test]
fn an_append_goes_to_the_log_that_has_replaced_the_old_one() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    say(&store, "a", "four");
    site.replace("a", LOG, "two", "2");
    assert_eq!(say(&store, "a", "five").seq, 5);
    drop(store);
    let log = site.read("a", LOG);
    assert!(log.contains(r#""content":"2""#) && log.lines().last().unwrap().contains("five"));
}

#[test]
fn an_append_to_a_chat_that_a_person_removed_fails_and_recreates_nothing() {
    let site = Site::with_chats(&["a", "b"]);
    let store = site.open();
    say(&store, "a", "four");
    fs::remove_dir_all(site.chat("a")).unwrap();
    assert!(matches!(store.messages("a").append(NewMessage::user("five")), Err(Error::NotFound { .. })));
    drop(store);
    assert_eq!((listed(&site.open()), site.chat("a").exists()), (vec!["b".into()], false));
}

#[test]
fn the_same_large_body_50_times_is_stored_once() {
    const BODY_BYTES: usize = 2 << 20;
    let site = Site::with_chats(&["a"]);
    let (store, message) = (site.open(), NewMessage::user("x".repeat(BODY_BYTES)));
    (0..50).for_each(|_| drop(store.messages("a").append(message.clone()).unwrap()));
    assert_eq!(store.messages("a").last(1).unwrap()[0].content().text.len(), BODY_BYTES);
    drop(store);
    let bytes: u64 = files_in(&site.root()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < BODY_BYTES as u64 * 3 / 2, "{bytes}");
}

#[test]
fn twice_the_turns_take_twice_the_disk() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    let [after_50, after_100] = [(); 2].map(|()| {
        for _ in 0..50 {
            say(&store, "a", &"x".repeat(1000));
            store
                .working_memory("a")
                .update(|memory| memory.entries.push("y".repeat(1000).as_str().into()))
                .unwrap();
        }
        files_in(&site.chat("a")).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>()
    });
    assert!(after_100 <= 2 * after_50, "{after_50} bytes, then {after_100}");
}

#[test]
fn what_a_summary_covers_is_not_given_to_a_new_message_after_lines_are_taken_out() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    store.summaries("a").save(sheafdb::Summary::new(1..=3, "old")).unwrap();
    store.working_memory("a").save(Default::default()).unwrap();
    site.save("a", LOG, String::from_iter(site.read("a", LOG).split_inclusive('\n').take(2)));
    assert_eq!(store.working_memory("a").get().unwrap(), None);
    let new = say(&store, "a", "new");
    assert_eq!(store.summaries("a").context().unwrap().messages, [new]);
}

#[test]
fn a_draft_whose_last_chunk_is_damaged_is_not_finished_without_it() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    let draft = store.messages("a").draft("reply");
    ["one ", "two"].into_iter().for_each(|chunk| _ = draft.push(chunk).unwrap());
    site.replace("a", "drafts/reply.jsonl", r#""two"}"#, r#""two""#);
    assert!(matches!(draft.finish(), Err(sheafdb::Error::Damaged(_))));
}
