//! What the next prompt is built from: windows, summaries, working memory and todos.

use serde_json::json;

use super::support::*;
use crate::*;

cases! {
    fn a_call_is_pending_until_its_own_result_even_if_its_id_was_used_before(store) {
        let messages = chat(store, "a", 0)?;
        let pending = || -> Result<Vec<_>> {
            Ok(messages.pending_tool_calls()?.into_iter().map(|open| (open.seq, open.call.id)).collect())
        };
        messages.append_all([call(&["x"]), answer("x"), call(&["x", "y"]), answer("y")])?;
        assert_eq!(pending()?, [(3, "x".into())]);
        messages.append(answer("x"))?;
        assert_eq!(pending()?, []);
        messages.retract(4..)?;
        assert_eq!(pending()?, [(3, "x".into()), (3, "y".into())]);
    }

    fn a_window_never_parts_a_call_from_its_result(store) {
        let messages = chat(store, "a", 1)?;
        let window = |count| messages.window(Budget::Messages(count)).map(|page| seqs(&page));
        messages.append_all([call(&["x", "y"]), answer("x"), answer("y")])?;
        assert_eq!([window(0)?, window(1)?, window(4)?], [vec![], vec![2, 3, 4], vec![1, 2, 3, 4]]);
        messages.append_all([call(&["x"]), answer("x"), NewMessage::assistant("Done")])?;
        assert_eq!([window(2)?, window(5)?, window(6)?], [vec![7], vec![5, 6, 7], vec![2, 3, 4, 5, 6, 7]]);
    }

    fn a_window_reaches_past_what_was_said_between_a_call_and_its_result(store) {
        let messages = chat(store, "a", 1)?;
        messages.append_all([
            NewMessage::new(json!({"type": "function_call", "call_id": "x", "name": "find"})),
            NewMessage::assistant("Looking"),
            NewMessage::new(json!({"type": "function_call_output", "call_id": "x", "output": "found"})),
        ])?;
        assert_eq!(seqs(&messages.window(Budget::Messages(1))?), [2, 3, 4]);
        store.summaries("a").save(Summary::new(1..=2, "up to the call"))?;
        messages.append(NewMessage::assistant("Done"))?;
        assert_eq!(seqs(&store.summaries("a").context()?.messages), [2, 3, 4, 5]);
        assert_eq!(seqs(&messages.window(Budget::Messages(3))?), [5]);
    }

    fn a_call_keeps_the_reasoning_before_it(store) {
        let (messages, reasoning) = (chat(store, "a", 1)?, || NewMessage::new(json!({"type": "reasoning", "summary": []})));
        messages.append_all([reasoning(), call(&["x"]), reasoning(), call(&["y"]), answer("x"), answer("y")])?;
        assert_eq!(seqs(&messages.window(Budget::Messages(1))?), [2, 3, 4, 5, 6, 7]);
        for covered in 1..=6 {
            store.summaries("a").save(Summary::new(1..=covered, "so far"))?;
            assert_eq!(seqs(&store.summaries("a").context()?.messages), [2, 3, 4, 5, 6, 7]);
        }
    }

    fn a_result_without_a_call_is_left_out_and_the_budget_holds(store) {
        let messages = chat(store, "a", 1)?;
        messages.append_all((0..200).flat_map(|_| [call(&["x"]), answer("x")]).chain([answer("none")]))?;
        assert_eq!(seqs(&messages.window(Budget::Messages(5))?), [398, 399, 400, 401]);
        assert_eq!(seqs(&messages.window(Budget::Messages(999))?), Vec::from_iter(1..=401));
    }

    fn a_window_of_tokens_goes_by_the_stated_counts_or_by_length(store) {
        let messages = chat(store, "a", 0)?;
        messages.append(NewMessage::user("long ".repeat(80)))?;
        messages.append_all([10, 20].map(|tokens| NewMessage::user("x").token_count(tokens)))?;
        let window = |tokens| messages.window(Budget::Tokens(tokens)).map(|page| page.len());
        assert_eq!([window(1)?, window(29)?, window(30)?, window(130)?, window(140)?], [1, 1, 2, 2, 3]);
    }

    fn summaries_are_numbered_listed_in_order_replaced_and_deleted(store) {
        chat(store, "a", 12)?;
        let summaries = store.summaries("a");
        (1..=11).rev().try_for_each(|seq| summaries.save(Summary::new(seq..=seq, ODD_TEXT)).map(drop))?;
        let listed = paged(|after| summaries.list().after(after).limit(4).fetch())?;
        assert!(listed.iter().map(|summary| summary.number).eq((1..=11).rev()));
        let replaced = summaries.save(Summary { number: 1, ..Summary::new(11..=12, "wider") })?;
        assert_eq!((replaced.created_at, summaries.get(1)?), (listed[10].created_at, Some(replaced)));
        assert!(summaries.delete(1)? && !summaries.delete(1)? && summaries.get(1)?.is_none());
        refused!(summaries.save(Summary::new(12..=13, "too far")), Invalid, "1 to 12");
        refused!(summaries.save(Summary::new(0..=1, "too early")), Invalid);
    }

    fn the_context_is_the_summaries_and_the_messages_that_they_leave(store) {
        let (messages, summaries) = (chat(store, "a", 6)?, store.summaries("a"));
        assert_eq!(summaries.context()?.messages.len(), 6);
        for (seqs, text) in [(2..=2, "included"), (2..=3, "a"), (5..=5, "b")] {
            summaries.save(Summary::new(seqs, text))?;
        }
        let context = summaries.context()?;
        assert!(context.summaries.iter().map(|summary| &summary.text).eq(["a", "b"]));
        assert_eq!((seqs(&context.messages), messages.all()?.len()), (vec![1, 4, 6], 6));
    }

    fn the_context_keeps_a_summarized_call_whose_result_is_not(store) {
        chat(store, "a", 1)?.append_all([call(&["x", "y"]), answer("x"), answer("y")])?;
        store.summaries("a").save(Summary::new(1..=3, "half an exchange"))?;
        assert_eq!(seqs(&store.summaries("a").context()?.messages), [2, 3, 4]);
    }

    fn the_context_keeps_a_summarized_result_whose_call_is_not(store) {
        chat(store, "a", 1)?.append_all([call(&["x"]), answer("x"), NewMessage::assistant("Done")])?;
        store.summaries("a").save(Summary::new(3..=4, "the other half"))?;
        assert_eq!(seqs(&store.summaries("a").context()?.messages), [1, 2, 3]);
    }

    fn what_covers_a_retracted_message_is_not_served_until_it_is_restored(store) {
        let (messages, summaries, memory) = (chat(store, "a", 3)?, store.summaries("a"), store.working_memory("a"));
        let served = || Ok::<_, Error>((summaries.context()?.summaries.len(), memory.get()?.is_some()));
        messages.retract(1..=1)?;
        summaries.save(Summary::new(1..=2, "of the second"))?;
        memory.save(WorkingMemory::default())?;
        messages.append(NewMessage::user("later"))?;
        messages.retract(4..)?;
        assert_eq!(served()?, (1, true));
        messages.retract(2..=2)?;
        assert_eq!(served()?, (0, false));
        messages.restore(2..=2)?;
        assert_eq!(served()?, (1, true));
        messages.restore(1..=1)?;
        assert_eq!(served()?, (0, false));
    }

    fn working_memory_is_one_snapshot_for_each_session(store) {
        chat(store, "A b", 2)?;
        let memory = store.working_memory("A b");
        let snapshot = |turn: &str| WorkingMemory { turn: Some(turn.into()), ..Default::default() };
        let first = memory.create(snapshot("t1"))?;
        assert_eq!((first.id.as_str(), first.through), ("A b", 2));
        refused!(memory.create(snapshot("t2")), AlreadyExists);
        assert_eq!(memory.get_or_create(snapshot("t2"))?, first);
        let (_, revision) = memory.get_with_revision()?.unwrap();
        let second = memory.save_if(snapshot("t2"), revision)?;
        refused!(memory.save_if(snapshot("t3"), revision), Conflict);
        assert_eq!(memory.get()?, Some(second));
        assert!(memory.delete()? && !memory.delete()? && memory.get()?.is_none());
        assert_eq!(store.messages("A b").last_seq()?, 2);
    }

    fn todos_keep_their_order_through_updates(store) {
        chat(store, "a", 0)?;
        let todos = store.todos("a");
        assert_eq!(todos.update(|list| list.items.push("first".into()))?.items.len(), 1);
        todos.save(TodoList::from_iter(["z", ODD_TEXT]))?;
        todos.update(|list| list.items[1].status = "blocked".into())?;
        let blocked = Todo { text: ODD_TEXT.into(), status: TodoStatus::Other("blocked".into()) };
        assert_eq!(todos.get()?.unwrap().items, ["z".into(), blocked]);
    }
}
