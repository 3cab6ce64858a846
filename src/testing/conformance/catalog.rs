//! Agents, workflows and starter data.

use super::reopened;
use super::support::*;
use crate::*;

cases! {
    fn an_agents_name_is_unique_in_any_case_of_letters(store) {
        let agents = store.agents();
        let (first, second) = (agents.create(Agent::named("Straße"))?, agents.create(Agent::named("Other"))?);
        assert_eq!(agents.by_name("STRASSE")?.as_ref(), Some(&first));
        refused!(agents.create(Agent::named("straße")), AlreadyExists, "straße");
        refused!(agents.update(&second.id, |agent| agent.name = "STRAßE".into()), AlreadyExists);
        agents.update(&first.id, |agent| agent.name = "Road".into())?;
        assert_eq!(agents.by_name("Straße")?, None);
        agents.update(&second.id, |agent| agent.name = "Straße".into())?;
        agents.delete(&first.id)?;
        agents.create(Agent::named("road"))?;
    }

    fn deleting_an_agent_keeps_its_sessions(store) {
        let agent = store.agents().create(Agent::named("guide"))?;
        store.sessions().create(NewSession::new().agent(agent.id.as_str()))?;
        store.agents().delete(&agent.id)?;
        assert_eq!(store.sessions().headers().agent(agent.id.as_str()).fetch()?.len(), 1);
    }

    fn runs_are_listed_by_workflow_and_status_and_outlive_their_workflow(store) {
        let (runs, define) = (store.workflow_runs(), |id: &str| Workflow { id: id.into(), ..Default::default() });
        for (id, workflow) in [("a", "W 1"), ("b", "w2"), ("c", "W 1")] {
            let workflow = store.workflows().save(define(workflow))?;
            runs.create(WorkflowRun { id: id.into(), ..WorkflowRun::suspended(&workflow, ODD_TEXT) })?;
        }
        assert_eq!(runs.resume("a")?.frames, ODD_TEXT.into());
        store.workflows().delete("W 1")?;
        assert_eq!(ids(&runs.list().workflow("W 1").fetch()?), ["a", "c"]);
        assert_eq!(ids(&runs.list().status(WorkflowRunStatus::Suspended).fetch()?), ["b", "c"]);
        refused!(runs.resume("c"), NotFound, "W 1");
        refused!(runs.resume("absent"), NotFound, "absent");
        refused!(runs.create(WorkflowRun::suspended(&define("absent"), "")), NotFound);
        refused!(runs.create(WorkflowRun::default()), Invalid, "`workflow`");
        refused!(runs.update("a", |run| run.workflow = "w2".into()), Invalid);
    }

    fn a_run_resumes_only_under_the_steps_that_it_began_with(store) {
        let define = |steps: &str| store.workflows().save(Workflow { id: "w".into(), steps: steps.parse()?, ..Default::default() });
        let run = store.workflow_runs().create(WorkflowRun::suspended(&define("[1,2]")?, ""))?;
        define("[2,1]")?;
        refused!(store.workflow_runs().resume(&run.id), Conflict, "has changed");
        define("[ 1, 2 ]")?;
        store.workflow_runs().resume(&run.id)?;
        refused!(store.workflow_runs().resume(&run.id), Conflict, "running");
        store.workflow_runs().update(&run.id, |run| run.status = WorkflowRunStatus::Suspended)?;
        store.workflow_runs().resume(&run.id)?;
    }

    fn seeding_skips_what_is_present_and_what_was_deleted(store) {
        let own = store.agents().create(Agent::named("Assistant"))?;
        let seeded = store.seed(&Starter::bundled())?;
        assert!(seeded.iter().all(|one| one.added == (one.id != "assistant")));
        assert_eq!(store.llm_configs().resolve("default")?.provider, Provider::OpenAi);
        store.agents().delete("summarizer")?;
        store.workflows().update("draft-and-approve", |workflow| workflow.name = None)?;
        let mut later = Starter::bundled();
        later.agents.push(Agent { id: "new".into(), ..Default::default() });
        reopened(store, Store::options().seed(later));
        assert_eq!(ids(&store.agents().list().fetch()?), [own.id.as_str(), "new"]);
        assert_eq!(store.workflows().get("draft-and-approve")?.unwrap().name, None);
    }
}
