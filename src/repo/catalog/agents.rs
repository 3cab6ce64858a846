use super::names::{self, Named};
use crate::backend::{Collection, Folder, Header};
use crate::error::Result;
use crate::model::{Agent, AgentId};
use crate::repo::documents::{document, port};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Repo};

/// Agents. Deleting one keeps its sessions.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let agent = store.agents().create(Agent { max_iterations: Some(8), ..Agent::named("Planner") })?;
/// assert_eq!(store.agents().by_name("planner")?, Some(agent));
/// assert!(store.agents().create(Agent::named("PLANNER")).is_err());
/// # Ok::<(), Error>(())
/// ```
pub type Agents<'a, S = Repo> = Documents<'a, Agent, S>;
port!(agents, Agent, AgentId);

impl Document for Agent {
    document!(AgentId, "agent", "agents", "agent.json");

    fn guards(_: Option<&Self>, agents: &Collection) -> Result<Locks> {
        Ok(names::guard(agents))
    }

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        self.name = self.name().into();
        names::claim(tx, folder, &self.name, old)
    }

    fn index(&self, header: &mut Header) {
        header.groups.push(names::group(self.name()));
    }
}

impl Named for Agent {
    fn name(&self) -> &str {
        if self.name.is_empty() { self.id.as_str() } else { &self.name }
    }
}
