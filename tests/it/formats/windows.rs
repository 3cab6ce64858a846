use fastrand::Rng;
use serde_json::json;
use sheafdb::*;

use super::shapes::{SHAPES, bodies};
use super::{chat_of, seqs};

/// A chat in one shape, and for each message whether a window may begin with it, known from how it was put together.
fn random_chat(shape: &str, random: &mut Rng) -> (Vec<Json>, Vec<bool>) {
    let all = bodies(shape);
    let (asked, exchange, answer) = (&all[..1], &all[1..all.len() - 1], &all[all.len() - 1..]);
    let mut chat = (Vec::new(), Vec::new());
    for _ in 0..random.usize(1..10) {
        // The same ids come again in each exchange, where there are ids.
        let piece = [asked, exchange, exchange, answer][random.usize(..4)];
        chat.0.extend_from_slice(piece);
        chat.1.extend((0..piece.len()).map(|place| place == 0));
    }
    chat
}

#[test]
fn at_every_budget_a_window_of_any_shape_is_the_longest_that_parts_nothing() -> Result<()> {
    for seed in 0..std::env::var("SHEAF_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        for &(shape, _) in SHAPES {
            let (store, mut random) = (Store::memory(), Rng::with_seed(seed));
            let (bodies, may_begin) = random_chat(shape, &mut random);
            let costs = Vec::from_iter(bodies.iter().map(|_| random.u64(1..4)));
            let messages = chat_of(&store, bodies.clone());
            for budget in 1..=costs.iter().sum() {
                let starts = (0..bodies.len()).filter(|&start| may_begin[start]);
                let longest = starts.clone().find(|&start| costs[start..].iter().sum::<u64>() <= budget);
                let expected =
                    longest.or(starts.max()).map_or(1, |start| start as u64 + 1)..=bodies.len() as u64;
                let window =
                    Window::of(Budget::Tokens(budget)).counted_by(|message| costs[message.seq as usize - 1]);
                assert_eq!(
                    seqs(&messages.window(window)?),
                    Vec::from_iter(expected),
                    "{shape}, seed {seed}, {budget}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn calls_without_ids_or_with_one_id_are_answered_in_order() -> Result<()> {
    for id in [json!(null), json!(""), json!("same")] {
        let store = Store::memory();
        let calls =
            ["first", "second"].map(|name| json!({"id": id, "function": {"name": name, "arguments": {}}}));
        let result = json!({"role": "tool", "tool_call_id": id, "content": "done"});
        let messages = chat_of(&store, [json!({"role": "assistant", "tool_calls": calls}), result.clone()]);
        assert_eq!(
            Vec::from_iter(messages.pending_tool_calls()?.iter().map(|pending| &*pending.call.name)),
            ["second"]
        );
        messages.append(NewMessage::new(result))?;
        assert!(messages.pending_tool_calls()?.is_empty());
        assert_eq!(seqs(&messages.window(Budget::Messages(1))?), [1, 2, 3]);
    }
    Ok(())
}

#[test]
fn a_result_that_names_its_tool_may_overtake() -> Result<()> {
    let store = Store::memory();
    let calls = ["slow", "quick"].map(|name| json!({"function": {"name": name, "arguments": {}}}));
    let result = json!({"role": "tool", "tool_name": "quick", "content": "done"});
    let messages = chat_of(&store, [json!({"role": "assistant", "tool_calls": calls}), result]);
    assert_eq!(messages.pending_tool_calls()?[0].call.name, "slow");
    Ok(())
}

#[test]
fn an_empty_call_id_makes_no_message_a_result() -> Result<()> {
    let store = Store::memory();
    let bodies =
        ["user", "assistant", "tool"].map(|role| json!({"role": role, "content": "Hi", "tool_call_id": ""}));
    assert_eq!(seqs(&chat_of(&store, bodies).window(Budget::Tokens(1000))?), [1, 2, 3]);
    Ok(())
}

#[test]
fn an_image_counts_as_an_image_in_every_shape() -> Result<()> {
    for &(shape, _) in SHAPES {
        let (store, asked) = (Store::memory(), &bodies(shape)[0]);
        let large: Json = asked.as_str().replace("iVBORw", &"iVBORw".repeat(125_000)).parse()?;
        let short = || Json::from(json!({"role": "user", "content": "Hi"}));
        let messages = chat_of(&store, [short(), short(), large, short(), short()]);
        let length = |tokens| messages.window(Budget::Tokens(tokens)).map(|window| window.len());
        assert_eq!([length(128_000)?, length(3000)?, length(1000)?], [5, 5, 2], "{shape}");
    }
    Ok(())
}

#[test]
fn a_window_can_keep_the_system_prompt_and_begin_with_the_user() -> Result<()> {
    let store = Store::memory();
    let roles = ["system", "developer", "user", "assistant", "system", "user", "assistant", "assistant"];
    let messages = chat_of(&store, roles.map(|role| json!({"role": role, "content": "Hi"})));
    let of = |count| Window::of(Budget::Messages(count));
    let window = |window| messages.window(window).map(|window| seqs(&window));
    assert_eq!(window(of(4).keeping_system_prompt())?, [1, 2, 7, 8]);
    assert_eq!(window(of(1).keeping_system_prompt())?, [1, 2, 8]);
    assert_eq!(window(of(99).keeping_system_prompt())?, Vec::from_iter(1..=8));
    assert_eq!([window(of(1).starting_with_user())?, window(of(5).starting_with_user())?], [[6, 7, 8]; 2]);
    assert_eq!(window(of(8).keeping_system_prompt().starting_with_user())?, Vec::from_iter(1..=8));
    Ok(())
}
