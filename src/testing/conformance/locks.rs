//! Who waits for whom. These stores give up on a lock quickly.

use super::backend::folder;
use super::support::*;
use crate::*;

cases! {
    fn a_lock_keeps_writers_out_until_it_is_dropped(store) {
        let messages = chat(store, "a", 1)?;
        let attempt = || race(1, |_| messages.append(NewMessage::user("late"))).remove(0);
        let lock = store.backend().lock(&[folder("a")])?;
        refused!(attempt(), Busy);
        drop(lock);
        assert_eq!(attempt()?.message.seq, 2);
    }

    /// A backend may make the writer wait, or show the view an earlier state.
    fn a_view_lets_readers_in_and_does_not_change_while_it_lives(store) {
        let messages = chat(store, "a", 1)?;
        let view = store.backend().view(&[folder("a")])?;
        let before = view.entries(&folder("a"), "")?;
        assert_eq!(race(1, |_| messages.last_seq()).remove(0)?, 1);
        let written = race(1, |_| messages.retract(..)).remove(0);
        assert!(matches!(written, Ok(()) | Err(Error::Busy(_))), "{written:?}");
        assert_eq!(view.entries(&folder("a"), "")?, before);
    }

    fn a_folder_that_does_not_exist_can_be_locked(store) {
        let _lock = store.backend().lock(&[folder("a"), folder("a")])?;
        refused!(race(1, |_| store.sessions().create(NewSession::new().id("a"))).remove(0), Busy);
    }

    fn a_panic_inside_an_update_writes_nothing_and_leaves_no_lock(store) {
        chat(store, "a", 0)?;
        let update = || store.sessions().update("a", |_| std::panic::resume_unwind(Box::new(())));
        assert!(std::thread::scope(|scope| scope.spawn(update).join()).is_err());
        assert!(store.sessions().update("a", |session| session.pinned = true)?.pinned);
    }
}
