//! The ports whose documents each have a folder of their own, and the workspace.

pub mod agents;
pub mod items;
pub mod keyring;
pub mod llm_configs;
pub mod names;
pub mod own_logs;
pub mod starter;
pub mod uploads;
pub mod workflows;
pub mod workspace;
