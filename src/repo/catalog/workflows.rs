use std::sync::Arc;

use crate::backend::{Collection, Folder, Group, Header, View, name_for};
use crate::error::{Error, Result};
use crate::model::{Workflow, WorkflowId, WorkflowRun, WorkflowRunId, WorkflowRunStatus};
use crate::repo::documents::{self, document, port};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Lockable, Locks, Query, Reads, Repo, Writes};

/// Definitions of workflows. Deleting one keeps its runs.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// store.workflows().save(Workflow { id: "triage".into(), steps: r#"["read", "label"]"#.parse()?, ..Default::default() })?;
/// assert_eq!(store.workflows().list().fetch()?[0].id, "triage");
/// # Ok::<(), Error>(())
/// ```
pub type Workflows<'a, S = Repo> = Documents<'a, Workflow, S>;
port!(workflows, Workflow, WorkflowId);

/// Runs of workflows.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let workflow = store.workflows().create(Workflow::default())?;
/// let run = store.workflow_runs().create(WorkflowRun::suspended(&workflow, "waiting for approval"))?;
/// assert_eq!(store.workflow_runs().resume(&run.id)?.status, WorkflowRunStatus::Running);
/// assert!(matches!(store.workflow_runs().resume(&run.id), Err(Error::Conflict(_))));
/// # Ok::<(), Error>(())
/// ```
pub type WorkflowRuns<'a, S = Repo> = Documents<'a, WorkflowRun, S>;
port!(workflow_runs, WorkflowRun);

impl Document for Workflow {
    document!(WorkflowId, "workflow", "workflows", "workflow.json");
}

impl Document for WorkflowRun {
    document!(WorkflowRunId, "workflow run", "workflow-runs", "run.json");

    fn guards(new: Option<&Self>, runs: &Collection) -> Result<Locks> {
        let workflow = new.map(|new| match new.workflow.assigned() {
            Some(workflow) => name_for(workflow).map(|name| Locks::of(definition(runs, &name))),
            None => Err(Error::Invalid("a workflow run needs its `workflow`".into())),
        });
        Ok(workflow.transpose()?.unwrap_or_default())
    }

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        if old.is_some_and(|old| old.workflow != self.workflow) {
            return Err(Error::Invalid(format!(
                "workflow run {:?} cannot be given another workflow",
                self.id
            )));
        }
        let fingerprint = match old {
            Some(old) => old.fingerprint.clone(),
            None => workflow_of(tx, folder, self)?.fingerprint(),
        };
        if self.fingerprint.is_empty() {
            self.fingerprint = fingerprint;
        }
        Ok(())
    }

    fn index(&self, header: &mut Header) {
        header.summary = name_for(self.workflow.as_str()).unwrap_or_default().into();
        header.groups.push(Group::new("workflow", self.workflow.as_str()));
        header.groups.push(Group::new("status", self.status.as_str()));
    }
}

impl<'f, S: Writes<'f>> WorkflowRuns<'_, S> {
    /// Takes a suspended run and marks it running. Of several callers one succeeds, and the others get
    /// [`Error::Conflict`], as everyone does once the workflow's steps have changed.
    pub fn resume(&self, id: impl Into<WorkflowRunId>) -> S::Out<WorkflowRun> {
        let id: WorkflowRunId = id.into();
        self.write_to(id.clone().as_str(), id.locks(self.scope.repo()), move |tx, folder| {
            documents::update(tx, folder, id.as_str(), |run: &mut WorkflowRun, tx| {
                if run.status != WorkflowRunStatus::Suspended {
                    return Err(Error::Conflict(format!(
                        "workflow run {id:?} is {}, not suspended",
                        run.status
                    )));
                }
                if workflow_of(tx, folder, run)?.fingerprint() != run.fingerprint {
                    return Err(Error::Conflict(format!(
                        "workflow {:?} has changed since run {id:?} began",
                        run.workflow
                    )));
                }
                run.status = WorkflowRunStatus::Running;
                Ok(())
            })
        })
    }
}

impl<S: Reads> Query<'_, WorkflowRun, S> {
    /// Only the runs of this workflow.
    pub fn workflow(self, workflow: impl Into<WorkflowId>) -> Self {
        self.within(Group::new("workflow", workflow.into().as_str()))
    }

    /// Only those with this status.
    pub fn status(self, status: WorkflowRunStatus) -> Self {
        self.within(Group::new("status", status.as_str()))
    }
}

/// A run is locked together with its workflow.
impl Lockable for WorkflowRunId {
    fn locks(&self, repo: &Repo) -> Result<Locks> {
        let run = repo.collection(WorkflowRun::COLLECTION).folder(&name_for(self.as_str())?);
        let folders = vec![run.clone()];
        let workflow = move |view: &dyn View| {
            let name =
                view.header(&run)?.map(|row| String::from_utf8_lossy(&row.header.summary).into_owned());
            Ok(name.iter().map(|name| definition(&run.collection(), name)).collect())
        };
        Ok(Locks { folders, discover: vec![Arc::new(workflow)] })
    }
}

fn definition(runs: &Collection, name: &str) -> Folder {
    let namespace = runs.path().split('/').next().unwrap_or_default();
    Collection::new(&format!("{namespace}/{}", Workflow::COLLECTION)).folder(name)
}

fn workflow_of(view: &dyn View, folder: &Folder, run: &WorkflowRun) -> Result<Workflow> {
    documents::read(view, &definition(&folder.collection(), &name_for(run.workflow.as_str())?))?
        .ok_or_else(|| Error::not_found(Workflow::KIND, &run.workflow))
}
