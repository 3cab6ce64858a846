//! An error claims that nothing was written only where that is true.

use std::time::Duration;

use sheafdb::{Error, ImportEvent, ImportOptions, Store};

use super::site::listed;

#[test]
fn an_import_that_meets_a_lock_keeps_its_earlier_chats_and_goes_on_when_run_again() {
    let source: String = (0..100).map(|number| format!("{{\"messages\":[{{\"n\":{number}}}]}}\n")).collect();
    let import = |store: &Store| {
        let mut ids = Vec::new();
        let report = |event| {
            if let ImportEvent::Stored(chat) = event {
                ids.push(chat.id);
            }
        };
        store.import("in", source.as_bytes(), &ImportOptions::default(), report).map(|()| ids)
    };
    let last = import(&Store::memory()).unwrap().pop().unwrap();
    // In memory each folder has a lock of its own, so only the last chat is held up.
    let store = Store::options().lock_timeout(Duration::from_millis(10)).open("memory:").unwrap();
    let import_elsewhere = || std::thread::scope(|scope| scope.spawn(|| import(&store)).join().unwrap());
    let error = store.transaction(&[&last], |_| Ok(import_elsewhere())).unwrap().unwrap_err();
    assert!(matches!(error, Error::Busy(_)) && !error.to_string().contains("nothing was written"), "{error}");
    assert!((1..100).contains(&listed(&store).len()));
    import(&store).unwrap();
    assert_eq!(listed(&store).len(), 100);
}

#[test]
fn an_unknown_outcome_does_not_pass_on_the_advice_of_its_cause() {
    let causes = [
        Error::Busy("a was edited".into()),
        Error::Conflict("a was edited; nothing was written, so try again".into()),
    ];
    for cause in causes {
        assert_eq!(
            Error::OutcomeUnknown(Box::new(cause)).to_string(),
            "the commit may or may not have happened, so read before you retry: a was edited"
        );
    }
}
