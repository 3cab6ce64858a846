//! The example agent, in processes that are killed.

use std::path::Path;
use std::process::Stdio;

use sheafdb::Store;

use super::agent::{CHAT, converse};
use crate::processes::this_test;
use crate::supervisor::{assignment, step, supervise};

/// The messages, and how many summaries, traces and drafts there are.
fn outcome(store: &Path) -> (Vec<String>, [usize; 3]) {
    let store = Store::open(store).unwrap();
    let (messages, summaries) = (store.messages(CHAT), store.summaries(CHAT).list().fetch().unwrap());
    let (traces, drafts) =
        (store.traces(CHAT).headers().fetch().unwrap(), messages.drafts().fetch().unwrap());
    let bodies = messages.all().unwrap().iter().map(|message| message.body.to_string()).collect();
    (bodies, [summaries.len(), traces.len(), drafts.len()])
}

#[test]
fn the_example_agent_comes_to_the_same_end_wherever_it_is_killed() {
    if let Some(store) = assignment() {
        return converse(&Store::open(store).unwrap(), step).unwrap();
    }
    let mut this_test = this_test();
    this_test.stdout(Stdio::null());
    let undisturbed = tempfile::tempdir().unwrap();
    assert!(supervise(&mut this_test, undisturbed.path(), usize::MAX).unwrap());
    let expected = outcome(undisturbed.path());
    assert_eq!((expected.0.len(), expected.1), (10, [1, 5, 0]));
    assert!(expected.0[9].contains("So far: 09:04 to Lyon, 14:10 to Turin"));

    for steps in 1.. {
        let store = tempfile::tempdir().unwrap();
        if supervise(&mut this_test, store.path(), steps).unwrap() {
            return assert!(steps > 20, "the agent took only {steps} steps");
        }
        assert!(supervise(&mut this_test, store.path(), usize::MAX).unwrap());
        assert_eq!(outcome(store.path()), expected, "killed after {steps} steps");
    }
}
