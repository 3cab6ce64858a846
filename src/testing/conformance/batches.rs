//! Batches and transactions.

use super::support::*;
use crate::*;

/// A write to every port.
fn everything(store: &Store) -> Batch {
    let (mut batch, workflow) = (store.batch(), Workflow { id: "w".into(), ..Default::default() });
    batch.agents().create(Agent::named("guide"));
    batch.llm_configs().create(LlmConfig { api_key: Some("sk-1".into()), ..LlmConfig::named("large") });
    batch.sessions().create(NewSession::new().id("a"));
    batch.conversations().update("a", |conversation| conversation.topic = Some("Lyon".into()));
    batch
        .messages("a")
        .append_with(NewMessage::user("Hello"), [NewAttachment::new("f", "text/plain", &b"x"[..])]);
    batch.messages("a").draft("d").push("Hi");
    batch.messages("a").draft("d").finish();
    batch.summaries("a").save(Summary::new(1..=2, "Greetings"));
    batch.working_memory("a").save(WorkingMemory::default());
    batch.todos("a").save(TodoList::from_iter(["Book"]));
    batch.traces("a").record(Trace::new("in", "out").tokens(3, 4));
    batch.sessions().fork_as("a", None, "b");
    batch.workspace(WorkspaceScope::user("ada")).write("f", &b"x"[..]);
    batch.uploads().add(Upload::named("f"), &b"x"[..]);
    batch.workflows().create(workflow.clone());
    batch.workflow_runs().create(WorkflowRun { id: "r".into(), ..WorkflowRun::suspended(&workflow, "") });
    batch.workflow_runs().resume("r");
    batch.collection::<u8>("own").save(("k", 1));
    batch.collection::<u8>("own").log("k").append(1);
    batch
}

cases! {
    fn a_batch_across_every_port_is_one_commit_whose_writes_see_each_other(store) {
        let batch = everything(store);
        std::thread::spawn(|| batch.commit()).join().unwrap()?;
        assert_eq!(store.messages("b").all()?, store.messages("a").all()?);
        assert_eq!(store.working_memory("a").get()?.unwrap().through, 2);
        let run = store.workflow_runs().get("r")?.unwrap();
        // The clock of these stores moves with each commit.
        assert_eq!((run.status, run.created_at), (WorkflowRunStatus::Running, store.messages("a").all()?[1].at));
        let counts = store.stats()?.kinds.iter().map(|sum| format!("{} {}", sum.count, sum.kind)).collect::<Vec<_>>();
        assert_eq!(
            counts.join(", "),
            "1 agents, 1 collections/own, 2 conversations, 1 llm-configs, 1 logs/own, 4 messages, 2 sessions, \
             2 summaries, 1 todos, 1 traces, 1 uploads, 1 workflow-runs, 1 workflows, 1 working-memory, \
             1 workspace-files"
        );
        assert_eq!(store.check()?, []);
    }

    fn one_failing_write_undoes_a_whole_batch(store) {
        let mut batch = everything(store);
        let pending = batch.messages("a").append(NewMessage::user("fine"));
        batch.agents().create(Agent::named("GUIDE"));
        refused!(batch.commit(), AlreadyExists, "GUIDE");
        drop(everything(store));
        store.batch().commit()?;
        assert!(pending.take().is_none() && testing::contents(store)?.is_empty());
    }

    fn a_batch_can_delete_a_chat_and_make_it_anew(store) {
        chat(store, "a", 3)?.append(NewMessage::user("old").external_id("k"))?;
        let mut batch = store.batch();
        batch.sessions().create(NewSession::new().id("child").parent("a"));
        batch.sessions().delete("a");
        batch.sessions().create(NewSession::new().id("a"));
        let appended = batch.messages("a").append(NewMessage::user("new").external_id("k"));
        batch.commit()?;
        assert_eq!(store.messages("a").all()?.items, [appended.take().unwrap().message]);
        assert_eq!((store.messages("a").last_seq()?, store.sessions().get("child")?), (1, None));
    }

    fn a_batch_can_append_before_and_after_it_purges(store) {
        let (messages, mut batch) = (chat(store, "a", 1)?, store.batch());
        batch.messages("a").append(NewMessage::user("secret"));
        batch.messages("a").purge(2..);
        batch.messages("a").append(NewMessage::user("after"));
        batch.commit()?;
        assert_eq!((seqs(&messages.all()?), holds(store, "secret")?), (vec![1, 3], false));
    }

    fn a_transaction_reads_its_own_writes_and_commits_only_on_ok(store) {
        chat(store, "a", 1)?;
        let (chat, agent, scope) = (SessionId::from("a"), AgentId::from("g"), WorkspaceScope::user("ada"));
        let attempt = |outcome: Result<()>| {
            store.transaction(&[&chat, &agent, &scope, &InCollection("own", "k")], |tx| {
                tx.messages(&chat).append(NewMessage::user("inside").external_id("k"))?;
                assert_eq!(seqs(&tx.messages(&chat).last(2)?), [1, 2]);
                assert!(tx.messages(&chat).get_by_external_id("k")?.is_some());
                assert_eq!(tx.sessions().headers().user("ada").fetch()?[0].message_count, 2);
                tx.agents().create(Agent { id: agent.clone(), ..Agent::named("Guide") })?;
                assert!(tx.agents().by_name("guide")?.is_some());
                tx.workspace(&scope).write("f", &b"x"[..])?;
                assert_eq!(tx.workspace(&scope).read("f")?, Some(b"x".into()));
                tx.collection::<u8>("own").log("k").append(1)?;
                assert_eq!(tx.collection::<u8>("own").log("k").last(5)?.len(), 1);
                outcome
            })
        };
        let before = testing::contents(store)?;
        refused!(attempt(Err(Error::Conflict("no".into()))), Conflict);
        assert_eq!(testing::contents(store)?, before);
        attempt(Ok(()))?;
        assert!(store.messages(&chat).last_seq()? == 2 && store.agents().get(agent)?.is_some());
    }

    fn a_transaction_reaches_only_what_it_has_locked(store) {
        chat(store, "a", 0)?;
        store.sessions().create(NewSession::new().id("b").parent("a"))?;
        store.transaction(&[&SessionId::from("a")], |tx| {
            refused!(tx.messages("b").all(), Invalid, "locked");
            refused!(tx.messages("b").append(NewMessage::user("x")), Invalid, "locked");
            refused!(tx.sessions().delete("a"), Invalid, "locked");
            refused!(store.messages("a").all(), Invalid, "use the transaction");
            tx.messages("a").append(NewMessage::user("a refusal spoils nothing"))
        })?;
        assert_eq!(store.messages("a").last_seq()?, 1);
        store.transaction(&[&SessionTree("a".into())], |tx| tx.sessions().delete("a"))?;
        assert!(testing::contents(store)?.is_empty());
    }
}
