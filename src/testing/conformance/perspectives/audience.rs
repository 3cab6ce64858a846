//! What Sheaf has seen of an audience counts before it is stated.

use super::{said, second};
use crate::Result;
use crate::graph::*;

fn direct(members: &[&str], at: i64) -> Place {
    Place::from("D").members(members.iter().copied()).at(second(at))
}

/// Ada alone can read `D`, and there is a memory for her alone.
fn with_secret(scout: &Perspective) -> Result<impl Fn() -> bool> {
    let hello = scout.capture(said(direct(&["ada"], 10), "ada", "1", "Hello").at(second(10)))?;
    scout.memories().remember(NewMemory::new("hers", Audience::actors([&hello.actor])))?;
    scout.memories().remember(NewMemory::new("public", Audience::Everyone))?;
    Ok(move || {
        let memories = scout.context(&hello.conversation).memories().fetch().expect("cannot list them");
        assert_eq!(memories[0].text, "public");
        memories.len() == 2
    })
}

cases! {
    fn a_speaker_who_is_no_member_narrows_the_context_until_the_members_are_stated(store) {
        let scout = store.perspective("scout")?;
        let secret_enters = with_secret(&scout)?;
        scout.capture(said("D", "bob", "2", "Said before he left").at(second(5)))?;
        assert!(secret_enters());
        scout.capture(said("D", "eve", "3", "Hello").at(second(20)))?;
        assert!(!secret_enters());
        scout.conversations().upsert("slack", direct(&["ada"], 15))?;
        assert!(!secret_enters(), "that list is older than her message");
        scout.conversations().upsert("slack", direct(&["ada"], 25))?;
        assert!(secret_enters());
    }

    fn the_agents_own_account_is_no_such_speaker(store) {
        let scout = store.perspective("scout")?;
        let secret_enters = with_secret(&scout)?;
        let own = Observation { sender: Sender::from("bot").is_agent(true), ..said("D", "", "2", "News") };
        scout.intake().enqueue(NewEvent::of(&own)?)?;
        assert!(secret_enters());
        scout.capture(own)?;
        assert!(secret_enters());
    }

    fn what_waits_in_intake_narrows_the_context_already(store) {
        let wider = said(direct(&["ada", "eve"], 20), "ada", "3", "Welcome");
        for (agent, waiting) in [("list", wider), ("speaker", said("D", "eve", "3", "Hello"))] {
            let own = store.perspective(agent)?;
            let secret_enters = with_secret(&own)?;
            own.intake().enqueue(NewEvent::of(&said("D", "ada", "2", "What do you know of me?"))?)?;
            assert!(secret_enters());
            own.intake().enqueue(NewEvent::of(&waiting)?)?;
            assert!(!secret_enters(), "{agent}");
        }
    }

    fn the_members_that_come_with_an_echo_count(store) {
        let scout = store.perspective("scout")?;
        let (secret_enters, runs) = (with_secret(&scout)?, scout.runs());
        let echo = said(direct(&["ada", "eve"], 20), "bot", "2", "Hi");
        let lease = runs.start(scout.reference(&said("D", "", "1", "")), &Worker::default())?.expect("it is new").lease;
        _ = runs.begin_reply(&lease, "answer", echo.body.clone())?;
        runs.end_effect(&lease, "answer", Resolution::Sent("2".into()))?;
        scout.intake().enqueue(NewEvent::of(&echo)?)?;
        assert!(!secret_enters());
        assert!(scout.capture(echo)?.duplicate);
        assert_eq!(scout.conversations().members(&lease.conversation)?.external_ids.len(), 2);
    }

    fn a_narrower_list_that_waits_widens_nothing(store) {
        let scout = store.perspective("scout")?;
        let secret_enters = with_secret(&scout)?;
        scout.conversations().upsert("slack", direct(&["ada", "eve"], 20))?;
        scout.intake().enqueue(NewEvent::of(&said(direct(&["ada"], 30), "ada", "2", "She has left"))?)?;
        assert!(!secret_enters());
    }
}
