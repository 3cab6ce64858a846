//! The message log, with its amendments, drafts and attachments.

use std::io::Read;
use std::time::Duration;

use super::support::*;
use crate::*;

fn attachment(content: &[u8]) -> [NewAttachment<'_>; 1] {
    [NewAttachment::new("../ticket.pdf", "application/pdf", content)]
}

cases! {
    fn a_message_comes_back_as_it_went_in(store) {
        let body = r#"{"z": 1.50, "role":"critic", "a": 123456789012345678901234567890, "s": "\u0000\ud800"}"#;
        let (messages, at) = (chat(store, "a", 0)?, Timestamp::from_second(-5).unwrap());
        let new = NewMessage::new(body.parse::<Json>()?).at(at).sender(ODD_TEXT).turn("t").token_count(3);
        let message = messages.append(new.id(ODD_TEXT).metadata(object("body", ODD_TEXT)))?.message;
        assert_eq!((message.seq, message.at, message.role.as_str()), (1, at, "critic"));
        assert_eq!(messages.all()?[0].body.as_str(), body);
        assert_eq!(messages.get(ODD_TEXT)?.as_ref(), Some(&message));
        assert_eq!(messages.all()?.items, [message]);
    }

    fn a_long_body_is_read_back_inline(store) {
        let (messages, text) = (chat(store, "a", 0)?, "long ".repeat(60_000));
        let stored = messages.append_all([NewMessage::user(&text), NewMessage::user(&text)])?;
        assert!(messages.all()?.iter().map(|message| message.content().text).eq([&*text, &*text]));
        assert!(messages.get(&stored[1].message.id)?.unwrap() == stored[1].message);
        assert!(store.sessions().headers().fetch()?[0].preview.as_ref().unwrap().starts_with("long long"));
    }

    fn messages_are_read_by_range_and_from_the_end(store) {
        let messages = chat(store, "a", 40)?;
        assert_eq!(seqs(&messages.range(3..6)?), [3, 4, 5]);
        assert_eq!(seqs(&messages.range(..=2)?), [1, 2]);
        assert!(messages.range(41..)?.is_empty() && messages.range(..1)?.is_empty() && messages.last(0)?.is_empty());
        assert_eq!(seqs(&messages.last(2)?), [39, 40]);
        messages.retract(3..40)?;
        assert_eq!(seqs(&messages.last(2)?), [2, 40]);
        assert_eq!(seqs(&messages.last(usize::MAX)?), [1, 2, 40]);
        let stream = messages.stream(2..)?;
        messages.append(NewMessage::user("later"))?;
        assert_eq!(seqs(&stream.collect::<Result<Vec<_>>>()?), [2, 40]);
    }

    fn nothing_that_is_written_into_a_chat_creates_it(store) {
        refused!(store.messages("a").append(NewMessage::user("Hello")), NotFound, "\"a\"");
        refused!(store.messages("a").all(), NotFound);
        refused!(store.messages("a").draft("d").push("He"), NotFound);
        refused!(store.todos("a").save(TodoList::default()), NotFound);
        refused!(store.working_memory("a").update(|_| {}), NotFound);
        refused!(store.summaries("a").save(Summary::new(1..=1, "")), NotFound);
        refused!(store.traces("a").record(Trace::default()), NotFound);
        refused!(store.workspace(&SessionId::from("a")).write("f", &b""[..]), NotFound);
        assert!(testing::contents(store)?.is_empty());
    }

    fn a_repeated_external_id_returns_the_stored_message(store) {
        let (messages, keyed) = (chat(store, "a", 0)?, |text: &str, key: &str| NewMessage::user(text).external_id(key));
        let first = messages.append_all(odd_ids().iter().map(|key| keyed("first", key)))?;
        for (key, stored) in odd_ids().iter().zip(&first) {
            let again = messages.append(keyed("second", key))?;
            assert_eq!((stored.duplicate, again.duplicate, &again.message), (false, true, &stored.message));
            assert_eq!(messages.get_by_external_id(key)?, Some(again.message));
        }
        let twice = messages.append_all([keyed("third", "new"), keyed("second", "new")])?;
        assert_eq!((twice[1].duplicate, &twice[1].message), (true, &twice[0].message));
        assert!(!holds(store, "second")? && !chat(store, "b", 0)?.append(keyed("apart", "new"))?.duplicate);
    }

    fn an_expected_seq_guards_every_write_but_a_repeat(store) {
        let (messages, keyed) = (chat(store, "a", 0)?, NewMessage::user("Hello").external_id("k"));
        messages.if_last_seq(0).append(keyed.clone())?;
        assert!(messages.if_last_seq(0).append(keyed)?.duplicate);
        refused!(messages.if_last_seq(0).append(NewMessage::user("late")), Conflict, "is 1, not 0");
        refused!(messages.if_last_seq(2).retract(..), Conflict);
        refused!(messages.if_last_seq(2).amend(1, Amendment::default()), Conflict);
        assert_eq!(seqs(&messages.all()?), [1]);
    }

    fn one_bad_message_refuses_all_that_come_with_it(store) {
        let messages = chat(store, "a", 0)?;
        let with = |bad| messages.append_all([NewMessage::user("good").id("taken"), bad]);
        let deep = (0..101).fold(serde_json::json!(1), |inner, _| serde_json::json!({"a": inner}));
        let huge = format!(r#"{{"content":"{}"}}"#, "x".repeat(limits::VALUE_BYTES));
        refused!(with(NewMessage::new("a bare string")), Invalid, "object");
        refused!(with(NewMessage::user("twin").id("taken")), AlreadyExists, "taken");
        refused!(with(NewMessage::user("x").external_id("")), Invalid, "empty");
        refused!(with(NewMessage::new(deep)), TooLarge, "100 levels");
        refused!(with(NewMessage::new(Json::from_valid(&huge))), TooLarge, "64 MiB");
        assert_eq!(messages.last_seq()?, 0);
    }

    fn amendments_add_up_and_leave_the_body_alone(store) {
        let messages = chat(store, "a", 0)?;
        let before = messages.append(NewMessage::user("Hello").metadata(object("old", "x")))?.message;
        messages.amend(1, Amendment { token_count: Some(2), metadata: object("new", "y"), compressed: None })?;
        let metadata = Object::from([("old".into(), Json::default())]);
        messages.amend(1, Amendment { compressed: Some("Hi".into()), metadata, token_count: None })?;
        let after = Message { token_count: Some(2), compressed: Some("Hi".into()), metadata: object("new", "y"), ..before };
        assert_eq!(messages.get(&after.id)?.as_ref(), Some(&after));
        assert_eq!(messages.last(1)?.items, [after]);
        refused!(messages.amend(2, Amendment::default()), NotFound);
    }

    fn retracted_messages_are_hidden_until_restored_and_keep_their_seqs(store) {
        let messages = chat(store, "a", 4)?;
        let third = messages.all()?[2].id.clone();
        messages.retract(2..)?;
        assert_eq!(messages.append(NewMessage::user("again"))?.message.seq, 5);
        assert_eq!((seqs(&messages.all()?), seqs(&messages.retracted()?)), (vec![1, 5], vec![2, 3, 4]));
        assert_eq!(messages.get(&third)?, None);
        messages.restore(3..=3)?;
        assert_eq!(seqs(&messages.all()?), [1, 3, 5]);
        assert_eq!(messages.get(&third)?.unwrap().seq, 3);
    }

    fn purging_erases_a_message_and_whatever_repeats_it(store) {
        let messages = chat(store, "a", 1)?;
        let keyed = NewMessage::user("secret").external_id("k");
        messages.append_with(keyed.clone(), attachment(b"secret file"))?;
        messages.append(NewMessage::user("secret ".repeat(30_000)))?;
        messages.amend(2, Amendment { compressed: Some("secret".into()), ..Default::default() })?;
        store.sessions().update("a", |session| session.title = Some("secret".into()))?;
        store.summaries("a").save(Summary::new(1..=1, "harmless"))?;
        store.summaries("a").save(Summary::new(1..=2, "secret"))?;
        store.working_memory("a").update(|memory| memory.entries.push("secret".into()))?;
        store.traces("a").record(Trace::new("secret", "secret"))?;
        messages.draft("reply").push("You said: secret")?;
        messages.purge(2..)?;
        messages.restore(..)?;
        assert!(messages.append(keyed)?.duplicate && !holds(store, "secret")? && holds(store, "harmless")?);
        assert_eq!(messages.append(NewMessage::user("next"))?.message.seq, 4);
        assert_eq!((seqs(&messages.all()?), messages.retracted()?.len()), (vec![1, 4], 0));
        assert_eq!(store.sessions().headers().fetch()?[0].message_count, 2);
        assert!(store.traces("a").headers().fetch()?[0].body_expired && store.check()?.is_empty());
    }

    fn a_drafts_chunks_become_one_message(store) {
        let messages = chat(store, "a", 1)?;
        let draft = messages.draft("Reply 1");
        assert_eq!((draft.get()?, draft.push("one ")?, draft.push(ODD_TEXT)?), (None, 1, 2));
        let listed = messages.drafts().fetch()?.items.remove(0);
        assert_eq!((listed.id.as_str(), listed.chunks, messages.last_seq()?), ("Reply 1", 2, 1));
        assert_eq!(draft.get()?, Some(listed));
        refused!(messages.if_last_seq(0).draft("Reply 1").finish(), Conflict);
        let message = draft.finish()?.message;
        assert_eq!((message.id.as_str(), &message.role), ("Reply 1", &Role::Assistant));
        assert_eq!(message.content().text, format!("one {ODD_TEXT}"));
        assert_eq!(draft.finish()?, Appended { message, duplicate: true });
        refused!(draft.push("late"), AlreadyExists);
        assert!(messages.drafts().fetch()?.is_empty());
    }

    fn a_draft_can_be_discarded_and_begun_again(store) {
        let draft = chat(store, "a", 0)?.draft("d");
        draft.push("false start")?;
        assert!(draft.discard()? && !draft.discard()? && !holds(store, "false start")?);
        refused!(draft.finish(), NotFound, "draft");
        assert_eq!(draft.push("Hello")?, 1);
        let message = draft.finish_with(|text| NewMessage::user(text).turn("t"))?.message;
        assert_eq!((message.content().text, message.turn), ("Hello".into(), Some("t".into())));
    }

    fn attachments_travel_with_a_fork_and_outlive_a_purged_twin(store) {
        let (messages, content) = (chat(store, "a", 0)?, noise(200_000));
        let file = messages.append_with(NewMessage::user("one"), attachment(&content))?.message.attachments.remove(0);
        messages.append_with(NewMessage::user("two"), attachment(&content))?;
        assert_eq!((file.size, &*file.blake3), (200_000, &*blake3::hash(&content).to_hex()));
        store.sessions().fork_as("a", Some(1), "b")?;
        messages.purge(1..=1)?;
        assert!(bytes(messages.open_attachment(&file)?) == content);
        refused!(chat(store, "c", 0)?.open_attachment(&file), Damaged, "missing");
        store.sessions().delete("a")?;
        assert!(bytes(store.messages("b").open_attachment(&file)?) == content);
        assert_eq!(store.messages("b").all()?[0].attachments, [file]);
    }

    fn an_attachment_that_cannot_be_read_appends_nothing(store) {
        let (messages, broken) = (chat(store, "a", 0)?, NewAttachment::new("f", "text/plain", b"half".chain(Broken)));
        refused!(messages.append_with(NewMessage::user("Hello"), [broken]), Io, "the stream broke");
        assert!(messages.last_seq()? == 0 && !holds(store, "half")?);
    }

    fn a_follower_gets_each_new_message_once(store) {
        let messages = chat(store, "a", 2)?;
        let mut follower = messages.follow(1);
        assert_eq!(seqs(&follower.wait(PATIENCE)?), [2]);
        assert!(follower.wait(Duration::ZERO)?.is_empty());
        let heard = std::thread::scope(|scope| {
            scope.spawn(|| messages.append(NewMessage::user("new")).unwrap());
            follower.wait(PATIENCE)
        });
        assert_eq!(seqs(&heard?), [3]);
        store.sessions().delete("a")?;
        refused!(follower.wait(PATIENCE), NotFound);
    }
}
