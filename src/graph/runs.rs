//! Runs: their owners, budgets and checkpoints.

use jiff::Timestamp;

use super::Perspective;
use super::answers::calls_for_answer;
use super::deletions::{self, ERASED};
use super::open_runs::{OpenRuns, in_conversation, open};
use crate::backend::{Folder, Group, Header, Key, Order};
use crate::error::{Error, Result};
use crate::model::perspective::{
    ConversationId, MessageRef, NewRun, OwnedRun, Run, RunId, RunLease, RunStatus, Step, StepKind, Worker,
};
use crate::repo::chats::messages;
use crate::repo::documents::{self, document};
use crate::repo::logs::objects;
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, List, Locks, Query, Reads, Repo, Scope, Writes, indexing};
use crate::text::Json;

pub const STEPS: &str = "steps.jsonl";

/// An agent's runs, listed oldest first. Every write but the first shows the owner's lease, and is refused with
/// [`Error::Conflict`] once that has ended, along with the rest of its batch. Work past the budget is refused
/// with [`Error::TooLarge`].
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # use serde_json::json;
/// # let scout = Store::memory().perspective("scout")?;
/// # let asked = scout.capture(Observation::new("slack", "C42", "U7", "1", json!({"text": "Book it"})))?;
/// let runs = scout.runs();
/// let lease = runs.start(asked.reference(), &Worker::default())?.expect("it had no run").lease;
/// if let Begun::Perform(_) = runs.begin_effect(&lease, "booking", json!({"train": "09:04"}))? {
///     runs.end_effect(&lease, "booking", Resolution::Happened(json!({"seat": 41}).into()))?;
/// }
/// runs.checkpoint(&lease, json!({"booked": true}))?;
/// if let Begun::Perform(_) = runs.begin_reply(&lease, "answer", json!({"text": "Seat 41."}))? {
///     runs.end_effect(&lease, "answer", Resolution::Sent("2".into()))?;
/// }
/// runs.finish(&lease, RunStatus::Completed)?;
/// assert_eq!(scout.messages(&asked.conversation).last_seq()?, 2);
/// # Ok::<(), Error>(())
/// ```
pub type Runs<'a, S = Repo> = Documents<'a, Run, Perspective<S>>;

impl Document for Run {
    document!(RunId, "run", "runs", "run.json");

    fn index(&self, header: &mut Header) {
        header.rank = indexing::oldest_first(self.created_at).into();
        header.groups.extend([
            in_conversation(&self.message.conversation),
            Group::new("status", self.status.as_str()),
        ]);
        header.groups.extend((self.status == RunStatus::Running || !self.unsettled.is_empty()).then(open));
    }
}

impl<S: Scope> Perspective<S> {
    /// Its runs.
    pub fn runs(&self) -> Runs<'_, S> {
        Documents::new(self)
    }

    /// The id of a message's run, whether or not it has one.
    pub fn run_id(&self, message: &MessageRef) -> RunId {
        self.derive("run", &["run", message.conversation.as_str(), &message.external_id]).into()
    }
}

impl<'f, S: Writes<'f>> Runs<'_, S> {
    /// Starts a run from a captured message, or returns `None` if that calls for no answer: it has had a run, has
    /// been deleted or edited since, is the agent's own, is a deletion, or is an edit that changes no text.
    ///
    /// It fails with [`Error::Conflict`] while another run owns the conversation. Intake offers no item until then.
    pub fn start(&self, run: impl Into<NewRun>, worker: &Worker) -> S::Out<Option<OwnedRun>> {
        let (NewRun { message, budget, metadata }, worker) = (run.into(), worker.clone());
        let (id, conversation) = (self.scope.run_id(&message), message.conversation.clone());
        let folder = self.folder(id.as_str());
        let plan = || {
            let folders = [folder?, self.scope.folder_in(ERASED, &conversation)?];
            let runs = OpenRuns::of(self.scope.repo(), &conversation)?;
            Ok((Locks::all(&folders).and(runs.locks()), (folders, runs)))
        };
        self.scope.write(plan, move |tx, ([folder, erased], runs)| {
            let asked = match messages::find(tx, &runs.conversation, Key::ExternalId, &message.external_id)? {
                Some((asked, false)) => asked,
                Some(_) => return Ok(None),
                None if deletions::is_listed(tx, &erased, &message.external_id)? => return Ok(None),
                None => return Err(Error::not_found("captured message", &message.external_id)),
            };
            if Run::exists(tx, &folder)? || !calls_for_answer(tx, &runs, &asked)? {
                return Ok(None);
            }
            runs.take_over(tx)?;
            let lease = Some(worker.take_lease(1, tx.now()));
            let run = Run { id, message, budget, metadata, lease, ..Run::default() };
            documents::write(tx, &folder, None, run).map(|run| Some(owned(run, worker)))
        })
    }

    /// Takes over a run that has not ended, if no run owns its conversation. It goes on after its last checkpoint. Of
    /// several workers one succeeds, and the others get [`Error::Conflict`].
    pub fn resume(&self, id: impl Into<RunId>, worker: &Worker) -> S::Out<OwnedRun> {
        let (id, worker): (RunId, _) = (id.into(), worker.clone());
        let (folder, repo) = (self.folder(id.as_str()), self.scope.repo().clone());
        let plan = || folder.map(|folder| (locks_to_resume(repo.clone(), folder.clone()), (folder, repo)));
        self.scope.write(plan, move |tx, (folder, repo)| {
            let folder = &folder;
            let found: Run = documents::read(tx, folder)?.ok_or_else(|| Error::not_found(Run::KIND, &id))?;
            if found.status != RunStatus::Running {
                return Err(Error::Conflict(format!("run {id:?} has ended: it is {}", found.status)));
            }
            OpenRuns::of(&repo, &found.message.conversation)?.take_over(tx)?;
            let (run, ()) = edit(tx, folder, &id, |run, tx| {
                let token = run.lease.as_ref().map_or(1, |lease| lease.token.saturating_add(1));
                run.lease = Some(worker.take_lease(token, tx.now()));
                record(tx, folder, run, StepKind::Resumed, &worker.name, 0, Json::default())
            })?;
            Ok(owned(run, worker))
        })
    }

    /// Extends the lease.
    pub fn renew(&self, lease: &RunLease) -> S::Out<Run> {
        let worker = lease.worker.clone();
        self.as_owner(lease, move |run, tx, _| {
            run.lease = run.lease.take().map(|lease| worker.renew_lease(lease, tx.now()));
            Ok(())
        })
    }

    /// Gives the run up before its lease ends, so that it can be resumed at once.
    pub fn release(&self, lease: &RunLease) -> S::Out<Run> {
        self.as_owner(lease, |run, _, _| {
            run.end_lease();
            Ok(())
        })
    }

    /// Records a call to a model and what it cost. See [`Run::may_call_model`].
    pub fn record_model_call(
        &self,
        lease: &RunLease,
        model: &str,
        tokens: u64,
        response: impl Into<Json>,
    ) -> S::Out<Run> {
        let (model, response) = (model.to_owned(), response.into());
        self.as_owner(lease, move |run, tx, folder| {
            refuse_if_spent(run, "model", run.spent_for_model())?;
            run.used.model_calls = run.used.model_calls.saturating_add(1);
            run.used.tokens = run.used.tokens.saturating_add(tokens);
            record(tx, folder, run, StepKind::ModelCall, &model, tokens, response)
        })
    }

    /// Records the outcome of a tool that is safe to call again. For any other, use
    /// [`begin_effect`](Self::begin_effect).
    pub fn record_tool(&self, lease: &RunLease, tool: &str, outcome: impl Into<Json>) -> S::Out<Run> {
        let (tool, outcome) = (tool.to_owned(), outcome.into());
        self.as_owner(lease, move |run, tx, folder| {
            spend_tool_call(run).and_then(|()| record(tx, folder, run, StepKind::Tool, &tool, 0, outcome))
        })
    }

    /// Ends a round with the state that the next one starts from.
    pub fn checkpoint(&self, lease: &RunLease, state: impl Into<Json>) -> S::Out<Run> {
        let state = state.into();
        self.as_owner(lease, |run, tx, folder| {
            record(tx, folder, run, StepKind::Checkpoint, "", 0, Json::default())?;
            (run.rounds, run.checkpoint) = (run.rounds.saturating_add(1), state);
            Ok(())
        })
    }

    /// Ends the run. An effect without an outcome is unknown from then on.
    pub fn finish(&self, lease: &RunLease, status: RunStatus) -> S::Out<Run> {
        self.as_owner(lease, |run, tx, _| {
            if status == RunStatus::Running {
                return Err(Error::Invalid(
                    "a run cannot end as `running`; release it to go on later".into(),
                ));
            }
            (run.status, run.ended_at) = (status, Some(tx.now()));
            Ok(())
        })
    }

    fn as_owner(
        &self,
        lease: &RunLease,
        change: impl FnOnce(&mut Run, &mut Tx, &Folder) -> Result<()> + Send + 'f,
    ) -> S::Out<Run> {
        let held = lease.clone();
        self.scope.write_to(self.folder(lease.run.as_str()), move |tx, folder| {
            let (run, ()) = edit(tx, folder, &held.run, |run, tx| {
                check_owner(run, &held, tx.now()).and_then(|()| change(run, tx, folder))
            })?;
            Ok(run)
        })
    }
}

impl<'a, S: Reads> Runs<'a, S> {
    /// Lists what a run has done, in order.
    pub fn steps(&self, id: impl Into<RunId>) -> List<'a, Step> {
        let (perspective, id): (_, RunId) = (self.scope, id.into());
        let open = move |first| {
            perspective.look_into::<Run, _>(id.as_str(), |view, folder| {
                objects(view, folder, STEPS, first..=u64::MAX, Order::Ascending)
            })
        };
        List::by_seq(open, |step: &Step| step.seq)
    }
}

impl<S: Reads> Query<'_, Run, S> {
    /// Only the runs in this conversation.
    pub fn conversation(self, conversation: impl Into<ConversationId>) -> Self {
        self.within(in_conversation(&conversation.into()))
    }

    /// Only those with this status.
    pub fn status(self, status: RunStatus) -> Self {
        self.within(Group::new("status", status.as_str()))
    }
}

/// Lets `change` edit a run, and stores it.
pub fn edit<T>(
    tx: &mut Tx,
    folder: &Folder,
    id: &RunId,
    change: impl FnOnce(&mut Run, &mut Tx) -> Result<T>,
) -> Result<(Run, T)> {
    let old = documents::load::<Run>(tx, folder)?.ok_or_else(|| Error::not_found(Run::KIND, id))?;
    let mut run = Run { id: id.clone(), ..old.value.clone() };
    let value = change(&mut run, tx)?;
    Ok((documents::write(tx, folder, Some(&old), run)?, value))
}

pub fn check_owner(run: &Run, held: &RunLease, now: Timestamp) -> Result<()> {
    if run.owner(now).is_some_and(|lease| lease.is_held_as(&held.lease, now)) {
        return Ok(());
    }
    Err(Error::Conflict(format!("the lease on run {:?} has ended; leave it to its next owner", run.id)))
}

pub fn record(
    tx: &mut Tx,
    folder: &Folder,
    run: &Run,
    kind: StepKind,
    name: &str,
    tokens: u64,
    detail: Json,
) -> Result<()> {
    let round = run.rounds.saturating_add(1);
    let step = Step { seq: 0, at: tx.now(), round, kind, name: name.into(), tokens, detail };
    tx.append_object(folder, STEPS, &step).map(drop)
}

pub fn spend_tool_call(run: &mut Run) -> Result<()> {
    refuse_if_spent(run, "tool", run.spent_for_tools())?;
    run.used.tool_calls = run.used.tool_calls.saturating_add(1);
    Ok(())
}

fn refuse_if_spent(run: &Run, what: &str, spent: Option<String>) -> Result<()> {
    spent.map_or(Ok(()), |limit| {
        Err(Error::TooLarge { what: format!("another {what} call in run {:?}", run.id), limit })
    })
}

/// Which conversation it is shows only once the run is locked.
fn locks_to_resume(repo: Repo, folder: Folder) -> Locks {
    Locks::of(folder.clone()).and(Locks::when_locked(move |view| {
        let Some(run) = documents::read::<Run>(view, &folder)? else { return Ok(Vec::new()) };
        let runs = OpenRuns::of(&repo, &run.message.conversation)?;
        Ok([runs.folders(view)?, vec![runs.conversation]].concat())
    }))
}

fn owned(run: Run, worker: Worker) -> OwnedRun {
    let (conversation, lease) =
        (run.message.conversation.clone(), run.lease.clone().expect("it was just leased"));
    OwnedRun { lease: RunLease { run: run.id.clone(), conversation, lease, worker }, run }
}
