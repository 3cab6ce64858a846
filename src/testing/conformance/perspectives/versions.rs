//! Edits, deletions and erasure, with the ids that each platform sends.

use super::super::support::*;
use super::{said, second};
use crate::graph::*;
use crate::{Content, Result};

fn told(id: &str, text: &str, at: i64) -> Observation {
    said(Place::from("D").members(["ada"]), "ada", id, text).at(second(at))
}

/// The texts that enter another of Ada's conversations, however they are looked for.
fn heard_elsewhere(scout: &Perspective, versions: &[&Observation]) -> Result<Vec<String>> {
    let context = scout.context(scout.conversations().upsert("slack", Place::from("E").members(["ada"]))?.id);
    let mut sources = Vec::from_iter(versions.iter().map(|seen| Source::from(scout.reference(seen))));
    let mut texts = Vec::from_iter(context.memories().fetch()?.into_iter().map(|memory| memory.text));
    #[cfg(feature = "search")]
    for hit in context.search("code").fetch()? {
        texts.push(hit.snippet.text);
        sources.push(hit.source);
    }
    while let Some(source) = sources.pop() {
        if let Some(Recalled::Message(message)) = context.recall(source)? {
            texts.push(Content::text_of(&message.body));
        }
    }
    texts.sort();
    texts.dedup();
    Ok(texts)
}

fn remember(scout: &Perspective, seen: &Observation) -> Result<()> {
    let message = scout.capture(seen.clone())?.reference();
    scout
        .memories()
        .remember(NewMemory::new("she has the code 1234", Audience::Everyone).citing(message))
        .map(drop)
}

cases! {
    fn text_that_was_edited_out_enters_no_other_conversation(store) {
        for (agent, [first_id, last_id]) in [("slack", ["2", "3"]), ("telegram", ["1", "1"])] {
            let (own, original) = (store.perspective(agent)?, told("1", "code 1234", 1));
            let (first, last) = (told(first_id, "code 12", 2).edit_of("1"), told(last_id, "no code", 3).edit_of("1"));
            let heard = || heard_elsewhere(&own, &[&original, &first, &last]);
            remember(&own, &original)?;
            assert_eq!(heard()?, ["code 1234", "she has the code 1234"]);
            assert!(!own.intake().enqueue(NewEvent::of(&last)?)?.duplicate);
            assert!(heard()?.is_empty(), "the edit waits");
            own.capture(last.clone())?;
            own.capture(first.clone())?;
            assert_eq!(heard()?, ["no code"]);
            assert!(own.capture(last.clone())?.duplicate);
        }
    }

    fn an_edit_that_changes_no_text_keeps_what_came_of_the_message(store) {
        let (scout, original) = (store.perspective("scout")?, told("1", "code 1234", 1));
        remember(&scout, &original)?;
        scout.capture(told("1", "code 1234", 2).edit_of("1"))?;
        assert_eq!(heard_elsewhere(&scout, &[&original])?, ["code 1234", "she has the code 1234"]);
    }

    fn a_preview_without_a_time_does_not_undo_an_edit(store) {
        let (original, edit) = (told("1", "code 1234", 1), told("1", "no code", 5).edit_of("1"));
        let preview = said("D", "ada", "1", "code 1234").edit_of("1");
        for (agent, order) in [("in order", [&original, &preview, &edit]), ("late", [&original, &edit, &preview])] {
            let own = store.perspective(agent)?;
            order.iter().try_for_each(|&seen| own.capture(seen.clone()).map(drop))?;
            assert_eq!(heard_elsewhere(&own, &order)?, ["no code"], "{agent}");
        }
    }

    fn a_time_may_be_as_slack_or_telegram_writes_it(store) {
        for (id, at) in [("slack", r#""1700000001.000000""#), ("telegram", "1700000001")] {
            let seen = format!(r#"{{"connector":"c","conversation":1,"sender":1,"external_id":"{id}","body":{{}},"at":{at}}}"#);
            let captured = store.perspective("scout")?.capture(seen.parse::<crate::Json>()?.parse()?)?;
            assert_eq!(captured.message.at, second(1));
        }
    }

    fn of_two_edits_in_one_second_neither_enters(store) {
        let scout = store.perspective("scout")?;
        let versions = [told("1", "code", 1), told("1", "no code", 2).edit_of("1"), told("1", "code 1234", 2).edit_of("1")];
        versions.iter().try_for_each(|seen| scout.capture(seen.clone()).map(drop))?;
        assert!(heard_elsewhere(&scout, &versions.each_ref())?.is_empty());
    }

    fn an_erased_echo_is_not_brought_back_by_settling_its_reply(store) {
        let (scout, echo) = (store.perspective("scout")?, said("D", "bot", "2", "code 1234"));
        let asked = scout.capture(told("1", "Which?", 1))?.reference();
        let lease = scout.runs().start(asked, &Worker::default())?.expect("it is a question").lease;
        _ = scout.runs().begin_reply(&lease, "answer", echo.body.clone())?;
        scout.intake().enqueue(NewEvent::of(&echo)?)?;
        scout.conversations().erase_message(scout.reference(&echo))?;
        scout.runs().end_effect(&lease, "answer", Resolution::Sent("2".into()))?;
        assert!(!holds(store, " 1234")?);
    }

    fn a_deletion_needs_no_id_of_its_own_and_no_sender(store) {
        let bare = Observation::deletion("slack", "D", "1");
        let notices = [
            ("discord", bare.clone()),
            ("slack", Observation { external_id: "9".into(), ..bare }),
            ("whole message", told("1", "code 1234", 3).deletion_of("1")),
            ("quoting", told("9", "deleted: code 1234", 3).deletion_of("1")),
        ];
        for (agent, notice) in notices {
            let own = store.perspective(agent)?;
            let (original, edit) = (told("1", "code 1234", 1), told("1", "code 1234!", 2).edit_of("1"));
            own.intake().enqueue(NewEvent::of(&original)?)?;
            remember(&own, &original)?;
            assert!(!own.intake().enqueue(NewEvent::of(&notice)?)?.duplicate, "{agent}");
            assert!(heard_elsewhere(&own, &[&original])?.is_empty(), "{agent}");
            let conversation = own.capture(notice.clone())?.conversation;
            own.capture(edit.clone())?;
            assert!(heard_elsewhere(&own, &[&original, &edit, &notice])?.is_empty(), "{agent}");
            assert_eq!(seqs(&own.messages(conversation).all()?), [2], "{agent}");
        }
    }

    fn one_message_is_erased_with_all_that_repeats_it(store) {
        let (scout, worker) = (store.perspective("scout")?, Worker::default());
        let versions = [told("1", "code 1234", 1), told("1", "code 1234!", 2).edit_of("1"), told("3", "code 1234?", 3).edit_of("1")];
        versions.iter().try_for_each(|seen| scout.intake().enqueue(NewEvent::of(seen)?).map(drop))?;
        let message = scout.capture(versions[0].clone())?.reference();
        let lease = scout.runs().start(message.clone(), &worker)?.expect("it is a question").lease;
        scout.runs().record_model_call(&lease, "large", 1, "she says 1234")?;
        _ = scout.runs().begin_effect(&lease, "unlock", "with 1234")?;
        scout.runs().checkpoint(&lease, "tried 1234")?;
        scout.capture(versions[1].clone())?;
        scout.capture(told("4", "Another matter", 4))?;

        assert!(scout.conversations().erase_message(message.clone())?);
        assert!(!holds(store, " 1234")? && holds(store, "Another matter")?);
        while let Some(claim) = scout.intake().claim(&worker)? {
            assert_eq!(scout.runs().start(scout.capture(claim.event.parse()?)?.reference(), &worker)?, None);
            scout.intake().complete(&claim)?;
        }
        for seen in versions.into_iter().chain([told("1", "code 1234 again", 5).edit_of("1"), told("6", "was 1234", 6).deletion_of("1")]) {
            assert!(scout.capture(seen)?.duplicate);
        }
        assert!(!holds(store, " 1234")? && store.check()?.is_empty());
        assert!(!scout.conversations().erase_message(MessageRef { external_id: "8".into(), ..message })?);
    }
}
