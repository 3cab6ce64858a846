//! Sessions, their headers, and conversations.

use std::sync::Arc;

use super::support::*;
use crate::*;

fn listed(query: Query<Arc<SessionHeader>>) -> Result<String> {
    Ok(query.fetch()?.iter().map(|header| header.id.as_str()).collect())
}

cases! {
    fn a_session_comes_with_its_conversation(store) {
        let session = store.sessions().create(NewSession::for_user("ada").agent("guide"))?;
        let conversation = store.conversations().get(&session.id)?.unwrap();
        assert_eq!(conversation.participants, ["ada", "guide"]);
        assert!(store.conversations().delete(&session.id)?);
        assert_eq!(store.sessions().get(&session.id)?, None);
    }

    fn a_conversation_needs_no_session(store) {
        store.conversations().create(Conversation { id: "r".into(), ..Default::default() })?;
        store.messages("r").append(NewMessage::user("Hello"))?;
        assert_eq!(listed(store.sessions().headers())?, "");
        assert!(store.sessions().header("r")?.is_none() && !store.sessions().delete("r")?);
        assert_eq!(store.conversations().headers().fetch()?[0].message_count, 1);
    }

    fn the_sidebar_has_pinned_sessions_first_and_then_the_latest_activity(store) {
        ["a", "b", "c", "d"].iter().try_for_each(|id| chat(store, id, 0).map(drop))?;
        store.messages("b").append(NewMessage::user("Hello"))?;
        store.sessions().update("c", |session| session.title = Some("Renaming is no activity".into()))?;
        store.sessions().update("a", |session| session.pinned = true)?;
        assert_eq!(listed(store.sessions().headers())?, "abdc");
        assert_eq!(listed(store.sessions().headers().cached().limit(2))?, "ab");
        assert_eq!(ids(&paged(|after| store.sessions().list().after(after).limit(1).fetch())?).concat(), "abdc");
    }

    fn a_header_has_the_count_and_the_last_thing_said(store) {
        let messages = chat(store, "a", 2)?;
        store.sessions().update("a", |session| session.title = Some(ODD_TEXT.into()))?;
        let last = messages.append_all([call(&["c"]), answer("c")])?.remove(1).message;
        let header = store.sessions().headers().fetch()?.items.remove(0);
        assert_eq!((header.message_count, header.updated_at, header.damaged), (4, last.at, false));
        assert_eq!((header.preview.as_deref(), header.title.as_deref()), (Some("m2"), Some(ODD_TEXT)));
        assert_eq!(store.sessions().header("a")?, Some(header));
        messages.retract(2..)?;
        let header = &store.sessions().headers().fetch()?[0];
        assert_eq!((header.message_count, header.preview.as_deref()), (1, Some("m1")));
    }

    fn sessions_are_filtered_by_user_agent_tag_and_archived(store) {
        let sessions = store.sessions();
        sessions.create(NewSession::for_user("ada").id("a").agent("guide").tag("x").tag("x"))?;
        sessions.create(NewSession::for_user("ada").id("b").agent("coder").tag("x").tag(ODD_TEXT))?;
        sessions.create(NewSession::for_user("Ada").id("c").agent("guide"))?;
        sessions.update("b", |session| session.archived = true)?;
        assert_eq!(listed(sessions.headers().user("ada"))?, "ba");
        assert_eq!(listed(sessions.headers().agent("guide"))?, "ca");
        assert_eq!(listed(sessions.headers().agent("guide").user("ada"))?, "a");
        assert_eq!(listed(sessions.headers().tag("x").archived(false))?, "a");
        assert_eq!(listed(sessions.headers().tag(ODD_TEXT).archived(true))?, "b");
        sessions.update("a", |session| session.user = Some("bo".into()))?;
        assert_eq!(ids(&sessions.list().user("ada").fetch()?), ["b"]);
    }

    fn children_are_listed_apart_and_deleted_with_their_ancestor(store) {
        let sessions = store.sessions();
        chat(store, "A", 1)?;
        chat(store, "z", 0)?;
        sessions.create(NewSession::for_user("ada").id("b").parent("A"))?;
        sessions.create(NewSession::new().id("c").parent("b").title("grandchild"))?;
        sessions.fork_as("b", None, "f")?;
        assert_eq!(listed(sessions.headers().user("ada"))?, "fzA");
        assert_eq!(listed(sessions.headers().children_of("A"))?, "b");
        assert_eq!(listed(sessions.headers().any_depth())?, "fcbzA");
        assert!(sessions.delete("A")?);
        assert_eq!(listed(store.conversations().headers())?, "fz");
        assert!(!holds(store, "grandchild")? && !holds(store, "m1")?);
    }

    fn a_parent_must_exist_and_cannot_be_exchanged(store) {
        refused!(store.sessions().create(NewSession::new().id("a").parent("a")), NotFound, "parent");
        chat(store, "a", 0)?;
        store.sessions().create(NewSession::new().id("b").parent("a"))?;
        refused!(store.sessions().update("a", |session| session.parent = Some("b".into())), Invalid);
        store.sessions().update("b", |session| session.parent = None)?;
        store.sessions().delete("a")?;
        assert_eq!(listed(store.sessions().headers())?, "b");
    }

    fn a_fork_has_the_beginning_of_a_chat_and_then_goes_its_own_way(store) {
        let original = chat(store, "a", 4)?;
        original.amend(1, Amendment { token_count: Some(5), ..Default::default() })?;
        store.summaries("a").save(Summary::new(1..=1, "early"))?;
        original.retract(3..)?;
        store.summaries("a").save(Summary::new(2..=4, "late"))?;
        let fork = store.sessions().fork("a", Some(3))?;
        assert_eq!((fork.parent, fork.forked_from), (None, Some(ForkPoint { session: "a".into(), seq: 3 })));
        let copy = store.messages(&fork.id);
        assert_eq!(copy.all()?, original.all()?);
        assert_eq!(store.summaries(&fork.id).list().fetch()?.len(), 1);
        copy.append(NewMessage::user("another way"))?;
        store.sessions().delete("a")?;
        assert_eq!(seqs(&copy.all()?), [1, 2, 4]);
    }

    fn a_fork_needs_its_original_its_message_and_a_free_id(store) {
        chat(store, "a", 1)?;
        refused!(store.sessions().fork("absent", None), NotFound, "absent");
        refused!(store.sessions().fork("a", Some(2)), Invalid, "no message 2");
        refused!(store.sessions().fork_as("a", None, "a"), AlreadyExists);
        assert_eq!(store.messages(store.sessions().fork("a", Some(0))?.id).last_seq()?, 0);
    }

    fn a_subscriber_hears_of_its_own_namespaces_sessions(store) {
        let mut changes = store.subscribe()?;
        let mut next = || changes.recv_timeout(PATIENCE).map(|change| change.expect("no change came"));
        chat(&store.namespace("other")?, "elsewhere", 0)?;
        store.sessions().create(NewSession::new().id("A b"))?;
        let added = next()?;
        assert_eq!((added.id.as_str(), added.change), ("A b", ChangeKind::Added));
        store.messages("A b").append(NewMessage::user("Hello"))?;
        let updated = next()?;
        assert_eq!((updated.change, updated.header.unwrap().message_count), (ChangeKind::Updated, 1));
        store.sessions().delete("A b")?;
        assert_eq!(next()?, SessionChange { change: ChangeKind::Removed, header: None, ..added });
        assert_eq!(changes.recv_timeout(std::time::Duration::ZERO)?, None);
    }

    fn a_stream_of_changes_wakes_its_task(store) {
        use std::task::{Context, Poll, Wake, Waker};
        struct Signal(std::sync::mpsc::Sender<()>);
        impl Wake for Signal {
            fn wake(self: Arc<Self>) {
                _ = self.0.send(());
            }
        }
        let ((sender, woken), mut stream) = (std::sync::mpsc::channel(), Box::pin(store.subscribe()?.into_stream()));
        let waker = Waker::from(Arc::new(Signal(sender)));
        let mut poll = || futures_core::Stream::poll_next(stream.as_mut(), &mut Context::from_waker(&waker));
        assert!(poll().is_pending());
        chat(store, "a", 0)?;
        woken.recv_timeout(PATIENCE).unwrap();
        assert!(matches!(poll(), Poll::Ready(Some(Ok(change))) if change.id == "a"));
    }
}
