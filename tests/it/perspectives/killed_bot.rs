//! The example bot, killed at every step.

use std::process::Stdio;

use sheafdb::Role;
use sheafdb::graph::RunStatus;

use super::bot::{AGENTS, Bot};
use crate::processes::this_test;
use crate::supervisor::{assignment, step, supervise};

#[test]
fn wherever_the_bot_is_killed_nothing_is_lost_or_done_twice() {
    if let Some(directory) = assignment() {
        return Bot::start(&directory, step).unwrap().serve().unwrap();
    }
    for steps in 1.. {
        let directory = tempfile::tempdir().unwrap();
        let has_ended = supervise(this_test().stdout(Stdio::null()), directory.path(), steps).unwrap();
        let bot = Bot::start(directory.path(), |_| {}).unwrap();
        bot.serve().unwrap();
        assert!(check(&bot) >= 2, "the two that time out are in doubt");
        bot.resolve_doubts().and_then(|()| bot.serve()).unwrap();
        // An effect that was killed before it began, and then times out, is in doubt a second time.
        bot.resolve_doubts().and_then(|()| bot.serve()).unwrap();
        assert_eq!(check(&bot), 0, "killed after {steps} steps");
        if has_ended {
            return assert!(steps > 50, "the bot took only {steps} steps");
        }
    }
}

/// Returns how many effects are in doubt, or wait for one that is.
fn check(bot: &Bot) -> usize {
    let (record, mut doubts) = (bot.connector.record(), 0);
    let times = |event: &str| record.iter().filter(|other| *other == event).count();
    for (index, event) in record.iter().enumerate().filter(|(_, event)| event.starts_with("finished")) {
        assert!(!record[index..].contains(&event.replace("finished", "began")), "{event} was repeated");
    }
    for agent in AGENTS {
        let own = bot.store.perspective(agent).unwrap();
        let (recovery, messages) = (own.recover().unwrap(), own.messages(own.conversation_id("chat", "C42")));
        let heard = messages.all().unwrap().into_iter().filter(|message| message.role == Role::User);
        assert_eq!(Vec::from_iter(heard.flat_map(|message| message.external_id)), ["m2", "m1", "m3"]);
        let runs = own.runs().list().fetch().unwrap();
        assert_eq!(runs.len(), 3);
        for run in runs {
            let [booked, sent] =
                ["booked", "sent"].map(|verb| format!("{verb} {agent} {}", run.message.external_id));
            let is_stored = messages.get_by_external_id(&sent).unwrap().is_some();
            let is_uncertain = recovery.uncertain_replies.iter().any(|reply| reply.key == sent);
            let is_unknown = recovery.unknown_effects.iter().any(|effect| effect.key == booked);
            assert!(times(&booked) <= 1 && times(&sent) <= 1, "{record:#?}");
            assert!(times(&sent) == 0 || is_stored != is_uncertain, "{sent} is neither stored nor listed");
            if is_unknown || is_uncertain {
                doubts += 1;
            } else if run.status == RunStatus::Running {
                assert!(!recovery.uncertain_replies.is_empty(), "{sent} waits for no other reply");
                assert_eq!(times(&sent), 0);
                doubts += 1;
            } else {
                assert_eq!(
                    (run.status, times(&booked), times(&sent), is_stored),
                    (RunStatus::Completed, 1, 1, true)
                );
            }
        }
    }
    doubts
}
