//! Perspectives and search, on real files and in real processes.

#[path = "../../../examples/two_agents/bot.rs"]
mod bot;
#[path = "../../../examples/two_agents/connector.rs"]
mod connector;
mod damage;
#[cfg(feature = "search")]
mod index_files;
mod killed_bot;
mod privacy;
mod restarts;
pub mod workers;
